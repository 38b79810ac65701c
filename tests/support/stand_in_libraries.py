"""Drives the stand-in for cuBLAS, cuBLASLt and NCCL (stand_in/library_work.c) from a program under --kernels."""

import ctypes
import os

from stand_in_gpu import STREAM, packed, words

ONE, ZERO, MINUS_ZERO = packed("f", 1), packed("f", 0), packed("f", -0.0)
AS_IS, TRANSPOSED = 0, 1
LOWER, UPPER = 0, 1
FLOAT, HALF, COMPUTE_IN_FLOAT, NCCL_FLOAT = 0, 2, 68, 7


class Libraries:
    """A routine is called by its name, and must succeed unless `gives` says otherwise."""

    def __init__(self, gpu):
        self.gpu = gpu
        self.library = ctypes.CDLL(os.environ["STAND_IN_LIBRARIES"])
        launch = ctypes.cast(gpu.driver.cuLaunchKernel, ctypes.c_void_p).value
        ctypes.c_uint64.in_dll(self.library, "stand_in_launch").value = launch
        self.launches(gpu.vendor_kernel("told_by_library"))
        self.handle = words(STREAM, 0)

    def launches(self, kernel, *arguments):
        """What each call then launches. With a kernel of 0, it launches nothing."""
        ctypes.c_uint64.in_dll(self.library, "stand_in_kernel").value = kernel
        (ctypes.c_uint64 * 2).in_dll(self.library, "stand_in_arguments")[:] = [*arguments, 0, 0][:2]

    def __getattr__(self, name):
        def checked(*arguments, gives=0):
            if name.startswith(("cublas", "stand_in")):
                arguments = (self.handle, *arguments)
            wide = (ctypes.c_uint64(each) if isinstance(each, int) else each for each in arguments)
            assert getattr(self.library, name)(*wide) == gives

        return checked

    def gemm(self, a, b, c, beta=ZERO, m=4, n=3, k=2, ldc=4, alpha=ONE, gives=0):
        self.cublasSgemm_v2(AS_IS, AS_IS, m, n, k, alpha, a, m, b, k, beta, c, ldc, gives=gives)

    def table(self, *pointers):
        """An array of pointers on the device."""
        start = self.gpu.allocate(8 * len(pointers), written=True)
        ctypes.memmove(start, words(*pointers), 8 * len(pointers))
        return start

    def matmul(self, a, d, attributes=None, order=0, batches=1, workspace=(0, 0)):
        """D = A * A, for 4 by 4 floats whose lines are 5 apart. `attributes` are by their numbers."""
        values = {6: 2, 7: 1, 22: 2**32 - 1, 26: 2**32 - 1} | (attributes or {})
        operation = words(*(values.get(number, 0) for number in range(40)))
        layout = words(FLOAT, order, 4, 4, 5, batches, 20, 0, 0)
        self.cublasLtMatmul(operation, ONE, a, layout, a, layout, ZERO, d, layout, d, layout, 0, *workspace, 0)

"""The host fills the blocks of a CuPy pool of managed memory, and a kernel reads them. usage: correct|past"""

import ctypes
import sys

import cupy
import numpy

cupy.cuda.set_allocator(cupy.cuda.MemoryPool(cupy.cuda.malloc_managed).malloc)
twice = cupy.RawKernel('extern "C" __global__ void twice(int *p) { p[threadIdx.x] *= 2; }', "twice")

for count in (1000, 100, 100, 30):  # the later blocks are carved out of the first
    array = cupy.empty(count, numpy.int32)
    on_host = (ctypes.c_int * count).from_address(array.data.ptr)
    on_host[:] = range(count)
    twice((1,), (count + (sys.argv[1] == "past" and count == 30),), (array,))
    cupy.cuda.Device().synchronize()
    assert on_host[count - 1] == 2 * (count - 1)
    del array

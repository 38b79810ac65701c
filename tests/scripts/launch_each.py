"""Loads an image into the stand-in driver, and launches kernels of it.

usage: launch_each.py DRIVER IMAGE KERNEL...

MOST_REGISTERS is given to the driver as an option. Just before the load, the process's number is written to ARRIVAL.
"""

import ctypes
import os
import sys

driver = ctypes.CDLL(sys.argv[1])
context, module, kernel, pointer = (ctypes.c_void_p() for _ in range(4))
driver.cuInit(0)
driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
with open(sys.argv[2], "rb") as file:
    image = file.read()
if "ARRIVAL" in os.environ:
    with open(os.environ["ARRIVAL"], "w") as arrival:
        arrival.write(str(os.getpid()))

registers = int(os.environ.get("MOST_REGISTERS", "0"))
names, values = (ctypes.c_int * 1)(0), (ctypes.c_uint64 * 1)(registers)
assert not driver.cuModuleLoadDataEx(ctypes.byref(module), image, 1 if registers else 0, names, values)
arguments = (ctypes.c_void_p * 1)(ctypes.addressof(pointer))
for name in sys.argv[3:]:
    assert not driver.cuModuleGetFunction(ctypes.byref(kernel), module, name.encode())
    assert not driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, arguments, None)
driver.cuModuleUnload(module)
driver.cuDevicePrimaryCtxRelease_v2(0)
ctypes.CDLL(None).fflush(None)
print("reached the end")

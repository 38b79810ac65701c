"""Loads an image into the stand-in driver, and launches kernels of it with an allocation and an index.

usage: load_through.py DRIVER IMAGE KERNEL...

THROUGH names a build of programs/load_image.c, which then makes the load. An IMAGE of - is the one that it holds.
"""

import ctypes
import os
import sys

driver = ctypes.CDLL(sys.argv[1], os.RTLD_GLOBAL)
module, kernel, start, index = (ctypes.c_void_p() for _ in range(4))
driver.cuInit(0)
image = None
if sys.argv[2] != "-":
    with open(sys.argv[2], "rb") as file:
        image = file.read()
load = ctypes.CDLL(os.environ["THROUGH"]).load_image if "THROUGH" in os.environ else driver.cuModuleLoadData
assert not load(ctypes.byref(module), image)
assert not driver.cuMemAlloc_v2(ctypes.byref(start), ctypes.c_size_t(100))
arguments = (ctypes.c_void_p * 2)(ctypes.addressof(start), ctypes.addressof(index))
for name in sys.argv[3:]:
    assert not driver.cuModuleGetFunction(ctypes.byref(kernel), module, name.encode())
    assert not driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, arguments, None)
driver.cuMemFree_v2(start)
driver.cuModuleUnload(module)
ctypes.CDLL(None).fflush(None)
print("reached the end")

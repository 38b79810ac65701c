"""Launches a kernel that has PTX, and then the one named, from an image, through a chain of callers.

usage: launch_through.py DRIVER PTX IMAGE KERNEL CALLER...
The callers are given innermost first: builds of programs/framework.c as PATH:ENTRY, then the names of scripts.
"""

import ctypes
import functools
import os
import sys
from pathlib import Path

driver_path, ptx, image, name, *callers = sys.argv[1:]
driver = ctypes.CDLL(driver_path, os.RTLD_GLOBAL)
modules = []


def load(file, kernel_name):
    module, kernel = ctypes.c_void_p(), ctypes.c_void_p()
    assert driver.cuModuleLoadData(ctypes.byref(module), Path(file).read_bytes()) == 0
    assert driver.cuModuleGetFunction(ctypes.byref(kernel), module, kernel_name.encode()) == 0
    modules.append(module)
    return kernel


def native(caller):
    path, entry = caller.split(":")
    library = ctypes.CDLL(path)
    return getattr(library, entry)


def script(path, inner):
    scope = {"inner": inner}
    exec(compile("def call(): return inner()", path, "exec"), scope)
    return scope["call"]


assert driver.cuInit(0) == 0
block, index = ctypes.c_void_p(), ctypes.c_long(int(os.environ.get("INDEX", "0")))
assert driver.cuMemAlloc_v2(ctypes.byref(block), ctypes.c_size_t(100)) == 0
arguments = (ctypes.c_void_p * 2)(ctypes.addressof(block), ctypes.addressof(index))
assert driver.cuLaunchKernel(load(ptx, "first"), 1, 1, 1, 1, 1, 1, 0, None, arguments, None) == 0

outermost, *others = [native(caller) for caller in reversed(callers) if ":" in caller]
chain = (ctypes.c_void_p * (len(others) + 1))(*(ctypes.cast(function, ctypes.c_void_p) for function in others))
launch = (ctypes.c_void_p * 3)(load(image, name), ctypes.addressof(arguments), ctypes.addressof(chain))
call = functools.partial(outermost, launch)
for caller in callers:
    if ":" not in caller:
        call = script(caller, call)
assert call() == 0
driver.cuCtxSynchronize()
driver.cuMemFree_v2(block)
for module in modules:
    driver.cuModuleUnload(module)

"""Loads cubins of kernels.cu as modules and as libraries, runs their kernels, and prints the results as JSON.

usage: run_kernels.py CUBIN...
"""

import ctypes
import json
import sys
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path

KERNELS = ["placeholder", "inlined", "direct", "indirect", "recursive", "jump_table"]
NUMBER_OF_REGISTERS = 4
NEW_VALUE = 42
driver = ctypes.CDLL("libcuda.so.1")


def call(name: str, *arguments: object) -> None:
    status = getattr(driver, name)(*arguments)
    if status:
        sys.exit(f"{name} failed with {status}")


def launch(function: c_void_p) -> list[int]:
    numbers = (c_int * 64)(*range(64))
    size = c_size_t(ctypes.sizeof(numbers))
    buffer, choice = c_uint64(), c_int(1)
    call("cuMemAlloc_v2", byref(buffer), size)
    call("cuMemcpyHtoD_v2", buffer, numbers, size)
    arguments = (c_void_p * 2)(ctypes.addressof(buffer), ctypes.addressof(choice))
    call("cuLaunchKernel", function, 1, 1, 1, 32, 1, 1, 0, None, arguments, None)
    call("cuMemcpyDtoH_v2", numbers, buffer, size)
    call("cuMemFree_v2", buffer)
    return list(numbers)


def run(image: bytes, as_library: bool) -> dict[str, object]:
    module, library = c_void_p(), c_void_p()
    constant, size = c_uint64(), c_size_t()
    if as_library:
        call("cuLibraryLoadData", byref(library), image, None, None, 0, None, None, 0)
        driver.cuLibraryGetGlobal(byref(constant), byref(size), library, b"added_constant")
        call("cuLibraryGetModule", byref(module), library)
    else:
        call("cuModuleLoadData", byref(module), image)
        driver.cuModuleGetGlobal_v2(byref(constant), byref(size), module, b"added_constant")

    results: dict[str, object] = {"constant_bytes": size.value}
    for name in KERNELS:
        function, registers = c_void_p(), c_int()
        if driver.cuModuleGetFunction(byref(function), module, name.encode()):
            continue
        call("cuFuncGetAttribute", byref(registers), NUMBER_OF_REGISTERS, function)
        results[name] = {"registers": registers.value, "numbers": launch(function)}
        if name == "placeholder" and constant.value:
            call("cuMemcpyHtoD_v2", constant, byref(c_int(NEW_VALUE)), c_size_t(4))
            results["after_writing_constant"] = launch(function)[0]
    return results


def main() -> None:
    context = c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", byref(context), 0)
    call("cuCtxSetCurrent", context)
    images = {path: Path(path).read_bytes() for path in sys.argv[1:]}
    print(json.dumps({path: [run(image, False), run(image, True)] for path, image in images.items()}))


main()

"""Runs the kernels of delicate.cu from each cubin, and prints a line of JSON for each run.

usage: run_delicate.py CUBIN...

A cubin that has a state constant gets a log and a work area, whose counts say how many lanes the routine judged.
"""

import ctypes
import hashlib
import json
import random
import re
import struct
import sys
import time
from ctypes import byref, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path

HERE = Path(__file__).parent
KERNELS = re.findall(r"^KERNEL (\w+)", (HERE / "delicate.cu").read_text(), re.MULTILINE)
PROTOCOL_TEXT = (HERE.parents[4] / "src/inject/kernels/shadow/protocol.h").read_text()
PROTOCOL = {name: int(value, 0) for name, value in re.findall(r"#define (\w+) (0x[0-9A-F]+|\d+)\b", PROTOCOL_TEXT)}
NUMBERS = random.Random(1).randbytes(4096 * 4)
driver = ctypes.CDLL("libcuda.so.1")


def call(name: str, *arguments: object) -> None:
    status = getattr(driver, name)(*arguments)
    if status:
        sys.exit(f"{name} failed with {status}")


def upload(content: bytes) -> int:
    address = c_uint64()
    call("cuMemAlloc_v2", byref(address), c_size_t(len(content)))
    call("cuMemcpyHtoD_v2", address, content, c_size_t(len(content)))
    return address.value


def download(address: int, size: int) -> bytes:
    content = ctypes.create_string_buffer(size)
    call("cuMemcpyDtoH_v2", content, c_uint64(address), c_size_t(size))
    return content.raw


def fill_state(module: c_void_p) -> int:
    """Gives the work area, in which every fault counts as awaited already, since no host would give a receipt."""
    awaited = slice(PROTOCOL["WORK_AWAITED"], PROTOCOL["WORK_ANSWERS"])
    area = bytearray(PROTOCOL["WORK_BYTES"])
    area[awaited] = b"\xff" * (awaited.stop - awaited.start)
    work = upload(bytes(area))
    constant, size = c_uint64(), c_size_t()
    if not driver.cuModuleGetGlobal_v2(byref(constant), byref(size), module, b"state"):
        state = bytearray(size.value)
        struct.pack_into("Q", state, PROTOCOL["STATE_LOG"], upload(bytes(PROTOCOL["LOG_BYTES"])))
        struct.pack_into("Q", state, PROTOCOL["STATE_WORK"], work)
        call("cuMemcpyHtoD_v2", constant, bytes(state), size)
    return work


def run(module: c_void_p, name: str) -> dict[str, object] | None:
    function = c_void_p()
    if driver.cuModuleGetFunction(byref(function), module, name.encode()):
        return None
    work = fill_state(module)
    numbers, count = c_uint64(upload(NUMBERS)), c_uint32(6)
    arguments = (c_void_p * 2)(ctypes.addressof(numbers), ctypes.addressof(count))
    start = time.monotonic()
    call("cuLaunchKernel", function, 1, 1, 1, 128, 1, 1, 0, None, arguments, None)
    result = download(numbers.value, len(NUMBERS))
    seconds = time.monotonic() - start
    counts = download(work + PROTOCOL["WORK_COUNTS"], PROTOCOL["SLOT_COUNT"] * 8)
    judged = sum(struct.unpack(f"{PROTOCOL['SLOT_COUNT']}Q", counts))
    return {"kernel": name, "digest": hashlib.sha256(result).hexdigest()[:16], "judged": judged, "seconds": seconds}


def main() -> None:
    context = c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", byref(context), 0)
    call("cuCtxSetCurrent", context)
    for path in sys.argv[1:]:
        module = c_void_p()
        call("cuModuleLoadData", byref(module), Path(path).read_bytes())
        for name in KERNELS:
            if outcome := run(module, name):
                print(json.dumps({"cubin": path, **outcome}), flush=True)


main()

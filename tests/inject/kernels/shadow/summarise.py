"""Runs the kernel that raises the summary over made-up shadows, and prints each case's bytes as JSON.

usage: summarise.py PTX_OF_THE_CHECKERS_MODULE
"""

import ctypes
import json
import struct
import sys
from ctypes import byref, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path

# As in protocol.h.
PAGE_SHIFT, TABLE_BITS, TAG_SHIFT, REGION_SHIFT, STATE_SUMMARY, STATE_TRUE_TABLE = 21, 19, 3, 16, 64, 80
SHADOW_PAGE_BYTES, REGION_SHADOW_BYTES, REGIONS_IN_PAGE = 0x80000, 0x4000, 32
WRITTEN, UNWRITTEN = 0xFF, 0x0F

MEMORY = 0x7F1200000000  # two pages are in the table; the kernel never touches the memory itself
SUMMARY_BYTES = 3 * REGIONS_IN_PAGE
driver = ctypes.CDLL("libcuda.so.1")


def call(name: str, *arguments: object) -> None:
    status = getattr(driver, name)(*arguments)
    if status:
        sys.exit(f"{name} failed with {status}")


def allocate(size: int) -> int:
    start = c_uint64()
    call("cuMemAlloc_v2", byref(start), c_size_t(size))
    call("cuMemsetD8_v2", start, 0, c_size_t(size))
    return start.value


def upload(address: int, content: bytes) -> None:
    call("cuMemcpyHtoD_v2", c_uint64(address), content, c_size_t(len(content)))


class Device:
    def __init__(self, ptx: bytes) -> None:
        context, module, state = c_void_p(), c_void_p(), c_uint64()
        self.kernel = c_void_p()
        call("cuInit", 0)
        call("cuDevicePrimaryCtxRetain", byref(context), 0)
        call("cuCtxSetCurrent", context)
        call("cuModuleLoadData", byref(module), ptx)
        call("cuModuleGetFunction", byref(self.kernel), module, b"gputally_summarise")
        call("cuModuleGetGlobal_v2", byref(state), None, module, b"__gputally_state")

        table, self.summary = allocate(8 << TABLE_BITS), allocate(SUMMARY_BYTES)
        upload(state.value + STATE_TRUE_TABLE, struct.pack("<Q", table))
        upload(state.value + STATE_SUMMARY, struct.pack("<QII", self.summary, MEMORY >> REGION_SHIFT, SUMMARY_BYTES))
        aligned = (allocate(3 * SHADOW_PAGE_BYTES) // SHADOW_PAGE_BYTES + 1) * SHADOW_PAGE_BYTES
        self.shadows = [aligned + SHADOW_PAGE_BYTES, aligned]  # so the second does not follow the first
        for number, shadow in enumerate(self.shadows, MEMORY >> PAGE_SHIFT):
            entry = shadow | ((number >> TABLE_BITS) + 1) << TAG_SHIFT
            upload(table + 8 * (number % (1 << TABLE_BITS)), struct.pack("<Q", entry))

    def survey(self, usual: int, others: dict[int, int], blocks: list[range], known: int = 0) -> str:
        """The shadow's bytes are `usual` but for `others`. Each block is a range of the summary's bytes."""
        shadow = bytearray([usual]) * (2 * SHADOW_PAGE_BYTES)
        for offset, value in others.items():
            shadow[offset] = value
        upload(self.shadows[0], bytes(shadow[:SHADOW_PAGE_BYTES]))
        upload(self.shadows[1], bytes(shadow[SHADOW_PAGE_BYTES:]))
        upload(self.summary, bytes([known]) * SUMMARY_BYTES)

        surveys, count, grid = (c_uint32 * 64)(), c_uint32(len(blocks)), 0
        for number, block in enumerate(blocks):
            surveys[2 * number], surveys[2 * number + 1] = block.start, grid
            grid += len(block)
        arguments = (c_void_p * 2)(ctypes.addressof(surveys), ctypes.addressof(count))
        call("cuLaunchKernel", self.kernel, grid, 1, 1, 32, 1, 1, 0, None, arguments, None)
        result = ctypes.create_string_buffer(SUMMARY_BYTES)
        call("cuMemcpyDtoH_v2", result, c_uint64(self.summary), c_size_t(SUMMARY_BYTES))
        return "".join(map(str, result.raw))


def main() -> None:
    device = Device(Path(sys.argv[1]).read_bytes())
    everything = [range(SUMMARY_BYTES)]
    # The last byte of region 3, the first of region 32, and one in the middle of region 40.
    places = [4 * REGION_SHADOW_BYTES - 1, 32 * REGION_SHADOW_BYTES, 40 * REGION_SHADOW_BYTES + 0x1235]
    results = {
        "written": device.survey(WRITTEN, {}, everything),
        "unwritten": device.survey(UNWRITTEN, {}, everything),
        "one byte unwritten": device.survey(WRITTEN, dict.fromkeys(places, 0x7F), everything),
        "one byte unwritten, known usable": device.survey(WRITTEN, dict.fromkeys(places, 0x7F), everything, 1),
        "one byte unusable": device.survey(WRITTEN, dict.fromkeys(places, 0xFE), everything),
        "several blocks": device.survey(WRITTEN, {}, [range(50, 53), range(2, 4), range(9, 10)]),
    }
    print(json.dumps(results))


main()

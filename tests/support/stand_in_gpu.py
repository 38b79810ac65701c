"""Drives the stand-in for the driver (stand_in/kernel_driver.c) from a program that runs under --kernels.

The program can read the shadow and the windows as a kernel would see them, and log faults in a kernel's place.
"""

import ctypes
import itertools
import mmap
import os
import re
import struct
import tempfile
from pathlib import Path
from typing import NamedTuple

MIB = 1 << 20
INVALID_VALUE, OUT_OF_MEMORY, NOT_FOUND, ILLEGAL_ADDRESS, ILLEGAL_INSTRUCTION = 1, 2, 500, 700, 715
LEGACY_STREAM, PER_THREAD_STREAM, CHECKERS_STREAM, STREAM, OTHER_STREAM = 1, 2, 0x200, 0x1000, 0x2000
UNUSED_STREAM = 0xF000
HOST, DEVICE = 1, 2
NO_PTX = bytes.fromhex("50ed55ba010010000000000000000000")
KERNELS = Path(__file__).resolve().parent.parent / "inject/kernels/host/kernels.ptx"

# What kernels write to the log. They are repeated here, so that a change to format/faults.def is noticed.
OUTSIDE_BLOCK, MISALIGNED, UNWRITTEN, OUTSIDE_VARIABLE, OUTSIDE_SHARED, OTHER_BARRIER, LANE_MISSING = range(1, 8)
MASKS_DIFFER, THREAD_ENDED, DEADLOCK, OUTSIDE_WINDOW, UNWRITTEN_SHARED, POISON_STORED, DEFERRED = range(8, 15)
UNKNOWN_TENSOR = 15
READ, WRITTEN, ATOMIC = 0, 4, 8  # the kinds of a traced access


class Window(NamedTuple):
    """Addresses are from the window's key."""

    start: int
    end: int
    ready_end: int
    is_lasting: bool
    serial: int


def words(*values):
    return (ctypes.c_uint64 * len(values))(*values)


def packed(layout, *values):
    return ctypes.create_string_buffer(struct.pack(layout, *values))


def copy_2d(to, source, width, height, to_pitch, source_pitch, x=0, y=0):
    return words(0, 0, DEVICE, 0, source, 0, source_pitch, x, y, DEVICE, 0, to, 0, to_pitch, width, height)


def copy_3d(to, source, width, height, depth, pitch, rows):
    sides = [(0, 0, 0, 0, DEVICE, 0, address, 0, 0, pitch, rows) for address in (source, to)]
    return words(*sides[0], *sides[1], width, height, depth)


class Torch:
    """PyTorch's allocator, as stand_in/torch_allocator.cpp has it. Tensors are their addresses."""

    def __init__(self, gpu):
        os.environ["TELLS_ALL"] = "1"
        self.gpu = gpu
        self.library = ctypes.CDLL(os.path.abspath("libc10_cuda.so"))
        self.library.stand_in_allocate.restype = self.library.stand_in_raw_alloc.restype = ctypes.c_uint64
        gpu.cuInit(0)

    def empty(self, size, stream=0):
        """0 if the allocator throws."""
        return self.library.stand_in_allocate(ctypes.c_uint64(size), ctypes.c_uint64(stream))

    def raw_alloc(self, size):
        return self.library.stand_in_raw_alloc(ctypes.c_uint64(size))

    def free(self, tensor):
        self.library.stand_in_free(ctypes.c_uint64(tensor))

    def set(self, name, value=True):
        ctypes.c_bool.in_dll(self.library, f"stand_in_{name}").value = value

    def hold(self, stream):
        """The checker's updates in that stream are then kept, as those in a capture are, and not made."""
        ctypes.c_uint64.in_dll(self.gpu.driver, "stand_in_held_stream").value = stream

    def kept_updates(self):
        return self.gpu.call("stand_in_kept_updates")

    def make_updates(self, *numbers):
        for number in numbers:
            self.gpu.call("stand_in_make_updates", number)


class Gpu:
    """A driver function is called by its name, as gpu.cuInit(0), and must succeed unless `gives` says otherwise."""

    def __init__(self):
        import gputally  # only the program has it on its path

        self.driver = ctypes.CDLL(os.environ["STAND_IN"])
        self.driver.stand_in_text.restype = ctypes.c_char_p
        self.driver.stand_in_window.restype = self.driver.stand_in_real_size.restype = ctypes.c_uint64
        self.driver.stand_in_tensor_slot.restype = ctypes.c_uint64
        ctypes.c_bool.in_dll(self.driver, "stand_in_keeps_shadow").value = True
        self.buffer = ctypes.create_string_buffer(1 << 16)
        self.host = ctypes.addressof(self.buffer)
        self.journal_read = 0
        self.modules = {}
        self.cuInit(0)
        self.cuDevicePrimaryCtxRetain(words(0), 0)
        self.pool_alloc, self.pool_free = gputally.pool_alloc, gputally.pool_free

    def share_device(self):
        """From here on, the processes that call this draw on one device's memory."""
        with open("device", "a+b") as file:
            if not file.tell():
                file.write(words(512 * MIB))
                file.flush()
            self.shared_count = ctypes.c_uint64.from_buffer(mmap.mmap(file.fileno(), 8))
        self.driver.stand_in_share_device(ctypes.byref(self.shared_count))

    def call(self, name, *arguments):
        wide = (ctypes.c_uint64(each) if isinstance(each, int) else each for each in arguments)
        return getattr(self.driver, name)(*wide)

    def __getattr__(self, name):
        def checked(*arguments, gives=0):
            result = self.call(name, *arguments)
            assert result == gives, f"{name} gave {result}"

        return checked

    def result_of(self, name, *arguments):
        result = words(0)
        getattr(self, name)(result, *arguments)
        return result[0]

    def allocate(self, size, written=False):
        start = self.result_of("cuMemAlloc_v2", size)
        if written:
            self.cuMemsetD8_v2(start, 0, size)
            self.wait()
        return start

    def wait(self, gives=0):
        self.cuCtxSynchronize(gives=gives)

    def catch_up(self):
        """With no kernel under way, the checker saves its changes for the next launch or wait. This ends no epoch."""
        self.call("cuStreamSynchronize", UNUSED_STREAM)

    def use_streams(self):
        """Gives the process two streams, so that launches are traced."""
        os.environ["TELLS_ALL"] = "1"
        for stream in (STREAM, OTHER_STREAM):
            self.cuMemsetD8Async(self.allocate(4), 0, 4, stream)
        self.wait()

    def hold_events(self, are_held=True):
        """Events then do not happen, as if their streams were behind a kernel that waits."""
        ctypes.c_bool.in_dll(self.driver, "stand_in_holds_events").value = are_held

    def hold_streams(self, are_held=True):
        """The checker's stream then seems to share a queue with one that waits."""
        ctypes.c_bool.in_dll(self.driver, "stand_in_holds_streams").value = are_held

    def trap(self, status):
        ctypes.c_int.in_dll(self.driver, "stand_in_trap").value = status

    def kernel(self, name, image=None):
        image = image or KERNELS.read_bytes()
        if image not in self.modules:
            self.modules[image] = self.result_of("cuModuleLoadData", image)
        return self.result_of("cuModuleGetFunction", self.modules[image], name.encode())

    def vendor_kernel(self, name):
        """One that is loaded from a file of NVIDIA's."""
        with tempfile.TemporaryDirectory() as folder:
            library = Path(folder, "libcublas.so.13")
            library.write_bytes(NO_PTX)
            module = self.result_of("cuModuleLoad", bytes(library))
        return self.result_of("cuModuleGetFunction", module, name.encode())

    def parameters(self, *values):
        self.values = words(*values)
        return words(*(ctypes.addressof(self.values) + 8 * index for index in range(len(values))))

    def launch(self, kernel, pointer=0, number=0, stream=0, grid=4, threads=64):
        self.cuLaunchKernel(kernel, grid, 1, 1, threads, 1, 1, 0, stream, self.parameters(pointer, number), 0)

    def launch_with(self, kernel, *arguments):
        """Each argument is a buffer that holds its bytes."""
        self.cuLaunchKernel(kernel, 4, 1, 1, 64, 1, 1, 0, 0, words(*map(ctypes.addressof, arguments)), 0)

    def tensor_map(self, start, width, height):
        """For a tensor of 32-bit elements, with boxes of 4 by 2."""
        tensor_map, int32 = words(*[0] * 16), 3
        shape = words(width, height), words(4 * width), packed("2I", 4, 2), packed("2I", 1, 1)
        self.cuTensorMapEncodeTiled(tensor_map, int32, 2, start, *shape, 0, 0, 0, 0)
        return tensor_map

    def tensor_entry(self, kernel, tensor_map):
        """The bytes of the map's entry, found as a kernel finds them."""
        digest = 0
        for word in tensor_map:
            digest = (digest ^ word) * 0x9E3779B97F4A7C15 % 2**64
            digest ^= digest >> 32
        entry = ctypes.string_at(self.call("stand_in_tensor_slot", kernel, digest), 128)
        assert entry[:8] == bytes(words(digest | 1))
        return entry

    def name_callers(self, kernel, *lines):
        """Adds the calls at these lines to every fault in the log."""
        for line in lines:
            self.call("stand_in_add_caller", kernel, self.site(kernel, line))

    def site(self, kernel, line):
        """The number of the first site at that line of kernels.ptx, from the manifest."""
        text = self.call("stand_in_text", kernel).decode()
        lines = [int(each.split()[3]) for each in re.findall(r"^//p (.*)", text, re.M)]
        locations = [int(each) for each in re.findall(r"^//s (\d+)", text, re.M)]
        return locations.index(lines.index(line) + 1)

    def sites_of(self, kernel, name):
        """The numbers of the sites in the kernel of that name, from the manifest."""
        text = self.call("stand_in_text", kernel).decode()
        name_number = re.findall(r"^//t(.*) ", text, re.M).index(name) + 1
        kernels = [int(each) for each in re.findall(r"^//s \d+ (\d+)", text, re.M)]
        return [site for site, number in enumerate(kernels) if number == name_number]

    def fault_at(self, kernel, site, code, address=0, extent=0, grid=4, threads=64):
        self.call("stand_in_report", kernel, site, code, address, extent, packed("8I", 5, 0, 0, threads, 3, 1, 0, grid))

    def fault(self, kernel, line, code, address=0, extent=0, times=1, grid=4, threads=64):
        for _ in range(times):
            self.fault_at(kernel, self.site(kernel, line), code, address, extent, grid, threads)

    def use_unknown_page(self, kernel, line, address):
        thread = packed("8I", 5, 0, 0, 64, 3, 1, 0, 4)
        self.call("stand_in_report_unknown_page", kernel, self.site(kernel, line), address, thread)

    def shadow(self, start, size):
        """Runs of bytes, as "4w 8u 2-": written, usable but unwritten, and not usable."""
        self.catch_up()
        letters = ctypes.create_string_buffer(size)
        self.call("stand_in_read_shadow", start, size, letters)
        return " ".join(f"{len(list(run))}{chr(letter)}" for letter, run in itertools.groupby(letters.raw))

    def window(self, key):
        """None if there is none, and "freed" for that of a pool's allocation that was given back."""
        found, ready_end, start, end, serial, is_lasting = self.window_words(key)
        if found != key:
            return None
        if start > end:
            return "freed"
        return Window(start - key, end - key, max(ready_end - key, 0), bool(is_lasting), serial)

    def window_words(self, key):
        self.catch_up()
        return (ctypes.c_uint64 * 6).from_address(self.call("stand_in_window", key))[:]

    def summary_place(self):
        """The summary's address, the number of its first region, and its size."""
        self.driver.stand_in_summary_place.restype = ctypes.c_uint64
        return struct.unpack("<QII", ctypes.string_at(self.call("stand_in_summary_place"), 16))

    def real_size(self, address):
        return self.call("stand_in_real_size", address)

    def new_calls(self, name):
        """The arguments of the calls of this name that the driver has had since this was last asked."""
        lines = Path(os.environ["JOURNAL"]).read_text().splitlines()
        new, self.journal_read = lines[self.journal_read :], len(lines)
        return [line.split()[1:] for line in new if line.split()[0] == name]

    def new_journal(self):
        """The name of each call that the driver has had since this was last asked, with its stream if it has one."""
        lines = Path(os.environ["JOURNAL"]).read_text().splitlines()
        new, self.journal_read = lines[self.journal_read :], len(lines)
        return [tuple(line.split()[:2]) for line in new if not line.startswith(" ")]

    def streams_of(self, name):
        return [int(arguments[0], 16) for arguments in self.new_calls(name)]

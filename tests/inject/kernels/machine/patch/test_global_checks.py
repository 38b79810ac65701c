"""The inline checks of global and generic accesses, run in simulator.py against shadows of every kind.

This is all that shows them to be right for the architectures that have not run on a card.
"""

import itertools
import random
import re
import struct
from dataclasses import dataclass

import pytest
from cubins import output_of
from patched import listing, patch
from simulator import LOCAL_WINDOW, SHARED_BYTES, SHARED_WINDOW, STACK_POINTER, Thread
from test_ptx import needs_ptxas

pytestmark = needs_ptxas

PAGE, REGION, SHADOW_PAGE = 1 << 21, 1 << 16, 1 << 19
TABLE, SUMMARY, ZEROS, SHADOWS = 0x7000_FFFF_0000, 0x7100_0000_1000, 0x7200_0000_0000, 0x7300_0000_0000
# A block of four pages, in whose middle the upper half of an address changes.
MIDDLE = 0x7F12_0000_0000
START, END = MIDDLE - 2 * PAGE + 512, MIDDLE + 2 * PAGE - 512 - 6
FIRST_REGION, REGION_COUNT = MIDDLE // REGION - 1000, 2000
OFFSETS = (-64, -32)  # of the two accesses that each kernel makes


class Memory:
    """What the host keeps for the block. `unwritten` is a range of its addresses."""

    def __init__(self, unwritten, has_summary):
        self.unwritten, self.marked = unwritten, set()
        count = REGION_COUNT if has_summary else 0
        self.state = struct.pack("<QI52xQIIQ", TABLE, (1 << 19) - 1, SUMMARY, FIRST_REGION, count, TABLE)
        self.pages = {MIDDLE // PAGE + step: SHADOWS + place * SHADOW_PAGE for place, step in enumerate([1, -2, 0, -1])}

    def is_written(self, address):
        return START <= address < END and (address not in self.unwritten or address in self.marked)

    def described_by(self, shadow):
        (page,) = [page for page, start in self.pages.items() if start <= shadow < start + SHADOW_PAGE]
        return page * PAGE + shadow % SHADOW_PAGE * 4

    def summary_of(self, start):
        if start < START or start + 2 * REGION > END:
            return 0
        return 1 if self.unwritten.start < start + 2 * REGION and start < self.unwritten.stop else 2

    def load(self, address, size):
        assert address % size == 0
        if TABLE <= address < TABLE + (8 << 19):
            pages = [page for page in self.pages if page % (1 << 19) == (address - TABLE) // 8]
            return self.pages[pages[0]] | (pages[0] >> 19) + 1 << 3 if pages else ZEROS
        if SUMMARY <= address < SUMMARY + REGION_COUNT:
            return self.summary_of((address - SUMMARY + FIRST_REGION) * REGION)
        if ZEROS <= address < ZEROS + SHADOW_PAGE:
            return 0
        first, value = self.described_by(address), 0
        for step in range(4 * size):
            bits = (START <= first + step < END) | self.is_written(first + step) << 4
            value |= bits << step // 4 * 8 + step % 4
        return value

    def store(self, address, size, value):
        assert address % size == 0
        first = self.described_by(address)
        for step in range(4 * size):
            bits = value >> step // 4 * 8 + step % 4
            assert bits & 1 == (START <= first + step < END), "a mark has changed what is usable"
            assert bits & 0x10 or not self.is_written(first + step), "a mark has been taken away"
            if bits & 0x10 and not self.is_written(first + step):
                self.marked.add(first + step)


@dataclass(frozen=True)
class Kernel:
    action: str
    size: int
    space: str = ".global"

    @property
    def name(self):
        return f"{self.action}{self.size}{self.space.replace('.', '_')}"

    def statement(self, offset, number):
        kind = {1: ".u8", 2: ".u16", 4: ".u32", 8: ".v2.u32", 16: ".v4.u32"}[self.size]
        words = [f"v{4 * number + word}" for word in range(max(self.size // 4, 1))]
        value, place = f"{{{', '.join(words)}}}", f"[p + {offset}]"
        if self.action == "add":
            return f"red{self.space}.add.u32 {place}, v0;"
        if self.action == "store":
            return f"st{self.space}{kind} {place}, {value};"
        return f"ld{self.space}{kind} {value}, {place};"

    @property
    def ptx(self):
        """The warp's barriers bound the trampoline. After them the values are computed with, or only copied."""
        uses = " ".join(f"mad.lo.u32 v{word}, v{word}, v{word}, t;" for word in range(8))
        return f"""
        .visible .entry {self.name}(.param .u64 table) {{
          .reg .u64 p, own; .reg .u32 t, v<8>;
          mov.u32 t, %tid.x;
          {" ".join(f"add.u32 v{word}, t, {word};" for word in range(8))}
          ld.param.u64 own, [table];
          mad.wide.u32 own, t, 64, own;
          ld.global.u64 p, [own];
          bar.sync 0; bar.warp.sync -1;
          {" ".join(self.statement(offset, number) for number, offset in enumerate(OFFSETS))}
          bar.sync 0; bar.warp.sync -1;
          {uses if self.action == "use" else ""}
          st.global.v4.u32 [own + 16], {{v0, v1, v2, v3}};
          st.global.v4.u32 [own + 32], {{v4, v5, v6, v7}};
        }}"""

    def is_faulty(self, address, memory):
        if address % self.size:
            return True
        if not self.space and address >> 24 in (SHARED_WINDOW >> 24, LOCAL_WINDOW >> 24):
            return SHARED_WINDOW + 2 * SHARED_BYTES <= address < LOCAL_WINDOW + STACK_POINTER
        if address < START or address + self.size > END:
            return True
        is_unwritten = not any(memory.is_written(address + step) for step in range(self.size))
        return is_unwritten and self.action in ("use", "add")


KERNELS = [
    *(Kernel(action, size) for action in ("use", "store") for size in (1, 2, 4, 8, 16)),
    *(Kernel("copy", 16), Kernel("add", 4), Kernel("use", 4, ""), Kernel("store", 2, "")),
]
# For the first access. The second is 32 bytes further.
ADDRESSES = [
    *(START - 32, START - 16, START, START + 1, START + 2, START + 4, START + 14),
    *(MIDDLE - PAGE - 16, MIDDLE - 48, MIDDLE - 32, MIDDLE - 16, MIDDLE + 3, MIDDLE + 6, MIDDLE + 8),
    *(END - 42, END - 34, END - 33, END - 32, END - 26),
    *(0, MIDDLE + (1 << 40), MIDDLE + (1 << 36), MIDDLE - (1 << 32)),
]
IN_OTHER_SPACES = [
    *(SHARED_WINDOW + SHARED_BYTES - 36, SHARED_WINDOW + 2 * SHARED_BYTES),
    *(LOCAL_WINDOW + STACK_POINTER + step for step in (-32, 0, 1)),
]
UNWRITTEN = [range(0), range(START, END), range(MIDDLE - 15, MIDDLE + 16)]


def check(kernel, original, code, sites, address, memory, keeps_all_registers):
    """`sites` has the number of each access's site, by the access's index."""
    thread, addresses = Thread(original, code, memory), {}
    for index in sites:
        base, offset = re.search(r"\[R(\d+)(?:\.64)?\+(\S+?)\]", " ".join(original[index].operands)).groups()
        addresses[index] = address - OFFSETS[0] + int(offset, 16)
    pointer = address - OFFSETS[0]
    thread.values |= {f"R{base}": pointer & 0xFFFFFFFF, f"R{int(base) + 1}": pointer >> 32}
    before = dict(thread.values)
    faulty = [index for index in sites if kernel.is_faulty(addresses[index], memory)]
    written = {addresses[index] + step for index in sites if index not in faulty for step in range(kernel.size)}
    new = {each for each in written if START <= each < END and not memory.is_written(each)}

    thread.run(min(sites))
    assert thread.faulty_sites == [sites[index] for index in faulty]
    assert [index for index in sites if index not in thread.made] == faulty
    assert memory.marked == (new if kernel.action in ("store", "add") else set())
    for index in set(sites) - set(faulty):
        assert thread.made[index][f"R{base}"] == before[f"R{base}"]
    for index in faulty if kernel.action in ("use", "copy") else []:
        first = int(original[index].operands[0][1:])
        before |= {f"R{first + word}": 0 for word in range(max(kernel.size // 4, 1))}
    assert before.items() <= thread.values.items() or not keeps_all_registers


def check_marks_with_neighbours(kernel, original, code, sites):
    """Lanes that together write four bytes each mark them all."""
    memory = Memory(range(START, END), has_summary=True)
    thread, pointer = Thread(original, code, memory), MIDDLE + 1024 + kernel.size
    base = int(re.search(r"\[R(\d+)", " ".join(original[min(sites)].operands))[1])
    thread.values |= {f"R{base}": pointer & 0xFFFFFFFF, f"R{base + 1}": pointer >> 32}
    thread.lane_step = kernel.size
    thread.run(min(sites))
    assert memory.marked == {MIDDLE + 1024 + offset + step for offset in OFFSETS for step in range(4)}


WAYS = [("sm_80", "any"), ("sm_89", "new"), ("sm_90", "spilled")]


@pytest.mark.parametrize(("architecture", "scratch"), WAYS)
def test_verdicts_and_marks(tmp_path, architecture, scratch):
    """The ways share the cases out among them, each kernel in another order."""
    source = tmp_path / "accesses.ptx"
    source.write_text(".version 8.0\n.target sm_80\n.address_size 64\n" + "".join(kernel.ptx for kernel in KERNELS))
    output_of("ptxas", f"-arch={architecture}", source, "-o", source.with_suffix(".cubin"))
    patched = patch(source.with_suffix(".cubin"), architecture, scratch)
    originals, results = listing(source.with_suffix(".cubin")), listing(patched.path)
    for turn, kernel in enumerate(KERNELS, WAYS.index((architecture, scratch))):
        original, code = originals[kernel.name], results[kernel.name]
        first, last = (index for index, instruction in enumerate(original) if instruction.mnemonic == "BAR")
        own = [(number, site) for number, site in enumerate(patched.sites) if site.kernel == kernel.name]
        sites = {site.index: number for number, site in own if first < site.index < last}
        assert len(sites) == len(OFFSETS), kernel
        addresses = ADDRESSES if kernel.space else ADDRESSES + IN_OTHER_SPACES
        cases = list(itertools.product(UNWRITTEN, (False, True), addresses))
        for unwritten, has_summary, address in random.Random(0).sample(cases, len(cases))[turn % 3 :: 3]:
            try:
                check(kernel, original, code, sites, address, Memory(unwritten, has_summary), scratch == "spilled")
            except AssertionError as failure:
                raise AssertionError(f"{kernel} at {address:#x}, {unwritten=}, {has_summary=}") from failure

        if kernel.action == "store" and kernel.size < 4:
            check_marks_with_neighbours(kernel, original, code, sites)

        # Until the host has filled in the state, every access is made, and the checks load nothing.
        idle = Memory(range(0), has_summary=False)
        idle.state, idle.load = bytes(len(idle.state)), None
        thread = Thread(original, code, idle)
        thread.run(min(sites))
        assert set(sites) <= set(thread.made)

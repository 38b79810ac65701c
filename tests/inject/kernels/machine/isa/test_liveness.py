"""Which registers inserted code may use: against nvdisasm's life ranges, and on a few instructions at a time."""

import pytest
from comparison import analysis
from cubins import kernels_cubin
from disassembler import EXIT, NOP, kernel_of, register_uses

RZ, PT, NONE = 255, 7, 7


def encode(opcode, high, result=0, a=0, b=0, *, guard=PT, sets=NONE, releases=NONE, waits=()):
    """`sets` is the scoreboard for its result, and `releases` that for its sources."""
    schedule = 2 | sets << 5 | releases << 8 | sum(1 << (11 + scoreboard) for scoreboard in waits)
    return schedule << 105 | high << 64 | b << 32 | a << 24 | result << 16 | guard << 12 | opcode


def mov(result, source=RZ, **options):
    return encode(0x202, 0xF00, result, b=source, **options)


def lds(result, address=RZ, **options):
    return encode(0x984, 0x800, result, address, **options)


def sts(data, **options):
    return encode(0x388, 0x800, a=RZ, b=data, **options)


def set_p0():
    return encode(0x20C, 0x3F05270, a=RZ, b=RZ)


def jump(distance, opcode=0x947, **options):
    """`distance` counts instructions from the next one."""
    words = 4 * distance % (1 << 56)
    return encode(opcode, 0x3800000, **options) | (words & 0xFF) << 16 | words >> 8 << 34


def call(distance):
    return jump(distance, 0x944)


def return_to(index):
    return encode(0x802, 0xF00, 20, b=16 * index)


RET = encode(0x950, 0x3C00000, a=20)
OUTSIDE_CALL = encode(0x343, 0x3C00000, a=2)
HGMMA_INTO_R32_TO_R39 = encode(0x9F0, 0xB800820, 32, 8, 0x200000)
WAIT_FOR_SCOREBOARD_0, ALLOW_ONE_ON_SCOREBOARD_0 = encode(0x91A, 0, b=0x8000), encode(0x91A, 0, b=0x8040)
HERE = NOP

# Each says whether inserted code must leave a register alone at HERE.
CASES = {
    "read later": ("R8", True, [HERE, mov(9, 8)]),
    "overwritten first": ("R8", False, [HERE, mov(8), mov(9, 8)]),
    "overwritten under a guard": ("R8", True, [HERE, mov(8, guard=0), mov(9, 8)]),
    "written and read under one guard": ("R8", False, [HERE, mov(8, guard=0), mov(9, 8, guard=0)]),
    "read under the opposite guard": ("R8", True, [HERE, mov(8, guard=0), mov(9, 8, guard=8)]),
    "the guard changes in between": ("R8", True, [HERE, mov(8, guard=0), set_p0(), mov(9, 8, guard=0)]),
    "a guard": ("P0", True, [HERE, mov(8, guard=0)]),
    "a guard that is set first": ("P0", False, [HERE, set_p0(), mov(8, guard=0)]),
    "overwritten on one way": ("R8", True, [HERE, jump(1, guard=0), mov(8), mov(9, 8)]),
    "read in a loop's next turn": ("R8", True, [mov(9, 8), HERE, jump(-3, guard=0)]),
    "read before": ("R8", False, [mov(9, 8), HERE]),
    "a dead load in flight": ("R8", True, [lds(8, sets=0), HERE]),
    "a load that was waited for": ("R8", False, [lds(8, sets=0), mov(9, waits=[0]), HERE]),
    "another load was waited for": ("R8", True, [lds(8, sets=0), mov(9, waits=[1]), HERE]),
    "a load in flight on one way": ("R8", True, [lds(8, sets=0), jump(1, guard=0), mov(9, waits=[0]), HERE]),
    "a load's address": ("R8", True, [lds(9, 8, sets=0), HERE]),
    "a load without a scoreboard": ("R8", True, [lds(8), mov(9, waits=range(6)), HERE]),
    "one that the code has since read": ("R8", False, [lds(8), mov(9, 8), HERE]),
    "a store's data": ("R8", True, [sts(8, releases=2), HERE]),
    "data that has been read": ("R8", False, [sts(8, releases=2), mov(9, waits=[2]), HERE]),
    "a store without a scoreboard": ("R8", True, [sts(8), mov(9, 8), HERE]),
    "a count that has reached zero": ("R8", False, [lds(8, sets=0), WAIT_FOR_SCOREBOARD_0, HERE]),
    "a count that may be one": ("R8", True, [lds(8, sets=0), ALLOW_ONE_ON_SCOREBOARD_0, HERE]),
    "wgmma's accumulator": ("R39", True, [HGMMA_INTO_R32_TO_R39, mov(9, waits=range(6)), HERE]),
    "the register after it": ("R40", False, [HGMMA_INTO_R32_TO_R39, HERE]),
    "a uniform register of other threads": ("UR8", True, [HGMMA_INTO_R32_TO_R39, EXIT, HERE]),
    "a uniform register that is never named": ("UR30", False, [HGMMA_INTO_R32_TO_R39, HERE]),
    "an argument": ("R8", True, [HERE, return_to(3), call(1), EXIT, mov(9, 8), RET]),
    "kept by a caller": ("R8", True, [return_to(2), call(2), mov(9, 8), EXIT, HERE, RET]),
    "kept by another caller": (
        "R8",
        False,
        [HERE, return_to(3), call(5), mov(8), return_to(6), call(2), mov(9, 8), EXIT, RET],
    ),
    "a callee's load in flight": ("R8", True, [return_to(2), call(2), HERE, EXIT, lds(8, sets=0), RET]),
    "before a call to unknown code": ("R100", True, [HERE, OUTSIDE_CALL]),
    "read where an indirect branch may lead": ("R8", True, [HERE, encode(0x949, 0x3800000, a=2), EXIT, mov(9, 8)]),
}


@pytest.fixture
def at_here(tmp_path):
    def analyse(instructions):
        cubin = tmp_path / "k.cubin"
        cubin.write_bytes(kernel_of([*instructions, EXIT], "sm_90a"))
        return analysis(cubin)["k"][instructions.index(HERE) :]

    return analyse


@pytest.mark.parametrize("name", CASES)
def test_whether_a_register_is_busy(at_here, name):
    register, is_busy, instructions = CASES[name]
    assert (register in at_here(instructions)[0]["busy"].split()) == is_busy


def test_only_the_scoreboards_of_a_register_need_be_waited_for(at_here):
    here, reads_r8, reads_r10 = at_here([lds(10), lds(8, sets=3), lds(9, sets=1), HERE, mov(4, 8), mov(5, 10)])[:3]
    assert here["pending_scoreboards"] == 0b1010
    assert here["awaiting_without_scoreboard"].split() == ["R10"]
    assert reads_r8["scoreboards_for_sources"] == 0b1000
    assert reads_r10["scoreboards_for_sources"] == 0b1010


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_live_registers_are_those_of_nvdisasm(build, tmp_path, target):
    cubin = kernels_cubin(build, tmp_path, "plain", target)
    charts = register_uses(cubin.read_bytes())
    rows = equal_rows = 0
    for name, readings in analysis(cubin).items():
        # At a call, the chart has all that the calling convention lets a callee use.
        if any(reading["name"] == "CALL" for reading in readings):
            continue
        # Nor does it see that a write under a guard can end a register's life.
        guarded = {register for each in readings if each["guard"] != "PT" for register in each["writes"].split()}
        for ours, theirs in zip(readings, charts[name], strict=False):
            live = set(ours["live"].split())
            assert theirs.live - guarded <= live, (name, ours["offset"])
            rows += 1
            equal_rows += all(register == "R1" or register[0] != "R" for register in live - theirs.live)
    assert rows > 100
    assert equal_rows > 0.9 * rows

"""Accesses that leave the pointer's allocation: wild ones, those through shifted pointers, and long overruns."""

import pytest
from stand_in_gpu import MIB, NO_PTX, OUTSIDE_BLOCK, OUTSIDE_WINDOW, STREAM, UNWRITTEN
from test_faults import faults, related


def test_only_an_address_that_is_nobodys_is_wild(on_stand_in):
    def program(gpu):
        may_be_valid, wild = 1, 2
        start = gpu.allocate(100)
        checkers_own = gpu.call("stand_in_window", start)
        answers = [gpu.call("stand_in_ask", *each) for each in enumerate([1 << 44, checkers_own, start, gpu.host])]
        assert answers == [wild, wild, may_be_valid, may_be_valid]

    on_stand_in(program)


@pytest.mark.parametrize(
    ("offset", "hint"),
    [
        (-1794967296 * 4, "overflowed 32 bits"),
        (-4, "the index is negative"),
        ((2**32 - 1) * 4, "wrapped round in a 32-bit unsigned"),
        (1 << 30, "needs a guard"),
        ((0xA7A7A7A7 - 2**32) * 4, "came from shared memory that nothing has written"),
        ((0xA7A7A7A7 + 3) * 12, "came from shared memory that nothing has written"),
    ],
)
def test_a_wild_access_is_blamed_on_its_pointers_allocation(on_stand_in, offset, hint):
    def program(gpu, offset):
        _, meant, work = gpu.allocate(100), gpu.allocate(200), gpu.kernel("work")
        gpu.launch(work, meant)
        gpu.fault(work, 11, OUTSIDE_BLOCK, meant + offset, gpu.window_words(meant)[4])
        gpu.wait()

    (finding,) = faults(on_stand_in(program, offset))
    assert f"at offset {offset} of a block of 200 bytes" in finding["message"]
    assert finding["severity"] == "error" and hint in finding["hint"]
    assert ("shared memory" in finding["hint"]) == ("shared memory" in hint)


def test_the_help_for_an_unwritten_read_allows_for_a_result_that_nobody_reads(on_stand_in):
    def program(gpu):
        start, work = gpu.allocate(100), gpu.kernel("work")
        gpu.launch(work, start)
        gpu.fault(work, 10, UNWRITTEN, start)
        gpu.wait()

    (finding,) = faults(on_stand_in(program))
    assert "fill it" in finding["hint"] and "keep it from storing" in finding["hint"]


def test_a_fault_is_on_record_once_it_has_its_receipt(on_stand_in):
    def program(gpu):
        import os

        start, work = gpu.allocate(100), gpu.kernel("work")
        gpu.launch(work, start, stream=STREAM)
        gpu.fault(work, 11, OUTSIDE_BLOCK, start + 100)
        gpu.call("stand_in_await_receipt")
        print("reached the end", flush=True)
        os.kill(os.getpid(), 9)

    assert len(faults(on_stand_in(program))) == 1


# Each launch is the pointer's offset in its own allocation, and the offsets reached from the other's start.
@pytest.mark.parametrize(
    ("launches", "severities"),
    [
        ([(0, [0, 8])], ["error"]),
        ([(0, [0, 1020])], ["warning"]),
        ([(0, [0]), (0, [0, 1020])], ["warning", "warning"]),
        ([(0, [0, 1020, 2048])], ["error"]),
        ([(16, [0, 8])], ["warning"]),
        ([(16, [0, 2048])], ["error"]),
    ],
    ids=["brief", "covers it", "covers it later", "goes beyond it", "from the middle", "from the middle and beyond"],
)
def test_a_pointer_that_may_be_shifted_is_no_error(on_stand_in, launches, severities):
    def program(gpu, launches):
        own, other, _, work = gpu.allocate(4096), gpu.allocate(1024), gpu.allocate(1024), gpu.kernel("work")
        for line, (shift, offsets) in enumerate(launches, 10):
            gpu.launch(work, own + shift)
            for offset in offsets:
                gpu.fault(work, line, OUTSIDE_WINDOW, other + offset, gpu.window_words(own + shift)[4])
            gpu.wait()

    found = faults(on_stand_in(program, launches))
    assert [finding["severity"] for finding in found] == severities
    assert sum(finding["count"] for finding in found) == sum(len(offsets) for _, offsets in launches)
    assert all(("shifted" in finding["hint"]) == (finding["severity"] == "warning") for finding in found)
    goes_beyond = any(offset >= 1024 for _, offsets in launches for offset in offsets)
    assert all(("subtract in the kernel" in finding["hint"]) != goes_beyond for finding in found)


@pytest.mark.parametrize(("first", "severity"), [(0, "warning"), (256, "error")])
def test_a_pool_may_be_reached_from_its_arenas_start(on_stand_in, first, severity):
    def program(gpu, first):
        piece, work = gpu.allocate(MIB) + first, gpu.kernel("work")
        for start in (piece, piece + 256):
            gpu.pool_alloc(start, 256)
        gpu.launch(work, piece)
        gpu.fault(work, 11, OUTSIDE_WINDOW, piece + 256, gpu.window_words(piece)[4])
        gpu.wait()

    assert [finding["severity"] for finding in faults(on_stand_in(program, first))] == [severity]


@pytest.mark.parametrize("length", [4, 1000, 2500], ids=["short", "into the next", "through the next"])
def test_one_overrun_of_an_unchecked_kernel_is_one_finding(on_stand_in, length):
    def program(gpu, length):
        import ctypes

        scribble = gpu.kernel("scribble", NO_PTX)
        overrun = gpu.allocate(100)
        later = [gpu.allocate(100) for _ in range(3)]
        gpu.launch(scribble, later[1], 0)
        gpu.launch(scribble, overrun, 0)  # at fault
        ctypes.memset(overrun + 100, 0, length)
        gpu.launch(scribble, later[0], 0)
        gpu.wait()

    (finding,) = faults(on_stand_in(program, length))
    assert finding["kernel"]["offset"] == 100
    assert ["at fault" in line for line in related(finding, "launched", __file__)] == [True]


def test_a_broken_guard_lists_all_the_launches_since_it_was_whole(on_stand_in):
    def program(gpu):
        scribble, start = gpu.kernel("scribble", NO_PTX), gpu.allocate(100)
        gpu.launch(scribble, start, 0)  # cleared
        gpu.wait()
        gpu.launch(scribble, start, 100)  # first
        gpu.launch(scribble, start, 0)  # second
        gpu.wait()

    (finding,) = faults(on_stand_in(program))
    assert [line.split("# ")[1] for line in related(finding, "maybe-launched", __file__)] == ["first", "second"]
    assert finding["message"].startswith("unchecked code wrote")

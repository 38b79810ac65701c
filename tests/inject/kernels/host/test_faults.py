"""From an entry in the fault log, as a kernel writes it, to the finding. No GPU is needed.

Lines of 90 or less are those of the kernels in kernels.ptx.
"""

import re
from pathlib import Path

import pytest
from harness import ROOT
from stand_in_gpu import (
    DEADLOCK,
    DEFERRED,
    ILLEGAL_ADDRESS,
    LANE_MISSING,
    MASKS_DIFFER,
    MIB,
    MISALIGNED,
    NO_PTX,
    OTHER_BARRIER,
    OTHER_STREAM,
    OUTSIDE_BLOCK,
    OUTSIDE_SHARED,
    OUTSIDE_VARIABLE,
    OUTSIDE_WINDOW,
    POISON_STORED,
    STREAM,
    THREAD_ENDED,
    UNWRITTEN,
    UNWRITTEN_SHARED,
    copy_2d,
    words,
)

IN_KERNELS = {"out-of-bounds", "use-after-free", "misaligned-access", "uninitialized-read", "barrier-misuse"}
THREAD = ", in thread 5 of block (3, 1, 0)"


def is_bad_free(finding):
    return finding["kind"] == "bad-release" and finding.get("kernel")


def faults(outcome):
    return [finding for finding in outcome.findings if finding["kind"] in IN_KERNELS or is_bad_free(finding)]


def lines(outcome):
    return sorted(finding["location"]["line"] for finding in faults(outcome))


def source_at(location, file=__file__):
    """The line of the test file at which a finding or a remark lies. The helpers' own frames come before it."""
    frame = next(frame for frame in location["stack"] if (frame["file"] or "").endswith("program.py"))
    return Path(file).read_text().splitlines()[frame["line"] - 1]


def related(finding, role, file=__file__):
    return [source_at(remark, file) for remark in finding["related"] if remark["role"] == role]


# The kind in format/faults.def, the kernel and its line, the entry's code, address and extent; the finding.
# An address is an expression, in which `live` and `freed` are allocations of 100 bytes.
LOGGED = [
    (
        ("OUTSIDE_BLOCK", "work", 10, OUTSIDE_BLOCK, "live + 100", 0),
        ("out-of-bounds", "reads 4 bytes at offset 100 of a block of 100 bytes, which is 4 bytes past its end"),
    ),
    (
        ("OUTSIDE_BLOCK", "work", 11, OUTSIDE_BLOCK, "live - 8", 0),
        ("out-of-bounds", "writes 4 bytes at offset -8 of a block of 100 bytes, which is 8 bytes before its start"),
    ),
    (
        ("OUTSIDE_BLOCK", "work", 11, OUTSIDE_BLOCK, "freed + 100", 0),
        ("out-of-bounds", "writes 4 bytes at offset 100 of a block of 100 bytes, which is 4 bytes past its end"),
    ),
    (
        ("FREED_BLOCK", "work", 12, OUTSIDE_BLOCK, "freed + 96", 0),
        ("use-after-free", "updates 4 bytes at offset 96 of a block of 100 bytes that is already gone"),
    ),
    (
        ("NO_BLOCK", "follow", 30, OUTSIDE_BLOCK, "16", 0),
        ("out-of-bounds", "reads 8 bytes at address 0x10, which is in no block"),
    ),
    (
        ("OUTSIDE_HEAP_BLOCK", "work", 11, OUTSIDE_BLOCK, "1 << 40", 1),
        (
            "out-of-bounds",
            "writes 4 bytes at address 0x10000000000 of the device's heap, outside every block that malloc gave",
        ),
    ),
    (
        ("FREED_HEAP_BLOCK", "work", 10, OUTSIDE_BLOCK, "1 << 40", 2),
        (
            "use-after-free",
            "reads 4 bytes at address 0x10000000000 of the device's heap, in a block that is already gone",
        ),
    ),
    (
        ("BAD_FREE", "work", 11, OUTSIDE_BLOCK, "1 << 40", 3),
        ("bad-release", "frees address 0x10000000000, which is not the start of a block in the device's heap"),
    ),
    (
        ("SECOND_FREE", "work", 11, OUTSIDE_BLOCK, "1 << 40", 4),
        ("bad-release", "frees address 0x10000000000 of the device's heap, which is already gone"),
    ),
    (
        ("OUTSIDE_VARIABLE", "work", 13, OUTSIDE_VARIABLE, "44", 40),
        (
            "out-of-bounds",
            "writes 4 bytes at offset 44 of the device variable table of 40 bytes, which is 8 bytes past its end",
        ),
    ),
    (
        ("OUTSIDE_VARIABLE", "work", 14, OUTSIDE_VARIABLE, "-4", 64),
        (
            "out-of-bounds",
            "writes 4 bytes at offset -4 of the shared variable tile of 64 bytes, which is 4 bytes before its start",
        ),
    ),
    (
        ("OUTSIDE_VARIABLE", "sum", 40, DEFERRED, "56", 0),  # it is the second load that goes past the end
        (
            "out-of-bounds",
            "reads 4 bytes at offset 64 of the shared variable row of 64 bytes, which is 4 bytes past its end",
        ),
    ),
    (
        ("OUTSIDE_VARIABLE", "sum", 40, DEFERRED, "-4", 0),
        (
            "out-of-bounds",
            "reads 4 bytes at offset -4 of the shared variable row of 64 bytes, which is 4 bytes before its start",
        ),
    ),
    (
        ("MISALIGNED", "sum", 40, DEFERRED, "2", 0),
        ("misaligned-access", "reads 4 bytes at an address that is not a multiple of 4"),
    ),
    (
        ("OUTSIDE_SHARED", "anywhere", 51, OUTSIDE_SHARED, "5000", 0),
        ("out-of-bounds", "writes 4 bytes outside its block's shared memory"),
    ),
    (
        ("MISALIGNED", "work", 11, MISALIGNED, "live + 6", 0),
        (
            "misaligned-access",
            "writes 4 bytes at an address that is not a multiple of 4, offset 6 of a block of 100 bytes",
        ),
    ),
    (
        ("UNWRITTEN", "work", 10, UNWRITTEN, "live + 8", 0),
        ("uninitialized-read", "reads 4 bytes that nothing has written, at offset 8 of a block of 100 bytes"),
    ),
    (
        ("UNWRITTEN_SHARED", "work", 15, UNWRITTEN_SHARED, "0", 0),
        ("uninitialized-read", "reads a part of the shared variable tile that nothing has written"),
    ),
    (
        ("OTHER_BARRIER", "work", 21, OTHER_BARRIER, "0", 0),
        ("barrier-misuse", "has threads at this barrier while others of their block are at a different one"),
    ),
    (
        ("LANE_MISSING", "work", 22, LANE_MISSING, "0xF", 5),
        ("barrier-misuse", "has lane 5 take part with the mask 0x0000000f, which leaves it out"),
    ),
    (
        ("MASKS_DIFFER", "work", 22, MASKS_DIFFER, "0xFF", 0xF0),
        ("barrier-misuse", "uses the mask 0x000000ff, although its lanes 0x000000f0 come here with another"),
    ),
    (
        ("DEADLOCK", "work", 20, DEADLOCK, "0", 0),
        (
            "barrier-misuse",
            "has lanes wait here for others of their warp, which wait for them at a different barrier or with a "
            "different mask",
        ),
    ),
]


def test_every_kind_of_fault_is_tested():
    tested_below = {"OTHER_BLOCK", "UNWRITTEN_COPY", "GUARD_BROKEN", "UNUSED"}
    tested_below.add("STALE")  # it needs an offload runtime, and so is in scenarios/kernel_stale_data.c
    # These are in test_library_calls.py.
    tested_below |= {"ARGUMENT_OUTSIDE", "ARGUMENT_FREED", "ARGUMENT_NO_BLOCK", "ARGUMENT_UNWRITTEN"}
    kinds = re.findall(r"^FAULT\((\w+)", (ROOT / "src/format/faults.def").read_text(), re.M)
    assert set(kinds) == {entry[0] for entry, _ in LOGGED} | tested_below


@pytest.mark.parametrize(("entry", "expected"), LOGGED, ids=[f"{entry[0]} {entry[4]}" for entry, _ in LOGGED])
def test_a_logged_fault_becomes_its_finding(on_stand_in, entry, expected):
    def program(gpu, name, line, code, address, extent):
        live = gpu.allocate(100)
        freed = gpu.allocate(100)
        gpu.cuMemFree_v2(freed)
        kernel = gpu.kernel(name)
        gpu.launch(kernel, live)
        gpu.fault(kernel, line, code, eval(address), extent, times=7)
        gpu.wait()

    outcome = on_stand_in(program, *entry[1:])
    (finding,) = faults(outcome)
    assert (finding["kind"], finding["message"]) == (expected[0], f"kernel {entry[1]} {expected[1]}{THREAD}")
    assert (finding["severity"], finding["count"], outcome.report["verdict"]) == ("error", 7, "errors")
    assert (Path(finding["location"]["file"]).name, finding["location"]["line"]) == ("kernels.cu", entry[2])
    assert (finding["kernel"]["thread"], finding["kernel"]["block"]) == ([5, 0, 0], [3, 1, 0])
    assert ["gpu.launch" in line for line in related(finding, "launched")] == [True]
    owner = entry[4].split()[0]
    if owner in ("live", "freed"):
        assert [line.split()[0] for line in related(finding, "acquired")] == [owner]
    assert len(related(finding, "freed")) == (entry[0] == "FREED_BLOCK")


def test_a_launch_that_logs_nothing_is_clean(on_stand_in):
    def program(gpu):
        start = gpu.allocate(100, written=True)
        gpu.launch(gpu.kernel("work"), start)
        gpu.use_unknown_page(gpu.kernel("work"), 10, 1 << 44)
        gpu.cuMemcpyDtoH_v2(gpu.host, start, 100)
        gpu.cuMemFree_v2(start)
        gpu.cuModuleUnload(*gpu.modules.values())
        gpu.cuDevicePrimaryCtxRelease_v2(0)

    outcome = on_stand_in(program)
    assert (outcome.status, outcome.report["findings"], outcome.unchecked) == (0, [], "")


@pytest.mark.parametrize("ending", ["waits", "frees", "resets", "exits", "hangs"])
def test_a_fault_comes_out_however_the_program_goes_on(on_stand_in, ending):
    def program(gpu, ending):
        import os
        import time

        start, work = gpu.allocate(100), gpu.kernel("work")
        for _ in range(2 if ending == "waits" else 1):  # the log is used again after a wait
            gpu.launch(work, start, stream=STREAM)
            gpu.fault(work, 11, OUTSIDE_BLOCK, start + 100, times=3)
            if ending == "waits":
                gpu.cuStreamSynchronize(STREAM)
        if ending == "frees":
            gpu.cuMemFree_v2(start)
        if ending == "resets":
            gpu.cuDevicePrimaryCtxReset_v2(0)
        while ending == "hangs" and gpu.call("stand_in_log_has_news", work):
            time.sleep(0.01)
        if ending == "hangs":
            gpu.launch(work, start)  # it waits for the lock, so the fault is on record
        if ending != "exits":
            print("reached the end", flush=True)
            os._exit(0)

    (finding,) = faults(on_stand_in(program, ending))
    assert finding["count"] == {"waits": 6, "hangs": 1}.get(ending, 3)


def test_a_wait_for_one_of_two_streams_leaves_the_log_alone(on_stand_in):
    def program(gpu):
        start, work = gpu.allocate(100), gpu.kernel("work")
        gpu.launch(work, start, stream=STREAM)
        gpu.launch(work, start, stream=OTHER_STREAM)
        gpu.cuStreamSynchronize(OTHER_STREAM)
        gpu.fault(work, 11, OUTSIDE_BLOCK, start + 100)
        gpu.wait()

    (finding,) = faults(on_stand_in(program))
    assert len(related(finding, "maybe-launched")) == 2


def test_a_fault_is_matched_to_the_launch_of_its_kernel_and_shape(on_stand_in):
    def program(gpu):
        start, work, follow = gpu.allocate(100), gpu.kernel("work"), gpu.kernel("follow")
        gpu.launch(work, start)
        gpu.wait()
        gpu.launch(work, start, threads=32)
        gpu.launch(follow, start, grid=9)  # the function's
        gpu.launch(work, start)  # the kernel's
        gpu.launch(work, start, grid=5)
        gpu.launch(follow, start)
        gpu.fault(work, 11, OUTSIDE_BLOCK, start + 100)
        gpu.fault(follow, 90, OUTSIDE_BLOCK, start + 100, grid=9)
        gpu.wait()

    found = {finding["location"]["line"]: finding for finding in faults(on_stand_in(program))}
    assert [line.split("# ")[1] for line in related(found[11], "launched")] == ["the kernel's"]
    assert [line.split("# ")[1] for line in related(found[90], "launched")] == ["the function's"]
    assert found[90]["kernel"]["name"] == "follow"


def test_two_modules_have_sites_of_their_own(on_stand_in):
    def program(gpu):
        import stand_in_gpu

        start, first = gpu.allocate(100), gpu.kernel("work")
        second = gpu.kernel("work", stand_in_gpu.KERNELS.read_bytes().replace(b".loc 1 11 ", b".loc 1 77 "))
        for kernel, line in ((first, 11), (second, 77)):
            gpu.launch(kernel, start)
            gpu.fault(kernel, line, OUTSIDE_BLOCK, start + 100)

    assert lines(on_stand_in(program)) == [11, 77]


def test_an_access_outside_its_window(on_stand_in):
    def program(gpu):
        work = gpu.kernel("work")
        own = gpu.allocate(100)
        other = gpu.allocate(200)
        pool = gpu.allocate(MIB)
        gone, live = pool + 1024, pool + 4096
        gpu.pool_alloc(gone, 256)
        gpu.pool_alloc(live, 256)
        gpu.pool_free(gone)
        for line, key, address in [
            (10, own, other + 8),
            (11, gone, gone + 8),
            (12, live, live + 256),
            (16, gone, live),
        ]:
            gpu.launch(work, key)
            gpu.fault(work, line, OUTSIDE_WINDOW, address, gpu.window_words(key)[4])
            gpu.pool_alloc(key, 64 if key == live else 0)  # the fault is still that of the earlier window
            gpu.launch(work, key)
            gpu.wait()
        gpu.launch(work, own)
        gpu.fault(work, 13, OUTSIDE_WINDOW, own, 1 << 40)

    outcome = on_stand_in(program)
    found = {finding["location"]["line"]: finding for finding in faults(outcome)}
    assert {line: (each["kind"], each["message"].split(" at ", 1)[1]) for line, each in found.items()} == {
        10: (
            "out-of-bounds",
            "offset 1032 of a block of 100 bytes, which is 936 bytes past its end and at offset 8 of another block, "
            "of 200 bytes" + THREAD,
        ),
        11: ("use-after-free", "offset 8 of a block of 256 bytes that is already gone" + THREAD),
        12: ("out-of-bounds", "offset 256 of a block of 256 bytes, which is 4 bytes past its end" + THREAD),
    }
    assert [line.split()[0] for line in related(found[10], "other-block")] == ["other"]
    assert [line.strip() for line in related(found[11], "acquired")] == ["gpu.pool_alloc(gone, 256)"]
    assert [line.strip() for line in related(found[11], "freed")] == ["gpu.pool_free(gone)"]
    assert "the block was forgotten before it was read" in outcome.unchecked


@pytest.mark.parametrize(
    ("logged", "reported", "unchecked"),
    [
        ([(20, OTHER_BARRIER), (21, OTHER_BARRIER)], [20], ""),
        ([(15, THREAD_ENDED), (10, UNWRITTEN)], [], "may follow from an access that was skipped"),
        ([(20, DEADLOCK), (10, UNWRITTEN)], [20], "may follow from an access that was skipped"),
        ([(11, MISALIGNED), (10, UNWRITTEN)], [11], "may follow from an access that was skipped"),
        ([(30, MISALIGNED), (10, UNWRITTEN)], [10, 30], ""),
        ([(10, UNWRITTEN), (10, OUTSIDE_BLOCK)], [10], ""),
        ([(10, UNWRITTEN), (11, OUTSIDE_BLOCK)], [10, 11], ""),
        ([(15, UNWRITTEN_SHARED), (14, UNWRITTEN_SHARED)], [14], ""),
        ([(15, UNWRITTEN_SHARED), (14, POISON_STORED)], [], "the kernel itself stores the value"),
        ([(15, UNWRITTEN_SHARED), (14, OUTSIDE_VARIABLE)], [14], "may follow from another fault in the kernel"),
        ([(15, UNWRITTEN_SHARED), (20, OTHER_BARRIER)], [20], "may follow from another fault in the kernel"),
        ([(15, UNWRITTEN_SHARED), (11, OUTSIDE_BLOCK)], [11, 15], ""),
        ([(15, UNWRITTEN_SHARED), (51, OUTSIDE_SHARED)], [15, 51], ""),
    ],
)
def test_one_cause_gives_one_finding(on_stand_in, logged, reported, unchecked):
    def program(gpu, logged):
        start, work = gpu.allocate(100), gpu.kernel("work")
        gpu.launch(work, start)
        for line, code in logged:
            gpu.fault(work, line, code, start + (100 if code == OUTSIDE_BLOCK else 0))
        gpu.wait()

    outcome = on_stand_in(program, logged)
    assert lines(outcome) == reported
    gaps = [line for line in outcome.unchecked.splitlines() if "unwritten" in line]
    assert [unchecked in gap for gap in gaps] == ([True] if unchecked else [])


def test_a_full_log_is_reported(on_stand_in):
    def program(gpu):
        work = gpu.kernel("work")
        gpu.launch(work)
        for site in range(1025):
            gpu.call("stand_in_report", work, 1000 + site, OUTSIDE_BLOCK, 0, 0, gpu.host)

    assert "more than 1,024 instructions were at fault" in on_stand_in(program).unchecked


def test_a_trap_is_blamed_on_the_last_use_of_a_page_that_is_nobodys(on_stand_in):
    def program(gpu):
        start, work = gpu.allocate(100), gpu.kernel("work")
        gpu.launch(work, start)
        gpu.use_unknown_page(work, 10, (1 << 44) + 20 * MIB)
        gpu.use_unknown_page(work, 11, (1 << 44) + 40 * MIB)
        gpu.use_unknown_page(work, 12, start)  # the driver knows this one
        gpu.trap(ILLEGAL_ADDRESS)
        gpu.wait(gives=ILLEGAL_ADDRESS)

    (finding,) = on_stand_in(program).findings
    assert (finding["kind"], finding["location"]["line"]) == ("out-of-bounds", 11)
    assert "at address 0x100002800000, which is in no block" in finding["message"]


@pytest.mark.parametrize(
    ("written", "copied", "offset"),
    [(200, 300, 200), (236, 300, 236), (237, 300, None), (0, 8, 0), (1, 8, None), (300, 300, None)],
)
def test_a_copy_of_unwritten_memory_to_the_host(on_stand_in, written, copied, offset):
    def program(gpu, written, copied):
        start = gpu.allocate(1000)
        gpu.cuMemsetD8_v2(start, 0, written)
        gpu.cuMemcpyDtoH_v2(gpu.host, start, copied)

    found = faults(on_stand_in(program, written, copied))
    message = (
        "cuMemcpyDtoH copies to the host memory that nothing has written, from offset {} of a block of 1,000 bytes"
    )
    expected = [] if offset is None else [("uninitialized-read", message.format(offset), 1)]
    assert [(each["kind"], each["message"], each["count"]) for each in found] == expected
    assert all("cuMemcpyDtoH_v2" in source_at(each) for each in found)


@pytest.mark.parametrize("allocate", ["cuMemAlloc_v2", "cuMemAllocHost_v2"])
def test_guards_catch_an_unchecked_kernel(on_stand_in, allocate):
    def program(gpu, allocate):
        scribble = gpu.kernel("scribble", NO_PTX)
        _, start, _ = (gpu.result_of(allocate, 100) for _ in range(3))
        gpu.launch(scribble, start, 99)
        gpu.wait()
        gpu.launch(scribble, start + 50, 305)  # 355
        gpu.wait()
        gpu.launch(scribble, start, -256)  # -256
        gpu.wait()
        gpu.launch(scribble, start, 0)  # the guards have been mended
        gpu.wait()
        gpu.launch(scribble, 0, gpu.result_of(allocate, 100) + 100)  # 100

    found = faults(on_stand_in(program, allocate))
    assert sorted(each["kernel"]["offset"] for each in found) == [-256, 100, 355]
    for finding in found:
        assert (finding["kind"], finding["count"]) == ("out-of-bounds", 1)
        assert source_at(finding).endswith(f"# {finding['kernel']['offset']}")


def test_memory_that_is_never_used_is_a_note(on_stand_in):
    def program(gpu):
        untouched, mostly_unused, mostly_used, too_small = (words(0) for _ in range(4))
        gpu.driver.cuMemAlloc_v2(untouched, 100)  # directly, as a library's memory is not the user's to shrink
        gpu.driver.cuMemAlloc_v2(mostly_unused, 8192)
        gpu.driver.cuMemAlloc_v2(mostly_used, 10000)
        gpu.driver.cuMemAlloc_v2(too_small, 4096)
        gpu.allocate(100)
        for start, written in ((mostly_unused, 4096), (mostly_used, 5001), (too_small, 1)):
            gpu.cuMemsetD8_v2(start[0], 0, written)
        for start in (untouched, mostly_used, too_small):
            gpu.cuMemFree_v2(start[0])

    notes = [each for each in on_stand_in(program).report["findings"] if each["kind"] == "unused-memory"]
    assert {(re.split("[(,]", source_at(each))[1], each["bytes"], each["severity"]) for each in notes} == {
        ("untouched", 100, "note"),
        ("mostly_unused", 4096, "note"),
    }


@pytest.mark.parametrize(("width", "is_reported"), [(63, False), (64, True)])
def test_short_unwritten_rows_may_be_padding(on_stand_in, width, is_reported):
    def program(gpu, width):
        start = gpu.allocate(1000)
        gpu.cuMemsetD8_v2(start, 0, 100)
        gpu.cuMemcpy2D_v2(copy_2d(gpu.host, start, width, 2, 100, 100))

    found = faults(on_stand_in(program, width))
    assert ["from offset 100 " in each["message"] for each in found] == [True] * is_reported


def test_guards_are_read_after_a_free_in_stream_order(on_stand_in):
    def program(gpu):
        start = gpu.result_of("cuMemAllocAsync", 100, STREAM)
        gpu.launch(gpu.kernel("scribble", NO_PTX), start, 100, stream=STREAM)
        gpu.cuMemFreeAsync(start, STREAM)

    (finding,) = faults(on_stand_in(program))
    assert "wrote 1 byte at offset 100 of a block of 100 bytes" in finding["message"]


def test_a_guard_that_its_stream_has_yet_to_fill_is_not_broken(on_stand_in):
    def program(gpu):
        import ctypes

        before, start = (gpu.result_of("cuMemAllocAsync", 100, stream) for stream in (OTHER_STREAM, STREAM))
        ctypes.memset(before + 100, 0, 256)  # the stand-in fills it at once, unlike a stream that is busy
        gpu.launch(gpu.kernel("scribble", NO_PTX), start, 99, stream=STREAM)
        gpu.cuStreamSynchronize(STREAM)
        ctypes.memset(before + 100, 0xA7, 256)

    assert faults(on_stand_in(program)) == []


def test_a_spacers_guard_cannot_join_that_of_the_allocation_before_it(on_stand_in):
    def program(gpu):
        import ctypes

        spacer = gpu.allocate(100) - 1024
        gpu.launch(gpu.kernel("other", NO_PTX))
        assert ctypes.string_at(spacer, 2) == bytes([0, 0xA7])

    on_stand_in(program)


def test_a_free_does_not_read_a_guard_that_its_stream_has_yet_to_fill(on_stand_in):
    def program(gpu):
        import ctypes

        start = gpu.result_of("cuMemAllocAsync", 100, OTHER_STREAM)
        ctypes.memset(start + 100, 0, 256)
        gpu.hold_events()
        gpu.launch(gpu.kernel("other", NO_PTX), stream=STREAM)
        gpu.cuStreamSynchronize(STREAM)
        gpu.cuMemFreeAsync(start, OTHER_STREAM)
        ctypes.memset(start + 100, 0xA7, 256)
        gpu.hold_events(False)

    assert faults(on_stand_in(program)) == []

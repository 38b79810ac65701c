"""What the host does to the shadow: padding, the quarantine, and the marks of written memory. No GPU is needed."""

import ctypes

import pytest
from stand_in_gpu import (
    CHECKERS_STREAM,
    INVALID_VALUE,
    LEGACY_STREAM,
    MIB,
    NO_PTX,
    NOT_FOUND,
    OTHER_STREAM,
    PER_THREAD_STREAM,
    STREAM,
    copy_2d,
    copy_3d,
    packed,
    words,
)


def test_each_kind_of_allocation_is_padded(on_stand_in):
    def program(gpu):
        for call, state in [
            ("cuMemAlloc_v2", "u"),
            ("cuMemAllocAsync", "u"),
            ("cuMemAllocManaged", "w"),  # the host writes these two unseen
            ("cuMemAllocHost_v2", "w"),
        ]:
            for size, padded in [(1, 1024), (101, 1024), (512, 1024), (513, 1536), (MIB, 2 * MIB), (4 * MIB, 6 * MIB)]:
                start = gpu.result_of(call, size, 0)
                assert gpu.real_size(start) == padded, (call, size)
                assert gpu.shadow(start, min(size, 600)) == f"{min(size, 600)}{state}", (call, size)
                assert gpu.shadow(start + size - 1, 513) == f"1{state} 512-", (call, size)
                assert gpu.shadow(start + padded - 1, 1) == "1-", (call, size)
        pitch = words(0)
        start = gpu.result_of("cuMemAllocPitch_v2", pitch, 100, 3, 4)
        assert (pitch[0], gpu.shadow(start, 2048)) == (512, "1536u 512-")

    on_stand_in(program)


def test_the_bytes_before_a_small_allocation_are_not_usable(on_stand_in):
    def program(gpu):
        first = gpu.allocate(100)
        assert gpu.shadow(first - 1024, 1025) == "1024- 1u"
        gpu.cuMemFree_v2(first - 1024, gives=INVALID_VALUE)
        assert gpu.allocate(100) == first + 1024  # the first one's padding serves this one

    on_stand_in(program)


@pytest.mark.parametrize("whole_pages", [4, 8, 40])
def test_a_shadow_that_lies_in_two_allocations_of_the_drivers_is_filled(on_stand_in, whole_pages):
    def program(gpu, size):
        for _ in range(3):
            start = gpu.allocate(size)
            assert (gpu.shadow(start, 8), gpu.shadow(start + size - 4, 8)) == ("8u", "4u 4-")

    on_stand_in(program, whole_pages * 2 * MIB + 1000)


def test_the_program_does_not_see_the_padding(on_stand_in):
    def program(gpu):
        start = gpu.allocate(100)
        base, size = words(0), words(0)
        gpu.cuMemGetAddressRange_v2(base, size, start + 99)
        assert (base[0], size[0]) == (start, 100)
        assert gpu.result_of("cuPointerGetAttribute", 12, start) == 100
        kind, size = words(0), words(0)
        gpu.cuPointerGetAttributes(2, packed("2i", 2, 12), words(*map(ctypes.addressof, (kind, size))), start)
        assert (kind[0], size[0]) == (2, 100)
        gpu.cuMemGetAddressRange_v2(base, size, start + 100, gives=NOT_FOUND)
        gpu.cuPointerGetAttribute(size, 12, start + 100, gives=INVALID_VALUE)
        gpu.cuMemcpyHtoD_v2(start, gpu.host, 100)
        gpu.cuMemcpyHtoD_v2(start, gpu.host, 101, gives=INVALID_VALUE)
        gpu.cuMemcpyDtoH_v2(gpu.host, start + 1, 100, gives=INVALID_VALUE)
        gpu.cuMemsetD2D8_v2(start, 30, 0, 10, 4)
        gpu.cuMemsetD2D8_v2(start, 30, 0, 11, 4, gives=INVALID_VALUE)
        gpu.cuMemcpy3D_v2(copy_3d(start, gpu.host, 10, 2, 3, 20, 2), gives=INVALID_VALUE)
        gpu.cuMemcpyBatchAsync_v2(words(start), words(gpu.host), words(101), 1, 0, 0, 0, STREAM, gives=INVALID_VALUE)

    on_stand_in(program)


def test_a_copy_of_part_of_each_slice_spans_the_whole_slices(on_stand_in):
    def program(gpu):
        start = gpu.allocate(100)
        gpu.cuMemcpy3D_v2(copy_3d(start, gpu.host, 10, 1, 4, 10, 3))  # its last row ends at 100
        gpu.cuMemcpy3D_v2(copy_3d(start + 1, gpu.host, 10, 1, 4, 10, 3), gives=INVALID_VALUE)

    (overrun,) = (finding for finding in on_stand_in(program).findings if finding["kind"] != "leak")
    assert (overrun["kind"], overrun["count"]) == ("out-of-bounds", 1)


def test_freed_memory_is_held_back_and_not_usable(on_stand_in):
    def program(gpu):
        for allocate, free in [
            ("cuMemAlloc_v2", "cuMemFree_v2"),
            ("cuMemAllocAsync", "cuMemFreeAsync"),
            ("cuMemAllocManaged", "cuMemFree_v2"),
            ("cuMemAllocHost_v2", "cuMemFreeHost"),
        ]:
            for size in (100, 5 * MIB):
                start = gpu.result_of(allocate, size, STREAM)
                getattr(gpu, free)(start, STREAM)
                assert gpu.real_size(start), allocate
                assert [gpu.shadow(start + at, 100) for at in (0, size - 100)] == ["100-"] * 2, (allocate, size)
                assert gpu.window(start) is None
                getattr(gpu, free)(start, STREAM, gives=INVALID_VALUE)
                gpu.cuMemsetD8_v2(start, 0, 1, gives=INVALID_VALUE)
                gpu.cuPointerGetAttribute(words(0), 2, start, gives=INVALID_VALUE)
        start = gpu.allocate(100)
        gpu.cuMemFreeHost(start, gives=INVALID_VALUE)
        gpu.cuMemFree_v2(start + 4, gives=INVALID_VALUE)
        assert gpu.shadow(start, 100) == "100u"
        work = gpu.kernel("work")
        gpu.launch(work, start, stream=STREAM)
        gpu.cuMemFreeAsync(start, STREAM)
        assert gpu.shadow(start, 100) == "100u"  # the kernel before it in the stream may still use it
        gpu.new_calls("gputally_paint")
        gpu.launch(work, stream=STREAM)
        assert (gpu.streams_of("gputally_paint"), gpu.shadow(start, 100), gpu.window(start)) == ([STREAM], "100-", None)

    on_stand_in(program)


def test_the_quarantine_gives_back_its_oldest(on_stand_in):
    def program(gpu):
        small = gpu.allocate(100)
        gpu.cuMemFree_v2(small)
        too_large = gpu.result_of("cuMemAllocManaged", 130 * MIB, 1)
        gpu.cuMemFree_v2(too_large)
        assert gpu.real_size(small) and not gpu.real_size(too_large)
        large = [gpu.result_of("cuMemAllocManaged", 50 * MIB, 1) for _ in range(3)]
        for start in large:
            gpu.cuMemFree_v2(start)
        assert [bool(gpu.real_size(start)) for start in (small, *large)] == [False, False, True, True]
        assert gpu.shadow(small - 1024, 2048) == "2048w"  # it may be anyone's now
        assert gpu.shadow(large[0] + 4 * MIB, 8) == "8w"
        many = [gpu.allocate(4) for _ in range(4097)]
        for start in many:
            gpu.cuMemFree_v2(start)
        assert [bool(gpu.real_size(start)) for start in many[:2]] == [False, True]
        assert gpu.shadow(many[0], 1028) == "1024w 4-"

    on_stand_in(program)


def test_nothing_is_padded_or_held_back_in_a_capture(on_stand_in):
    def program(gpu):
        earlier = gpu.allocate(100)
        gpu.cuStreamBeginCapture_v2(STREAM, 0)
        assert gpu.real_size(gpu.result_of("cuMemAllocAsync", 100, STREAM)) == 100
        gpu.new_journal()
        gpu.cuMemsetD32Async(earlier, 0, 2, STREAM)
        assert gpu.shadow(earlier, 100) == "8w 92u"
        assert not [call for call in gpu.new_journal() if hex(STREAM) in call]
        gpu.cuMemFree_v2(earlier)
        assert (gpu.real_size(earlier), gpu.shadow(earlier, 1024)) == (0, "1024w")
        gpu.cuStreamEndCapture(STREAM, words(0))
        later = gpu.allocate(100)
        gpu.cuMemFree_v2(later)
        assert gpu.real_size(later)

    on_stand_in(program)


def test_a_reset_forgets_the_allocations(on_stand_in):
    def program(gpu):
        before = gpu.allocate(100)
        gpu.cuMemFree_v2(before)
        gpu.cuDevicePrimaryCtxReset_v2(0)
        after = gpu.allocate(200)
        assert (after, gpu.shadow(after, 201)) == (before, "200u 1-")
        gpu.cuMemFree_v2(after)

    on_stand_in(program)


@pytest.mark.parametrize("beside_a_kernel", [False, True])
def test_each_kind_of_copy_and_fill_marks_what_it_writes(on_stand_in, beside_a_kernel):
    def program(gpu, beside_a_kernel):
        source = gpu.allocate(100, written=True)
        if beside_a_kernel:
            gpu.launch(gpu.kernel("work"), stream=OTHER_STREAM)
        line, rows, slices = "4u 8w 88u", "4u 8w 12u 8w 68u", "4u 8w 12u 8w 32u 8w 12u 8w 8u"
        ragged = "40u 12w 48u" if beside_a_kernel else "43u 8w 49u"
        to = "the address"
        fill_node = "QQIIQQ", 20, 0, 4, 2, 2
        for name, arguments, expected in [
            ("cuMemcpy", [to, gpu.host, 8], line),
            ("cuMemcpyAsync", [to, source, 8, STREAM], line),
            ("cuMemcpyPeer", [to, 0, source, 0, 8], line),
            ("cuMemcpyPeerAsync", [to, 0, source, 0, 8, STREAM], line),
            ("cuMemcpyHtoD_v2", [to, gpu.host, 8], line),
            ("cuMemcpyHtoDAsync_v2", [to, gpu.host, 8, STREAM], line),
            ("cuMemcpyDtoD_v2", [to, source, 8], line),
            ("cuMemcpyDtoDAsync_v2", [to, source, 8, STREAM], line),
            ("cuMemcpyAtoD_v2", [to, 1, 0, 8], line),
            ("cuMemcpyDtoA_v2", [1, 0, to, 8], "100u"),
            ("cuMemcpy2D_v2", [lambda at: copy_2d(at, source, 8, 2, 20, 8)], rows),
            ("cuMemcpy2DUnaligned_v2", [lambda at: copy_2d(at - 4, source, 8, 1, 20, 8, x=3, y=2)], ragged),
            ("cuMemcpy2DAsync_v2", [lambda at: copy_2d(at, source, 8, 2, 20, 8), STREAM], rows),
            ("cuMemcpy3D_v2", [lambda at: copy_3d(at, source, 8, 2, 2, 20, 3)], slices),
            ("cuMemcpy3DAsync_v2", [lambda at: copy_3d(at, source, 8, 2, 2, 20, 3), STREAM], slices),
            ("cuMemcpy3DPeer", [lambda at: copy_3d(at, source, 8, 2, 2, 20, 3)], slices),
            ("cuMemcpy3DPeerAsync", [lambda at: copy_3d(at, source, 8, 2, 2, 20, 3), STREAM], slices),
            ("cuMemcpyBatchAsync", [words, words(source), words(8), 1, 0, 0, 0, 0, STREAM], line),
            (
                "cuMemcpyBatchAsync_v2",
                [lambda at: words(at, at + 20), words(source, source), words(8, 8), 2, 0, 0, 0, STREAM],
                rows,
            ),
            ("cuMemsetD8_v2", [to, 0, 8], line),
            ("cuMemsetD16_v2", [to, 0, 4], line),
            ("cuMemsetD32_v2", [to, 0, 2], line),
            ("cuMemsetD8Async", [to, 0, 8, STREAM], line),
            ("cuMemsetD16Async", [to, 0, 4, STREAM], line),
            ("cuMemsetD32Async", [to, 0, 2, STREAM], line),
            ("cuMemsetD2D8_v2", [to, 20, 0, 8, 2], rows),
            ("cuMemsetD2D16_v2", [to, 20, 0, 4, 2], rows),
            ("cuMemsetD2D32_v2", [to, 20, 0, 2, 2], rows),
            ("cuMemsetD2D8Async", [to, 20, 0, 8, 2, STREAM], rows),
            ("cuMemsetD2D16Async", [to, 20, 0, 4, 2, STREAM], rows),
            ("cuMemsetD2D32Async", [to, 20, 0, 2, 2, STREAM], rows),
            ("cuStreamWriteValue32_v2", [STREAM, to, 0, 0], "4u 4w 92u"),
            ("cuStreamWriteValue64_v2", [STREAM, to, 0, 0], line),
            ("cuGraphAddMemcpyNode", [words(0), 1, 0, 0, lambda at: copy_3d(at, source, 8, 2, 2, 20, 3), 0], slices),
            ("cuGraphAddMemsetNode", [words(0), 1, 0, 0, lambda at: packed(fill_node[0], at, *fill_node[1:]), 0], rows),
            (
                "cuGraphAddNode",
                [words(0), 1, 0, 0, lambda at: packed("Q8x" + fill_node[0], 2, at, *fill_node[1:])],
                rows,
            ),
            (
                "cuGraphAddNode",
                [words(0), 1, 0, 0, lambda at: words(1, 0, 0, 0, *copy_3d(at, source, 8, 2, 2, 20, 3))],
                slices,
            ),
            ("cuIpcGetMemHandle", [words(*[0] * 8), to], "100w"),
        ]:
            start = gpu.allocate(100)
            given = [each(start + 4) if callable(each) else each for each in arguments]
            gpu.new_journal()
            getattr(gpu, name)(*(start + 4 if each is to else each for each in given))
            streams = {int(call[1], 16) for call in gpu.new_journal() if call[0] == "upload"}
            assert gpu.shadow(start, 101) == f"{expected} 1-", name
            if beside_a_kernel and "w" in expected:
                stream = STREAM if "Async" in name else LEGACY_STREAM
                if not name.startswith("cuMem"):  # these cannot be followed in a stream's order
                    stream = CHECKERS_STREAM
                assert streams == {stream}, name
        gpu.cuMemcpyHtoD_v2_ptds(gpu.allocate(100), gpu.host, 8)
        assert not beside_a_kernel or gpu.streams_of("upload")[-1] == PER_THREAD_STREAM

    on_stand_in(program, beside_a_kernel)


def test_a_copy_on_the_device_carries_what_is_unwritten(on_stand_in):
    def program(gpu):
        source, to = gpu.allocate(100), gpu.allocate(100)
        gpu.cuMemsetD8_v2(source + 10, 0, 20)
        gpu.cuMemcpyDtoD_v2(to + 1, source, 50)
        assert gpu.shadow(to, 100) == "11u 20w 69u"
        gpu.cuMemcpy2D_v2(copy_2d(to + 60, source, 15, 2, 20, 25))
        assert gpu.shadow(to + 60, 40) == "10u 5w 5u 5w 15u"
        to = gpu.allocate(100)
        batch = words(to, to + 50), words(source, source + 10), words(15, 25)
        gpu.cuMemcpyBatchAsync_v2(*batch, 2, 0, 0, 0, STREAM)
        assert gpu.shadow(to, 100) == "10u 5w 35u 20w 30u"

    assert "uninitialized-read" not in on_stand_in(program).kinds


def test_a_whole_fill_in_one_stream_is_not_trusted_in_another(on_stand_in):
    def program(gpu):
        settled, start = gpu.allocate(100, written=True), gpu.allocate(100)
        gpu.launch(gpu.kernel("work"))
        gpu.cuMemsetD8Async(start, 0, 100, STREAM)
        gpu.new_calls("upload")
        gpu.cuMemsetD8Async(start, 0, 8, STREAM)
        assert gpu.streams_of("upload") == []
        gpu.cuMemsetD8Async(start, 0, 8, OTHER_STREAM)
        assert gpu.streams_of("upload") == [CHECKERS_STREAM]
        gpu.cuMemsetD8Async(settled, 0, 8, OTHER_STREAM)
        assert gpu.streams_of("upload") == []

    on_stand_in(program)


def test_writes_that_are_not_followed_mark_everything(on_stand_in):
    def program(gpu):
        start = gpu.allocate(100)
        gpu.launch(gpu.kernel("work"), start)
        gpu.cuGraphLaunch(1, STREAM)
        assert gpu.shadow(start, 101) == "100u 1-"
        unchecked = gpu.kernel("other", NO_PTX)
        gpu.launch(unchecked)
        assert gpu.shadow(start, 101) == "100w 1-"
        start = gpu.allocate(100)
        gpu.cuGraphAddKernelNode_v2(words(0), 1, 0, 0, packed("Q7IQQQQ", unchecked, *[1] * 6, 0, 0, 0, 0, 0))
        assert gpu.shadow(start, 101) == "100u 1-"
        gpu.cuGraphLaunch(1, STREAM)
        assert gpu.shadow(start, 101) == "100w 1-"
        start = gpu.allocate(100)
        gpu.cuStreamBatchMemOp_v2(STREAM, 0, 0, 0)
        assert gpu.shadow(start, 101) == "100w 1-"
        start = gpu.allocate(100)
        assert gpu.shadow(start, 101) == "100u 1-"
        gpu.cuCtxEnablePeerAccess(1, 0)
        assert gpu.shadow(start, 101) == gpu.shadow(gpu.allocate(100), 101) == "100w 1-"

    outcome = on_stand_in(program)
    assert "what cuStreamBatchMemOp_v2 writes is not followed" in outcome.unchecked
    assert "several contexts can write the same blocks" in outcome.unchecked
    assert (outcome.report["checked"]["checked_launches"], outcome.report["checked"]["launches"]) == (2, 4)


def test_held_back_memory_of_the_drivers_pools_does_not_outlive_its_context(on_stand_in):
    def program(gpu):
        held_back, live = (gpu.result_of("cuMemAllocAsync", 100, STREAM) for _ in range(2))
        gpu.cuMemFreeAsync(held_back, STREAM)
        assert gpu.new_calls("free") == [] and gpu.real_size(live)
        gpu.cuDevicePrimaryCtxRetain(words(0), 0)
        gpu.cuDevicePrimaryCtxRelease_v2(0)
        assert gpu.new_calls("free") == []
        gpu.cuDevicePrimaryCtxRelease_v2(0)
        assert gpu.new_calls("free") == [[hex(held_back)]]

    on_stand_in(program)

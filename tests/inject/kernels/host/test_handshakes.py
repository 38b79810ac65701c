"""While a kernel may be waiting for the host, nothing of the checker's needs a processor. No GPU is needed."""

import ctypes

from stand_in_gpu import CHECKERS_STREAM, MIB, NO_PTX, OTHER_STREAM, STREAM, UNWRITTEN, copy_2d, words


def test_beside_a_kernel_the_checker_only_copies(on_stand_in):
    def program(gpu):
        held_back = gpu.allocate(100 * MIB)
        gpu.cuMemFree_v2(held_back)
        pooled = [gpu.result_of("cuMemAllocAsync", size, STREAM) for size in (100, 50 * MIB, 130 * MIB)]
        gpu.launch(gpu.kernel("work"), stream=STREAM)
        gpu.hold_events()
        gpu.new_journal()

        large, small = gpu.allocate(5 * MIB + 1), gpu.allocate(101)
        assert (gpu.shadow(large + 5 * MIB - 2, 6), gpu.shadow(small, 104)) == ("3u 3-", "101u 3-")
        assert gpu.window(small)[:4] == (0, 101, 0, True)
        for stream in (STREAM, OTHER_STREAM):
            gpu.cuMemcpyHtoDAsync_v2(large + 1, gpu.host, 7, stream)
            gpu.cuMemcpy2DAsync_v2(copy_2d(large + 64, small, 3, 40, 16, 2), stream)
            gpu.cuMemcpyDtoHAsync_v2(gpu.host, large, 8, stream)
        gpu.cuStreamWriteValue32_v2(OTHER_STREAM, small, 0, 0)
        for start in (*pooled, small):
            gpu.cuMemFreeAsync(start, STREAM)
        gpu.result_of("cuMemAllocAsync", 100, OTHER_STREAM)

        calls = gpu.new_journal()
        assert not [call for call in calls if call[0].startswith("gputally_") or call[0] in ("fill", "free")]
        assert {call for call in calls if call[0] == "wait"} <= {("wait", hex(CHECKERS_STREAM)), ("wait", "0xf000")}
        assert "cuEventSynchronize" not in dict.fromkeys(call[0] for call in calls)
        gpu.hold_events(False)
        gpu.wait()
        assert [bool(gpu.real_size(start)) for start in (held_back, *pooled)] == [False, True, True, False]

    on_stand_in(program)


def test_marks_behind_a_kernel_are_exact_by_the_next_launch(on_stand_in):
    def program(gpu):
        work = gpu.kernel("work")
        start, copy = gpu.allocate(100), gpu.allocate(100)
        gpu.launch(work, start, stream=STREAM)
        gpu.cuMemsetD8Async(start + 1, 0, 6, STREAM)
        gpu.cuMemcpyDtoDAsync_v2(copy, start, 50, STREAM)
        assert gpu.shadow(start, 100) == "100u"  # the first kernel must not find them
        gpu.launch(work, start, stream=STREAM)
        assert gpu.shadow(start, 100) == gpu.shadow(copy, 100) == "1u 6w 93u"
        gpu.cuMemsetD8Async(start + 9, 0, 1, STREAM)
        gpu.wait()
        assert gpu.shadow(start, 100) == "1u 6w 2u 1w 90u"

    on_stand_in(program)


def test_a_launch_in_another_stream_does_not_overtake_marks(on_stand_in):
    def program(gpu):
        work = gpu.kernel("work")
        start = gpu.allocate(100)
        gpu.launch(work, stream=STREAM)
        gpu.cuMemsetD8Async(start, 0, 8, STREAM)
        gpu.launch(work, stream=STREAM)
        gpu.cuMemsetD8Async(start + 20, 0, 8, STREAM)
        gpu.new_calls("upload")
        gpu.launch(work, stream=OTHER_STREAM)
        assert (gpu.streams_of("upload"), gpu.shadow(start, 100)) == ([CHECKERS_STREAM] * 2, "8w 12u 8w 72u")

    on_stand_in(program)


def test_a_later_fill_does_not_hide_an_unwritten_copy(on_stand_in):
    def program(gpu):
        start = gpu.allocate(100)
        gpu.launch(gpu.kernel("work"), stream=STREAM)
        gpu.cuMemcpyDtoHAsync_v2(gpu.host, start, 100, STREAM)
        gpu.cuMemsetD8Async(start, 0, 100, STREAM)
        gpu.cuMemFree_v2(start)

    assert on_stand_in(program).kinds == ["uninitialized-read"]


def test_a_copy_that_is_held_up_is_judged_after_the_work_that_it_waits_for(on_stand_in):
    def program(gpu):
        start = gpu.allocate(100)
        gpu.cuStreamWaitValue32_v2(STREAM, gpu.host, 1, 0)
        gpu.cuMemcpyDtoHAsync_v2(gpu.host, start, 100, STREAM)
        gpu.cuMemsetD8Async(start, 0, 100, OTHER_STREAM)
        gpu.cuMemFree_v2(start)

    assert on_stand_in(program).kinds == []


def test_a_batch_of_memory_operations_may_hold_its_stream_up(on_stand_in):
    def program(gpu):
        gpu.cuStreamBatchMemOp_v2(STREAM, 0, 0, 0)
        gpu.new_journal()
        gpu.allocate(MIB)
        assert not [call for call in gpu.new_journal() if call[0].startswith("gputally_") or call[0] == "fill"]

    on_stand_in(program)


def test_a_free_reaches_other_streams_once_its_own_has_come_to_it(on_stand_in):
    def program(gpu):
        work = gpu.kernel("work")
        start = gpu.result_of("cuMemAllocAsync", 100, STREAM)
        gpu.launch(work, start, stream=STREAM)
        gpu.cuMemFreeAsync(start, STREAM)
        gpu.hold_events()
        gpu.launch(work, stream=OTHER_STREAM)
        assert gpu.shadow(start, 100) == "100u"
        gpu.hold_events(False)
        gpu.launch(work, stream=OTHER_STREAM)
        assert gpu.shadow(start, 100) == "100-"

    on_stand_in(program)


def test_a_plain_free_of_stream_ordered_memory_does_not_wait(on_stand_in):
    def program(gpu):
        start = gpu.result_of("cuMemAllocAsync", 100, STREAM)
        gpu.launch(gpu.kernel("work"), stream=OTHER_STREAM)
        gpu.new_calls("wait")
        gpu.cuMemFree_v2(start)
        assert all(gpu.new_calls("wait"))  # one for the whole device names no stream
        assert gpu.shadow(start, 100) == "100-"

    on_stand_in(program)


def test_a_new_thread_does_not_take_over_the_stream_of_one_that_ended(on_stand_in):
    def program(gpu):
        import os
        import threading

        work, own_stream = gpu.kernel("work"), 2
        start = gpu.result_of("cuMemAllocAsync", 100, STREAM)
        gpu.hold_events()

        def launch_and_free():
            gpu.launch(work, start, stream=own_stream)
            gpu.cuMemFreeAsync(start, own_stream)

        for action in (launch_and_free, lambda: gpu.launch(work, stream=own_stream)):
            thread = threading.Thread(target=action)
            thread.start()
            thread.join()
            while len(os.listdir("/proc/self/task")) > 2:  # until its id is free again
                pass
        assert gpu.shadow(start, 100) == "100u"
        gpu.hold_events(False)

    on_stand_in(program)


def test_other_threads_go_on_while_a_launch_waits_for_a_free(on_stand_in):
    def program(gpu):
        import threading
        import time

        work = gpu.kernel("work")
        start = gpu.result_of("cuMemAllocAsync", 100, STREAM)
        gpu.launch(work, start, stream=STREAM)
        gpu.cuMemFreeAsync(start, STREAM)
        gpu.hold_events()

        def let_the_stream_go_on():
            time.sleep(0.05)
            gpu.allocate(100)
            gpu.hold_events(False)

        thread = threading.Thread(target=let_the_stream_go_on)
        thread.start()
        gpu.launch(work, start, stream=OTHER_STREAM)
        thread.join()
        assert gpu.shadow(start, 100) == "100-"

    on_stand_in(program)


def test_a_free_beside_a_kernel_leaves_queued_marks_their_source(on_stand_in):
    def program(gpu):
        source = gpu.result_of("cuMemAllocAsync", 100, STREAM)
        gpu.cuMemsetD8Async(source, 0, 40, STREAM)
        gpu.launch(gpu.kernel("work"), stream=STREAM)
        gpu.cuMemFree_v2(source)
        assert gpu.shadow(source, 100) == "100-" and gpu.call("stand_in_is_written", source)

    on_stand_in(program)


def test_a_mark_that_its_stream_refuses_is_made_at_once(on_stand_in):
    def program(gpu):
        start = gpu.allocate(100)
        gpu.launch(gpu.kernel("work"), stream=STREAM)
        ctypes.c_uint64.in_dll(gpu.driver, "stand_in_refused_stream").value = OTHER_STREAM
        gpu.cuMemsetD8Async(start, 0, 40, OTHER_STREAM)
        gpu.wait()
        assert gpu.shadow(start, 100) == "40w 60u"

    on_stand_in(program)


def test_checking_stops_if_the_driver_refuses_a_change_to_the_shadow(on_stand_in):
    def program(gpu):
        work, start = gpu.kernel("work"), gpu.allocate(100)
        gpu.launch(work, start)
        refused = ctypes.c_uint64.in_dll(gpu.driver, "stand_in_refused_stream")
        refused.value = CHECKERS_STREAM
        later = gpu.allocate(100)
        refused.value = 0
        gpu.launch(work, later)
        assert gpu.shadow(later, 101) == "101w"

    outcome = on_stand_in(program)
    assert outcome.status == 125 and "the driver refused to change the checker's tables" in outcome.unchecked


def test_memory_from_another_contexts_stream_counts_as_written(on_stand_in):
    def program(gpu):
        assert gpu.shadow(gpu.result_of("cuMemAllocAsync", 100, 0xF0E1), 100) == "100w"

    assert "another context's stream" in on_stand_in(program).unchecked


def test_the_program_goes_on_when_the_checkers_stream_is_held_up(on_stand_in):
    def program(gpu):
        work, earlier = gpu.kernel("work"), gpu.allocate(100)
        gpu.cuStreamWaitValue32_v2(OTHER_STREAM, gpu.host, 1, 0)
        gpu.hold_streams()
        late = gpu.allocate(100)  # this one waits in vain
        gpu.new_journal()
        assert gpu.real_size(gpu.allocate(100)) == 100
        gpu.cuStreamWriteValue32_v2(STREAM, earlier, 0, 0)
        gpu.launch(work, late, stream=STREAM)
        uploads = [call for call in gpu.new_journal() if call[0] == "upload"]
        assert uploads == [
            ("upload", hex(CHECKERS_STREAM)),
            ("upload", hex(STREAM)),
        ]  # they turn the kernel's checks on
        gpu.fault(work, 10, UNWRITTEN, late)
        gpu.hold_streams(False)
        gpu.wait()
        assert [gpu.shadow(start, 101) for start in (earlier, late, gpu.allocate(100))] == ["100w 1-"] * 2 + ["100u 1-"]

    outcome = on_stand_in(program)
    assert outcome.kinds == [] and "the checker's stream was held up" in outcome.unchecked


def test_managed_memory_gets_its_guards_in_front_of_a_launch(on_stand_in):
    def program(gpu):
        unchecked = gpu.kernel("other", NO_PTX)
        gpu.launch(unchecked, stream=OTHER_STREAM)
        gpu.result_of("cuMemAllocManaged", 100, 1)
        gpu.new_calls("upload")
        gpu.launch(unchecked, stream=STREAM)
        assert gpu.streams_of("upload") == [STREAM] * 2

    on_stand_in(program)


def test_with_a_green_context_the_device_is_never_taken_for_idle(on_stand_in):
    def program(gpu):
        gpu.allocate(100)
        gpu.cuGreenCtxCreate(words(0), 0, 0, 0)
        gpu.launch(gpu.kernel("other", NO_PTX))
        gpu.wait()
        gpu.new_journal()
        start = gpu.allocate(MIB)
        assert (gpu.shadow(start + MIB - 1, 2), gpu.window(start).end) == ("1w 1-", MIB)
        assert not [call for call in gpu.new_journal() if call[0].startswith("gputally_") or call[0] == "fill"]

    on_stand_in(program)


def test_small_allocations_share_their_calls_to_the_device(on_stand_in):
    def program(gpu):
        work = gpu.kernel("work")
        gpu.allocate(100)  # this sets the shadow up
        gpu.new_journal()
        starts = [gpu.allocate(100) for _ in range(2000)]
        gpu.launch(work, starts[0])
        for start in starts:
            gpu.cuMemFree_v2(start)
        assert gpu.shadow(starts[-1], 1024) == "1024-"
        names = [call[0] for call in gpu.new_journal()]
        assert names.count("upload") + names.count("download") + names.count("fill") < 100
        assert names.count("gputally_change_windows") < 600

    on_stand_in(program)


def test_a_search_in_another_stream_does_not_overtake_marks(on_stand_in):
    def program(gpu):
        work = gpu.kernel("work")
        start = gpu.allocate(200)
        gpu.launch(work, stream=STREAM)
        gpu.cuMemsetD8Async(start, 0, 100, STREAM)
        gpu.cuEventRecord(0x300, STREAM)
        gpu.cuStreamWaitEvent(OTHER_STREAM, 0x300, 0)
        gpu.cuMemcpyDtoHAsync_v2(gpu.host, start, 100, OTHER_STREAM)
        gpu.launch(work, stream=OTHER_STREAM)
        gpu.cuMemFree_v2(start)

    assert on_stand_in(program).kinds == []


def test_a_copy_is_not_judged_by_the_shadow_of_its_freed_source(on_stand_in):
    def program(gpu):
        import threading

        work, is_done = gpu.kernel("work"), threading.Event()

        def keep_launching():  # so that the wait in a free does not end the epoch
            while not is_done.is_set():
                gpu.launch(work, stream=OTHER_STREAM)

        thread = threading.Thread(target=keep_launching, daemon=True)
        thread.start()
        for _ in range(1000):
            start = gpu.allocate(200)
            gpu.cuMemsetD8Async(start, 0, 100, STREAM)
            gpu.cuMemcpyDtoHAsync_v2(gpu.host, start, 100, STREAM)
            gpu.cuMemFree_v2(start)
        is_done.set()
        thread.join()
        gpu.wait()

    assert "uninitialized-read" not in on_stand_in(program).kinds

"""The windows that the host opens for a kernel's pointers, as the kernel would see them. No GPU is needed."""

from stand_in_gpu import MIB, OTHER_STREAM, STREAM, packed, words


def test_a_window_has_its_allocations_bounds(on_stand_in):
    def program(gpu):
        work = gpu.kernel("work")
        start = gpu.allocate(1000)
        assert gpu.window(start)[:4] == (0, 1000, 0, True)
        gpu.launch(work, start + 400, start + 800)
        assert gpu.window(start + 400)[:4] == (-400, 600, 0, False)
        assert gpu.window(start + 800) is None  # the kernel derives no address from that argument
        for outside in (start + 1000, gpu.host, 0x100):
            gpu.launch(work, outside)
            assert gpu.window(outside) is None
        launch = packed("7IQQI", 1, 1, 1, 32, 1, 1, 0, STREAM, 0, 0)
        gpu.new_calls("gputally_change_windows")
        gpu.cuLaunchKernelEx(launch, work, gpu.parameters(start + 8, 0), 0)
        assert gpu.window(start + 8)[:2] == (-8, 992)
        assert set(gpu.streams_of("gputally_change_windows")) == {STREAM}
        gpu.cuMemFree_v2(start)
        assert [gpu.window(start + at) for at in (0, 8, 400)] == [None] * 3

    on_stand_in(program)


def test_a_window_is_ready_only_as_far_as_memory_is_written(on_stand_in):
    def program(gpu):
        work = gpu.kernel("work")
        start = gpu.allocate(1000)
        gpu.cuMemsetD8_v2(start, 0, 300)
        gpu.launch(work, start)
        assert gpu.window(start).ready_end == 256
        gpu.cuMemsetD8_v2(start, 0, 1000)
        gpu.launch(work, start)
        assert gpu.window(start).ready_end == 1000
        behind_a_pointer = gpu.allocate(1000)
        gpu.cuMemsetD8_v2(behind_a_pointer, 0, 130)
        assert gpu.window(behind_a_pointer).ready_end == 0
        gpu.launch(gpu.kernel("follow"), start)
        assert gpu.window(behind_a_pointer).ready_end == 128

    on_stand_in(program)


def test_a_pointer_just_before_an_allocation_may_reach_it(on_stand_in):
    def program(gpu):
        work = gpu.kernel("work")
        first, large = gpu.allocate(1000), gpu.allocate(8000)
        gpu.allocate(100)
        assert large == first + 1536
        gpu.launch(work, large - 1000)  # an eighth of its size
        assert gpu.window(large - 1000)[:2] == (-536, 9000)
        gpu.launch(work, large - 1001)
        assert gpu.window(large - 1001)[:2] == (-535, 465)

    on_stand_in(program)


def test_a_pools_allocations_narrow_the_windows(on_stand_in):
    def program(gpu):
        work = gpu.kernel("work")
        pool = gpu.allocate(MIB, written=True)
        first, second, third = pool + 1024, pool + 1280, pool + 4096
        for start in (first, second, third):
            gpu.pool_alloc(start, 256)
        for pointer, bounds in [
            (third, (0, 256, 256, False)),
            (first + 191, (-191, 65, 65, False)),
            (first + 192, (-192, 320, 320, False)),  # it may be a pointer for one-based indexing of the second
            (second, (-256, 256, 256, False)),  # it may be the end of the first
        ]:
            gpu.launch(work, pointer)
            assert gpu.window(pointer)[:4] == bounds, pointer - pool
        gpu.pool_free(third)
        gpu.launch(work, third)
        assert gpu.window(third) == "freed"
        gpu.pool_alloc(third, 512)
        gpu.launch(work, third)
        assert gpu.window(third)[:2] == (0, 512)
        gpu.cuGraphLaunch(1, STREAM)  # whose arguments are not known
        assert gpu.window(third)[:2] == (-4096, MIB - 4096)
        gpu.launch(work, third)
        gpu.cuLaunchKernel(work, 1, 1, 1, 1, 1, 1, 0, 0, 0, words(0))  # likewise, as they are in a buffer
        assert gpu.window(first + 191)[:2] == (-1215, MIB - 1215)
        assert gpu.window(third)[:2] == (-4096, MIB - 4096)

    on_stand_in(program)


def test_a_window_keeps_its_slot_while_it_may_be_in_use(on_stand_in):
    def program(gpu):
        work = gpu.kernel("work")
        start = gpu.allocate(MIB, written=True)

        def rival_of(key):
            slot = gpu.call("stand_in_window", key)
            return next(each for each in range(key + 1, start + MIB) if gpu.call("stand_in_window", each) == slot)

        first, second = start + 8, rival_of(start + 8)
        gpu.launch(work, first)
        gpu.launch(work, second)
        assert gpu.window(first) and not gpu.window(second)
        gpu.wait()
        gpu.launch(work, second)
        assert gpu.window(second) and not gpu.window(first)
        gpu.launch(work, rival_of(start))  # an allocation's own window is never pushed out
        assert gpu.window(start) and not gpu.window(rival_of(start))

    on_stand_in(program)


def test_a_pools_window_is_sent_again_in_another_stream(on_stand_in):
    def program(gpu):
        work = gpu.kernel("work")
        inside = gpu.allocate(MIB, written=True) + 1024
        gpu.pool_alloc(inside, 256)
        gpu.new_calls("gputally_change_windows")
        for stream in (STREAM, STREAM, OTHER_STREAM):
            gpu.launch(work, inside, stream=stream)
        assert gpu.streams_of("gputally_change_windows") == [STREAM, OTHER_STREAM]

    on_stand_in(program)

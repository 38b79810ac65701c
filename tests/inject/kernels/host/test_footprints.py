"""Which launches are traced, and what becomes of their samples. No GPU is needed.

The stand-in runs no kernel of the program's, so the programs note the accesses themselves.
"""

import os

import pytest
from stand_in_gpu import ATOMIC, KERNELS, MIB, OTHER_STREAM, READ, STREAM, WRITTEN, Torch, words


def races(outcome):
    return [finding["severity"] for finding in outcome.findings if finding["kind"] == "stream-race"]


def test_one_stream_is_never_traced(on_stand_in):
    def program(gpu):
        os.environ["TELLS_ALL"] = "1"
        gpu.launch(gpu.kernel("work"), gpu.allocate(MIB), stream=STREAM)
        assert gpu.new_calls("gputally_switch") == []

    assert on_stand_in(program).report["checked"]["traced_launches"] == 0


def test_traces_grow_rarer_and_other_launches_are_not_slowed(on_stand_in):
    def program(gpu):
        gpu.use_streams()
        kernel, block = gpu.kernel("work"), gpu.allocate(MIB)
        for stream in (STREAM, OTHER_STREAM):
            gpu.hold_events(stream == STREAM)
            traced = []
            for number in range(1, 70):
                gpu.launch(kernel, block, stream=stream)
                if gpu.call("stand_in_is_switched", kernel):
                    traced.append(number)
            assert traced == [1, 2, 4, 16, 64]

    outcome = on_stand_in(program)
    assert outcome.report["checked"]["traced_launches"] == 10
    assert "Traced 10 launches for races between streams." in outcome.errors


def test_our_kernels_come_right_before_the_programs_in_its_stream(on_stand_in):
    def program(gpu):
        gpu.use_streams()
        kernel, block = gpu.kernel("work"), gpu.allocate(MIB)
        gpu.launch(kernel, block, stream=STREAM)
        expected = [(name, hex(STREAM)) for name in ("gputally_close_pages", "gputally_switch", "work")]
        assert gpu.new_journal()[-4:] == [*expected, ("cuEventRecord",)]
        gpu.cuGraphLaunch(1, OTHER_STREAM)
        assert gpu.streams_of("gputally_switch") == [OTHER_STREAM]
        assert not gpu.call("stand_in_is_switched", kernel)

    assert "kernels in graphs are not traced" in on_stand_in(program).unchecked


def test_an_unloaded_module_is_not_switched_back(on_stand_in):
    def program(gpu):
        gpu.use_streams()
        gpu.launch(gpu.kernel("work"), gpu.allocate(MIB), stream=STREAM)
        assert gpu.streams_of("gputally_switch") == [STREAM]
        gpu.cuModuleUnload(gpu.modules[KERNELS.read_bytes()])
        gpu.cuGraphLaunch(1, STREAM)
        assert gpu.new_calls("gputally_switch") == []

    on_stand_in(program)


# An access is (offset, bytes, kind). The block has 1,000,001 bytes, so its regular samples are 16 KiB apart.
@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([(0, 4, WRITTEN)], [(3, 1, READ)], ["error"]),
        ([(1_000_000, 1, WRITTEN)], [(1_000_000, 1, READ)], ["error"]),
        ([(at << 14, 16, READ) for at in range(60)], [(41 << 14, 4, ATOMIC)], ["error"]),
        ([(at << 14, 16, READ) for at in range(60) if at != 41], [(41 << 14, 4, ATOMIC)], []),
        ([(at, 1, WRITTEN) for at in range(0, 32, 2)], [(at, 1, READ) for at in range(1, 32, 2)], []),
        ([(0, 4, ATOMIC), (4, 4, READ)], [(0, 4, ATOMIC), (4, 4, READ)], []),
        ([(1_000_004, 4, WRITTEN)], [(1_000_004, 4, READ)], []),
    ],
    ids=["start", "end", "middle", "hole", "interleaved", "atomic and read", "past the end"],
)
def test_only_bytes_that_overlap_are_a_race(on_stand_in, first, second, expected):
    def program(gpu, first, second):
        gpu.use_streams()
        kernel = gpu.kernel("work")
        block = gpu.allocate(2 * MIB)
        gpu.pool_alloc(block, 1_000_001)
        gpu.hold_events()
        for number, (stream, accesses) in enumerate([(STREAM, first), (OTHER_STREAM, second)]):
            gpu.launch(kernel, block, stream=stream)
            for offset, size, kind in accesses:
                gpu.call("stand_in_note_access", number, block + offset, size, kind)
        gpu.hold_events(False)
        gpu.wait()

    assert races(on_stand_in(program, first, second)) == expected


def test_a_footprint_is_not_used_again_while_its_launch_may_run(on_stand_in):
    def program(gpu):
        gpu.use_streams()
        kernel, block = gpu.kernel("work"), gpu.allocate(MIB)
        gpu.hold_events()
        for stream in range(STREAM, STREAM + 200):
            gpu.launch(kernel, block, stream=stream)
        assert len(gpu.new_calls("gputally_close_pages")) == 96
        gpu.hold_events(False)
        gpu.launch(kernel, block, stream=OTHER_STREAM)
        assert len(gpu.new_calls("gputally_close_pages")) == 1

    on_stand_in(program)


@pytest.mark.parametrize(("captures", "expected"), [(False, ["warning"]), (True, [])])
def test_what_pytorch_writes_before_a_capture_counts_as_awaited(on_stand_in, build, tmp_path, captures, expected):
    def program(gpu, captures):
        torch = Torch(gpu)
        gpu.use_streams()
        kernel, seed = gpu.kernel("work"), torch.empty(8)
        gpu.hold_events()
        gpu.launch(kernel, seed, stream=STREAM)
        gpu.call("stand_in_note_access", 0, seed, 8, WRITTEN)
        if captures:
            gpu.cuStreamBeginCapture_v2(STREAM, 0)
            gpu.cuStreamEndCapture(STREAM, words(0))
        gpu.launch(kernel, seed, stream=OTHER_STREAM)
        gpu.call("stand_in_note_access", 1, seed, 8, WRITTEN)
        gpu.hold_events(False)
        gpu.wait()

    command = "g++ -O1 -shared -fPIC -Wl,-soname,libc10_cuda.so "
    (tmp_path / "libc10_cuda.so").symlink_to(build("stand_in/torch_allocator.cpp", command, "libc10_cuda.so"))
    assert races(on_stand_in(program, captures)) == expected


def between_two_launches(instructions):
    """The text of a kernel with these instructions, in which `a` is an address."""
    return f""".version 7.0
.target sm_75
.address_size 64
.visible .entry between(.param .u64 p, .param .u64 i) {{
  .reg .u64 a; .reg .u32 x; .reg .pred q;
  ld.param.u64 a, [p];
again:
  {instructions}
  ret;
}}
""".encode()


REPEAT = "setp.eq.u32 q, x, 0; @q bra again;"


@pytest.mark.parametrize(
    ("instructions", "stream", "is_traced", "expected"),
    [
        ("ld.global.u32 x, [a]; " + REPEAT, OTHER_STREAM, True, ["error"]),
        ("red.global.add.u32 [a], 1; membar.cta;", OTHER_STREAM, True, ["error"]),
        ("membar.gl;", STREAM, False, ["error"]),
        ("ld.volatile.global.u32 x, [a];", OTHER_STREAM, False, ["error"]),
        ("ld.volatile.global.u32 x, [a]; " + REPEAT, OTHER_STREAM, False, []),
        ("atom.global.add.u32 x, [a], 0; " + REPEAT, OTHER_STREAM, False, []),
        ("st.volatile.global.u32 [a], 1;", STREAM, False, []),
    ],
)
def test_a_kernel_that_may_use_a_flag_orders_what_follows(on_stand_in, instructions, stream, is_traced, expected):
    def program(gpu, text, stream):
        gpu.use_streams()
        kernel, between = gpu.kernel("work"), gpu.kernel("between", text)
        block, flag = gpu.allocate(MIB), gpu.allocate(4)
        gpu.hold_events()
        gpu.launch(kernel, block, stream=STREAM)
        gpu.call("stand_in_note_access", 0, block, 4, WRITTEN)
        gpu.launch(between, flag, stream=stream)
        number = len(gpu.new_calls("gputally_close_pages"))
        gpu.launch(kernel, block, stream=OTHER_STREAM)
        gpu.call("stand_in_note_access", number, block, 4, READ)
        gpu.hold_events(False)
        gpu.wait()

    outcome = on_stand_in(program, between_two_launches(instructions), stream)
    assert races(outcome) == expected
    assert outcome.report["checked"]["traced_launches"] == 2 + is_traced
    assert ("may use flags or locks" in outcome.unchecked) != is_traced

"""Tensors in the shadow, with stand-ins for PyTorch's allocator and the driver. No GPU is needed.

Lines of 90 or less are those of the kernels in kernels.ptx.
"""

import pytest
from harness import ROOT
from stand_in_gpu import (
    LEGACY_STREAM,
    MIB,
    OTHER_STREAM,
    OUTSIDE_BLOCK,
    STREAM,
    UNWRITTEN,
    Torch,
    copy_2d,
    words,
)
from test_faults import faults, related


@pytest.fixture
def with_torch(on_stand_in, build, tmp_path):
    def with_torch(program, *arguments, flags=""):
        command = f"g++ -O1 -shared -fPIC -Wl,-soname,libc10_cuda.so {flags}"
        (tmp_path / "libc10_cuda.so").symlink_to(build("stand_in/torch_allocator.cpp", command, "libc10_cuda.so"))
        return on_stand_in(program, *arguments)

    return with_torch


def described(outcome):
    """For each fault: its line, kind, offset and size, and the name that its tensor was given when it was made."""
    found = []
    for finding in faults(outcome):
        (made,) = related(finding, "acquired", __file__)
        place = finding["kernel"]["offset"], finding["kernel"]["size"]
        found.append((finding["location"]["line"], finding["kind"], *place, made.split()[0]))
    return sorted(found)


@pytest.mark.parametrize("is_expandable", [False, True])
def test_a_tensor_has_its_own_size_gap_lifetime_and_unwritten_bytes(with_torch, is_expandable):
    def program(gpu, is_expandable):
        torch, kernel = Torch(gpu), gpu.kernel("work")
        torch.set("is_expandable", is_expandable)
        first, second = torch.empty(1001), torch.empty(1024)
        gpu.cuMemsetD8_v2(second, 0, 1024)
        gpu.launch(kernel)
        assert gpu.shadow(first, 2 * MIB) == f"1001u 535- 1024w {2 * MIB - 2560}-"
        torch.free(second)
        gpu.launch(kernel)
        assert gpu.shadow(second, 1024) == "1024-"
        assert torch.empty(10) == second
        gpu.launch(kernel)
        assert gpu.shadow(second, 1024) == "10u 1014-"
        large = torch.empty(4 * MIB)
        gpu.launch(kernel)
        assert gpu.shadow(large + 4 * MIB - 8, 264) == "8u 256-"

    outcome = with_torch(program, is_expandable)
    assert "tensors" not in outcome.unchecked


def test_the_shadow_follows_any_order_of_calls_with_one_kernel_for_each_launch(with_torch):
    def program(gpu):
        import itertools
        import random

        torch, kernel, chance = Torch(gpu), gpu.kernel("work"), random.Random(1)
        base, live = torch.empty(1), {}
        for _ in range(150):
            for action in chance.choices("aaffw", k=chance.randrange(6)):
                tensor = chance.choice(list(live)) if live else None
                if action == "a" and len(live) < 12:
                    size = chance.choice([1, 255, 256, 257, 512, 1000, 3333])
                    live[torch.empty(size)] = ["u"] * size
                elif action == "f" and live:
                    torch.free(tensor)
                    del live[tensor]
                elif action == "w" and live:
                    start = chance.choice([0, chance.randrange(len(live[tensor]))])
                    count = chance.choice([1, len(live[tensor]) - start])
                    gpu.cuMemcpyHtoD_v2(tensor + start, gpu.host, count)
                    live[tensor][start : start + count] = "w" * count
            gpu.launch(kernel)
            letters = ["u"] + ["-"] * 65535
            for tensor, states in live.items():
                letters[tensor - base : tensor - base + len(states)] = states
            wanted = " ".join(f"{len(list(run))}{letter}" for letter, run in itertools.groupby(letters))
            assert gpu.shadow(base, 65536) == wanted

        gpu.new_journal()
        for tensor in live:
            torch.free(tensor)
            gpu.cuMemsetD8Async(torch.empty(64), 0, 64, 0)
        gpu.launch(kernel)
        gpu.launch(kernel)
        assert gpu.streams_of("gputally_update") == [LEGACY_STREAM]

    with_torch(program)


def test_copies_carry_unwritten_bytes_from_a_tensor_as_it_was(with_torch):
    def program(gpu):
        torch, kernel = Torch(gpu), gpu.kernel("work")
        source, target, rows = torch.empty(400), torch.empty(400), torch.empty(64)
        gpu.launch(kernel)
        gpu.cuMemsetD8Async(source, 0, 100, 0)
        gpu.cuMemcpyDtoDAsync_v2(target, source, 400, 0)
        gpu.cuMemcpy2DAsync_v2(copy_2d(rows, gpu.host, 8, 2, 32, 8), 0)
        torch.free(source)
        assert torch.empty(400) == source
        gpu.launch(kernel)
        assert [gpu.shadow(each, 400) for each in (source, target)] == ["400u", "100w 300u"]
        assert gpu.shadow(rows, 64) == "8w 24u 8w 24u"
        gpu.cuMemcpyDtoH_v2(gpu.host, target, 100)
        gpu.cuMemcpyDtoH_v2(gpu.host, target, 400)

    (finding,) = faults(with_torch(program))
    assert (finding["severity"], finding["kind"]) == ("warning", "uninitialized-read")
    assert "offset 100 of a block of 400 bytes" in finding["message"]


def test_copies_and_fills_are_held_to_a_tensor(with_torch):
    def program(gpu):
        torch = Torch(gpu)
        tensor = torch.empty(100)
        freed = torch.empty(100)
        gpu.cuMemsetD8Async(tensor, 0, 100, 0)
        gpu.cuMemcpyDtoH_v2(gpu.host, tensor + 1, 99)
        gpu.cuMemsetD8Async(tensor, 0, 101, 0)
        gpu.cuMemcpyDtoH_v2(gpu.host, tensor + 2, 99)
        torch.free(freed)
        gpu.cuMemcpyHtoD_v2(freed, gpu.host, 8)

    outcome = with_torch(program)
    found = {each["message"].split(" ", 1)[1]: related(each, "acquired", __file__) for each in faults(outcome)}
    block, past = "of a block of 100 bytes", "which is 1 byte past its end"
    assert {message: made.split()[0] for message, (made,) in found.items()} == {
        f"reads the source across 99 bytes from offset 2 {block}, {past}": "tensor",
        f"writes the destination across 101 bytes from offset 0 {block}, {past}": "tensor",
        f"writes the destination across 8 bytes from offset 0 {block} that is already gone": "freed",
    }


def test_a_kernel_without_checks_counts_as_writing_only_the_tensors_that_it_can_reach(with_torch):
    def program(gpu):
        torch = Torch(gpu)
        first, _ = torch.empty(100), torch.empty(100)
        gpu.launch(gpu.vendor_kernel("told_apart"), first)
        assert gpu.shadow(first, 1024) == "100w 412- 100u 412-"
        gpu.cuStreamBatchMemOp_v2(0, 0, 0, 0)  # it may write anywhere
        torch.empty(100)
        gpu.launch(gpu.kernel("work"))
        assert gpu.shadow(first, 1536) == "100w 412- 100w 412- 100u 412-"

    with_torch(program)


def test_a_fault_names_the_tensor_as_it_was_when_the_kernel_ran(with_torch):
    def program(gpu):
        torch, kernel = Torch(gpu), gpu.kernel("work")
        torch.hold(LEGACY_STREAM)
        early = torch.empty(100)
        gpu.launch(kernel, early)
        torch.free(early)
        gpu.launch(kernel, early)
        late = torch.empty(200)
        gpu.launch(kernel, late)
        assert (late, torch.kept_updates()) == (early, 3)
        torch.make_updates(0)
        gpu.fault(kernel, 10, OUTSIDE_BLOCK, early + 100)
        torch.make_updates(1)
        gpu.fault(kernel, 11, OUTSIDE_BLOCK, early + 8)
        torch.make_updates(2)
        gpu.fault(kernel, 12, UNWRITTEN, late + 150)
        gpu.wait()

    assert described(with_torch(program)) == [
        (10, "out-of-bounds", 100, 100, "early"),
        (11, "use-after-free", 8, 100, "early"),
        (12, "uninitialized-read", 150, 200, "late"),
    ]


def test_an_access_between_tensors_is_blamed_on_the_one_that_the_kernel_was_given(with_torch):
    def program(gpu):
        torch, kernel = Torch(gpu), gpu.kernel("work")
        given = torch.empty(1000)
        freed = torch.empty(1000)
        second = torch.empty(1000)
        gpu.launch(gpu.kernel("follow"), freed)
        torch.free(freed)
        gpu.launch(kernel, given, second)
        gpu.fault(kernel, 10, OUTSIDE_BLOCK, freed + 8)
        gpu.fault(kernel, 11, OUTSIDE_BLOCK, second - 4)
        gpu.fault(kernel, 12, OUTSIDE_BLOCK, given + 998)
        gpu.wait()

    assert described(with_torch(program)) == [
        (10, "out-of-bounds", 1544, 1000, "given"),
        (11, "out-of-bounds", -4, 1000, "second"),
        (12, "out-of-bounds", 998, 1000, "given"),
    ]


def test_a_tensor_that_another_stream_may_use_stays_usable_until_all_work_is_done(with_torch):
    def program(gpu):
        torch, kernel = Torch(gpu), gpu.kernel("work")
        tensor = torch.empty(100, STREAM)
        gpu.launch(kernel, stream=STREAM)
        gpu.launch(kernel, stream=OTHER_STREAM)
        torch.free(tensor)
        gpu.launch(kernel, stream=STREAM)
        assert gpu.shadow(tensor, 100) == "100u"
        gpu.wait()
        assert gpu.shadow(tensor, 100) == "100-"

    with_torch(program)


@pytest.mark.parametrize("way", ["before its updates", "after an event", "with no wait"])
def test_another_stream_that_overtakes_a_tensors_updates_is_not_at_fault(with_torch, way):
    def program(gpu, way):
        torch, kernel = Torch(gpu), gpu.kernel("work")
        torch.free(torch.empty(1000, STREAM))
        gpu.launch(kernel, stream=STREAM)
        torch.hold(STREAM)
        tensor = torch.empty(100, STREAM)
        if way == "after an event":
            gpu.cuEventRecord(0x300, STREAM)
        if way != "before its updates":
            gpu.launch(kernel, stream=STREAM)
        gpu.launch(kernel, tensor if way == "with no wait" else 0, stream=OTHER_STREAM)
        assert gpu.shadow(tensor, 100) == ("100-" if way == "after an event" else "100w")
        gpu.fault(kernel, 10, OUTSIDE_BLOCK, tensor + 8)
        gpu.launch(kernel, stream=STREAM)
        torch.make_updates(*range(torch.kept_updates()))
        assert gpu.shadow(tensor, 200) == "100w 100-"
        gpu.fault(kernel, 11, OUTSIDE_BLOCK, tensor + 100)
        gpu.wait()

    outcome = with_torch(program, way)
    assert described(outcome) == [(11, "out-of-bounds", 100, 100, "tensor")]
    assert "some accesses to tensors" in outcome.unchecked


def test_updates_do_not_pile_up_for_a_stream_that_only_copies(with_torch):
    def program(gpu):
        torch, kernel = Torch(gpu), gpu.kernel("work")
        for _ in range(1500):
            gpu.launch(kernel, stream=STREAM)
            tensor = torch.empty(100, STREAM)
            gpu.cuMemcpyAsync(tensor, gpu.host, 100, OTHER_STREAM)
            torch.free(tensor)
        gpu.new_journal()
        gpu.launch(kernel, stream=OTHER_STREAM)
        assert 0 < len(gpu.streams_of("gputally_update")) < 1100

    with_torch(program)


def test_a_stream_that_begins_after_all_work_is_done_leaves_no_doubt(with_torch):
    def program(gpu):
        torch, kernel = Torch(gpu), gpu.kernel("work")
        tensor = torch.empty(100, STREAM)
        gpu.launch(kernel, tensor, stream=OTHER_STREAM)
        assert gpu.shadow(tensor, 200) == "100u 100-"

    with_torch(program)


def test_each_launch_of_a_graph_makes_and_frees_its_tensors_and_leaves_their_memory_usable(with_torch):
    def program(gpu):
        torch, kernel = Torch(gpu), gpu.kernel("work")
        given = torch.empty(100, STREAM)
        gpu.launch(kernel, given, stream=STREAM)
        gpu.wait()
        gpu.cuStreamBeginCapture_v2(STREAM, 0)
        gpu.launch(kernel, given, stream=STREAM)
        torch.free(given)  # torch.compile goes on using it
        first = torch.empty(40, STREAM)
        gpu.launch(kernel, first, stream=STREAM)
        torch.free(first)
        gpu.launch(kernel, first, stream=STREAM)
        second = torch.empty(60, STREAM)
        gpu.launch(kernel, second, stream=STREAM)
        gpu.cuStreamEndCapture(STREAM, words(0))
        torch.free(second)
        assert (given, second, torch.kept_updates()) == (first, first, 4)
        for launch in range(2):
            gpu.cuGraphLaunch(0x501, 0)
            assert gpu.shadow(first, 1024) == "1024w"
            for number, wanted in enumerate(["40u 472-", "512-", "60u 452-", "512w"]):
                torch.make_updates(number)
                assert gpu.shadow(first, 512) == wanted
                if launch and number < 3:
                    gpu.fault(kernel, 10 + number, OUTSIDE_BLOCK, first + (40, 0, 60)[number])
        gpu.fault(kernel, 16, OUTSIDE_BLOCK, first + 64)  # no launch of the graph is under way
        gpu.wait()

    assert described(with_torch(program)) == [
        (10, "out-of-bounds", 40, 40, "first"),
        (11, "use-after-free", 0, 40, "first"),
        (12, "out-of-bounds", 60, 60, "second"),
    ]


def test_a_window_does_not_keep_what_it_knew_of_an_earlier_tensor(with_torch):
    def program(gpu):
        torch, kernel = Torch(gpu), gpu.kernel("work")
        for is_given in (True, False):
            tensor = torch.empty(100)
            gpu.cuMemsetD8Async(tensor, 0, 100, 0)
            gpu.launch(kernel, tensor)
            assert gpu.window(tensor)[:3] == (0, 100, 100)
            torch.free(tensor)
            assert torch.empty(100) == tensor
            gpu.launch(kernel, tensor if is_given else 0)
            assert gpu.window(tensor).ready_end == 0
            torch.free(tensor)

    with_torch(program)


def test_a_block_that_was_not_requested_is_usable_whole(with_torch):
    def program(gpu):
        torch, kernel = Torch(gpu), gpu.kernel("work")
        assert torch.empty(1 << 40) == 0  # its request must not be taken for the next block's
        workspace = torch.raw_alloc(100)
        torch.empty(100)
        gpu.launch(kernel)
        assert gpu.shadow(workspace, 1024) == "512w 100u 412-"

    with_torch(program)


def test_a_pool_that_is_turned_off_gives_exact_allocations(with_torch):
    def program(gpu):
        torch = Torch(gpu)
        torch.set("is_off")
        for size in (100, 256, 2 * MIB - 256):
            assert gpu.shadow(torch.empty(size) + size - 4, 8) == "4u 4-"

    with_torch(program)


def test_tensors_in_an_exported_segment_count_as_written(with_torch):
    def program(gpu):
        torch, kernel = Torch(gpu), gpu.kernel("work")
        first = torch.empty(100)
        gpu.cuIpcGetMemHandle(words(*[0] * 8), first)
        torch.empty(100)
        gpu.launch(kernel)
        assert gpu.shadow(first, 1024) == "100w 412- 100w 412-"

    assert "reads of unwritten memory in some tensors" in with_torch(program).unchecked


def test_gaps_stop_while_the_budget_for_padding_is_spent(with_torch):
    def program(gpu):
        torch = Torch(gpu)
        torch.set("is_expandable")
        tensors = [torch.empty(10 * MIB) for _ in range(98)]
        steps = [tensors[i + 1] - tensors[i] - 10 * MIB for i in range(97)]
        assert steps == [512] * 96 + [0]
        for tensor in tensors[:2]:
            torch.free(tensor)
        assert [torch.empty(10 * MIB) for _ in range(2)] == tensors[:2]

    assert "there was no room for their gaps" in with_torch(program).unchecked


def test_an_allocator_of_another_layout_is_left_alone(with_torch):
    def program(gpu):
        torch, kernel = Torch(gpu), gpu.kernel("work")
        first, second = torch.empty(1024), torch.empty(1000)
        gpu.launch(kernel, second)
        assert (second - first, gpu.window(second).end, gpu.shadow(first, 4096)) == (1024, 1024, "4096u")

    outcome = with_torch(program, flags="-DOTHER_LAYOUT")
    assert "does not know the allocator of this version of PyTorch" in outcome.unchecked


def test_the_arguments_of_blas_are_held_to_their_tensors(with_torch, build, monkeypatch):
    def program(gpu):
        from stand_in_libraries import ONE, Libraries

        torch, blas = Torch(gpu), Libraries(gpu)
        inputs, whole, part = torch.empty(32, STREAM), torch.empty(48, STREAM), torch.empty(52, STREAM)
        gpu.cuMemsetD8Async(inputs, 0, 32, STREAM)
        gpu.new_journal()
        blas.gemm(inputs, inputs, whole)
        assert not gpu.new_calls("gputally_check_operands")  # the tensors' own update has done it all
        blas.gemm(inputs, inputs, part)
        assert (gpu.shadow(whole, 49), gpu.shadow(part, 53)) == ("48w 1-", "48w 4u 1-")
        unwritten = torch.empty(48, STREAM)
        blas.gemm(inputs, inputs, unwritten, beta=ONE)
        torch.free(unwritten)
        short = torch.empty(44, STREAM)
        blas.gemm(inputs, inputs, short)
        gpu.wait()

    library = build("stand_in/library_work.c", "gcc -g -shared -fPIC", "libcublas.so.13")
    monkeypatch.setenv("STAND_IN_LIBRARIES", str(library))
    found = [(each["kind"], related(each, "acquired", __file__)[0].split()[0]) for each in faults(with_torch(program))]
    assert sorted(found) == [("out-of-bounds", "short"), ("uninitialized-read", "unwritten")]


@pytest.mark.parametrize(("limit", "shadow"), [("0", "512u 1024- 1008u 16-"), ("2560", "512u 512- 1008u 528-")])
def test_cupys_pool_is_asked_for_a_gap_and_does_without_if_it_must(on_stand_in, limit, shadow):
    def program(gpu, script, limit, shadow):
        import runpy
        import sys
        import types

        hooks, arena = [], []

        class MemoryHook:
            def __enter__(self):
                hooks.append(self)

        class MemoryPool:
            """It has 2,560 bytes, and never takes any back."""

            used = 0

            def get_limit(self):
                return int(limit)

            def malloc(self, size):
                arena[:] = arena or [gpu.allocate(2560)]
                start, end = self.used, self.used + (size + 511) // 512 * 512
                hooks[0].malloc_postprocess(mem_ptr=arena[0] + start if end <= 2560 else 0, size=size)
                if end > 2560:
                    raise MemoryError
                self.used = end
                return arena[0] + start

        stream = types.SimpleNamespace(ptr=STREAM)
        cuda = types.SimpleNamespace(MemoryPool=MemoryPool, get_current_stream=lambda: stream, __spec__=None)
        sys.modules.update({"cupy.cuda": cuda, "cupy.cuda.memory_hook": types.SimpleNamespace(MemoryHook=MemoryHook)})
        runpy.run_path(script)
        pool = cuda.MemoryPool()
        first, freed, _ = pool.malloc(512), pool.malloc(100), pool.malloc(1000)
        hooks[0].free_preprocess(mem_ptr=freed)
        gpu.launch(gpu.kernel("work"), stream=STREAM)
        assert gpu.shadow(first, 2560) == shadow

    outcome = on_stand_in(program, str(ROOT / "src/inject/record/python/follow_cupy.py"), limit, shadow)
    assert "there was no room for their gaps" in outcome.unchecked and "version of CuPy" not in outcome.unchecked

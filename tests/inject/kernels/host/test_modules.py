"""How the host finds a handle's kernel and turns its checks on. No GPU is needed."""

import ctypes
import os

import pytest
from stand_in_gpu import KERNELS, MIB, OUT_OF_MEMORY, OUTSIDE_BLOCK, STREAM, packed, words


@pytest.mark.parametrize("way", ["kernel", "kernel's function", "library's module", "unseen"])
def test_every_way_to_a_kernel_leads_to_its_checks(on_stand_in, way):
    def program(gpu, way):
        library = gpu.result_of("cuLibraryLoadData", KERNELS.read_bytes(), 0, 0, 0, 0, 0, 0)
        kernel = gpu.result_of("cuLibraryGetKernel", library, b"work")
        if way == "kernel's function":
            kernel = gpu.result_of("cuKernelGetFunction", kernel)
        if way == "library's module":
            kernel = gpu.result_of("cuModuleGetFunction", gpu.result_of("cuLibraryGetModule", library), b"work")
        if way == "unseen":
            module = gpu.result_of("cuModuleLoadData", KERNELS.read_bytes())
            kernel = gpu.result_of("stand_in_get_function", module, b"work")
        start = gpu.allocate(100)
        gpu.launch(kernel, start)
        gpu.fault(kernel, 11, OUTSIDE_BLOCK, start + 100)
        gpu.cuLibraryUnload(library)  # the fault is read only afterwards

    outcome = on_stand_in(program, way)
    assert [(each["kind"], each["location"]["line"]) for each in outcome.findings] == [("out-of-bounds", 11)]
    assert outcome.report["checked"]["checked_launches"] == 1


def test_the_programs_options_reach_the_driver_and_its_results_come_back(on_stand_in):
    def program(gpu):
        for name in ("cuModuleLoadDataEx", "cuLibraryLoadData"):
            names, values = packed("2i", 7, 6), words(4, 100)
            options = (2, names, values) if name == "cuModuleLoadDataEx" else (names, values, 2, 0x10, 0x20, 3)
            gpu.result_of(name, KERNELS.read_bytes(), *options)
            assert values[:] == [4, 0], name
            assert gpu.new_calls("option") == [["7"], ["6"]], name
        gpu.result_of("cuLibraryLoadData", KERNELS.read_bytes(), 0, 0, 0, 0x10, 0x20, 3)
        assert gpu.new_calls("library") == [["0x10", "0x20", "3"]]

    on_stand_in(program)


def test_a_library_that_the_driver_refuses_with_checks_is_loaded_as_it_is(on_stand_in):
    def program(gpu):
        os.putenv("REFUSE", "__gputally")
        library = gpu.result_of("cuLibraryLoadData", KERNELS.read_bytes(), 0, 0, 0, 0, 0, 0)
        kernel = gpu.result_of("cuLibraryGetKernel", library, b"work")
        assert gpu.call("stand_in_text", kernel) == KERNELS.read_bytes()
        gpu.launch(kernel)

    outcome = on_stand_in(program)
    assert outcome.status == 24
    assert "kernel work: its checks could not be added: the driver refused it with error 218" in outcome.unchecked


@pytest.mark.parametrize("is_busy", [False, True])
def test_a_modules_kernels_are_loaded_together_unless_that_could_wait(on_stand_in, is_busy):
    def program(gpu, is_busy):
        gpu.launch(gpu.kernel("work", KERNELS.read_bytes() + b"// another"))
        if not is_busy:
            gpu.wait()
        library = gpu.result_of("cuLibraryLoadData", KERNELS.read_bytes(), 0, 0, 0, 0, 0, 0)
        kernel = gpu.result_of("cuLibraryGetKernel", library, b"work")
        gpu.new_calls("function")
        gpu.launch(kernel)
        assert (["follow"] in gpu.new_calls("function")) != is_busy

    on_stand_in(program, is_busy)


@pytest.mark.parametrize(("options", "state"), [((), "100u"), (("--kernel-exclude", "carry"), "100w")])
def test_a_child_kernel_without_checks_may_write_anything(on_stand_in, options, state):
    def program(gpu, state):
        parent = b".extern .func cudaLaunchDevice(); .visible .entry parent() { call cudaLaunchDevice; ret; }"
        start = gpu.allocate(100)
        gpu.launch(gpu.kernel("parent", KERNELS.read_bytes() + parent))
        gpu.wait()
        assert gpu.shadow(start, 100) == state

    assert ("it may launch a kernel that is not" in on_stand_in(program, state, options=options).unchecked) == bool(
        options
    )


RECURSIVE = KERNELS.read_bytes().replace(b"[a], 0;\n  ret;", b"[a], 0;\n  call helper, (a);\n  ret;")
DEEPER = [["0", str(2 * 1024 + 256)]]  # the stand-in's compiler tells of no frames


def test_a_recursive_module_gets_a_deeper_stack_as_it_is_loaded(on_stand_in):
    def program(gpu, recursive, deeper):
        gpu.launch(gpu.kernel("follow"))
        assert gpu.new_calls("limit") == []
        kernel = gpu.kernel("follow", recursive)
        assert gpu.new_calls("limit") == deeper
        gpu.launch(kernel)
        assert gpu.new_calls("limit") == [] and gpu.result_of("cuCtxGetLimit", 0) == 1024
        gpu.cuCtxSetLimit(0, 4000)
        assert gpu.new_calls("limit") == [["0", "4000"], ["0", "8256"]] and gpu.result_of("cuCtxGetLimit", 0) == 4000

    on_stand_in(program, RECURSIVE, DEEPER)


@pytest.mark.parametrize("when", ["load", "module", "function", "launch", "idle"])
def test_a_recursive_library_waits_for_kernels_only_where_the_driver_would(on_stand_in, when):
    def program(gpu, recursive, deeper, when):
        other = gpu.kernel("work")
        if when != "load":
            gpu.launch(other)
            gpu.trap(600)  # not ready: that kernel goes on running
        library = gpu.result_of("cuLibraryLoadData", recursive, 0, 0, 0, 0, 0, 0)
        kernel = gpu.result_of("cuLibraryGetKernel", library, b"follow")
        gpu.launch(other)
        gpu.trap(0)
        assert gpu.new_calls("limit") == (deeper if when == "load" else [])
        if when == "module":
            gpu.result_of("cuLibraryGetModule", library)
        if when == "function":
            gpu.result_of("cuKernelGetFunction", kernel)
        if when == "idle":
            gpu.wait()
        if when in ("launch", "idle"):
            gpu.launch(kernel if when == "launch" else other)
        assert gpu.new_calls("limit") == ([] if when == "load" else deeper)

    on_stand_in(program, RECURSIVE, DEEPER, when)


def test_recursive_code_runs_unchecked_if_its_stack_cannot_be_deepened(on_stand_in):
    def program(gpu, recursive):
        gpu.cuCtxSetLimit(0, 400 * 1024)
        kernel = gpu.kernel("follow", recursive)
        assert gpu.call("stand_in_text", kernel) == recursive and gpu.result_of("cuCtxGetLimit", 0) == 400 * 1024
        gpu.launch(kernel)

    assert "there is no memory for the deeper stacks" in on_stand_in(program, RECURSIVE).unchecked


def test_deeper_stacks_come_before_the_shadow(on_stand_in):
    def program(gpu, recursive, deeper):
        ctypes.c_int.in_dll(gpu.driver, "stand_in_thread_count").value = 100_000
        start = gpu.allocate(320 * MIB + 100)
        gpu.kernel("follow", recursive)
        assert (gpu.new_calls("limit"), gpu.shadow(start + 4 * MIB, 8)) == (deeper, "8w")

    on_stand_in(program, RECURSIVE, DEEPER)


def test_the_host_makes_up_for_deeper_stacks(on_stand_in):
    def program(gpu, recursive):
        ctypes.c_int.in_dll(gpu.driver, "stand_in_thread_count").value = 100_000
        gpu.kernel("follow", recursive)
        gpu.cuMemAlloc_v2(words(0), 520 * MIB, gives=OUT_OF_MEMORY)
        assert gpu.window(gpu.allocate(450 * MIB)).end == 450 * MIB
        assert gpu.new_calls("limit") == [["0", "2304"]]

    assert "partly in the host's memory" in on_stand_in(program, RECURSIVE).unchecked


def test_deeper_stacks_give_way_where_the_host_cannot_make_up_for_them(on_stand_in):
    def program(gpu, recursive):
        ctypes.c_int.in_dll(gpu.driver, "stand_in_thread_count").value = 100_000
        gpu.kernel("follow", recursive)
        gpu.result_of("cuMemAllocManaged", 400 * MIB + 100, 1)
        limits = [int(limit) for _, limit in gpu.new_calls("limit")]
        assert limits[:2] == [2304, 1024] and 1536 < limits[-1] < 2304

    assert "the stacks of recursive kernels" in on_stand_in(program, RECURSIVE).unchecked


def test_loaded_code_gets_the_deepest_stacks_that_can_be_had(on_stand_in):
    def program(gpu, recursive):
        gpu.kernel("follow", recursive)
        gpu.cuCtxSetLimit(0, 400 * 1024)
        assert 511 * 1024 < int(gpu.new_calls("limit")[-1][1]) <= 512 * 1024
        assert gpu.result_of("cuCtxGetLimit", 0) == 400 * 1024

    assert "the stacks of recursive kernels" in on_stand_in(program, RECURSIVE).unchecked


def test_a_captured_launch_may_run_at_any_time(on_stand_in):
    def program(gpu):
        start, work = gpu.allocate(100), gpu.kernel("work")
        gpu.cuStreamBeginCapture_v2(STREAM, 0)
        gpu.launch(work, start + 8, stream=STREAM)
        gpu.cuStreamEndCapture(STREAM, words(0))
        assert gpu.window(start + 8) is None  # its change would have been captured too
        gpu.wait()
        gpu.cuGraphLaunch(1, STREAM)
        gpu.fault(work, 11, OUTSIDE_BLOCK, start + 100)

    (finding,) = on_stand_in(program).findings
    assert [remark["role"] for remark in finding["related"]] == ["launched", "acquired"]

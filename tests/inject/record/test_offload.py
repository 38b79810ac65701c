"""The model's present table against real runtimes' own, and the runtimes that only report."""

import contextlib
import ctypes.util
import subprocess
import sys

import pytest
from harness import GCC_GPU, LLVM, LLVM_GPU, OPENACC, line_of, needs_gpu
from test_examples import CABLE

RANDOM = "programs/random_mappings.c"
OPENMP = "gcc -g -O1 -fopenmp -foffload=disable"


def assert_agreement(outcome):
    checked = outcome.report["checked"]
    assert checked["presence_agreements"] == checked["presence_queries"] > 2000
    assert 0 < int(outcome.output.split()[1]) < checked["presence_queries"]  # it heard both answers
    assert (outcome.status, outcome.report["unchecked"]) == (0, []), outcome.errors


@pytest.mark.parametrize(
    ("device", "host", "seeds"),
    [
        pytest.param(LLVM, OPENMP, 25, id="llvm-x86"),
        pytest.param(f"{GCC_GPU} -fopenacc", OPENACC, 10, id="gcc-openacc-gpu", marks=needs_gpu),
        pytest.param(f"{GCC_GPU} -fopenmp", OPENMP, 5, id="gcc-openmp-gpu", marks=needs_gpu),
        pytest.param(LLVM_GPU, OPENMP, 5, id="llvm-gpu", marks=needs_gpu),
    ],
)
def test_random_sequences_agree_with_the_device_and_the_pretended_one(build, run, device, host, seeds):
    for seed in map(str, range(seeds)):
        real = run(build(RANDOM, device), seed)
        pretended = run("--pretend-device", build(RANDOM, host), seed, environment={"CUDA_VISIBLE_DEVICES": ""})
        assert_agreement(real)
        assert_agreement(pretended)
        assert real.output == pretended.output


def test_host_fallback_does_not_agree(build, run):
    checked = run(build(RANDOM)).report["checked"]
    assert checked["presence_agreements"] < checked["presence_queries"]


@pytest.mark.parametrize("command", [LLVM, OPENMP])
def test_repair_gives_the_second_run_its_own_data(build, run, command):
    program = build("programs/reuse_address.c", command)
    plain, repaired = (run("--pretend-device", *options, program) for options in ([], ["--repair"]))
    assert plain.output.split()[:2] == ["reused", "present"]
    assert repaired.output.split() == ["reused", "absent", "2"]
    assert (repaired.status, repaired.kinds) == (23, ["stale-mapping"])


@needs_gpu
def test_cable_on_a_gpu(build, run):
    program = build(CABLE, f"{GCC_GPU} -fopenacc -lm")
    host = run(build(CABLE, f"{OPENACC} -lm"), environment={"CUDA_VISIBLE_DEVICES": ""})
    device, repaired = run(program), run("--repair", program)
    for outcome in (device, repaired):
        assert [(f["kind"], f["location"]["line"]) for f in outcome.findings] == [
            (f["kind"], f["location"]["line"]) for f in host.findings
        ]
        assert "cuLaunchKernel" in outcome.report["checked"]["calls"]
    print(device.output, device.errors, repaired.output, sep="\n")
    # malloc decides which array gets the stale address, and only the voltages need their copy.
    reused = [place["location"]["line"] for place in device.findings[0]["related"] if place["role"] != "freed"]
    assert (device.output != host.output) == (line_of(CABLE, "acc_copyin(cells->voltage") in reused)
    assert (repaired.status, repaired.output) == (23, host.output)
    assert run(build(CABLE, f"{GCC_GPU} -fopenacc -DFIXED -lm")).status == 0


@pytest.mark.parametrize(("form", "status"), [("", 23), ("-DFIXED", 0)])
def test_cable_as_a_library_under_python_and_jemalloc(build, run, form, status):
    jemalloc = ctypes.util.find_library("jemalloc") or pytest.skip("needs jemalloc")
    library = build(CABLE, f"{OPENACC} {form} -shared -fPIC -lm", "libcable.so")
    script = f"import ctypes; model = ctypes.CDLL('{library}', ctypes.RTLD_LOCAL)\n"
    script += "assert model.simulate(200) + model.simulate(100) == 2"
    outcome = run(sys.executable, "-c", script, environment={"LD_PRELOAD": jemalloc})
    expected = [("stale-mapping", 2, line_of(CABLE, "acc_copyin(cells->voltage"))] if status else []
    assert [(f["kind"], f["count"], f["location"]["line"]) for f in outcome.findings] == expected
    assert outcome.status == status


def test_mapping_that_only_ompt_tells_of(build, run):
    program = build("programs/omp_unseen.c", LLVM)
    (stale,) = run(program).findings
    assert (stale["kind"], stale["bytes"]) == ("stale-mapping", 800)
    assert stale["location"]["line"] == line_of("programs/omp_unseen.c", "the mapping")
    assert run(program, "unmap").status == 0


@pytest.mark.parametrize(
    ("steps", "stale"), [("E", 1), ("c", 1), ("cEX", 1), ("cEd", 1), ("EX", 0), ("cX", 0), ("Ed", 0), ("cEdX", 0)]
)
def test_runtime_that_reports_through_acc_prof(build, run, steps, stale):
    runtime = build("stand_in/openacc_runtime.c", "gcc -shared -fPIC", "libacchost.so")
    program = build("programs/other_runtime.c", f"gcc -g {runtime}")
    subprocess.run([program, steps], check=True)
    outcome = run(program, steps)
    assert [(f["kind"], f["severity"], f["count"]) for f in outcome.findings] == [("stale-mapping", "error", 1)] * stale
    assert "absent data is not found" in outcome.unchecked


def test_kernel_checks_on_the_host_are_listed_as_not_made(build, run):
    with contextlib.suppress(OSError):
        ctypes.CDLL("libcuda.so.1")
        pytest.skip("libgomp loads the driver that is here")
    program = build(CABLE, f"{OPENACC} -DFIXED -lm")
    assert run(program).unchecked == ""
    assert "accesses inside kernels: --kernels needs them to run on an NVIDIA" in run("--kernels", program).unchecked


def test_calls_of_older_and_newer_compilers(build, run):
    runtime = build("stand_in/omptarget.c", "gcc -shared -fPIC", "libomptarget.so")
    program = build("programs/other_compilers.c", f"gcc -g {runtime}")
    assert run(program, "14").kinds == ["absent-mapping"]
    (stale,) = run(program, "22").findings
    assert (stale["bytes"], "member" in [place["role"] for place in stale["related"]]) == (16, True)


def test_compiler_that_lists_no_declared_globals(build, run, tmp_path):
    """A GCC that was built without offloading writes no such sections."""
    program = build("scenarios/acc_directives.c")
    renames = [f"--rename-section=.gnu.offload_{kind}=.other_{kind}" for kind in ("funcs", "vars")]
    subprocess.run(["objcopy", *renames, program, tmp_path / "bare"], check=True)
    outcome = run("./bare", "declared_global")
    assert (outcome.status, outcome.findings) == (0, [])
    assert "no table of declared ones" in outcome.unchecked


@pytest.fixture
def newer_gcc(build):
    registry = build("stand_in/gomp_registry.c", "gcc -shared -fPIC", "libregistry.so")
    return build("programs/newer_gcc.c", f"gcc -g {registry} -lgomp")


@pytest.mark.parametrize(
    ("case", "faults"),
    [
        ("self_clause", ["absent-mapping"]),
        ("default_device", ["absent-mapping"]),
        ("default_device_in_routine", ["absent-mapping"]),
        ("iterator", ["stale-mapping"]),
        ("shared_memory", ["partial-mapping", "stale-mapping"]),
        ("self_maps", ["partial-mapping", "stale-mapping"]),
    ],
)
def test_directives_of_newer_gcc(run, newer_gcc, case, faults):
    assert run("--pretend-device", newer_gcc, case).findings == []
    errors = [
        f["kind"] for f in run("--pretend-device", newer_gcc, case, "faulty").findings if f["severity"] == "error"
    ]
    assert sorted(errors) == faults


def test_iterator_counts_each_of_its_ranges(run, newer_gcc):
    outcome = run(newer_gcc, "iterator")
    assert outcome.status == 0
    assert "memory at its peak: 288 bytes" in outcome.errors


def test_older_clang_requires_shared_memory_by_a_call(build, run):
    runtime = build("stand_in/omptarget.c", "gcc -shared -fPIC", "libomptarget.so")
    program = build("programs/other_compilers.c", f"gcc -g {runtime}")
    outcome = run(program, "14", "shared")
    assert outcome.findings == []
    assert "unified shared memory" in outcome.unchecked

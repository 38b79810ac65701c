"""Real frameworks on a real GPU: the same results, no alarm, and the same counts as CUPTI."""

import collections
import importlib.util
import json
import os
import re
import struct
import subprocess
import sys

import pytest
from harness import GPUTALLY, ROOT, TESTS, line_of, needs_gpu
from test_scenarios import run_case

GROUPS = {
    "allocations": "cuMem(Alloc(Pitch|Managed|Host|Async|FromPoolAsync)?|HostAlloc|Create)",
    "streams": "cuStreamCreate(WithPriority)?",
    "events": "cuEventCreate",
    "launches": "cuLaunch(Cooperative)?Kernel(Ex)?|cuGraphLaunch",
}


def cupti_counts(path):
    counts = collections.Counter(dict.fromkeys(GROUPS, 0))
    for calls, name in struct.iter_unpack("Q120s", path.read_bytes()):
        for group, pattern in GROUPS.items():
            if re.fullmatch(rf"({pattern})(_v\d)?(_ptsz)?", name.rstrip(b"\0").decode()):
                counts[group] += calls
    return dict(counts)


@needs_gpu
@pytest.mark.parametrize(
    ("module", "script"), [("torch", "train_torch.py"), ("cupy", "solve_cupy.py"), ("jax", "descend_jax.py")]
)
def test_framework(build, run, tmp_path, module, script):
    pytest.importorskip(module)
    command = [sys.executable, TESTS / "frameworks" / script]
    native = subprocess.run(command, capture_output=True, text=True, check=True)
    counter = build("frameworks/cupti_counter.c", "gcc -O2 -shared -fPIC -lcupti", cuda=True)
    environment = {"CUDA_INJECTION64_PATH": str(counter), "COUNTS_FILE": str(tmp_path / "counts")}
    keep = os.environ.get("KEEP_RECORDINGS")
    outcome = run(*(["-o", f"{keep}/{module}"] if keep else []), *command, environment=environment)

    assert native.stdout.count("\n") >= 20
    assert outcome.output == native.stdout
    assert (outcome.status, outcome.findings, outcome.report["complete"]) == (0, [], True), outcome.errors
    assert ("XLA_PYTHON_CLIENT_ALLOCATOR=platform" in outcome.unchecked) == (module == "jax")
    assert ("leaks inside the memory" in outcome.unchecked) == (module == "jax")
    counts = cupti_counts(tmp_path / "counts")
    print(module, counts)
    assert counts["launches"] > 20
    assert {group: outcome.report["checked"][group] for group in GROUPS} == counts


@needs_gpu
@pytest.mark.parametrize(("module", "script"), [("torch", "train_torch.py"), ("cupy", "solve_cupy.py")])
def test_framework_with_kernel_checks(run, module, script):
    pytest.importorskip(module)
    command = [sys.executable, TESTS / "frameworks" / script]
    native = subprocess.run(command, capture_output=True, text=True, check=True)
    outcome = run("--kernels", *command)
    counts = outcome.report["checked"]
    status = 0 if counts["checked_launches"] else 24
    assert (outcome.status, outcome.findings, outcome.output) == (status, [], native.stdout), outcome.errors
    kernels = [line for line in outcome.unchecked.splitlines() if line.startswith("kernel ")]
    assert [line for line in kernels if "it belongs to" not in line and "it is checked" not in line] == []
    print(module, counts["checked_launches"], "of", counts["launches"])
    assert counts["checked_launches"] < counts["launches"] and "kernel " in outcome.unchecked
    assert module != "cupy" or counts["checked_launches"] > 20  # it compiles its own with NVRTC


@needs_gpu
def test_overflow_in_a_cupy_kernel_is_found_from_its_cache_too(run):
    pytest.importorskip("cupy")
    script = """import cupy
cupy.cuda.set_allocator(None)
kernel = cupy.RawKernel('extern "C" __global__ void count(int *p) { p[threadIdx.x] = 1; }', 'count')
kernel((1,), (33,), (cupy.empty(32, 'i4'),))"""
    for _ in range(2):
        (finding,) = run("--kernels", sys.executable, "-c", script).findings
        assert (finding["kind"], finding["kernel"]["name"], finding["kernel"]["thread"]) == (
            "out-of-bounds",
            "count",
            [32, 0, 0],
        )


POOLS = TESTS / "frameworks/pools.py"


@pytest.fixture
def both_frameworks():
    if not all(map(importlib.util.find_spec, ("torch", "cupy"))):
        pytest.skip("needs PyTorch and CuPy")


@needs_gpu
@pytest.mark.parametrize("case", re.findall(r"^def case_(\w+)", POOLS.read_text(), re.M))
def test_pools(both_frameworks, run, tmp_path, case):
    run_case(run, tmp_path, POOLS, case, sys.executable, POOLS)


@needs_gpu
@pytest.mark.parametrize("settings", ["", "expandable_segments:True"])
def test_in_use_and_cached_are_what_the_frameworks_say(both_frameworks, run, settings):
    outcome = run(
        sys.executable, TESTS / "frameworks/where_it_went.py", environment={"PYTORCH_CUDA_ALLOC_CONF": settings}
    )
    assert outcome.report["processes"][0]["memory"]["last"]["pools"] == json.loads(outcome.output)
    assert outcome.findings == []


@needs_gpu
def test_the_pytest_plugin(both_frameworks, tmp_path):
    suite = (TESTS / "frameworks/suite.py").read_text()
    (tmp_path / "test_suite.py").write_text(suite)
    command = [sys.executable, "-m", "pytest", "-p", "gputally.plugin", "--gputally", "-rf"]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python"), "GPUTALLY": GPUTALLY}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    failed = re.findall(r"^FAILED \S+::(\w+)", done.stdout, re.M)
    assert failed == re.findall(r"def (test_\w+_fails)", suite), done.stdout + done.stderr
    assert f"test_suite.py:{line_of('frameworks/suite.py', '# the kept tensor')} in" in done.stdout


STREAMS = TESTS / "frameworks/streams.py"


@needs_gpu
@pytest.mark.parametrize("case", re.findall(r"^def case_(\w+)", STREAMS.read_text(), re.M))
def test_streams(both_frameworks, run, tmp_path, case):
    run_case(run, tmp_path, STREAMS, case, sys.executable, STREAMS)

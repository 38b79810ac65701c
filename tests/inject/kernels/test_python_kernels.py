"""Triton's and Numba's kernels under --kernels, on a real GPU, with cold caches and with warm ones."""

import importlib.util
import shutil
import subprocess
import sys

import pytest
from harness import TESTS, line_of, needs_gpu

pytestmark = needs_gpu
NEEDS = {"triton": ("triton", "torch"), "numba": ("numba", "numba_cuda")}


@pytest.fixture
def command_for(tmp_path, monkeypatch):
    """Every cache starts empty. Numba keeps its own beside the script, so that is a copy."""
    for variable in ("XDG_CACHE_HOME", "TRITON_HOME", "TORCHINDUCTOR_CACHE_DIR"):
        monkeypatch.setenv(variable, str(tmp_path / variable.lower()))
    for variable in ("TRITON_CACHE_DIR", "NUMBA_CACHE_DIR"):
        monkeypatch.delenv(variable, raising=False)

    def command_for(compiler, case):
        if not all(map(importlib.util.find_spec, NEEDS[compiler])):
            pytest.skip(f"needs {' and '.join(NEEDS[compiler])}")
        return [sys.executable, shutil.copy(TESTS / f"frameworks/kernels_{compiler}.py", tmp_path), case]

    return command_for


def launches(outcome):
    return outcome.report["checked"]["checked_launches"], outcome.report["checked"]["launches"]


@pytest.mark.parametrize("compiler", NEEDS)
def test_an_overflow_is_found_at_its_python_line(run, command_for, compiler):
    command = command_for(compiler, "faulty")
    for cached in (0, 3):
        outcome = run("--kernels", *command)
        print(outcome.errors)
        assert (outcome.status, outcome.kinds, launches(outcome)) == (23, ["out-of-bounds"], (3, 3))
        (finding,) = outcome.findings
        assert finding["location"]["file"].endswith(f"kernels_{compiler}.py")
        assert finding["location"]["line"] == line_of(f"frameworks/kernels_{compiler}.py", "# the store")
        (launch,) = [place["location"] for place in finding["related"] if place["role"] == "launched"]
        assert launch["line"] == line_of(f"frameworks/kernels_{compiler}.py", "1002 if")
        assert (finding["count"], finding["kernel"]["offset"]) == (1, 4 * 1001)
        assert compiler != "numba" or f"from the cache: {cached}" in outcome.errors


@pytest.mark.parametrize("compiler", NEEDS)
def test_correct_kernels_are_checked_after_a_plain_run_has_filled_the_cache(run, command_for, compiler):
    command = command_for(compiler, "correct")
    native = subprocess.run(command, capture_output=True, text=True)
    assert native.returncode == 0, native.stderr
    outcome = run("--kernels", *command)
    print(outcome.errors)
    assert (outcome.status, outcome.findings, outcome.output, launches(outcome)) == (0, [], native.stdout, (3, 3))


def test_the_kernels_of_torch_compile_are_checked(run, command_for, tmp_path):
    command = command_for("triton", "compiled")
    for _ in range(2):
        shutil.rmtree(tmp_path / "xdg_cache_home/gputally", ignore_errors=True)  # only Inductor's stays warm
        outcome = run("--kernels", *command, environment={"TORCHINDUCTOR_COMPILE_THREADS": "1"})
        print(outcome.errors)
        assert (outcome.status, outcome.findings) == (0, [])
        assert launches(outcome)[0] >= 1 and "kernel triton_" not in outcome.unchecked


@pytest.mark.parametrize("framework", ["cupy", "torch"])
@pytest.mark.parametrize(
    ("case", "kinds"), [("correct", []), ("past", ["out-of-bounds"]), ("freed", ["use-after-free"])]
)
def test_blocks_of_a_pool_have_their_own_bounds_and_lifetime(run, framework, case, kinds):
    if not all(map(importlib.util.find_spec, {"cupy", framework})):
        pytest.skip(f"needs cupy and {framework}")
    script = "frameworks/kernels_pools.py"
    outcome = run("--kernels", sys.executable, TESTS / script, framework, case)
    assert outcome.kinds == kinds and outcome.status == (23 if kinds else 0), outcome.errors
    marks = {"launched": "# the launch", "acquired": f"# by {framework}"}
    marks |= {"freed": "# the release"} if case == "freed" else {}
    for finding in outcome.findings:
        lines = {place["role"]: place["location"]["line"] for place in finding["related"]}
        assert lines == {role: line_of(script, mark) for role, mark in marks.items()}, outcome.errors
        if case == "past":
            assert "{ p[i] = 1; }" in outcome.errors  # CuPy's own file of it is gone


@pytest.mark.parametrize(("case", "kinds"), [("correct", []), ("past", ["out-of-bounds"])])
def test_the_host_may_fill_a_pool_of_managed_memory(run, case, kinds):
    outcome = run("--kernels", sys.executable, TESTS / "frameworks/kernels_managed_pool.py", case)
    assert (outcome.kinds, outcome.status) == (kinds, 23 if kinds else 0), outcome.errors

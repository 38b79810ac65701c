"""Python stacks, the package, the pytest plugin and the notebook kernel, on each CPython of scripts/pythons.sh."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import GPUTALLY, ROOT, TESTS, line_of

FOLDER = Path(os.environ.get("TEST_PYTHONS", Path(GPUTALLY).parent.parent / "pythons"))
PYTHONS = {folder.name: folder / "bin/python3" for folder in sorted(FOLDER.glob("3.1?"))} or {
    "own": Path(sys.executable)
}
SCRIPT, SUITE = "scripts/through_libgomp.py", "scripts/suite.py"


@pytest.fixture(params=PYTHONS)
def python(request):
    return PYTHONS[request.param]


@pytest.fixture(scope="session")
def package(tmp_path_factory):
    """The package as pip installs it, with its entry point."""
    folder = tmp_path_factory.mktemp("package")
    subprocess.run(["cp", "-r", ROOT / "python", folder / "source"], check=True)
    pip = [next(iter(PYTHONS.values())), "-m", "pip", "install", "-q", "--no-compile", "--target", folder / "site"]
    subprocess.run([*pip, folder / "source"], check=True, capture_output=True)
    return {"PYTHONPATH": str(folder / "site"), "GPUTALLY": GPUTALLY, "PYTHONDONTWRITEBYTECODE": "1"}


def users_frames(stack):
    return [(frame["function"].split(".")[-1], frame["line"]) for frame in stack if frame["user"]]


def at(function, marker):
    return function, line_of(SCRIPT, f"# {marker}")


@pytest.mark.skipif(not FOLDER.exists(), reason="needs the environments of scripts/pythons.sh")
def test_there_are_three_versions():
    if len(PYTHONS) < 3 and not shutil.which("micromamba"):
        pytest.skip("needs micromamba, or more versions of Python")
    assert len(PYTHONS) >= 3


def test_the_layout_is_that_of_its_headers(python, build):
    question = "import sysconfig; print(sysconfig.get_path('include'))"
    headers = Path(subprocess.run([python, "-c", question], capture_output=True, text=True).stdout.strip())
    if not (headers / "Python.h").exists():
        pytest.skip("needs its headers")
    assert subprocess.run([build("programs/python_layout.c", f"gcc -w -I{headers} -I{ROOT}/src")]).returncode == 0


def test_a_leak_is_at_the_scripts_line(python, run):
    outcome = run(python, TESTS / SCRIPT, "nested")
    (leak,) = outcome.findings
    assert (leak["count"], len(leak["paths"]), leak["location"]["file"]) == (100, 1, str(TESTS / SCRIPT))
    assert users_frames(leak["stack"]) == [
        at("take", "the call"),
        at("__init__", "in the constructor"),
        at("nested", "makes an object"),
        at("<module>", "starts"),
    ]
    assert python.parent.parent.name == "3.10" or "in Größe.__init__" in outcome.errors
    assert "return gomp.acc_malloc(size)" in outcome.errors
    twin = run(python, TESTS / SCRIPT, "tidy")
    assert (twin.status, twin.findings) == (0, [])


def test_native_frames_stand_between_the_scripts(python, run):
    (leak,) = run(python, TESTS / SCRIPT, "through_native_code").findings
    order = [frame["function"] if frame["user"] else Path(frame["module"]).name[:7] for frame in leak["stack"]]
    assert re.search(
        r"_ctypes.* take produce \S*<lambda> .*libc.so .*_ctypes.* through_native_code <module>", " ".join(order)
    )


def test_threads_that_run_at_once(python, run):
    (leak,) = run(python, TESTS / SCRIPT, "in_threads").findings
    assert (leak["count"], users_frames(leak["stack"])) == (4, [at("take", "the call"), at("work", "in a thread")])


def test_code_that_is_compiled_and_freed(python, run):
    places = {
        (leak["location"]["file"], leak["location"]["line"])
        for leak in run(python, TESTS / SCRIPT, "from_cells").findings
    }
    assert places == {(f"cell-{number}", line) for number in range(25) for line in (1, 2)}


def test_a_deep_stack_keeps_its_innermost_frames(python, run):
    (leak,) = run(python, TESTS / SCRIPT, "deep").findings
    assert users_frames(leak["stack"])[0] == at("take", "the call")


def test_a_thread_that_outlives_the_interpreter(python, run):
    assert run("--fail-on", "never", python, TESTS / SCRIPT, "with_a_thread_that_outlives_python").status == 0


def test_a_recording_and_a_summary_keep_the_lines(python, run, report):
    for name, limit in (("events", "1G"), ("summary", "1")):
        live = run("-o", name, "--max-size", limit, python, TESTS / SCRIPT, "nested")
        assert report(name).findings == live.findings != []


@pytest.mark.skipif(not (FOLDER / "3.9").exists(), reason="needs Python 3.9")
def test_an_unknown_version_has_native_stacks(run):
    outcome = run(FOLDER / "3.9/bin/python3", TESTS / SCRIPT, "nested")
    assert sum(leak["count"] for leak in outcome.findings) == 100
    assert "the lines of scripts in Python 3.9" in outcome.unchecked


def test_the_package(python, run, package):
    outcome = run(python, TESTS / SCRIPT, "in_scopes", environment=package)
    leak, growth = outcome.findings
    assert '"forgetful"' in leak["message"]
    assert users_frames(leak["stack"])[1] == at("in_scopes", "in a scope")
    assert growth["growth"] == {"count": 1, "bytes": 32, "per": "step"}
    alone = subprocess.run(
        [python, TESTS / SCRIPT, "in_scopes"], env=os.environ | package, capture_output=True, text=True
    )
    assert (outcome.output, alone.stdout) == ("True\n", "False\n")


@pytest.fixture
def run_suite(tmp_path, package):
    (tmp_path / "test_suite.py").write_text((TESTS / SUITE).read_text())

    def go(python, *options, **environment):
        command = [python, "-m", "pytest", "-rf", *options]
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | package | environment, capture_output=True, text=True
        )
        return done, set(re.findall(r"^FAILED \S+::(\w+)", done.stdout, re.M))

    return go


def has(python, module):
    return not subprocess.run([python, "-c", f"import {module}"], capture_output=True).returncode


@pytest.mark.parametrize("options", [(), ("-n", "2")], ids=["alone", "xdist"])
def test_the_plugin_fails_the_tests_at_fault(python, run_suite, options):
    if options and not has(python, "xdist"):
        pytest.skip("needs pytest-xdist")
    done, failed = run_suite(python, "--gputally", *options)
    assert failed == set(re.findall(r"def (test_\w+_fails)", (TESTS / SUITE).read_text())), done.stdout + done.stderr
    assert (done.returncode, "6 failed, 5 passed" in done.stdout) == (1, True)
    assert f"--> test_suite.py:{line_of(SUITE, '# the leak')} in test_leak_fails" in done.stdout
    assert "it needed 2 MB of device memory; its limit is 1 MB" in done.stdout
    assert f"--> test_suite.py:{line_of(SUITE, 'gomp.acc_malloc(size)')} in " in done.stdout
    assert "'much' is not a size" in done.stdout


def test_a_tidy_suite_passes(python, run_suite):
    done, _ = run_suite(python, "--gputally", "-k", "not fails", "--strict-markers")
    assert (done.returncode, "gputally: 0 errors" in done.stderr) == (0, True), done.stdout + done.stderr


def test_the_plugin_does_nothing_unless_asked(python, run_suite):
    assert run_suite(python, "--strict-markers")[1] == {"test_own_assertion_fails"}


def test_listing_tests_needs_no_gputally(run_suite):
    assert run_suite(PYTHONS[max(PYTHONS)], "--gputally", "--collect-only")[0].returncode == 0


def test_scopes_of_tasks_that_overlap_are_not_judged(python, run, package):
    outcome = run(python, TESTS / SCRIPT, "in_tasks", environment=package)
    assert (outcome.findings, outcome.report["checked"]["scopes"]) == ([], 1)
    assert "overlapped another task's" in outcome.unchecked


def test_the_plugin_takes_suppressions(run_suite, tmp_path):
    (tmp_path / "rules").write_text("leak function=test_leak_fails\n")
    done, _ = run_suite(
        PYTHONS[max(PYTHONS)], "--gputally", "--gputally-options=--suppressions rules", "-k", "a_leak or test_leak"
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_plugin_says_when_the_command_is_missing(run_suite):
    done, _ = run_suite(PYTHONS[max(PYTHONS)], "--gputally", GPUTALLY="/nowhere/gputally")
    assert (done.returncode, "cannot find the gputally command" in done.stderr) == (4, True)


def test_the_notebook_kernel(package, tmp_path):
    python = PYTHONS[max(PYTHONS)]
    if not has(python, "ipykernel"):
        pytest.skip("needs ipykernel")
    environment = os.environ | package | {"JUPYTER_DATA_DIR": str(tmp_path), "IPYTHONDIR": str(tmp_path)}
    subprocess.run([python, "-m", "gputally.kernel"], env=environment, check=True)

    def outputs(kernel, *cells):
        command = [python, TESTS / "scripts/notebook.py", kernel, *cells]
        return json.loads(
            subprocess.run(command, env=environment, capture_output=True, check=True).stdout.splitlines()[-1]
        )

    set_up = "import ctypes\ngomp = ctypes.CDLL('libgomp.so.1')\ngomp.acc_malloc.restype = ctypes.c_void_p"
    leaves = "%%gputally\nx = 1\nblock = gomp.acc_malloc(40_000)"
    tidies = "%%gputally\nimport asyncio\nawait asyncio.sleep(0)\n"
    tidies += "gomp.acc_free(ctypes.c_void_p(gomp.acc_malloc(50_000)))\nprint(x)"
    _, left, tidy, raised = outputs("gputally", set_up, leaves, tidies, "%%gputally\n1 / 0")
    assert re.search(r"40.0 kB of device memory was left behind.*\n.*In\[2\]:3 in <module>\n +3 \| block = ", left)
    assert tidy == "1\ngputally: this cell needed 50 kB of device memory at its peak, and left 0 bytes behind\n"
    assert "division by zero" in raised
    assert "does not run under gputally" in outputs("python3", "%load_ext gputally", leaves)[1]

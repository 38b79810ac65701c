"""What a failed assertion does in the command, in the user's process, and in the tests."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import GPUTALLY, OPENACC, ROOT, TESTS, line_of
from stand_ins import driver

AS_RELEASED = {"GPUTALLY_ABORT_ON_BUG": ""}


def compile_with_base(output, source, *more):
    """These hold the product's own code, so they are not kept between runs as other programs are."""
    sources = [TESTS / source, ROOT / "src/base/invariant.c", *more]
    subprocess.run(["gcc", "-D_GNU_SOURCE", "-pthread", f"-I{ROOT}/src", "-o", output, *sources], check=True)
    return output


def test_the_command_reports_an_internal_error_and_the_tests_abort(tmp_path):
    source = "programs/failed_assertion.c"
    program = compile_with_base(tmp_path / "asserts", source, ROOT / "src/cli/fatal.c", ROOT / "src/base/log.c")
    failure = f"failed_assertion.c:{line_of(source, 'the assertion')}: argc == 1"
    assert subprocess.run([program], capture_output=True, text=True).stdout == "went on\n"

    released = subprocess.run([program, "x"], env=os.environ | AS_RELEASED, capture_output=True, text=True)
    assert (released.returncode, released.stdout) == (125, "")
    assert "internal error" in released.stderr and failure in released.stderr

    tested = subprocess.run([program, "x"], cwd=tmp_path, capture_output=True, text=True)
    assert tested.returncode == -signal.SIGABRT and failure in tested.stderr


@pytest.fixture
def run_with_broken_checker(build, tmp_path):
    """A copy of gputally, whose kernel checker is a stand-in."""
    prefix = Path(GPUTALLY).parent.parent
    shutil.copytree(prefix / "lib/gputally", tmp_path / "lib/gputally")
    shutil.copytree(prefix / "bin", tmp_path / "bin")
    compile_with_base(tmp_path / "lib/gputally/libgputally-kernels.so", "stand_in/broken_checker.c", "-shared", "-fPIC")
    library = driver(build, 12040)
    program = build("programs/driver_then_leak.c", f"{OPENACC} {library} -Wl,-rpath,{library.parent}")

    def run(environment):
        options = ["--kernels", "--log", "log", "--json", "report.json"]
        done = subprocess.run(
            [tmp_path / "bin/gputally", *options, program],
            cwd=tmp_path,
            env=os.environ | {"ACC_DEVICE_TYPE": "host"} | environment,  # libgomp would take the stand-in for a GPU
            capture_output=True,
            text=True,
        )
        return done, json.loads((tmp_path / "report.json").read_text()), (tmp_path / "log").read_text()

    return run


def test_checking_goes_on_while_assertions_hold(run_with_broken_checker):
    done, report, log = run_with_broken_checker(AS_RELEASED)
    assert (done.returncode, done.stdout) == (23, "went on\n")
    assert "leak" in [finding["kind"] for finding in report["findings"]]
    assert "the stand-in passes a call on" in log and "internal error" not in log + done.stderr


def test_the_program_goes_on_unchecked_after_a_failed_assertion(run_with_broken_checker):
    done, report, log = run_with_broken_checker(AS_RELEASED | {"BREAK_CHECKER": "1"})
    assert (done.returncode, done.stdout) == (125, "went on\n")
    assert not report["passed"] and not report["findings"]
    assert "internal error" in done.stderr and 'getenv("BREAK_CHECKER")' in done.stderr
    assert "internal error, so checking stops" in log


def test_a_failed_assertion_ends_the_program_in_the_tests(run_with_broken_checker):
    done, _, _ = run_with_broken_checker({"BREAK_CHECKER": "1"})
    assert (done.returncode, done.stdout) == (128 + signal.SIGABRT, "")
    assert "assertion failed" in done.stderr

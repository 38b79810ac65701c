"""A correct program is killed, or its disk fills. The report is readable, says so, and has no finding.

KILLS is the number of kills of each sort, and KILL_SEED changes their moments.
"""

import contextlib
import json
import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import GPUTALLY, OPENACC

KILLS = int(os.environ.get("KILLS", "20"))


@pytest.fixture
def restless(build):
    plugin = build("programs/plugin.c", f"{OPENACC} -shared -fPIC -DLEAKED_BYTES=100 -DCALLER_FREES", "plugin100.so")
    return lambda rounds: [build("programs/restless.c", f"{OPENACC} -ldl"), str(rounds), plugin]


def assert_honest(report, context):
    assert report["complete"] is False, context
    assert (report["verdict"], report["passed"]) == ("unchecked", False), context
    assert report["unchecked"], context
    assert [finding for finding in report["findings"] if finding["severity"] != "note"] == [], context


def test_left_alone_it_is_clean(run, restless):
    outcome = run(*restless(3))
    assert (outcome.status, outcome.findings, outcome.report["complete"]) == (0, [], True)


def interrupted(restless, folder, kill):
    """Each run's exit status and moment. These are spread evenly over the orders of magnitude, from before the exec."""
    moments = random.Random(os.environ.get("KILL_SEED", "1"))
    for number in range(KILLS):
        shutil.rmtree(folder / "kept", ignore_errors=True)
        (folder / "live.json").unlink(missing_ok=True)
        summarised = ["--max-size", "20k"] if number % 4 == 3 else []
        command = [GPUTALLY, "-o", "kept", "--json", "live.json", *summarised, *restless(10**9)]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, start_new_session=True) as tool:
            children = Path(f"/proc/{tool.pid}/task/{tool.pid}/children")
            while not (started := children.read_text().split()):
                assert tool.poll() is None, tool.stderr.read()
            moment = 10 ** moments.uniform(-3.5, -0.5)
            time.sleep(moment)
            kill(tool.pid, int(started[0]))
            errors = tool.communicate()[1].decode()
        yield tool.returncode, f"run {number}, killed after {moment:.4f} s\n{errors}"


def test_program_is_killed(restless, report, tmp_path):
    allocations = 0
    for status, context in interrupted(restless, tmp_path, lambda tool, program: os.kill(program, signal.SIGKILL)):
        assert status == 128 + signal.SIGKILL, context
        live, kept = json.loads((tmp_path / "live.json").read_text()), report("kept").report
        assert_honest(live, context)
        assert_honest(kept, context)
        assert kept["checked"] == live["checked"], context
        allocations += live["checked"]["allocations"]
    assert allocations > 100


def kill_all(tool, program):
    os.killpg(tool, signal.SIGKILL)
    with contextlib.suppress(OSError):
        while "Z" not in Path(f"/proc/{program}/stat").read_text().rpartition(")")[2]:
            time.sleep(0.001)


def test_gputally_is_killed_with_it(restless, report, tmp_path):
    allocations = 0
    for _, context in interrupted(restless, tmp_path, kill_all):
        outcome = report("kept")
        if "holds no recording" in outcome.errors:
            assert (outcome.status, list(tmp_path.glob("kept/*/*.spool"))) == (125, []), context
            continue
        assert_honest(outcome.report, context + outcome.errors)
        allocations += outcome.report["checked"]["allocations"]
    assert allocations > 100


# The shell hides how the program ended. It prints the number of the process to be killed.
VICTIM = 'sh -c \'echo $$ >&2; exec "$@"\' - "$1" "$2" "$3"'
HIDING_PLACES = {
    "in a child": f"{VICTIM}; true",
    "behind a pipe": f"{VICTIM} | cat",
    "as one rank": f'export WORLD_SIZE=3; for r in 0 2; do RANK=$r "$1" 1 "$3" & done; RANK=1 {VICTIM}; wait',
}


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_a_death_that_the_shell_hides_is_no_pass(restless, tmp_path, place):
    moments = random.Random(os.environ.get("KILL_SEED", "1"))
    command = [GPUTALLY, "sh", "-c", HIDING_PLACES[place], "-"]
    for _ in range(KILLS // 2):
        with subprocess.Popen([*command, *restless(10**9)], stderr=subprocess.PIPE, stdout=subprocess.DEVNULL) as tool:
            victim = int(tool.stderr.readline())
            time.sleep(10 ** moments.uniform(-3.5, -0.7))
            os.kill(victim, signal.SIGKILL)
            errors = tool.communicate(timeout=120)[1].decode()
        assert tool.returncode == 24, errors
        whole = subprocess.run([*command, *restless(1)], capture_output=True, text=True, timeout=120)
        assert whole.returncode == 0, whole.stderr


def test_job_is_killed_between_two_programs(run, report, restless):
    run("-o", "kept", "sh", "-c", '"$@"; kill -KILL 0', "-", *restless(1), start_new_session=True)
    assert_honest(report("kept").report, "")


def on_small_disk(folder, size, *command):
    """Runs it with a disk of that size at folder/disk, which is then copied to folder/copy."""
    script = f'mount -t tmpfs -o size={size} none disk && "$@"; status=$?; cp -R disk copy; exit $status'
    (folder / "disk").mkdir(exist_ok=True)
    shutil.rmtree(folder / "copy", ignore_errors=True)
    return subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, "-", *command], cwd=folder, capture_output=True, text=True
    )


@pytest.fixture
def small_disk(tmp_path):
    if not shutil.which("unshare") or on_small_disk(tmp_path, "4k", "true").returncode:
        pytest.skip("needs a mount namespace")
    return lambda size, *command: on_small_disk(tmp_path, size, GPUTALLY, *command)


def test_disk_is_full_from_the_start(small_disk, restless):
    done = small_disk("8k", "-o", "disk", *restless(1))
    assert (done.returncode, done.stdout) == (125, "")
    assert "cannot record in disk: No space left on device" in done.stderr


@pytest.mark.parametrize("options", [[], ["--max-size", "20k"]], ids=["whole", "summarised"])
def test_disk_fills(small_disk, restless, report, tmp_path, options):
    """The sizes run from too small for a spool's header to enough for a few segments."""
    for size in random.Random(os.environ.get("KILL_SEED", "1")).sample(range(60, 700, 4), min(KILLS // 4, 160)):
        done = small_disk(f"{size}k", "-o", "disk", "--json", "live.json", *options, *restless(8))
        context = f"{size} kB\n{done.stderr}"
        assert (done.returncode, done.stdout) == (125, "done\n"), context
        assert "the disk is full" in done.stderr, context
        assert_honest(json.loads((tmp_path / "live.json").read_text()), context)
        outcome = report("copy")
        assert outcome.status == 125, context
        if outcome.report:
            assert_honest(outcome.report, context + outcome.errors)


@pytest.mark.parametrize("option", ["--json", "--html", "--sarif", "--junit", "--markdown", "--trace"])
def test_no_room_for_a_report(run, restless, option):
    outcome = run(option, "/dev/full", *restless(1))
    assert (outcome.status, outcome.output) == (125, "done\n")
    assert "cannot write /dev/full: No space left on device" in outcome.errors

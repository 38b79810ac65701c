"""Signals do to gputally what they would do to the program alone."""

import os
import signal
import subprocess
import time

import pytest
from harness import GPUTALLY


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def with_default_signals():
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def start(command, folder, **popen):
    popen = {"preexec_fn": with_default_signals} | popen
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True, start_new_session=True, **popen)


def test_ctrl_c_stops_a_shells_loop(build, tmp_path):
    script = f"for i in 1 2; do {GPUTALLY} {build('programs/life.c')} hold_one; echo on; done"
    with start(["bash", "-c", script], tmp_path, stderr=subprocess.PIPE) as loop:
        assert loop.stdout.readline() == "ready\n"
        os.killpg(loop.pid, signal.SIGINT)
        assert loop.wait(timeout=60) == -signal.SIGINT
        output, errors = loop.communicate()
    assert (output, "[stale-mapping]" in errors) == ("", True)


@pytest.fixture
def stuck_analysis(build, tmp_path):
    """Starts a run whose program has ended, and whose analysis waits for a reader of its report."""
    os.mkfifo(tmp_path / "report")

    def begin(**popen):
        command = [GPUTALLY, "--json", "report", build("programs/life.c"), "clean"]
        tool = start(command, tmp_path, stderr=subprocess.PIPE, **popen)
        while "gputally: 0 errors" not in tool.stderr.readline():
            assert tool.poll() is None
        return tool

    return begin


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGHUP, 129), (signal.SIGINT, -2)])
def test_a_signal_ends_the_analysis(stuck_analysis, number, status):
    with stuck_analysis() as tool:
        tool.send_signal(number)
        assert tool.wait(timeout=60) == status
        assert f"the analysis did not finish: {signal.strsignal(number)}" in tool.stderr.read()


def test_under_nohup_a_hang_up_does_not(stuck_analysis, tmp_path):
    with stuck_analysis(preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)) as tool:
        tool.send_signal(signal.SIGHUP)
        with pytest.raises(subprocess.TimeoutExpired):
            tool.wait(timeout=1.5)
        assert '"clean"' in (tmp_path / "report").read_text()
        assert tool.wait(timeout=60) == 0


def test_a_group_kill_leaves_no_temporary_folder(build, tmp_path):
    temporary = tmp_path / "tmp"
    temporary.mkdir()
    command = [GPUTALLY, "--trace", "tmp/trace.json", build("programs/life.c"), "hold_one"]
    with start(command, tmp_path, env=os.environ | {"TMPDIR": str(temporary)}) as tool:
        assert tool.stdout.readline() == "ready\n"
        assert list(temporary.iterdir())
        os.killpg(tool.pid, signal.SIGKILL)
    wait_until(lambda: not list(temporary.iterdir()))

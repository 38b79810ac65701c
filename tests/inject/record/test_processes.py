"""Threads, children, crashes and full disks; and what the program must not notice."""

import os
import pty
import random
import resource
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from harness import GPUTALLY, OPENACC


@pytest.fixture
def life(build):
    return build("programs/life.c")


def start(*arguments, **popen):
    child = subprocess.Popen([GPUTALLY, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **popen)
    assert child.stdout.readline() == "ready\n"
    return child


def notes(outcome):
    return [finding["kind"] for finding in outcome.report["findings"] if finding["severity"] == "note"]


@pytest.mark.parametrize(
    ("way", "status", "count"),
    [
        ("leak", 23, 1),
        ("fail", 7, 1),
        ("exec", 23, 3),
        ("hard_exit", 23, 1),
        ("close_all", 23, 1),
        ("late_child", 23, 1),
    ],
)
def test_leak_is_found_however_the_process_ends(run, life, way, status, count):
    outcome = run(life, way)
    assert (outcome.status, outcome.report["complete"]) == (status, True)
    assert [(finding["kind"], finding["count"]) for finding in outcome.findings] == [("leak", count)]


def test_children_of_a_shell_add_up(run, life):
    outcome = run("sh", "-c", f"{life} leak | {life} leak; {life} clean")
    assert [finding["count"] for finding in outcome.findings] == [2]
    assert "in 3 processes" in outcome.errors


def test_crash_loses_nothing_and_invents_nothing(run, life):
    outcome = run(life, "crash")
    assert (outcome.status, outcome.report["complete"]) == (128 + signal.SIGSEGV, False)
    assert (outcome.kinds, notes(outcome)) == (["stale-mapping"], ["still-held"])
    assert outcome.report["checked"]["allocations"] == 20001


def test_killed_child_has_no_leak(run, life):
    outcome = run(life, "killed_child")
    assert (outcome.status, outcome.report["complete"], notes(outcome)) == (24, False, ["still-held"])


def test_child_may_release_what_it_inherited(run, life):
    outcome = run(life, "child_frees_parents")
    assert (outcome.status, outcome.findings) == (0, [])
    assert "forked child" in outcome.unchecked


def test_fork_among_busy_threads(run, life):
    assert [(leak["kind"], leak["count"]) for leak in run(life, "fork_among_threads").findings] == [("leak", 30)]


def test_many_threads_with_small_stacks(run, life):
    outcome = run(life, "many_small_threads")
    assert (outcome.status, outcome.report["checked"]["allocations"]) == (0, 6000)


def test_finding_survives_a_kill(life, report, tmp_path):
    moments = random.Random(1)
    for number in range(5):
        tool = start("-o", tmp_path / str(number), "sh", "-c", f"echo $$ > {tmp_path}/pid; exec {life} busy")
        time.sleep(moments.random() * 0.03)
        os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
        tool.communicate()
        outcome = report(str(number))
        assert (tool.returncode, outcome.kinds, outcome.report["complete"]) == (137, ["stale-mapping"], False)


def test_recording_outlives_the_whole_job(life, report, tmp_path):
    tool = start("-o", tmp_path / "kept", life, "hold", start_new_session=True)
    time.sleep(0.2)
    running = report("kept")
    os.killpg(tool.pid, signal.SIGKILL)
    tool.communicate()
    assert "still running" in running.unchecked
    for outcome in (running, report("kept")):
        assert (outcome.kinds, outcome.report["complete"]) == (["stale-mapping"], False)
        assert outcome.report["checked"]["allocations"] == 20001
        assert outcome.findings[0]["location"]["function"] == "stale"


def test_program_outlives_the_analysis(life, tmp_path):
    tool = start("sh", "-c", f"echo ready; read x; {life} clean 3000000", stdin=subprocess.PIPE)
    children = Path(f"/proc/{tool.pid}/task/{tool.pid}/children")
    while len(children.read_text().split()) < 3:  # the janitor, the program and the analyst
        time.sleep(0.01)
    os.kill(int(children.read_text().split()[2]), signal.SIGKILL)
    output, errors = tool.communicate("\n")
    assert (tool.returncode, output) == (125, "done\n")
    assert "the analysis did not finish" in errors


def files_up_to(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_no_room_at_all_is_refused_before_the_program_starts(run, life):
    outcome = run(life, "lost_release", preexec_fn=files_up_to(1000))
    assert (outcome.status, outcome.output) == (125, "")
    assert "File too large; set TMPDIR to another folder" in outcome.errors


@pytest.mark.parametrize("limit", [100_000, 400_000], ids=["for a spool's first segment", "for its second"])
def test_no_room_stops_the_recording_and_not_the_program(run, life, limit):
    outcome = run(life, "lost_release", preexec_fn=files_up_to(limit))
    assert (outcome.status, outcome.output, outcome.findings) == (125, "done\n", [])
    assert (outcome.report["verdict"], outcome.report["complete"]) == ("unchecked", False)
    assert "limit on file size" in outcome.unchecked


def test_streams_descriptors_and_signal_state_are_the_programs_own(run):
    script = "cat; echo problem >&2; ls /proc/self/fd; grep -E '^Sig(Blk|Ign|Cgt)' /proc/self/status; ulimit -n"

    def inherit():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    alone = subprocess.run(["bash", "-c", script], input="in\n", capture_output=True, text=True, preexec_fn=inherit)
    outcome = run("bash", "-c", script, input="in\n", preexec_fn=inherit)
    assert outcome.output == alone.stdout
    assert outcome.errors.startswith(alone.stderr)


def test_signal_to_gputally_reaches_the_program(life):
    tool = start(life, "hold")
    tool.terminate()
    assert "[stale-mapping]" in tool.communicate()[1]
    assert tool.returncode == 128 + signal.SIGTERM


def on_terminal(life, **environment):
    pid, terminal = pty.fork()
    if not pid:
        os.execve(GPUTALLY, [GPUTALLY, life, "count_interrupts"], os.environ | {"TERM": "xterm"} | environment)
    screen = b""
    while b"ready" not in screen:
        screen += os.read(terminal, 4096)
    os.write(terminal, b"\x03")
    while b"1 process" not in screen:
        screen += os.read(terminal, 4096)
    assert os.waitpid(pid, 0)[1] == 0
    os.close(terminal)
    return screen.decode()


def test_terminal_is_the_programs_and_gets_colour(life):
    screen = on_terminal(life, NO_COLOR="")
    assert "terminal 1" in screen
    assert "interrupts 1" in screen
    assert "\033[" in screen
    assert "\033[" not in on_terminal(life, NO_COLOR="1")


def test_nothing_is_left_behind(run, life, tmp_path):
    (tmp_path / "scratch").mkdir()
    assert run(life, "leak", environment={"TMPDIR": str(tmp_path / "scratch")}).status == 23
    assert not list((tmp_path / "scratch").iterdir())


@pytest.mark.parametrize("way", ["cancelled", "loader_error"])
def test_thread_state_is_untouched(run, life, way):
    assert run(life, way).output == subprocess.check_output([life, way], text=True)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_signal_arrives_once(life, send):
    tool = subprocess.Popen([GPUTALLY, life, "count_interrupts"], stdout=subprocess.PIPE, start_new_session=True)
    while tool.stdout.readline() != b"ready\n":
        pass
    while len(Path(f"/proc/{tool.pid}/task/{tool.pid}/children").read_text().split()) < 4:
        time.sleep(0.01)
    send(tool.pid, signal.SIGINT)
    assert tool.communicate()[0] == b"interrupts 1\n"


def test_closed_output_reaches_its_reader(life):
    tool = start(life, "closes_output")
    assert select.select([tool.stdout], [], [], 60)[0]
    assert tool.stdout.read() == ""
    tool.terminate()
    assert tool.wait() == 128 + signal.SIGTERM


def test_children_in_the_background(run, life):
    assert run("sh", "-c", f"{life} clean; (sleep 0.3; {life} leak) &").kinds == ["leak"]
    helper = run("sh", "-c", f"{life} clean; sleep 4 >&- 2>&- &")
    assert (helper.status, "left running" in helper.unchecked) == (0, True)


def test_a_gpu_program_that_has_not_begun_its_work_is_no_pass(run, life, tmp_path):
    try:
        outcome = run("sh", "-c", f"{life} clean; {life} idle >&- 2>&- & echo $! >pid")
    finally:
        os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
    assert (outcome.status, "life: it has GPU code, and was still running" in outcome.unchecked) == (24, True)


@pytest.mark.parametrize("way", ["exec", "spawn"])
def test_a_child_that_is_slow_to_load(build, run, life, way):
    library = build("programs/slow_to_load.c", "gcc -shared -fPIC", "libslow.so")
    slow = build("programs/life.c", f"{OPENACC} -Wl,--no-as-needed {library}")
    spawn = f"import os; os.posix_spawn('{slow}', ['life', 'leak'], os.environ)"
    command = ["sh", "-c", f"{slow} leak &"] if way == "exec" else [sys.executable, "-c", spawn]
    assert run(*command).kinds == ["leak"]


def test_a_child_that_cannot_load_is_not_awaited(build, run, life):
    library = build("programs/slow_to_load.c", "gcc -shared -fPIC -Wl,-soname,libnowhere.so", "libslow.so")
    broken = build("programs/life.c", f"{OPENACC} -Wl,--no-as-needed {library}")
    outcome = run("sh", "-c", f"{life} clean; {broken} leak &")
    assert "libnowhere.so" in outcome.errors and "left running" not in outcome.unchecked


def test_the_last_of_two_preload_lists_counts(run, life):
    assert run(life, "two_preloads").kinds == ["leak"]


def test_the_first_of_two_run_folders_counts(run, life):
    assert run(life, "two_run_folders").kinds == ["leak"]


def test_search_for_a_missing_program_with_a_scrubbed_environment(run, life):
    outcome = run(life, "scrubbed_search", "no-such-program")
    assert (outcome.status, outcome.unchecked) == (0, "")


@pytest.mark.parametrize("path", ["", "/nowhere:", "{folder}/" + "./" * 300], ids=["empty", "ends empty", "long"])
def test_static_program_found_through_an_odd_path(build, run, tmp_path, path):
    shutil.copy(build("programs/life.c", f"{OPENACC} -static"), tmp_path / "still")
    assert "still: it is linked statically" in run("env", f"PATH={path.format(folder=tmp_path)}", "still").unchecked

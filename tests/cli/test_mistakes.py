"""What gputally says to a command line that is nearly right, and its help."""

import os
import pty
import re
import subprocess

import pytest
from harness import GPUTALLY
from stand_ins import driver, machine
from validation import write_files

COMMANDS = ["run", "report", "diff", "doctor", "flags", "validate", "explain"]


def said(folder, *arguments):
    return subprocess.run([GPUTALLY, *arguments], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("arguments", "status", "advice"),
    [
        ("--kernals true", 125, "unknown option --kernals; did you mean --kernels?"),
        ("--kernel true", 125, "did you mean --kernels?"),
        ("--jsno=x.json true", 125, "unknown option --jsno; did you mean --json?"),
        ("--fail_on error true", 125, "did you mean --fail-on?"),
        ("--quiet -kernels true", 125, "unknown option -kernels; did you mean --kernels?"),
        ("report kept -show-notes", 125, "did you mean --show-notes?"),
        ("--no-kernel true", 125, "did you mean --no-kernels?"),
        ("--frobnicate true", 125, "gputally help run lists them"),
        ("--fail-on erorr true", 125, "did you mean error?"),
        ("--format json true", 125, "it takes text, gcc, github"),
        ("reprot kept", 127, "did you mean gputally report?"),
        ("docter", 127, "did you mean gputally doctor?"),
        ("version", 127, "did you mean gputally --version?"),
        ("--quiet report kept", 127, "a command comes before the options: gputally report"),
        ("help reprot", 125, "did you mean report?"),
        ("help leak", 125, "gputally explain leak"),
        ("X=1 ./app", 127, "X=... gputally PROGRAM"),
        ("CUDA_HOME=/opt/cuda ./app", 127, "CUDA_HOME=... gputally PROGRAM"),
        ("train.py", 127, "gputally python3 train.py"),
        ("./train.py", 126, "gputally python3 ./train.py"),
        ("./bare.py", 126, "gputally python3 ./bare.py"),
        ("./job.sh", 126, "gputally bash ./job.sh"),
        ("./solver.F90", 126, "build it with gfortran -g"),
        ("./windows", 127, "its #! line ends as on Windows"),
        ("./orphan", 127, "its #! line names /no/such/python,"),
        ("./data", 126, "chmod +x"),
        ("app", 127, "put ./ before"),
        ("./kept", 126, "gputally report FOLDER"),
    ],
)
def test_a_mistake_gets_a_suggestion(tmp_path, arguments, status, advice):
    programs = {
        "app": "#!/bin/sh\ntouch ran\n",
        "bare.py": "touch ran\n",
        "windows": "#!/bin/sh\r\ntouch ran\r\n",
        "orphan": "#! /no/such/python -u\n",
    }
    write_files(tmp_path, programs | dict.fromkeys(["train.py", "job.sh", "solver.F90", "data", "kept/a"], "x\n"))
    for name in programs:
        (tmp_path / name).chmod(0o755)
    done = said(tmp_path, *arguments.split())
    assert (done.returncode, advice in done.stderr) == (status, True), done.stderr
    assert not (tmp_path / "ran").exists()


def test_a_command_in_quotes(tmp_path):
    assert "as separate words" in said(tmp_path, "echo hello").stderr


def test_a_missing_program_gets_no_wild_guess(tmp_path):
    assert said(tmp_path, "simulate").stderr == "gputally: error: cannot run simulate: No such file or directory\n"


@pytest.mark.parametrize(("name", "text"), [("train.py", "#!/bin/sh\necho ran\n"), ("job.sh", "echo ran\n")])
def test_a_script_that_a_shell_would_run_still_runs(tmp_path, name, text):
    write_files(tmp_path, {name: text})
    (tmp_path / name).chmod(0o755)
    assert said(tmp_path, f"./{name}").stdout == "ran\n"


@pytest.mark.parametrize(
    ("arguments", "option"),
    [
        ("echo --kernels", "--kernels"),
        ("echo 3 --fail-on=warning", "--fail-on"),
        ("echo --html out.html", "--html"),
        ("echo --quiet --output x --json", None),
        ("echo --json written.json", None),
        ("-- echo --kernels", None),
        ("echo bin/gputally --kernels", None),
    ],
)
def test_an_option_after_the_program_stays_the_programs(tmp_path, arguments, option):
    (tmp_path / "written.json").touch()
    done = said(tmp_path, *arguments.split())
    assert done.stdout == arguments.partition("echo ")[2] + "\n"
    assert re.findall(r"note: (\S+) came after the program's name", done.stderr) == ([option] if option else [])


def test_help_fits_one_screen_and_leads_to_the_rest(tmp_path):
    overview = said(tmp_path, "--help").stdout
    assert said(tmp_path, "help").stdout == said(tmp_path, "-h").stdout == overview
    assert len(overview.splitlines()) < 24
    assert max(map(len, overview.splitlines())) < 80
    assert all(f"\n  {command} " in overview for command in COMMANDS[1:])
    assert "gputally help options" in overview
    everything = said(tmp_path, "help", "options").stdout
    assert all(f"{option} " in everything for option in re.findall("--[a-z-]+", overview))


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_of_its_own(tmp_path, command):
    text = said(tmp_path, "help", command).stdout
    assert said(tmp_path, command, "--help").stdout == text
    assert command in text.splitlines()[0]
    assert ("--kernels" in text, "--storage" in text) == (command == "run", command == "doctor")


@pytest.mark.parametrize("at_terminal", [True, False])
def test_a_slow_driver_shows_progress_only_at_a_terminal(build, tmp_path, at_terminal):
    slow = {"LD_LIBRARY_PATH": str(driver(build, 12040).parent), "STAND_IN_INIT": "hang", "TERM": "xterm"}
    ours, theirs = pty.openpty() if at_terminal else os.pipe()
    command = [GPUTALLY, "doctor", "--timeout", "2"]
    subprocess.run(command, env=os.environ | machine(tmp_path) | slow, stdout=subprocess.DEVNULL, stderr=theirs)
    os.write(theirs, b".")  # it marks the end, as a terminal passes its output on a little later
    shown = b""
    while not shown.endswith(b"."):
        shown += os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
    if at_terminal:
        assert b"gputally: starting the driver (" in shown
        assert shown.endswith(b"\r\033[K.")
    else:
        assert shown == b"."


def test_a_build_without_offloading_is_told_its_options(run):
    outcome = run("true")
    assert (outcome.status, "-fopenacc" in outcome.errors, "-fopenmp-targets" in outcome.errors) == (24, True, True)

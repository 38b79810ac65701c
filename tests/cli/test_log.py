"""--log FILE: what it says, what it keeps to itself, and that it is guarded like the other outputs."""

import re
import shutil

import pytest
from harness import OPENACC
from stand_ins import driver


@pytest.fixture
def life(build):
    return build("programs/life.c")


def lines_of(log):
    """Each line as its process's number, that process's name, and its text."""
    lines = [re.fullmatch(r"\[(\d+) ([^\]]*)\] (.+)", line) for line in log.read_text().splitlines()]
    assert lines and all(lines), log.read_text()
    return [line.groups() for line in lines]


def test_says_what_each_process_loaded_and_intercepted(run, life, tmp_path):
    outcome = run("--log", "log", "sh", "-c", f'cd /; "{life}" leak; "{life}" clean')
    assert (outcome.status, outcome.kinds) == (23, ["leak"])
    lines = lines_of(tmp_path / "log")
    assert lines[0][1] == "gputally" and "version" in lines[0][2]
    assert ("sh", f"starts {life}") in [(name, text) for _, name, text in lines]
    for start in ("the recorder is loaded", "has loaded /.*libgomp", "intercepts acc_malloc of libgomp"):
        assert len({pid for pid, name, text in lines if name == "life" and re.match(start, text)}) == 2
    assert lines[-1][2] == "the report's status is 23"


def test_says_what_was_looked_up_and_hidden(build, run, tmp_path):
    script = f"import ctypes; d = ctypes.CDLL('{driver(build, 12040)}'); d.cuInit(0); hasattr(d, 'cuMemAllocAsync')"
    run("--log", "log", "--hide-symbol", "cuMemAllocAsync", "python3", "-c", script)
    log = (tmp_path / "log").read_text()
    assert "intercepts cuInit of libcuda.so.1, which the program looked up" in log
    assert "hides cuMemAllocAsync" in log and "reads the frames of Python 3." in log


def test_says_what_was_patched_and_why(build, run, tmp_path):
    program = build("scenarios/acc_routines.c", f"{OPENACC} -fsanitize=address")
    assert run("--log", "log", program, "middle_of_a_block").kinds == ["stale-mapping"]
    assert re.search(
        r"patched the reference to \w+ in .*, to bypass the program's sanitizer", (tmp_path / "log").read_text()
    )


def test_says_what_was_left_out_and_why(build, run, tmp_path):
    program = build("programs/life.c", f"{OPENACC} -static")
    assert run("--log", "log", "sh", "-c", f'"{program}" leak; true').status == 24
    log = (tmp_path / "log").read_text()
    assert f"leaves out {program}: it is linked statically" in log
    assert re.search("not checked: .*life: it is linked statically", log)


def test_holds_no_arguments_or_environment_values(run, life, tmp_path):
    command = f'env -i TOKEN=PRIVATE "{life}" crash PRIVATE; exit 0'
    run("--log", "log", "--show-arguments", "sh", "-c", command, "PRIVATE", environment={"KEY": "PRIVATE"})
    log = (tmp_path / "log").read_text()
    assert "puts back gputally's variables" in log and "not checked: leaks in process" in log
    assert "PRIVATE" not in log


def test_a_name_cannot_forge_a_line(run, life, tmp_path):
    program = shutil.copy(life, tmp_path / "one\ntwo\x1b")
    assert run("--log", "log", program, "clean").status == 0
    assert "one?two?" in [name for _, name, _ in lines_of(tmp_path / "log")]


def test_the_program_has_no_more_descriptors(run):
    listing = ["sh", "-c", "ls /proc/$$/fd; true"]
    assert run("--log", "log", *listing).output == run(*listing).output != ""


def test_the_limit_on_file_size_does_not_end_the_program(run, tmp_path):
    outcome = run("--log", "log", "sh", "-c", "ulimit -f 0; exec /bin/echo survived")
    assert outcome.output == "survived\n"
    assert "echo" not in [name for _, name, _ in lines_of(tmp_path / "log")]


def test_replaces_an_earlier_log_and_keeps_its_permissions(run, life, tmp_path):
    run("--log", "log", life, "clean")
    (tmp_path / "log").chmod(0o600)
    assert run("--log", "log", life, "clean").status == 0
    assert (tmp_path / "log").read_text().count("gputally log:") == 1
    assert (tmp_path / "log").stat().st_mode & 0o777 == 0o600


def test_replaces_another_file_only_by_force(run, life, tmp_path):
    (tmp_path / "log").write_text("[1 gputally] my own notes\n")
    outcome = run("--log", "log", life, "clean")
    assert (outcome.status, outcome.output) == (125, "") and "not an earlier log" in outcome.errors
    assert (tmp_path / "log").read_text() == "[1 gputally] my own notes\n"
    assert run("--log", "log", "--force", life, "clean").status == 0
    assert "my own notes" not in (tmp_path / "log").read_text()


def test_never_replaces_an_input(run, life, tmp_path):
    run("--log", "log", life, "clean")
    earlier = (tmp_path / "log").read_text()
    outcome = run("--log", "log", "--force", "cat", "log")
    assert outcome.status == 125 and "an argument of the program" in outcome.errors
    assert (tmp_path / "log").read_text() == earlier


def test_is_not_a_file_that_the_program_is_to_write(run, tmp_path):
    outcome = run("--log", "new", "touch", "new")
    assert outcome.status == 125 and "an argument of the program" in outcome.errors
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("path", "message"),
    [("-", "a stream"), ("/dev/stderr", "a stream"), ("absent/log", "cannot write"), ("report.json", "both")],
)
def test_refuses_before_the_program_starts(run, life, path, message):
    outcome = run("--log", path, life, "clean")
    assert (outcome.status, outcome.output) == (125, "") and message in outcome.errors


def test_may_lie_in_the_output_folder(run, report, life, tmp_path):
    assert run("-o", "kept", "--log", "kept/log", life, "leak").status == 23
    assert lines_of(tmp_path / "kept/log") and report("kept").kinds == ["leak"]


def test_ranks_add_to_one_log(run, life, tmp_path):
    for rank in "01":
        run("--log", "log", life, "clean", environment={"OMPI_COMM_WORLD_RANK": rank, "OMPI_COMM_WORLD_SIZE": "2"})
    assert len({pid for pid, name, _ in lines_of(tmp_path / "log") if name == "life"}) == 2

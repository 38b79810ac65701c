"""The command line, exit statuses, and kept recordings, whole or damaged."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import GPUTALLY


@pytest.fixture
def routines(build):
    return build("scenarios/acc_routines.c")


@pytest.fixture
def kept(run, routines, tmp_path):
    run("-o", "kept", routines, "run_twice")
    (file,) = (tmp_path / "kept").iterdir()
    return file


@pytest.mark.parametrize(
    ("options", "case", "status"),
    [
        ("", "never_deleted", 0),
        ("--fail-on warning", "never_deleted", 23),
        ("--fail-on leak", "never_deleted", 23),
        ("--fail-on leak", "static_table_kept", 0),
        ("--fail-on=bad-release,leak", "run_twice", 0),
        ("--fail-on stale-mapping,leak", "run_twice", 23),
        ("--fail-on never", "run_twice", 0),
    ],
)
def test_fail_on(run, routines, options, case, status):
    assert run(*options.split(), routines, case).status == status


def test_nothing_seen_is_never_clean(run):
    for options, status in (([], 24), (["--allow-unchecked"], 0), (["--fail-on", "never"], 24)):
        outcome = run(*options, "true")
        assert (outcome.status, outcome.report["verdict"]) == (status, "unchecked")
    assert run("false").status == 1


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 125, "no program"),
        ("--frobnicate true", 125, "unknown option --frobnicate"),
        ("--allow true", 125, "unknown option --allow"),
        ("-x true", 125, "unknown option -x"),
        ("--json", 125, "--json needs a value"),
        ("--fail-on leaks true", 125, "does not know 'leaks'"),
        ("--api-errors some true", 125, "driver or all"),
        ("--json nowhere/out.json touch ran", 125, "cannot write nowhere/out.json"),
        ("--json /dev/full true", 125, "No space left"),
        ("--suppressions nothing.supp touch ran", 125, "cannot read nothing.supp"),
        ("-o /dev/null/kept touch ran", 125, "cannot record in /dev/null/kept"),
        ("./nothing", 127, "No such file"),
        ("/etc/passwd", 126, "Permission denied"),
        ("report", 125, "no recording"),
        ("report .", 125, "holds no recording"),
        ("report /etc/passwd", 125, "is not a gputally recording"),
    ],
)
def test_bad_input_names_its_cause(tmp_path, arguments, status, message):
    done = subprocess.run([GPUTALLY, *arguments.split()], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr
    assert not list(tmp_path.iterdir())


def test_options_after_the_program_are_its_own(run):
    assert run("echo", "--json", "-o").output == "--json -o\n"


def test_json_on_standard_output(kept):
    done = subprocess.run([GPUTALLY, "report", kept, "--json", "-"], capture_output=True)
    assert (done.returncode, json.loads(done.stdout)["schema"]) == (23, 1)


def test_report_equals_run_after_the_program_is_gone(run, report, routines, tmp_path):
    program = shutil.copy(routines, tmp_path)
    first = run("-o", "a/b", program, "two_faults_through_one_wrapper")
    Path(program).unlink()
    again = report("a/b")
    assert (again.status, again.report, again.output) == (23, first.report, first.errors)


def test_runs_may_share_a_folder(run, report, routines):
    assert [run("-o", "kept", routines, "run_twice").findings[0]["count"] for _ in range(2)] == [2, 2]
    assert report("kept").findings[0]["count"] == 4


def test_cut_or_damaged_recording_is_never_clean(kept, report):
    whole = kept.read_bytes()
    for at in range(16, len(whole), 97):
        for content in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]):
            kept.write_bytes(content)
            outcome = report("kept")
            assert outcome.status in (23, 125), outcome.errors
            assert set(outcome.kinds) <= {"stale-mapping"}
            assert outcome.status == 23 or not outcome.report["complete"]


@pytest.mark.parametrize(
    ("content", "message"), [(b"", "is empty"), (b"GPUTALLY\x63\0\0\0\0\0\0\0", "format version 99")]
)
def test_unreadable_file_does_not_hide_the_others(kept, report, content, message):
    (kept.parent / "other.gtr").write_bytes(content)
    outcome = report("kept")
    assert (outcome.kinds, outcome.report["complete"]) == (["stale-mapping"], False)
    assert message in outcome.errors


def test_runs_from_a_folder_with_a_space(routines, tmp_path):
    for part in ("bin", "lib"):
        shutil.copytree(Path(GPUTALLY).parent.parent / part, tmp_path / "my tools" / part)
    assert subprocess.run([tmp_path / "my tools/bin/gputally", routines, "run_twice"]).returncode == 23

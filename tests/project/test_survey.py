"""scripts/survey, on shell scripts and a real leak. compute-sanitizer is a stand-in, so none of this needs a GPU."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from harness import GPUTALLY, ROOT
from validation import write_files

# It copies the file `sanitizer.log` of the working folder, if there is one, as its report.
SANITIZER = """#!/bin/sh
cat sanitizer.log 2>/dev/null > "$2" || echo '========= ERROR SUMMARY: 0 errors' > "$2"
shift 4
exec "$@"
"""
IF_CHECKED = '[ -n "$GPUTALLY_RUN" ] &&'
COUNT_RUNS = "echo >> ../../count;"


def survey(folder, scripts, *options):
    """Gives the status, the text, and the rows by name."""
    files = {f"programs/{name}/main": f"#!/bin/sh\n{body}\n" for name, body in scripts.items()}
    files["sanitizer"] = SANITIZER
    write_files(folder, files)
    for name in files:
        (folder / name).chmod(0o755)
    tools = ["--gputally", GPUTALLY, "--compute-sanitizer", folder / "sanitizer", "--results", folder / "results"]
    command = [sys.executable, "-m", "scripts.survey", folder / "programs", *tools, *options]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.returncode == 2:
        return 2, done.stderr, {}
    rows = json.loads((folder / "results/survey.json").read_text())["programs"]
    return done.returncode, done.stdout, {row["name"].removesuffix("/main"): row for row in rows}


def checked_or_not(checked, native):
    return f'{IF_CHECKED} echo "{checked}" || echo "{native}"'


OUTCOMES = {
    "same": ("echo 42", "same"),
    "unit": (checked_or_not("took 12.5 (ms), sum 7", "took  1.5 (ms), sum 7"), "same but times"),
    "word": (checked_or_not("Kernel time: 9e-3", "Kernel time: 0.1"), "same but times"),
    "result_beside_time": (checked_or_not("time: 2 ms, sum 8", "time: 1 ms, sum 7"), "DIFFERS"),
    "count_is_no_time": (checked_or_not("8 samples", "7 samples"), "DIFFERS"),
    "varying": ("echo process $$, sum 7", "varies natively"),
    "result_beside_varying": (checked_or_not("process $$, sum 8", "process $$, sum 7"), "DIFFERS"),
    "extra_line": (f"echo $$; {IF_CHECKED} echo FAIL; true", "DIFFERS"),
    "stderr": (f"{IF_CHECKED} echo oops >&2; true", "DIFFERS"),
    "same_file": ("echo 7 >> out", "same"),
    "other_file": (f"({checked_or_not(8, 7)}) > out", "DIFFERS"),
    "crash": (f"{IF_CHECKED} kill -SEGV $$; true", "FAILED"),
    "hang": (f"{IF_CHECKED} sleep 600; true", "TIMED OUT"),
}


def test_each_way_in_which_a_run_can_differ(tmp_path):
    scripts = {name: script for name, (script, _) in OUTCOMES.items()}
    status, text, rows = survey(tmp_path, scripts, "--timeout=4", "--jobs=2")
    outcomes = {name: row["cells"]["gputally --kernels"]["outcome"] for name, row in rows.items()}
    assert outcomes == {name: outcome for name, (_, outcome) in OUTCOMES.items()}
    assert status == 1
    assert "gputally --kernels: +time: TIME ms, sum 8" in text
    assert "memcheck: 10 same, 3 varies natively" in text


def test_a_program_that_fails_natively_does_not_count(tmp_path):
    status, _, rows = survey(tmp_path, {"bad": "exit 3", "good": "true"})
    assert (status, rows["bad"]["native"], rows["bad"]["cells"]) == (0, "status 3", {})
    assert survey(tmp_path, {}, "--only=bad*")[0] == 1


def test_runs_are_reused_until_the_program_changes(tmp_path):
    def runs_after(script, *options):
        status, text, _ = survey(tmp_path, {"a": COUNT_RUNS + script}, *options)
        return status, len((tmp_path / "count").read_text()), "* from an earlier survey" in text

    assert runs_after("true") == (0, 3, False)
    assert runs_after("true", "--check=--kernels", "--check=--show-notes") == (0, 4, True)
    assert runs_after("true", "--sanitizer=initcheck", "--stop-after=0") == (1, 4, True)
    assert runs_after("true", "--fresh", "--repeat=2", "--check=none") == (0, 8, False)
    assert runs_after("true; true") == (0, 11, False)


def test_the_list_gives_arguments_folders_and_times(tmp_path):
    listing = """\ufeff[first]\r
command = "../a/main 'x y'"\r
folder = "data"\r
times = 'ticks \\d+'\r
"""
    write_files(tmp_path, {"programs/survey.toml": listing, "programs/data/x y": ""})
    _, _, rows = survey(tmp_path, {"a": 'cat "$1" && echo ticks $$'})
    assert rows["first"]["cells"]["memcheck"]["outcome"] == "same but times"


@pytest.mark.parametrize(
    ("listing", "message"),
    [
        ("[a", "survey.toml: "),
        ("[a]\nargs = '1'", "[a] has the unknown key args"),
        ("[a]\ncommand = ['./main']", "[a] must be a table of strings"),
        ("[a]\ncommand = './other'", "other is not an executable file"),
        ("", "holds no programs"),
    ],
)
def test_a_bad_list_is_refused(tmp_path, listing, message):
    write_files(tmp_path, {"programs/survey.toml": listing})
    status, text, _ = survey(tmp_path, {"a": "true"})
    assert status == 2
    assert message in text


def test_a_seed_picks_and_splits(tmp_path):
    def names(*options):
        scripts = dict.fromkeys("abcdefgh", "true")
        return list(survey(tmp_path, scripts, "--check=none", "--sanitizer=none", "--pick=5", *options)[2])

    picked = names("--seed=1")
    assert len(picked) == 5
    assert picked != names("--seed=2")
    assert (names("--seed=1", "--part=1/2"), names("--seed=1", "--part=2/2")) == (picked[::2], picked[1::2])


MEMCHECK_LOG = """========= COMPUTE-SANITIZER
========= Invalid __global__ read of size 4 bytes
=========     at sum(float *)+0x70 in a.cu:5
=========     by thread (0,0,0) in block (0,0,0)
========= 
========= Invalid __global__ read of size 4 bytes
=========     at sum(float *)+0x70 in a.cu:5
=========     by thread (1,0,0) in block (0,0,0)
========= 
========= ERROR SUMMARY: 2 errors
"""  # noqa: W291


def test_the_errors_of_each_tool_are_listed(tmp_path):
    source = tmp_path / "leak.c"
    source.write_text("#include <openacc.h>\nint main(void) {\n  for (int i = 0; i < 2; i++) acc_malloc(8);\n}\n")
    subprocess.run(["gcc", "-g", "-fopenacc", "-foffload=disable", source, "-o", tmp_path / "leak"], check=True)
    logs = {"programs/faulty/sanitizer.log": MEMCHECK_LOG, "programs/cut/sanitizer.log": MEMCHECK_LOG[:99]}
    write_files(tmp_path, logs)
    status, _, rows = survey(tmp_path, {"faulty": "exec ../../leak", "cut": "true"}, "--check=")

    def found(name, label):
        report = rows[name]["cells"][label]["report"]
        return report["verdict"], [(error["kind"], Path(error["location"]).name) for error in report["errors"]]

    assert status == 0
    assert found("faulty", "gputally") == ("errors", [("leak", "leak.c:3")])
    assert found("faulty", "memcheck") == ("errors", [("Invalid __global__ read", "a.cu:5")])
    assert found("cut", "memcheck") == ("no report", [])

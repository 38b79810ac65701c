"""A pass means that it was checked, and every command and format says the same."""

import json
import os
import sys
from xml.etree import ElementTree

import pytest
from harness import OPENACC, gputally
from validation import validate

APP = "programs/one_mapping.c"
FORMATS = ["--junit", "r.xml", "--sarif", "r.sarif", "--markdown", "r.md"]


@pytest.fixture
def app(build, tmp_path):
    (tmp_path / "app").symlink_to(build(APP))


def passes_by_format(folder):
    junit = ElementTree.parse(folder / "r.xml").getroot()[0].attrib
    sarif = json.loads((folder / "r.sarif").read_text())["runs"][0]
    return {
        "json": json.loads((folder / "report.json").read_text())["passed"],
        "junit": junit["failures"] == junit["errors"] == "0",
        "sarif": sarif["invocations"][0]["executionSuccessful"] and not sarif["results"],
        "markdown": (folder / "r.md").read_text().startswith("### gputally: no errors\n"),
    }


SHORT_RUNS = {
    "no activity": ("no-activity", [], "true"),
    "killed behind a pipe": ("cut-short", [], "./app killed | cat"),
    "killed after another passed": ("cut-short", [], "./app; ./app killed; true"),
    "no launch looked into": ("kernels", ["--kernels"], "./app"),
    "a pool that is not there": ("check", ["--pool", "take,give"], "./app"),
    "steps that never come": ("check", ["--step", "frame"], "./app"),
    "a symbol that nobody asks for": ("check", ["--hide-symbol", "cuNothing"], "./app"),
    "ranks missing": ("ranks", [], "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=8 ./app"),
}


@pytest.mark.parametrize("name", SHORT_RUNS)
def test_a_run_that_falls_short_passes_nowhere(app, run, report, tmp_path, name):
    shortfall, options, script = SHORT_RUNS[name]
    assert run("-o", "whole", "./app").status == 0
    for outcome in (
        lambda: run("-o", "rec", *FORMATS, *options, "sh", "-c", script),
        lambda: report(*FORMATS, "rec"),
        lambda: report(*FORMATS, "--baseline", "whole", "rec"),
    ):
        done = outcome()
        assert (done.status, done.report["verdict"], done.report["shortfalls"]) == (24, "unchecked", [shortfall])
        assert not any(passes_by_format(tmp_path).values())
    assert gputally("diff", "whole", "rec", folder=tmp_path).status == 24
    assert gputally("diff", "--allow-unchecked", "whole", "rec", folder=tmp_path).status == 0
    allowed = report("--allow-unchecked", *FORMATS, "rec")
    assert (allowed.status, allowed.report["verdict"], passes_by_format(tmp_path)["junit"]) == (0, "unchecked", True)


@pytest.mark.parametrize("script", ["./app", "/sbin/ldconfig -p; ./app", "./app; sh -c 'kill -KILL $$'; true"])
def test_a_whole_run_passes_everywhere(app, run, tmp_path, script):
    outcome = run(*FORMATS, "sh", "-c", script)
    assert (outcome.status, outcome.report["verdict"], outcome.report["shortfalls"]) == (0, "clean", [])
    assert all(passes_by_format(tmp_path).values())


def test_a_program_that_failed_shows_in_every_format(app, run, report, tmp_path):
    outcome = run("-o", "rec", *FORMATS, "./app", "fails")
    assert (outcome.status, outcome.report["program_failure"]) == (3, "./app exited with status 3")
    assert not any(passes_by_format(tmp_path).values())
    assert "The program failed: ./app exited with status 3." in report("rec").output


def test_a_child_may_fail(app, run):
    outcome = run("sh", "-c", "! ./app fails")
    assert (outcome.status, outcome.report["program_failure"]) == (0, None)


def test_errors_that_do_not_count_hide_no_shortfall(app, run):
    script = ["sh", "-c", "./app stale-then-killed; true"]
    outcome = run("-o", "known", *script)
    assert (outcome.status, outcome.report["verdict"]) == (23, "errors")
    for options in (["--fail-on", "never"], ["--baseline", "known"]):
        outcome = run(*options, *script)
        assert (outcome.status, outcome.report["verdict"]) == (24, "unchecked")


def test_failing_on_a_kind_that_was_not_looked_for(app, run):
    outcome = run("--fail-on", "error,uninitialized-read", "./app")
    assert (outcome.status, outcome.unchecked) == (
        24,
        "--fail-on uninitialized-read: only a run with --kernels looks for that",
    )


GONE = {
    "mended": ("fixed", 0, [], "./other; ./app"),
    "suppressed": ("suppressed", 0, ["--suppressions", "rules"], "./other; ./app stale"),
    "cut short": ("unseen", 24, [], "./other; ./app killed; true"),
    "failed early": ("unseen", 24, [], "./other; ./app fails"),
    "failed behind a pipe": ("unseen", 0, [], "./other; ./app fails | cat"),
    "not run": ("unseen", 0, [], "./other"),
}


@pytest.mark.parametrize("name", GONE)
def test_a_finding_is_fixed_only_if_it_could_have_been_seen(build, run, tmp_path, name):
    change, status, options, script = GONE[name]
    for program in ("app", "other"):
        os.link(build(APP, name=program), tmp_path / program)
    (tmp_path / "rules").write_text("stale-mapping file=one_mapping.c\n")
    for side, arguments in (("old", ["sh", "-c", "./other; ./app stale"]), ("new", [*options, "sh", "-c", script])):
        run(*arguments)
        (tmp_path / "report.json").rename(tmp_path / f"{side}.json")
    outcome = gputally("diff", "old.json", "new.json", folder=tmp_path)
    assert (outcome.status, [entry["change"] for entry in outcome.report["changes"]]) == (status, [change])
    assert outcome.output.startswith(f"{change} error: ")


def test_a_finding_in_a_script_that_no_longer_runs_is_not_fixed(run, tmp_path):
    start = "import ctypes; gomp = ctypes.CDLL('libgomp.so.1'); gomp.acc_malloc.restype = ctypes.c_void_p\n"
    (tmp_path / "a.py").write_text(start + "for _ in 1, 2: gomp.acc_malloc(8)\n")
    (tmp_path / "b.py").write_text(start + "gomp.acc_free(ctypes.c_void_p(gomp.acc_malloc(8)))\n")
    for script in ("a", "b"):
        run("-o", script, sys.executable, f"{script}.py")
    (entry,) = gputally("diff", "a", "b", folder=tmp_path).report["changes"]
    assert (entry["change"], entry["why"]) == ("unseen", "the new run did not run a.py")


@pytest.mark.parametrize(("program", "status"), [("./solver", 24), ("/sbin/ldconfig", 0)])
def test_a_report_of_the_first_release_that_lists_an_unfollowed_program(tmp_path, program, status):
    entry = {"what": program, "why": "it is linked statically, so the recorder cannot be loaded into it"}
    stored = {"schema": 1, "verdict": "clean", "complete": True, "findings": [], "unchecked": [entry]}
    (tmp_path / "r.json").write_text(json.dumps(stored))
    assert gputally("diff", "r.json", "r.json", folder=tmp_path).status == status


def test_a_finding_of_a_simulated_device_is_not_fixed_without_it(app, run, tmp_path):
    run("-o", "old", "--pretend-device", "./app", "stale")
    run("-o", "new", "./app")
    (entry,) = gputally("diff", "old", "new", folder=tmp_path).report["changes"]
    assert (entry["change"], entry["why"]) == ("unseen", "the new run was made without --pretend-device")


@pytest.mark.parametrize("why", ["static", "killed"])
def test_a_validation_that_could_not_see_a_fault_does_not_pass(app, build, tmp_path, why):
    for side in ("old", "new"):
        (tmp_path / side).mkdir()
    (tmp_path / "old/reco").symlink_to(build(APP))
    if why == "static":
        (tmp_path / "new/reco").symlink_to(build(APP, f"{OPENACC} -static"))
    else:
        (tmp_path / "new/reco").write_text("#!/bin/sh\n./app killed | cat\n")
        (tmp_path / "new/reco").chmod(0o755)
    done = validate(tmp_path, {"workflows": {"w": {"run": "./app; {build}/reco stale"}}})
    assert (done.verdict, done.changes) == ((24, "unchecked"), [("unseen", "stale-mapping")])
    assert (done.titles("fixed"), done.titles("unchecked")) == ([], ["Not checked in full"])

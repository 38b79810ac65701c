"""What users stored with a release must open whole in every later one.

released/0.1.0 has what that release made of app.c there, so its files are never made again:

  gputally -o recording --json report.json ./app hits.csv
  gputally report recording --gen-suppressions generated.supp
  gputally validate --output results validation.yaml      (kept without the builds and the cells' pages)
"""

import json
import shutil
import subprocess

import pytest
from harness import GPUTALLY, OPENACC, TESTS, gputally

RELEASED = TESTS / "released/0.1.0"
# The kind, function, line, count and bytes of each finding.
STALE = ("stale-mapping", "solve", 8, 1, 8000)
TABLES = ("leak", "load_tables", 18, 2, 8192)
EVENTS = ("leak", "process_event", 15, 5, 1280)


@pytest.fixture(autouse=True)
def stored_files(tmp_path):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    (tmp_path / "report.json").rename(tmp_path / "old.json")  # the harness writes the new one under that name


@pytest.fixture
def app(build):
    return lambda flags="": [build(RELEASED / "app.c", f"{OPENACC} -O0 {flags}"), "hits.csv"]


def essence(finding):
    place = finding["location"]
    return finding["kind"], place["function"], place["line"], finding["count"], finding["bytes"]


def changes_in(report):
    return {essence(change["finding"]): (change["change"], change["worse"]) for change in report["changes"]}


def test_the_recording_gives_the_report_that_it_gave(report, tmp_path):
    old, outcome = json.loads((tmp_path / "old.json").read_text()), report("recording")
    new = outcome.report
    assert (outcome.status, new["verdict"], new["complete"], new["unchecked"]) == (23, "errors", True, [])
    assert [essence(finding) for finding in outcome.findings] == [STALE, TABLES, EVENTS]
    assert old["checked"].items() <= new["checked"].items()
    assert (new["peak"]["bytes"], new["seconds"]) == (16192, old["seconds"])
    for was, now in zip(old["findings"], new["findings"], strict=True):
        assert (now["severity"], now["source"]) == (was["severity"], was["source"])
        assert [frame["line"] for frame in now["stack"]] == [frame["line"] for frame in was["stack"]]
    assert "freed at /tmp/demo/work/app.c:12 in solve" in outcome.output


def test_the_recordings_command_line_is_not_shown(report):
    (process,) = report("recording").report["processes"]
    assert (process["command"], process["host"], process["events"]) == ("./app", "demo", 10)


def test_the_report_is_a_baseline(run, app):
    outcome = run("--baseline", "old.json", *app())
    assert outcome.status == 0, outcome.errors
    assert changes_in(outcome.report) == dict.fromkeys([STALE, TABLES, EVENTS], ("unchanged", None))


@pytest.mark.parametrize("old", ["old.json", "recording"])
def test_either_is_a_side_of_a_diff(run, app, tmp_path, old):
    run("-o", "new", *app("-DFIXED"))
    unchanged = dict.fromkeys([TABLES, EVENTS], ("unchanged", None))
    forwards = gputally("diff", old, "new", folder=tmp_path)
    assert (forwards.status, changes_in(forwards.report)) == (0, unchanged | {STALE: ("fixed", None)})
    backwards = gputally("diff", "new", old, folder=tmp_path)
    assert (backwards.status, changes_in(backwards.report)) == (23, unchanged | {STALE: ("new", None)})


def test_a_new_report_may_replace_it(app, tmp_path):
    done = subprocess.run([GPUTALLY, "--json", "old.json", *app("-DFIXED")], cwd=tmp_path, capture_output=True)
    assert done.returncode == 23, done.stderr
    assert list(map(essence, json.loads((tmp_path / "old.json").read_text())["findings"])) == [TABLES, EVENTS]


@pytest.mark.parametrize(
    ("file", "hidden_by_line", "left"),
    [("generated.supp", {2: 1, 4: 1, 6: 1}, []), ("known.supp", {2: 1, 3: 0}, [STALE, EVENTS])],
)
def test_suppressions_hide_what_they_hid(run, app, file, hidden_by_line, left):
    outcome = run("--suppressions", file, *app())
    assert (outcome.status, [essence(finding) for finding in outcome.findings]) == (23 if left else 0, left)
    assert {rule["line"]: rule["findings"] for rule in outcome.report["suppressed"]} == hidden_by_line


def outline(summary):
    statements = [(statement["effect"], statement["title"]) for statement in summary["statements"]]
    cells = [(cell["build"], cell["check"], cell["status"], cell["errors"]) for cell in summary["cells"]]
    return summary["verdict"], statements, cells, changes_in(summary)


@pytest.mark.parametrize("output", ["results", "fresh"], ids=["over_the_old_results", "in_a_new_folder"])
def test_the_validation_gives_the_summary_that_it_gave(tmp_path, output):
    old = json.loads((RELEASED / "results/summary.json").read_text())
    command = [GPUTALLY, "validate", "--output", output, "validation.yaml"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    new = json.loads((tmp_path / output / "summary.json").read_text())
    assert outline(new) == outline(old)
    assert changes_in(new) == {STALE: ("fixed", None), EVENTS: ("unchanged", None)}
    assert [build["path"] for build in new["builds"]] != [build["path"] for build in old["builds"]]


@pytest.mark.parametrize(
    ("first_word", "change"),
    [
        ("leak", "fixed"),
        ("partial-*", "fixed"),
        ("stale-mapping", "unseen"),
        ("*", "unseen"),
        ('"*-MAPPING"', "unseen"),
        ("", "unseen"),
    ],
)
def test_the_validations_reports_can_be_compared(tmp_path, first_word, change):
    """That release did not list what a rule hid, so a finding of a kind that it matches cannot be called fixed."""
    sides = [f"results/cells/{build}/reco/small/leaks/report.json" for build in ("before", "after")]
    after = json.loads((tmp_path / sides[1]).read_text())
    hid_one, hid_none = after["suppressed"]
    assert (hid_one["rule"].split()[0], hid_one["findings"], hid_none["findings"]) == ("leak", 1, 0)
    hid_one["rule"] = hid_one["rule"].replace("leak", first_word, 1) if first_word else ""
    hid_none["rule"] = "stale-mapping"
    (tmp_path / sides[1]).write_text(json.dumps(after))
    outcome = gputally("diff", *sides, folder=tmp_path)
    assert (outcome.status, changes_in(outcome.report)) == (0, {STALE: (change, None), EVENTS: ("unchanged", None)})

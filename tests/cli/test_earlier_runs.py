"""Several runs with one folder of -o."""

import re
import subprocess

import pytest
from harness import GPUTALLY, OPENACC

PROGRAM = """\
#include <openacc.h>
int main(void) {
  for (int i = 0; i < 2; i++) RELEASE(acc_malloc(64));
}
"""


@pytest.fixture
def make(tmp_path):
    def go(leaks):
        (tmp_path / "app.c").write_text(PROGRAM.replace("RELEASE", "" if leaks else "acc_free"))
        subprocess.run([*OPENACC.split(), "app.c", "-o", "app"], cwd=tmp_path, check=True)

    return go


@pytest.mark.parametrize("command", [["./app"], ["sh", "-c", "./app; true"]], ids=["direct", "through a shell"])
def test_a_mended_fault_leaves_the_report_and_its_recording_is_kept(make, run, report, tmp_path, command):
    make(leaks=True)
    run("-o", "kept", *command)
    before = {file.name: file.read_bytes() for file in (tmp_path / "kept").iterdir()}
    (tmp_path / "kept/notes.txt").write_text("mine")
    make(leaks=False)
    assert "1 earlier run of this command went to kept/earlier" in run("-o", "kept", *command).errors
    outcome = report("kept")
    assert (outcome.status, outcome.errors) == (0, "")
    assert {file.name: file.read_bytes() for file in (tmp_path / "kept/earlier").iterdir()} == before
    assert report("kept/earlier").kinds == ["leak"]
    assert (tmp_path / "kept/notes.txt").read_text() == "mine"


def test_a_changed_script_counts_and_changed_data_does_not(make, run, report, tmp_path):
    make(leaks=True)
    (tmp_path / "job.sh").write_text("./app; true\n")
    for data in "12":
        (tmp_path / "input").write_text(data)
        run("-o", "kept", "sh", "job.sh", "input")
    assert [leak["count"] for leak in report("kept").findings] == [4]
    (tmp_path / "job.sh").write_text("true\n")
    run("-o", "kept", "sh", "job.sh", "input")
    assert report("kept").findings == []


def test_runs_of_other_commands_stay_and_are_told_apart(make, run, report, tmp_path):
    make(leaks=True)
    run("-o", "kept", "./app", "secret")
    make(leaks=False)
    run("-o", "kept", "./app")
    outcome = report("kept")
    assert (outcome.kinds, "secret" in outcome.errors) == (["leak"], False)
    latest, first = re.findall(r"^  (kept/\S+\.gtr)  [-\d]+ [:\d]+  \S*app$", outcome.errors, re.M)
    assert report(*tmp_path.glob(latest)).kinds == []
    assert report(*tmp_path.glob(first)).kinds == ["leak"]


def test_a_baseline_is_not_moved(make, run, report):
    make(leaks=True)
    run("-o", "kept", "./app")
    make(leaks=False)
    run("-o", "kept", "--baseline", "kept", "./app")
    assert report("kept").kinds == ["leak"]


def test_a_link_in_the_subfolders_place_is_not_followed(make, run, tmp_path):
    make(leaks=True)
    run("-o", "kept", "./app")
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "kept/earlier").symlink_to("../elsewhere")
    make(leaks=False)
    assert run("-o", "kept", "./app").status == 0
    assert (len(list(tmp_path.glob("kept/*.gtr"))), list(tmp_path.glob("elsewhere/*"))) == (2, [])


def test_a_jobs_ranks_make_way_together(make, report, tmp_path):
    ranks = f"for rank in 0 1; do PMI_RANK=$rank PMI_SIZE=2 '{GPUTALLY}' -o kept ./app & done; wait"
    for leaks in (True, False):
        make(leaks)
        subprocess.run(ranks, shell=True, cwd=tmp_path, capture_output=True)
    outcome = report("kept")
    assert (outcome.status, len(outcome.report["processes"]), outcome.errors) == (0, 2, "")

"""Jobs that do not end: reports while they run, and recordings that stay within their limit."""

import os
import signal
import subprocess
import time

import pytest
from harness import GPUTALLY, line_of
from test_scenarios import options_of, scenarios

SOURCE = "programs/endless.c"


@pytest.fixture
def start(build, tmp_path):
    jobs = []

    def go(*options):
        command = [GPUTALLY, "-o", "rec", *options, build(SOURCE)]
        pipe = subprocess.PIPE
        jobs.append(subprocess.Popen(command, cwd=tmp_path, stdin=pipe, stdout=pipe, start_new_session=True))
        assert jobs[-1].stdout.readline() == b"done\n"
        return jobs[-1]

    yield go
    for job in jobs:
        job.communicate()


def go_on(job):
    job.stdin.write(b"\n")
    job.stdin.flush()
    assert job.stdout.readline() == b"done\n"


def report_at(report, steps):
    """A summary is written a moment after the events."""
    deadline = time.monotonic() + 60
    while (outcome := report("rec")).report["checked"]["steps"] < steps:
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return outcome


@pytest.mark.parametrize("options", [(), ("--max-size", "50k")], ids=["events", "summary"])
def test_a_report_while_it_runs(start, report, options):
    job = start(*options)
    for steps in (20000, 40000):
        outcome = report_at(report, steps)
        lines = [(finding["kind"], finding["location"]["line"]) for finding in outcome.report["findings"]]
        assert lines[:3] == [
            ("growth", line_of(SOURCE, "the fastest")),
            ("growth", line_of(SOURCE, "the slower")),
            ("still-held", line_of(SOURCE, "the largest")),
        ]
        assert outcome.findings[0]["growth"]["count"] == pytest.approx(0.01, rel=0.05)
        assert (outcome.report["complete"], outcome.report["processes"][0]["ending"]) == (False, "still-running")
        go_on(job)


def test_the_recording_stays_within_its_limit(start, report, tmp_path):
    job = start("--max-size", "200k", "--json", "live.json")
    for _ in range(20):
        go_on(job)
        assert sum(file.stat().st_size for file in (tmp_path / "rec").glob("*.gtr")) < 200_000 + 2_000_000
    job.communicate()
    (kept,) = (tmp_path / "rec").iterdir()
    assert kept.stat().st_size < 10_000
    assert report("rec").report["checked"]["steps"] == 420_000
    assert (tmp_path / "report.json").read_text() == (tmp_path / "live.json").read_text()


def test_a_summary_whose_writer_was_killed_is_not_taken_for_a_running_job(start, report):
    job = start("--max-size", "50k")
    report_at(report, 20000)
    os.killpg(job.pid, signal.SIGKILL)
    job.communicate()
    outcome = report("rec")
    assert (outcome.report["processes"][0]["ending"], outcome.kinds) == ("events-lost", ["growth", "growth"])


@pytest.mark.parametrize(
    ("source", "command", "number", "case"), [scenario for scenario in scenarios() if scenario.values[2] == 1]
)
def test_a_summary_gives_the_same_report(build, run, report, source, command, number, case):
    options = options_of(source, case)
    live = run("-o", "rec", "--max-size", "1", *options, build(source, command), case)
    kept = report("rec", *(options if "--wrapper" in options else []))
    for outcome in (live, kept):
        outcome.report["processes"].sort(key=lambda process: process["pid"])
    assert kept.report == live.report

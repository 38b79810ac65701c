"""Generated programs with several streams get just the races that a naive search of their order finds.

STREAM_PROGRAMS=10000 is the long run, and STREAM_SEED picks other programs.
"""

import json
import os
import sys

from harness import TESTS
from stand_ins import SHARED
from stream_generator import programs, races
from stream_recordings import ProgramWriter
from stream_scripts import script_of

COUNT, SEED = int(os.environ.get("STREAM_PROGRAMS", "400")), int(os.environ.get("STREAM_SEED", "0"))


def lines_in_role(finding, role):
    return {related["location"]["line"] for related in finding["related"] if related["role"] == role}


def assert_agrees(outcome, generated):
    """Each later call of a race is a finding or hangs under one, and each pair that is named does race."""
    by_program = [races(program) for program in generated]
    expected = set().union(*by_program)
    assert COUNT / 5 < sum(map(bool, by_program)) < COUNT * 4 / 5, "both racy and correct programs are needed"

    reported = set()
    for finding in (finding for finding in outcome.findings if finding["kind"] == "stream-race"):
        line = finding["location"]["line"]
        pairs = {(earlier, line) for earlier in lines_in_role(finding, "conflicts")}
        assert pairs and pairs <= expected
        reported |= {line} | lines_in_role(finding, "also-accessed")
    racing = {later for _, later in expected}
    assert sorted(reported - racing) == [], "false alarms"
    assert sorted(racing - reported) == [], "misses"


def test_the_model_agrees_with_a_search(report, tmp_path):
    generated = programs(COUNT, SEED, ["copy", "fill", "pitched", "library", "kernel", "kernel"])
    writer = ProgramWriter()
    for program in generated:
        writer.write_program(program)
    assert_agrees(report(writer.recording.save(tmp_path / "recording")), generated)


def run_programs(run, build, folder, generated, *options):
    (folder / "scripts.json").write_text(json.dumps([script_of(program) for program in generated]))
    driver = build("stand_in/ordering_driver.c", f"{SHARED},-soname,libcuda.so.1", "libcuda.so.1")
    outcome = run(*options, sys.executable, TESTS / "scripts/run_stream_programs.py", driver, "scripts.json")
    assert not outcome.report.get("program_failure"), outcome.errors
    return outcome


def test_the_recorder_and_the_model_agree_with_a_search(run, build, tmp_path):
    generated = programs(COUNT, SEED, ["copy", "fill", "pitched", "unseen-kernel"])
    assert_agrees(run_programs(run, build, tmp_path, generated, "--quiet"), generated)


def test_a_summary_keeps_the_races(run, report, build, tmp_path):
    generated = programs(20, SEED, ["copy", "fill", "unseen-kernel"])
    live = run_programs(run, build, tmp_path, generated, "-o", "rec", "--max-size", "1")
    assert "stream-race" in live.kinds and "only --kernels sees" in live.unchecked
    assert report("rec").report == live.report

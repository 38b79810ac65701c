"""Runs each case of each program in scenarios/, whose comments say what it must give.

  // build: COMMAND                    a way to compile it; every one is tried. {flags} is what `gputally flags` prints
  // gpu-build: COMMAND                the same, to run on a GPU; CUDA programs always do
  // expect(CASE): KIND FIELD=VALUE    a finding on this line; FIELD~TEXT asks only that it contain the text
  // relate(CASE): ROLE                a related place on this line
  // frame(CASE): NUMBER               that frame of the first finding's stack, counting from 0, is on this line
  // unchecked(CASE): TEXT             an entry in `unchecked`
  // options(CASE): FLAGS              for gputally run; without (CASE), for every case
  // may-die(CASE)                     the program need not get to its end
  // no-pass(CASE)                     something goes unchecked, so that the status is 24
  // host-only(CASE)                   it is left out of the builds for a GPU

A case must give no other error or warning. With KEEP_RECORDINGS=FOLDER, the recordings of the GPU cases are
kept there with their findings, for test_recordings.py.
"""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from harness import TESTS, needs_gpu
from test_recordings import digest


def scenarios():
    for source in sorted((TESTS / "scenarios").iterdir()):
        text = source.read_text()
        for number, (on_gpu, command) in enumerate(re.findall(r"^(?://|!) (gpu-)?build: (.*)", text, re.M), 1):
            for case in re.findall(r"^\s*(?:CASE\(|case \(')(\w+)", text, re.M):
                if on_gpu and f"host-only({case})" in text:
                    continue
                marks = [needs_gpu] if on_gpu or source.suffix == ".cu" else []
                yield pytest.param(source, command, number, case, id=f"{source.name}-{number}-{case}", marks=marks)


def directives(source, name, case):
    for number, line in enumerate(source.read_text().splitlines(), 1):
        for words in re.findall(rf"\b{name}\({case}\): (.*?)(?= \w+\(\w+\)|$)", line):
            yield number, words.split()


def options_of(source, case):
    options = [word for _, words in directives(source, "options", case) for word in words]
    return options + " ".join(re.findall(r"^// options: (.*)", source.read_text(), re.M)).split()


def is_at(item, source, line):
    return item["location"].get("line") == line and Path(item["location"]["file"]).name == source.name


def fits(finding, kind, fields):
    wanted = [re.split("([=~])", field, maxsplit=1) for field in fields]
    if all(name != "severity" for name, _, _ in wanted):
        wanted.append(("severity", "=", "error"))
    return finding["kind"] == kind and all(
        str(finding.get(name)) == value if how == "=" else value in str(finding.get(name))
        for name, how, value in wanted
    )


def problems(source, case, outcome):
    left = list(outcome.report["findings"])
    for line, (kind, *fields) in directives(source, "expect", case):
        match = next(
            (finding for finding in left if is_at(finding, source, line) and fits(finding, kind, fields)), None
        )
        if match:
            left.remove(match)
        else:
            yield f"missing at line {line}: {kind} {fields}"
    yield from (f"unexpected: {finding['message']}" for finding in left if finding["severity"] != "note")
    related = [place for finding in outcome.findings for place in finding["related"]]
    for line, (role,) in directives(source, "relate", case):
        if not any(place["role"] == role and is_at(place, source, line) for place in related):
            yield f"no related place at line {line}: {role}"
    for line, (number,) in directives(source, "frame", case):
        frames = [frame for finding in outcome.findings[:1] for frame in finding["stack"]][int(number) :]
        if not frames or not is_at({"location": frames[0]}, source, line):
            yield f"frame {number} is not at line {line}"
    for _, words in directives(source, "unchecked", case):
        if " ".join(words) not in outcome.unchecked:
            yield f"not listed as unchecked: {words}"
    counts = outcome.report["checked"]
    if counts["checked_launches"] not in (None, counts["launches"]) and f"unchecked({case})" not in source.read_text():
        yield f"only {counts['checked_launches']} of {counts['launches']} launches were checked"
    has_error = any(finding["severity"] == "error" for finding in outcome.findings)
    status, verdict = 0, "clean"
    if has_error:
        status, verdict = 23, "errors"
    elif f"no-pass({case})" in source.read_text():
        status, verdict = 24, "unchecked"
    if outcome.report["verdict"] != verdict:
        yield f"verdict {outcome.report['verdict']}"
    ended_well = outcome.report["complete"] and outcome.status == status
    if not ended_well and f"may-die({case})" not in source.read_text():
        yield f"exit status {outcome.status}, complete {outcome.report['complete']}"


def run_case(run, folder, source, case, *command, keeps=True):
    """Runs it, and requires the findings that the source's comments give."""
    keep = os.environ.get("KEEP_RECORDINGS") if keeps else None
    outcome = run(*options_of(source, case), *(["-o", "recording"] if keep else []), *command, case)
    if keep:
        kept = shutil.copytree(folder / "recording", Path(keep) / f"{source.stem}.{case}")
    assert not list(problems(source, case, outcome)), outcome.errors
    if keep:
        (kept / "expected.json").write_text(json.dumps(digest(outcome.report)) + "\n")
    return outcome


@pytest.mark.parametrize(("source", "command", "number", "case"), list(scenarios()))
def test_scenario(build, run, tmp_path, source, command, number, case):
    outcome = run_case(
        run, tmp_path, source, case, build(source, command), keeps=source.suffix == ".cu" and number == 1
    )
    if "nvptx" in command:
        assert any(call.startswith("cu") for call in outcome.report["checked"]["calls"]), "it ran on the host"

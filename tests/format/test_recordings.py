"""Reports on kept recordings. All but those named host were made on a real GPU, so that the CUDA checks are
tested everywhere.

host.summary_version_2 and host.transfers are of format version 2, and the rest of version 1. host.offload has its JSON
report of schema 1.
Every later release must read them, so they are never made again.
"""

import json
import re
from pathlib import Path

import pytest
from archives import records_of
from harness import ROOT, TESTS, gputally

RECORDINGS = sorted(path.parent for path in TESTS.glob("recordings/*/expected.json"))
SAMPLE = TESTS / "recordings/host.offload"
RECORD_H = (ROOT / "src/format/record.h").read_text()


def place(item):
    return f"{Path(item['location'].get('file') or '').name}:{item['location'].get('line')}"


def digest(report):
    """The verdict, then what matters of each error and warning."""
    fields = ("kind", "severity", "resource", "count", "bytes")
    lines = sorted(
        " ".join([place(finding), *(str(finding[field]) for field in fields)])
        for finding in report["findings"]
        if finding["severity"] != "note"
    )
    return [report["verdict"], *lines]


@pytest.mark.parametrize("folder", RECORDINGS, ids=lambda folder: folder.name)
def test_recording_gives_the_findings_it_gave_on_the_gpu(report, folder):
    assert digest(report(folder).report) == json.loads((folder / "expected.json").read_text())


def test_each_type_of_record_is_in_a_kept_recording():
    declared = re.findall(r"^  (?:EVENT|DESCRIBE)_\w+ = (\d+)", RECORD_H, re.M)
    kept = {record[0] for file in TESTS.glob("recordings/*/*.gtr") for record in records_of(file)}
    assert len(declared) >= 72
    assert set(map(int, declared)) - kept == set()


def fields_of(value, path=""):
    """Each place in a JSON document that is not null, with its type."""
    if isinstance(value, dict):
        return {field for name, inner in value.items() for field in fields_of(inner, f"{path}.{name}")}
    if isinstance(value, list):
        return {field for inner in value for field in fields_of(inner, f"{path}[]")}
    return set() if value is None else {(path, type(value).__name__)}


def test_no_field_of_the_first_json_report_is_lost(report):
    assert fields_of(json.loads((SAMPLE / "report.json").read_text())) <= fields_of(report(SAMPLE).report)


def test_the_first_json_report_still_serves_as_a_baseline(report, tmp_path):
    changes = gputally("diff", SAMPLE / "report.json", SAMPLE, folder=tmp_path).report["changes"]
    assert [change["change"] for change in changes] == ["unchanged"] * (len(digest(report(SAMPLE).report)) - 1)
    assert report("--baseline", SAMPLE / "report.json", SAMPLE).status == 0

"""Reports on recordings that were made on a real GPU, so that the CUDA checks are tested everywhere.

They are also recordings of format version 1, which every later version must read.
"""

import json
from pathlib import Path

import pytest
from harness import TESTS

RECORDINGS = sorted(path.parent for path in TESTS.glob("recordings/*/expected.json"))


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

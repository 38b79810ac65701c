"""What .ci/run relies on: that no test falls between its stages, and that a skip does not go unnoticed."""

import subprocess
import sys

import pytest
import stages
from harness import ROOT, TESTS, needs_gpu


def count_skips(folder, *marks):
    """Runs a suite with one plain test and one for each mark, and counts its results as those of two stages."""
    tests = [f"{mark}\ndef test_{number}(): pass\n" for number, mark in enumerate(["", *marks])]
    (folder / "test_it.py").write_text("import pytest\n" + "".join(tests))
    subprocess.run([sys.executable, "-m", "pytest", "--junitxml=a.xml"], cwd=folder, check=True, capture_output=True)
    command = [sys.executable, ROOT / "scripts/count_skips.py", "a.xml", "a.xml"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return done.returncode, [line.strip() for line in done.stdout.splitlines()]


WITHOUT_GPU = f"@pytest.mark.skipif(True, reason={needs_gpu.kwargs['reason']!r})"


def test_a_skip_for_lack_of_a_gpu_passes(tmp_path):
    assert count_skips(tmp_path, WITHOUT_GPU, WITHOUT_GPU) == (0, ["1 ran", "2 skipped: needs a GPU"])


def test_any_other_skip_fails(tmp_path):
    assert count_skips(tmp_path, WITHOUT_GPU, "@pytest.mark.skip(reason='needs zsh')") == (
        1,
        ["1 ran", "1 skipped: needs a GPU", "1 skipped: needs zsh (NOT ALLOWED; the first is test_it::test_2)"],
    )


def test_every_file_is_in_a_stage():
    ids = [f"{file.relative_to(ROOT)}::test_any" for file in TESTS.rglob("test_*.py")]
    plain, sanitized = ({id for id in ids if stages.belongs_to(stage, id)} for stage in ("plain", "sanitized"))
    assert plain | sanitized == set(ids)
    assert "tests/fuzz/test_fuzz.py::test_any" in sanitized
    assert "tests/analyse/test_scenarios.py::test_any" in plain & sanitized


def test_a_misspelt_stage_is_refused():
    with pytest.raises(ValueError, match="plain or sanitized, not 'sanitised'"):
        stages.belongs_to("sanitised", "tests/fuzz/test_fuzz.py::test_fuzz")

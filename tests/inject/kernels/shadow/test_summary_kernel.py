"""The kernel that raises the summary of the shadow. What the host asks of it is in host/test_summary.py."""

import json
import subprocess
import sys
from pathlib import Path

from harness import GPUTALLY, needs_gpu


def summary(usual, others=(), outside="0"):
    """Byte 63 speaks of a page that is not in the table, and so do those after it."""
    return "".join(dict(others).get(index, usual) for index in range(63)) + 33 * outside


@needs_gpu
def test_a_survey_says_no_more_than_the_shadow(tmp_path):
    module = subprocess.check_output([Path(GPUTALLY).parents[1] / "tests/rewrite_file", "shadow"])
    (tmp_path / "module.ptx").write_bytes(module)
    output = subprocess.check_output([sys.executable, Path(__file__).parent / "summarise.py", tmp_path / "module.ptx"])
    affected = [2, 3, 31, 32, 39, 40]  # a byte speaks of its own region and the next
    assert json.loads(output) == {
        "written": summary("2"),
        "unwritten": summary("1"),
        "one byte unwritten": summary("2", dict.fromkeys(affected, "1")),
        "one byte unwritten, known usable": summary("2", dict.fromkeys(affected, "1"), outside="1"),
        "one byte unusable": summary("2", dict.fromkeys(affected, "0")),
        "several blocks": summary("0", dict.fromkeys([2, 3, 9, 50, 51, 52], "2")),
    }

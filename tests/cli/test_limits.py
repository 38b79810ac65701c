"""The limits that docs/limits.md states. Past one, the answer names it, and takes little time or memory."""

import json
import os
import subprocess

import pytest
from harness import GPUTALLY
from test_histograms import PLAIN, regular, uhi
from test_recordings import SAMPLE
from validation import compare_files

DEEP = 200_000
COMMANDS = {
    "suppressions": ["report", SAMPLE, "--suppressions"],
    "report": ["diff", SAMPLE],
    "validation": ["validate", "--output", "results"],
}


def refusal(folder, reader, file="input"):
    with subprocess.Popen([GPUTALLY, *COMMANDS[reader], file], cwd=folder, stderr=subprocess.PIPE, text=True) as tool:
        errors = tool.stderr.read()
        _, status, usage = os.wait4(tool.pid, 0)
    assert os.waitstatus_to_exitcode(status) == 125, errors
    assert usage.ru_maxrss < 500_000
    assert usage.ru_utime < 5
    return errors


def write_sparse(path, size):
    path.parent.mkdir(exist_ok=True)
    path.write_text("{")
    os.truncate(path, size)


@pytest.mark.parametrize(
    ("reader", "size", "limit"),
    [("suppressions", 16 * 10**6, "16.0 MB"), ("report", 10**9, "1.0 GB"), ("validation", 10**6, "1.0 MB")],
)
def test_size(tmp_path, reader, size, limit):
    write_sparse(tmp_path / "input", size + 1)
    assert f"input is larger than the limit of {limit}" in refusal(tmp_path, reader)


@pytest.mark.parametrize("reader", ["suppressions", "validation"])
def test_endless_input(tmp_path, reader):
    assert "/dev/zero is not a text file" in refusal(tmp_path, reader, "/dev/zero")
    os.mkfifo(tmp_path / "input")
    with subprocess.Popen("exec yes '# more' >input", shell=True, cwd=tmp_path):
        assert "input is larger than the limit" in refusal(tmp_path, reader)


def test_file_at_the_limit_is_read(report, tmp_path):
    (tmp_path / "input").write_text("*".rjust(16 * 10**6))
    assert report(SAMPLE, "--suppressions", "input").status == 0


LAUGHS = "x-0: &a0 [1, 1, 1, 1]\n" + "".join(f"x-{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}1]\n" for n in range(20))


@pytest.mark.parametrize(
    ("reader", "content", "message"),
    [
        ("report", '{"a":' + "[" * DEEP, "over 2048 levels"),
        ("validation", "a: " + "[" * DEEP, "over 32 levels"),
        ("validation", "- " * DEEP, "over 32 levels"),
        ("validation", "".join(f"- &a{n} 1\n" for n in range(1001)), "over 1000 anchors"),
        ("validation", "".join(f"k{n}: 1\n" for n in range(90_000)), "over 5000 keys"),
        ("validation", LAUGHS, "over 200000 values"),
    ],
    ids=["JSON", "brackets", "lists", "anchors", "keys", "aliases"],
)
def test_nesting(tmp_path, reader, content, message):
    (tmp_path / "input").write_text(content)
    assert message in refusal(tmp_path, reader)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "larger than the limit of 1.0 GB"),
        ('{"a":' * DEEP, "over 2048 levels"),
        (json.dumps(uhi(*[regular(1)] * 9)), "8 axes"),
        ("," * 100_001 + "\n" + "1," * 100_001, "more than 100000 columns"),
    ],
    ids=["size", "nesting", "axes", "columns"],
)
def test_histograms(tmp_path, content, message):
    if not content:
        write_sparse(tmp_path / "new/h.csv", 10**9 + 1)
    done = compare_files(tmp_path, PLAIN, content or {})
    assert message in done.output

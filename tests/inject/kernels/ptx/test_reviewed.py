"""The rewriter's output, compared with texts that were reviewed. See reviewed/README.md."""

import difflib
import os
import re
from pathlib import Path

import pytest
from test_ptx import assembler_errors, needs_ptxas, rewritten

REVIEWED = Path(__file__).parent / "reviewed"
KERNELS = sorted(REVIEWED.glob("*.ptx"))
PREAMBLE = ".version 8.0\n.target sm_90\n.address_size 64"


def compare(name, text):
    file = REVIEWED / f"{name}.expected"
    if os.environ.get("RENEW"):
        file.write_text(text)
    expected = file.read_text()
    if text != expected:
        lines = difflib.unified_diff(expected.splitlines(), text.splitlines(), file.name, "now", lineterm="")
        advice = f"The device code has changed. If that is meant, see {REVIEWED}/README.md."
        pytest.fail("\n".join([advice, *lines]), pytrace=False)


def tidied(text):
    """Removes the blank lines and the runs of spaces, in which preprocessors differ."""
    return "".join(" ".join(line.split()) + "\n" for line in text.splitlines() if line.strip())


def mode_of(kernel):
    chosen = re.search(r"^// rewrite_file: (\w+)", kernel.read_text(), re.M)
    return chosen[1] if chosen else "whole"


@pytest.fixture(scope="module")
def helpers(tmp_path_factory):
    """What the rewriter puts between a unit's preamble and its first function."""
    file = tmp_path_factory.mktemp("helpers") / "empty.ptx"
    file.write_text(f"{PREAMBLE}\n.func empty() {{}}")
    return rewritten("whole", file).removeprefix(PREAMBLE).partition("\n.func empty")[0]


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.stem)
def test_kernel_is_rewritten_as_reviewed(kernel, helpers):
    text = rewritten(mode_of(kernel), kernel)
    assert text.count(helpers) == 1
    compare(kernel.stem, text.replace(helpers, "\n// The helpers stand here."))


def test_helpers_are_as_reviewed(helpers):
    compare("helpers", tidied(helpers))


def test_own_kernels_are_as_reviewed():
    compare("shadow", tidied(rewritten("shadow")))


@needs_ptxas
@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.stem)
def test_reviewed_kernel_assembles(kernel, tmp_path):
    mode = mode_of(kernel)
    assert not assembler_errors(rewritten(mode, kernel), tmp_path, *(["-c"] if mode == "linked" else []))

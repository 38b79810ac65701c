"""The checks that keep the source in shape: the direction of includes, and the digest of the GPU tests."""

import subprocess
import sys

import pytest
from harness import ROOT
from validation import write_files


def script(name, *arguments):
    done = subprocess.run([sys.executable, ROOT / "scripts" / name, *arguments], capture_output=True, text=True)
    return done.returncode, done.stdout


INCLUDES = [
    ("analyse/check/a.c", "analyse/model/b.h", True),
    ("analyse/model/a.c", "analyse/check/b.h", False),
    ("analyse/model/a.c", "../check/b.h", False),
    ("cli/a.c", "inject/record/core/b.h", False),
    ("inject/record/cuda/a.c", "inject/record/core/b.h", True),
    ("inject/record/cuda/a.c", "inject/b.h", True),
    ("inject/record/cuda/a.c", "inject/kernels/host/b.h", False),
    ("inject/record/cuda/a.c", "base/memory.h", False),
    ("inject/kernels/host/a.c", "inject/kernels/ptx/b.h", False),
    ("elsewhere/a.c", "base/b.h", False),
]


@pytest.mark.parametrize(("file", "header", "is_allowed"), INCLUDES)
def test_an_include_that_goes_the_wrong_way_is_named(tmp_path, file, header, is_allowed):
    write_files(tmp_path / "src", {file: f'#include "{header}"\n', header.replace("../", "analyse/"): ""})
    status, output = script("check_includes.py", tmp_path / "src")
    assert (status, file in output) == ((0, False) if is_allowed else (1, True))


def test_the_digest_names_what_changed_and_does_not_fail(tmp_path):
    write_files(tmp_path, {"src/inject/a.c": "1", "src/inject/b.c": "2", "src/cli/c.c": "3", "tests/empty": ""})
    script("gpu_digest.py", "write", tmp_path)
    write_files(tmp_path, {"src/cli/c.c": "changed"})
    assert script("gpu_digest.py", "check", tmp_path) == (0, "The GPU tests have passed on these sources.\n")
    write_files(tmp_path, {"src/inject/a.c": "changed", "src/format/new.h": ""})
    status, output = script("gpu_digest.py", "check", tmp_path)
    assert (status, output.split()[-2:]) == (0, ["src/format/new.h", "src/inject/a.c"])
    assert "out of date" in output

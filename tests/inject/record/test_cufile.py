"""Runs each case of scenarios/cufile.c over a stand-in, and where there is a GPU over the real cuFile."""

import re
from pathlib import Path

import pytest
from harness import TESTS, needs_gpu, toolkit
from stand_ins import SHARED, driver, real_library
from test_scenarios import run_case

SOURCE = TESTS / "scenarios/cufile.c"
CASES = re.findall(r"^CASE\((\w+)", SOURCE.read_text(), re.M)


@pytest.fixture(autouse=True)
def data(tmp_path):
    (tmp_path / "data").write_bytes(bytes(range(256)) * 4096)


@pytest.fixture
def over_stand_in(build, monkeypatch):
    cufile = build("stand_in/cufile.c", f"{SHARED},-soname,libcufile.so.0", "libcufile.so.0")
    cuda = driver(build, 12040)
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{cuda.parent}:{cufile.parent}")
    return build(SOURCE, f"gcc -g -O1 -fno-optimize-sibling-calls {cufile} {cuda}")


@pytest.fixture
def over_cufile(build, monkeypatch):
    cufile = real_library("libcufile.so.0")
    if not Path("/run/udev/data").exists():
        udev = build("stand_in/udev.c", SHARED, "libudev.so.1")
        monkeypatch.setenv("LD_LIBRARY_PATH", str(udev.parent), prepend=":")
    link = f"{cufile} -Wl,-rpath,{cufile.parent} -L{toolkit()}/lib64/stubs -lcuda"
    return build(SOURCE, f"gcc -g -O1 -fno-optimize-sibling-calls {link}")


@pytest.mark.parametrize("case", CASES)
def test_over_a_stand_in(run, over_stand_in, tmp_path, case):
    run_case(run, tmp_path, SOURCE, case, over_stand_in, keeps=False)


@needs_gpu
@pytest.mark.parametrize("case", CASES)
def test_over_the_real_library(run, over_cufile, tmp_path, case):
    run_case(run, tmp_path, SOURCE, case, over_cufile)


def test_an_errno_is_decoded(run, over_stand_in):
    (failure,) = run(over_stand_in, "write_to_a_read_only_file").findings
    assert "Bad file descriptor" in failure["message"]


def test_a_recording_gives_the_same_findings(run, report, over_stand_in):
    first = run("-o", "kept", over_stand_in, "closed_while_registered")
    assert first.kinds == ["stale-mapping"]
    assert report("kept").report["findings"] == first.report["findings"]

"""Where a singleton's handle is looked for, over a stand-in driver. scenarios/singletons.c has the rule itself."""

import pytest
from stand_ins import SHARED


@pytest.fixture
def program(build, monkeypatch):
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)  # it may lead to a real driver
    driver = build("stand_in/driver.c", f"{SHARED},-soname,libcuda.so.1", "libcuda.so.1")
    command = f"gcc -g -fno-toplevel-reorder {driver} -Wl,-rpath,{driver.parent} -ldl"
    return lambda flags="": build("programs/singleton_blocks.c", f"{command} {flags}")


def leak(outcome):
    (finding,) = outcome.findings
    assert (finding["kind"], outcome.report["processes"][0]["code"]) == ("leak", 0), outcome.errors
    assert outcome.status == (23 if finding["severity"] == "error" else 0)
    return finding["severity"], finding["variables"]


SINGLETON, LOST = ("warning", ["workspace"]), ("error", [])


@pytest.mark.parametrize(
    ("place", "expected"),
    [
        ("stored", SINGLETON),
        ("copied", SINGLETON),
        ("unmapped", SINGLETON),
        ("nowhere", LOST),  # the driver's own table has it
        ("cudart", LOST),
        ("dangling", LOST),
        ("older destructor", SINGLETON),
        ("newer destructor", LOST),  # the runtime would have taken its release
    ],
)
@pytest.mark.parametrize("options", [(), ("--max-size", "1")], ids=["events", "summary"])
def test_a_run_and_its_recording_agree(run, report, program, tmp_path, place, expected, options):
    copy = tmp_path / "program"
    copy.write_bytes(program().read_bytes())
    copy.chmod(0o700)
    assert leak(run("-o", "recording", *options, copy, place)) == expected
    copy.unlink()
    assert leak(report("recording")) == expected


def test_the_strict_way(run, program):
    assert run("--fail-on", "error,leak", program(), "stored").status == 23


@pytest.mark.parametrize(
    ("name", "place", "expected"),
    [
        ("libregistry.so", "open", ("warning", ["remembered"])),
        ("libregistry.so", "closed", LOST),
        ("libmpi.so.40", "open", LOST),
        ("libcublas.so.13", "open", LOST),
    ],
)
def test_a_variable_of_a_library(build, run, program, name, place, expected):
    assert leak(run(program(), place, build("programs/framework.c", SHARED, name))) == expected


def test_a_variable_between_huge_arrays(run, program):
    assert leak(run(program("-DARRAY_BYTES=0x30000000"), "copied")) == SINGLETON


@pytest.mark.parametrize(("flags", "place"), [("-s", "copied"), ("-s -DARRAY_BYTES=0x30000000", "stored")])
def test_a_stripped_program(run, program, flags, place):
    assert leak(run(program(flags), place)) == ("warning", [])

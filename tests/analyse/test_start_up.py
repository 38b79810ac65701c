"""What `run` says when the driver, or a library that needs it, does not start."""

import shutil
import sys
from pathlib import Path

import pytest
from harness import GPUTALLY, line_of
from stand_ins import SHARED, driver, machine, real_library

SOURCE = "programs/start_up.c"
WAIT = "cuStreamWaitValue32_v2"


@pytest.fixture
def start(build, run, tmp_path, monkeypatch):
    """Runs start_up.c over a stand-in driver."""
    program = build(SOURCE, "gcc -g -D_GNU_SOURCE -ldl")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")

    def go(*arguments, options=(), release=11040, version="470.57.02", path=None, **environment):
        path = path or str(driver(build, release, version).parent)
        settings = machine(tmp_path, environment.pop("module", version)) | {"LD_LIBRARY_PATH": path} | environment
        return run(*options, program, *arguments, environment=settings)

    return go


def commands(finding):
    return [remedy["command"] for remedy in finding["remedies"]]


def test_real_cufile_over_a_driver_that_lacks_a_symbol(start):
    cufile = real_library("libcufile.so.0")
    outcome = start("cufile", "1", cufile)
    (finding,) = outcome.findings
    assert (finding["kind"], finding["severity"], finding["outcome"]) == ("missing-symbol", "error", "failed")
    assert (finding["symbol"], finding["needs_cuda"], finding["needs_driver"]) == (WAIT, "11.7", "515")
    assert (finding["library"], finding["driver_version"]) == (str(cufile), "470.57.02")
    for words in (WAIT, "libcufile.so.0", finding["library_version"], "CUDA 11.7", "driver 515"):
        assert words in finding["message"]
    assert "cuStreamWriteValue32_v2" in finding["also_missing"]
    assert finding["location"]["line"] == line_of(SOURCE, "// the call")
    assert {place["role"] for place in finding["related"]} == {"followed", "left-behind"}
    assert any("libcufile=1.6" in command for command in commands(finding))
    assert outcome.errors.index("libcufile=1.6") < outcome.errors.index("Please install NVIDIA driver 515")


def test_real_cufile_finds_all_it_needs_in_a_newer_driver(start):
    """It would go on to use the stand-in as a GPU, so cuInit stops it."""
    outcome = start("cufile", "1", real_library("libcufile.so.0"), release=12040, STAND_IN_INIT="999")
    assert outcome.kinds == ["setup"]
    (by_cufile,) = [entry for entry in outcome.report["lookups"] if "libcufile" in entry["module"]]
    assert WAIT in by_cufile["found"]


def test_a_library_that_fails_in_a_program_that_carries_on_is_a_warning(start):
    outcome = start("cufile", "0", real_library("libcufile.so.0"))
    (finding,) = [finding for finding in outcome.findings if finding["kind"] != "leak"]
    assert (finding["kind"], finding["severity"], finding["outcome"]) == ("missing-symbol", "warning", "carried-on")


@pytest.mark.parametrize("options", [("--driver", "11.4"), ("--driver", "470.57"), ("--hide-symbol", WAIT)])
def test_a_newer_driver_can_pass_for_the_older(start, options):
    cufile = real_library("libcufile.so.0")
    (finding,) = start("cufile", "1", cufile, options=options, release=12040, version="550.54.15").findings
    assert (finding["severity"], finding["symbol"], finding["needs_cuda"]) == ("error", WAIT, "11.7")
    assert options[0] in " ".join(finding["details"])


def test_the_caller_of_cufile_gets_its_own_setting(build, run, tmp_path):
    package = tmp_path / "site-packages"
    (package / "kvikio").mkdir(parents=True)
    (package / "kvikio_cu12-24.4.0.dist-info").mkdir()
    (package / "kvikio_cu12-24.4.0.dist-info/RECORD").write_text("kvikio/io.so,,\n")
    shutil.copy(build(SOURCE, f"{SHARED} -O0 -ldl", "io.so"), package / "kvikio")
    program = tmp_path / "main"
    shutil.copy(build("programs/empty.c", f"gcc -Dmain=unused {package}/kvikio/io.so", "main"), program)
    path = {"LD_LIBRARY_PATH": str(driver(build, 11040).parent)}
    (finding,) = run(program, "cufile", "1", real_library("libcufile.so.0"), environment=path).findings
    assert finding["caller_package"] == "kvikio-cu12"
    assert commands(finding)[0] == "export KVIKIO_COMPAT_MODE=ON"


def test_the_report_needs_only_the_recording(start, report, tmp_path):
    cufile = shutil.copy(real_library("libcufile.so.0"), tmp_path)
    first = start("cufile", "1", cufile, options=("-o", "kept"))
    (tmp_path / "libcufile.so.0").unlink()
    shutil.rmtree(tmp_path / "machine")
    assert first.kinds == ["missing-symbol"]
    assert report("kept").report["findings"] == first.report["findings"]


@pytest.mark.parametrize("way", ["symbol", "proc"])
def test_a_miss_that_ends_the_program(start, way):
    (finding,) = start(way, "1", WAIT).findings
    assert (finding["kind"], finding["severity"], finding["symbol"]) == ("missing-symbol", "error", WAIT)
    assert finding["inferred"]
    assert start(way, "1", WAIT, release=11070).findings == []


@pytest.mark.parametrize(
    ("arguments", "environment"),
    [
        (("symbol", "0", WAIT), {}),
        (("symbol", "1", WAIT), {"THEN_WORK": "1"}),
        (("either", "1", WAIT), {}),
        (("anywhere", "1", WAIT), {}),
    ],
    ids=["carries on", "fails after more work", "settles for the older form", "asks whether there is a driver"],
)
def test_a_routine_probe_is_quiet(start, arguments, environment):
    outcome = start(*arguments, **environment)
    assert [finding for finding in outcome.report["findings"] if finding["kind"] != "retained"] == []
    assert any(WAIT in entry["missing"] for entry in outcome.report["lookups"])


@pytest.mark.parametrize("name", [WAIT, "cuFlushGPUDirectRDMAWrites"], ids=["recorded call", "other call"])
def test_a_hidden_symbol_looks_like_an_absent_one(start, name):
    absent = start("symbol", "1", name, release=11020)
    hidden = start("symbol", "1", name, release=12040, options=("--hide-symbol", name[:-2] + "*"))
    assert absent.output.split(": ", 1)[1] == hidden.output.split(": ", 1)[1] == f"undefined symbol: {name}\n"
    assert start("symbol", "1", name, release=12040, options=("--hide-symbol", "cuOther")).output == ""


def test_the_older_version_is_reported(start):
    assert start("version", "1", release=12040).output == "12040\n"
    outcome = start("version", "1", release=12040, options=("--driver", "11.4"))
    assert outcome.output == "11040\n"
    assert "what else a driver for CUDA 11.4 does differently" in outcome.unchecked


def test_real_runtime_over_an_older_driver(start):
    cudart = real_library("libcudart.so.12")
    for arguments in ({}, {"release": 12040, "options": ("--driver", "11.4")}):
        (finding,) = start("runtime", "1", cudart, **arguments).findings
        assert (finding["kind"], finding["severity"], finding["needs_driver"]) == ("driver-mismatch", "error", "525")
    assert "driver-mismatch" not in start("runtime", "1", cudart, release=12000).kinds


@pytest.mark.parametrize(("flags", "arguments", "severity"), [("lazy", (), "warning"), ("now", (), "error")])
def test_a_linked_symbol_cannot_be_hidden_but_is_reported(build, run, flags, arguments, severity):
    cuda = driver(build, 12040)
    program = build("programs/linked_symbol.c", f"gcc {cuda} -Wl,-z,{flags}")
    path = {"LD_LIBRARY_PATH": str(cuda.parent)}
    (finding,) = run("--driver", "11.4", program, *arguments, environment=path).findings
    assert (finding["symbol"], finding["severity"]) == (WAIT, severity)
    assert run("--driver", "11.7", program, *arguments, environment=path).findings == []


@pytest.mark.parametrize("prefix", ["tools", "my tools"])
def test_a_stub_is_named_with_the_setting_that_chose_it(start, build, tmp_path, monkeypatch, prefix):
    for part in ("bin", "lib/gputally"):
        shutil.copytree(Path(GPUTALLY).parent.parent / part, tmp_path / prefix / part)
    monkeypatch.setattr("harness.GPUTALLY", str(tmp_path / prefix / "bin/gputally"))
    real, stubs = driver(build, 11040, "470.57.02").parent, tmp_path / "stubs"
    stubs.mkdir()
    shutil.copy(driver(build, 12040), stubs)
    (finding,) = start("init", "1", path=f"{stubs}:{real}", STAND_IN_INIT="34").findings
    assert (finding["kind"], finding["severity"]) == ("setup", "error")
    assert f"stub: {stubs}/libcuda.so.1" in finding["message"]
    assert finding["chosen_by"] == f"LD_LIBRARY_PATH names {stubs}"
    assert commands(finding) == [f"export LD_LIBRARY_PATH={real}"]


@pytest.mark.parametrize(
    ("environment", "kind", "words"),
    [
        ({"STAND_IN_INIT": "803", "module": "535.1.2"}, "driver-mismatch", "kernel's NVIDIA module, which is 535.1.2"),
        ({"STAND_IN_INIT": "100", "CUDA_VISIBLE_DEVICES": "7"}, "setup", 'CUDA_VISIBLE_DEVICES is "7"'),
        ({"STAND_IN_INIT": "100", "module": None}, "setup", "this machine has no NVIDIA GPU"),
        ({"STAND_IN_INIT": "802"}, "setup", "not ready"),
        ({"STAND_IN_INIT": "12345"}, "setup", "error 12345"),
    ],
)
def test_a_failed_init(start, environment, kind, words):
    (finding,) = start("init", "1", **environment).findings
    assert (finding["kind"], finding["severity"]) == (kind, "error")
    assert words in finding["message"]
    assert finding["location"]["line"] == line_of(SOURCE, "// the call")
    assert finding["hint"]


def test_a_program_that_does_without_a_gpu(start):
    (note,) = start("init", "0", STAND_IN_INIT="100").report["findings"]
    assert note["severity"] == "note"
    (warning,) = start("init", "0", STAND_IN_INIT="803").findings
    assert warning["severity"] == "warning"
    assert start("init", "1").report["findings"] == []


@pytest.mark.skipif(shutil.which("nvidia-smi"), reason="needs a machine without a driver")
def test_no_driver(start, tmp_path):
    (finding,) = start("init", "1", path=str(tmp_path), module=None).findings
    assert "libcuda.so.1, was not found" in finding["message"]
    assert finding["location"]["line"] == line_of(SOURCE, "// the opening")
    assert start("init", "0", path=str(tmp_path), module=None).report["findings"] == []


def test_two_copies_of_the_driver(start, build, tmp_path):
    first = driver(build, 11040, "470.57.02")
    second = shutil.copy(first, tmp_path / "libcuda.so")
    (finding,) = start("second", "1", second).findings
    assert (finding["kind"], finding["severity"]) == ("driver-mismatch", "warning")
    assert (finding["driver"], finding["other_driver"]) == (str(first.resolve()), str(second))
    assert start("second", "1", first.resolve()).findings == []


@pytest.mark.parametrize(
    ("status", "kind", "words"),
    [("209", "setup", "no kernel image for Stand-in GPU (sm_86)"), ("222", "driver-mismatch", "PTX that is newer")],
)
def test_kernels_that_do_not_fit(start, status, kind, words):
    (finding,) = start("load", "1", STAND_IN_LOAD=status).findings
    assert (finding["kind"], finding["severity"]) == (kind, "error")
    assert words in finding["message"]
    assert "nvcc -arch=sm_86 ..." in commands(finding)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--driver", "11"), "such as 11.4"),
        (("--driver", "11.9"), "does not know '11.9'"),
        (("--driver", "new"), "does not know 'new'"),
        (("--hide-symbol", "malloc"), "not 'malloc'"),
        (("--storage", "."), "doctor only"),
    ],
)
def test_bad_options(run, options, words):
    outcome = run(*options, "true")
    assert outcome.status == 125
    assert words in outcome.errors


def test_a_program_that_the_loader_refuses_is_sent_to_doctor(build, run):
    program = build("programs/jit_link.c", "gcc -Duse=main -DUSER -Wl,--unresolved-symbols=ignore-all")
    outcome = run(program)
    assert outcome.status == 127
    assert "gputally doctor PROGRAM" in outcome.errors


def test_a_script_that_finds_no_gpu_and_fails_later_gets_no_error(build, run):
    script = "import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0); open('absent')"
    path = {"LD_LIBRARY_PATH": str(driver(build, 12040).parent), "STAND_IN_INIT": "100"}
    (finding,) = run(sys.executable, "-c", script, environment=path).findings
    assert finding["severity"] == "warning"
    assert finding["inferred"]


def test_a_pretence_that_changes_nothing_is_said_to(start):
    outcome = start("version", "1", options=("--driver", "12.4", "--hide-symbol", "cuTypo"))
    assert "cannot make it newer" in outcome.unchecked
    assert "--hide-symbol cuTypo" in outcome.unchecked

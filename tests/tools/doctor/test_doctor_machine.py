"""`doctor` alone, over stand-in drivers and machines."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from harness import GPUTALLY, gputally
from stand_ins import driver, machine, real_library
from test_doctor_logs import LOG

VERSION = "550.54.15"


@pytest.fixture
def prefix(tmp_path):
    (tmp_path / "env/lib/python3.11/site-packages").mkdir(parents=True)
    (tmp_path / "env/pyvenv.cfg").touch()
    return tmp_path / "env"


@pytest.fixture
def doctor(build, tmp_path, prefix, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")

    def go(*options, release=12040, module=VERSION, files=None, first=None, **environment):
        path = ":".join(str(folder) for folder in (first, driver(build, release, VERSION).parent) if folder)
        settings = machine(tmp_path, module, files) | {"LD_LIBRARY_PATH": path, "VIRTUAL_ENV": str(prefix)}
        return gputally("doctor", *options, folder=tmp_path, environment=settings | environment)

    return go


def observed(outcome):
    return {entry["name"]: entry["text"] for entry in outcome.report["observed"]}


def command_of(finding):
    return finding["remedies"][0]["command"]


def test_a_healthy_machine(doctor):
    outcome = doctor()
    assert (outcome.status, outcome.report["verdict"], outcome.report["findings"]) == (0, "clean", [])
    seen = observed(outcome)
    assert (seen["GPUs"], seen["kernel module"]) == ("0: Stand-in GPU 0 (sm_86)", VERSION)
    assert seen["driver"] == f"driver {VERSION} (CUDA 12.4)"
    assert seen["chosen because"].startswith("LD_LIBRARY_PATH names")


def test_no_gpu(doctor):
    outcome = doctor(module=None, STAND_IN_INIT="100")
    assert (outcome.status, outcome.report["verdict"], outcome.findings) == (24, "unchecked", [])
    assert "this machine has no NVIDIA GPU" in outcome.output


def test_a_gpu_without_its_module(doctor):
    on_bus = {"sys/bus/pci/devices/0/vendor": "0x10de\n", "sys/bus/pci/devices/0/class": "0x030200\n"}
    (finding,) = doctor(module=None, files=on_bus, STAND_IN_INIT="100").findings
    assert "module is not loaded" in finding["message"]
    assert "modprobe nvidia" in finding["administrator"]


def test_a_missing_device_file(doctor):
    (finding,) = doctor(files={"dev/nvidia-uvm": None}, STAND_IN_INIT="100", CUDA_VISIBLE_DEVICES="0").findings
    assert "/dev/nvidia-uvm is missing" in finding["message"]


def test_a_finding_about_the_machine_has_a_location_in_sarif(doctor, tmp_path):
    doctor("--sarif", "d.sarif", STAND_IN_INIT="100", CUDA_VISIBLE_DEVICES="")
    results = json.loads((tmp_path / "d.sarif").read_text())["runs"][0]["results"]
    assert {result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] for result in results} == {"."}


def test_hidden_devices(doctor):
    (finding,) = doctor(STAND_IN_INIT="100", CUDA_VISIBLE_DEVICES="").findings
    assert command_of(finding) == "unset CUDA_VISIBLE_DEVICES"


@pytest.mark.parametrize(("name", "status", "kind"), [("stubs", "34", "setup"), ("compat", "803", "driver-mismatch")])
def test_a_copy_that_shadows_the_driver(doctor, build, tmp_path, name, status, kind):
    folder = tmp_path / "it's cuda" / name
    shutil.copytree(driver(build, 12000, "525.60.13").parent, folder, symlinks=True)
    (finding,) = doctor(first=folder, STAND_IN_INIT=status).findings
    assert (finding["kind"], finding["chosen_by"]) == (kind, f"LD_LIBRARY_PATH names {folder}")
    assert f"{folder}/libcuda.so.525.60.13" in finding["message"]
    assert command_of(finding) == f"export LD_LIBRARY_PATH={driver(build, 12040, VERSION).parent}"


def test_a_preloaded_stub(doctor, build, tmp_path):
    stub = shutil.copy(driver(build, 12000), tmp_path)
    (finding,) = doctor(LD_PRELOAD=stub, STAND_IN_INIT="34", ASAN_OPTIONS="verify_asan_link_order=0").findings
    assert finding["chosen_by"] == "LD_PRELOAD names it"
    assert command_of(finding) == "unset LD_PRELOAD"


def test_a_forward_compatibility_copy_that_works(doctor, build, tmp_path):
    folder = shutil.copytree(driver(build, 13000, "580.65.06").parent, tmp_path / "compat", symlinks=True)
    outcome = doctor(first=folder)
    (note,) = outcome.report["findings"]
    assert (outcome.status, note["severity"]) == (0, "note")


def test_a_driver_updated_without_a_restart(doctor):
    (finding,) = doctor(module="535.104.05", STAND_IN_INIT="803").findings
    assert "535.104.05" in finding["message"]


@pytest.mark.parametrize(("plan", "words"), [("hang", "hung for 1 s in cuInit"), ("crash", "crashed in cuInit")])
def test_a_broken_driver_is_survived(doctor, plan, words):
    (finding,) = doctor("--timeout", "1", STAND_IN_INIT=plan).findings
    assert words in finding["message"]


def test_an_empty_driver_file(doctor, tmp_path):
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/libcuda.so.1").touch()
    (finding,) = doctor(first=tmp_path / "broken").findings
    assert "broken/libcuda.so.1: file too short" in finding["message"]


def test_the_log_in_this_folder_is_read(doctor, tmp_path):
    (tmp_path / "cufile.log").touch()
    assert doctor().status == 0
    (tmp_path / "cufile.log").write_text(LOG)
    assert doctor(release=11040).kinds == ["missing-symbol"]
    (note,) = doctor().report["findings"]
    assert (note["severity"], note["count"]) == ("note", 3)
    assert "the driver here has it" in note["message"]


def install(prefix, *names):
    for name in names:
        path = prefix / ("conda-meta" if name.endswith(".json") else "lib/python3.11/site-packages") / name
        path.parent.mkdir(exist_ok=True)
        path.write_text("{}") if name.endswith(".json") else path.mkdir()


@pytest.mark.parametrize(
    ("packages", "command"),
    [
        (["cupy_cuda13x-13.6.0.dist-info", "nvidia_cuda_runtime-13.0.96.dist-info"], "pip install cupy-cuda12x"),
        (["torch-2.9.0+cu130.dist-info"], "whl/cu126"),
        (["torch-2.9.0.dist-info", "nvidia_cuda_runtime-13.0.96.dist-info"], "whl/cu126"),
        (["cuda-version-13.0-hc7b4dd1_3.json"], "'cuda-version<=12.4'"),
    ],
)
def test_packages_for_a_newer_driver(doctor, prefix, packages, command):
    install(prefix, *packages)
    (finding,) = doctor().findings
    assert (finding["kind"], finding["severity"], finding["needs_driver"]) == ("driver-mismatch", "error", "580")
    assert command in command_of(finding)
    assert doctor(release=13000).findings == []


def test_packages_of_a_newer_minor_release_work(doctor, prefix):
    install(prefix, "nvidia_cuda_runtime_cu12-12.8.90.dist-info", "numpy-2.0.0.dist-info")
    assert [finding["severity"] for finding in doctor().report["findings"]] == ["note"]
    assert doctor("--driver", "11.8").kinds == ["driver-mismatch"]


def test_the_environments_cufile_and_who_uses_it(doctor, prefix):
    folder = prefix / "lib/python3.11/site-packages/nvidia/cufile/lib"
    folder.mkdir(parents=True)
    shutil.copy(real_library("libcufile.so.0"), folder)
    install(prefix, "kvikio-24.4.0.dist-info")
    (finding,) = doctor(release=11040).findings
    assert (finding["severity"], finding["needs_cuda"]) == ("warning", "11.7")
    assert "kvikio 24.4.0" in " ".join(finding["details"])
    assert doctor().findings == []


def test_in_a_notebook_the_kernels_environment_counts(prefix, tmp_path):
    (prefix / "bin").mkdir()
    (tmp_path / "ipykernel_launcher.py").write_text(f"import os\nos.system('\"{GPUTALLY}\" doctor')")
    done = subprocess.run(
        [prefix / "bin/python", "-m", "ipykernel_launcher"],
        executable=sys.executable,
        cwd=tmp_path,
        env=os.environ | {"CONDA_PREFIX": "/the/servers", "PYTHONHOME": sys.base_prefix},
        capture_output=True,
        text=True,
    )
    assert f"{prefix}, going by the notebook's kernel" in done.stdout


def test_python_is_asked_where_its_packages_are(doctor, prefix, tmp_path):
    install(prefix, "cupy_cuda13x-13.6.0.dist-info")
    shim = tmp_path / "pyenv/shims/python3"
    shim.parent.mkdir(parents=True)
    shim.write_text(f'#!/bin/sh\nPYTHONPATH={prefix}/lib/python3.11/site-packages exec {sys.executable} -S "$@"')
    shim.chmod(0o755)
    assert doctor(VIRTUAL_ENV="", CONDA_PREFIX="", PATH=str(shim.parent)).kinds == ["driver-mismatch"]
    assert "the Python environment" in doctor(VIRTUAL_ENV="/nowhere").unchecked


def test_the_fallback_is_forbidden(doctor):
    settings = {"etc/cufile.json": '{ // "a": "http://b"\n "properties": { /* c */ "allow_compat_mode": false } }'}
    (finding,) = doctor(files=settings).findings
    assert "allow_compat_mode in" in finding["message"]
    assert doctor(files=settings, CUFILE_ALLOW_COMPAT_MODE="true").findings == []
    assert doctor(files=settings | {"sys/module/nvidia_fs/version": "2.20\n"}).findings == []


@pytest.mark.parametrize(
    ("mount", "severity", "words"),
    [
        ("259:1 / {} rw - ext4 /dev/nvme0n1p1 rw,data=ordered", None, ""),
        ("0:51 / {} rw - lustre host@o2ib:/scratch rw", None, ""),
        ("259:1 / {} rw shared:1 - ext4 /dev/nvme0n1p1 rw", "note", "data=ordered"),
        ("259:1 / {} rw - xfs /dev/mapper/home rw", "note", "not an NVMe disk"),
        ("0:40 / {} rw - overlay overlay rw", "warning", "overlay is not ext4"),
    ],
)
def test_a_paths_filesystem(doctor, tmp_path, mount, severity, words):
    (tmp_path / "my data").mkdir()
    table = "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n2 1 " + mount.format(f"{tmp_path}/my\\040data")
    files = {"proc/self/mountinfo": table, "run/udev/data/b259:1": "", "sys/module/nvidia_fs/version": "2.20\n"}
    findings = doctor("--storage", "my data", files=files).report["findings"]
    assert [finding["severity"] for finding in findings] == ([severity] if severity else [])
    assert all(words in " ".join(finding["details"]) for finding in findings)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--storage", "absent"), "cannot examine absent"),
        ((".",), "doctor --storage ."),
        (("--timeout", "0"), "whole seconds"),
        (("--kernels",), "not to doctor"),
    ],
)
def test_bad_arguments(doctor, options, words):
    outcome = doctor(*options)
    assert outcome.status == 125
    assert words in outcome.errors

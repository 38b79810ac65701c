"""Start-up findings with a real GPU and its driver."""

import os
import re

import pytest
from harness import gputally, line_of, needs_gpu, toolkit
from stand_ins import real_library

pytestmark = needs_gpu
KERNEL = "programs/one_kernel.cu"
FOR_ALL = "nvcc -g -lineinfo -arch=all-major"


@pytest.fixture
def doctor(tmp_path):
    return lambda *arguments, **environment: gputally("doctor", *arguments, folder=tmp_path, environment=environment)


def first_on_path(folder):
    return f"{folder}:{os.environ.get('LD_LIBRARY_PATH', '')}"


def test_a_healthy_set_up(doctor, build, run):
    program = build(KERNEL, FOR_ALL)
    for outcome in (doctor(), doctor(program), run(program)):
        assert (outcome.status, outcome.report["verdict"], outcome.findings) == (0, "clean", [])


@pytest.fixture(params=["stub", "compat"])
def shadow(request, tmp_path):
    if request.param == "stub":
        (tmp_path / "stubs").mkdir()
        (tmp_path / "stubs/libcuda.so.1").symlink_to(toolkit() / "lib64/stubs/libcuda.so")
        return tmp_path / "stubs", "setup"
    if not (toolkit() / "compat/libcuda.so.1").exists():
        pytest.skip("needs a forward-compatibility driver that is older than the machine's")
    return toolkit() / "compat", "driver-mismatch"


def test_a_copy_first_on_the_path(doctor, build, run, shadow):
    folder, kind = shadow
    program, path = build(KERNEL, FOR_ALL), {"LD_LIBRARY_PATH": first_on_path(folder)}
    for outcome in (doctor(**path), doctor(program, **path), run(program, environment=path)):
        (finding,) = outcome.findings
        assert (finding["kind"], finding["severity"]) == (kind, "error")
        assert str((folder / "libcuda.so.1").resolve()) in finding["message"]
        assert finding["chosen_by"] == f"LD_LIBRARY_PATH names {folder}"
    remedy = finding["remedies"][0]["command"]
    assert run("sh", "-c", f"{remedy} && {program}", environment=path).status == 0


def test_no_visible_device(doctor, build, run):
    outcome = run(build(KERNEL, FOR_ALL), environment={"CUDA_VISIBLE_DEVICES": "99"})
    for (finding,) in (outcome.findings, doctor(CUDA_VISIBLE_DEVICES="99").findings):
        assert 'CUDA_VISIBLE_DEVICES is "99"' in finding["message"]


def test_cufile_on_an_older_driver(build, run):
    program, cufile = build("programs/start_up.c", "gcc -g -D_GNU_SOURCE -ldl"), real_library("libcufile.so.0")
    (finding,) = run("--driver", "11.4", program, "cufile", "1", cufile).findings
    assert (finding["kind"], finding["severity"]) == ("missing-symbol", "error")
    for words in ("cuStreamWaitValue32_v2", "libcufile.so.0", "CUDA 11.7", "driver 515"):
        assert words in finding["message"]
    assert "missing-symbol" not in run("--driver", "11.7", program, "cufile", "1", cufile).kinds


def test_the_runtime_on_an_older_driver(build, run):
    outcome = run("--driver", "11.4", build(KERNEL, FOR_ALL))
    (finding,) = outcome.findings
    assert (finding["kind"], outcome.output) == ("driver-mismatch", "cudaErrorInsufficientDriver\n")
    assert finding["location"]["line"] == line_of(KERNEL, "the first call")


def test_no_kernel_image(doctor, build, run):
    program = build(KERNEL, "nvcc -g -gencode arch=compute_75,code=sm_75")
    for outcome in (doctor(program), run(program)):
        (finding,) = outcome.findings
        assert re.search(r"one_kernel has no kernel image for .* \(sm_\d+\)", finding["message"])
        assert finding["gpu_code"] == "sm_75"
    assert finding["location"]["line"] == line_of(KERNEL, "the launch")


def test_ptx_newer_than_the_driver(build, run, tmp_path):
    content = build(KERNEL, "nvcc -g --no-compress -gencode arch=compute_75,code=compute_75").read_bytes()
    program = tmp_path / "from_the_future"
    program.write_bytes(re.sub(rb"\.version \d\.\d", b".version 9.9", content))
    program.chmod(0o755)
    (finding,) = run(program).findings
    assert "from_the_future has kernels as PTX that is newer" in finding["message"]

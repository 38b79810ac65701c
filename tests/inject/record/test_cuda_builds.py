"""CUDA programs without symbols, with libraries linked in statically, and under MPI."""

import os
import shutil
import subprocess

import pytest
from harness import line_of, needs_gpu

pytestmark = needs_gpu
LIFETIME = "scenarios/cuda_lifetime.cu"


def test_stripped_program_with_static_cudart(build, run, tmp_path):
    program = build(LIFETIME, "nvcc -g -O2 -lineinfo -arch=sm_90 -lcuda -lcublas")
    subprocess.run(["strip", "-o", tmp_path / "app", program], check=True)
    assert run("./app", "thrust_and_cublas").status == 0
    offsets = [hex(leak["location"]["offset"]) for leak in run("./app", "destructor_two_short").findings]
    lines = subprocess.check_output(["addr2line", "-i", "-e", program, *offsets], text=True)
    assert len(offsets) == 2
    for marker in ("bytes=176", "bytes=48"):
        assert f"cuda_lifetime.cu:{line_of(LIFETIME, marker)}" in lines


def test_static_library(build, run):
    program = build("programs/fft_plans.cu", "nvcc -g -arch=native -rdc=true -lcufft_static -lculibos")
    outcome = run(program)
    (leak,) = outcome.findings
    assert (leak["resource"], leak["count"]) == ("library-handle", 3)
    assert leak["location"]["line"] == line_of("programs/fft_plans.cu", "cufftPlan1d")
    assert "linked statically" in outcome.unchecked
    assert run(program, "destroy").status == 0


def test_mpi_job_with_a_leak_on_one_rank(build, run):
    if not shutil.which("mpicxx"):
        pytest.skip("needs Open MPI")
    program = build("programs/mpi_ranks.cu", "nvcc -g -arch=native -ccbin mpicxx")
    launch = ["mpirun", "--oversubscribe", "-n", "2", *(["--allow-run-as-root"] if os.getuid() == 0 else []), program]
    (leak,) = run(*launch).findings
    assert (leak["count"], leak["location"]["line"]) == (1, line_of("programs/mpi_ranks.cu", "cudaMalloc"))
    assert run(*launch, "free").status == 0

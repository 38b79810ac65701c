"""These take the whole device, so they must not run beside other tests that need a GPU."""

import subprocess
import sys

import pytest
from harness import line_of, needs_gpu

SOURCE = "programs/fill_device.cu"
RESERVE_MIB = 300  # as docs/kernel-checks.md states it


@needs_gpu
@pytest.mark.parametrize("way", ["one", "pages", "small", "pool", "frames"])
def test_what_fits_natively_fits_less_the_reserve(build, run, whole_gpu, way):
    program = build(SOURCE, "nvcc -g -lineinfo -arch=sm_90")
    native = subprocess.run([program, "one"], capture_output=True, text=True, check=False)
    outcome = run("--kernels", program, way)
    assert (outcome.status, outcome.kinds) == (23, ["out-of-bounds"]), outcome.errors
    assert 0 <= int(native.stdout.split()[0]) - int(outcome.output.split()[0]) <= RESERVE_MIB
    (launch,) = (place for place in outcome.findings[0]["related"] if place["role"] == "launched")
    assert launch["location"]["line"] == line_of(SOURCE, "// past the end")
    assert "device memory ran short" in outcome.unchecked


@needs_gpu
def test_two_processes_can_fill_the_device_together(build, run, whole_gpu):
    outcome = run("--kernels", build(SOURCE, "nvcc -g -lineinfo -arch=sm_90"), "shared")
    assert (outcome.status, outcome.kinds) == (23, ["out-of-bounds"]), outcome.errors
    assert "the neighbour has its memory" in outcome.output


@needs_gpu
def test_the_device_can_be_filled_beside_a_kernel_that_waits_for_the_host(build, run, whole_gpu):
    program = build("programs/fill_beside_kernel.cu", "nvcc -g -lineinfo -arch=sm_90 -lcuda")
    native_mib = int(subprocess.run([program], capture_output=True, text=True, check=True).stdout)
    outcome = run("--kernels", program, str(native_mib - RESERVE_MIB))
    assert outcome.output == "all fitted\n", outcome.errors
    errors = [each["kind"] for each in outcome.findings if each["severity"] == "error"]
    assert sorted(errors) == ["api-error", "out-of-bounds"]  # the first is the request for too much
    assert "partly in the host's memory" in outcome.unchecked


FILL_WITH_TENSORS = """
import torch
free = torch.cuda.mem_get_info()[0] - (512 << 20)
tensors = [torch.empty(256 << 20, dtype=torch.uint8, device="cuda") for _ in range(free >> 28)]
print(int(tensors[-1][:100].fill_(1).sum()))
"""


@needs_gpu
def test_pytorch_can_fill_the_device(run, whole_gpu):
    outcome = run("--kernels", "--allow-unchecked", sys.executable, "-c", FILL_WITH_TENSORS)
    assert (outcome.output, outcome.status) == ("100\n", 0), outcome.errors

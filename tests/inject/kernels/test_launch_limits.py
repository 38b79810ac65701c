"""What launches natively launches with its checks, on a real GPU."""

import pytest
from harness import needs_gpu

EXPECTED = "recursion: cudaSuccess, result 29, gave up 0, stack 1024\ngrid: cudaSuccess, all met 1\n"


@needs_gpu
@pytest.mark.parametrize("flags", ["-arch=sm_90", "-arch=sm_90 -rdc=true", "-arch=compute_90 -rdc=true"])
def test_deep_recursion_behind_a_waiting_kernel_and_a_full_cooperative_grid(build, run, flags):
    outcome = run("--kernels", build("programs/at_the_limits.cu", f"nvcc -g -O2 -lineinfo {flags}"))
    assert (outcome.status, outcome.output, outcome.findings) == (0, EXPECTED, []), outcome.errors
    assert outcome.report["checked"]["checked_launches"] == 3

"""PyTorch's operators that call cuBLAS, cuDNN, cuFFT, cuSPARSE, cuSOLVER and NCCL, under --kernels."""

import sys

from harness import TESTS, line_of, needs_gpu

SCRIPT = "frameworks/kernels_libraries.py"


@needs_gpu
def test_only_the_faulty_operators_are_reported(run):
    outcome = run("--kernels", sys.executable, TESTS / SCRIPT)
    found = {finding["location"]["line"]: finding["message"] for finding in outcome.findings}
    of_call, of_kernel = line_of(SCRIPT, "# an unwritten factor"), line_of(SCRIPT, "# unwritten beside")
    assert outcome.kinds == ["uninitialized-read"] * 2 and found.keys() == {of_call, of_kernel}, outcome.errors
    assert found[of_call].startswith("cublasSgemm reads an element of B")

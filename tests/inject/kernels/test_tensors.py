"""PyTorch's and CuPy's tensors under --kernels, on a real GPU. host/test_tensor_shadow.py needs none."""

import re
import subprocess
import sys

import pytest
from harness import TESTS, needs_gpu

pytestmark = needs_gpu
SCRIPT = TESTS / "frameworks/kernels_tensors.py"


def expected_faults():
    """By kernel: the kind, the offset, the tensor's size, and the line that made it."""
    expected = {}
    for number, line in enumerate(SCRIPT.read_text().splitlines(), 1):
        for name, kind, offset, size in re.findall(r"# expect\((\w+)\): (\S+) (\S+) (\d+)", line):
            expected[name] = [(kind, int(offset), int(size), number)]
    return expected


def found_faults(outcome):
    found = {}
    for finding in outcome.findings:
        if finding["severity"] == "note":
            continue
        kernel = finding.get("kernel") or {}
        made = [place["location"]["line"] for place in finding["related"] if place["role"] == "acquired"]
        fault = finding["kind"], kernel.get("offset"), kernel.get("size"), *made
        found.setdefault(kernel.get("name"), []).append(fault)
    return found


@pytest.mark.parametrize(
    ("instrument", "allocator"),
    [
        ("ptx", "expandable_segments:False"),
        ("machine-code", "expandable_segments:False"),
        ("auto", "expandable_segments:True"),
        ("auto", "backend:cudaMallocAsync"),
    ],
)
def test_each_tensor_has_its_own_bounds_lifetime_and_unwritten_bytes(run, instrument, allocator):
    environment = {"PYTORCH_CUDA_ALLOC_CONF": allocator}
    outcome = run("--kernels", "--instrument", instrument, sys.executable, SCRIPT, environment=environment)
    assert outcome.output == "reached the end\n", outcome.errors
    expected = expected_faults()
    if "cudaMallocAsync" in allocator:  # a graph's own allocations count as written, and as live until it ends
        del expected["unwritten_in_a_graph"], expected["freed_in_a_graph"]
    assert found_faults(outcome) == expected, outcome.errors


def test_models_keep_their_results_eagerly_and_in_graphs(run):
    command = [sys.executable, TESTS / "frameworks/kernels_models.py"]
    native = subprocess.run(command, capture_output=True, text=True)
    assert (native.returncode, native.stdout.count("\n")) == (0, 5), native.stderr
    outcome = run("--kernels", *command)
    assert (outcome.status, found_faults(outcome), outcome.output) == (0, {}, native.stdout), outcome.errors

"""The routines of patched code, on a GPU. scenarios/kernel_machine_code_spaces.cu has shared and local memory."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from harness import GPUTALLY, TESTS, needs_gpu
from test_scenarios import run_case

FOLDER = Path(__file__).parent
TOOLS = Path(GPUTALLY).parents[1] / "tests"
pytestmark = needs_gpu


def output_of(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=120).stdout


def test_a_call_before_every_instruction_changes_no_result(build, tmp_path):
    (tmp_path / "routines.ptx").write_bytes(output_of(TOOLS / "patch_file", "source", "90"))
    routines = tmp_path / "routines.cubin"
    output_of("ptxas", "-arch=sm_90", "--maxrregcount=24", tmp_path / "routines.ptx", "-o", routines)
    pairs = {}
    for flag in ("-O3", "-G"):
        native = build(FOLDER / "delicate.cu", f"nvcc -cubin -arch=sm_90a {flag}")
        patched = tmp_path / f"{flag}.cubin"
        patched.write_bytes(output_of(TOOLS / "call_everywhere", native, routines))
        pairs[str(native)] = str(patched)

    lines = output_of(sys.executable, FOLDER / "run_delicate.py", *pairs, *pairs.values()).splitlines()
    runs = {(run["cubin"], run["kernel"]): run for run in map(json.loads, lines)}
    assert len(runs) == 4 * 6
    for (cubin, kernel), run in runs.items():
        if cubin in pairs:
            assert runs[pairs[cubin], kernel]["digest"] == run["digest"], kernel
            assert runs[pairs[cubin], kernel]["judged"] > 0 == run["judged"]


@pytest.mark.parametrize(
    "case",
    ["all_in_range", "past_global_memory", "past_shared_memory", "misaligned", "unwritten", "map_of_a_freed_block"],
)
def test_bulk_and_tensor_copies_give_the_findings_of_their_ptx(build, run, tmp_path, case):
    original = TESTS / "scenarios/kernel_bulk_copies.cu"
    program = build(original, "nvcc -g -O3 -lineinfo -arch=sm_90a -lcuda")
    # Machine code has no names for its variables.
    text = original.read_text().replace("message~tile", "message~shared")
    source = tmp_path / original.name
    source.write_text(text.replace("// options: --kernels", "// options: --kernels --instrument machine-code"))
    outcome = run_case(run, tmp_path, source, case, program, keeps=False)
    assert outcome.report["checked"]["machine_code_launches"] == outcome.report["checked"]["launches"]


@pytest.mark.parametrize(
    ("flags", "case"),
    [
        ("-G", "all_in_range"),
        ("-G", "in_a_header"),
        ("-G", "in_a_recursion"),
        ("-O3 -lineinfo -rdc=true", "before_other_calls"),
        ("-O3 -lineinfo -rdc=true", "through_a_pointer"),
    ],
)
def test_faults_in_separately_compiled_functions_show_their_callers(build, run, tmp_path, flags, case):
    source = TESTS / "scenarios/kernel_callers.cu"
    program = build(source, f"nvcc -g {flags} -gencode arch=compute_90,code=sm_90")
    run_case(run, tmp_path, source, case, program, keeps=False)

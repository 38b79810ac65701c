"""Loads and stores that skip their cells under a permit give the findings that a look at each cell would."""

import subprocess

import pytest
from harness import LLVM, line_of

SOURCE = "programs/long_walks.c"
GCC = "gcc -g -O1 -fopenmp -foffload=disable"
COMMANDS = {"gcc": f"{GCC} {{flags}}", "clang": f"{LLVM} {{flags}}"}
ONE_CHANGED = "the device reads element 61803 of values as 61803, but the host has 0.5"
ODD_ONE_LEFT = "the host reads element 61803 of values as 61803, but the device has -61801.5"
# Each case's message, and the line that wrote.
CASES = {
    "forwards": (ONE_CHANGED, "the host writes one"),
    "backwards": (ONE_CHANGED, "the host writes one"),
    "scattered": (ONE_CHANGED, "the host writes one"),
    "host_changes_all": (
        "the device reads element 61803 of values as 61803, but the host has 61803.5; "
        "elements 61803 to 99999 are stale",
        "the host writes all",
    ),
    "odd_one_left": (ODD_ONE_LEFT, "the device writes odd ones"),
    "even_one_left": (
        "the host reads element 61804 of values as 61804, but the device has 61804.5",
        "the device writes even ones",
    ),
    "another_thread": (ODD_ONE_LEFT, "the device writes odd ones"),
}


def check_case(run, program, case):
    message, writer = CASES[case]
    outcome = run(program, case, "faulty")
    (finding,) = outcome.findings
    assert finding["message"] == message
    assert finding["location"]["line"] == line_of(SOURCE, f"// {message[: message.index(' element')]}")
    assert f"written at {finding['location']['file']}:{line_of(SOURCE, writer)} " in outcome.errors


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("compiler", COMMANDS)
def test_a_stale_element_is_found_among_many(build, run, compiler, case):
    program = build(SOURCE, COMMANDS[compiler])
    check_case(run, program, case)
    correct = run(program, case)
    assert (correct.status, correct.findings, correct.report["checked"]["watched_processes"]) == (0, [], 1)
    assert correct.output == subprocess.run([build(SOURCE, GCC), case], capture_output=True, text=True).stdout


def test_a_permit_ends_before_the_edge_of_its_mapping(build, run):
    program = build(SOURCE, COMMANDS["gcc"])
    assert run(program, "past_the_end", "faulty").kinds == ["out-of-bounds"]
    assert run(program, "past_the_end").kinds == []


IS_X86 = subprocess.run(["gcc", "-dumpmachine"], capture_output=True, text=True).stdout.startswith("x86_64")
OPTIONS = ["-O0", "-O3 -pipe", "-fPIC -ffunction-sections -save-temps", *(["-masm=intel"] if IS_X86 else [])]


@pytest.mark.parametrize("options", OPTIONS)
def test_gcc_inlines_the_checks_where_it_can(build, run, options):
    program = build(SOURCE, f"{GCC} {options} {{flags}}")
    symbols = subprocess.run(["nm", "-u", program], capture_output=True, text=True, check=True).stdout
    assert ("gputally_missed_load8" in symbols) == (IS_X86 and "intel" not in options)
    check_case(run, program, "odd_one_left")

"""--kernels must find the fault in each generated kernel that has one, and nothing else. See kernel_generator.py.

KERNEL_SEED=NUMBER gives another thousand kernels. The tally is shown with pytest's -s, or on failure.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import gputally, needs_gpu
from kernel_generator import FAULTS, PROGRAMS, Program
from test_ptx import check

# The others take a pointer's origin, a variable's own bounds, or the checks of shared values and barriers.
FAULTS_IN_MACHINE_CODE = ("overrun", "underrun", "freed", "misaligned", "unwritten")


def findings_of(program, executable, folder, options=(), environment=None):
    """The findings, and the kernels that ended the program. It is started again after each of those."""
    findings, fatal, first = [], {}, 0
    while first < len(program.kernels):
        outcome = gputally("run", "--kernels", *options, executable, str(first), folder=folder, environment=environment)
        assert outcome.report, outcome.errors
        counts = outcome.report["checked"]
        assert counts["checked_launches"] == counts["launches"] > 0, outcome.unchecked or outcome.errors
        first += len(outcome.output.splitlines())
        if first < len(program.kernels):
            fatal[program.kernels[first]] = outcome.errors.partition("\n")[0]
            findings += [finding for finding in outcome.findings if finding["kind"] not in ("leak", "api-error")]
            first += 1
        else:
            assert outcome.status == (23 if outcome.findings else 0), outcome.errors
            findings += outcome.findings
    return findings, fatal


def line_in(program, finding):
    location = finding["location"] or {}
    return location.get("line") if Path(location.get("file") or "").stem == program.name else None


def mistakes(program, findings, fatal):
    """Yields the kernel or None, the sort of mistake, and its details."""
    found = set()
    for finding in findings:
        line = line_in(program, finding)
        kernel = next((kernel for kernel, lines in program.lines.items() if line in lines), None)
        verdict = (finding["kind"], finding["severity"])
        if line in program.marked and verdict == (FAULTS[kernel.fault][0], kernel.severity):
            found.add(kernel)
        else:
            yield kernel, "false alarm", f"{finding['kind']} at line {line}: {finding['message']}"
    for kernel in program.kernels:
        if kernel.fault and kernel not in found:
            yield kernel, "missed", f"line {min(program.marked.intersection(program.lines[kernel]))}"
        if kernel in fatal:
            yield kernel, "fatal", fatal[kernel]


def tally(programs, wrong):
    lines, sorts = [], ("missed", "false alarm", "fatal")
    for fault in (*FAULTS, None):
        kernels = [kernel for program in programs for kernel in program.kernels if kernel.fault == fault]
        counts = [len({kernel for _, kernel, how, _ in wrong if how == sort and kernel in kernels}) for sort in sorts]
        figures = ", ".join(f"{sort} {count}" for sort, count in zip(sorts, counts, strict=True))
        lines.append(f"{fault or 'correct':30}{len(kernels):4} kernels: {figures}")
    for program, kernel, sort, details in wrong:
        which = f"{kernel.name} ({kernel.fault or 'correct'}; {'; '.join(kernel.traits)})" if kernel else "no kernel"
        lines.append(f"{sort}: {program.name} {program.flags.split()[1]} {which}: {details}")
    return "\n".join(lines)


@needs_gpu
def test_no_miss_and_no_false_alarm(build, tmp_path):
    def judge(program):
        folder = tmp_path / program.name
        folder.mkdir()
        executable = build(program.save(folder), f"nvcc {program.flags}")
        return [(program, *mistake) for mistake in mistakes(program, *findings_of(program, executable, folder))]

    programs = [Program(number) for number in range(PROGRAMS)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        wrong = [mistake for batch in pool.map(judge, programs) for mistake in batch]
    print(f"\n{tally(programs, wrong)}")
    if wrong:
        pytest.fail(f"{len(wrong)} wrong verdicts, listed in the output; the sources are in {tmp_path}", pytrace=False)


def correct_line_of_last_atomic(program, finding):
    """ptxas's line table can put an atomic that ends a called function at the line of the `return`."""
    line = line_in(program, finding)
    if line:
        before, at = program.text.splitlines()[line - 2 : line]
        if line - 1 in program.marked and "atomic" in before and at.strip() == "return sum;":
            finding["location"]["line"] -= 1


@needs_gpu
def test_no_miss_and_no_false_alarm_in_machine_code(build, tmp_path):
    """Each way to find registers gets an optimised program and one built with -G.

    Nothing is followed while a kernel runs, so some unwritten values are missed: docs/unwritten-memory.md says which.
    """

    def judge(number, scratch):
        program = Program(number, faults=FAULTS_IN_MACHINE_CODE)
        folder = tmp_path / program.name
        folder.mkdir()
        executable = build(program.save(folder), f"nvcc {program.flags}")
        environment = {"GPUTALLY_SCRATCH": scratch, "GPUTALLY_CACHE_HOME": str(folder)}
        findings, fatal = findings_of(program, executable, folder, ["--instrument", "machine-code"], environment)
        for finding in findings:
            correct_line_of_last_atomic(program, finding)
        return program, [(program, *mistake) for mistake in mistakes(program, findings, fatal)]

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        judged = list(pool.map(judge, [0, 2, 3, 5, 6, 8], ["any", "any", "new", "new", "spilled", "spilled"]))
    wrong = [mistake for _, batch in judged for mistake in batch]
    print(f"\n{tally([program for program, _ in judged], wrong)}")
    unwritten = [kernel for program, _ in judged for kernel in program.kernels if kernel.fault == "unwritten"]
    excused = [mistake for mistake in wrong if mistake[1] in unwritten and mistake[2] == "missed"]
    if len(excused) < len(unwritten) / 2:
        wrong = [mistake for mistake in wrong if mistake not in excused]
    if wrong:
        pytest.fail(f"{len(wrong)} wrong verdicts, listed in the output; the sources are in {tmp_path}", pytrace=False)


def test_only_the_right_kind_at_the_right_line_counts():
    program = Program(0)
    faulty = [kernel for kernel in program.kernels if kernel.fault]

    def finding(kernel, kind=None, shift=0):
        line = min(program.marked.intersection(program.lines[kernel])) + shift
        location = {"file": f"/any/{program.name}.cu", "line": line}
        kind = kind or FAULTS[kernel.fault][0]
        return {"kind": kind, "severity": kernel.severity, "location": location, "message": ""}

    def verdicts(*findings):
        return [(kernel, sort) for kernel, sort, _ in mistakes(program, [*findings, *map(finding, faulty[1:])], {})]

    first = faulty[0]
    assert verdicts(finding(first)) == []
    assert verdicts() == [(first, "missed")]
    assert verdicts(finding(first, "leak")) == [(first, "false alarm"), (first, "missed")]
    assert verdicts(finding(first, shift=1)) == [(first, "false alarm"), (first, "missed")]


@pytest.mark.parametrize("number", [0, 2], ids=["optimised", "debug"])
def test_generated_ptx_assembles(build, tmp_path, number):
    program = Program(number, size=24)
    check(build(program.save(tmp_path), f"nvcc -ptx {program.flags}"), tmp_path)

"""The decoder's table, against nvdisasm's reading of what the assembler generates."""

import functools
import re
import subprocess

import ptx_statements
import pytest
from comparison import Comparison, one_of_each_form, readings, run_tool, with_each_bit_flipped
from cubins import kernels_cubin
from disassembler import EXIT, NOP, instructions_of, kernel_of, texts
from harness import ROOT

TARGETS = ["sm_80", "sm_86", "sm_89", "sm_90a"]
WRITE_SCOREBOARD, READ_SCOREBOARD = 110, 113  # their first bits
MACHINE = ROOT / "src/inject/kernels/machine"


@functools.cache
def statement_forms(target):
    command = ["ptxas", "-w", f"-arch={target}", "-o", "/dev/stdout", "/dev/stdin"]
    cubin = subprocess.run(command, input=ptx_statements.module(target).encode(), capture_output=True, check=True)
    return one_of_each_form(instructions_of(cubin.stdout))


@pytest.mark.parametrize("target", TARGETS)
def test_every_generated_instruction_is_read_as_nvdisasm_reads_it(build, tmp_path, target):
    instructions = list(statement_forms(target))
    for form in ("plain", "debug"):
        instructions += instructions_of(kernels_cubin(build, tmp_path, form, target).read_bytes())
    comparison = Comparison(one_of_each_form(instructions), target)
    assert len(comparison.texts) == len(comparison.instructions) > 500
    assert comparison.unknown() == []
    assert comparison.differences() == []


@pytest.mark.parametrize("target", ["sm_89", "sm_90a"])
def test_other_forms_of_accesses_are_read_rightly_or_are_unknown(target):
    forms = statement_forms(target)
    accesses = {}
    for instruction, reading in zip(forms, readings(forms, target), strict=True):
        if "access" in reading and not reading["access"]["is_opaque"]:
            accesses.setdefault(instruction & 0xFFF, instruction)
    comparison = Comparison([flipped for each in accesses.values() for flipped in with_each_bit_flipped(each)], target)
    assert len(comparison.texts) - len(comparison.unknown()) > 1500
    assert comparison.differences(is_mutated=True) == []


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
def test_scoreboards_belong_to_instructions_of_variable_latency(target):
    forms = statement_forms(target)
    with_scoreboards = []
    for instruction, reading in zip(forms, readings(forms, target), strict=True):
        has_scoreboard = instruction >> WRITE_SCOREBOARD & 0o77 != 0o77
        if has_scoreboard and re.search(r"R\d", reading["writes"] + reading["reads"]):
            assert reading["has_variable_latency"], reading
        # The patcher gives these scoreboards where they have none, which must be legal.
        if reading["takes_scoreboards"]:
            field = WRITE_SCOREBOARD if re.search("[RP]", reading["writes"]) else READ_SCOREBOARD
            with_scoreboards.append(instruction & ~(7 << field))
    assert len(texts(with_scoreboards, target)) == len(with_scoreboards) > 200


# Each changes one row of the table, and gives the start of an instruction and what must then differ in it.
DELIBERATE_ERRORS = [
    ("OP_DMUL, {D(2),", "OP_DMUL, {D(1),", "DMUL", "writes"),
    ("OP_FSEL, {D(1), A(1), LAST(1), P_IN}", "OP_FSEL, {D(1), A(1), LAST(1)}", "FSEL", "reads"),
    (".layout = LAYOUT_STG", ".layout = LAYOUT_ST", "STG", "sides"),
    (".layout = LAYOUT_RED_FLOAT", ".layout = LAYOUT_RED", "REDG", "size"),
    ("OP_EXIT, {P_IN}, 0, CONTROL_EXIT", "OP_EXIT, {P_IN}", "EXIT", "control"),
    ("OP_POPC", "OP_BREV", "POPC", "name"),
]


def test_errors_in_the_table_are_noticed(tmp_path):
    table = (MACHINE / "isa/opcodes.def").read_text()
    for right, wrong, _, _ in DELIBERATE_ERRORS:
        assert right in table
        table = table.replace(right, wrong)
    changed = tmp_path / "inject/kernels/machine/isa/opcodes.def"
    changed.parent.mkdir(parents=True)
    changed.write_text(table)
    sources = [
        *MACHINE.glob("isa/*.c"),
        *MACHINE.glob("cubin/*.c"),
        *ROOT.glob("src/base/*.c"),
        ROOT / "src/inject/kernels/shadow/manifest.c",
        ROOT / "src/runtimes/cuda/cubin.c",
        ROOT / "tests/inject/kernels/machine/isa/isa_tool.c",
    ]
    tool = tmp_path / "isa_tool"
    subprocess.run(["gcc", "-D_GNU_SOURCE", f"-I{tmp_path}", f"-I{ROOT}/src", *sources, "-o", tool], check=True)
    differences = Comparison(statement_forms("sm_90a"), "sm_90a", tool).differences()
    for _, _, name, what in DELIBERATE_ERRORS:
        assert any(name in line and f": {what}: " in line for line in differences), name


LDG_WITH_32_BIT_ADDRESS = 0x000FC000_001E0800_00000000_06187381
BRANCH_PAST_THE_END = 0x000FC000_03800000_00000100_00007947


@pytest.mark.parametrize(
    ("instruction", "reason"),
    [
        (NOP & ~0xFFF | 0x95B, "it has an instruction that gputally does not know (opcode 0x95b), at offset 0x10"),
        (LDG_WITH_32_BIT_ADDRESS, "it has an instruction that gputally does not know (opcode 0x381), at offset 0x10"),
        (BRANCH_PAST_THE_END, "it has a branch that leaves its function, at offset 0x10"),
    ],
)
def test_a_function_that_is_not_understood_is_refused(tmp_path, instruction, reason):
    cubin = tmp_path / "k.cubin"
    cubin.write_bytes(kernel_of([NOP, instruction, EXIT], "sm_90"))
    with pytest.raises(subprocess.CalledProcessError) as failure:
        run_tool("analyse", cubin)
    assert failure.value.stderr == f"k: {reason}\n"

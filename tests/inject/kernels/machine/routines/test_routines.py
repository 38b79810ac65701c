"""How the routines are copied into a function, by nvdisasm's reading, and which assembled ones are refused."""

import re
import subprocess
from pathlib import Path

import pytest
from cubins import assemble, describe, output_of, text_of
from patched import TOOL, listing, patch, routines
from test_ptx import needs_ptxas

pytestmark = needs_ptxas

FOLDER = Path(__file__).parent
STORE = """.version 8.0 .target sm_80 .address_size 64
.visible .const .b8 earlier[100];
.visible .entry store(.param .u64 at) { .reg .u64 p; ld.param.u64 p, [at]; st.global.u32 [p], 1; }
"""
DEFAULT_STACK_BYTES = 1024


def registers_in(code, file):
    return {int(number) for each in code for number in re.findall(rf"\b{file}(\d+)", " ".join(each.operands))}


def constants_in(code):
    return [int(offset, 0) for each in code for offset in re.findall(r"c\[0x3\]\[(0x\w+)\]", " ".join(each.operands))]


@pytest.mark.parametrize(("architecture", "toolkit"), [("sm_80", 12), ("sm_86", 13), ("sm_90", 12), ("sm_90", 13)])
def test_copy_of_a_routine_never_lets_other_lanes_run_and_saves_what_it_uses(tmp_path, architecture, toolkit):
    source = text_of(TOOL, "source", architecture.removeprefix("sm_"))
    assembled = tmp_path / f"routines-{architecture}.cubin"
    routine = listing(assemble(source, assembled, architecture, ["--maxrregcount=24"], toolkit))["check_access"]
    patched = patch(assemble(STORE, tmp_path / "store.cubin", architecture), architecture)
    code = listing(patched.path)["store"]

    (start,), (end,) = ([i for i, each in enumerate(code) if each.mnemonic == name] for name in ("BSSY", "BSYNC"))
    assert code[start].target == end + 1 and code[start].operands[0] == code[end].operands[0] == "B15"
    alone = code[start + 2 : end]
    assert not {each.mnemonic for each in alone} & {"YIELD", "BREAK", "EXIT", "WARPSYNC"}
    assert all(start < each.target <= end for each in alone if each.target is not None)

    saved = {each.operands[1] for each in alone[:40] if each.mnemonic == "MOV"}
    restored = {each.operands[0] for each in alone[-40:] if each.mnemonic == "R2UR"}
    assert {f"UR{number}" for number in registers_in(routine, "UR")} <= saved & restored
    assert max(registers_in(alone, "R")) < 22

    # The state lies after the program's own constants.
    assert {offset - 112 for offset in constants_in(alone)} - {0} == set(constants_in(routine)) - {0}
    assert describe(patched.path)["functions"]["store"]["stack_bytes"] < DEFAULT_STACK_BYTES // 3


@pytest.mark.parametrize(
    ("change", "flags", "reason"),
    [
        ("", ["--maxrregcount=64"], "uses a register that is not saved"),
        ("bar.sync 0;", ["--maxrregcount=24"], "waits for other threads"),
        ("trap;", ["--maxrregcount=24"], "traps"),
        ("ld.const.u32 site, [other];", ["--maxrregcount=24"], "reads a constant that other kernels lack"),
    ],
)
def test_routines_that_could_harm_a_kernel_are_refused(tmp_path, change, flags, reason):
    source = text_of(TOOL, "source", "80").replace(".visible .entry", ".visible .const .u32 other;\n.visible .entry")
    assert source.count("in_shared:") == 1
    odd = assemble(source.replace("in_shared:", f"in_shared: {change}"), tmp_path / "odd.cubin", "sm_80", flags)
    cubin = assemble(STORE, tmp_path / "store.cubin", "sm_80")
    done = subprocess.run([TOOL, "patch", odd, cubin, tmp_path / "out"], capture_output=True, text=True)
    assert done.returncode == 1 and reason in done.stderr


def test_calls_at_any_instruction_are_legal_beside_divergence_and_wgmma(build, tmp_path):
    cubin = build(FOLDER / "delicate.cu", "nvcc -cubin -arch=sm_90a -O3")
    patched = tmp_path / "patched.cubin"
    patched.write_bytes(output_of(TOOL.with_name("call_everywhere"), cubin, routines(tmp_path, "sm_90")))
    before, after = listing(cubin), listing(patched)
    assert before.keys() == after.keys()
    for name, code in after.items():
        assert sum(each.mnemonic == "CALL" for each in code) > len(before[name]) // 2


def test_both_sides_of_each_copy_are_checked(build, tmp_path):
    cubin = tmp_path / "copies.cubin"
    cubin.write_bytes(build("scenarios/kernel_bulk_copies.cu", "nvcc -cubin -arch=sm_90a -O3").read_bytes())
    patched = patch(cubin, "sm_90")
    writes, uses, shared, bulk, tensor = 0x200, 0x100, 0x800, 0x800000, 0x1000000
    wanted = {
        "UBLKCP.S.G": [bulk | 15, bulk | shared | writes | 15],
        "UBLKCP.S.G.MULTICAST": [bulk | 15, bulk | shared | writes | 15],
        "UBLKCP.G.S": [bulk | shared | 15, bulk | writes | 15],
        "UTMALDG.2D": [tensor, tensor | shared | writes | 127],
        "UTMASTG.2D": [tensor | shared | 127, tensor | writes],
        "UTMAREDG.2D.ADD": [tensor | shared | 127, tensor | writes | uses],
    }
    seen = set()
    for kernel, code in listing(cubin).items():
        for index, copy in enumerate(code):
            if copy.name in wanted:
                own = [site.how for site in patched.sites if (site.kernel, site.index) == (kernel, index)]
                assert own == wanted[copy.name]
                seen.add(copy.name)
    assert seen == wanted.keys()
    for code in listing(patched.path).values():
        has_summary = False  # a trampoline must load the summary's address before it uses that
        for each in code:
            assert has_summary or each.mnemonic != "LDG" or "UR60" not in each.operands[1]
            has_summary |= each.mnemonic == "ULDC" and each.operands[0] == "UR60"
            has_summary &= (each.mnemonic, each.guard) != ("BRA", "PT")
    assert describe(patched.path)["functions"].values() and all(
        function["stack_bytes"] < DEFAULT_STACK_BYTES * 2 // 3
        for function in describe(patched.path)["functions"].values()
    )


def test_routine_for_copies_is_assembled_only_for_code_that_has_some(build, tmp_path):
    plain = assemble(STORE, tmp_path / "store.cubin", "sm_90")
    copying = tmp_path / "copies.cubin"
    copying.write_bytes(build("scenarios/kernel_bulk_copies.cu", "nvcc -cubin -arch=sm_90a -O3").read_bytes())
    assert "check_copy" in text_of(TOOL, "source", "90", copying)
    source = text_of(TOOL, "source", "90", plain)
    assert "check_copy" not in source
    assemble(source, tmp_path / "routines-sm_90.cubin", "sm_90", ["--maxrregcount=24"])
    assert len(patch(plain, "sm_90").sites) == 1

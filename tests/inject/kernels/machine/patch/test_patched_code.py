"""What must hold for any patched function, by nvdisasm's reading of it."""

import re

import pytest
from cubins import describe, kernels_cubin, output_of
from patched import NO_SCOREBOARD, listing, patch
from test_ptx import needs_ptxas

pytestmark = needs_ptxas

GLOBAL_ACCESSES = {"LD", "LDG", "ST", "STG", "ATOM", "ATOMG", "RED", "REDG", "LDGSTS"}
ADDED = {
    *("MOV", "IADD3", "IMAD", "SEL", "LOP3", "LEA", "SHF", "ISETP", "PLOP3", "VOTE", "P2R", "R2P", "S2R", "QSPC"),
    *("LDG", "STG", "RED", "REDG", "LDL", "STL", "NOP", "BRA", "CALL", "IMNMX", "VIMNMX"),
    *("SHFL", "CS2R", "ULDC", "S2UR", "R2UR", "STS", "LDS", "BAR", "WARPSYNC", "LEPC"),
}
SITE_BITS, SUMMARY_PAIR = 27, "UR60"


def is_copy_of(instruction, original):
    if original.mnemonic == "CALL" and original.target is not None:
        return (instruction.name, instruction.target) == (original.name, original.target)
    return instruction.essence == original.essence


def follow_every_path(original, code, first):
    """Checks that each runs the program's instructions once and in order, from the branch at `first`.

    Returns the index at which they end, and the site that is passed to a routine before each access.
    """
    ends, sites, seen, left = set(), {}, set(), [(code[first].target, first, False)]
    while left:
        place, expected, has_summary = state = left.pop()
        if state in seen:
            continue
        seen.add(state)
        instruction = code[place]
        if place < len(original):
            assert place == expected
            ends.add(place)
        elif instruction.mnemonic == "BRA":
            # A copy that is made once for the warp is dropped by a branch round it.
            drops = instruction.target == place + 2 and is_copy_of(code[place + 1], original[expected])
            left.append((instruction.target, expected + drops, has_summary))
            if instruction.guard != "PT":
                left.append((place + 1, expected, has_summary))
        elif is_copy_of(instruction, original[expected]):
            is_access = any("[" in operand and not operand.startswith("c[") for operand in instruction.operands)
            assert is_access or instruction.guard == original[expected].guard
            lost_waits = original[expected].field(116, 6) & ~instruction.field(116, 6)
            assert not lost_waits or instruction.mnemonic == "CALL"  # whose return address is set after those waits
            left.append((place + 1, expected + 1, has_summary))
        else:
            assert instruction.mnemonic in ADDED, instruction
            if instruction.mnemonic == "CALL":
                moves = [each for each in code[place - 12 : place] if each.mnemonic == "MOV"]
                sites.setdefault(expected, set()).add(moves[-4].field(32, SITE_BITS))
            has_summary |= instruction.mnemonic == "ULDC" and instruction.operands[0] == SUMMARY_PAIR
            assert has_summary or SUMMARY_PAIR not in " ".join(instruction.operands), "it holds what another warp left"
            left.append((place + 1, expected, has_summary))
    (end,) = ends
    return end, sites


def check_function(original, code, sites):
    checked, index = {}, 0
    while index < len(original):
        if code[index].mnemonic == "BRA" and code[index].target >= len(original):
            index, found = follow_every_path(original, code, index)
            checked |= found
            continue
        old, new = original[index], code[index]
        assert (new.essence, new.guard, new.field(116, 6)) == (old.essence, old.guard, old.field(116, 6))
        for before, after in zip(old.scoreboards, new.scoreboards, strict=True):
            assert before in (after, NO_SCOREBOARD)
        assert old.mnemonic not in GLOBAL_ACCESSES, f"{old} has no check"
        index += 1
    for index, numbers in checked.items():
        # The site of a call, which has no size, is passed after it.
        assert {sites[number].index + (sites[number].size == 0) for number in numbers} == {index}
    assert {index for index, each in enumerate(original) if each.mnemonic in GLOBAL_ACCESSES} <= set(checked)


def highest_register(code):
    return max(int(number) for each in code for number in re.findall(r"\bR(\d+)", " ".join(each.operands)))


def deepest_spill(code):
    texts = (" ".join(each.operands) for each in code if each.mnemonic == "STL")
    return max([0, *(int(depth, 16) for text in texts for depth in re.findall(r"\[R1\+-(\w+)\]", text))])


def warps_that_fit(registers):
    return min(512 // (-(-registers // 8) * 8), 16)


def check_cubin(cubin, architecture, scratch):
    patched = patch(cubin, architecture, scratch)
    assert patched.why_unchecked == {}
    originals, results = listing(cubin), listing(patched.path)
    before, after = describe(cubin)["functions"], describe(patched.path)["functions"]
    for name, original in originals.items():
        code = results[name]
        check_function(original, code, patched.sites)
        assert highest_register(code) + 3 <= after[name]["registers"] or len(code) == len(original)
        if before[name]["is_kernel"]:
            assert warps_that_fit(after[name]["registers"]) == warps_that_fit(before[name]["registers"])
            is_bounded = before[name]["stack_bytes"] < 0xFFFFFFFF
            assert after[name]["stack_bytes"] >= before[name]["stack_bytes"] + is_bounded * deepest_spill(code)


@pytest.mark.parametrize(
    ("architecture", "form", "scratch"),
    [
        ("sm_80", "plain", "spilled"),
        ("sm_86", "debug", "any"),
        ("sm_89", "linked", "new"),
        ("sm_90", "plain", "any"),
        ("sm_90", "debug", "spilled"),
    ],
)
def test_program_is_kept_and_every_access_is_checked(build, tmp_path, architecture, form, scratch):
    check_cubin(kernels_cubin(build, tmp_path, form, architecture), architecture, scratch)


def test_bulk_copies_keep_the_program(build, tmp_path):
    cubin = tmp_path / "copies.cubin"
    cubin.write_bytes(build("scenarios/kernel_bulk_copies.cu", "nvcc -cubin -arch=sm_90a").read_bytes())
    check_cubin(cubin, "sm_90", "any")


def test_kernel_at_its_register_limit_keeps_its_occupancy(build, tmp_path):
    cubin = tmp_path / "full.cubin"
    cubin.write_bytes(build("programs/many_registers.cu", "nvcc -cubin -arch=sm_90 -maxrregcount=64").read_bytes())
    check_cubin(cubin, "sm_90", "any")


def test_kernel_with_an_unknown_instruction_is_left_unchanged(build, tmp_path):
    cubin = kernels_cubin(build, tmp_path)
    before = listing(cubin)["inlined"]
    image, text = cubin.read_bytes(), b"".join(each.bits.to_bytes(16, "little") for each in before)
    damaged = text[:16] + (0x7FFF).to_bytes(16, "little") + text[32:]
    assert image.count(text) == 1
    cubin.write_bytes(image.replace(text, damaged))
    patched = patch(cubin, "sm_90")
    assert list(patched.why_unchecked) == ["inlined"]
    assert "0x10" in patched.why_unchecked["inlined"]
    assert damaged in patched.path.read_bytes()
    assert {site.kernel for site in patched.sites} >= {"direct", "placeholder"}
    assert "inlined" not in {site.kernel for site in patched.sites}


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_what_atomics_ask_of_their_word(tmp_path, architecture):
    """A narrow one may reach past its block's end, and an exchange may be the first write."""
    how_uses, how_partly = 0x100, 0x1000
    cases = {
        "masked": ("and.b64 p, p, -4; red.global.or.b32 [p], t;", how_partly),
        "lowered": ("and.b64 low, p, 2; sub.u64 p, p, low; red.global.or.b32 [p], t;", how_partly),
        "whole": ("red.global.or.b32 [p], t;", how_uses),
        "exchange": ("atom.global.exch.b32 t, [p], t;", 0),
        "tested_exchange": ("atom.global.exch.b32 t, [p], t; setp.eq.u32 q, t, 0; @q trap;", how_uses),
    }
    kernel = """.visible .entry {}(.param .u64 start) {{ .reg .u64 p, low; .reg .u32 t; .reg .pred q;
      mov.u32 t, %tid.x; ld.param.u64 p, [start]; mad.wide.u32 p, t, 2, p; {} }}\n"""
    source = tmp_path / "atomics.ptx"
    kernels = "".join(kernel.format(name, body) for name, (body, _) in cases.items())
    source.write_text(f".version 8.0\n.target sm_80\n.address_size 64\n{kernels}")
    output_of("ptxas", f"-arch={architecture}", source, "-o", source.with_suffix(".cubin"))
    sites = patch(source.with_suffix(".cubin"), architecture).sites
    meanings = {site.kernel: site.how & (how_uses | how_partly) for site in sites}
    assert meanings == {name: how for name, (_, how) in cases.items()}

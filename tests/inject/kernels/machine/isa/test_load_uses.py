"""Whether a load's value matters in machine code. The kernels' names in load_uses.cu give the answers."""

from pathlib import Path

import pytest
from comparison import analysis
from cubins import assemble

KERNELS = Path(__file__).with_name("load_uses.cu")
# With -G these values pass through calls or the stack, or their condition is computed anew.
MISSED_WITH_DEBUGGING = {
    "matters_bfloat",
    "matters_bounds_a_loop",
    "matters_halves",
    "matters_quotient",
    "matters_root",
    "matters_under_its_own_condition",
    "matters_vector",
}


@pytest.mark.parametrize(("target", "flags"), [("sm_80", ""), ("sm_90", ""), ("sm_90", "-G")])
def test_only_values_that_are_sure_to_matter_count(build, tmp_path, target, flags):
    ptx = build(KERNELS, f"nvcc -ptx -w -arch=sm_80 {flags}").read_text()
    functions = analysis(assemble(ptx, tmp_path / "k.cubin", target, ["-g"] if flags else []))
    kernels = {name: code for name, code in functions.items() if name.startswith(("matters_", "quiet_", "copies_"))}
    assert len(kernels) > 40
    mattering, copying = set(), set()
    for name, code in kernels.items():
        loads = [bool(each["mattering_registers"]) for each in code if each["name"] in ("LD", "LDG")]
        assert len(set(loads)) == 1, name
        if loads[0]:
            mattering.add(name)
        if any(each["is_copy"] for each in code):
            copying.add(name)
    missed = MISSED_WITH_DEBUGGING if flags else set()
    assert mattering == {name for name in kernels if name.startswith("matters_")} - missed
    # With -G this one builds its result on the stack, and copies it from there.
    from_the_stack = {"quiet_bit_field_set"} if flags else set()
    assert copying == {name for name in kernels if name.startswith("copies_")} | from_the_stack

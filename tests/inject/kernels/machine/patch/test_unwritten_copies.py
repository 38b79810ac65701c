"""A kernel's copy of an unwritten value leaves its target unwritten. The checks run in simulator.py."""

import itertools
import re

import pytest
from cubins import output_of
from patched import listing, patch
from simulator import Thread
from test_global_checks import MIDDLE, PAGE, WAYS, Memory
from test_ptx import needs_ptxas

pytestmark = needs_ptxas

SIZE = 8
SOURCE, TARGET = MIDDLE - PAGE // 2, MIDDLE + PAGE // 2
HOW_WRITES, HOW_FOLLOWED = 0x200, 0x8000
KERNEL = """.version 8.0 .target sm_80 .address_size 64
.visible .entry copy(.param .u64 table) {
  .reg .u64 own, source, target, value; .reg .u32 t;
  mov.u32 t, %tid.x;
  ld.param.u64 own, [table];
  mad.wide.u32 own, t, 16, own;
  ld.global.v2.u64 {source, target}, [own];
  nanosleep.u32 1; // no trampoline reaches past this
  ld.global.u64 value, [source];
  st.global.u64 [target], value;
}"""

# The range that is unwritten, and whether the target then is marked, or reported to the host as a copy.
STATES = [
    (range(0), False, False),
    (range(TARGET, TARGET + PAGE), True, False),
    (range(SOURCE + 1, TARGET + PAGE), True, False),  # one byte of the source is written
    (range(SOURCE, SOURCE + SIZE), False, False),
    (range(SOURCE, TARGET + PAGE), False, True),
]


@pytest.mark.parametrize(("architecture", "scratch"), WAYS)
def test_only_a_copy_of_written_memory_marks_its_target(tmp_path, architecture, scratch):
    cubin = tmp_path / "copy.cubin"
    output_of("ptxas", f"-arch={architecture}", "--input-as-string", KERNEL, "-o", cubin)
    patched = patch(cubin, architecture, scratch)
    original, code = listing(cubin)["copy"], listing(patched.path)["copy"]
    _, load, store = patched.sites
    assert store.how & HOW_WRITES and store.how & HOW_FOLLOWED

    for (unwritten, is_marked, is_reported), has_summary in itertools.product(STATES, (False, True)):
        memory = Memory(unwritten, has_summary)
        thread = Thread(original, code, memory)
        for site, address in ((load, SOURCE), (store, TARGET)):
            base = int(re.search(r"\[R(\d+)", " ".join(original[site.index].operands))[1])
            thread.values |= {f"R{base}": address & 0xFFFFFFFF, f"R{base + 1}": address >> 32}
        before = dict(thread.values)
        thread.run(load.index)
        case = f"{unwritten=}, {has_summary=}"
        assert memory.marked == (set(range(TARGET, TARGET + SIZE)) if is_marked else set()), case
        assert thread.faulty_sites == ([2] if is_reported else []), case
        # The simulator drops whatever the routine is called for.
        assert load.index in thread.made and (store.index in thread.made) != is_reported, case
        assert before.items() <= thread.values.items() or scratch != "spilled", case

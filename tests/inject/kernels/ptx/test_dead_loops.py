"""ptxas 13.0 crashes on a dead loop that makes a call, if its kernel or a callee has a `frequency` pragma.

The rewriter foresees a branch on a constant. The second try, with standard calls, covers whatever else ptxas folds.
"""

import pytest
from rewriting import rewrite_body
from test_ptx import assembler_errors, needs_ptxas

CALLEE = ".func callee() { st.global.u32 [table], 1; ret; }"
START = "ld.param.u64 x, [first]; mov.u32 a, %tid.x; setp.lt.u32 p, a, 9; setp.eq.u32 q, a, 1;"
# The ways in which a loop comes to make a call. The last has only the calls of our own checks.
LOOP_BODIES = {
    "call": "call callee;",
    "division": "div.rn.f64 u, u, 0d401C000000000000;",
    "access": "ld.global.u64 u, [u];",
}
# Both leave `folded` false. pow(x, 2) has the first, as a test of its exponent.
CONSTANT = "mov.f64 w, 0d4000000000000000; mov.b64 {b, c}, w; setp.eq.s32 folded, c, 0x3F500000;"
IDENTITY = "and.b32 c, a, 0; setp.eq.u32 folded, c, 1;"


def loop_behind(test, loop_body):
    return f""".reg .pred folded; {START} mov.u64 u, x;
        @p bra entered; bra.uni aside;
        entered: st.global.u32 [table], a; {test} @folded bra again; bra.uni joined;
        again: {loop_body} @q bra again; bra.uni done;
        aside: mov.u64 u, 0;
        joined: done: st.global.u64 [x], u; ret;"""


@needs_ptxas
@pytest.mark.parametrize(("test", "mode"), [(CONSTANT, "whole"), (IDENTITY, "standard")], ids=["constant", "identity"])
@pytest.mark.parametrize("loop_body", LOOP_BODIES)
def test_a_kernel_with_a_dead_loop_assembles(tmp_path, test, mode, loop_body):
    rewriting = rewrite_body(loop_behind(test, LOOP_BODIES[loop_body]), CALLEE, mode, version="9.0")
    assert not assembler_errors(rewriting.whole, tmp_path)


def test_a_branch_on_a_thread_keeps_the_frequencies():
    body = loop_behind("setp.eq.u32 folded, a, 77;", LOOP_BODIES["call"])
    assert "frequency" in rewrite_body(body, CALLEE, version="9.0").code


@pytest.mark.parametrize(("kind", "keeps_frequencies"), [(".func", False), (".entry", True)])
def test_a_dead_loop_matters_to_a_caller_but_not_to_another_kernel(kind, keeps_frequencies):
    before = f"{kind} spin() {{ .reg .pred never; mov.pred never, 0; again: @never bra again; ret; }}"
    assert ("frequency" in rewrite_body("ret;", before, version="9.0").code) == keeps_frequencies

"""What the rewriter adds round malloc, free and trap."""

import pytest
from rewriting import rewrite_body

FUNCTIONS = """
.extern .func (.param .b64 r) malloc(.param .b64 n);
.extern .func free(.param .b64 p);
.extern .func (.param .b32 r) cudaMalloc(.param .b64 p);
"""
MALLOC = "{ .param .b64 n; st.param.b64 [n], u; .param .b64 r; call (r), malloc, (n); ld.param.b64 v, [r]; }"
FREE = "{ .param .b64 n; st.param.b64 [n], v; call free, (n); }"
FOLLOWED, UNSEEN = 0x4000000, 0x8000000


def test_the_size_and_the_result_of_malloc_reach_the_shadow():
    code = rewrite_body(MALLOC, FUNCTIONS).code
    steps = ["mov.b64 #heap, u;", "st.param.b64 [n], u;", "ld.param.b64 v", "__gputally_heap_allocated, (v, #heap);"]
    assert sorted(steps, key=code.index) == steps


def test_free_is_given_what_its_check_returns():
    code = rewrite_body(FREE, FUNCTIONS).code
    steps = ["mov.b64 #heap, v;", "(#use), __gputally_heap_freeing", "st.param.b64 [n], #use;", "call free"]
    assert sorted(steps, key=code.index) == steps


@pytest.mark.parametrize(
    ("body", "uses"),
    [
        (MALLOC + FREE, {FOLLOWED}),
        ("mov.u64 u, malloc;", {UNSEEN}),
        (FREE.replace("call", "@p call"), {UNSEEN}),
        ("{ .param .b64 n; st.param.b64 [n], u; .param .b32 r; call (r), cudaMalloc, (n); }", {UNSEEN}),
        ("add.u64 u, u, 1;", set()),
    ],
)
def test_the_manifest_says_how_the_heap_is_used(body, uses):
    assert {site[4] & (FOLLOWED | UNSEEN) for site in rewrite_body(body, FUNCTIONS).rows("s")} - {0} == uses


def test_only_a_thread_that_will_trap_is_held_back():
    code = rewrite_body("@!q trap;").code
    steps = ["and.pred #p", "@!#p bra $gt_delayed", "%globaltimer", "@!q trap;"]
    assert sorted(steps, key=code.index) == steps

"""Whether a load of unwritten memory is an error at once, is followed by a tag, or can only give a warning."""

import pytest
from rewriting import rewrite_body

GLOBAL = "ld.global.u32 c, [u];"
SHARED = "mov.u32 a, tile; add.u32 b, a, i; ld.shared.u32 c, [b];"
USE = "add.u32 d, c, 1; st.global.u32 [x], d;"
FUNCTIONS = """
.extern .func outside(.param .b32 v);
.func (.param .b32 r) next(.param .b32 v) { .reg .b32 a; ld.param.b32 a, [v]; add.u32 a, a, 1; st.param.b32 [r], a; }
.func (.param .b32 r) either(.param .b32 v) {
  .reg .pred p; .reg .b32 a; ld.param.b32 a, [v]; selp.b32 a, a, 0, p; st.param.b32 [r], a;
}
.func decide(.param .b32 v) {
  .reg .pred p; .reg .b32 a; ld.param.b32 a, [v]; setp.eq.u32 p, a, 0; @p bra end; end: ret;
}
"""


def call(function, results="(got), "):
    fetch = "ld.param.b32 i, [got];" if results else ""
    return f"{{ .param .b32 given, got; st.param.b32 [given], c; call {results}{function}, (given); {fetch} }}"


@pytest.mark.parametrize("load", [GLOBAL, SHARED], ids=["global", "shared"])
@pytest.mark.parametrize(
    ("then", "expected"),
    [
        (USE, "error"),
        ("mad.wide.u32 y, c, 4, x; st.global.u32 [y], 0;", "error"),
        ("mad.wide.u32 y, c, 4, x; ld.global.u32 d, [y]; st.global.u32 [x], d;", "error"),
        ("red.global.add.u32 [x], c;", "error"),
        ("cvt.rn.f32.u32 d, c; st.global.f32 [x], d;", "error"),
        ("add.u32 d, c, 1; bra past; ret; past: st.global.u32 [x], d;", "error"),
        ("setp.eq.u32 p, c, 0; selp.b32 d, 1, 2, p; st.global.u32 [x], d;", "error"),
        ("setp.eq.u32 p, c, 0; @p bra past; past: ret;", "error"),
        ("@p bra past; @q bra past; past:" + USE, "error"),
        ("add.f32 d, a, a; mul.f32 d, d, c; st.global.f32 [x], d;", "error"),
        (call("next") + "st.global.u32 [x], i;", "error"),
        (call("decide", ""), "error"),
        ("mad.wide.u32 y, c, 4, x; ld.global.u32 d, [y];", "followed"),
        ("add.u32 d, c, 1; st.shared.u32 [tile], d;", "followed"),
        ("add.u32 d, c, 1; st.local.u32 [frame], d;", "followed"),
        ("add.u32 d, c, 1; st.u32 [y], d;", "followed"),
        ("add.u32 d, c, 1; @p st.global.u32 [x], d;", "followed"),
        ("add.u32 d, c, 1; mov.u32 d, 0; st.global.u32 [x], d;", "followed"),
        ("shfl.sync.down.b32 c, c, 1, 31, -1;" + USE, "followed"),
        ("and.b32 c, c, i;" + USE, "followed"),
        ("mul.lo.u32 c, c, i;" + USE, "followed"),
        ("selp.f32 d, 0f3F800000, 0f00000000, p; mul.f32 c, c, d; st.global.f32 [x], c;", "followed"),
        ("selp.b32 c, c, 0, p;" + USE, "followed"),
        ("@p exit;" + USE, "followed"),
        ("brx.idx i, targets;" + USE, "followed"),
        (call("next"), "followed"),
    ],
)
def test_only_a_value_that_is_sure_to_matter_is_reported_at_its_load(load, then, expected):
    assert rewrite_body(load + then, FUNCTIONS).unwritten == expected


def test_a_copy_is_followed_from_global_memory_only():
    assert "__gputally_mark_copy" in rewrite_body(GLOBAL + "st.global.u32 [x], c;").code
    assert rewrite_body(SHARED + "st.global.u32 [x], c;").unwritten == "ignored"


def verdicts(then):
    """Whether a followed value can end as an error, and whether as a warning."""
    code = rewrite_body(GLOBAL + "@p exit;" + then, FUNCTIONS).code
    return code.count("or.b32 #verdict") > 0, code.count("max.u32 #verdict") > 0


@pytest.mark.parametrize(
    ("then", "expected"),
    [
        (USE, (True, False)),
        ("add.u32 d, c, 1; st.local.u32 [frame], d;", (False, True)),
        ("add.u32 d, c, 1; st.shared.u32 [tile], d;", (False, False)),
        ("add.u32 d, c, 1; st.shared.u8 [tile], d;", (False, True)),
        ("add.u32 d, c, 1; st.u32 [y], d;", (True, True)),
        (call("outside", ""), (False, True)),
        (call("either") + "add.u32 d, i, 1; st.global.u32 [x], d;", (False, True)),
    ],
)
def test_a_value_that_cannot_be_followed_is_never_an_error(then, expected):
    assert verdicts(then) == expected


def test_the_rest_of_a_bit_fields_word_is_not_followed():
    assert verdicts("and.b32 a, c, -8; or.b32 b, a, i; add.u32 d, b, 1; st.global.u32 [x], d;") == (False, False)


@pytest.mark.parametrize(("then", "expected"), [("st.global.u32 [x], i;", "error"), ("", "followed")])
def test_a_returned_value_is_a_result_if_every_caller_makes_it_one(then, expected):
    loads = ".func (.param .b32 r) loads(.param .b32 v) { .reg .b32 c; .reg .b64 u;"
    loads += GLOBAL + "add.u32 c, c, 1; st.param.b32 [r], c; }"
    assert rewrite_body(call("loads") + then, loads).unwritten == expected


@pytest.mark.parametrize(("count", "expected"), [(8, "followed"), (40, "warning")])
def test_tags_do_not_crowd_out_the_programs_registers(count, expected):
    loads = "".join(f"ld.global.u32 %r{i}, [u+{4 * i}];" for i in range(count))
    uses = "".join(f"add.u32 d, d, %r{i};" for i in range(count))
    assert rewrite_body(f".reg .b32 %r<40>; {loads} @p exit; {uses} st.global.u32 [x], d;").unwritten == expected


@pytest.mark.parametrize(("other", "spreads"), [("", True), ("red.shared.add.u32 [b], 1;", False)])
def test_tags_are_left_in_shared_memory_only_if_every_store_there_is_seen(other, spreads):
    code = rewrite_body(GLOBAL + "st.shared.u32 [b], c;" + other).code
    assert ("__gputally_leave_tag" in code) == spreads

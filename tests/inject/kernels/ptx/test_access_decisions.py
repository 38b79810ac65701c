"""What the rewriter decides about accesses: which it checks, against what, and which tests it may leave out."""

import re

import pytest
from rewriting import rewrite_body

FRAME = "mov.u64 %SPL, frame; cvta.local.u64 %SP, %SPL; "
POINTERS = "ld.param.u64 x, [first]; ld.param.u64 y, [second]; "

CONSTRUCT = "main$_omp_fn$0"


@pytest.mark.parametrize(
    ("body", "accesses"),
    [
        ("ldu.global.u16 h, [x];", ["2"]),
        ("ld.global.b128 quad, [x];", ["16"]),
        ("st.global.v2.f16x2 [x], {a, b};", ["8 writes"]),
        ("st.shared::cta.f64 [a], x;", ["8 writes shared"]),
        ("st.global.u32 [4096], a;", ["4 writes"]),
        ("atom.global.add.u32 a, [x], 1;", ["4 uses writes"]),
        ("atom.global.exch.b32 a, [x], 1;", ["4 writes"]),
        ("atom.global.exch.b32 a, [x], 1; add.u32 a, a, 1;", ["4 uses writes"]),
        ("cp.async.cg.shared.global.L2::cache_hint [a], [x], 16, y;", ["16", "16 writes shared"]),
        ("cp.async.bulk.global.shared::cta.bulk_group [x], [a], b;", ["1 shared", "1 writes"]),
        ("ld.const.u32 a, [x]; ld.param::entry.u32 a, [x]; ld.param::func.u32 a, [x];", []),
        ("cvta.const.u64 x, constants; ld.u32 a, [x]; ld.const.u32 a, [constants+28];", []),
        ("ld.const.u32 a, [constants+32];", ["constants 4"]),
        ("mov.u64 x, constants; add.u64 y, x, z; ld.const.u32 a, [y];", ["constants 4"]),
        ("cvta.const.u64 x, constants; add.u64 y, x, z; ld.u32 a, [y];", ["constants 4 generic"]),
        ("mov.u64 x, first; add.u64 y, x, z; ld.param.u32 a, [y];", ["first 4"]),
        ("st.shared::cluster.u32 [a], b;", ["4 writes shared"]),
        (
            "mov.u32 b, tile; mapa.shared::cluster.u32 a, b, i; st.shared::cluster.u32 [a+64], b;",
            ["tile 4 writes shared"],
        ),
        ("cvta.shared.u64 x, tile; mapa.u64 y, x, i; ld.u32 a, [y];", ["tile 4 shared"]),
        ("mapa.u64 y, x, i; ld.u32 a, [y];", ["4 shared"]),
        ("mapa.u64 y, x, i; selp.b64 z, y, u, p; ld.u32 a, [z];", ["4 generic"]),
        ("ld.local.u32 a, [x]; st.local.u32 [a], b;", []),
        ("prefetch.global.L2 [x]; cp.async.mbarrier.arrive.b64 [x];", []),
        ("tex.1d.v4.s32.s32 {a, b, c, d}, [x, {i}];", []),
        ("and.b64 y, x, -4; ld.global.u32 a, [y]; add.u32 a, a, 1;", ["4 partly"]),
        ("and.b64 y, x, -3; cvta.to.global.u64 z, y; ld.global.u32 a, [z];", ["4 partly"]),
        ("and.b64 y, x, 3; sub.s64 z, x, y; ld.global.u32 a, [z];", ["4 partly"]),
        ("and.b64 y, x, -4; ld.global.u32 a, [y+4]; ld.global.u16 h, [y];", ["4", "2"]),
        ("cp.async.ca.shared.global [a], [table+32], 4;", ["table 4", "4 writes shared"]),
        ("cp.async.ca.shared.global [a], [table+32], 4, b;", ["4", "4 writes shared"]),
        ("cp.async.bulk.shared::cluster.global [a], [table+32], b, [c];", ["table 1", "1 writes shared"]),
        ('.pragma "used_bytes_mask 65535"; ld.global.u32 a, [x];', ["4"]),
        (
            ".reg .b64 %rd<3>; mov.u64 %rd1, table; st.global.u8 [%rd1+0b100000], h; st.global.u8 [%rd2], h;",
            ["table 1 writes", "1 writes"],
        ),
        ("/* in sight only here */ { .reg .b64 x; mov.u64 x, table; } st.global.u8 [x+32], h;", ["1 writes"]),
        ("and.b64 y, x, -8; ld.global.u32 a, [y];", ["4"]),
    ],
)
def test_accesses_of_an_instruction(body, accesses):
    rewriting = rewrite_body(body)
    assert rewriting.accesses == accesses
    assert rewriting.gaps == ""


def test_a_cache_policy_is_not_a_length():
    copy = "cp.async.cg.shared.global.L2::cache_hint [a], [x], 16, "
    assert "min.u32 #k" not in rewrite_body(copy + "y;").code
    assert "min.u32 #k, b, 16" in rewrite_body(copy + "b, y;").code


@pytest.mark.parametrize(
    ("instruction", "operands", "is_unseen_write"),
    [
        ("ld.global.v8.u32", "{a, a, a, a, a, a, a, a}, [x]", False),
        ("st.global.v8.u32", "[x], {a, a, a, a, a, a, a, a}", True),
        ("st.global.u32", "[a], b", True),
        ("st.global.u32", "[x+2*2], b", True),
        ("st.shared.u32", "[h], b", False),
        ("cp.async.ca.shared.global", "[a], [x], 12", False),
        ("st.mmio.relaxed.sys.u32", "[x], b", True),
        ("st.global.novel.u32", "[x], b", True),
        ("ld.global.novel.u32", "b, [x]", False),
        ("cp.async.ca.shared.global.novel", "[a], [x], 16", True),
        ("cp.async.bulk.global.shared::cta.bulk_group.novel", "[x], [a], b", True),
        ("cp.async.bulk.global.shared::cta.bulk_group", "[x], [a], b, c", True),
        ("novel.shared.b32", "[a], b", True),
        ("novel.b32", "a, x", True),
        ("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16", "{a}, x, y", False),
        ("st.async.weak.u32", "[x], b, [y]", True),
        ("wmma.load.a.sync.aligned.global.f16", "{a}, [x]", False),
        ("wmma.store.d.sync.aligned.global.f32", "[x], {a}", True),
        ("wmma.store.d.sync.aligned.shared.f32", "[a], {a}", False),
        ("stmatrix.sync.aligned.m8n8.x8.b16", "[x], {a}", False),
        ("cp.async.bulk.tensor.1d.shared::cluster.global.im2col", "[a], [x, {b}], [c]", False),
        ("cp.async.bulk.tensor.1d.global.shared::cta.im2col_no_offs", "[x, {b}], [a]", True),
        ("multimem.st.global.b32", "[x], a", True),
    ],
)
def test_what_cannot_be_checked_is_declared(instruction, operands, is_unseen_write):
    rewriting = rewrite_body(f"{instruction} {operands};")
    assert rewriting.accesses == []
    assert rewriting.gaps == instruction + " unseen" * is_unseen_write


READS_UNCHECKED = "ldmatrix.x8 {a}, [x];"
WRITES_UNSEEN = ".func hidden() { .reg .b64 x; wmma.store [x], {x}; }"


@pytest.mark.parametrize(
    ("before", "body", "gaps"),
    [
        (WRITES_UNSEEN, "call hidden;", "wmma.store unseen"),
        (WRITES_UNSEEN, READS_UNCHECKED + "call hidden;", "wmma.store unseen"),
        (WRITES_UNSEEN, READS_UNCHECKED, "ldmatrix.x8"),
        (WRITES_UNSEEN + ".extern .func vprintf();", "call vprintf;", ""),
        ("", READS_UNCHECKED + "ldmatrix.x9 {a}, [x];", "ldmatrix.x8"),
        ("", READS_UNCHECKED + "wmma.store [x], {a};", "wmma.store unseen"),
        (".extern .func cudaMemcpyAsync();", "call cudaMemcpyAsync;", "call unseen"),
        (".extern .func cudaMemsetAsync();", "call cudaMemsetAsync;", "call unseen"),
        (".func myMemcpy() {}", "call myMemcpy;", ""),
        (".extern .func cudaLaunchDevice();", "call cudaLaunchDevice;", "launches"),
        (".extern .func cudaLaunchDevice(); .func f() { call cudaLaunchDevice; }", "call f;", "launches"),
        (".func g(); .func f() { call g; } .func g() { call f; }", "call f;", "recurses"),
        (".func g(); .func f() { call g; } .func g() {}", "call f;", ""),
    ],
)
def test_gaps_of_a_kernel_include_those_of_what_it_calls(before, body, gaps):
    assert rewrite_body(body, before).gaps == gaps


@pytest.mark.parametrize(
    ("before", "rows"),
    [(".func f() {}", []), (".func f() { call f; }", [[0, 1, 0, 0, 1, 0, 0, 0]])],
)
def test_gaps_of_linked_functions_hold_for_any_kernel(before, rows):
    assert rewrite_body("", before, "linked").rows("k")[:-1] == rows


@pytest.mark.parametrize(
    ("address", "variable"),
    [
        ("add.u64 x, u, z;", "table"),
        ("add.u64 x, z, u;", "table"),
        ("mad.wide.u32 x, i, 4, u;", "table"),
        ("add.u64 w, u, z; sub.u64 x, w, 4;", "table"),
        ("add.u64 w, u, 4; selp.b64 x, u, w, p;", "table"),
        ("ld.const.u64 w, [v]; add.u64 x, u, w;", "table"),
        ("mov.u64 x, u; again: add.u64 x, x, 4; @p bra again;", "table"),
        (FRAME + "st.u64 [%SP+8], u; ld.u64 w, [%SP+8]; add.u64 x, w, z;", "table"),
        (FRAME + "st.u64 [%SP+8], u; add.u64 y, %SP, 16; ld.u64 w, [%SP+8]; add.u64 x, w, z;", "table"),
        (FRAME + "st.u64 [%SP+8], u; add.u64 y, %SP, 8; ld.u64 x, [%SP+8];", ""),
        (FRAME + "st.u64 [%SP+8], u; mov.u64 y, %SP; ld.u64 x, [%SP+8];", ""),
        (FRAME + "st.u64 [%SP+8], u; st.u64 [%SP+8], v; ld.u64 x, [%SP+8];", ""),
        (FRAME + "st.u64 [%SP+8], u; st.u32 [%SP+12], a; ld.u64 x, [%SP+8];", ""),
        (FRAME + "st.u64 [%SP+8], u; st.u32 [%SP+4], a; st.u32 [%SP+16], a; ld.u64 x, [%SP+8];", "table"),
        (FRAME + "st.u64 [%SP+8], 0; ld.u64 x, [%SP+8];", ""),
        (FRAME + "st.u32 [%SP+8], u; ld.u64 x, [%SP+8];", ""),
        (FRAME + "st.u64 [%SP+8], u; ld.u32 x, [%SP+8];", ""),
        (FRAME + "st.u64 [%SP+8], u; @p ld.u64 x, [%SP+8];", ""),
        ("bra set; use: selp.b64 x, u, w, p; bra end; set: mov.u64 w, u; bra use; end:", "table"),
        ("mov.u64 x, u; again: mov.u64 x, w; mov.u64 w, y; mov.u64 y, v; @p bra again;", ""),
        ("selp.b64 x, u, v, p;", ""),
        ("selp.b64 x, u, z, p;", ""),
        ("add.u64 x, u, v;", ""),
        ("sub.u64 x, u, z;", ""),
        ("xor.b64 x, u, 4;", ""),
        ("mad.lo.u64 x, u, 4, z;", ""),
        ("mov.b64 {a, b}, u; mov.b64 x, {a, b};", ""),
        ("mov.u64 w, tile; add.u64 x, w, z;", ""),  # a global access cannot be to it
        ("mov.u64 w, outside; add.u64 x, w, z;", ""),
        ("mov.u64 w, huge; add.u64 x, w, z;", ""),
    ],
)
def test_variable_that_bounds_an_address(address, variable):
    before = ".extern .global .u32 outside[8]; .global .b8 huge[2147483648];"
    rewriting = rewrite_body(f"mov.u64 u, table; mov.u64 v, other; {address} st.global.u8 [x], h;", before)
    assert rewriting.accesses[-1] == f"{variable} 1 writes".strip()


@pytest.mark.parametrize(
    ("body", "needs_test"),
    [
        ("st.global.u32 [table+28], a;", False),
        ("mov.u64 x, table+8; add.u64 y, x, 16; st.global.u32 [y+4], a;", False),
        ('.pragma "used_bytes_mask 4095"; ld.global.v4.u32 {a, b, c, _}, [three];', False),
        ("ld.global.v4.u32 {a, b, c, d}, [three];", True),
        ("st.global.u32 [table+32], a;", True),
        ("st.global.u32 [table+-4], a;", True),
        ("st.global.u32 [table+2], a;", True),
        ("mov.u64 x, table; add.u64 y, x, 0x100000000; st.global.u32 [y], a;", True),
        ("mov.u64 x, table; @p add.u64 y, x, 4; st.global.u32 [y], a;", True),
        ("st.shared.u32 [dynamic], a;", True),
        (FRAME + "add.u64 x, %SPL, 0; add.u64 y, %SPL, 16; st.local.u32 [x+12], a;", False),
        (FRAME + "add.u64 x, %SPL, 0; add.u64 y, %SPL, 16; st.local.u32 [x+16], a;", True),
        (FRAME + "add.u64 x, %SPL, 16; add.u64 y, %SP, 16; st.local.u32 [x+44], a; st.u32 [y+44], a;", False),
        (FRAME + "add.u64 y, %SPL, 16; st.local.u32 [y+-4], a;", True),
        ("st.global.u64 [three], x;", False),
        ("st.global.u64 [three+8], x;", True),  # it begins inside, and ends outside
    ],
)
def test_only_a_fixed_address_inside_its_variable_goes_untested(body, needs_test):
    assert ("__gputally_check" in rewrite_body(body, ".global .align 16 .u32 three[3];").code) == needs_test


@pytest.mark.parametrize(
    ("offset", "is_aligned"),
    [
        ("shl.b32 b, i, 3;", True),
        ("shl.b32 b, i, 2;", False),
        ("shl.b32 b, i, c;", False),
        ("mul.lo.u32 b, i, 24;", True),
        ("mul.lo.u32 b, i, 12;", False),
        ("mul.hi.u32 b, i, 8;", False),
        ("mad.lo.u32 b, i, 8, 16;", True),
        ("mad.lo.u32 b, i, 8, 4;", False),
        ("and.b32 b, i, -8;", True),
        ("or.b32 b, i, 8;", False),
        ("selp.b32 b, 8, 16, p;", True),
        ("selp.b32 b, 8, 4, p;", False),
        ("shl.b32 c, i, 3; shr.u32 b, c, 1;", False),
        ("mov.u32 b, 0; again: add.u32 b, b, 8; @p bra again;", True),
        ("mov.u32 b, 0; mov.u32 c, 0; again: mov.u32 b, c; add.u32 c, c, 4; @p bra again;", False),
        ("mov.u32 b, %tid.x;", False),
    ],
)
def test_alignment_is_tested_unless_it_is_certain(offset, is_aligned):
    code = rewrite_body(f"mov.u32 a, tile; {offset} add.u32 d, a, b; st.shared.u64 [d], x;").code
    assert re.findall(r"and.b32 #i, #low, (\d+);", code) == ["0" if is_aligned else "7"]


def test_alignment_of_a_parameter_is_unknown():
    function = ".func f(.reg .b32 at) { st.shared.u32 [at], 0; mov.u32 at, 0; }"
    assert "and.b32 %gt_i, %gt_low, 3;" in rewrite_body("", function).whole


@pytest.mark.parametrize(
    ("then", "is_used"),
    [
        ("and.b32 b, a, 255; or.b32 c, b, d;", False),
        ("selp.b32 b, a, a, p; prmt.b32 c, b, b, 1; bfi.b32 d, c, c, 0, 8;", False),
        ("bfe.u32 b, a, 0, 8; shfl.sync.idx.b32 c, b, 0, 31, -1; cvt.u64.u32 y, c;", False),
        ("shl.b32 b, a, 8; shr.u32 c, b, 16;", False),
        ("shl.b32 b, a, 2;", True),
        ("shl.b32 b, a, i;", True),
        ("prmt.b32 b, c, d, a;", True),
        ("bfe.u32 b, c, a, 8;", True),
        ("cvt.rn.f32.u32 b, a;", True),
        ("cvt.u64.u32 y, a; st.local.L2::cache_hint.u32 [z], b, y;", True),
        ("setp.eq.u32 p, a, 0;", True),
        ("again: add.u32 d, c, 1; mov.u32 c, b; mov.u32 b, a; @p bra again;", True),
        (".param .b32 value; st.param.b32 [value], a; call outside, (value);", True),
        (".param .b8 pair[8]; st.param.b32 [pair], a; call outside, (pair);", False),
    ],
)
def test_a_value_that_a_construct_only_moves_need_not_have_been_written(then, is_used):
    before = ".extern .func outside(.param .b32 value);"
    rewriting = rewrite_body(f"ld.global.u32 a, [x]; {then}", before, name=CONSTRUCT)
    assert rewriting.accesses == ["4 uses" if is_used else "4"]


@pytest.mark.parametrize(
    ("function", "accesses"),
    [
        ("_ZN_INTERNAL_9atomicMaxEPjj", ["4 uses writes generic"]),
        ("_ZN_INTERNAL_9atomicAddEPdd", ["8 uses writes generic"]),
        ("_ZN_INTERNAL_10atomicExchEPyy", ["8 writes generic"]),
        ("_ZN_INTERNAL_9atomicCASEPiii", ["4 writes generic"]),
        ("_ZN_INTERNAL_9atomicCASEPttt", []),
        ("_ZN_INTERNAL_9atomicAddEPif", []),
        ("_ZN_INTERNAL_9atomicAddERii", []),
        ("_ZN4mine9atomicAddEPii", []),
    ],
)
def test_an_atomic_function_is_checked_where_it_is_called(function, accesses):
    body = f"{{ .param .b64 param0; st.param.b64 [param0+0], x; call {function}, (param0); }}"
    rewriting = rewrite_body(POINTERS + body, f".func {function}(.param .b64 at) {{}}")
    assert rewriting.accesses == accesses
    assert rewriting.batches == 0, "a branch would come between the call and its argument"


def blamed_root(rewriting):
    """The register that the last check passes to the helper, or "0"."""
    return re.findall(r"mov.b64 #y, (\w+);\s+call \(#use\), __gputally_check,", rewriting.code)[-1]


DISTANCE_STORED = "sub.s64 u, y, x; st.shared.u64 [b], u; "
LOOSE_BODY = ".reg .b64 x, u; ld.u64 x, [u]; neg.s64 u, x; st.u64 [u], u;"
DISTANCE_LOADED = "ld.shared.u64 w, [c]; add.u64 v, x, w; "


@pytest.mark.parametrize(
    ("address", "root", "has_quick_test"),
    [
        ("cvta.to.global.u64 u, y; add.u64 v, z, u;", "y", True),
        ("cvta.to.global.u64 u, y; add.u64 v, x, u;", "y", True),
        ("mad.wide.u32 v, i, 4, x;", "x", True),
        ("sub.u64 v, x, 4;", "x", True),
        ("mov.u64 v, x; again: add.u64 v, v, 4; @p bra again;", "x", True),
        ("setp.eq.u64 p, x, y; selp.b64 u, 0, 4, p; add.u64 v, x, u;", "x", True),
        (FRAME + "st.u64 [%SP+8], x; ld.u64 v, [%SP+8];", "x", True),
        ("ld.shared.u64 v, [a];", "v", True),
        ("again: ld.shared.u64 v, [a]; @p bra again;", "0", True),
        ("and.b64 v, x, -16;", "0", True),
        ("or.b64 v, x, 16;", "0", True),
        ("cvt.u32.u64 a, x; cvt.u64.u32 u, a; add.u64 v, x, u;", "0", True),
        ("not.b64 u, y; add.u64 v, x, u;", "0", True),
        (DISTANCE_STORED + DISTANCE_LOADED, "0", True),
        (DISTANCE_STORED + "mov.u64 v, x;", "x", True),
        ("bra set; use: add.u64 w, x, u; cvta.global.u64 v, w; bra end; set: mov.u64 u, 4; bra use; end:", "x", True),
        ("selp.b64 v, 0, x, p;", "0", False),
        ("ld.shared.u32 v, [a];", "0", False),
        ("cvt.u32.u64 a, x; cvt.u64.u32 u, a; add.u64 v, u, x;", "0", True),
        ("again: add.u64 v, x, w; mov.u64 w, z; mov.u64 z, u; neg.s64 u, y; mov.u32 a, 0; @p bra again;", "0", True),
        ("mov.f64 v, x;", "0", False),
        ("and.b64 v, x, 255;", "0", False),
        ("cvta.to.global.u64 u, x; cvta.to.global.u64 w, y; add.u64 v, u, w;", "0", False),
        ("cvta.to.global.u64 u, y; sub.u64 v, x, u;", "0", False),
        ("ld.shared.u64 u, [a]; selp.b64 w, x, y, p; selp.b64 v, w, u, q;", "0", False),
        ("ld.shared.u64 v, [a]; ld.shared.u64 v, [b];", "0", False),
        ("ld.shared.f64 v, [a];", "0", False),
        ("{ .reg .b64 inner; ld.shared.u64 inner, [a]; mov.u64 v, inner; }", "0", False),
    ],
)
def test_root_of_an_address(address, root, has_quick_test):
    rewriting = rewrite_body(f"{POINTERS}{address} membar.gl; st.global.u32 [v], a;")
    assert blamed_root(rewriting) == root
    assert ("setp.lt.or.s64" in rewriting.code) == has_quick_test


def test_a_distance_that_a_function_stores_may_be_loaded_by_its_callers():
    stores = ".func f(.reg .b64 at) { .reg .b64 x, u; ld.u64 x, [at]; neg.s64 u, x; st.u64 [at], u; }"
    before = stores + ".func g() { call f, (0); } .func harmless() {} .extern .func outside();"

    def root_after(call, functions=before, mode="whole"):
        return blamed_root(rewrite_body(f"{POINTERS}{call}{DISTANCE_LOADED} st.global.u32 [v], a;", functions, mode))

    assert root_after("call harmless;") == "x"
    assert root_after("call g;") == "0"
    assert root_after("call outside;", ".extern .func outside(); .entry loose() {" + LOOSE_BODY + "}") == "x"
    assert root_after("call z, (), prototype;") == "0"
    assert root_after("call outside;", ".extern .func outside();") == "x"
    assert root_after("call outside;", ".extern .func outside();", "linked") == "0"


@pytest.mark.parametrize(
    "name", ["main$_omp_fn$0", "__omp_offloading_1_main", "nvkernel_main", "main_12_gpu", "main_12_gpu__red"]
)
def test_an_offload_kernel_blames_no_root(name):
    assert blamed_root(rewrite_body(POINTERS + "st.global.u32 [x], a;", name=name)) == "0"


@pytest.mark.parametrize(
    ("name", "line"), [("_Z17stage1_gpu_kernelPii", ""), ("stage1_gpu", ""), ("stage_1_gpu", "\n.loc 1 7 1\n")]
)
def test_a_cuda_kernel_is_not_taken_for_a_construct_by_its_name(name, line):
    assert blamed_root(rewrite_body(line + POINTERS + "st.global.u32 [x], a;", name=name)) != "0"


def test_each_argument_has_one_window():
    rewriting = rewrite_body(POINTERS + "ld.param.u64 z, [first]; st.u8 [x], h; st.u8 [z], h; st.u8 [y], h;")
    assert [row[1:] for row in rewriting.rows("r")] == [[1, 0, 0, 0], [1, 1, 0, 0]]
    beyond = rewrite_body("ld.param.u64 x, [first+8]; st.u8 [x], h;")
    assert [row[1] for row in beyond.rows("r")] == [0]


def kept_roots(body):
    return re.findall(r"setp.eq.b64 #found, #z, (\w+);[^;]*;\s+mov.b64 #kept", rewrite_body(body).code)


def test_the_most_used_roots_are_kept_in_registers():
    loads = "".join(f"ld.const.u64 {root}, [constants];" for root in "uvwxyz")
    stores = "".join(f"st.u8 [{root}], h;" for root in "uvwxyz")
    assert set(kept_roots(loads + stores)) == set("uvwxy")
    assert set(kept_roots(loads + stores + "st.u8 [z], h;")) == set("uvwxz")
    long_function = loads + stores + "membar.gl;" * 200
    assert kept_roots(long_function) == []
    assert set(kept_roots(long_function + "again: st.u8 [z], h; @p bra again;")) == {"z"}


@pytest.mark.parametrize(
    ("between", "batches"),
    [
        ("add.u64 v, v, 4;", 1),
        ("fma.rn.f32 b, b, b, b;", 1),
        ("ld.global.u32 b, [x+4];", 1),
        ("ld.volatile.global.u32 b, [x+4];", 2),
        ("st.release.gpu.global.u32 [x+4], b;", 2),
        ("red.global.add.u32 [x+4], 1;", 2),
        ("bar.sync 0;", 2),
        ("label:", 2),
        ("mad.wide.u32 v, a, 4, v;", 2),  # the address depends on the first load
        ("setp.eq.u32 p, a, 0; @p", 2),
        ("add.cc.u64 v, v, 4;", 2),
        ("mov.u32 b, 0;" * 512, 2),
        ("st.global.u8 [x], h;" * 14, 1),
        ("st.global.u8 [x], h;" * 15, 2),
        ("ld.shared.u8 h, [tile];" * 94, 1),
        ("ld.shared.u8 h, [tile];" * 95, 2),
    ],
    ids=lambda value: f"{str(value)[:30]}-{len(str(value))}",
)
def test_what_ends_a_batch(between, batches):
    body = f"{POINTERS}mov.u64 v, y; ld.global.u32 a, [x]; {between} st.global.u32 [v], 0;"
    assert rewrite_body(body).batches == batches


def test_an_address_is_not_computed_before_its_old_value_has_been_used():
    body = POINTERS + "mov.u64 v, x; st.global.u32 [v], 0; add.u64 v, v, 4; st.global.u32 [v], 0;"
    assert rewrite_body(body).batches == 2


@pytest.mark.parametrize(
    ("second", "spans"),
    [
        ("st.global.u32 [x+12], a;", [16]),
        ("st.global.u32 [x+-8], a;", [12]),
        ("st.global.u32 [x+6], a;", [4, 4]),
        ("st.global.u16 [x+4], h;", [4, 2]),
        ("st.global.u32 [y+4], a;", [4, 4]),
        ("st.u32 [x+4], a;", [4, 4]),
        ("@p st.global.u32 [x+4], a;", [4, 4]),
        ("st.global.u32 [x+524288], a;", [4, 4]),
        ("st.global.u32 [x+-524288], a;", [4, 4]),
    ],
)
def test_neighbours_share_a_quick_test(second, spans):
    code = rewrite_body(f"{POINTERS}st.global.u32 [x], a; {second}").code
    assert [int(size) for size in re.findall(r"sub.s64 #y, #end, (\d+);", code)] == spans


def test_shared_loads_share_a_test_beside_an_access_that_needs_the_shadow():
    code = rewrite_body("ld.shared.u32 b, [a]; ld.shared.u32 b, [a+4]; ld.global.u32 b, [x];").code
    assert re.findall(r"sub.s32 #i, #i, (\d+);", code) == ["7"]


@pytest.mark.parametrize(("count", "is_deferred"), [(48, False), (49, True), (97, True)])
def test_many_shared_accesses_are_deferred(count, is_deferred):
    rewriting = rewrite_body("ld.shared.u32 b, [a];" * count + "ld.shared.u32 b, [tile];")
    assert rewriting.code.count("[#base") == count * is_deferred
    assert (rewriting.batches == 0) == is_deferred


@pytest.mark.parametrize(("between", "tests"), [("", 1), ("\n.loc 1 9 1\n", 2), ("add.u32 a, a, 4;", 50), ("@p", 2)])
def test_a_deferred_test_covers_one_line_and_one_value_of_its_base(between, tests):
    body = "mov.u32 a, i;" + "ld.shared.u32 b, [a];" * 25 + between + " ld.shared.u32 b, [a];" * 25
    assert len(rewrite_body(body).accesses) == tests


@pytest.mark.parametrize(
    ("product", "waits"),
    [
        ("mul.f32 a, b, b;", True),
        ("mul.f64 u, v, v;", True),
        ("mul.f32 a, b, b;\n.loc 1 2 1\n", True),
        ("mul.f32 a, b, b; add.f32 d, a, a;", False),
        ("mul.f32 a, b, b; call x;", False),
        ("mul.rn.f32 a, b, b;", False),
        ("@p mul.f32 a, b, b;", False),
        ("mul.f32 c, b, b;", False),  # the load sets its result again
    ],
)
def test_only_a_product_that_may_be_fused_waits(product, waits):
    code = rewrite_body(f"{product} membar.gl; ld.global.f32 c, [x]; ret;").code
    assert (code.index(product.partition(";")[0]) > code.index("ld.global.f32")) == waits


def test_frequencies_grow_with_three_levels_of_loops():
    body = "mov.u32 a, 0; l1: l2: l3: l4: membar.gl; @p bra l4; @p bra l3; @p bra l2; @p bra l1;"
    frequencies = re.findall(r'frequency (\d+)"', rewrite_body(body, version="9.0").code)
    assert [int(frequency).bit_length() - 1 for frequency in frequencies] == [14, 20, 23, 23, 23, 23, 20, 17, 14]
    assert "frequency" not in rewrite_body(body, version="8.8").code


def test_lookups_go_before_a_loop_that_starts_the_kernel():
    code = rewrite_body("again: ld.param.u64 x, [first]; st.u8 [x], h; @p bra again;").code
    assert code.index("mov.b64 #kept0") < code.index("again:")


def test_a_function_with_two_callers_has_no_one_call_site():
    function = ".func f(.reg .b64 at) {\n.loc 1 2 1\nst.u32 [at], 0; }"
    once = rewrite_body(".loc 1 7 1\ncall f, (x);", function)
    twice = rewrite_body(".loc 1 7 1\ncall f, (x); call f, (y);", function)
    assert [row[3] for row in once.rows("p")] == [7, 2]
    assert "note_caller" not in once.code
    assert [row[0] for row in twice.rows("p")] == [0, 0]
    assert twice.code.count("__gputally_note_caller") == 2


@pytest.mark.parametrize(
    ("linkage", "after", "mode", "is_traced"),
    [
        (".visible", "", "whole", False),
        ("", "", "linked", False),
        (".visible", "", "linked", True),
        (".weak", "", "linked", True),
        ("", ".global .u64 methods[2] = {0, f};", "whole", True),
    ],
)
def test_a_call_is_traced_if_its_function_may_have_other_callers(linkage, after, mode, is_traced):
    rewriting = rewrite_body(".loc 1 7 1\ncall f;", f"{linkage} .func f() {{}} {after}", mode)
    assert ("note_caller" in rewriting.code) == is_traced


def test_only_so_many_products_wait():
    products = "".join(f"mul.f32 %f{number}, b, b;" for number in range(65))
    code = rewrite_body(f".reg .f32 %f<65>; {products} membar.gl; ret;").code
    assert re.findall(r"%f64|membar|%f0", code) == ["%f64", "membar", "%f0"]


def test_each_function_lists_its_own_roots():
    function = ".func f(.param .u64 at) { .reg .b64 x; ld.param.u64 x, [at]; st.u32 [x], 0; }"
    assert [row[:2] for row in rewrite_body("ld.shared.u64 x, [a]; st.u32 [x], 0;", function).rows("r")] == [
        [0, 0],
        [1, 0],
    ]


def test_each_frame_has_its_own_arrays():
    declarations = ".local .b8 frame[8]; .reg .b64 %SP, %SPL, x;"
    function = f".func f() {{ {declarations} {FRAME} add.u64 x, %SPL, 4; st.local.u8 [x+4], 0; }}"
    rewriting = rewrite_body(FRAME + "add.u64 x, %SPL, 16; st.local.u8 [x+47], h;", function)
    assert rewriting.accesses == ["frame 1 writes local"]
    assert "mov.u32 %gt_i, 4;" in rewriting.whole


def test_an_offset_that_is_not_a_multiple_is_tested():
    code = rewrite_body("mov.u32 a, tile; mad.lo.u32 b, i, 8, a; st.shared.u64 [b+4], x;").code
    assert "and.b32 #i, #low, 7;" in code


@pytest.mark.parametrize(
    ("between", "stays_together"),
    [("ld.global.u32 b, [x];", True), ("st.global.u32 [x], b;", False), ("label: ld.global.u32 b, [x];", False)],
)
def test_no_check_parts_a_call_from_its_arguments_unless_it_must(between, stays_together):
    body = f"{{ .param .b32 value; st.param.b32 [value], a; {between} call outside, (value); }}"
    assert (rewrite_body(body, ".extern .func outside(.param .b32 value);").accesses == []) == stays_together


def test_a_deferred_test_of_a_variable_covers_all_its_uses():
    assert rewrite_body("ld.shared.u32 b, [dynamic];" * 49).accesses == ["dynamic 4 shared"]


def test_a_deferred_test_ends_where_its_base_is_set():
    loads = "ld.shared.u32 b, [a];" * 25
    assert len(rewrite_body(loads + "ld.shared.u32 a, [tile];" + loads).accesses) == 2


def test_a_load_of_a_parameter_stays_after_its_byte_mask():
    body = '.pragma "used_bytes_mask 15"; ld.param.u64 x, [first]; st.u32 [x], 0;'
    assert 'mask 15"; ld.param' in rewrite_body("membar.gl;" + body).code


def test_a_use_is_followed_through_functions_that_are_defined_later():
    before = ".func outer(.reg .b32 v, .reg .b32 w); .func inner(.reg .b32 v, .reg .b32 w);"
    before += ".func load(.reg .b64 at) { .reg .b32 a, other; ld.global.u32 a, [at]; call outer, (a, other); }"
    before += ".func outer(.reg .b32 v, .reg .b32 w) { .reg .b32 b; mov.b32 b, v; call inner, (b, w); }"
    before += ".func inner(.reg .b32 v, .reg .b32 w) { add.u32 w, v, w; }"
    assert rewrite_body("", before, name=CONSTRUCT).accesses == ["4 uses"]

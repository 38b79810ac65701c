"""What the rewriter decides about uninitialised shared memory, barriers and warp masks."""

import re

import pytest
from rewriting import rewrite_body

ADDRESS = ".loc 1 7 1\nmov.u32 a, tile; add.u32 b, a, i; "
LOAD = "ld.shared.u32 c, [b]; "
USE = "add.u32 d, c, 1; st.global.u32 [x], d; "
FUNCTIONS = ".extern .func outside(); .extern .func vprintf(); .func __syncwarp() {} .func __shfl(.reg .b32 v) {}"


def is_poisoned(body, before=FUNCTIONS, **options):
    return "$gt_fill" in rewrite_body(ADDRESS + body, before, **options).code


@pytest.mark.parametrize(
    ("other", "is_seen"),
    [
        ("st.shared.u32 [b], 7;", True),
        ("st.shared.f32 [b], 0f3F800000;", True),
        ("st.global.v8.u32 [x], {a, a, a, a, a, a, a, a};", True),
        ("st.global.u32 [x], 0xA7A7A7A7;", True),
        ("atom.shared.cas.b32 d, [b], 0xA7A7A7A7, 1;", True),
        ("call vprintf;", True),
        ("st.u32 [x], 0xA7A7A7A7;", False),
        ("st.shared.f32 [b], 0fA7A7A7A7;", False),
        ("st.shared.f32 [b], 0fa7a7a7a7;", False),
        ("st.shared.u64 [b], 0xA7A7A7A700000000;", False),
        ("st.shared.u64 [b], 7;", True),
        ("st.u32 [table], 0xA7A7A7A7;", True),
        ("st.shared.u32 [b], h;", False),
        (".reg .b8 byte; st.shared.u8 [b], byte;", False),
        (".reg .v2 .b32 pair; st.shared.u32 [b], pair.x;", False),
        (".reg .v2 .b32 pair; st.shared.v2.u32 [b], pair;", False),
        ("atom.shared.add.v2.f32 {c, d}, [b], {a, a};", False),
        ("st.shared.b128 [b], quad;", False),
        ("st.shared::cluster.u32 [b], a;", False),
        ("atom.shared.cas.b32 d, [b], 1, 0xA7A7A7A7;", False),
        ("atom.shared.add.u32 d, [b], d;", False),
        ("atom.shared.add.u32 _, [b], 1;", False),
        ("atom.shared.add.noftz.f16 h, [b], 1;", False),
        ("atom.shared.add.noftz.f16x2 d, [b], a;", False),
        ("red.shared.add.u32 [b], 1;", False),
        ("wmma.store.d.shared.f32 [b], {a};", False),
        ("stmatrix.x1.shared.b16 [b], {a};", False),
        ("mbarrier.init.shared.b64 [b], 1;", False),
        ("mapa.u64 x, y, 1;", False),
        ("call outside;", False),
    ],
)
def test_poison_needs_every_store_to_be_seen(other, is_seen):
    assert is_poisoned(other + LOAD + USE) == is_seen


@pytest.mark.parametrize(
    ("path", "is_judged"),
    [("user.h", True), ("/usr/include/cub/block.cuh", False), ("/x/thrust/a.h", False), ("/x/cutlass/a.h", False)],
)
@pytest.mark.parametrize("header", ["sm_20_atomic_functions.h", "sm_30_intrinsics.h"])
def test_loads_of_tuned_libraries_are_not_judged(path, is_judged, header):
    files = f'.file 2 "{path}"\n.file 3 "/cccl/{header}"\n'
    assert is_poisoned("\n.loc 2 5 1\n" + LOAD + USE, files) == is_judged
    assert is_poisoned("\n.loc 2 5 1\n.loc 3 9 1, inlined_at 2 5 1\n" + LOAD + USE, files) == is_judged


def test_a_kernel_without_lines_is_poisoned():
    assert "$gt_fill" in rewrite_body("mov.u32 a, tile; add.u32 b, a, i;" + LOAD + USE).code


def test_what_else_is_not_poisoned():
    assert not is_poisoned("\n.loc 9 1 1\n" + LOAD + USE, name="_ZN3cub4sortEv"), "a library's kernel without lines"
    assert not is_poisoned(LOAD + USE, name="__omp_offloading_k")
    assert not is_poisoned("and.b32 b, b, -4;" + LOAD + USE), "the word round a narrower value"
    for variable, expected in (("global_smem", False), ("own", True)):  # the first is Triton's
        body = f".loc 1 7 1\nmov.u32 a, {variable}; add.u32 b, a, i; {LOAD}{USE}"
        assert ("$gt_fill" in rewrite_body(body, f".extern .shared .b8 {variable}[];").code) == expected


def test_functions_report_their_stores_of_the_poison():
    stores = ".func f(.reg .b64 at, .reg .b32 value) { st.u32 [at], value; ret; }"
    hides = ".func f(.reg .b64 at, .reg .b32 value) { red.add.u32 [at], value; ret; }"
    call = "call f, (x, a);"
    assert "call __gputally_report_poison" in rewrite_body("", stores).whole
    assert "call __gputally_report_poison" not in rewrite_body("", stores, "linked").whole
    assert is_poisoned(call + LOAD + USE, stores)
    assert not is_poisoned(call + LOAD + USE, stores, mode="linked")
    assert not is_poisoned(call + LOAD + USE, hides)
    assert is_poisoned(LOAD + USE, hides)


def test_a_site_for_loads_of_two_variables_names_neither():
    both = "mov.u32 d, dynamic; add.u32 i2, d, i; ld.shared.u32 c2, [i2];" + LOAD + "add.u32 c, c, c2;"
    both += "st.global.u32 [x], c;"
    assert rewrite_body(".reg .b32 i2, c2;" + ADDRESS + both).accesses[-1] == "4 uses shared"


@pytest.mark.parametrize(
    ("update", "test"),
    [
        ("dec.u32 d, [b], 9", "add.s32 #k, d, -1;"),
        ("add.f32 d, [b], c", "add.f32 #k, d, c;"),
        ("xor.b32 d, [b], c", "xor.b32 #k, d, c;"),
    ],
)
def test_what_an_atomic_update_leaves_is_tested(update, test):
    assert test in rewrite_body(f"{ADDRESS}atom.shared.{update};").code


def test_a_narrow_generic_load_is_judged_by_its_word():
    body = ".loc 1 7 1\ncvta.shared.u64 x, tile; add.u64 y, x, z; ld.u8 c, [y];" + USE.replace("[x]", "[u]")
    assert "@!#p ld.u32 #i, [#x];" in rewrite_body(body).code


def codes(body, before=FUNCTIONS, mode="whole"):
    """The bits that each checked barrier of the kernel offers, lowest first."""
    barriers = rewrite_body(body, before, mode).code.split("ld.const.u32 #offsets")[1:]
    return ["".join(re.findall(r"mov.pred #p, ([01]);", barrier)) for barrier in barriers]


RIVALS = "@p bar.sync 0; bar.sync 0;"
WAITS = ".func waits() { bar.sync 0; } .extern .func vprintf();"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("@p bar.sync 0;" * 3 + "bar.sync 0;", ["00", "10", "01", "11"]),
        (RIVALS + RIVALS, ["0", "1", "0", "1"]),
        ("@p barrier.sync.aligned 0; bar.red.and.pred q, 0, p;", ["0", "1"]),
        ("mov.u32 a, 0; @p bar.sync a; bar.sync 0;", ["0", "1"]),
        ("@p bra other; bar.sync 0; ret; other: bar.sync 0;", ["0", "1"]),
        ("@p bra other; trap; bar.sync 0; other: bar.sync 0;", []),
        ("brx.idx a, targets; one: bar.sync 0; ret; two: bar.sync 0;", ["0", "1"]),
        ("bra same; { same: bar.sync 0; ret; } { same: bar.sync 0; ret; }", ["0", "1"]),
        ("@p bar.sync 0, 64;" + RIVALS, []),  # extra rounds would upset its count
        ("@p bar.sync i;" + RIVALS, []),
        ("@p bar.sync 1;" + RIVALS, ["0", "1"]),
        ("@p barrier.cluster.wait;" + RIVALS, ["0", "1"]),
    ],
)
def test_rivals_have_different_codes(body, expected):
    assert codes(body) == expected


def test_codes_have_at_most_six_bits():
    assert {len(code) for code in codes("@p bar.sync 0;" * 70)} == {6}


def test_a_call_may_lead_to_a_rival():
    assert codes("@p call waits; bar.sync 0;", WAITS) == ["1"]
    assert codes("@p call vprintf; bar.sync 0;", WAITS) == []
    assert codes("@p call outside; bar.sync 0;") == []
    assert codes("@p call outside; bar.sync 0;", mode="linked") == ["0000"]


@pytest.mark.parametrize(
    ("body", "watched"),
    [
        ("@p bar.warp.sync 3; bar.warp.sync 3;", 0),
        ("@p bar.warp.sync 3; bar.warp.sync 7;", 2),
        ("@p bar.warp.sync a; bar.warp.sync a;", 2),
        ("bar.warp.sync -1; bar.sync 0;", 0),
        ("bar.warp.sync 3; bar.sync 0;", 2),  # lanes outside the mask go on
    ],
)
def test_rivals_that_wait_for_different_lanes_are_watched(body, watched):
    assert rewrite_body(body).code.count("__gputally_announce_wait") == watched


@pytest.mark.parametrize(
    ("instruction", "is_tested"),
    [
        ("vote.sync.ballot.b32 b, p, a;", True),
        ("match.any.sync.b32 b, c, a;", True),
        ("redux.sync.add.u32 b, c, a;", True),
        ("mov.u32 a, %lanemask_lt; bar.warp.sync a;", True),
        ("mov.u32 a, 0xffffffff; mov.u32 b, a; bar.warp.sync b;", False),
        ("shfl.down.b32 b, c, 1, a;", False),
    ],
)
def test_which_masks_are_tested(instruction, is_tested):
    assert ("%lanemask_eq" in rewrite_body(instruction).code) == is_tested


def test_a_full_mask_is_watched_but_not_tested():
    code = rewrite_body("@p bar.warp.sync -1; bar.sync 0;").code
    assert code.count("__gputally_announce_wait") == 2
    assert "%lanemask_eq" not in code


def test_only_variables_in_sight_and_of_known_size_are_filled():
    body = ADDRESS + LOAD + USE + ".shared .b8 late[4]; mov.u32 c2, late; mov.u32 c2, outside;"
    code = rewrite_body(".reg .b32 c2;" + body, ".extern .shared .b8 outside[4];").code
    assert re.findall(r"mov.u32 #i, (\w+);\s+mov.u32 #j", code) == ["tile"]


def test_the_padding_of_a_widened_load_is_not_tested():
    load = '.pragma "used_bytes_mask 15"; ld.shared.v2.u32 {c, d}, [b]; add.u32 c, c, d; st.global.u32 [x], c;'
    assert re.findall(r"mov.b32 #i, (\w+);\s+setp.eq.or.u32 #q", rewrite_body(ADDRESS + load).code) == ["c"]


def test_an_element_that_is_discarded_does_not_matter():
    assert not is_poisoned("ld.shared.v2.u32 {c, _}, [b];")

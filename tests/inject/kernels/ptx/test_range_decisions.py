"""What the rewriter decides about matrices and bulk copies, and that the result assembles for other GPUs."""

import re
import subprocess

import pytest
from rewriting import rewrite_body
from test_ptx import needs_ptxas, rewritten

SHARED_FROM_ZERO = 0x2000000


def fragment(count, name="a"):
    return "{" + ", ".join([name] * count) + "}"


def rows_of(code):
    """How many rows a matrix has, and their size and alignment."""
    found = re.search(r"#k, (\d+);\s+selp.u32 #k, (\d+), 0, #p;\s+call.*check_row, \(\d+, (\d+)", code)
    return int(found[1]), int(found[2]), int(found[3]) % 256 + 1


# The expected values are from the ISA's tables of fragments and of default strides.
MATRICES = [
    (f"wmma.load.a.sync.aligned.row.m16n16k16.f16 {fragment(8)}, [x]", (16, 32, 16)),
    (f"wmma.load.a.sync.aligned.col.m8n32k16.global.f16 {fragment(8)}, [x], b", (16, 16, 16)),
    (f"wmma.load.a.sync.aligned.row.m32n8k16.shared.bf16 {fragment(8)}, [b], 24", (32, 32, 16)),
    (f"wmma.load.b.sync.aligned.row.m8n32k16.s8 {fragment(4)}, [x]", (16, 32, 16)),
    (f"wmma.load.b.sync.aligned.row.m32n8k16.u8 {fragment(1)}, [x]", (16, 8, 4)),
    (f"wmma.load.b.sync.aligned.col.m16n16k8.tf32 {fragment(4)}, [x]", (16, 32, 16)),
    (f"wmma.load.a.sync.aligned.row.m8n8k4.f64 {fragment(1, 'y')}, [x]", (8, 32, 8)),
    (f"wmma.load.a.sync.aligned.row.m8n8k32.s4 {fragment(1)}, [x], b", (8, 16, 4)),
    (f"wmma.load.b.sync.aligned.col.m8n8k128.b1 {fragment(1)}, [x], b", (8, 16, 4)),
    (f"wmma.load.c.sync.aligned.row.m8n32k16.f32 {fragment(8)}, [x]", (8, 128, 16)),
    (f"wmma.store.d.sync.aligned.col.m8n32k16.f16 [x], {fragment(4)}, b", (32, 16, 16)),
    (f"wmma.store.d.sync.aligned.row.m8n8k32.s32 [x], {fragment(2)}", (8, 32, 8)),
    (f"ldmatrix.sync.aligned.m8n8.x1.b16 {fragment(1)}, [x]", (8, 16, 16)),
    (f"@p ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {fragment(4)}, [b+32]", (32, 16, 16)),
    (f"stmatrix.sync.aligned.m8n8.x2.shared.b16 [b], {fragment(2)}", (16, 16, 16)),
    (f"ldmatrix.sync.aligned.m16n16.x1.trans.shared.b8 {fragment(2)}, [b]", (16, 16, 16)),
]


@pytest.mark.parametrize(("instruction", "rows"), MATRICES)
def test_rows_of_a_matrix(instruction, rows):
    rewriting = rewrite_body(instruction + ";")
    assert rows_of(rewriting.code) == rows
    assert rewriting.gaps == ""


LOAD = "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes"
MASKED_STORE = "cp.async.bulk.global.shared::cta.bulk_group.L2::cache_hint.cp_mask [x], [a], b, y, h;"


def test_ignored_bytes_are_taken_off_both_ends():
    rewriting = rewrite_body(f"{LOAD}.ignore_oob [a], [x], b, c, d, [i];", version="9.2")
    assert "mov.b32 #from, c;" in rewriting.code
    assert "sub.s32 #upto, #upto, d;" in rewriting.code
    assert ".b64 [i], #bytes;" in rewriting.code
    assert rewriting.gaps == ""


def test_a_byte_mask_trims_the_ends_and_the_marks():
    code = rewrite_body(MASKED_STORE).code
    assert "mov.b16 #narrow, h; cvt.u32.u16 #mask, #narrow;" in code
    assert "brev.b32 #from, #mask;" in code
    assert "__gputally_mark_rows, (#first, #last, 1, 0, #mask)" in code


@needs_ptxas
@pytest.mark.parametrize(
    ("target", "instructions"),
    [
        ("sm_75", [MATRICES[0][0], MATRICES[8][0], MATRICES[12][0]]),
        ("sm_100a", [*(instruction for instruction, _ in MATRICES), MASKED_STORE[:-1], f"{LOAD} [a], [x], 64, [i]"]),
    ],
)
def test_checks_assemble_for_other_gpus(target, instructions, tmp_path):
    registers = ".reg .pred p; .reg .b16 h; .reg .b32 a, b, i; .reg .b64 x, y;"
    body = "".join(f"{instruction};\n" for instruction in instructions)
    file = tmp_path / "kernel.ptx"
    file.write_text(f".version 8.8\n.target {target}\n.address_size 64\n.entry k() {{ {registers}\n{body} }}")
    file.write_text(rewritten("whole", file))
    done = subprocess.run(["ptxas", f"-arch={target}", file], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@needs_ptxas
@pytest.mark.parametrize(
    ("target", "gpu", "before", "has_reserved_part"),
    [
        ("sm_75", "sm_75", "", False),
        ("sm_75", "sm_89", "", False),
        ("sm_80", "sm_80", "mov.u32 a, %reserved_smem_offset_1;", True),
        ("sm_75", "sm_90", "", True),
        ("sm_100", "sm_120", "", True),
    ],
)
def test_shared_memory_ends_where_the_gpu_has_it(target, gpu, before, has_reserved_part, tmp_path):
    kernel = f".entry k() {{ .reg .b32 a; {before} st.shared.u32 [a], a; }}"
    file = tmp_path / "kernel.ptx"
    file.write_text(f".version 8.8\n.target {target}\n.address_size 64\n{kernel}")
    file.write_text(rewritten(gpu, file))
    assert ("add.u32 %gt_i, %gt_i, 1024;" in file.read_text()) == has_reserved_part
    how = int(re.findall(r"check_within, \(0, (\d+)", file.read_text())[0])
    assert bool(how & SHARED_FROM_ZERO) != has_reserved_part
    subprocess.run(["ptxas", f"-arch={gpu}", file], cwd=tmp_path, check=True)


@pytest.mark.parametrize(("stride", "span"), [("", 512), (", 24", 752), (", c", 752), (", 20", None), (", d", None)])
def test_many_shared_matrices_are_tested_with_no_branch_if_their_stride_is_known(stride, span):
    load = f"wmma.load.a.sync.aligned.row.m16n16k16.shared.f16 {fragment(8)}, [b]{stride};"
    rewriting = rewrite_body("mov.u32 c, 24;" + load * 49)
    assert ("check_row" in rewriting.code) == (span is None)
    assert {row[6] for row in rewriting.rows("s")} == {span or 0}


@pytest.mark.parametrize(("between", "tests"), [("", 1), ("label:", 2), ("add.u32 b, b, 16;", 50)])
def test_a_repeated_load_of_a_matrix_is_tested_once(between, tests):
    loads = f"ldmatrix.sync.aligned.m8n8.x1.shared.b16 {fragment(1)}, [b];" * 25
    assert len(rewrite_body(f"mov.u32 b, i; {loads} {between} {loads}").accesses) == tests

"""The inline checks of shared and local memory: their verdicts in the simulator, and which accesses get one."""

import random
import re
from types import SimpleNamespace

import pytest
from cubins import assemble
from patched import listing, patch
from simulator import SHARED_BYTES, STACK_POINTER, STACK_TOP, Thread
from test_ptx import needs_ptxas

pytestmark = needs_ptxas

PREAMBLE = ".version 8.0\n.target sm_80\n.address_size 64\n"
HOW_SHARED, HOW_LOCAL, HOW_MAY_BE_POISON = 0x800, 0x2000, 0x80000
STATIC_BYTES, DISTANCE = 44, 32
TYPES = {1: ".u8", 4: ".u32", 16: ".v4.u32"}
IDLE_MEMORY = SimpleNamespace(state=bytes(128))  # with which all global accesses pass


def accessing_kernel(space, action, size):
    """It makes two accesses through an address that it has loaded, in a basic block of their own."""

    volatile = ".volatile" if space == "shared" else ""

    def access(number):
        value = f"{{{', '.join(f'v{4 * number + word}' for word in range(max(size // 4, 1)))}}}"
        place = f"[p + {number * DISTANCE}]"
        return f"{action}{volatile}.{space}{TYPES[size]} " + (
            f"{value}, {place};" if action == "ld" else f"{place}, {value};"
        )

    return f"""
    .visible .entry {space}_{action}_{size}(.param .u64 table) {{
      .shared .align 4 .b8 fixed[{STATIC_BYTES}];
      .reg .u64 own; .reg .u32 p, v<8>; .reg .pred q;
      mov.u32 p, %tid.x;
      {" ".join(f"add.u32 v{word}, p, {word};" for word in range(8))}
      st.volatile.shared.u32 [fixed], p;
      ld.param.u64 own, [table];
      mad.wide.u32 own, p, 64, own;
      ld.global.u32 p, [own];
      setp.eq.u32 q, p, 1; @q exit;
      {access(0)} {access(1)}
      setp.eq.u32 q, v7, 1; @q exit;
      st.global.v4.u32 [own + 16], {{v0, v1, v2, v3}};
      st.global.v4.u32 [own + 32], {{v4, v5, v6, v7}};
    }}"""


@pytest.mark.parametrize(("architecture", "scratch"), [("sm_80", "any"), ("sm_90", "spilled")])
def test_verdicts(tmp_path, architecture, scratch):
    kinds = [("shared", action, size) for action in ("ld", "st") for size in TYPES] + [("local", "ld", 4)]
    cubin = assemble(PREAMBLE + "".join(accessing_kernel(*kind) for kind in kinds), tmp_path / "k.cubin", architecture)
    patched = patch(cubin, architecture, scratch)
    originals, results = listing(cubin), listing(patched.path)
    reserved = 1024 if architecture == "sm_90" else 0
    for space, action, size in kinds:
        name = f"{space}_{action}_{size}"
        start, end = reserved, reserved + STATIC_BYTES + SHARED_BYTES
        if space == "local":
            start, end = STACK_POINTER, STACK_TOP
        own = [(number, site) for number, site in enumerate(patched.sites) if site.kernel == name]
        sites = {site.index: number for number, site in own if site.how & (HOW_SHARED | HOW_LOCAL)}
        assert len(sites) == 2, name
        places = {i: re.search(r"\[(R\d+)\+?(\w*)\]", " ".join(originals[name][i].operands)).groups() for i in sites}
        near = [*range(start - 33, start + 18), *range(end - DISTANCE - 18, end + 2), start + (1 << 20), -64]
        for address in near:
            thread = Thread(originals[name], results[name], IDLE_MEMORY)
            thread.values[places[min(sites)][0]] = address & 0xFFFFFFFF
            thread.run(min(sites))
            # The compiler widens loads, so only their first byte counts.
            last = end - (size if action == "st" else 1)
            offsets = {index: address + int(offset or "0", 16) for index, (_, offset) in places.items()}
            faulty = [index for index, at in offsets.items() if at % size or not start <= at <= last]
            assert thread.faulty_sites == [sites[index] for index in faulty], (name, address)
            assert [index for index in sites if index not in thread.made] == faulty


# Steps from one index to the next, in PTX and in Python. Each also has the thread, a loaded byte and a constant.
STEPS = [
    ("add.u32 i, i, {n};", lambda i, t, b, n: i + n),
    ("sub.u32 i, {n}, i;", lambda i, t, b, n: n - i),
    ("add.u32 i, i, t;", lambda i, t, b, n: i + t),
    ("sub.u32 i, i, t;", lambda i, t, b, n: i - t),
    ("xor.b32 i, i, b;", lambda i, t, b, n: i ^ b),
    ("mul.lo.u32 i, i, {n} % 7 + 2;", lambda i, t, b, n: i * (n % 7 + 2)),
    ("mad.lo.u32 i, b, t, i;", lambda i, t, b, n: b * t + i),
    ("and.b32 i, i, {n};", lambda i, t, b, n: i & n),
    ("or.b32 i, i, {n};", lambda i, t, b, n: i | n),
    ("shr.u32 i, i, {n} % 4;", lambda i, t, b, n: i >> n % 4),
    ("bfe.u32 i, i, 8, 8;", lambda i, t, b, n: i >> 8 & 255),
    ("setp.lt.u32 q, b, 9; selp.u32 i, i, {n}, q;", lambda i, t, b, n: i if b < 9 else n),
    ("setp.lt.u32 q, t, {n}; @!q ret;", lambda i, t, b, n: i if t < n else None),
    (
        "setp.ge.s32 q, t, {n} % 60; setp.ne.and.u32 q, b, 3, q; @!q ret;",
        lambda i, t, b, n: i if t >= n % 60 and b != 3 else None,
    ),
    (
        "setp.gt.u32 q, t, {n} % 60; setp.eq.or.u32 q, b, 3, q; @!q ret;",
        lambda i, t, b, n: i if t > n % 60 or b == 3 else None,
    ),
    (
        "{{ .reg .u32 k; and.b32 k, b, 3; L: add.u32 i, i, 5; sub.u32 k, k, 1; setp.ge.s32 q, k, 0;"
        ' .pragma "nounroll"; @q bra L; }}',
        lambda i, t, b, n: i + 5 * (b % 4 + 1),
    ),
]
THREADS, SOME_BYTES = 64, (0, 1, 3, 8, 85, 170, 254, 255)


def indexing_kernel(name, steps, length):
    return f"""
    .visible .entry {name}(.param .u64 bytes) .maxntid {THREADS} {{
      .shared .align 4 .u32 array[{length}];
      .reg .u64 p; .reg .u32 i, t, b, at; .reg .pred q;
      mov.u32 t, %tid.x; mov.u32 i, t;
      ld.param.u64 p, [bytes]; mad.wide.u32 p, t, 1, p; ld.global.u8 b, [p];
      {" ".join(text.format(n=n) for (text, _), n in steps)}
      mov.u32 at, array; mad.lo.u32 at, i, 4, at; st.volatile.shared.u32 [at], t;
    }}"""


def highest_index(steps):
    """Of some of those that the kernel can reach."""
    highest = 0
    for thread in range(THREADS):
        for byte in SOME_BYTES:
            index = thread
            for (_, compute), n in steps:
                index = compute(index, thread, byte, n)
                if index is None:
                    break
                index &= 0xFFFFFFFF
            highest = max(highest, index or 0)
    return highest


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_only_accesses_that_cannot_overrun_go_without_a_check(tmp_path, architecture):
    numbers, kernels, most = random.Random(architecture), {}, 8000
    while len(kernels) < 300:
        steps = [(numbers.choice(STEPS), numbers.randrange(1, 200)) for _ in range(numbers.randrange(1, 5))]
        highest, number = highest_index(steps), len(kernels)
        if 1 < highest < most or highest > 1 << 31:
            kernels[f"short{number}"] = steps, min(highest, most)
        if 1 < highest < most:
            kernels[f"ample{number}"] = steps, min(4 * highest, most)
    ptx = PREAMBLE + "".join(indexing_kernel(name, *kernel) for name, kernel in kernels.items())
    patched = patch(assemble(ptx, tmp_path / "k.cubin", architecture), architecture)
    checked = {site.kernel for site in patched.sites if site.how & HOW_SHARED}
    assert [kernels[name] for name in kernels if name.startswith("short") and name not in checked] == []
    ample = [name for name in kernels if name.startswith("ample")]
    assert sum(name not in checked for name in ample) > len(ample) / 2


READER = """{line}
__global__ void read(int *out) {{
  __shared__ int tile[64];
  tile[threadIdx.x] = out[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = tile[63 - threadIdx.x] {use};
}}
"""


@pytest.mark.parametrize(
    ("flags", "line", "use", "is_looked_for"),
    [
        ("-lineinfo", "", "* 3", True),
        ("-lineinfo", "", "", False),
        ("-lineinfo", '#line 1 "/opt/cub/block.cuh"', "* 3", False),
        ("", "", "* 3", False),
    ],
    ids=["computed with", "copied", "a library's line", "no line"],
)
def test_unwritten_shared_memory_is_looked_for_in_the_users_lines(build, tmp_path, flags, line, use, is_looked_for):
    source, cubin = tmp_path / "reader.cu", tmp_path / "reader.cubin"
    source.write_text(READER.format(line=line, use=use))
    cubin.write_bytes(build(source, f"nvcc -cubin -arch=sm_90 {flags}").read_bytes())
    patched = patch(cubin, "sm_90")
    assert any(site.how & HOW_MAY_BE_POISON for site in patched.sites) == is_looked_for
    (code,) = listing(patched.path).values()
    assert any(each.name == "STS.128" for each in code) == is_looked_for

"""The readers of device code and the rewriter, on what real compilers make. None of it needs a GPU."""

import os
import re
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from harness import GCC_GPU, GPUTALLY, LLVM_GPU, ROOT, TESTS

BUILD = Path(GPUTALLY).parents[1]
SEED = TESTS / "inject/kernels/ptx/seed.ptx"
SMALL = "scenarios/kernel_barriers.cu"
PACKINGS = {"raw": "--no-compress", "lz4": "-Xfatbin -compress-all --compress-mode=speed", "zstd": ""}
needs_ptxas = pytest.mark.skipif(not shutil.which("ptxas"), reason="needs the CUDA toolkit")


def rewrite(*arguments):
    return subprocess.run([BUILD / "tests/rewrite_file", *arguments], capture_output=True, text=True)


def rewritten(*arguments):
    done = rewrite(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def assembler_errors(text, folder, *flags):
    (folder / "checked.ptx").write_text(text)
    done = subprocess.run(["ptxas", "-arch=sm_90", *flags, "checked.ptx"], cwd=folder, capture_output=True, text=True)
    return done.returncode and (done.stderr or "it crashed")


def check(file, folder, linked=False):
    """Like the checker, it falls back on standard calls."""
    assert rewritten("same", file) == file.read_text()
    for mode in ["linked"] if linked else ["whole", "standard"]:
        text = rewritten(mode, file)
        errors = assembler_errors(text, folder, *(["-c"] if linked else []))
        if not errors:
            break
    assert not errors
    assert re.search(r"^//s ", text, re.M), "it has no checks"
    assert len(re.findall(r"^//k [1-9]\d* 1 ", text, re.M)) == file.read_text().count(".entry")


@pytest.mark.parametrize(
    ("source", "flags"),
    [
        ("programs/library_kernels.cu", "-arch=sm_90 -lineinfo -DWITH_THRUST"),
        ("programs/library_kernels.cu", "-arch=sm_90 -lineinfo -DWITH_CUB"),
        ("programs/library_kernels.cu", "-arch=sm_90 -lineinfo"),
        ("programs/library_kernels.cu", "-arch=sm_90 -G"),
        ("scenarios/kernel_accesses.cu", "-arch=sm_90 -G"),
        ("scenarios/kernel_accesses.cu", "-arch=sm_90 -rdc=true"),
        ("scenarios/kernel_compilers.cu", "-arch=sm_90 -lineinfo"),
        (SMALL, "-arch=sm_75"),
        (SMALL, "-arch=sm_90 -rdc=true"),
    ],
)
def test_ptx_from_nvcc_assembles(build, tmp_path, source, flags):
    check(build(source, f"nvcc -ptx {flags}"), tmp_path, linked="rdc" in flags)


@needs_ptxas
def test_our_own_ptx_assembles(tmp_path):
    check(SEED, tmp_path)
    assert not assembler_errors(rewritten("shadow"), tmp_path)
    assert assembler_errors(rewritten("whole", SEED).replace(".reg .pred %gt_", ".reg .b8 %gt_"), tmp_path)


@needs_ptxas
@pytest.mark.parametrize("model", ["-fopenacc", "-fopenmp"])
def test_ptx_from_gcc_assembles(build, tmp_path, model):
    program = build("scenarios/kernel_offload.c", f"{GCC_GPU} {model}").read_bytes()
    units = [unit.decode() for unit in re.findall(rb"[\t\n -~]*\.version \d[\t\n -~]*", program)]
    assert any(".entry" in unit for unit in units)
    for unit in units:  # today's ptxas has forgotten GCC's architecture
        (tmp_path / "unit.ptx").write_text(re.sub(r"\.target\s+sm_\d+", ".target sm_60", unit))
        assert rewritten("same", tmp_path / "unit.ptx") == (tmp_path / "unit.ptx").read_text()
        text = rewritten("linked", tmp_path / "unit.ptx")
        assert ".entry" not in unit or "\n//s " in text
        assert not assembler_errors(text, tmp_path, "-c")


@needs_ptxas
def test_ptx_from_llvm_assembles(build, tmp_path):
    """LLVM writes PTX without the toolkit, but needs one that it knows to put it in a program."""
    flags = LLVM_GPU.replace("--cuda-path=/usr/local/cuda-12", "-nogpulib --cuda-feature=+ptx78")
    check(build("scenarios/kernel_offload.c", f"{flags} --offload-device-only -S"), tmp_path, linked=True)


@needs_ptxas
def test_ptx_is_recovered_from_an_openmp_cubin(tmp_path):
    plain = SEED.read_text()
    openmp = plain.replace(".entry seed", ".entry __omp_offloading_seed")
    for text, found in ((openmp, True), (re.sub(r"\.(loc|file) .*", "", openmp), False), (plain, False)):
        assert not assembler_errors(text, tmp_path, "-o", "cubin")
        done = rewrite("whole", tmp_path / "cubin")
        assert (done.returncode == 0) == found, done.stderr
        assert not assembler_errors(done.stdout, tmp_path) if found else done.stderr == "no PTX\n"


def fatbin(build, flags):
    return build("programs/fill_device.cu", f"nvcc -fatbin {flags}")


def instructions(text):
    return re.sub(r"//.*|\s", "", text)


@pytest.mark.parametrize(("packing", "flag"), [("raw", 0), ("lz4", 0x2000), ("zstd", 0x8000)])
def test_fatbin_gives_its_ptx(build, tmp_path, packing, flag):
    file = fatbin(build, f"-arch=compute_90 {PACKINGS[packing]}")
    content = file.read_bytes()
    assert struct.unpack_from("<Q", content, 56)[0] & 0xA000 == flag
    ptx = build("programs/fill_device.cu", "nvcc -ptx -arch=compute_90").read_text()
    assert instructions(rewritten("same", file)) == instructions(ptx)
    (tmp_path / "cut").write_bytes(content[:-1])
    assert "damaged" in rewrite("same", tmp_path / "cut").stderr
    (tmp_path / "blank").write_bytes(content[:100].ljust(len(content), b"\xff"))
    assert ("cannot be decompressed" if flag else "expected a token") in rewrite("same", tmp_path / "blank").stderr


@pytest.mark.parametrize(
    ("codes", "answer"),
    [
        ("90:sm_90", "no PTX"),
        ("100:compute_100", "PTX for another GPU"),
        ("90:sm_90 80:compute_80", "PTX for another GPU"),  # its __CUDA_ARCH__ differs from what would run
        ("80:sm_80 80:compute_80", ".target sm_80"),
        ("75:compute_75 86:compute_86 100:compute_100", ".target sm_86"),
        ("90:compute_90 90a:compute_90a", ".target sm_90a"),
    ],
)
def test_fatbin_gives_what_the_gpu_would_run(build, codes, answer):
    flags = [f"-gencode arch=compute_{code.replace(':', ',code=')}" for code in codes.split()]
    done = rewrite("same", fatbin(build, " ".join(flags)))
    assert answer in (done.stdout + done.stderr).splitlines()


def bundled(content):
    """Puts a fatbin's uncompressed entries into one bundle, as the `nvcc --concat` of later toolkits does."""
    headers, contents, rest, count = b"", b"", content[16:], 0
    while rest:
        header_bytes, content_bytes = struct.unpack_from("<IQ", rest, 4)
        headers += rest[:4] + struct.pack("<I", len(contents)) + rest[8:header_bytes]
        contents += rest[header_bytes : header_bytes + content_bytes]
        rest, count = rest[header_bytes + content_bytes :], count + 1
    bundle = struct.pack("<HHIQII40xII", 0x100, 0x101, 72 + len(headers), len(contents), 0, 64, count, 8 + len(headers))
    return content[:8] + struct.pack("<Q", len(bundle + headers + contents)) + bundle + headers + contents


@pytest.mark.parametrize("flags", ["", "-lineinfo -Xptxas -O2"])
def test_a_bundles_members_are_entries_too(build, tmp_path, flags):
    codes = " ".join(f"-gencode arch=compute_{each},code=[sm_{each},compute_{each}]" for each in (80, 90))
    file = fatbin(build, f"--no-compress {codes} {flags}")
    content = bundled(file.read_bytes())
    (tmp_path / "bundle").write_bytes(content)
    assert rewritten("same", tmp_path / "bundle") == rewritten("same", file)
    (tmp_path / "more").write_bytes(content[:80] + struct.pack("<I", 5) + content[84:])
    assert "damaged" in rewrite("same", tmp_path / "more").stderr


@pytest.fixture
def fuzzer(build):
    if not list(Path("/usr/lib/llvm-19").glob("lib/clang/*/lib/linux/libclang_rt.fuzzer-x86_64.a")):
        pytest.skip("needs libFuzzer")
    patterns = ("inject/kernels/ptx/*.[cS]", "inject/kernels/shadow/manifest.c", "runtimes/cuda/*bin.c", "base/*.c")
    sources = [file for pattern in patterns for file in (ROOT / "src").glob(pattern)]
    changed = max(file.stat().st_mtime_ns for file in sources)  # so that a kept program is not a stale one
    flags = f"-g -O1 -D_GNU_SOURCE -DCHANGED={changed} -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all"
    inputs = " ".join(f"'{argument}'" for argument in (f"-I{ROOT}/src", f"-I{BUILD}/ptx", *sources))
    return build("inject/kernels/ptx/fuzz.c", f"clang-19 {flags} {inputs} -lzstd -llz4")


@pytest.mark.parametrize("form", ["text", "fatbin", "cubin"])
def test_fuzz(build, fuzzer, tmp_path, form):
    """FUZZ_RUNS makes it longer."""
    seeds = [SEED] if form == "text" else []
    if form == "fatbin":
        seeds = [fatbin(build, f"-arch=compute_90 {flags}") for flags in PACKINGS.values()]
        seeds.append(tmp_path / "bundle")
        seeds[-1].write_bytes(bundled(seeds[0].read_bytes()))
    if form == "cubin":
        seeds = [build("programs/fill_device.cu", "nvcc -cubin -G -arch=sm_90")]
    (tmp_path / "corpus").mkdir()
    for number, seed in enumerate(seeds):
        shutil.copy(seed, tmp_path / "corpus" / str(number))
    runs = os.environ.get("FUZZ_RUNS", "30000")
    command = [fuzzer, "-seed=1", f"-runs={runs}", "-timeout=20", "corpus"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert done.returncode == 0, done.stderr[-4000:]
    assert len(list((tmp_path / "corpus").iterdir())) > len(seeds) + 5, "it found no new paths"

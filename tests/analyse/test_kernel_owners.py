"""A kernel that --kernels missed keeps the run from passing only if it is the program's own."""

import shutil
import sys

import pytest
from harness import TESTS
from stand_ins import SHARED
from test_kernel_loading import FATBIN_WITHOUT_PTX, PTX

PACKAGES = "site-packages"
TORCH = f"{PACKAGES}/torch/lib/libtorch_cuda.so"
CUPY_LAUNCH = f"{PACKAGES}/cupy/cuda/function.cpython-311.so"
TRITON = ["__triton_launcher.cpython-311.so", f"{PACKAGES}/triton/runtime/jit.py"]
INDUCTOR = [f"{PACKAGES}/torch/lib/libtorch_python.so", f"{PACKAGES}/torch/_inductor/runtime/static_cuda_launcher.py"]
ELEMENTWISE = "_ZN2at6native29vectorized_elementwise_kernelILi4EEEvi"
RADIX_SORT = "_ZN3cub21DeviceRadixSortKernelIiEEvPT_"


@pytest.fixture
def launch(build, run, tmp_path, monkeypatch):
    """A caller is a script's name, or a library's and any flags for building it."""
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)  # it may lead to a real driver
    driver = build("stand_in/kernel_driver.c", "gcc -shared -fPIC -Wl,-Bsymbolic,-soname,libcuda.so.1", "libcuda.so.1")
    (tmp_path / "first.ptx").write_text(PTX.replace("scribble", "first"))

    def place(caller):
        name, *flags = caller.split()
        path = tmp_path / name
        if name.endswith(".py"):
            return str(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(build("programs/framework.c", " ".join([SHARED, *flags])), path)
        entries = [flag.removeprefix("-DENTRY=") for flag in flags if flag.startswith("-DENTRY=")]
        return f"{path}:{entries[0] if entries else 'pass_on'}"

    def launch(kernel, callers, *options, image=FATBIN_WITHOUT_PTX, **environment):
        (tmp_path / "image").write_bytes(image)
        places = {caller: place(caller) for caller in set(callers)}
        script = [sys.executable, TESTS / "scripts/launch_through.py", driver, "first.ptx", "image", kernel]
        return run("--kernels", *options, *script, *map(places.get, callers), environment=environment)

    return launch


OWN = {
    "plain": ("step", ["libapp.so -g"]),
    "named like a library's": ("vector_fft", ["libapp.so -g"]),
    "stripped": ("my_gemm", ["libapp.so -s"]),
    "CUB's template": (RADIX_SORT, ["libapp.so -g"]),
    "extension": (ELEMENTWISE, [f"{PACKAGES}/mine/_C.so", TORCH, f"{PACKAGES}/torch/_ops.py"]),
    "offloaded": ("main$_omp_fn$0", ["libgomp-plugin-nvptx.so.1", "libapp.so -g"]),
    "Triton": ("add_kernel", [*TRITON, f"{PACKAGES}/mine/ops.py", f"{PACKAGES}/torch/nn/modules/module.py"]),
    "Triton under torch.compile": ("add_kernel_0", [*INDUCTOR, "torchinductor_me/a.py"]),
    "Numba": ("_ZN6cudapy4stepE", [f"{PACKAGES}/cuda/bindings/driver.so", f"{PACKAGES}/numba_cuda/dispatcher.py"]),
    "RawKernel": ("step", [CUPY_LAUNCH, f"{PACKAGES}/cupy/_core/raw.cpython-311.so"]),
    "JAX's foreign function": ("step", ["libmine.so", f"{PACKAGES}/jax_plugins/xla_cuda_plugin.so"]),
}
OTHERS = {
    "cuBLAS": ("Kernel2", ["libcublasLt.so.13"], "cuBLAS"),
    "static cuDNN": ("conv", ["libapp.so -DENTRY=cudnnConvolutionForward"], "cuDNN"),
    "static and stripped cuBLAS": ("ampere_sgemm_128x64_nn", ["libapp.so -s"], "cuBLAS"),
    "PyTorch": (ELEMENTWISE, [TORCH, f"{PACKAGES}/mine/_C.so"], "PyTorch"),
    "CUB in PyTorch": (RADIX_SORT, [TORCH], "PyTorch"),
    "PyTorch's Triton": ("bsr_softmax", [*TRITON, f"{PACKAGES}/torch/sparse/_triton_ops.py"], "PyTorch"),
    "torch.compile": ("triton_poi_fused_add_0", INDUCTOR, "PyTorch"),
    "CuPy's ufunc": ("cupy_add__float32", [CUPY_LAUNCH, f"{PACKAGES}/cupy/_core/_kernel.cpython-311.so"], "CuPy"),
    "CuPy's RawKernel": ("scan", [CUPY_LAUNCH, f"{PACKAGES}/cupy/_core/_routines_math.cpython-311.so"], "CuPy"),
    "JAX": ("loop_add_fusion", [f"{PACKAGES}/jax_plugins/xla_cuda_plugin.so"], "JAX"),
    "cuDF": ("gather", [f"{PACKAGES}/libcudf/lib64/libcudf.so"], "RAPIDS"),
}
KEPT = pytest.mark.parametrize("options", [(), ("--max-size", "1")], ids=["events", "summary"])


@KEPT
@pytest.mark.parametrize("case", OWN)
def test_the_programs_own_kernel_is_no_pass(launch, report, case, options):
    for outcome in (launch(*OWN[case], "-o", "recording", *options), report("recording")):
        assert (outcome.status, outcome.report["verdict"]) == (24, "unchecked"), outcome.errors
        assert "no PTX; build with" in outcome.unchecked


@KEPT
@pytest.mark.parametrize("case", OTHERS)
def test_a_librarys_kernel_is_only_listed(launch, report, case, options):
    kernel, callers, owner = OTHERS[case]
    for outcome in (launch(kernel, callers, "-o", "recording", *options), report("recording")):
        assert (outcome.status, outcome.report["verdict"]) == (0, "clean"), outcome.errors
        assert outcome.unchecked.endswith(f": it belongs to {owner}")


def test_a_kernel_without_ptx_that_is_filtered_out_is_only_listed(launch):
    outcome = launch(*OWN["plain"], "--kernel-filter", "first")
    assert (outcome.status, outcome.unchecked) == (0, "kernel step: --kernel-filter leaves it out")


def test_a_kernel_that_is_partly_checked_is_only_listed(launch):
    unchecked_load = ".reg .b32 r; multimem.ld_reduce.relaxed.sys.global.add.u32 r, [a]; st.global"
    outcome = launch(
        "step", ["libapp.so -g"], image=PTX.replace("scribble", "step").replace("st.global", unchecked_load).encode()
    )
    assert outcome.status == 0 and "kernel step: it is checked, except" in outcome.unchecked


@pytest.mark.parametrize(
    ("recording", "verdict"),
    [("kernel_initialisation.written_by_cublas", "clean"), ("kernel_loading.falls_back_to_the_original", "unchecked")],
)
def test_recordings_of_the_first_release(report, recording, verdict):
    outcome = report(TESTS / "recordings" / recording)
    assert outcome.report["verdict"] == verdict and "kernel " in outcome.unchecked


def test_a_process_that_the_checker_never_saw_is_no_pass(launch, build, run, report):
    assert launch(*OTHERS["PyTorch"][:2], "-o", "recording").status == 0
    run("--kernels", "-o", "recording", build("scenarios/acc_directives.c"), "nested_regions")
    outcome = report("recording")
    assert outcome.status == 24 and "the kernel checker saw none of its launches" in outcome.unchecked


@KEPT
def test_a_fault_at_the_deepest_launch(launch, report, options):
    callers = ["libapp.so -g"] * 200 + ["deep.py"] * 200
    live = launch("scribble", callers, "-o", "recording", *options, image=PTX.encode(), INDEX="102", TRAP_AFTER="key")
    for outcome in (live, report("recording")):
        (fault,) = [finding for finding in outcome.findings if finding["kind"] == "out-of-bounds"]
        assert len(fault["stack"]) > 250 and outcome.report["complete"]


@pytest.mark.parametrize(("flags", "file"), [("-s", "train.py"), ("-g", "framework.c")])
def test_an_extensions_launch_is_shown_at_a_source_line(launch, flags, file):
    callers = [f"{PACKAGES}/mine/_C.so {flags}", "train.py"]
    outcome = launch("scribble", callers, image=PTX.encode(), INDEX="102", TRAP_AFTER="key")
    (fault,) = [finding for finding in outcome.findings if finding["kind"] == "out-of-bounds"]
    (launched,) = [place["location"] for place in fault["related"] if place["role"] == "launched"]
    assert launched["file"].endswith(file)

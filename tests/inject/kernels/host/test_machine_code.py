"""When the host patches machine code, whose code it leaves alone, and what the report then says. No GPU is needed.

The cubins and the patcher are real. The stand-in driver runs nothing, so the tests log faults in a kernel's place.
"""

import ctypes
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import GPUTALLY, TESTS, line_of
from stand_in_gpu import OUTSIDE_BLOCK, packed, words

SOURCE = "programs/two_stores.cu"
PATCHED, REWRITTEN, UNCHANGED = "loaded patched", "loaded .maxnreg", "loaded as it is"
MACHINE_CODE = "-gencode arch=compute_90,code=sm_90"
BOTH = "-arch=sm_90"
TWO_ARCHITECTURES = f"{BOTH} -gencode arch=compute_80,code=sm_80"
LACKING = "barriers, and the bounds of single variables and pointers, in the kernels of "
SHARED = "gcc -g -shared -fPIC"


@pytest.fixture
def image(build):
    return lambda flags, form="fatbin": build(SOURCE, f"nvcc -{form} {flags}", form)


@pytest.fixture
def launch(build, run, tmp_path, monkeypatch):
    """Loads the image, and launches each of its kernels once. `through` is a library that makes the load."""
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)  # it may lead to a real driver
    driver = build("stand_in/kernel_driver.c", "gcc -shared -fPIC -Wl,-Bsymbolic,-soname,libcuda.so.1", "libcuda.so.1")

    def launch(image, *options, kernels=("scribble",), **environment):
        script = [sys.executable, "-S", TESTS / "scripts/load_through.py", driver, image, *kernels]
        outcome = run("--kernels", *options, *script, environment=environment)
        assert outcome.output.endswith("reached the end\n"), outcome.errors
        return outcome

    return launch


def loaded(outcome):
    (way,) = [way for way in (PATCHED, REWRITTEN, UNCHANGED) if way in outcome.output]
    return way


def shares(outcome):
    return tuple(outcome.report["checked"][name] for name in ("machine_code_launches", "checked_launches", "launches"))


@pytest.mark.parametrize(
    ("flags", "form"),
    [
        (MACHINE_CODE, "cubin"),
        (MACHINE_CODE, "fatbin"),
        (f"{MACHINE_CODE} -Xfatbin -compress-all -gencode arch=compute_80,code=[sm_80,compute_80]", "fatbin"),
    ],
)
def test_a_kernel_without_ptx_is_patched_and_the_run_passes(launch, image, flags, form):
    outcome = launch(image(flags, form))
    assert (outcome.status, loaded(outcome), shares(outcome)) == (0, PATCHED, (1, 1, 1)), outcome.errors
    assert "Looked inside 1 kernel launch (100%) as machine code." in outcome.errors
    assert outcome.unchecked.startswith(
        f"{LACKING}the program: those checks need PTX; scribble was checked as machine code, because its image has no"
    )


@pytest.mark.parametrize(
    ("choice", "flags", "way"),
    [
        ("auto", BOTH, REWRITTEN),
        ("ptx", BOTH, REWRITTEN),
        ("ptx", MACHINE_CODE, UNCHANGED),
        ("machine-code", BOTH, PATCHED),
        ("machine-code", "-gencode arch=compute_80,code=compute_80", PATCHED),
    ],
)
def test_the_option_chooses_the_way(launch, image, choice, flags, way):
    outcome = launch(image(flags), "--instrument", choice, PTXAS="1")
    assert (loaded(outcome), outcome.status) == (way, 24 if way == UNCHANGED else 0), outcome.errors
    assert ("because --instrument asked for it" in outcome.unchecked) == (way == PATCHED)


def test_the_option_implies_kernels_and_can_be_in_the_projects_file(run, tmp_path):
    (tmp_path / "gputally.toml").write_text('instrument = "machine-code"\n')
    cache = {"NUMBA_CACHE_DIR": "own"}  # --kernels replaces it
    assert run("printenv", "NUMBA_CACHE_DIR", environment=cache).output != "own\n"
    assert run("--no-kernels", "printenv", "NUMBA_CACHE_DIR", environment=cache).output == "own\n"
    refusal = run("--instrument", "machinecode", "true")
    assert refusal.status == 125 and "did you mean machine-code?" in refusal.errors


@pytest.mark.parametrize(
    ("environment", "why"),
    [
        ({"MISHAP": "crash"}, "the assembler crashed"),
        ({"MISHAP": "refuse"}, "the assembler refused it"),
        ({"REFUSE": ".maxnreg"}, "the driver refused it with error 218"),
    ],
)
def test_machine_code_takes_over_when_ptx_fails(launch, image, tmp_path, environment, why):
    environment = environment | {"XDG_CACHE_HOME": str(tmp_path)}
    outcome = launch(image(BOTH), kernels=["scribble", "fragile"], **environment)
    assert (outcome.status, loaded(outcome), shares(outcome)) == (0, PATCHED, (2, 2, 2)), outcome.errors
    assert f"were checked as machine code, because its checks could not be added: {why}" in outcome.unchecked


def test_the_original_is_loaded_if_the_driver_refuses_the_patches(launch, image):
    outcome = launch(image(MACHINE_CODE), REFUSE="gputally manifest")
    assert (outcome.status, loaded(outcome), shares(outcome)) == (24, UNCHANGED, (0, 0, 1))
    assert "kernel scribble: its checks could not be added: the driver refused it" in outcome.unchecked


def test_so_it_is_if_a_library_is_refused_only_when_a_kernel_is_asked_for(on_stand_in, image):
    def program(gpu, path):
        os.putenv("REFUSE_LATE", "gputally manifest")
        library = gpu.result_of("cuLibraryLoadData", Path(path).read_bytes(), 0, 0, 0, 0, 0, 0)
        assert len(gpu.new_calls("cuLibraryUnload")) == 1
        gpu.launch(gpu.result_of("cuLibraryGetKernel", library, b"fragile"))

    outcome = on_stand_in(program, str(image(MACHINE_CODE)))
    assert "kernel fragile: its checks could not be added: the driver refused it with error 218" in outcome.unchecked


def test_a_kernel_that_is_not_understood_is_listed_and_the_others_are_checked(launch, image, tmp_path):
    cubin = bytearray(image(MACHINE_CODE, "cubin").read_bytes())
    marker = cubin.index((0x12345678).to_bytes(4, "little")) // 16 * 16  # an instruction of fragile's
    cubin[marker : marker + 2] = b"\xff\x7f"
    (tmp_path / "image").write_bytes(cubin)
    outcome = launch("image", kernels=["scribble", "fragile"])
    assert (outcome.status, loaded(outcome), shares(outcome)) == (24, PATCHED, (1, 1, 2))
    (why,) = [entry["why"] for entry in outcome.report["unchecked"] if entry["what"] == "kernel fragile"]
    assert "its image has no PTX" in why and "Nor is its machine code patched, because" in why


@pytest.mark.parametrize(("name", "way"), [(0x66, PATCHED), (0x7E, UNCHANGED)], ids=["CUDA 13.2's language", "unknown"])
def test_an_attribute_of_a_later_toolkit(launch, image, tmp_path, name, way):
    api_version = bytes([4, 0x37, 4, 0])
    (tmp_path / "image").write_bytes(
        image(MACHINE_CODE, "cubin").read_bytes().replace(api_version, bytes([4, name, 4, 0]))
    )
    assert loaded(launch("image")) == way


def test_an_image_whose_kernels_are_all_excluded_is_left_alone(launch, image):
    outcome = launch(image(MACHINE_CODE), "--kernel-exclude", "*")
    assert loaded(outcome) == UNCHANGED and "kernel scribble: --kernel-exclude leaves it out" in outcome.unchecked


def test_an_architecture_that_has_not_run_on_a_card_is_patched_only_on_request(launch, image):
    fatbin = image("-gencode arch=compute_80,code=sm_80")
    outcome = launch(fatbin, ARCHITECTURE="86")
    assert (outcome.status, loaded(outcome)) == (24, UNCHANGED)
    assert "has not been tried on sm_86; --instrument machine-code tries it" in outcome.unchecked
    assert loaded(launch(fatbin, "--instrument", "machine-code", ARCHITECTURE="86")) == PATCHED


def test_an_unknown_architecture_is_never_patched(launch, image):
    outcome = launch(image("-gencode arch=compute_75,code=sm_75"), "--instrument", "machine-code", ARCHITECTURE="75")
    assert (outcome.status, loaded(outcome)) == (24, UNCHANGED) and "cannot read that of sm_75" in outcome.unchecked


def test_patched_code_comes_from_the_cache_the_second_time(launch, image, tmp_path):
    def log_of():
        (tmp_path / "log").unlink(missing_ok=True)
        outcome = launch(image(MACHINE_CODE), "--log", "log", XDG_CACHE_HOME=str(tmp_path))
        assert (loaded(outcome), shares(outcome)) == (PATCHED, (1, 1, 1)) and "has no PTX" in outcome.unchecked
        return (tmp_path / "log").read_text()

    assert "patched 2 kernels" in log_of()
    second = log_of()
    assert "took from the cache" in second and "patched 2" not in second and "ran the assembler" not in second


# ---- NVIDIA's own code


@pytest.fixture
def library(build, tmp_path):
    """A library that holds the image, at this path."""

    def library(name, held, trace=None):
        flags = f"""{SHARED} -s '-DIMAGE="{held}"'""" + (f""" '-DTRACE="{trace}"'""" if trace else "")
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        return str(shutil.copy(build("programs/load_image.c", flags), tmp_path / name))

    return library


@pytest.mark.parametrize("is_held", [True, False], ids=["held", "from the heap"])
@pytest.mark.parametrize("name", ["libcublasLt-1a2b3c.so.13", "libcustatevec.so.1", "site-packages/nvidia/new/libx.so"])
def test_what_a_library_of_nvidias_loads_is_left_alone(launch, image, library, name, is_held):
    fatbin = image(f"{BOTH} -lineinfo")
    outcome = launch("-" if is_held else fatbin, "--instrument", "machine-code", THROUGH=library(name, fatbin))
    assert loaded(outcome) == UNCHANGED and "kernel scribble: it belongs to one of NVIDIA's" in outcome.unchecked


@pytest.mark.parametrize("is_held", [True, False], ids=["held", "from the heap"])
@pytest.mark.parametrize(
    ("flags", "trace", "way"),
    [
        (MACHINE_CODE, None, PATCHED),
        (MACHINE_CODE, "CUBLAS_LOGDEST_DBG", UNCHANGED),
        (TWO_ARCHITECTURES, "CUBLAS_LOGDEST_DBG", UNCHANGED),
        (BOTH, "CUBLAS_LOGDEST_DBG", REWRITTEN),
        (f"{MACHINE_CODE} -lineinfo", "CUBLAS_LOGDEST_DBG", PATCHED),
    ],
)
def test_beside_a_static_library_only_what_is_surely_not_its_own_is_changed(
    launch, image, library, flags, trace, way, is_held
):
    fatbin = image(flags)
    outcome = launch("-" if is_held else fatbin, THROUGH=library("libapp.so", fatbin, trace))
    assert loaded(outcome) == way, outcome.errors
    if way == UNCHANGED:  # it may be the user's, so the run is no pass
        assert outcome.status == 24 and "cuBLAS is linked statically into the same file; -lineinfo" in outcome.unchecked


def test_an_image_that_is_linked_with_the_device_runtime_is_not_patched(launch, build, tmp_path):
    part = build("programs/launch_from_kernel.cu", f"nvcc -rdc=true -lineinfo {MACHINE_CODE} -c", "part.o")
    subprocess.run(["nvcc", "-arch=sm_90", "-dlink", "-cubin", part, "-o", tmp_path / "image"], check=True)
    outcome = launch("image", kernels=["parent"])
    assert (outcome.status, loaded(outcome)) == (24, UNCHANGED)
    assert "it is linked with code of NVIDIA's own (the device runtime)" in outcome.unchecked


# ---- Faults


def test_the_checkers_own_memory_before_an_allocation_is_not_usable(on_stand_in):
    def program(gpu):
        start = gpu.allocate(4 << 20)
        assert gpu.shadow(start - 4, 8) == "4- 4u"
        assert gpu.shadow(gpu.call("stand_in_window", start), 4) == "4-"
        sink = gpu.call("stand_in_window", 0) - 0x414000 + 12544  # from WORK_WINDOWS to WORK_SINK
        assert gpu.shadow(sink, 16) == "16w"  # a dropped access goes there, and may be checked again

    on_stand_in(program)


def test_a_fault_with_no_line_is_at_its_launch_and_has_the_instructions_offset(on_stand_in, image):
    def program(gpu, path):
        kernel, start = gpu.kernel("scribble", Path(path).read_bytes()), gpu.allocate(100)
        gpu.launch(kernel, start)
        for site in gpu.sites_of(kernel, "scribble"):
            gpu.fault_at(kernel, site, OUTSIDE_BLOCK, start + 100)
        gpu.wait()
        gpu.cuMemFree_v2(start)

    (finding,) = on_stand_in(program, str(image(MACHINE_CODE))).findings
    assert (finding["kind"], finding["count"], finding["location"]["function"]) == ("out-of-bounds", 2, "program")
    offset = finding["kernel"]["code_offset"]
    assert offset > 0 and finding["message"].endswith(f", at instruction {offset:#x}")
    assert finding["hint"].endswith("build with -lineinfo to see the kernel's own line")


def test_a_fault_has_its_line_where_the_cubin_has_lines(on_stand_in, image):
    def program(gpu, path):
        kernel, start = gpu.kernel("scribble", Path(path).read_bytes()), gpu.allocate(100)
        gpu.launch(kernel, start)
        for site in gpu.sites_of(kernel, "scribble"):
            gpu.fault_at(kernel, site, OUTSIDE_BLOCK, start + 100)
        gpu.wait()
        gpu.cuMemFree_v2(start)

    findings = on_stand_in(program, str(image(f"{MACHINE_CODE} -lineinfo"))).findings
    assert [each["location"]["line"] for each in findings] == [line_of(SOURCE, mark) for mark in ("first", "second")]
    assert findings[0]["location"]["file"].endswith("two_stores.cu")


@pytest.mark.parametrize("guilty", [0, 1, 2])
def test_of_like_launches_the_one_that_was_given_the_allocation_is_blamed(on_stand_in, image, guilty):
    def program(gpu, path, guilty):
        kernel = gpu.kernel("scribble", Path(path).read_bytes())
        starts = [gpu.allocate(100) for _ in range(3)]
        gpu.launch(kernel, starts[0])
        gpu.launch(kernel, starts[1] + 50)
        gpu.launch(kernel, starts[2])
        gpu.fault_at(kernel, gpu.sites_of(kernel, "scribble")[0], OUTSIDE_BLOCK, starts[guilty] + 100)
        gpu.wait()
        for start in starts:
            gpu.cuMemFree_v2(start)

    (finding,) = on_stand_in(program, str(image(MACHINE_CODE)), guilty).findings
    assert finding["location"]["line"] == program.__code__.co_firstlineno + 3 + guilty
    assert "maybe-launched" not in [remark["role"] for remark in finding["related"]]


def test_a_frameworks_kernel_gets_advice_for_its_caller(on_stand_in, build, image, tmp_path):
    def program(gpu, path, framework):
        kernel, start = gpu.kernel("scribble", Path(path).read_bytes()), gpu.allocate(100)
        ctypes.CDLL(os.environ["STAND_IN"], os.RTLD_GLOBAL)
        arguments, chain = gpu.parameters(start, 0), words(0)
        assert not ctypes.CDLL(framework).pass_on(words(kernel, *map(ctypes.addressof, (arguments, chain))))
        thread = packed("8I", 0, 0, 0, 1, 0, 0, 0, 1)
        gpu.call("stand_in_report", kernel, gpu.sites_of(kernel, "scribble")[0], OUTSIDE_BLOCK, start + 100, 0, thread)
        gpu.wait()
        gpu.cuMemFree_v2(start)

    framework = shutil.copy(build("programs/framework.c", SHARED), tmp_path / "libtorch_cuda.so")
    outcome = on_stand_in(program, str(image(MACHINE_CODE)), str(framework))
    (finding,) = outcome.findings
    assert finding["location"]["function"] == "program" and finding["hint"].startswith("the kernel belongs to PyTorch")
    assert f"{LACKING}PyTorch: those checks need PTX" in outcome.unchecked.splitlines()


def test_the_report_gives_each_ways_share_and_a_kept_recording_does_too(on_stand_in, report, image):
    def program(gpu, path):
        patched, start = gpu.kernel("scribble", Path(path).read_bytes()), gpu.allocate(100)
        for kernel in (patched, patched, patched, gpu.kernel("work")):
            gpu.launch(kernel, start)
        gpu.cuMemFree_v2(start)

    for outcome in (on_stand_in(program, str(image(MACHINE_CODE)), options=["-o", "kept"]), report("kept")):
        assert shares(outcome) == (3, 4, 4)
        assert "4 kernel launches (100%): 25% as PTX, 75% as machine code." in outcome.errors + outcome.output


def test_a_finding_in_ptx_is_not_fixed_by_losing_the_ptx(on_stand_in, image, tmp_path):
    def program(gpu, path, is_faulty):
        kernel, start = gpu.kernel("scribble", Path(path).read_bytes()), gpu.allocate(100)
        gpu.launch(kernel, start)
        if is_faulty:
            gpu.fault_at(kernel, gpu.sites_of(kernel, "scribble")[0], OUTSIDE_BLOCK, start + 100)
        gpu.wait()
        gpu.cuMemFree_v2(start)

    def change_between(earlier, later):
        for name, flags in (("earlier", earlier), ("later", later)):
            outcome = on_stand_in(program, str(image(flags)), name == "earlier")
            (tmp_path / name).write_text(json.dumps(outcome.report))
        command = [GPUTALLY, "diff", "--quiet", "--json", "-", "earlier", "later"]
        (change,) = json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True).stdout)["changes"]
        return change["change"]

    assert change_between(BOTH, MACHINE_CODE) == "unseen"
    assert change_between(MACHINE_CODE, MACHINE_CODE) == "fixed"

"""Finding the PTX behind machine code that was made as the program ran, against a stand-in driver."""

import os
import shutil
import struct
import sys
import time

import pytest
from harness import TESTS
from stand_ins import real_library

PTX = """.version 8.0
.target sm_90
.address_size 64
.visible .entry scribble(.param .u64 p, .param .u64 i) {
  .reg .u64 a, n;
  ld.param.u64 a, [p]; ld.param.u64 n, [i]; add.u64 a, a, n; st.global.u8 [a], 0;
}
"""
SETTINGS = '{"name": "scribble", "num_warps": 4}'
NO_PTX = "its image has no PTX; build with"
FORMS = {
    "ptx": "-arch=sm_90 -ptx",
    "cubin": "-arch=sm_90 -cubin",
    "ltoir": "-arch=sm_90 -dlto -ltoir",
    "fatbin": "-gencode arch=compute_90,code=lto_90 -fatbin",
}


def cubin(content=b".text.scribble\0"):
    """As much of one as gives its length."""
    return b"\x7fELF\2".ljust(40, b"\0") + struct.pack("Q16x", 64 + len(content)) + content


@pytest.fixture
def launch(build, run, tmp_path, monkeypatch):
    for variable in ("LD_LIBRARY_PATH", "TRITON_CACHE_DIR", "TRITON_HOME"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    driver = build("stand_in/kernel_driver.c", "gcc -shared -fPIC -Wl,-Bsymbolic,-soname,libcuda.so.1", "libcuda.so.1")

    def launch(*arguments, options=("--instrument", "ptx"), **environment):
        script = TESTS / "scripts/link_and_launch.py"
        return run(*options, sys.executable, script, driver, *arguments, environment=environment)

    return launch


def is_checked(outcome):
    counts = outcome.report["checked"]
    assert (outcome.status, counts["launches"]) == (0 if counts["checked_launches"] else 24, 1), outcome.errors
    return counts["checked_launches"] == 1


def linked(outcome):
    """The inputs that the driver's linker was given."""
    return [line.removeprefix("linked type ") for line in outcome.output.splitlines() if line.startswith("linked")]


def put_in_cache(folder, machine_code=None, ptx=PTX, settings=SETTINGS):
    folder.mkdir(parents=True)
    (folder / "kernel.cubin").write_bytes(machine_code or cubin())
    for name, text in (("kernel.ptx", ptx), ("kernel.json", settings)):
        if text is not None:
            (folder / name).write_text(text)


@pytest.fixture
def from_triton(launch, tmp_path):
    """Loads a copy of the cubin, so that its path tells nothing."""
    (tmp_path / "image").write_bytes(cubin())
    return lambda **environment: launch("cached", "image", **environment or {"TRITON_CACHE_DIR": "triton"})


@pytest.mark.parametrize(
    ("variable", "below"), [("TRITON_CACHE_DIR", ""), ("TRITON_HOME", ".triton/cache"), ("HOME", ".triton/cache")]
)
def test_ptx_is_found_in_tritons_cache(from_triton, tmp_path, variable, below):
    environment = {variable: str(tmp_path / "there")}
    assert NO_PTX in from_triton(**environment).unchecked
    put_in_cache(tmp_path / "there" / below / "KEY")
    outcome = from_triton(**environment)
    assert is_checked(outcome) and not outcome.unchecked and not linked(outcome)


def test_only_the_very_same_cubin_counts(from_triton, tmp_path):
    put_in_cache(tmp_path / "triton/OTHER", cubin().replace(b"\2\0", b"\2\1", 1))
    outcome = from_triton()
    assert not is_checked(outcome) and NO_PTX in outcome.unchecked


@pytest.mark.parametrize("ptx", [None, "", PTX.replace("scribble", "scrib")], ids=["none", "empty", "another's"])
def test_tritons_cubin_without_its_ptx(from_triton, tmp_path, ptx):
    put_in_cache(tmp_path / "triton/KEY", ptx=ptx)
    outcome = from_triton()
    assert not is_checked(outcome) and "Triton's cache has no PTX for it" in outcome.unchecked
    put_in_cache(tmp_path / "triton/WHOLE")
    assert is_checked(from_triton())


@pytest.mark.parametrize(("settings", "is_tritons"), [(SETTINGS, True), ("{}", False), (None, False)])
def test_ptx_beside_a_loaded_file_is_taken_only_if_triton_put_it_there(launch, tmp_path, settings, is_tritons):
    put_in_cache(tmp_path / "anywhere", settings=settings)
    assert is_checked(launch("cached", "anywhere/kernel.cubin")) == is_tritons


@pytest.mark.parametrize(("written", "given"), [("9.5", "9.0"), ("8.7", "8.7"), ("10.1", "10.1")])
def test_ptx_of_a_later_minor_release_is_given_the_drivers_version(from_triton, tmp_path, written, given):
    put_in_cache(tmp_path / "triton/KEY", ptx=PTX.replace("8.0", written))
    assert "refused" in from_triton(TRITON_CACHE_DIR="triton", REFUSE=f".version {given}").output


def test_numbas_cubin_of_unknown_origin(launch, tmp_path):
    (tmp_path / "image").write_bytes(cubin(b"_ZN8__main__8scribbleE5ArrayIfLi1E1C7mutable7alignedE\0"))
    assert "Numba's PTX for it was not seen" in launch("cached", "image").unchecked


def test_compilers_are_given_caches_that_are_pruned(run, tmp_path):
    folder = tmp_path / "gputally/numba"
    (folder / "scripts").mkdir(parents=True)
    folder.parent.chmod(0o700)
    for name, days in (("old.nbc", 31), ("recent.nbc", 29)):
        (folder / "scripts" / name).touch()
        os.utime(folder / "scripts" / name, (time.time() - days * 24 * 3600,) * 2)
    environment = {"XDG_CACHE_HOME": str(tmp_path), "NUMBA_CACHE_DIR": "own"}
    assert run("printenv", "NUMBA_CACHE_DIR", environment=environment).output == "own\n"
    assert run("--kernels", "printenv", "NUMBA_CACHE_DIR", environment=environment).output == f"{folder}\n"
    assert os.listdir(folder / "scripts") == ["recent.nbc"]


@pytest.mark.parametrize(("count", "relinked"), [(1, []), (2, ["0 with checks"] * 2)])
def test_the_drivers_link_is_remembered_for_later_runs(launch, tmp_path, count, relinked):
    (tmp_path / "0.ptx").write_text(PTX)
    (tmp_path / "1.ptx").write_text(PTX.replace("scribble", "other"))
    first = launch("driver", *[f"1:{number}.ptx" for number in range(count)])
    assert is_checked(first) and linked(first) == ["1"] * count + relinked
    later = launch("cached", "image")
    assert is_checked(later) and not linked(later)  # the linked machine code is cached
    for file in (tmp_path / "cache/gputally").glob("*.ptx"):
        file.write_bytes(file.read_bytes()[1:])
    assert NO_PTX in launch("cached", "image").unchecked


@pytest.fixture
def jit_link(launch, build, tmp_path):
    """Takes nvJitLink's options, and inputs such as 3:kernel.ltoir, which it builds."""
    library = real_library("libnvJitLink.so.*")
    parts = {"kernel": "-DWITH_KERNEL", "function": "-DWITH_FUNCTION", "both": "-DWITH_KERNEL -DWITH_FUNCTION"}

    def jit_link(words, **settings):
        for name in [word.lstrip("0123456789:@") for word in words.split() if word[0].isdigit()]:
            part, form = name.split(".")
            command = f"nvcc -rdc=true -lineinfo {parts[part]} {FORMS[form]}"
            shutil.copy(build("programs/scribble_in_parts.cu", command, name), tmp_path)
        return launch(library, "-arch=sm_90", *words.split(), **settings)

    return jit_link


@pytest.mark.parametrize(
    ("words", "relinked"),
    [
        ("2:both.ptx", []),
        ("2@both.ptx", []),
        ("10:both.ptx", []),
        ("-lto 3:both.ltoir", []),
        ("-lto 3:kernel.ltoir 10@function.ltoir", []),
        ("-lto 3:kernel.ltoir 4:function.fatbin", []),
        ("2:kernel.ptx 2:function.ptx", ["0 with checks"] * 2),
        ("-lto 3:kernel.ltoir 2:function.ptx", ["0 with checks"] * 2),
        ("-lto 3:kernel.ltoir 10:function.cubin", ["0 with checks", "0"]),
    ],
)
def test_nvjitlinks_inputs_are_checked_then_and_in_later_runs(jit_link, launch, tmp_path, words, relinked):
    assert jit_link(words, options=()).status == 0
    image = (tmp_path / "image").read_bytes()
    assert not is_checked(launch("cached", "image"))
    for outcome, inputs in ((jit_link(words), relinked), (launch("cached", "image"), [])):
        assert is_checked(outcome) and linked(outcome) == inputs
        assert ("not the code without PTX" in outcome.unchecked) == ("0" in relinked)
    assert (tmp_path / "image").read_bytes() == image


def test_lto_keeps_the_source_lines_and_needs_no_cache(jit_link):
    assert is_checked(jit_link("-lto 3:both.ltoir", XDG_CACHE_HOME="", HOME=""))
    assert "refused" in jit_link("-lto 3:both.ltoir", REFUSE="scribble_in_parts.cu").output


@pytest.mark.parametrize(
    ("words", "why"),
    [
        ("1:kernel.cubin 1:function.cubin", NO_PTX),
        ("2:kernel.ptx 1:function.cubin", "linked with code that has no PTX"),
    ],
)
def test_a_link_with_machine_code_is_checked_as_machine_code(jit_link, words, why):
    outcome = jit_link(words, options=["--kernels"])
    assert is_checked(outcome) and outcome.report["checked"]["machine_code_launches"] == 1 and why in outcome.unchecked


def test_a_link_that_fails_fails_as_it_did(jit_link):
    plain, checked = (jit_link("-lto 3:kernel.ltoir", options=options) for options in ((), ("--kernels",)))
    (complaint,) = [line for line in plain.errors.splitlines() if "nvJitLinkComplete failed" in line]
    assert checked.status == plain.status == 1 and complaint in checked.errors

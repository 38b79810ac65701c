"""The host's half of --kernels, against a stand-in driver. The scenarios test the rest on a GPU."""

import re

import pytest
from harness import ROOT, line_of

PTX = """.version 7.0
.target sm_75
.address_size 64
.visible .entry scribble(.param .u64 p, .param .u64 i) {
  .reg .u64 a, n;
  ld.param.u64 a, [p]; ld.param.u64 n, [i]; add.u64 a, a, n; st.global.u8 [a], 0;
}
"""
FATBIN_WITHOUT_PTX = bytes.fromhex("50ed55ba010010000000000000000000")
CHECKED = "loaded .maxnreg 64\n"  # the stand-in's machine code does not tell its registers


@pytest.fixture
def with_stand_in(build, monkeypatch):
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)  # it may lead to a real driver
    driver = build("stand_in/kernel_driver.c", "gcc -shared -fPIC -Wl,-Bsymbolic,-soname,libcuda.so.1", "libcuda.so.1")
    return f"gcc -g {driver} -Wl,-rpath,{driver.parent}"


@pytest.fixture
def launch(build, run, with_stand_in, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    program = build("programs/load_and_launch.c", with_stand_in)

    def launch(image=PTX, index=99, options=("--kernels",), **environment):
        (tmp_path / "image").write_bytes(image if isinstance(image, bytes) else image.encode())
        return run(*options, program, "image", str(index), environment=environment)

    return launch


def share(outcome):
    return outcome.report["checked"]["checked_launches"], outcome.report["checked"]["launches"]


def test_machine_code_is_made_once_and_then_comes_from_the_cache(launch, tmp_path):
    def is_assembled(*arguments, **settings):
        (tmp_path / "assemblies").write_text("")
        outcome = launch(*arguments, ASSEMBLIES="assemblies", **settings)
        assert (outcome.status, outcome.output, outcome.unchecked, share(outcome)) == (0, CHECKED, "", (1, 1))
        assert "Looked inside 1 kernel launch (100%)" in outcome.errors and "noise" not in outcome.errors
        return bool((tmp_path / "assemblies").read_text())

    assert is_assembled() and not is_assembled()
    assert is_assembled(PTX + "// changed")
    assert is_assembled(options=["--kernel-exclude", "other"])
    for file in (tmp_path / "cache/gputally").iterdir():
        content = bytearray(file.read_bytes())
        content[len(content) // 2] ^= 1
        file.write_bytes(content)
    assert is_assembled()


def test_a_cache_that_others_can_write_is_not_used(launch, tmp_path):
    (tmp_path / "cache/gputally").mkdir(parents=True)
    (tmp_path / "cache/gputally").chmod(0o777)
    assert share(launch()) == (1, 1)
    assert not list((tmp_path / "cache/gputally").iterdir())


def test_nothing_changes_without_the_option(launch):
    outcome = launch(options=())
    assert (outcome.status, outcome.output, share(outcome)) == (0, "loaded as it is\n", (None, 1))


@pytest.mark.parametrize(
    ("image", "environment", "why"),
    [
        (PTX, {"REFUSE": "__gputally"}, "the driver refused it with error 218"),
        (PTX.replace("ld.param.u64 a", "#"), {}, "line 6 of the PTX"),
        (FATBIN_WITHOUT_PTX, {}, "no PTX; build with -gencode arch=compute_90,code=[sm_90,compute_90]"),
    ],
    ids=["refused", "unparsed", "absent"],
)
def test_the_original_is_loaded_when_there_can_be_no_checks(launch, image, environment, why):
    outcome = launch(image, **environment)
    assert (outcome.status, outcome.output.splitlines()[-1], share(outcome)) == (24, "loaded as it is", (0, 1))
    assert "kernel scribble: " in outcome.unchecked and why in outcome.unchecked


@pytest.mark.parametrize(("index", "distance"), [(100, "1 byte past its end"), (-3, "3 bytes before its start")])
def test_guard_bytes_catch_a_kernel_without_ptx(launch, index, distance):
    (finding,) = launch(FATBIN_WITHOUT_PTX, index).findings
    assert (finding["kind"], finding["kernel"]["name"], finding["kernel"]["offset"]) == (
        "out-of-bounds",
        "scribble",
        index,
    )
    assert finding["location"]["line"] == line_of("programs/load_and_launch.c", "// the launch")
    assert distance in finding["message"]


@pytest.mark.parametrize(("last_stored", "offsets"), [("time", []), ("early key", [102]), ("key", [102])])
def test_a_trap_while_a_fault_is_logged(launch, last_stored, offsets):
    outcome = launch(index=102, TRAP_AFTER=last_stored)
    assert "api-error" in outcome.kinds
    assert [each["kernel"]["offset"] for each in outcome.findings if each["kind"] == "out-of-bounds"] == offsets


@pytest.mark.parametrize(
    ("steps", "shadow_goes"),
    [("100 100", False), ("235 235", True), ("51 51 51 51 51 51 51 51 51", True), ("90 free 360", False)],
)
def test_what_fits_the_device_still_fits(build, run, with_stand_in, steps, shadow_goes):
    outcome = run("--kernels", "--allow-unchecked", build("programs/take_memory.c", with_stand_in), *steps.split())
    assert (outcome.status, outcome.findings) == (0, []), outcome.errors
    assert ("unwritten memory in some blocks" in outcome.unchecked) == shadow_goes


def test_filter(launch):
    assert share(launch(options=["--kernel-filter", "other", "--kernel-filter", "scr*"])) == (1, 1)
    outcome = launch(options=["--kernel-filter", "other"])
    assert share(outcome) == (0, 1) and "kernel scribble: --kernel-filter leaves it out" in outcome.unchecked
    refusal = launch(options=["--kernel-filter", ""])
    assert refusal.status == 125 and "--kernel-filter takes" in refusal.errors


def test_exclusion(launch):
    assert share(launch(options=["--kernel-exclude", "other"])) == (1, 1)
    for options in (["--kernel-exclude", "other"], ["--kernel-filter", "scribble"]):
        outcome = launch(options=[*options, "--kernel-exclude", "scr*"])
        assert (outcome.output, share(outcome)) == ("loaded as it is\n", (0, 1))
        assert "kernel scribble: --kernel-exclude leaves it out" in outcome.unchecked
    refusal = launch(options=["--kernel-exclude", ""])
    assert refusal.status == 125 and "--kernel-exclude takes" in refusal.errors


def test_a_driver_that_lacks_too_much_is_left_alone(build, run, monkeypatch):
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    driver = build("stand_in/driver.c", "gcc -O1 -shared -fPIC -Wl,-Bsymbolic,-soname,libcuda.so.1", "libcuda.so.1")
    program = build("programs/reach_driver.c", f"gcc -g -D_GNU_SOURCE -Wl,-rpath,{driver.parent} -ldl")
    outcome = run("--kernels", program, "lookup", "free both")
    assert (outcome.status, share(outcome)) == (24, (0, 18))
    assert "all kernels: the driver lacks cuDriverGetVersion" in outcome.unchecked


def test_every_hook_is_named_by_the_table_of_calls():
    declared = set(re.findall(r"\bhook_\w+(?=[,;])", (ROOT / "src/inject/kernels/host/hooks.h").read_text()))
    tables = "".join(file.read_text() for file in (ROOT / "src/runtimes").glob("*/*.def"))
    named = re.findall(r"\bhook_\w+", tables)
    assert len(named) > 100
    assert declared - set(named) == {"hook_forward", "hook_forward_once"}


def test_the_log_says_what_became_of_each_image(launch, tmp_path):
    def log_of(*arguments, **environment):
        (tmp_path / "log").unlink(missing_ok=True)
        launch(*arguments, options=["--kernels", "--log", "log"], **environment)
        return (tmp_path / "log").read_text()

    first = log_of()
    assert "kernel checker: rewrote PTX of" in first and "with 1 sites" in first
    assert re.search("loaded an image of .*load_and_launch with checks", first)
    second = log_of()
    assert "took from the cache an image of" in second and "rewrote" not in second
    assert "the driver refused it with error 218" in log_of(PTX + "// changed", REFUSE="__gputally")
    absent = log_of(FATBIN_WITHOUT_PTX)
    assert "as it is: its image has no PTX" in absent and "left out of kernel scribble: its image has no PTX" in absent

"""Assembling checked kernels outside the program, against stand-ins for the driver and its compiler."""

import concurrent.futures
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from harness import GPUTALLY, PTX_COMPILER, TESTS

HEADER = ".version 7.0\n.target sm_75\n.address_size 64\n"
STORE = ".reg .u64 a; ld.param.u64 a, [p]; st.global.u8 [a], 0;"
NOT_ADDED = "its checks could not be added: the assembler "
LIMITS = {"GPUTALLY_ASSEMBLER_SECONDS": "1", "GPUTALLY_ASSEMBLER_MEGABYTES": "500"}


def kernel(name, body=STORE):
    return f".visible .entry {name}(.param .u64 p) {{\n{body}\n}}\n"


def module(*names):
    return HEADER + "".join(map(kernel, names))


@pytest.fixture
def driver(build, tmp_path, monkeypatch):
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)  # it may lead to a real driver
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("ASSEMBLIES", str(tmp_path / "assemblies"))
    (tmp_path / "assemblies").touch()
    return build("stand_in/kernel_driver.c", "gcc -shared -fPIC -Wl,-Bsymbolic,-soname,libcuda.so.1", "libcuda.so.1")


@pytest.fixture
def launch(run, driver, tmp_path):
    """Loads the image, and launches each kernel that is named."""

    def launch(image, kernels, options=("--kernels",), through=driver, **environment):
        (tmp_path / "image").write_bytes(image if isinstance(image, bytes) else image.encode())
        script = TESTS / "scripts/launch_each.py"
        outcome = run(*options, sys.executable, "-S", script, through, "image", *kernels, environment=environment)
        assert outcome.output.endswith("reached the end\n"), outcome.errors
        return outcome

    return launch


@pytest.fixture
def assemblies(tmp_path):
    """Gives the words of each run of the compiler since it was last called."""

    def assemblies():
        lines = (tmp_path / "assemblies").read_text().splitlines()
        (tmp_path / "assemblies").write_text("")
        return [line.split() for line in lines]

    return assemblies


def checked_launches(outcome):
    return outcome.report["checked"]["checked_launches"]


@pytest.mark.parametrize(
    ("mishap", "why", "is_remembered"),
    [
        ("crash", "crashed (Segmentation fault)", True),
        ("refuse", "refused it: Too fragile", True),
        ("hang", "ran out of time (its limit, GPUTALLY_ASSEMBLER_SECONDS, is 1)", True),
        ("hoard", "ran out of memory (its limit, GPUTALLY_ASSEMBLER_MEGABYTES, is 500)", False),
        ("killed", "ran out of memory (its limit, GPUTALLY_ASSEMBLER_MEGABYTES, is 500)", False),
    ],
)
def test_a_mishap_costs_only_that_kernel_its_checks(launch, assemblies, tmp_path, mishap, why, is_remembered):
    names = ["first", "fragile", "last"]
    for is_assembled in (True, not is_remembered):
        outcome = launch(module(*names), names, MISHAP=mishap, **LIMITS)
        assert (outcome.status, checked_launches(outcome)) == (24, 2)
        assert outcome.unchecked == f"kernel fragile: {NOT_ADDED}{why}"
        assert bool(assemblies()) == is_assembled
    assert not list(tmp_path.glob("core*"))


def test_an_assembler_that_gets_no_processor_is_ended_and_tried_again_in_the_next_run(launch):
    outcome = launch(module("fragile"), ["fragile"], MISHAP="sleep", **LIMITS)
    assert outcome.output.startswith("loaded as it is") and "ran out of time" in outcome.unchecked
    assert checked_launches(launch(module("fragile"), ["fragile"], **LIMITS)) == 1


def test_the_search_for_culprits_has_a_deadline(launch):
    names = ["fragile", *(f"sound{number}" for number in range(15))]
    outcome = launch(module(*names), names, MISHAP="sleep", **LIMITS)
    assert checked_launches(outcome) == 14 and re.findall(r"kernel (\w+):", outcome.unchecked) == names[:2]
    assert "on a group of 2 kernels, and there was no time to try each" in outcome.unchecked
    assert outcome.errors.count("the kernels at fault are looked for") == 1


def test_the_memory_limit_is_what_stops_a_hoarder(launch):
    assert checked_launches(launch(module("fragile"), ["fragile"], MISHAP="hoard")) == 1


def test_culprits_are_found_among_many_without_trying_each(launch, assemblies):
    names = [f"fragile{number}" if number in (0, 63) else f"sound{number}" for number in range(64)]
    outcome = launch(module(*names), names, MISHAP="crash")
    assert checked_launches(outcome) == 62 and re.findall(r"kernel (\w+):", outcome.unchecked) == names[::63]
    assert len(assemblies()) < 32
    assert launch(module(*names), names, ["--kernel-exclude", "fragile*"], MISHAP="crash").status == 0


def test_a_refusal_gets_a_second_try_with_standard_calls(launch):
    assert launch(module("fragile"), ["fragile"], MISHAP="retry").status == 0


def test_a_function_that_fails_costs_only_its_callers(launch):
    function = f".func fragile(.param .u64 p) {{\n{STORE}\n}}\n"
    caller = kernel("caller", ".param .u64 q; call fragile, (q);")
    outcome = launch(HEADER + function + caller + kernel("other"), ["caller", "other"], MISHAP="crash")
    assert checked_launches(outcome) == 1 and outcome.unchecked.startswith(f"kernel caller: {NOT_ADDED}crashed")


def test_ptx_that_is_wrong_is_left_for_the_driver_to_refuse(launch):
    wrong = HEADER + kernel("first", "nonsense;")
    outcome = launch(wrong, ["first"], PTXAS="1")
    assert outcome.output.startswith("loaded as it is") and f"{NOT_ADDED}refused it: " in outcome.unchecked


def test_a_driver_without_its_compiler(launch, driver, assemblies, tmp_path):
    (tmp_path / "bare").mkdir()
    bare = Path(shutil.copy(driver, tmp_path / "bare"))
    (tmp_path / "bare" / PTX_COMPILER).write_text("not a library")
    outcome = launch(module("first"), ["first"], through=bare)
    assert outcome.status == 24 and "the driver's PTX compiler cannot be used: " in outcome.unchecked
    shutil.copy(driver.parent / PTX_COMPILER, bare.parent)
    assert launch(module("first"), ["first"], through=bare).status == 0 and assemblies()
    with open(bare.parent / PTX_COMPILER, "ab") as compiler:
        compiler.write(b"another version")
    assert launch(module("first"), ["first"], through=bare).status == 0 and assemblies()


@pytest.mark.parametrize("value", ["0", "soon", "1.5"])
def test_a_bad_limit_is_refused(run, value):
    outcome = run("--kernels", "true", environment={"GPUTALLY_ASSEMBLER_SECONDS": value})
    assert outcome.status == 125 and "GPUTALLY_ASSEMBLER_SECONDS takes a whole number" in outcome.errors


@pytest.mark.parametrize(("target", "given"), [("sm_75", "sm_90"), ("sm_90a", "sm_90a"), ("sm_80, debug", "sm_90")])
def test_the_target_is_the_gpus(launch, assemblies, target, given):
    launch(module("first").replace("sm_75", target), ["first"])
    assert [words[1:3] for words in assemblies()] == [[each, f"--gpu-name={given}"] for each in ("original", "checked")]


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        ("-arch=sm_90 -fatbin", 128),
        ("-arch=sm_90 -fatbin -maxrregcount=50", 56),
        ("-arch=sm_90 -fatbin -maxrregcount=24 -Xfatbin -compress-all", 32),
        ("-arch=sm_90 -ptx", 128),
    ],
)
def test_a_kernel_keeps_the_occupancy_of_its_machine_code(launch, build, command, limit):
    image = build("programs/many_registers.cu", f"nvcc {command}").read_bytes()
    assert f"loaded .maxnreg {limit}\n" in launch(image, ["hungry"], PTXAS="1").output


def test_the_programs_limit_on_registers_holds(launch, build):
    image = build("programs/many_registers.cu", "nvcc -arch=sm_90 -ptx").read_bytes()
    assert "loaded .maxnreg 40\n" in launch(image, ["hungry"], PTXAS="1", MOST_REGISTERS="40").output


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_ranks_share_one_assembly(run, driver, assemblies, tmp_path):
    (tmp_path / "image").write_text(module("first"))
    rank = f"{sys.executable} -S {TESTS}/scripts/launch_each.py {driver} image first"
    job = f"for rank in 1 2 3; do ARRIVAL=arrived.$rank {rank} & done; wait"
    with concurrent.futures.ThreadPoolExecutor() as pool:
        outcome = pool.submit(run, "--kernels", "sh", "-c", job, environment={"GATE": "gate"})
        wait_until(lambda: len(list(tmp_path.glob("arrived.*"))) == 3)
        time.sleep(0.3)
        (tmp_path / "gate").touch()
    assert checked_launches(outcome.result()) == 3
    assert [words[1] for words in assemblies()] == ["original", "checked"]
    assert not list((tmp_path / "cache/gputally").glob("*.lock"))


def test_no_lock_is_left_by_a_process_with_few_descriptors(run, driver, tmp_path):
    (tmp_path / "image").write_text(module("first"))
    job = f"ulimit -n 100; {sys.executable} -S {TESTS}/scripts/launch_each.py {driver} image first"
    assert checked_launches(run("--kernels", "sh", "-c", job)) == 1
    assert not list((tmp_path / "cache/gputally").glob("*.lock"))


@pytest.mark.parametrize("children", ["handled", "ignored"])
def test_the_program_does_not_notice_the_assembler(build, run, driver, tmp_path, children):
    (tmp_path / "image").write_text(module("first"))
    program = build(
        "programs/watch_for_children.c", f"gcc -g -pthread -D_GNU_SOURCE {driver} -Wl,-rpath,{driver.parent}"
    )
    outcome = run("--kernels", "--log", "log", program, children, environment={"GATE": "gate"})
    assert (outcome.status, outcome.errors.count("noise")) == (0, 0), outcome.errors
    assert outcome.output == "loaded .maxnreg 64\n" and "gputally-assembler" not in (tmp_path / "log").read_text()


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_the_assembler_dies_with_the_program(driver, tmp_path):
    (tmp_path / "image").write_text(module("first"))
    command = [GPUTALLY, "--kernels", sys.executable, "-S", TESTS / "scripts/launch_each.py", driver, "image", "first"]
    environment = {**os.environ, "GATE": "never", "ARRIVAL": "arrived"}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=subprocess.DEVNULL):
        wait_until(lambda: "checked" in (tmp_path / "assemblies").read_text())
        assembler = (tmp_path / "assemblies").read_text().splitlines()[-1].split()[0]
        assert is_running(assembler)
        os.kill(int((tmp_path / "arrived").read_text()), 9)
    wait_until(lambda: not is_running(assembler))


@pytest.mark.parametrize(("form", "version"), [("-arch=sm_90", "9.0"), ("-arch=compute_90", "9.5")])
def test_a_later_toolkits_ptx_is_lowered_only_if_its_machine_code_would_run(launch, build, form, version):
    image = build("programs/many_registers.cu", f"nvcc -fatbin --no-compress {form}").read_bytes()
    later = re.sub(rb"\.version \d\.\d", b".version 9.5", image)
    assert launch(later, ["hungry"], REFUSE=f".version {version}").output.startswith("refused")


@pytest.mark.parametrize("call", ["BY_NAME", "BY_POINTER"])
def test_the_stack_grows_as_much_as_a_recursive_frame_does(launch, build, tmp_path, call):
    image = build("programs/small_frames.cu", f"nvcc -arch=sm_90 -ptx -D{call}").read_bytes()
    launch(image, ["descend"], PTXAS="1", JOURNAL="journal")
    (limit,) = re.findall(r"^limit 0 (\d+)", (tmp_path / "journal").read_text(), re.M)
    assert 3 * 1024 < int(limit) < 32 * 1024  # the frame of 8 or 16 bytes is several times as large with checks

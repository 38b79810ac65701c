"""Children are followed whatever their environment. Those that cannot be count only if they may use a GPU."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import GPUTALLY, OPENACC

EXEC_WAYS = [
    "execve",
    "execle",
    "execvpe",
    "fexecve",
    "execveat",
    "execveat_empty",
    "execv",
    "execvp",
    "execl",
    "execlp",
]
WAYS = [*EXEC_WAYS, "vfork", "posix_spawn", "posix_spawnp", "system", "popen"]
MANY_VARIABLES = [f"V{number}=1" for number in range(3000)]
SHARED = "gcc -shared -fPIC"


@pytest.fixture
def life(build):
    return build("programs/life.c")


@pytest.fixture
def start_child(build):
    return build("programs/start_child.c", "gcc -g -D_GNU_SOURCE -w -ldl")


@pytest.fixture
def compile_c(build, tmp_path):
    def compile_text(name, text, command):
        (tmp_path / f"{name}.c").write_text(text)
        return build(tmp_path / f"{name}.c", command, name)

    return compile_text


@pytest.fixture
def beside_a_clean_run(run, life):
    """Runs a command after a program that was checked, so that the command alone decides the verdict."""

    def go(*command, options=()):
        return run(*options, "sh", "-c", '"$0" clean; "$@"; true', life, *command)

    return go


@pytest.mark.parametrize("way", [*WAYS, "execve_null"])
def test_child_with_a_new_environment_is_checked(run, start_child, life, way):
    faulty, correct = (run(start_child, way, life, case) for case in ("leak", "clean"))
    assert (faulty.status, faulty.kinds) == (23, ["leak"])
    assert (correct.status, correct.output, correct.unchecked) == (0, "done\n", "")


@pytest.mark.parametrize("way", WAYS)
def test_child_keeps_its_own_settings(run, start_child, way):
    settings = ["LD_PRELOAD=libm.so.6", "ASAN_OPTIONS=detect_leaks=0", "NVTX_INJECTION64_PATH=it's mine"]
    outcome = run(start_child, way, "/usr/bin/env", "--", *settings, environment={"DROPPED": "yes"})
    seen = dict(line.split("=", 1) for line in outcome.output.splitlines())
    assert (seen["KEPT"], seen["NVTX_INJECTION64_PATH"], "DROPPED" in seen) == ("yes", "it's mine", False)
    assert [Path(entry).name for entry in seen["LD_PRELOAD"].split(":")] == ["libgputally-record.so", "libm.so.6"]
    assert seen["ASAN_OPTIONS"] == "verify_asan_link_order=0:detect_leaks=0"


@pytest.mark.parametrize("way", ["system", "popen"])
def test_shell_gives_its_status_back(run, start_child, life, way):
    assert run(start_child, way, life, "fail").status == 7


@pytest.mark.parametrize("way", ["execve", "vfork", "posix_spawn", "system"])
def test_child_with_a_large_environment(run, start_child, life, way):
    assert run(start_child, way, life, "leak", *MANY_VARIABLES).kinds == ["leak"]


def test_vfork_leaves_no_memory_behind(run, start_child, life):
    outcome = run(start_child, "vfork_often", life, "clean", *MANY_VARIABLES)
    assert (outcome.status, outcome.report["checked"]["allocations"]) == (0, 21)


@pytest.mark.parametrize(
    "prefix",
    [
        ["env", "-i"],
        ["env", "-u", "GPUTALLY_RUN"],
        ["env", "GPUTALLY_RUN=/nowhere"],
        ["sh", "-c", 'LD_PRELOAD=libm.so.6 "$@"', "-"],
        [sys.executable, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:], env={})"],
        [sys.executable, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:], env={}, close_fds=False)"],
    ],
    ids=["env -i", "unset", "other value", "own preload", "subprocess", "subprocess by spawn"],
)
def test_everyday_ways_to_replace_the_environment(run, life, prefix):
    assert run(*prefix, life, "leak").kinds == ["leak"]


def test_childs_own_preload_is_loaded(run, life, compile_c):
    text = '#include <stdio.h>\n__attribute__((constructor)) static void hello(void) { puts("preloaded"); }'
    outcome = run("env", "-i", f"LD_PRELOAD={compile_c('hello.so', text, SHARED)}", life, "leak")
    assert (outcome.kinds, outcome.output) == (["leak"], "preloaded\n")


def test_child_with_address_sanitizer_and_its_own_options(build, run):
    program = build("programs/life.c", f"{OPENACC} -fsanitize=address")
    assert run("env", "ASAN_OPTIONS=detect_leaks=0", program, "leak").kinds == ["leak"]


@pytest.mark.parametrize("change", ["LD_LIBRARY_PATH=/nowhere", "-i"])
def test_recorder_in_a_folder_with_a_space(life, tmp_path, change):
    """LD_PRELOAD cannot hold a space, so such a folder goes into LD_LIBRARY_PATH."""
    for folder in ("bin", "lib/gputally"):
        shutil.copytree(Path(GPUTALLY).parent.parent / folder, tmp_path / "a b" / folder)
    done = subprocess.run([tmp_path / "a b/bin/gputally", "env", change, life, "leak"], capture_output=True, text=True)
    assert (done.returncode, "cannot be preloaded" in done.stderr) == (23, False)


def test_static_wrapper_hands_the_settings_on(run, life, compile_c):
    text = "#include <unistd.h>\nint main(int count, char **words) { return execv(words[1], words + 1); }"
    outcome = run("env", "-i", compile_c("wrapper", text, "gcc -static"), life, "leak")
    assert (outcome.kinds, outcome.unchecked) == (["leak"], "")


def in_main(directive):
    return f"int main(void) {{ int x = 0;\n#pragma {directive}\nx = 1; return 0; }}"


GPU_SOURCES = {
    "openacc_region": (in_main("acc parallel copy(x)"), "-fopenacc"),
    "openacc_routine": ("#include <openacc.h>\nint main(void) { acc_free(acc_malloc(8)); }", "-fopenacc"),
    "openmp_target": (in_main("omp target map(x)"), "-fopenmp"),
    "cuda_kernels": ('__attribute__((section(".nv_fatbin"))) const char code[8] = "x"; int main(void) {}', ""),
    "cuda_by_name": ('const char *volatile name = "cuLaunchKernel"; int main(void) {}', ""),
    "cufile": ('const char *volatile name = "cuFileHandleRegister"; int main(void) {}', ""),
}
HELPER_SOURCES = {"plain": ("int main(void) {}", ""), "openmp_threads": (in_main("omp parallel"), "-fopenmp")}
LINKING = {"static": "-static", "stripped": "-static -s", "dynamic": "-s"}


def out_of_reach(linking, program):
    """A command that runs the program where it cannot be followed: in a gputally of its own, unless it is static."""
    return [GPUTALLY, "--quiet", program] if linking == "dynamic" else [program]


@pytest.mark.parametrize("linking", LINKING)
@pytest.mark.parametrize("name", [*GPU_SOURCES, *HELPER_SOURCES])
def test_unfollowed_program_counts_if_it_has_gpu_code(beside_a_clean_run, compile_c, name, linking):
    text, flags = (GPU_SOURCES | HELPER_SOURCES)[name]
    program = compile_c(name, text, f"gcc {LINKING[linking]} {flags} -foffload=disable")
    outcome = beside_a_clean_run(*out_of_reach(linking, program))
    if name in GPU_SOURCES:
        assert (outcome.status, f"{name}: it " in outcome.unchecked) == (24, True)
    else:
        assert (outcome.status, outcome.unchecked) == (0, "")


def test_gpu_code_in_a_library_of_an_unfollowed_program(beside_a_clean_run, compile_c):
    text = "#include <openacc.h>\nvoid solve(void) { acc_free(acc_malloc(8)); }"
    library = compile_c("libsolver.so", text, f"{SHARED} -fopenacc")
    program = compile_c("user", "void solve(void); int main(void) { solve(); }", f"gcc {library}")
    assert beside_a_clean_run(GPUTALLY, "--quiet", program).status == 24


@pytest.mark.parametrize(
    ("command", "status"),
    [
        (["sh", "-c", "true; LIFE clean"], 24),
        (["env", "A=1", "timeout", "9", "LIFE", "clean"], 24),
        ([sys.executable, "-c", "pass"], 24),
        (["sh", "-c", "ls LIFE | cat"], 0),
    ],
    ids=["shell", "wrappers", "interpreter", "only named"],
)
def test_unfollowed_launcher_stands_for_what_it_starts(beside_a_clean_run, life, command, status):
    words = [word.replace("LIFE", str(life)) for word in command]
    assert beside_a_clean_run(GPUTALLY, "--quiet", *words).status == status


@pytest.mark.parametrize("way", ["fexecve", "execveat", "posix_spawn", "system"])
def test_static_program_is_noticed_however_it_starts(build, beside_a_clean_run, start_child, way):
    outcome = beside_a_clean_run(start_child, way, build("programs/life.c", f"{OPENACC} -static"), "leak")
    assert (outcome.status, "life: it is linked statically" in outcome.unchecked) == (24, True)


def test_program_for_another_c_library_is_left_alone(beside_a_clean_run, compile_c, tmp_path):
    """musl's loader would refuse to start with the recorder. glibc's stands in for it here."""
    loader = tmp_path / "ld-musl-stand-in.so.1"
    loader.symlink_to(next(line.split()[0] for line in os.popen("ldd /bin/sh") if "/ld-linux" in line))
    text = '#include <stdlib.h>\nint main(void) { return getenv("LD_PRELOAD") ? 1 : !puts("alone"); }'
    outcome = beside_a_clean_run("env", "-i", compile_c("other", text, f"gcc -w -Wl,--dynamic-linker={loader}"))
    assert (outcome.status, outcome.output) == (0, "done\nalone\n")


def test_many_helpers_that_are_removed_at_once(beside_a_clean_run, compile_c):
    script = 'for i in $(seq 130); do cp "$0" helper$i; ./helper$i; rm helper$i; done'
    outcome = beside_a_clean_run("sh", "-c", script, compile_c("plain", "int main(void) {}", "gcc -static"))
    assert (outcome.status, outcome.unchecked) == (0, "")


@pytest.mark.parametrize("options", [(), ("--max-size", "1")], ids=["events", "summary"])
def test_recording_keeps_the_decision(build, beside_a_clean_run, report, tmp_path, options):
    shutil.copy(build("programs/life.c", f"{OPENACC} -static"), tmp_path / "gone")
    beside_a_clean_run("./gone", "leak", options=["-o", "kept", *options])
    (tmp_path / "gone").unlink()
    assert report("kept").status == 24


OPENERS = {
    "deep": "dlopen(words[1], RTLD_NOW | RTLD_DEEPBIND)",
    "namespace": "dlmopen(LM_ID_NEWLM, words[1], RTLD_NOW)",
}


@pytest.mark.parametrize("opener", OPENERS)
@pytest.mark.parametrize("by_name", [False, True], ids=["by path", "by name"])
@pytest.mark.parametrize(("library", "status"), [("gpu", 24), ("plain", 0), ("missing", 0)])
def test_privately_bound_library(beside_a_clean_run, compile_c, tmp_path, opener, by_name, library, status):
    text = "#include <openacc.h>\nvoid solve(void) { acc_free(acc_malloc(8)); }"
    shutil.copy(compile_c("libgpu.so", text, f"{SHARED} -fopenacc"), tmp_path)
    shutil.copy(compile_c("libplain.so", "void solve(void) {}", SHARED), tmp_path)
    text = f"#include <dlfcn.h>\nint main(int count, char **words) {{ return !{OPENERS[opener]}; }}"
    shutil.copy(compile_c(opener, text, "gcc -D_GNU_SOURCE -ldl '-Wl,-rpath,$ORIGIN'"), tmp_path)
    outcome = beside_a_clean_run(f"./{opener}", f"lib{library}.so" if by_name else f"./lib{library}.so")
    assert (outcome.status, "RTLD_DEEPBIND or dlmopen" in outcome.unchecked) == (status, status == 24)

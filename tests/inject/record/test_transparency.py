"""Real tools, and programs with awkward habits, do under gputally what they do without it, while they are recorded."""

import os
import pty
import select
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from harness import GPUTALLY, OPENACC, TESTS, line_of

HABITS = "programs/habits.c"
WITH_LOADER = f"{OPENACC} -D_GNU_SOURCE -Wl,-z,now -ldl"


@pytest.fixture
def same(run, tmp_path):
    """Runs a command alone and then under gputally, each time in an empty folder."""

    def compare(*command, status=0, complete=True, **environment):
        work = tmp_path / "work"
        work.mkdir()
        alone = subprocess.run(
            command, cwd=work, env=os.environ | environment, capture_output=True, text=True, timeout=240
        )
        assert alone.returncode == status, alone.stderr
        shutil.rmtree(work)
        work.mkdir()
        outcome = run("--quiet", *command, folder=work, environment=environment)
        assert (outcome.status, outcome.output, outcome.errors) == (status, alone.stdout, alone.stderr)
        assert (outcome.report["verdict"], outcome.findings, outcome.report["complete"]) == ("clean", [], complete)
        return outcome

    return compare


def library(name):
    if name not in subprocess.check_output(["/sbin/ldconfig", "-p"], text=True):
        pytest.skip(f"needs {name}")
    return name


TOOLS = {
    "sh": "x=$(seq 1000 | sort -r | sed -n 3p); (echo $x; exit 3) | cat; echo $x >&2; sh -c 'exit 5'; echo $?",
    "bash": 'bash -c \'trap "echo trapped" USR1; kill -USR1 $$; diff <(echo a) <(echo b); coproc cat; '
    'echo hello >&${COPROC[1]}; read -u ${COPROC[0]} x; echo $x; true & wait $!; echo "${PIPESTATUS[@]}"\'',
    "make": "printf 'all: a b c\\n\\tcat $^\\na b c:\\n\\t@$(MAKE) -s $@.in; mv $@.in $@\\n%%.in:\\n\\techo $* >$@\\n' "
    ">Makefile; make -j3",
    "gcc": "echo 'int main() { int unused; return 6; }' >a.c; gcc -O2 -Wall -flto a.c; cksum a.out; ./a.out; echo $?",
    "git": "export HOME=$PWD GIT_AUTHOR_DATE='@1 +0000' GIT_COMMITTER_DATE='@1 +0000'; git init -q -b main a; cd a; "
    "seq 9999 >f; git add f; git -c user.name=n -c user.email=e commit -qm m; git gc -q; git log --stat; git grep 777",
    "java": "echo 'class A { static String none; public static void main(String[] a) throws Exception {"
    ' try { none.length(); } catch (NullPointerException e) { System.gc(); System.out.println("caught"); }'
    " System.out.println(java.util.stream.LongStream.range(0, 9999999).parallel().sum());"
    ' System.out.println(new ProcessBuilder("false").start().waitFor()); } }\' >A.java; java -XX:-UsePerfData A.java',
    "node": 'node -e \'new (require("worker_threads").Worker)("console.log(6 * 7)", {eval: true});'
    ' console.log(require("child_process").execSync("echo child").toString(), Buffer.alloc(1e8).length)\'',
}


@pytest.mark.parametrize("tool", TOOLS)
def test_tool(build, same, tool):
    if not shutil.which("javac" if tool == "java" else tool):
        pytest.skip(f"needs {tool}")
    ambient = build("programs/ambient.c", f"{OPENACC} -shared -fPIC", "ambient.so")
    script = f'LD_PRELOAD="$LD_PRELOAD {ambient}" exec sh -c "$0"'
    outcome = same("sh", "-c", script, TOOLS[tool], MAKEFLAGS="", MAKELEVEL="0")  # an inner make chatters in any order
    assert outcome.output
    assert any(tool in process["command"] and process["events"] for process in outcome.report["processes"][1:])


@pytest.mark.parametrize("start", ["fork", "spawn", "forkserver"])
def test_multiprocessing(same, start):
    outcome = same(sys.executable, TESTS / "scripts/in_parallel.py", start)
    assert (outcome.output, outcome.report["checked"]["mappings"]) == ("8555\n", 31)


@pytest.mark.parametrize(
    ("habit", "allocations"),
    [("thousand_threads", 5001), ("as_a_daemon", 5002), ("private_umask", 5000), ("spawn_without_copying", 2)],
)
def test_habit(build, same, habit, allocations):
    assert same(build(HABITS, WITH_LOADER), habit).report["checked"]["allocations"] == allocations


def test_thread_with_little_stack_left(build, same):
    """docs/limits.md gives this figure."""
    assert same(build(HABITS, WITH_LOADER), "tiny_stack", "8192").report["checked"]["allocations"] == 1


@pytest.fixture
def plugin(build):
    return build("programs/plugin.c", f"{OPENACC} -shared -fPIC -DLEAKED_BYTES=100 -DCALLER_FREES", "plugin100.so")


def test_library_loaded_again_and_again(build, same, plugin):
    assert same(build(HABITS, WITH_LOADER), "reload", plugin).report["checked"]["allocations"] == 300


def test_fork_while_a_thread_is_in_dlopen(build, same, tmp_path):
    pipe, needy = tmp_path / "pipe.so", tmp_path / "needy.so"
    for output, *needed in ([pipe], [needy, "-Wl,--no-as-needed", pipe]):
        subprocess.run(["gcc", "-shared", TESTS / "programs/empty.c", "-o", output, *needed], check=True)
    pipe.unlink()
    os.mkfifo(pipe)
    outcome = same(build(HABITS, WITH_LOADER), "fork_during_dlopen", needy, pipe)
    assert (outcome.output, outcome.report["checked"]["allocations"]) == ("the child ended with 0\ndone\n", 1)


@pytest.mark.parametrize(("habit", "children"), [("fork_during_walk", 1), ("fork_among_loaders", 100)])
def test_fork_while_a_thread_holds_the_loaders_lock(build, same, plugin, habit, children):
    outcome = same(build(HABITS, WITH_LOADER), habit, plugin)
    assert outcome.output.count("ended with 0") == outcome.report["checked"]["allocations"] == children


def test_exceptions(build, same):
    outcome = same(build("programs/throwing.cpp", OPENACC.replace("gcc", "g++")))
    assert (outcome.output, outcome.report["checked"]["mappings"]) == ("caught 400\n", 401)


@pytest.mark.parametrize("allocator", ["libjemalloc.so.2", "libtcmalloc_minimal.so.4"])
def test_allocator(build, same, run, allocator):
    """It is preloaded into the command too, whose sanitized build would report the block that tcmalloc keeps."""
    same(build(HABITS, WITH_LOADER), "busy_threads", LD_PRELOAD=library(allocator), ASAN_OPTIONS="detect_leaks=0")
    faulty = build("scenarios/acc_routines.c", f"{OPENACC} -Wl,--no-as-needed -l:{allocator}")
    assert run(faulty, "middle_of_a_block").kinds == ["stale-mapping"]


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_sanitizer(build, same, compiler, sanitizer):
    """GCC's sanitizers are shared libraries, and Clang's are linked into the program."""
    include = subprocess.check_output(["gcc", "-print-file-name=include"], text=True).strip()
    flags = f"-g -O1 -D_GNU_SOURCE -fsanitize={sanitizer} -idirafter {include} -pthread -ldl -l:libgomp.so.1"
    program = build(HABITS, f"{compiler} {flags}")
    # libgomp keeps memory to the end, and its locks are its own. Old sanitizers cannot run at every address.
    fixed = ["setarch", "-R"] if not subprocess.run(["setarch", "-R", "true"], capture_output=True).returncode else []
    rules = TESTS / "programs/libgomp.tsan"
    options = {"ASAN_OPTIONS": "detect_leaks=0", "TSAN_OPTIONS": f"suppressions='{rules}'"}
    assert same(*fixed, program, "busy_threads", **options).report["checked"]["allocations"] == 20001


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_a_stale_mapping_is_found_under_clangs_sanitizers(build, run, sanitizer):
    include = subprocess.check_output(["gcc", "-print-file-name=include"], text=True).strip()
    source = "programs/one_mapping.c"
    program = build(source, f"clang-19 -g -O1 -fsanitize={sanitizer} -idirafter {include} -l:libgomp.so.1")
    fixed = ["setarch", "-R"] if not subprocess.run(["setarch", "-R", "true"], capture_output=True).returncode else []
    quiet = {"ASAN_OPTIONS": "detect_leaks=0"}
    assert run(*fixed, program, environment=quiet).status == 0
    (finding,) = run(*fixed, program, "stale", environment=quiet).findings
    (freed,) = finding["related"]
    assert (finding["kind"], freed["location"]["line"]) == ("stale-mapping", line_of(source, "free(array)"))


@pytest.mark.parametrize("inner", ["the same", "another"])
def test_inside_gputally(build, run, tmp_path, inner):
    """The inner one checks its program, and the outer one the rest."""
    for part in ("bin", "lib") if inner == "another" else ():
        shutil.copytree(Path(GPUTALLY).parent.parent / part, tmp_path / "other" / part)
    tool, life = tmp_path / "other/bin/gputally" if inner == "another" else GPUTALLY, build("programs/life.c")
    alone = subprocess.run([tool, life, "leak"], cwd=tmp_path, capture_output=True, text=True)
    outcome = run("--quiet", "sh", "-c", f"{life} clean; '{tool}' {life} leak; echo $?")
    assert (outcome.status, outcome.output, outcome.errors) == (24, "done\n23\n", alone.stderr)
    assert outcome.report["checked"]["allocations"] == 1
    assert "life: it ran under a gputally of its own" in outcome.unchecked


def test_job_control(build, tmp_path):
    """Ctrl-Z, bg, fg and Ctrl-C, in a shell on a terminal."""
    life = build("programs/life.c")
    shell, terminal = pty.fork()
    if not shell:
        os.execvpe("bash", ["bash", "--norc", "--noediting", "-i"], os.environ | {"PS1": "prompt> ", "HISTFILE": ""})

    def answer(keys, awaited):
        os.write(terminal, keys.encode())
        screen = ""
        while awaited not in screen:
            assert select.select([terminal], [], [], 60)[0], screen
            screen += os.read(terminal, 4096).decode()
        return screen

    try:
        answer("", "prompt> ")
        program = f"sh -c 'echo $$ >{tmp_path}/pid; exec {life} hold_one'"
        answer(f"'{GPUTALLY}' {program}\n", "ready\r")
        assert "Stopped" in answer("\x1a", "prompt> ")
        state = (
            f"until grep -q '^State:.%s' /proc/$(cat {tmp_path}/pid)/status; do sleep 0.01; done; echo $((6 * 7))x\n"
        )
        answer(state % "T", "42x")
        answer("bg; " + state % "S", "42x")
        answer("fg\n", "hold_one")
        while os.tcgetpgrp(terminal) == shell:
            time.sleep(0.01)
        assert "[stale-mapping]" in answer("\x03", "prompt> ")
        answer("echo status $?\n", "status 130")
    finally:
        os.close(terminal)
        os.waitpid(shell, 0)

"""What a validation says of a change: builds, cells and the verdict."""

import hashlib
import json
import shutil
import subprocess

import pytest
import stand_ins
from harness import OPENACC
from test_kernel_loading import FATBIN_WITHOUT_PTX, PTX
from validation import validate, write_files

PROGRAM = """#include <openacc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
void *volatile block;
static void set_up(void) {
  block = acc_malloc(8);
  SET_UP;
}
int main(void) {
  acc_free(acc_malloc(1));
  set_up();
  MAIN;
  block = 0;
}
"""
BUILD = f"{OPENACC} -O0 app.c -o app"
APP = {"run": ["{build}/app"], "checks": ["leaks"]}


def source(set_up="acc_free(block)", main=""):
    return PROGRAM.replace("SET_UP", set_up).replace("MAIN", main)


CLEAN, LEAKY = source(), source("")


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@localhost"]
    return subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


def commit(folder, text, name="app.c"):
    (folder / name).write_text(text)
    git(folder, "add", name)
    git(folder, "commit", "-m", "Change it")


@pytest.fixture
def change(tmp_path):
    """Validates a branch that turns one source into another. Meanwhile, main may move on."""

    def validate_change(old, new, workflow=APP, meanwhile=None):
        git(tmp_path, "init", "--initial-branch=main")
        commit(tmp_path, old)
        git(tmp_path, "checkout", "-b", "topic")
        commit(tmp_path, new)
        git(tmp_path, "checkout", "main")
        if meanwhile:
            commit(tmp_path, meanwhile)
        builds = {"old": {"git": "main", "build": BUILD}, "new": {"git": "main", "merge": ["topic"], "build": BUILD}}
        return validate(tmp_path, {"builds": builds, "workflows": {"w": workflow}})

    return validate_change


def test_a_change_that_fixes_a_leak(change):
    done = change(LEAKY, CLEAN)
    assert (done.verdict, done.changes) == ((0, "passed"), [("fixed", "leak")])
    assert [(cell["build"], cell["status"], cell["errors"]) for cell in done.cells()] == [
        ("old", "failed", 1),
        ("new", "passed", 0),
    ]
    assert done.markdown.index("passed") < done.markdown.index("--> app.c:7 in set_up") < done.markdown.index("| --- |")


def test_a_change_that_adds_a_leak(change):
    done = change(LEAKY, source("", "block = acc_malloc(2)"))
    assert (done.verdict, done.changes) == ((23, "failed"), [("new", "leak"), ("unchanged", "leak")])
    assert done.summary["changes"][0]["finding"]["location"]["line"] == 13
    assert (done.titles("broken"), done.titles("standing")) == (["New: leak"], ["On both sides: leak"])


def test_a_change_that_leaks_more(change):
    done = change(
        source("", "for (int i = 0; i < 1; i++) set_up()"), source("", "for (int i = 0; i < 3; i++) set_up()")
    )
    assert (done.verdict, done.titles("broken")) == ((23, "failed"), ["Worse: leak"])


def test_a_change_that_only_moves_lines(change):
    done = change(LEAKY, "// A remark.\n\n\n" + LEAKY, meanwhile=LEAKY + "// Another.\n")
    assert (done.verdict, done.changes, done.statuses()) == ((0, "passed"), [("unchanged", "leak")], ["failed"] * 2)


@pytest.mark.parametrize(
    ("main", "status", "why", "tail"),
    [
        ('fputs("last words", stderr), abort()', "crashed", "it was ended by signal 6 (Aborted)", "last words"),
        ('return puts("last words"), 3', "crashed", "it exited with status 3", "last words"),
        ('fputs("last words", stderr), pause()', "timed-out", "it was stopped after 2 s", "last words"),
        ("no such thing", "did-not-run", "the build exited with status 1", "app.c:13"),
    ],
    ids=["crashes", "fails", "hangs", "does_not_build"],
)
def test_a_change_after_which_it_does_not_run(change, main, status, why, tail):
    done = change(LEAKY, source("", main), APP | {"timeout": 2 if status == "timed-out" else 60, "optional": True})
    (cell,) = done.cells(build="new")
    assert (done.verdict, cell["status"], cell["why"], len(done.titles("broken"))) == ((23, "failed"), status, why, 1)
    assert tail in cell["log_tail"] and tail in done.markdown
    assert not done.titles("fixed")


def test_a_change_that_conflicts(change):
    done = change(LEAKY, CLEAN, meanwhile=source("puts(block)"))
    (cell,) = done.cells(build="new")
    assert (done.verdict, cell["status"], cell["cause"]) == ((23, "failed"), "did-not-run", "merge conflict")
    assert "merging topic into main conflicts in app.c" in done.markdown


def test_a_change_that_mends_a_crash(change):
    done = change(source(main="abort()"), CLEAN)
    assert (done.verdict, done.titles("fixed")) == ((0, "passed"), ["Runs now. Before the change: crashed"])


def test_what_a_failing_run_held_excuses_no_leak(change):
    done = change(source("exit(1)"), LEAKY)
    assert (done.verdict, done.changes) == ((23, "failed"), [("new", "leak")])


def test_a_new_crash_where_there_was_nothing_to_check(change):
    done = change("int main(void) {}", "int main(void) { __builtin_trap(); }", APP | {"optional": True})
    assert (done.verdict, done.titles("broken")) == ((23, "failed"), ["No longer runs: crashed"])


def test_a_change_that_slows_the_program(change):
    workflow = {"run": ["{build}/app"], "throughput": {"events": 10, "repeats": 6}}
    done = change(CLEAN, source("acc_free(acc_malloc(9000)), acc_free(block), usleep(700000)"), workflow)
    ((old, new),) = (row["builds"] for row in done.summary["throughput"])
    assert (done.verdict, new["change"], len(new["rates"])) == ((23, "failed"), "slower", 6)
    assert max(new["rates"]) < 10 / 0.7
    assert (old["peaks"], new["peaks"]) == ([8] * 6, [9008] * 6)
    assert done.titles("changed") == ["Peak memory rose to 9,008 bytes, from 8 bytes"]


def test_a_broken_build_fails_where_nothing_can_run(change):
    assert change(CLEAN, "no such thing", APP | {"gpu": True}).verdict == (23, "failed")


def fingerprint(folder):
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    return [(file, file.stat().st_mtime_ns, hashlib.sha256(file.read_bytes()).digest()) for file in files]


@pytest.mark.parametrize("form", ["plain", "shallow", "worktree"])
def test_the_checkout_is_never_touched(tmp_path, form):
    origin, checkout = tmp_path / "repositories/origin", tmp_path / "repositories/check out"
    origin.mkdir(parents=True)
    git(origin, "init", "--initial-branch=main")
    for text in ("first", "second", LEAKY):
        commit(origin, text)
    git(origin, "tag", "v1")
    git(origin, "checkout", "-b", "topic")
    commit(origin, CLEAN)
    git(origin, "checkout", "main")
    if form == "worktree":
        git(origin, "worktree", "add", "--detach", checkout)
    else:
        git(tmp_path, "clone", *(["--depth=2", "--no-single-branch"] * (form == "shallow")), origin.as_uri(), checkout)
    (checkout / "app.c").write_text("unsaved work")
    before = fingerprint(tmp_path / "repositories")
    build = {"repository": str(checkout), "git": "main", "build": f"git describe --tags\n{BUILD}"}
    settings = {"builds": {"old": build, "new": build | {"merge": "topic"}}, "workflows": {"w": APP}}
    as_in_a_hook = {"GIT_DIR": str(origin / ".git"), "GIT_INDEX_FILE": str(origin / ".git/index")}
    done = validate(tmp_path, settings, environment=as_in_a_hook)
    assert (done.verdict, done.changes) == ((0, "passed"), [("fixed", "leak")])
    assert fingerprint(tmp_path / "repositories") == before


def programs(folder, **sources):
    """Builds each source in a folder of its name, and gives the file's section for them."""
    for name, text in sources.items():
        write_files(folder / name, {"app.c": text})
        subprocess.run(BUILD.split(), cwd=folder / name, check=True)
    return {"builds": {name: {"path": name} for name in sources}}


def test_the_verdict_is_of_the_last_two_builds(tmp_path):
    settings = programs(tmp_path, reference=CLEAN, development=LEAKY, testing=LEAKY)
    workflows = {"all": APP, "some": APP | {"builds": ["reference", "development"], "datasets": "b"}}
    done = validate(tmp_path, settings | {"datasets": {"a": {"value": 1}, "b": {"value": 2}}, "workflows": workflows})
    assert (done.verdict, len(done.cells()), len(done.cells(workflow="some", dataset="b"))) == ((0, "passed"), 8, 2)
    assert [(change["dataset"], change["workflow"]) for change in done.summary["changes"]] == [
        ("a", "all"),
        ("b", "all"),
    ]
    assert done.titles("standing") == ["On both sides: leak"]


def test_a_finding_says_whose_figures_it_shows(tmp_path):
    sized = source("acc_free(block)", 'block = acc_malloc(atoi(getenv("GPUTALLY_DATASET")))')
    datasets = {"small": {"value": 10}, "big": {"value": 900}}
    done = validate(
        tmp_path, programs(tmp_path, old=CLEAN, new=sized) | {"datasets": datasets, "workflows": {"w": APP}}
    )
    assert "10 bytes" in done.markdown and "This is from w on small. Elsewhere it differs." in done.markdown


@pytest.mark.parametrize(
    ("workflow", "titles"),
    [
        ({"run": "old/app"}, ["Nothing in it names {build}, so each build may run the same program"]),
        ({"run": "./app", "folder": "{build}"}, []),
        ({"run": "$GPUTALLY_BUILD/app"}, []),
        ({"steps": ["old/app", "env -i {build}/app"]}, []),
    ],
)
def test_a_workflow_that_misses_the_program(tmp_path, workflow, titles):
    settings = programs(tmp_path, old=CLEAN, new=CLEAN) | {"workflows": {"w": workflow}}
    assert validate(tmp_path, settings).titles("partial") == titles
    assert ("warning" in validate(tmp_path, settings, "--dry-run").output) == (workflow == {"run": "old/app"})


def test_a_lone_build_answers_for_all_its_errors(tmp_path):
    assert validate(tmp_path, programs(tmp_path, only=LEAKY) | {"workflows": {"w": APP}}).verdict == (23, "failed")


@pytest.mark.parametrize(
    ("workflow", "status", "cause"),
    [
        (APP | {"gpu": True}, "did-not-run", "no GPU"),
        ({"run": ["true"]}, "did-not-run", "checked nothing"),
        ({"run": ["{build}/absent"]}, "did-not-run", "could not start"),
        ({"run": ["false"]}, "crashed", None),
        (APP | {"checks": ["kernels"]}, "did-not-run", "checked nothing"),
        (APP | {"checks": [{"command": "env"}]}, "did-not-run", "checked nothing"),
        ({"run": ["true"], "histograms": "h.csv"}, "did-not-run", "no readable output"),
        ({"run": ["true"], "throughput": {"pattern": "([0-9]+) Hz"}}, "did-not-run", "no readable output"),
    ],
)
def test_what_ran_on_neither_side_is_unchecked(tmp_path, workflow, status, cause):
    settings = programs(tmp_path, old=CLEAN, new=CLEAN)
    done = validate(tmp_path, settings | {"workflows": {"good": APP, "w": workflow}})
    assert done.verdict == (24, "unchecked")
    assert [(cell["status"], cell["cause"]) for cell in done.cells(workflow="w")] == [(status, cause)] * 2
    optional = workflow | {"optional": True}
    assert validate(tmp_path, settings | {"workflows": {"good": APP, "w": optional}}).verdict == (0, "passed")
    assert validate(tmp_path, settings | {"workflows": {"w": optional}}).verdict == (24, "unchecked")


def test_a_program_that_finds_no_gpu(tmp_path, build):
    driver = stand_ins.driver(build, 12040)
    program = build("programs/take_memory.c", f"gcc -g {driver}")
    environment = {"LD_LIBRARY_PATH": str(driver.parent), "STAND_IN_INIT": "100"} | stand_ins.machine(tmp_path)
    done = validate(tmp_path, {"workflows": {"w": {"run": [str(program)]}}}, environment=environment)
    assert (done.verdict, [cell["cause"] for cell in done.cells()], done.changes) == (
        (24, "unchecked"),
        ["no GPU"] * 2,
        [],
    )


def test_a_crash_that_the_shell_hides_is_no_fix(tmp_path):
    done = validate(
        tmp_path,
        programs(tmp_path, old=LEAKY, new=source("abort()")) | {"workflows": {"w": {"run": "{build}/app | cat"}}},
    )
    assert (done.verdict, done.statuses(), done.changes) == (
        (24, "unchecked"),
        ["failed", "partly-checked"],
        [("unseen", "leak")],
    )


def test_a_build_that_stops_early_fixes_nothing(tmp_path):
    done = validate(
        tmp_path, programs(tmp_path, old=LEAKY, new=source("acc_free(block); abort()")) | {"workflows": {"w": APP}}
    )
    assert (done.verdict, done.changes, done.titles("fixed")) == ((23, "failed"), [], [])


def test_steps_suppressions_and_a_profile(tmp_path):
    (tmp_path / "known.supp").write_text("leak function=set_up\n")
    settings = programs(tmp_path, old=CLEAN, new=LEAKY)
    steps = [{"run": "cp {build}/app {out}/copy; {build}/app", "checked": False}, ["{out}/copy"], "{out}/copy"]
    workflow = {"steps": steps, "checks": ["leaks", "profile"]}
    done = validate(tmp_path, settings | {"workflows": {"w": workflow}})
    assert [change["finding"]["count"] for change in done.summary["changes"]] == [2]
    for cell in done.cells(check="profile"):
        assert (cell["status"], cell["peak_bytes"]) == ("passed", 8)
        assert json.loads((done.folder / cell["files"]["json"]).read_text())["profile"]["calls"]
    done = validate(tmp_path, settings | {"workflows": {"w": workflow | {"suppressions": "known.supp"}}})
    assert (done.verdict, done.changes) == ((0, "passed"), [])


@pytest.fixture
def kernels(tmp_path, build, monkeypatch):
    """Each build launches one kernel for each of its images, over a stand-in driver."""
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    driver = build("stand_in/kernel_driver.c", "gcc -shared -fPIC -Wl,-Bsymbolic,-soname,libcuda.so.1", "libcuda.so.1")
    program = build("programs/load_and_launch.c", f"gcc -g {driver} -Wl,-rpath,{driver.parent}")

    def validate_kernels(old, new, index=99):
        for name, images in (("old", old), ("new", new)):
            write_files(tmp_path / name, {f"{number}.image": image for number, image in enumerate(images)})
        environment = {"old": {"INDEX": 99}, "new": {"INDEX": index}}
        builds = {name: {"path": name, "env": variables} for name, variables in environment.items()}
        run = f"for image in {{build}}/*.image; do {program} $image $INDEX; done"
        return validate(tmp_path, {"builds": builds, "workflows": {"w": {"run": run, "checks": ["leaks", "kernels"]}}})

    return validate_kernels


def test_a_kernels_cell_shows_its_share(kernels):
    done = kernels([PTX] * 2, [PTX, FATBIN_WITHOUT_PTX])
    assert (done.verdict, done.statuses(check="kernels")) == ((24, "unchecked"), ["passed", "partly-checked"])
    assert done.titles("changed") == ["50% of launches checked, down from 100%"]
    for part in ("bounds", "initialisation", "barriers"):
        (row,) = [line for line in done.markdown.splitlines() if f"| `{part}` |" in line]
        marks = [cell.partition(" ([report](")[0] for cell in row.split(" | ")[2:]]
        assert marks == ["✔️ no errors in 100% of launches", "⚠️ no errors in 50% of launches"]


def test_kernels_that_can_no_longer_be_checked(kernels):
    done = kernels([PTX], [FATBIN_WITHOUT_PTX])
    assert (done.verdict, done.statuses(check="kernels")) == ((23, "failed"), ["passed", "did-not-run"])
    assert "no PTX" in done.markdown


def test_a_new_fault_in_a_kernel(kernels):
    done = kernels([PTX, FATBIN_WITHOUT_PTX], [PTX, FATBIN_WITHOUT_PTX], index=100)
    assert (done.verdict, done.changes) == ((23, "failed"), [("new", "out-of-bounds")])
    assert done.cells(build="new", check="kernels")[0]["parts"] == {"bounds": 1, "initialisation": 0, "barriers": 0}
    assert done.statuses(check="leaks") == ["passed"] * 2


def says(errors, rest=""):
    return f"echo '========= ERROR SUMMARY: {errors} errors'; {rest}"


@pytest.mark.parametrize(
    ("old", "new", "settings", "status", "effect"),
    [
        (says(145548), says(145548), {}, 0, "standing"),
        (says(0), says(2, "exit 1"), {}, 23, "broken"),
        (says(100), says(104), {}, 23, "broken"),
        (says(100), says(104), {"tolerance": "5%"}, 0, "standing"),
        (says(1), says(2), {"on_change": "warn"}, 0, "changed"),
        (says(2, says(3)), says(4), {}, 0, "fixed"),
        (says(9), says(1, "echo '========= Target application returned an error'; exit 1"), {}, 23, "broken"),
        (says(9), says(0, "exit 1"), {}, 23, "broken"),
        (says(9), says(1, "exit 1"), {}, 23, "broken"),
        (says(9, "exit 1"), says(1, "exit 1"), {}, 0, "fixed"),
        ("echo 1,100 races", "echo 2,100 races", {"pattern": "([0-9]+) races"}, 23, "broken"),
        (says(0), "echo '========= RACECHECK SUMMARY: 3 hazards displayed (1 error, 2 warnings)'", {}, 23, "broken"),
        ("echo 7 races", "echo 0 races", {"pattern": "^([0-9]+) races"}, 0, "fixed"),
    ],
)
def test_another_checker(tmp_path, old, new, settings, status, effect):
    write_files(tmp_path, {"old/app": old, "new/app": new})
    check = {"command": ["sh"], "name": "races"} | settings
    done = validate(tmp_path, {"workflows": {"w": {"run": ["{build}/app"], "checks": [check]}}})
    assert (done.status, [statement["effect"] for statement in done.summary["statements"]]) == (status, [effect])
    assert len(done.cells(check="races")) == 2


def test_a_step_that_the_checker_does_not_count(tmp_path):
    workflow = {"steps": [["echo", "ERROR SUMMARY: 0 errors"], ["true"]], "checks": [{"command": "env"}]}
    assert validate(tmp_path, {"workflows": {"w": workflow}}).statuses() == ["partly-checked"] * 2


@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs Valgrind")
def test_valgrind_follows_a_script(tmp_path):
    stores = "#include <stdlib.h>\nint main(void) { ((volatile char *)malloc(4))[%d] = 1; }"
    workflow = {"run": "{build}/app; true", "checks": [{"command": "valgrind"}]}
    done = validate(tmp_path, programs(tmp_path, old=stores % 3, new=stores % 4) | {"workflows": {"w": workflow}})
    assert (done.status, [cell["errors"] for cell in done.cells()]) == (23, [0, 1])


@pytest.mark.skipif(not shutil.which("mpirun"), reason="needs Open MPI")
def test_through_mpirun(tmp_path):
    leaks_on_one_rank = source('if (atoi(getenv("OMPI_COMM_WORLD_RANK")) != atoi(getenv("LEAKY"))) acc_free(block)')
    launcher = "mpirun --allow-run-as-root --oversubscribe -n 3"
    workflow = APP | {"launcher": launcher, "env": {"LEAKY": 2}, "throughput": {"repeats": 2, "on_change": "warn"}}
    done = validate(tmp_path, programs(tmp_path, old=CLEAN, new=leaks_on_one_rank) | {"workflows": {"w": workflow}})
    assert (done.verdict, done.changes) == ((23, "failed"), [("new", "leak")])
    assert [share["rank"] for share in done.summary["changes"][0]["finding"]["ranks"]] == [2]
    assert [len(build["rates"]) for build in done.summary["throughput"][0]["builds"]] == [2, 2]

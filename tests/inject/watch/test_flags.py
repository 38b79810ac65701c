"""`gputally flags`, and the runs of programs that were built with them. scenarios/missing_updates.* have the faults."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import GCC_GPU, GPUTALLY, LLVM, OPENACC, TESTS, flags_for, gputally, line_of, needs_gpu

SOURCE = "scenarios/missing_updates.c"
WATCHED = f"{OPENACC} {{flags}}"
FORTRAN = "gfortran -g -O1 -fopenacc -foffload=disable {flags}"


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("compiler", ["g++ -Wall -Werror", "clang++-19 -Wno-atomic-alignment"])
def test_every_kind_of_access_does_its_work(build, run, compiler):
    command = f"{compiler} -O1 -pthread -latomic"
    expected = output_of(build("programs/atomics.cpp", command))
    watched = build("programs/atomics.cpp", f"{command} {{flags}}")
    assert "__tsan_atomic32_fetch_add" in output_of("nm", "-u", watched)
    assert expected.endswith("200000 4 77 xxx\n")
    assert output_of(watched) == run(watched).output == expected


def test_a_faulty_program_keeps_its_results(build, run):
    expected = output_of(build(SOURCE), "result_left_behind")
    watched = build(SOURCE, WATCHED)
    assert output_of(watched, "result_left_behind") == run(watched, "result_left_behind").output == expected


@pytest.mark.parametrize(("wrapper", "compiler"), [("mpicc", "gcc"), ("mpif90", "gfortran")])
def test_a_wrapper_gets_its_compilers_flags(wrapper, compiler):
    assert flags_for(wrapper) == flags_for(compiler)


@pytest.mark.parametrize(
    ("operands", "message"),
    [([], "takes one compiler"), (["no-such-compiler"], "cannot run no-such-compiler"), (["python3"], "neither GCC")],
)
def test_what_is_no_compiler_is_refused(operands, message):
    done = subprocess.run([GPUTALLY, "flags", *operands], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (125, "")
    assert message in done.stderr


def install_in(folder):
    for part in ("bin", "lib"):
        shutil.copytree(Path(GPUTALLY).parent.parent / part, folder / part)
    return folder / "bin/gputally"


@pytest.mark.parametrize("command", [OPENACC, LLVM])
@pytest.mark.parametrize("name", ["my tools", "O'Neil, J. [old]"])
def test_the_flags_survive_the_shell_under_any_path(tmp_path, command, name):
    """The home folder has the same name in it, so it is no place for a file of options either."""
    tool = shlex.quote(str(install_in(tmp_path / name)))
    source = shlex.quote(str(TESTS / SOURCE))
    script = f"""
        {command} $({tool} flags {command.split()[0]}) {source} -o program || exit
        rm -r gputally-flags-* && {tool} ./program input_changed
    """
    folders = {"HOME": str(tmp_path / name), "XDG_CACHE_HOME": "", "TMPDIR": str(tmp_path)}
    done = subprocess.run(script, shell=True, cwd=tmp_path, env=os.environ | folders, capture_output=True, text=True)
    assert done.returncode == 23, done.stderr
    assert "[missing-update]" in done.stderr


def test_options_are_not_kept_where_others_can_write(tmp_path, monkeypatch):
    shared = tmp_path / f"cache/gputally-flags-{os.geteuid()}"
    shared.mkdir(parents=True)
    shared.chmod(0o777)
    monkeypatch.setenv("XDG_CACHE_HOME", str(shared.parent))
    monkeypatch.setenv("HOME", str(tmp_path))
    assert output_of(install_in(tmp_path / "my tools"), "flags", "gcc").startswith(f"@{tmp_path}/.cache/")


def test_a_folder_that_the_loader_cannot_search_is_refused(tmp_path):
    done = subprocess.run([install_in(tmp_path / "a:b"), "flags", "gcc"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (125, "")
    assert "the loader cannot search" in done.stderr


def test_the_report_says_whether_updates_were_checked(build, run):
    watched = run(build(SOURCE, WATCHED), "only_what_is_needed_is_updated")
    assert watched.report["checked"]["watched_processes"] == 1
    assert "Looked for missing updates in 1 process" in watched.errors
    plain = run(build(SOURCE), "input_changed")
    assert (plain.status, plain.report["checked"]["watched_processes"]) == (0, 0)
    assert "Did not look for missing updates" in plain.errors
    assert run("--fail-on", "missing-update", build(SOURCE), "input_changed").status == 24


@pytest.mark.parametrize("case", ["input_changed", "created_but_never_filled", "member_never_mapped"])
@pytest.mark.parametrize(("command", "change"), [(WATCHED, "fixed"), (OPENACC, "unseen")])
def test_only_a_watched_run_can_show_a_fix(build, run, tmp_path, case, command, change):
    (tmp_path / "old.json").write_text(json.dumps(run(build(SOURCE, WATCHED), case).report))
    (tmp_path / "new.json").write_text(json.dumps(run(build(SOURCE, command), "only_what_is_needed_is_updated").report))
    report = gputally("diff", "old.json", "new.json", folder=tmp_path).report
    assert [entry["change"] for entry in report["changes"]] == [change]


def test_a_kept_recording_gives_the_same_finding(build, run, tmp_path):
    live = run("-o", "kept", build("scenarios/missing_updates.f90", FORTRAN), "result_not_fetched")
    (finding,) = gputally("report", "kept", folder=tmp_path).findings
    assert finding["message"] == live.findings[0]["message"]
    assert "elements 200 to 40199 are stale" in finding["message"]
    assert "`acc update self(f%now)`" in json.dumps(finding)


@pytest.mark.parametrize(
    ("left_out", "marker"), [("nothing", None), ("fetch", "// sends"), ("send", "// uses what came")]
)
def test_buffers_of_mpi_are_followed(build, run, left_out, marker):
    source = "programs/mpi_halo.c"
    program = build(source, "mpicc -g -O1 -fopenacc -foffload=disable {flags}")
    outcome = run(program, left_out)
    found = [(finding["kind"], finding["location"]["line"]) for finding in outcome.findings]
    assert found == ([("missing-update", line_of(source, marker))] if marker else []), outcome.errors
    assert outcome.output == "8\n"


def test_optimised_loops_are_followed(build, run):
    outcome = run(build(SOURCE, f"{LLVM} {{flags}} -O3 -march=native"), "input_changed")
    assert [finding["kind"] for finding in outcome.findings] == ["missing-update"]


def test_the_line_that_wrote_names_what_the_directive_cannot(build, run):
    """The scenario's directives come out of macros."""
    (finding,) = run(build(SOURCE, WATCHED), "input_changed").findings
    assert "element 50000 of in as 50001, but the host has -1" in finding["message"]


def test_constructs_that_show_no_accesses_give_no_finding(build, run):
    """The watcher is linked, but the code is not instrumented. So it is on a GPU."""
    linking = " ".join(flag for flag in flags_for("gcc").split() if flag.startswith("-Wl"))
    outcome = run(build(SOURCE, f"{OPENACC} {linking}"), "result_written_to_a_file")
    assert (outcome.status, outcome.report["checked"]["watched_processes"]) == (0, 0)


@needs_gpu
@pytest.mark.parametrize("model", ["-fopenacc", "-fopenmp"])
@pytest.mark.parametrize("case", ["only_what_is_needed_is_updated", "scratch_stays_on_the_device"])
def test_on_a_gpu_the_flags_give_no_finding(build, run, model, case):
    outcome = run(build(SOURCE, f"{GCC_GPU} {model} -pthread {{flags}}"), case)
    assert (outcome.status, outcome.findings) == (0, [])
    assert "showed no accesses" in outcome.unchecked

"""`gputally flags`, and the runs of programs that were built with them. scenarios/missing_updates.* have the faults."""

import json
import subprocess

import pytest
from harness import GCC_GPU, GPUTALLY, LLVM, OPENACC, flags_for, gputally, line_of, needs_gpu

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

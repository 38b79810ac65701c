"""Jobs of many ranks, and recordings that travel."""

import json
import os
import pty
import re
import shutil
import subprocess

import pytest
from harness import GPUTALLY, OPENACC, TESTS, gputally, line_of

JOB = "programs/mpi_job.c"
LEAKY = ("scenarios/waste.c", "peak")


@pytest.fixture
def mpirun(build, tmp_path):
    if not shutil.which("mpirun"):
        pytest.skip("needs Open MPI")
    program = build(JOB, "mpicc -g -fopenacc -foffload=disable")
    local = ["--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]
    launcher = ["mpirun", "--oversubscribe", *local, *(["--allow-run-as-root"] if os.getuid() == 0 else []), "-n", "4"]

    def run(*conducts, inside=True):
        tool = [GPUTALLY, "-o", "rec", "--json", "job.json"]
        command = [*launcher, *tool] if inside else [*tool, *launcher]
        return subprocess.run([*command, program, *conducts], cwd=tmp_path, capture_output=True, text=True, timeout=120)

    return run


@pytest.mark.parametrize("inside", [True, False])
def test_a_leak_on_one_rank(mpirun, report, tmp_path, inside):
    done = mpirun("0", "1", "0", "slow", inside=inside)
    assert (done.returncode, done.stderr.count("gputally: "), done.stderr.count("[leak]")) == (23, 1, 1)
    assert "only on rank 1, of 4 ranks" in done.stderr
    for whole in (json.loads((tmp_path / "job.json").read_text()), report("rec").report):
        (leak,) = whole["findings"]
        assert (leak["location"]["line"], [rank["rank"] for rank in leak["ranks"]]) == (line_of(JOB, "the leak"), [1])
        assert (whole["complete"], "rank" in str(whole["unchecked"]), whole["checked"]["allocations"]) == (
            True,
            False,
            9,
        )
    assert all(name.endswith(".gtr") for name in os.listdir(tmp_path / "rec"))


def test_a_job_is_reported_apart_from_earlier_ones(mpirun):
    done = mpirun("1", "1", "9", "1")
    assert "on all 4 ranks; rank 2 stands out: 9,000 bytes, against a median of 1,000 bytes" in done.stderr
    assert "outlier: in peak memory, rank 2 stands out" in done.stderr
    done = mpirun()
    assert (done.returncode, done.stderr.count("gputally: 0 errors")) == (0, 1)


@pytest.mark.parametrize("inside", [True, False])
def test_a_rank_that_uses_no_gpu_is_not_missing(mpirun, report, tmp_path, inside):
    done = mpirun("idle", "0", "idle", "0", inside=inside)
    assert done.returncode == 0, done.stderr
    for whole in (json.loads((tmp_path / "job.json").read_text()), report("rec").report):
        assert (whole["verdict"], whole["missing_ranks"], whole["checked"]["allocations"]) == ("clean", 0, 4)


def test_a_rank_that_crashes(mpirun, report):
    done = mpirun("2", "0", "crash", "0")
    assert done.returncode not in (0, 23)
    assert "of rank 2: it was ended by signal 6" in done.stderr
    outcome = report("rec")
    assert not outcome.report["complete"]
    assert {process["rank"] for process in outcome.report["processes"]} == {0, 1, 2, 3}


def start(folder, program, variables, *options):
    command = [GPUTALLY, *options, program, LEAKY[1]]
    return subprocess.Popen(command, cwd=folder, env=os.environ | variables, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize(
    "names", [("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"), ("RANK", "WORLD_SIZE"), ("PMI_RANK", "PMI_SIZE")]
)
def test_other_launchers_variables(build, tmp_path, names):
    program = build(LEAKY[0])
    ranks = [start(tmp_path, program, {names[0]: str(rank), names[1]: "12"}, "-o", "rec") for rank in range(12)]
    ends = sorted((rank.communicate()[1], rank.returncode) for rank in ranks)
    assert ends[:-1] == [("", 0)] * 11
    assert (ends[-1][1], "on all 12 ranks" in ends[-1][0]) == (23, True)


@pytest.mark.parametrize("options", [("-o", "rec"), ()])
def test_a_rank_whose_fellows_never_come_still_reports(build, tmp_path, options):
    rank = start(tmp_path, build(LEAKY[0]), {"RANK": "1", "WORLD_SIZE": "4"}, *options)
    assert "unchecked: ranks 0, 2-3: no GPU activity" in rank.communicate()[1]
    assert rank.returncode == 23


def rank_of_two(number):
    return {"RANK": str(number), "WORLD_SIZE": "2"}


@pytest.mark.parametrize("options", [("-o", "rec"), ()])
def test_a_clean_rank_does_not_overwrite_a_failing_report(build, tmp_path, options):
    program, wait = build(LEAKY[0]), "echo; until [ -e j.json ]; do sleep 0.1; done"
    command = [GPUTALLY, *options, "--json", "j.json", "sh", "-c", f"{wait}; sleep 0.2; {program} maps_once"]
    if options:  # the second starts only after the first has given up on it
        start(tmp_path, program, rank_of_two(0), *options, "--json", "j.json").communicate()
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | rank_of_two(1), stdout=subprocess.PIPE) as clean:
        clean.stdout.readline()
        if not options:
            start(tmp_path, program, rank_of_two(0), "--json", "j.json").communicate()
    assert json.loads((tmp_path / "j.json").read_text())["verdict"] == "errors"


def test_a_missing_ranks_leak_is_not_fixed(build, tmp_path):
    for name, rank, case in [("old", 0, "maps_once"), ("old", 1, "peak"), ("new", 0, "maps_once")]:
        gputally("run", "-o", name, "env", f"RANK={rank}", "WORLD_SIZE=2", build(LEAKY[0]), case, folder=tmp_path)
    outcome = gputally("diff", "old", "new", folder=tmp_path)
    assert (outcome.status, [change["change"] for change in outcome.report["changes"]]) == (24, ["unseen"])


def test_a_batch_script_is_no_rank(build, run):
    outcome = run("-o", "rec", build(LEAKY[0]), LEAKY[1], environment={"SLURM_PROCID": "0", "SLURM_NTASKS": "4"})
    assert (outcome.status, outcome.findings[0]["ranks"], outcome.unchecked) == (23, [], "")


@pytest.mark.parametrize("limit", ["100M", "1k"])
def test_a_recording_needs_neither_binary_nor_source(run, report, tmp_path, limit):
    shutil.copytree(TESTS / "scenarios", tmp_path / "tree")
    subprocess.run([*OPENACC.split(), "tree/waste.c", "-o", "tree/app"], cwd=tmp_path, check=True)
    first = run("-o", "rec", "--max-size", limit, "tree/app", "peak")
    shutil.rmtree(tmp_path / "tree")
    assert "acc_malloc(500); // is left" in first.errors
    assert report("rec").output == first.errors


def test_progress_on_a_terminal(build, run, tmp_path):
    run("-o", "rec", build(LEAKY[0]), LEAKY[1])
    (recording,) = (tmp_path / "rec").iterdir()
    os.mkfifo(tmp_path / "rec/slow.gtr")
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [GPUTALLY, "report", "rec"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=theirs,
        env=os.environ | {"TERM": "xterm"},
    ) as tool:
        shown = os.read(ours, 1000)
        (tmp_path / "rec/slow.gtr").write_bytes(recording.read_bytes())
        assert b"\033" not in tool.communicate()[0]
    assert re.search(rb"reading recordings: \d+%", shown)
    assert os.read(ours, 10000).endswith(b"\r\033[K")

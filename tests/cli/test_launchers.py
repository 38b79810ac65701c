"""Ranks and jobs, from the variables that launchers set. Those of Slurm 22.05, Open MPI 4.1 and MPICH 4.0 are as they
were seen on the cluster of slurm/cluster.sh, which `make test-slurm` uses."""

import json
import os
import subprocess

import pytest
from harness import GPUTALLY

BATCH = {"SLURM_JOB_ID": "4", "SLURM_NTASKS": "2", "SLURM_PROCID": "0", "SLURM_TASK_PID": "274"}


def step(number, task, tasks):
    return BATCH | {"SLURM_STEP_ID": str(number), "SLURM_PROCID": str(task), "SLURM_STEP_NUM_TASKS": str(tasks)}


def open_mpi(rank, size=2, job="1249050625"):
    place = {"OMPI_COMM_WORLD_RANK": str(rank), "OMPI_COMM_WORLD_SIZE": str(size)}
    return place | {"OMPI_MCA_ess_base_jobid": job, "PMIX_NAMESPACE": job}


def hydra(rank):
    return {"PMI_RANK": str(rank), "PMI_SIZE": "2", "MPI_LOCALRANKID": "0"}


def torchrun(rank):
    return {"RANK": str(rank), "WORLD_SIZE": "2", "GROUP_WORLD_SIZE": "2", "MASTER_PORT": "29500"}


@pytest.fixture
def start(build, tmp_path):
    program = build("scenarios/waste.c")

    def start_rank(variables, case):
        command = [GPUTALLY, "-o", "rec", "--json", "job.json", program, case]
        return subprocess.Popen(command, cwd=tmp_path, env=os.environ | variables, stderr=subprocess.PIPE, text=True)

    return start_rank


JOBS = {
    "srun": (step(0, 0, 2), step(0, 1, 2)),
    "open_mpi_in_sbatch": (BATCH | open_mpi(0), step(0, 0, 1) | open_mpi(1)),
    "open_mpi_over_ssh_in_sbatch": (BATCH | open_mpi(0), open_mpi(1)),
    "mpich_in_sbatch": (step(0, 0, 2) | hydra(0), step(0, 1, 2) | hydra(1)),
    "an_srun_for_each_torchrun": (step(0, 0, 1) | torchrun(0), step(1, 0, 1) | torchrun(1)),
}


@pytest.mark.parametrize("job", JOBS)
def test_two_nodes_give_one_report(start, tmp_path, job):
    ranks = [start(variables, case) for variables, case in zip(JOBS[job], ("peak", "maps_once"), strict=True)]
    quiet, reporting = sorted((rank.communicate()[1], rank.returncode) for rank in ranks)
    assert (quiet, reporting[1]) == (("", 0), 23)
    assert "only on rank 0, of 2 ranks" in reporting[0]
    assert json.loads((tmp_path / "job.json").read_text())["missing_ranks"] == 0


TWO_JOBS = {
    "steps": lambda job, rank: step(job, rank, 2),
    "requeued": lambda job, rank: step(0, rank, 2) | {"SLURM_RESTART_COUNT": str(job)},
    "mpiruns": lambda job, rank: BATCH | open_mpi(rank, job=str(job)),
}


@pytest.mark.parametrize("jobs", TWO_JOBS)
def test_two_jobs_of_one_allocation_are_kept_apart(start, jobs):
    cases = ("peak", "maps_once")
    ranks = [start(TWO_JOBS[jobs](job, rank), cases[job]) for rank in (0, 1) for job in (0, 1)]
    ends = [(rank.communicate()[1], rank.returncode) for rank in ranks]
    assert sorted(status for _, status in ends[0::2]) == [0, 23]
    assert [status for _, status in ends[1::2]] == [0, 0]
    assert sum("gputally: 0 errors" in text for text, _ in ends[1::2]) == 1


@pytest.mark.parametrize("options", [[], ["--allow-unchecked"]])
@pytest.mark.parametrize("folder", [[], ["-o", "elsewhere"]])
def test_part_of_a_job_does_not_replace_the_errors_of_another_part(build, tmp_path, folder, options):
    """The two have no folder in common. The clean one is running when the other reports, and ends after it."""
    program, tool = build("scenarios/waste.c"), [GPUTALLY, "--json", "job.json", *options]
    clean_rank = [*tool, *folder, "sh", "-c", 'echo; read line; "$0" maps_once', program]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(clean_rank, cwd=tmp_path, env=os.environ | step(0, 1, 2), **pipes) as clean:
        clean.stdout.readline()
        assert subprocess.run([*tool, program, "peak"], cwd=tmp_path, env=os.environ | step(0, 0, 2)).returncode == 23
    assert clean.returncode == (24 if folder and not options else 0)
    assert json.loads((tmp_path / "job.json").read_text())["verdict"] == "errors"


def test_open_mpis_daemon_is_no_rank(build, run):
    outcome = run(build("scenarios/waste.c"), "maps_once", environment=step(0, 1, 3) | open_mpi(0, size=1))
    assert (outcome.status, outcome.report["missing_ranks"]) == (0, 0)


PMI2 = {"PMI_RANK": "0", "PMI_SIZE": "4", "PMI_JOBID": "4.0"}
# `set -m` gives each command a process group, as an interactive shell does.
TYPED, SCRIPTED = 'set -m; "$@"; exit', '"$@"; exit'


@pytest.mark.parametrize(
    ("has_terminal", "script", "variables", "missing"),
    [
        pytest.param(True, TYPED, {}, 0, id="typed"),
        pytest.param(True, TYPED, PMI2, 0, id="typed_with_pmi2"),
        pytest.param(True, TYPED, PMI2 | hydra(0), 1, id="mpiexec_typed"),
        pytest.param(True, SCRIPTED, {}, 3, id="every_task_runs_a_script"),
        pytest.param(False, TYPED, {}, 3, id="task_of_an_srun_that_was_typed"),
    ],
)
def test_under_srun_pty(build, tmp_path, has_terminal, script, variables, missing):
    """The shell stands for the step's first task, which leads a session if it has the terminal."""
    task = ["bash", "-c", f"export SLURM_TASK_PID=$$; {script}", "task"]
    command = [GPUTALLY, "--json", "job.json", build("scenarios/waste.c"), "maps_once"]
    environment = os.environ | step(0, 0, 4) | {"SLURM_PTY_PORT": "36237"} | variables
    streams = {"stdin": subprocess.DEVNULL, "capture_output": True}
    subprocess.run([*task, *command], cwd=tmp_path, env=environment, start_new_session=has_terminal, **streams)
    assert json.loads((tmp_path / "job.json").read_text())["missing_ranks"] == missing


@pytest.mark.parametrize(("ranks", "missing"), [("1", 1), ("0 1", 0)])
def test_a_rank_is_missing_only_if_it_did_not_run(build, run, ranks, missing):
    """Only rank 2 uses a device."""
    script = f'export WORLD_SIZE=3; for rank in {ranks}; do RANK=$rank /bin/true; done; RANK=2 "$0" maps_once'
    outcome = run("sh", "-c", script, build("scenarios/waste.c"))
    assert (outcome.status, outcome.report["missing_ranks"]) == (24 if missing else 0, missing)
    assert ("rank 0: " in outcome.unchecked) == bool(missing)


@pytest.mark.parametrize(
    ("rank_0", "missing"),
    [
        pytest.param("sh -c 'exit 0'", 0, id="exits"),
        pytest.param("sh -c 'exec /bin/true'", 0, id="exits_after_an_exec"),
        pytest.param("sh -c '/bin/true; kill -KILL $$'", 1, id="is_killed"),
        pytest.param("/bin/true; RANK=0 sh -c 'kill -KILL $$'", 1, id="its_second_program_is_killed"),
    ],
)
def test_a_rank_that_uses_no_gpu_must_get_to_its_end(build, run, rank_0, missing):
    outcome = run(
        "sh", "-c", f'export WORLD_SIZE=2; RANK=0 {rank_0}; RANK=1 "$0" maps_once', build("scenarios/waste.c")
    )
    assert (outcome.status, outcome.report["missing_ranks"]) == (24 if missing else 0, missing)

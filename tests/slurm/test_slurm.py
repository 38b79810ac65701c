"""Jobs under a real Slurm. `make test-slurm` runs these on the cluster of cluster.sh."""

import json
import pty
import subprocess
import time

import pytest
from harness import GPUTALLY, line_of

MPI_JOB = "programs/mpi_job.c"
TOOL = f"{GPUTALLY} -o rec --json job.json"
FOUR_TASKS = "--nodes 2 --ntasks-per-node 2"
# The nodes share one machine, whose only interface is the loopback.
MPIRUN = (
    "mpirun --allow-run-as-root --bind-to none --mca mpi_yield_when_idle 1 --mca pml ob1 --mca btl self,tcp"
    " --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo"
)


class Cluster:
    """Runs jobs in one folder. Each way gives the exit status and all that was printed."""

    def __init__(self, folder):
        self.folder = folder

    def shell(self, command):
        done = subprocess.run(command, shell=True, cwd=self.folder, capture_output=True, text=True, timeout=200)
        return done.returncode, done.stdout + done.stderr

    def batch(self, command):
        """`sbatch --wait` looks at the job only every several seconds, so the script leaves its status in a file."""
        status = self.folder / "status"
        (self.folder / "job.sh").write_text(f"#!/bin/sh\n{command}\necho $? >draft && mv draft {status}\n")
        assert self.shell(f"sbatch {FOUR_TASKS} --output job.out job.sh")[0] == 0
        deadline = time.monotonic() + 200
        while not status.exists():
            assert time.monotonic() < deadline, self.shell("squeue; cat job.out")
            time.sleep(0.05)
        return int(status.read_text()), (self.folder / "job.out").read_text()

    def on_terminal(self, command, typed=""):
        ours, theirs = pty.openpty()
        with open(ours, "r+b", buffering=0) as terminal, open(theirs, "r+b", buffering=0) as far_end:
            terminal.write(typed.encode())
            streams = {"stdin": far_end, "stdout": far_end, "stderr": far_end}
            return subprocess.run(command, shell=True, cwd=self.folder, timeout=200, **streams).returncode

    def type_in_shell(self, command, options=""):
        typed = f"{command} </dev/null >shell.out 2>&1; exit\n"
        status = self.on_terminal(f"srun {FOUR_TASKS} {options} --pty bash --norc", typed)
        return status, (self.folder / "shell.out").read_text()

    @property
    def report(self):
        return json.loads((self.folder / "job.json").read_text())


@pytest.fixture
def cluster(tmp_path):
    return Cluster(tmp_path)


@pytest.fixture
def mpi_job(build):
    return build(MPI_JOB, "mpicc -g -fopenacc -foffload=disable")


@pytest.fixture
def app(build):
    """Its case `peak` leaks, and `maps_once` is correct."""
    return build("scenarios/waste.c")


def on_rank(number, command, others):
    return f"sh -c 'if [ $SLURM_PROCID = {number} ]; then {command}; else {others}; fi'"


def leaking_ranks(report):
    (leak,) = [finding for finding in report["findings"] if finding["kind"] == "leak"]
    return [rank["rank"] for rank in leak["ranks"]]


def assert_is_one_whole_report(output, report, verdict):
    assert output.count("gputally: ") == 1, output
    assert (report["verdict"], report["missing_ranks"], report["complete"]) == (verdict, 0, True), output
    assert {process["rank"] for process in report["processes"]} == {0, 1, 2, 3}
    assert {"node1", "node2"} <= {process["host"] for process in report["processes"]}


@pytest.mark.parametrize("plugin", ["none", "pmi2"])
@pytest.mark.parametrize(("case", "status", "verdict"), [("peak", 23, "errors"), ("maps_once", 0, "clean")])
def test_srun(cluster, app, plugin, case, status, verdict):
    tasks = on_rank(3, f"{app} {case}", f"{app} maps_once")
    ended, output = cluster.shell(f"srun {FOUR_TASKS} --mpi={plugin} {TOOL} {tasks}")
    assert ended == status, output
    assert_is_one_whole_report(output, cluster.report, verdict)
    assert not status or leaking_ranks(cluster.report) == [3]


@pytest.mark.parametrize(("conducts", "leaking"), [("1 0 0 slow", [0]), ("slow 0 0 1", [3]), ("idle 0 0 0", [])])
def test_mpirun_in_a_batch_script(cluster, mpi_job, conducts, leaking):
    status, output = cluster.batch(f"{MPIRUN} {TOOL} {mpi_job} {conducts}")
    assert status == (23 if leaking else 0), output
    assert_is_one_whole_report(output, cluster.report, "errors" if leaking else "clean")
    if leaking:
        assert leaking_ranks(cluster.report) == leaking
        assert cluster.report["findings"][0]["location"]["line"] == line_of(MPI_JOB, "the leak")


def test_each_step_of_a_batch_script_has_its_own_report(cluster, app):
    status, output = cluster.batch(f"srun {TOOL} {app} peak 2>first.out; echo first $?; srun {TOOL} {app} maps_once")
    assert (status, "first 23" in output) == (0, True), output
    assert_is_one_whole_report(output, cluster.report, "clean")


def test_a_rank_without_gputally_is_named(cluster, app):
    tasks = on_rank(2, f"{app} peak", f"{TOOL} {app} maps_once")
    status, output = cluster.shell(f"srun {FOUR_TASKS} {tasks}")
    assert (status, cluster.report["verdict"], cluster.report["missing_ranks"]) == (24, "unchecked", 1), output
    assert output.count("unchecked: rank 2: ") == 1


def test_a_node_that_is_killed_leaves_no_clean_report(cluster, app):
    killed = f'{TOOL} sh -c "{app} peak; kill -KILL \\$PPID"'
    tasks = f"sh -c 'if [ $SLURM_NODEID = 1 ]; then {killed}; else {TOOL} {app} maps_once; fi'"
    status, output = cluster.shell(f"srun {FOUR_TASKS} {tasks}")
    assert status != 0, output
    assert not (cluster.folder / "job.json").exists() or cluster.report["verdict"] != "clean"
    assert cluster.shell(f"{GPUTALLY} report rec")[0] == 23


def assert_is_no_rank(status, output, report):
    assert (status, report["verdict"], report["missing_ranks"]) == (0, "clean", 0), output
    assert {process["rank"] for process in report["processes"]} == {None}


def test_a_batch_script_is_no_rank(cluster, app):
    assert_is_no_rank(*cluster.batch(f"{TOOL} {app} maps_once"), cluster.report)


@pytest.mark.parametrize("plugin", ["none", "pmi2"])
def test_a_command_in_an_interactive_shell_is_no_rank(cluster, app, plugin):
    assert_is_no_rank(*cluster.type_in_shell(f"{TOOL} {app} maps_once", f"--mpi={plugin}"), cluster.report)


def test_srun_in_an_interactive_shell_is_a_job(cluster, app):
    status, output = cluster.type_in_shell(f"srun --overlap {FOUR_TASKS} {TOOL} {app} peak")
    assert (status, leaking_ranks(cluster.report)) == (23, [0, 1, 2, 3]), output
    assert_is_one_whole_report(output, cluster.report, "errors")


def test_a_job_with_a_terminal_is_still_a_job(cluster, app):
    assert cluster.on_terminal(f"srun {FOUR_TASKS} --pty {TOOL} {app} peak") == 23
    assert (leaking_ranks(cluster.report), cluster.report["missing_ranks"]) == ([0, 1, 2, 3], 0)

"""The watcher follows the buffers of MPI's calls."""

import re
from collections import Counter

import pytest
from harness import TESTS, line_of

COLLECTIVES = "programs/mpi_collectives.F90"
WATCH = TESTS.parent / "src/inject/watch"
LOCAL = ["--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", *LOCAL, "-n", "2"]


def test_the_linker_wraps_every_call_of_the_table():
    rows = re.findall(r"^CALL\((\w+), *(\w+),", (WATCH / "mpi_calls.def").read_text(), re.M)
    names = {name for c_name, fortran in rows for name in (c_name, f"{fortran}_", f"{fortran}_f08_")}
    assert names == set(re.findall(r"--wrap=(mpi_\w+)", (WATCH / "wrapped.options").read_text(), re.I))


def ranks_by_line(column):
    """The ranks that read (0) or write (1) a buffer at each line, as the source's comments give them."""
    lines = enumerate((TESTS / COLLECTIVES).read_text().splitlines(), 1)
    listed = {number: line.split("! ranks ")[1].split()[column] for number, line in lines if "! ranks " in line}
    return {number: ranks for number, ranks in listed.items() if ranks != "-"}


def related(outcome, role):
    return [place for finding in outcome.findings for place in finding["related"] if place["role"] == role]


def counts_by_line(places):
    return Counter(place["location"]["line"] for place in places for _ in range(place["count"]))


@pytest.mark.parametrize("module", ["mpi", "mpi_f08"])
def test_collectives_are_followed(build, run, module):
    program = build(COLLECTIVES, f"mpif90 -g -fopenacc -foffload=disable -DMPI_MODULE={module} {{flags}}")
    correct = run(*MPIRUN, program, "nothing")
    assert (correct.status, correct.findings) == (0, []), correct.errors

    unfetched = run(*MPIRUN, program, "fetch")
    reads = counts_by_line([*unfetched.findings, *related(unfetched, "also-accessed")])
    assert reads == {line: len(ranks) for line, ranks in ranks_by_line(0).items()}

    unsent = run(*MPIRUN, program, "send")
    writes = counts_by_line(related(unsent, "written"))
    assert writes == {line: len(ranks) for line, ranks in ranks_by_line(1).items()}
    assert correct.output == unfetched.output == unsent.output


@pytest.mark.parametrize(("conduct", "is_stale"), [("nothing", False), ("fetch", True), ("kept", False)])
def test_a_device_address_is_followed_only_within_its_region(build, run, conduct, is_stale):
    source = "programs/mpi_device_buffers.c"
    outcome = run(build(source, "mpicc -g -O1 -fopenacc -foffload=disable {flags}"), conduct)
    found = [(finding["kind"], finding["location"]["line"]) for finding in outcome.findings]
    assert found == ([("missing-update", line_of(source, "// prints"))] if is_stale else []), outcome.errors
    assert ("device address" in outcome.unchecked) == (conduct == "kept")
    assert outcome.output == "8 1\n"

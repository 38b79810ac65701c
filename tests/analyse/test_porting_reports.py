"""What a porter reads: variables' names, whole directives, findings with one cause, counts, and transfers."""

import re

import pytest
from harness import TESTS, line_of

PORTING = "programs/porting.c"
MOVING = "programs/moving_data.c"
GCC = "gcc -g -O1 -foffload=disable"
CLANG = "clang-19 -g -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu -Wl,-rpath,/usr/lib/llvm-19/lib"
FORTRAN = "gfortran -g -fopenacc -foffload=disable"
PLAIN = "gcc -g -fopenacc -foffload=disable"


def headlines(outcome):
    return re.findall(r"^(?:new )?(?:error|warning): .*", outcome.errors, re.M)


@pytest.mark.parametrize(
    ("source", "command", "name", "lines"),
    [
        ("programs/porting.f90", FORTRAN, "a", ["present(a) &", "present(b(1:100), c)"]),
        ("programs/porting_fixed_form.f", FORTRAN, "A", ["DEVICE(B, C,", "C$ACC1 A)"]),
        (PORTING, PLAIN, "b", ["present(b[0:100], \\", "a[0:100]) present(c[0:100])"]),
    ],
)
def test_absent_variable_is_named_under_its_whole_directive(build, run, report, source, command, name, lines):
    live = run("-o", "recording", build(source, command), "second_is_absent")
    for outcome in live, report("recording"):
        assert [finding["variables"] for finding in outcome.findings] == [[name]]
        assert all(line in outcome.errors + outcome.output for line in lines)


def test_free_is_located_at_the_caller_of_its_helper(build, run):
    outcome = run(build(PORTING, PLAIN), "free_helper")
    freed = {finding["bytes"]: finding["related"][0]["location"]["line"] for finding in outcome.findings}
    assert freed == {800: line_of(PORTING, "drops a"), 1600: line_of(PORTING, "drops b")}
    assert len(headlines(outcome)) == 2


@pytest.mark.parametrize(
    ("case", "headline"),
    [
        (
            "no_unmapping",
            "error: 4,800 bytes of host memory, mapped at 3 lines, was freed in tear_down while still mapped",
        ),
        ("mapped_to_the_end", "warning: 4,800 bytes of host memory, mapped at 3 lines, was never unmapped"),
    ],
)
def test_findings_with_one_cause_read_as_one(build, run, tmp_path, case, headline):
    outcome = run("--markdown", "report.md", build(PORTING, PLAIN), case)
    assert [line.rpartition(" [")[0] for line in headlines(outcome)] == [headline]
    assert [finding["variables"] for finding in outcome.findings] == [["c"], ["b"], ["a"]]
    for finding in outcome.findings:
        assert f"porting.c:{finding['location']['line']} in set_up: " in outcome.errors
    assert "(3 findings shown as 1)" in outcome.errors
    assert re.findall(r"^(?:error|warning): .*", (tmp_path / "report.md").read_text(), re.M) == headlines(outcome)
    assert [finding["group"] for finding in outcome.findings] == 3 * [
        {"number": 1, "message": headline.partition(": ")[2]}
    ]


def test_findings_that_a_baseline_has_are_not_printed_as_a_group(build, run, tmp_path):
    program = build(PORTING, PLAIN)
    run(program, "no_unmapping")
    (tmp_path / "report.json").rename(tmp_path / "baseline.json")
    outcome = run("--baseline", "baseline.json", program, "no_unmapping")
    assert (outcome.status, headlines(outcome)) == (0, [])


def test_closing_line_counts_what_was_made_and_looked_at(build, run):
    outcome = run(build(MOVING, f"{GCC} -fopenacc"))
    assert "Checked 12 mappings in 1 process. Saw 10 kernel launches." in outcome.errors
    assert (outcome.report["checked"]["mappings"], outcome.report["checked"]["mappings_made"]) == (32, 12)


def transfers(outcome):
    """By line and variable: the count, the bytes and the unchanged copies, to the device and then to the host."""
    return {
        (row["location"]["line"], row["variable"].partition("[")[0]): [
            (row[way]["count"], row[way]["bytes"], row[way]["unchanged"]) for way in ("to_device", "to_host")
        ]
        for row in outcome.report["profile"]["transfers"]
    }


@pytest.mark.parametrize(
    ("model", "command"), [("acc", f"{GCC} -fopenacc"), ("omp", f"{GCC} -fopenmp"), ("omp", CLANG)]
)
@pytest.mark.parametrize("limit", [[], ["--max-size", "1k"]], ids=["events", "summary"])
def test_profile_has_the_transfers_that_a_device_makes(build, run, report, model, command, limit):
    region, send, compute, fetch = (line_of(MOVING, f"// {model} {n}") for n in ("region", "send", "compute", "fetch"))
    none = (0, 0, 0)
    live = run("--profile", "-o", "recording", *limit, build(MOVING, command))
    for outcome in live, report("--profile", "recording"):
        assert transfers(outcome) == {
            (region, "table"): [(1, 8000, 0), none],
            (region, "field"): [(1, 16000, 0), (1, 16000, 1)],
            (send, "table"): [(10, 80000, 10), none],
            (compute, "source"): [(10, 240000, 9), (10, 240000, 10)],
            (fetch, "field"): [none, (10, 160000, 0)],
        }, outcome.errors
        assert re.search(r"240 kB +240 kB +20 +19 +456 kB  source", outcome.errors + outcome.output)


@pytest.mark.parametrize(
    ("source", "compiler"),
    [("programs/clause_order.c", "gcc"), ("programs/clause_order.c", "g++"), ("programs/clause_order.f90", "gfortran")],
)
def test_each_kind_of_directive_gives_its_variables_their_own_names(build, run, source, compiler):
    outcome = run("--profile", build(source, f"{compiler} -g -fopenacc -fopenmp -foffload=disable"))
    rows = outcome.report["profile"]["transfers"]
    sizes = {(row["variable"], max(row["to_device"]["bytes"], row["to_host"]["bytes"])) for row in rows}
    assert sizes == {("a", 80), ("b", 160), ("c", 240)}
    assert len(rows) == 3 * 10


def test_members_of_fortran_structures_get_their_own_names(build, run):
    source = "programs/member_order.f90"
    rows = run("--profile", build(source, FORTRAN)).report["profile"]["transfers"]
    named = [row for row in rows if row["variable"] not in ("", None, "f")]  # the last is from its symbol
    for row in named:
        assert max(row["to_device"]["bytes"], row["to_host"]["bytes"]) == 8 * int(row["variable"].rpartition("n")[2])
    for number, line in enumerate((TESTS / source).read_text().splitlines(), 1):
        if "! names" in line:
            assert sum(row["location"]["line"] == number for row in named) >= int(line.split()[-1]), line


def test_warning_with_no_rebuild_names_its_variable_and_the_update(build, run, report):
    live = run("-o", "recording", build("programs/unsent_input.f90", FORTRAN))
    for outcome in live, report("recording"):
        (finding,) = outcome.findings
        assert (finding["severity"], finding["variables"]) == ("warning", ["b"])
        assert "`acc update device(b)`" in finding["hint"]


def test_no_item_gets_the_name_of_another(build, run):
    source = "programs/implicit_items.c"
    rows = run("--profile", build(source, PLAIN)).report["profile"]["transfers"]
    named = {(row["location"]["line"], row["variable"], row["to_device"]["bytes"]) for row in rows if row["variable"]}
    line = line_of(source, "adds argc")
    assert named == {(line, "a", 80), (line, "b", 160)}
    assert len(rows) == 8


def test_queued_copy_to_the_host_is_not_compared(build, run):
    rows = run("--profile", build(PORTING, PLAIN), "queued_updates").report["profile"]["transfers"]
    fetches = sorted(
        (row["to_host"]["unchanged"], row["to_host"]["not_compared"]) for row in rows if row["to_host"]["count"]
    )
    assert fetches == [(0, 1), (0, 1), (1, 0)]

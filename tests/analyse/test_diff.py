"""diff and --baseline: a finding keeps its identity, and only a new or worse one fails."""

import functools
import json
import shutil
import subprocess

import pytest
from harness import OPENACC, TESTS, gputally

OLD = """#include <openacc.h>
void *volatile a, *volatile b, *volatile c;
static void set_up(void) {
  a = acc_malloc(8);
  b = acc_malloc(8);
  c = acc_malloc(32);
}
static void first(void) { set_up(); }
int main(void) { first(); }
__attribute__((destructor)) static void lose_them(void) { a=b=c=0; }
"""


@pytest.fixture
def diff(tmp_path):
    return functools.partial(gputally, "diff", folder=tmp_path)


@pytest.fixture
def version(tmp_path):
    """Builds and runs a source in a folder of its own, which keeps `rec` and `report.json` but not the rest."""

    def make(name, source, flags="-O0", file="model.c", options=()):
        folder = tmp_path / name
        folder.mkdir()
        (folder / file).write_text(source)
        subprocess.run([*OPENACC.split(), *flags.split(), file, "-o", "app"], cwd=folder, check=True)
        outcome = gputally("run", "-o", "rec", *options, "./app", folder=folder)
        (folder / file).unlink()
        (folder / "app").unlink()
        return outcome

    return make


def changes(outcome):
    entries = outcome.report["changes"]
    return sorted(
        ("worse" if entry["worse"] else entry["change"], entry["finding"]["source"].strip()[0]) for entry in entries
    )


SAME = [("unchanged", name) for name in "abc"]
EDITS = {
    "moved lines": ("\n\n/* more */\n" + OLD, SAME),
    "reordered": (OLD.replace("a = ", "@").replace("b = ", "a = ").replace("@", "b = "), SAME),
    "reformatted": (OLD.replace("b = acc_malloc(8);", "b=acc_malloc( 8 ); // why"), SAME),
    "function renamed": (OLD.replace("set_up", "prepare"), SAME),
    "line edited": (OLD.replace("(32)", "(4 * 8)"), SAME),
    "first of two alike fixed": (OLD.replace("  a = acc_malloc(8);\n", ""), [("fixed", "a"), *SAME[1:]]),
    "one fixed, one added": (
        OLD.replace("c = acc_malloc(32)", "void *d = acc_malloc(4); (void)d"),
        [("fixed", "c"), ("new", "v"), *SAME[:2]],
    ),
    "more often": (
        OLD.replace("{ first(); }", "{ for (int i = 0; i < 2; i++) first(); }"),
        [("worse", name) for name in "abc"],
    ),
    "another caller": (OLD.replace("first", "second"), [("worse", name) for name in "abc"]),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("form", ["rec", "report.json"])
def test_edits(version, diff, edit, form):
    source, expected = EDITS[edit]
    version("old", OLD)
    version("new", source)
    outcome = diff(f"old/{form}", f"new/{form}")
    fails = any(change in ("new", "worse") for change, _ in expected)
    assert (changes(outcome), outcome.status) == (expected, 23 if fails else 0)


def test_another_optimisation_level_and_file_name(version, diff):
    version("old", OLD)
    version("new", OLD, "-O2", "renamed.c")
    assert changes(diff("old/rec", "new/report.json")) == SAME


def test_stripped_programs(version, diff):
    version("old", OLD, "-O0 -s")
    version("new", OLD.replace("static void set_up", "int more(int x) { return x * x; }\nstatic void set_up"), "-O0 -s")
    outcome = diff("old/rec", "new/rec")
    assert (outcome.status, [entry["change"] for entry in outcome.report["changes"]]) == (0, ["unchanged"] * 3)


def test_peak_time_and_markdown(version, diff, tmp_path):
    sized = OLD.replace("(32)", "(SIZE)")
    version("old", sized, "-DSIZE=32")
    version("new", sized, "-DSIZE=80")
    outcome = diff("--markdown", "d.md", "old/rec", "new/rec")
    assert (outcome.status, outcome.report["compared"]["peak_bytes"]) == (23, {"old": 48, "new": 96})
    assert "Peak memory: 96 bytes, was 48 bytes (+100.0%). Time: " in outcome.output
    assert "it is 80 bytes, up from 32 bytes" in (tmp_path / "d.md").read_text()
    assert diff("new/rec", "old/rec").status == 0


@pytest.mark.parametrize("main", ["return 0;", "first(); __builtin_trap();"])
def test_what_was_not_checked_is_not_fixed(version, diff, main):
    version("old", OLD)
    version("new", OLD.replace("{ first(); }", f"{{ {main} }}"))
    outcome = diff("old/rec", "new/rec")
    assert (outcome.status, changes(outcome)) == (24, [("unseen", name) for name in "abc"])
    assert outcome.report["unknown"] == outcome.report["changes"]


@pytest.mark.parametrize(
    "name",
    [
        "kernel_accesses.past_pool_block",
        "kernel_initialisation.fetched_wholly_unwritten",
        "cuda_mistakes.runtime_only_errors",
    ],
)
def test_a_finding_is_not_fixed_by_turning_its_check_off(diff, name):
    outcome = diff(TESTS / "recordings" / name, TESTS / "recordings/cuda_resources.pool_released")
    fixed = {entry["finding"]["kind"] for entry in outcome.report["changes"] if entry["change"] == "fixed"}
    assert (fixed - {"bad-release"}, bool(outcome.report["unknown"])) == (set(), True)


def test_a_report_whose_numbers_became_text(version, diff, tmp_path):
    version("old", WRAPPED, "-O0 -DCALLS=a(),a()")
    report = gputally("report", "old/rec", folder=tmp_path).report
    (tmp_path / "old.json").write_text(json.dumps(json.loads(json.dumps(report), parse_int=str) | {"schema": 1}))
    assert [change for change, _ in changes(diff("old.json", "old/rec"))] == ["unchanged"]


def test_a_baseline_forbids_only_new_leaks(version, tmp_path):
    assert version("old", OLD).status == 23
    options = ["--baseline", "../old/report.json", "--sarif", "r.sarif", "--junit", "r.xml"]
    same = version("same", "\n" + OLD.replace("  a = acc_malloc(8);\n", ""), options=options)
    assert (same.status, changes(same)) == (0, [("fixed", "a"), *SAME[1:]])
    assert ("0 new, 1 fixed, 2 unchanged" in same.errors, same.errors.count("[leak]")) == (True, 1)
    assert 'failures="0"' in (tmp_path / "same/r.xml").read_text()
    more = version("more", OLD.replace("{ first(); }", "{ first(); a = acc_malloc(5); }"), options=options)
    assert (more.status, more.errors.count("[leak]"), "new error: 5 bytes" in more.errors) == (23, 1, True)
    results = json.loads((tmp_path / "more/r.sarif").read_text())["runs"][0]["results"]
    assert sorted(result["baselineState"] for result in results) == ["new", *["unchanged"] * 3]


WRAPPED = """#include <openacc.h>
void *volatile kept;
void *grab(size_t bytes) {
  return acc_malloc(bytes);
}
void a(void) { kept = grab(8); }
void b(void) { kept = grab(16); }
void tidy(void) { acc_free(grab(32)); }
int main(void) { CALLS; kept = 0; }
"""


@pytest.mark.parametrize(
    ("old", "new", "status", "expected"),
    [
        ("a()", "a(),tidy()", 0, ["unchanged"]),
        ("a(),b()", "a()", 0, ["fixed", "unchanged"]),
        ("a()", "a(),b()", 23, ["new", "unchanged"]),
        ("a()", "a(),a(),tidy()", 23, ["worse"]),
    ],
)
def test_a_helper_that_becomes_a_wrapper_or_stops(version, diff, old, new, status, expected):
    version("old", WRAPPED, f"-O0 -DCALLS={old}")
    version("new", WRAPPED, f"-O0 -DCALLS={new}")
    outcome = diff("old/rec", "new/rec")
    assert (outcome.status, [change for change, _ in changes(outcome)]) == (status, expected)


def test_lambdas(version, diff):
    source = "#include <openacc.h>\nvoid *volatile a;\nvoid f() {\na = acc_malloc(8); }\nint main() { [] { f(); }(); }"
    version("old", source, "-O0 -fno-exceptions", "m.cpp")
    version("new", source.replace("{ [] {", "{ [] {}(); [] {"), "-O2 -fno-exceptions", "m.cpp")
    assert changes(diff("old/rec", "new/rec")) == [("unchanged", "a")]


def test_one_thread_cannot_leak_for_many(version, diff):
    source = """#include <openacc.h>
#include <pthread.h>
void *volatile a;
void *work(void *none) { for (int i = 0; i < COUNT; i++)
a = acc_malloc(8);
return none; }
int main(void) { pthread_t t; pthread_create(&t, 0, work, 0); pthread_join(t, 0); a = 0; }"""
    version("old", source, "-O0 -DCOUNT=1")
    version("new", source, "-O0 -DCOUNT=2")
    assert changes(diff("old/rec", "new/rec")) == [("worse", "a")]


def test_tbb(build, run, diff, tmp_path):
    program = build("programs/tbb_tasks.cpp", "g++ -g -O1 -fopenacc -foffload=disable -ltbb")
    counts = []
    for name, threads in enumerate([1, 8, 3, 8]):
        (leak,) = run("-o", f"rec{name}", program, str(threads), "2").findings
        counts.append(leak["count"])
    assert counts[0] == 1 < counts[1]
    for old, new in [(0, 1), (1, 0), (2, 3), (1, 3), (0, 2)]:
        outcome = diff(f"rec{old}", f"rec{new}")
        assert (outcome.status, [entry["change"] for entry in outcome.report["changes"]]) == (0, ["unchanged"]), (
            outcome.output
        )


def test_plugins_that_are_unloaded(build, run, diff, tmp_path):
    host = build("programs/load_plugins.c", "gcc -g -ldl")
    plugins = [
        shutil.copy(
            build("programs/plugin.c", f"{OPENACC} {level} -shared -fPIC -DLEAKED_BYTES=8"), tmp_path / f"lib{level}.so"
        )
        for level in ("-O0", "-O2")
    ]
    run("-o", "old", host, plugins[0])
    run("-o", "new", host, plugins[1])
    run("-o", "twice", host, *plugins)
    assert changes(diff("old", "new")) == [("unchanged", "k")]
    assert changes(diff("old", "twice")) == [("worse", "k")]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "is empty"),
        ('{"schema": 1,\n"findings": [', "bad.json:2: neither a recording nor"),
        ('{"schema": 2, "findings": []}', "use a newer gputally"),
        ("[]", "not a report"),
        ('{"verdict": "errors", "findings": [7]}', "finding 1 has no kind"),
    ],
)
def test_bad_input(diff, run, tmp_path, content, complaint):
    (tmp_path / "bad.json").write_text(content)
    for outcome in (diff("bad.json", "bad.json"), run("--baseline", "bad.json", "touch", "ran")):
        assert (outcome.status, complaint in outcome.errors) == (125, True)
    assert not (tmp_path / "ran").exists()

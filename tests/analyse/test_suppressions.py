import subprocess

import pytest
from harness import GPUTALLY


@pytest.fixture
def suppress(build, run, tmp_path):
    def with_rules(content, *options):
        (tmp_path / "rules").write_bytes(content if isinstance(content, bytes) else content.encode())
        return run("--suppressions", "rules", *options, build("scenarios/acc_routines.c"), "run_twice")

    return with_rules


@pytest.mark.parametrize(
    ("rule", "hides"),
    [
        ("stale-mapping", True),
        ("leak", False),
        ("*-mapping function=case_run_*", True),
        ("* function=main", False),
        ("* under=main", True),
        ("* under=elsewhere", False),
        ("* file=scenarios/acc_*.c  # a comment", True),
        ("* file=routines.c", False),
        ("* function=case_[r]un_twic?", True),
        ("* function=case_[!r]un_twice", False),
        ("* function=\\case_run_twice file=./acc_routines.c", True),
        ("* function=CASE_run_twice", False),
        ("* resource=MAPPING", True),
        ("* under=*_routine?.c", True),
        ('* module="acc_routines" resource=mapping', True),
        ("* module=acc_routines resource=stream", False),
    ],
)
def test_matching(suppress, rule, hides):
    assert suppress(rule).status == (0 if hides else 23)


def test_each_rule_counts_what_it_hid(suppress):
    outcome = suppress("leak\n\nstale-mapping\n*\n")
    counts = [(rule["line"], rule["findings"], rule["count"]) for rule in outcome.report["suppressed"]]
    assert (counts, outcome.report["verdict"]) == ([(1, 0, 0), (3, 1, 2), (4, 0, 0)], "clean")
    assert "suppressed: 1 finding by rules:3" in outcome.errors


@pytest.mark.parametrize("first", range(4))
def test_the_first_of_many_matching_rules_is_credited(suppress, first):
    matching = ["* function=case_run_twice", "* under=main", "*", "* file=acc_routines.c"]
    others = [f"* function=case_run_twice file=other{number}.c" for number in range(500)]
    outcome = suppress("\n".join(others + matching[first:] + matching[:first]))
    assert [rule["line"] for rule in outcome.report["suppressed"] if rule["findings"]] == [501]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_as_editors_save_it(suppress, encoding, newline):
    text = f"\ufeff# Zoë{newline}\tStale-Mapping\u00a0Function=\u201ccase_run_twice\u201d {newline}"
    assert suppress(text.encode(encoding)).status == 0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\nleek", "rules:2: 'leek' is not a kind"),
        ("leak fun=main", "rules:1: cannot use 'fun'"),
        ("leak function = main", "no space between"),
        ('leak function="main', "quote is not closed"),
        ("leak file=a file=b", "given twice"),
        (b"\x7fELF\0\0\0", "not a text file"),
        ("leak\n".encode("utf-16-le"), "has NUL bytes; save it as UTF-8"),
        ("leak\n".encode("utf-16") + b"leak\n", "begins as UTF-16"),
    ],
)
def test_mistake_is_named_before_anything_runs(suppress, content, message):
    outcome = suppress(content)
    assert (outcome.status, outcome.report) == (125, None)
    assert message in outcome.errors


def test_generated_rules_join_the_old_and_hide_only_their_findings(suppress, build, run, tmp_path):
    assert suppress("leak file=old.c", "--gen-suppressions", "rules").status == 23
    rules = (tmp_path / "rules").read_text()
    assert rules.startswith("leak file=old.c\n")
    assert suppress(rules, "--gen-suppressions", "rules").status == 0
    assert (tmp_path / "rules").read_text() == rules
    assert run("--suppressions", "rules", build("scenarios/acc_routines.c"), "middle_of_a_block").status == 23


def test_generated_rules_join_a_file_in_utf16(suppress, tmp_path):
    assert suppress("leak file=old.c\r\n".encode("utf-16"), "--gen-suppressions", "rules").status == 23
    rules = (tmp_path / "rules").read_text()
    assert (rules.startswith("leak file=old.c\n# "), suppress(rules).status) == (True, 0)


def test_half_a_rule_is_never_left(suppress, tmp_path):
    rules = "#" * 499 + "\n"
    suppress(rules, "-o", "kept")
    limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 1; exec "$@"', "sh"]  # 512 bytes
    command = [*limited, GPUTALLY, "report", "--fail-on=never", "--gen-suppressions", "rules", "kept"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert (done.returncode, (tmp_path / "rules").read_text()) == (125, rules)

"""The validation file and the command line."""

import subprocess

import pytest
from harness import GPUTALLY
from test_validate import CLEAN, LEAKY, commit, git
from validation import validate

GOOD = """builds:
  old: {path: ., build: touch ran}
  new: {path: .}
datasets:
  small: validation.yaml
workflows:
  gpu:
    run: ["{build}/app", "{dataset}"]
    checks: [leaks, kernels]
    histograms: [hits.csv]
    throughput: {events: 1000, repeats: 5}
    timeout: 600
"""


@pytest.mark.parametrize(
    ("old", "new", "line", "hint"),
    [
        ("workflows:", "workflow:", 6, "did you mean 'workflows'?"),
        ("checks:", "chekcs:", 9, "did you mean 'checks'?"),
        ("leaks, kernels", "leak", 9, "unknown check 'leak'; did you mean 'leaks'?"),
        ("leaks, kernels", "memcheck", 9, "here there can be: leaks, kernels, profile"),
        ("leaks, kernels", "leaks, leaks", 9, "comes twice"),
        ("hits.csv", "*.csv", 10, "begins with * in quotes"),
        ("[hits.csv]", "{files: a, significance: 95%}", 10, "chance of a false alarm"),
        ("{events: 1000, repeats: 5}", "", 11, "throughput is empty"),
        ("leaks, kernels", "throughput", 9, "a setting of its own"),
        ("leaks, kernels", "{command: x, pattern: errors}", 9, "in brackets"),
        ("leaks, kernels", "{command: x, pattern: '(\\d+)'}", 9, "write [0-9]"),
        ('"{build}/app"', "{build}/app", 8, "in quotes"),
        ('"{dataset}"', "{dataset}", 8, 'in quotes: "{dataset}"'),
        ('["{build}/app", "{dataset}"]', "{build}/app {dataset}", 8, "in quotes"),
        ("{dataset}", "{data}", 8, "{data} is none of {build}, {dataset}"),
        ('"{build}/app"', "make test", 8, "a word each"),
        ("datasets:\n  small: validation.yaml", "\n", 8, "there are no data sets"),
        ("touch ran", '"cp x {out}"', 2, "{out} has no value in a build"),
        ("    timeout", "\ttimeout", 12, "not tabs"),
        ("    timeout: 600", "    run: x", 12, "is on line 8 already"),
        ("600", "ten minutes", 12, "a time such as 10m"),
        ("600", "0", 12, "more than 0"),
        ("timeout: 600", "optional: perhaps", 12, "true or false"),
        ("timeout: 600", "builds: [nwe, ol]", 12, "unknown build 'nwe'"),
        ("timeout: 600", "compare_with: gpu", 12, "names another workflow"),
        ("timeout: 600", "compare_with: cpu", 12, "unknown workflow 'cpu'"),
        ("timeout: 600", "suppressions: validation.yaml", 12, "validation.yaml:1"),
        ("timeout: 600", "options: [--json, x]", 12, "unknown option '--json'"),
        ("timeout: 600", "options: [--api-errors, some]", 12, "--api-errors"),
        ("timeout: 600", "env: [A=1]", 12, "without dashes"),
        ("timeout: 600", "env: &a {A: *a}", 12, "contain itself"),
        ("timeout: 600", "launcher: srun --comment='a b'", 12, "write it as a list"),
        ("repeats: 5", "repeats: 1", 11, "from 2"),
        ("repeats: 5", "tolerance: 5", 11, "such as 0.05 or 5%"),
        ("[hits.csv]", "[/tmp/hits.csv]", 10, "{out}/hits.csv"),
        ("small: validation.yaml", "small: absent.bin", 5, "cannot find 'absent.bin'"),
        ("new: {path: .}", "new: {path: validation.yaml}", 3, "not a folder"),
        ("new: {path: .}", "new: {}", 3, "needs 'path', 'git' or 'build'"),
        ("new: {path: .}", "new: {merge: x}", 3, "needs 'git'"),
        ("new: {path: .}", "new: {git: main}", 3, "finds no repository"),
        (GOOD, f"```yaml\n{GOOD}```\n", 1, "remove the ``` lines"),
        (GOOD, "builds: [\u201c{build}\u201d]\n", 1, "straight quotes"),
        (GOOD, "# nothing\n", 1, "--init"),
    ],
)
def test_a_mistake_has_its_line_and_a_fix(tmp_path, old, new, line, hint):
    done = validate(tmp_path, GOOD.replace(old, new), environment={"GIT_CEILING_DIRECTORIES": str(tmp_path.parent)})
    assert (done.status, done.errors.count("\n")) == (125, 1)
    assert f"validation.yaml:{line}: " in done.errors and hint in done.errors
    assert [file.name for file in tmp_path.iterdir()] == ["validation.yaml"]


def test_an_unknown_revision(tmp_path):
    git(tmp_path, "init", "--initial-branch=trunk")
    commit(tmp_path, "")
    done = validate(tmp_path, GOOD.replace("new: {path: .}", "new: {git: main}"))
    assert ":3: the repository has no revision 'main'" in done.errors and "branches: trunk" in done.errors


def test_a_dry_run(tmp_path):
    shared = "x-usual: &usual {run: echo 1, builds: new, optional: yes}\n"
    done = validate(tmp_path, shared + GOOD + "  cpu: {<<: *usual, run: echo 2}\n", "--dry-run")
    assert (done.status, [file.name for file in tmp_path.iterdir()]) == (0, ["validation.yaml"])
    assert done.output.splitlines()[3:] == [
        "run gpu on small: leaks, kernels, histograms, throughput; in old, new",
        f"  $ '{{build}}/app' {tmp_path}/validation.yaml",
        "run cpu on small: leaks; in new; optional",
        "  $ echo 2",
        "gputally: 9 cells in 2 builds. Nothing was run.",
    ]


def test_a_file_pasted_from_a_web_page(tmp_path):
    text = "builds:\n__old:_.\nworkflows:\n__w:\n____steps:\n______-_echo a_b\n".replace("_", "\u00a0")
    assert "  $ echo a\u00a0b" in validate(tmp_path, text, "--dry-run").output


def run(folder, *arguments):
    return subprocess.run([GPUTALLY, *arguments], cwd=folder, capture_output=True, text=True)


def test_the_starting_file_works(tmp_path):
    git(tmp_path, "init")
    commit(tmp_path, "app:\n\tgcc -g -fopenacc -foffload=disable app.c -o app\n", "Makefile")
    commit(tmp_path, LEAKY)
    commit(tmp_path, CLEAN)
    assert run(tmp_path, "validate", "--init").returncode == 0
    text = (tmp_path / "validation.yaml").read_text()
    assert validate(tmp_path, text).changes == [("fixed", "leak")]
    (tmp_path / "validation.yaml").write_text("mine")
    assert run(tmp_path, "validate", "--init").returncode == 125
    assert (tmp_path / "validation.yaml").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("validate", "--init writes one"),
        ("validate v.yaml", "--output DIR"),
        ("validate -o out absent.yaml", "cannot read absent.yaml"),
        ("validate -o out --kernels v.yaml", "--kernels does not apply to validate"),
        ("validate -o out --jobs 0 v.yaml", "--jobs takes"),
        ("--dry-run true", "--dry-run applies to gputally validate only"),
    ],
)
def test_usage(tmp_path, arguments, message):
    done = run(tmp_path, *arguments.split())
    assert (done.returncode, message in done.stderr) == (125, True)

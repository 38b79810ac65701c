"""A project's options, in gputally.toml or pyproject.toml."""

import json
import os
import re
import subprocess

import pytest
from harness import GPUTALLY, ROOT, gputally
from validation import write_files

LENIENT = 'fail-on = "never"\n'


@pytest.fixture
def leak(build, tmp_path):
    """Runs a program that leaks, in a folder under the project's."""
    program = build("programs/life.c")

    def go(*options, folder="."):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        return gputally("run", *options, program, "leak", folder=tmp_path / folder)

    return go


def said(folder, *arguments):
    return subprocess.run([GPUTALLY, *arguments], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("files", "used"),
    [
        ({"gputally.toml": LENIENT}, "gputally.toml"),
        ({"pyproject.toml": f"[project]\nname = 'x'\n[tool.gputally]\n{LENIENT}"}, "pyproject.toml"),
        ({"pyproject.toml": f"[tool]\ngputally.{LENIENT}"}, "pyproject.toml"),
        ({"gputally.toml": LENIENT, "pyproject.toml": "[tool.gputally]\nnonsense = 1\n"}, "gputally.toml"),
        ({"gputally.toml": "nonsense = 1\n", "a/pyproject.toml": f"[tool.gputally]\n{LENIENT}"}, "a/pyproject.toml"),
        ({"gputally.toml": LENIENT, "a/pyproject.toml": "[project]\ndependencies = ['gputally']\n"}, "gputally.toml"),
        ({"gputally.toml": LENIENT, "a/pyproject.toml": "dependencies = ['gputally'"}, "gputally.toml"),
    ],
    ids=["own", "python", "dotted", "own first", "nearest", "no table", "broken for others"],
)
def test_the_nearest_file_is_used_and_named(leak, tmp_path, files, used):
    write_files(tmp_path, files)
    outcome = leak("--log", "run.log", folder="a/b")
    assert (outcome.status, outcome.kinds, outcome.report["config"]) == (0, ["leak"], str(tmp_path / used))
    assert f"options from: {tmp_path / used}\n" in outcome.errors
    assert f"takes options from {tmp_path / used}\n" in (tmp_path / "a/b/run.log").read_text()


def test_with_no_file_none_is_named(leak):
    outcome = leak()
    assert (outcome.status, outcome.report["config"], "options from" in outcome.errors) == (23, None, False)


@pytest.mark.parametrize("options", ["--fail-on error", "--no-fail-on", "--no-config", "--config other.toml"])
def test_the_command_line_wins(leak, tmp_path, options):
    write_files(tmp_path, {"gputally.toml": LENIENT, "other.toml": ""})
    assert leak(*options.split()).status == 23


def test_a_switch_can_be_turned_off(leak, tmp_path):
    write_files(tmp_path, {"gputally.toml": 'quiet = true\nkernel-filter = "a*"\nprofile = false\n'})
    outcome = leak()
    assert (outcome.errors, outcome.report["checked"]["checked_launches"], outcome.report["profile"]) == ("", 0, None)
    outcome = leak("--no-quiet", "--no-kernels")
    assert ("[leak]" in outcome.errors, outcome.report["checked"]["checked_launches"]) == (True, None)


def test_paths_count_from_the_file_and_lists_are_replaced(leak, tmp_path):
    text = 'suppressions = ["a.supp", "rules/b.supp"]\nsarif = "out.sarif"\nfail-on = ["error", "growth"]\n'
    write_files(tmp_path, {"gputally.toml": text, "a.supp": "setup\n", "rules/b.supp": "leak\n"})
    assert leak("--fail-on", "error", folder="build").status == 0
    assert json.loads((tmp_path / "out.sarif").read_text())["runs"][0]["results"] == []
    assert leak("--suppressions", "../a.supp", folder="build").status == 23


def test_each_command_takes_the_keys_that_suit_it(leak, tmp_path):
    write_files(tmp_path, {"gputally.toml": f'{LENIENT}max-size = "1G"\ntimeout = 5\nmarkdown = "run.md"\n'})
    leak("-o", "kept")
    (tmp_path / "run.md").unlink()
    assert said(tmp_path, "diff", "kept", "kept").returncode == 0
    assert not (tmp_path / "run.md").exists()
    assert said(tmp_path, "report", "kept").returncode == 0
    assert "[leak]" in (tmp_path / "run.md").read_text()


@pytest.mark.parametrize("arguments", ["--help", "--version", "explain leak", "flags gcc", "run --help"])
def test_a_broken_file_does_not_stop_what_needs_none(tmp_path, arguments):
    write_files(tmp_path, {"gputally.toml": "["})
    assert said(tmp_path, *arguments.split()).returncode == 0


@pytest.mark.parametrize(
    ("encoding", "line_end"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r"), ("utf-8", "\n")]
)
def test_a_file_as_editors_save_it(leak, tmp_path, encoding, line_end):
    (tmp_path / "gputally.toml").write_bytes(f"# für alle{line_end}{LENIENT.strip()}".encode(encoding))
    assert leak().status == 0


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("kernel = true", 2, "unknown key 'kernel'; did you mean 'kernels'?"),
        ('fail_on = "error"', 2, "did you mean 'fail-on'?"),
        ("--kernels = true", 2, "did you mean 'kernels'?"),
        ("frobnicate = 1", 2, "unknown key 'frobnicate'"),
        ("[tool.gputally]\nkernels = true", 2, "options go at the top of gputally.toml"),
        ('program = "./app"', 2, "cannot name a program"),
        ('kernels = "true"', 2, "takes true or false"),
        ("driver = 11.4", 2, "takes text in quotes"),
        ('format = ["gcc"]', 2, "not a list"),
        ('format = "gc"', 2, "did you mean gcc?"),
        ('fail-on = ["error", "leek"]', 2, "did you mean leak?"),
        ("fail-on = []", 2, "is empty"),
        ('wrapper = [\n"a",\n true]', 4, "takes text in quotes"),
        ('wrapper = "a\\u0000b"', 2, "takes text in quotes"),
        ("timeout = 0", 2, "--timeout takes whole seconds"),
        ('suppressions = "gone.supp"', 2, "gone.supp: No such file"),
        ('suppressions = "/dev/null"', 2, "not a plain file"),
        ("format = gcc", 2, "this is not TOML: a value is text in straight quotes"),
        pytest.param("wrapper = " + "[" * 100_000, 2, "too many brackets", id="deep"),
        ("kernels", 2, "this is not TOML"),
        ("quiet = true\nquiet = false", "[23]", "this is not TOML"),
    ],
)
def test_a_mistake_names_its_line(tmp_path, text, line, message):
    write_files(tmp_path, {"gputally.toml": f"# ours\n{text}\n"})
    done = said(tmp_path, "touch", "ran")
    assert (done.returncode, (tmp_path / "ran").exists()) == (125, False)
    assert re.search(f"gputally.toml:{line}: .*{re.escape(message)}", done.stderr), done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--config gone.toml", "cannot read gone.toml"),
        ("--config a/pyproject.toml", "has no [tool.gputally] table"),
        ("--config b/pyproject.toml", "pyproject.toml:2: this is not TOML"),
        ("--config a/pyproject.toml --no-config", "contradict"),
        ("--kernels --no-kernels", "contradict"),
    ],
)
def test_a_mistake_in_choosing_the_file(tmp_path, arguments, message):
    write_files(tmp_path, {"a/pyproject.toml": "", "b/pyproject.toml": "[tool.gputally]\nkernels\n"})
    done = said(tmp_path, *arguments.split(), "true")
    assert (done.returncode, message in done.stderr) == (125, True), done.stderr


@pytest.mark.parametrize(
    "key", ["output", "log", "gen-suppressions", "force", "debuginfod", "show-arguments", "storage", "config"]
)
def test_a_file_cannot_overwrite_fetch_or_reveal(tmp_path, key):
    write_files(tmp_path, {"gputally.toml": f'{key} = "x"\n'})
    done = said(tmp_path, "true")
    assert (done.returncode, f"give --{key} on the command line" in done.stderr) == (125, True)


@pytest.mark.parametrize("name", ["../mine.json", "link.json", "up/new.json", ".git/new.json", "conftest.py", "-"])
def test_a_report_stays_inside_the_project(run, tmp_path, name):
    run("true")
    earlier = (tmp_path / "report.json").rename(tmp_path / "mine.json").read_text()
    write_files(tmp_path, {"project/gputally.toml": f'json = "{name}"\n', "project/.git/HEAD": ""})
    (tmp_path / "project/link.json").symlink_to("../mine.json")
    (tmp_path / "project/up").symlink_to("..")
    done = said(tmp_path / "project", "false")
    assert (done.returncode, "must name a .json file under" in done.stderr) == (125, True), done.stderr
    assert (tmp_path / "mine.json").read_text() == earlier


def test_force_does_not_speak_for_the_file(tmp_path):
    write_files(tmp_path, {"gputally.toml": 'markdown = "notes.md"\n', "notes.md": "mine"})
    assert said(tmp_path, "--force", "true").returncode == 125
    assert (tmp_path / "notes.md").read_text() == "mine"


def test_another_users_file_in_a_common_folder_is_passed_over(leak, tmp_path):
    """Only root can give a file away. For anyone else, this shows that their own file there counts."""
    write_files(tmp_path, {"gputally.toml": LENIENT})
    tmp_path.chmod(0o1777)
    assert leak(folder="mine").status == 0
    if os.geteuid() == 0:
        os.chown(tmp_path / "gputally.toml", 12345, 12345)
        assert leak(folder="mine").status == 23


def test_a_validation_takes_no_options_from_the_file(build, tmp_path):
    """Otherwise a pull request could hide its own findings."""
    plan = {
        "builds": {"pr": {"path": "tree"}},
        "workflows": {"life": {"run": f"{build('programs/life.c')} leak", "checks": ["leaks"]}},
    }
    files = {"tree/gputally.toml": 'suppressions = "all.supp"\n', "tree/all.supp": "*\n", "gputally.toml": "["}
    write_files(tmp_path, files | {"plan.yaml": json.dumps(plan)})
    done = said(tmp_path, "validate", "--output", "results", "plan.yaml")
    assert done.returncode == 23, done.stdout + done.stderr


def test_the_manual_lists_the_keys_that_exist():
    table = (ROOT / "src/cli/options.def").read_text()
    keys = {name.lower().replace("_", "-") for name in re.findall(r"^KEY\((\w+)", table, re.M)}
    page = (ROOT / "docs/configuration.md").read_text()
    assert set(re.findall("`(.*?)`", " ".join(re.findall(r"^\| (`[a-z].*?) \|", page, re.M)))) == keys

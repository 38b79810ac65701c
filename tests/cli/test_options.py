"""The table of options against all that repeats it, and the answers to the options of NVIDIA's tools."""

import re
import subprocess

import pytest
from harness import GPUTALLY, ROOT


def said(*arguments, folder=None):
    return subprocess.run([GPUTALLY, *arguments], cwd=folder, capture_output=True, text=True)


def documented_foreign_options():
    """Each row of the page's tables: the tools, their options, and ours."""
    page = (ROOT / "docs/coming-from-nvidia-tools.md").read_text()
    for tools, table in re.findall(r"^## (compute-sanitizer and cuda-memcheck|nvprof)\n([^#]*)", page, re.M):
        for theirs, ours in re.findall(r"^\| (`.*?) \| (.*?) \|", table, re.M):
            yield tools.split(" and "), re.findall("`(.*?)`", theirs), ours


@pytest.fixture(scope="module")
def options():
    found = set(re.findall(r"^  (?:-\w, )?(--[a-z-]+)", said("help", "options").stdout, re.M))
    assert {"--output", "--kernels", "--version"} <= found
    return found


def test_manual_page_has_the_options_that_exist(options):
    page = (ROOT / "packaging/gputally.1.in").read_text().replace("\\-", "-")
    assert set(re.findall(r"^\.TP\n.*?(--[a-z-]+)", page, re.M)) == options


def test_usage_page_has_the_options_that_exist(options):
    first_cells = re.findall(r"^\| (`-.*?) \| ", (ROOT / "docs/usage.md").read_text(), re.M)
    assert set(re.findall("--[a-z-]+", " ".join(first_cells))) == options


def test_version_is_that_of_the_python_package():
    (version,) = re.findall('^version = "(.*)"', (ROOT / "python/pyproject.toml").read_text(), re.M)
    for arguments in (["--version"], ["doctor", "--version"]):
        done = said(*arguments)
        assert (done.returncode, done.stdout) == (0, f"gputally {version}\n")


def test_help_that_cannot_be_written_fails():
    with open("/dev/full", "w") as full:
        assert subprocess.run([GPUTALLY, "--help"], stdout=full, stderr=subprocess.DEVNULL).returncode == 125


def test_page_has_the_foreign_options_that_are_known():
    table = re.sub(r'"\s*\n\s*"', "", (ROOT / "src/cli/foreign_options.def").read_text())
    known = {glob for globs in re.findall(r'^FOREIGN\(.*?, "(.*?)"', table, re.M) for glob in globs.split()}
    assert {option.replace(" ", "=") for _, theirs, _ in documented_foreign_options() for option in theirs} == known


def test_foreign_options_get_the_documented_answer(tmp_path):
    for tools, theirs, ours in documented_foreign_options():
        advice = {"None": "gputally has no equivalent", "Leave it out": "leave it out"}.get(ours, f"use {ours[1:-1]}")
        for option in theirs:
            words = option.replace("*", "x").split()
            for arguments in (words, ["=".join(words)]):
                done = said(*arguments, "touch", "ran", folder=tmp_path)
                assert done.returncode == 125, option
                assert re.search(f"({'|'.join(tools)})[^;]*; {re.escape(advice)}:", done.stderr), done.stderr
    assert not list(tmp_path.iterdir())


def test_advice_names_options_that_exist(options):
    table = re.sub(r'"\s*\n\s*"', "", (ROOT / "src/cli/foreign_options.def").read_text())
    advice = " ".join(re.findall(r'(?:USE|NEEDLESS|LACKING)\((".*)', table))
    assert {"--kernels"} <= set(re.findall("--[a-z-]+", advice)) <= options


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("report --kernels kept", "--kernels applies to gputally run only, not to report"),
        ("--storage . true", "--storage applies to gputally doctor only, not to run"),
        ("diff --html x.html a b", "gputally report --baseline OLD NEW"),
        ("--kernels=yes true", "--kernels takes no value"),
    ],
)
def test_misplaced_option_is_explained(tmp_path, arguments, message):
    done = said(*arguments.split(), folder=tmp_path)
    assert (done.returncode, done.stdout) == (125, "")
    assert message in done.stderr


def test_report_accepts_the_default_for_api_errors(build, run, report):
    run("-o", "kept", build("programs/life.c"), "leak")
    assert report("--api-errors", "driver", "kept").kinds == ["leak"]


@pytest.mark.parametrize("arguments", ["report --api-errors all kept", "validate --api-errors driver a.yaml"])
def test_no_other_use_of_api_errors_is_harmless(tmp_path, arguments):
    done = said(*arguments.split(), folder=tmp_path)
    assert done.returncode == 125 and "--api-errors" in done.stderr

"""Reports get published, so they hold no arguments, environment values or credentials."""

import os
import shutil
import subprocess
import sys

import pytest
from harness import OPENACC

FILES = ["--html", "p.html", "--markdown", "p.md", "--sarif", "p.sarif", "--junit", "p.xml", "--trace", "p.trace"]


@pytest.fixture
def app(build, tmp_path):
    shutil.copy(build("programs/one_mapping.c"), tmp_path / "app")


def published(folder, outcome):
    files = [*folder.glob("p.*"), folder / "report.json"]
    assert len(files) == 6
    return "".join(file.read_text() for file in files) + outcome.output + outcome.errors


@pytest.mark.parametrize("way", ["good", "fails", "killed", "stale"])
def test_arguments_appear_only_on_request(app, run, report, tmp_path, way):
    command = ["sh", "-c", f"./app {way} --token=PRIVATE https://me:SECRET@example.org/f?key=SECRET; exit $?"]
    assert "PRIVATE" not in published(tmp_path, run("-o", "rec", *FILES, *command, environment={"KEY": "PRIVATE"}))
    assert "PRIVATE" not in published(tmp_path, report(*FILES, "rec"))
    shown = published(tmp_path, report("--show-arguments", *FILES, "rec"))
    assert f"./app {way} --token=PRIVATE https://example.org/f" in shown
    assert "SECRET" not in shown


NAMES = [
    (["train.py", "--token", "x"], "train.py"),
    (["-u", "-X", "dev", "-Wignore", "train.py", "x"], "train.py"),
    (["my script.py", "x"], "my script.py"),
    (["-m", "train", "x"], "-m train"),
    (["-umtrain", "x"], "-m train"),
    (["-c", "token = 1", "x"], "-c"),
    (["-", "x"], ""),
]


@pytest.mark.parametrize(("arguments", "name"), NAMES)
def test_an_interpreters_script_is_named(run, tmp_path, arguments, name):
    for script in ("train.py", "my script.py"):
        (tmp_path / script).touch()
    outcome = run(sys.executable, *arguments, stdin=subprocess.DEVNULL)
    assert [process["command"] for process in outcome.report["processes"]] == [f"{sys.executable} {name}".strip()]


def test_a_program_with_a_space_is_named_whole(app, run, tmp_path):
    os.rename(tmp_path / "app", tmp_path / "my app")
    assert run("./my app", "good", "x").report["processes"][0]["command"] == "./my app"


URLS = {
    "https://me:SECRET@example.org/f": "https://example.org/f",
    "https://SECRET@example.org:8080/f?sig=SECRET#SECRET": "https://example.org:8080/f",
    "s3://me:SE/C?R@ET@bucket/f": "s3://bucket/f",
    "https://proxy.example/https://me:SECRET@example.org/f?SECRET": "https://proxy.example/https://example.org/f",
    "(see https://example.org/f?SECRET), then": "(see https://example.org/f), then",
    "https://example.org:443/pkg@1.2/f": "https://example.org:443/pkg@1.2/f",
}


def test_urls_in_source_lines_lose_their_secrets(run, tmp_path):
    lines = [f'  acc_malloc({size}); puts("{url}");' for size, url in enumerate(URLS, 1)]
    source = ["#include <openacc.h>", "#include <stdio.h>", "int main(void) {", "  fclose(stdout);", *lines, "}"]
    (tmp_path / "urls.c").write_text("\n".join(source))
    subprocess.run([*OPENACC.split(), "urls.c", "-o", "urls"], cwd=tmp_path, check=True)
    outcome = run(*FILES, "./urls")
    assert "SECRET" not in published(tmp_path, outcome)
    shown = {finding["bytes"]: finding["source"].split('"')[1] for finding in outcome.findings}
    assert shown == dict(enumerate(URLS.values(), 1))

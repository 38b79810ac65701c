"""Runs the steps of the GitHub action and the GitLab template, as their runners would.

The source that they build is a stand-in, which installs the gputally under test without compiling it again.
"""

import functools
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import GPUTALLY, ROOT
from validation import write_files

BUILT = Path(GPUTALLY).parent.parent
STAND_IN_BUILD = """\
cmake_minimum_required(VERSION 3.18)
project(gputally NONE)
message(WARNING "building {version}")
install(DIRECTORY "{built}/bin" "{built}/lib" DESTINATION . USE_SOURCE_PERMISSIONS)
"""
# It stands in for the kernel checker, which needs a GPU to put anything into the cache.
FILLS_CACHE = 'cd "${CUPY_CACHE_DIR%/*}" && ls && touch kernel.bin'
SHELL_SYNTAX = "$(touch hacked) `touch hacked` ; touch hacked * $HOME"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository with the tags v1 and v2, of which the second is checked out."""
    folder = tmp_path_factory.mktemp("gputally source")
    shutil.copytree(ROOT / "packaging/ci", folder / "packaging/ci")
    write_files(folder, dict.fromkeys(["scripts/setup.sh", "docs/a", "include/a", "src/a"], ""))
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for version in ("v1", "v2"):
        (folder / "CMakeLists.txt").write_text(STAND_IN_BUILD.format(version=version, built=BUILT))
        for words in (["init"], ["add", "."], ["commit", "-m", version], ["tag", version]):
            subprocess.run([*git, *words], check=True, capture_output=True)
    return folder


@functools.cache
def read_yaml(path):
    """Through the system's Python, for which setup.sh installs PyYAML. The one that runs the tests may lack it."""
    code = "import json, sys, yaml; json.dump(yaml.safe_load(sys.stdin), sys.stdout)"
    return json.loads(subprocess.check_output(["/usr/bin/python3", "-c", code], input=(ROOT / path).read_bytes()))


def run_script(script, folder, environment):
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script]
    return subprocess.run(
        command, cwd=folder, env=os.environ | environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


class GitHubJob:
    """One job that uses the action. `caches` lasts from job to job, and has a folder for each key."""

    def __init__(self, folder, source, number, /, **inputs):
        self.action = read_yaml("action.yml")
        self.caches, self.workspace, self.temp = folder / "caches", folder / "work space", folder / "runner temp"
        shutil.rmtree(self.temp, ignore_errors=True)
        for each in (self.caches, self.workspace, self.temp):
            each.mkdir(exist_ok=True)
        self.source, self.status, self.log, self.uploaded = source, 0, "", None
        self.values = {f"inputs.{name}": about.get("default") for name, about in self.action["inputs"].items()}
        self.values |= {f"inputs.{name.replace('_', '-')}": value for name, value in inputs.items()}
        self.values |= {"runner.temp": self.temp, "github.job": "job", "github.run_id": number}
        self.values["github.run_attempt"] = 1
        for step in self.action["runs"]["steps"]:
            if self.is_due(step.get("if", "")):
                outputs = self.run_step(step) if "run" in step else self.use_action(step)
                self.values |= {f"steps.{step.get('id')}.outputs.{name}": value for name, value in outputs.items()}

    def expand(self, text):
        return re.sub(r"\$\{\{ (\S+) }}", lambda found: str(self.values[found[1]]), text)

    def is_due(self, condition):
        tests = re.findall(r"(\S+) ([=!])= '(.*?)'", condition)
        holds = all((self.values.get(name) == value) == (sign == "=") for name, sign, value in tests)
        return holds and (not self.status or "!cancelled()" in condition)

    def run_step(self, step):
        assert "${{" not in step["run"], "an expression in a script would be taken for code"
        files = {f"GITHUB_{name}": self.temp / name for name in ("OUTPUT", "PATH", "STEP_SUMMARY")}
        files["GITHUB_OUTPUT"].write_text("")
        environment = files | {"RUNNER_TEMP": self.temp, "GITHUB_ACTION_PATH": self.source}
        environment |= {name: self.expand(value) for name, value in step.get("env", {}).items()}
        done = run_script(step["run"], self.workspace / self.expand(step.get("working-directory", ".")), environment)
        self.status = self.status or done.returncode
        self.log += done.stdout
        return dict(line.split("=", 1) for line in files["GITHUB_OUTPUT"].read_text().splitlines())

    def use_action(self, step):
        given = {name: self.expand(value) for name, value in step["with"].items()}
        if "upload-sarif" in step["uses"]:
            self.uploaded = json.loads(Path(given["sarif_file"]).read_text())
        elif "cache/save" in step["uses"]:
            shutil.copytree(given["path"], self.caches / given["key"])
        else:
            start = given.get("restore-keys", given["key"])
            found = sorted(self.caches.glob(f"{start}*"))
            if found:
                shutil.copytree(found[-1], given["path"])
            return {"cache-hit": str((self.caches / given["key"]).exists()).lower(), "cache-primary-key": given["key"]}
        return {}


def gitlab_job(folder, **variables):
    job = read_yaml("packaging/ci/gitlab.yml")[".gputally"]
    environment = {f"GPUTALLY_{name.upper()}": value for name, value in variables.items()}
    return job, run_script("\n".join(job["script"]), folder, environment | {"CI_PROJECT_DIR": folder})


def test_the_action_fails_on_a_finding_and_publishes_it(build, source, tmp_path):
    job = GitHubJob(tmp_path, source, 1, command=f"'{build('programs/life.c')}' leak")
    assert (job.status, job.expand(job.action["outputs"]["status"]["value"])) == (23, "23"), job.log
    assert "building v2" in job.log
    assert re.search(r"^::error title=gputally leak,file=.*life\.c,line=", job.log, re.M)
    assert (job.temp / "STEP_SUMMARY").read_text().startswith("### gputally: 1 error")
    assert [result["ruleId"] for result in job.uploaded["runs"][0]["results"]] == ["leak"]
    assert Path((job.temp / "PATH").read_text().strip(), "gputally").exists()


def test_the_action_keeps_its_caches_after_a_failure_too(source, tmp_path):
    inputs = {"command": f"sh -c '{FILLS_CACHE}'", "options": "--kernels", "source": source, "upload_sarif": "false"}
    first = GitHubJob(tmp_path, source, 1, version="v1", **inputs)
    assert (first.status, "building v1" in first.log, "kernel.bin" in first.log) == (24, True, False), first.log
    second = GitHubJob(tmp_path, source, 2, version="v1", **inputs)
    assert ("building" in second.log, "kernel.bin" in second.log, second.uploaded) == (False, True, None)
    assert "building v2" in GitHubJob(tmp_path, source, 3, version="v2", **inputs).log


def test_the_actions_inputs_are_text(source, tmp_path):
    options = "--allow-unchecked\n--wrapper '$(touch hacked)'"
    job = GitHubJob(tmp_path, source, 1, command=f"echo {SHELL_SYNTAX} 'a  b'", options=options)
    assert (job.status, f"{SHELL_SYNTAX} a  b\n" in job.log) == (0, True), job.log
    job = GitHubJob(tmp_path, source, 2, command="true", source=source, version="--upload-pack=touch hacked")
    assert job.status != 0
    assert not [*tmp_path.rglob("hacked"), *source.rglob("hacked")]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"command": " "}, "there is no command"),
        ({"command": "echo it's"}, "a quote that is not closed"),
        ({"command": "true", "version": "v1"}, "a version needs a source"),
    ],
)
def test_the_action_explains_bad_input(source, tmp_path, inputs, message):
    job = GitHubJob(tmp_path, source, 1, **inputs)
    assert (job.status, message in job.log, job.uploaded) == (125, True, None), job.log


def test_the_template_fails_on_a_finding_and_publishes_it(build, source, tmp_path):
    job, done = gitlab_job(tmp_path, source=source, version="v1", command=f"'{build('programs/life.c')}' leak")
    assert (done.returncode, "building v1" in done.stdout) == (23, True), done.stdout
    assert "warning: " not in done.stdout
    assert "<failure" in (tmp_path / job["artifacts"]["reports"]["junit"]).read_text()
    (results,) = job["artifacts"]["paths"]
    assert sorted(os.listdir(tmp_path / results)) == ["gputally.sarif", "gputally.xml", "summary.md"]


def test_the_template_keeps_its_caches_and_takes_text(source, tmp_path):
    variables = {"source": source, "version": "v2", "options": "--kernels --allow-unchecked"}
    variables["command"] = f"sh -c '{FILLS_CACHE}; echo \"$@\"' sh {SHELL_SYNTAX}"
    (tmp_path / "first").mkdir()
    job, done = gitlab_job(tmp_path / "first", **variables)
    assert (done.returncode, SHELL_SYNTAX in done.stdout) == (0, True), done.stdout
    for path in job["cache"]["paths"]:
        shutil.copytree(tmp_path / "first" / path, tmp_path / "second" / path)
    (tmp_path / "second/.gputally/kernels/gputally").chmod(0o777)  # as a runner with no umask restores it
    _, done = gitlab_job(tmp_path / "second", **variables)
    assert ("building" in done.stdout, "kernel.bin" in done.stdout) == (False, True), done.stdout
    assert not list(tmp_path.rglob("hacked"))


def test_the_template_names_a_missing_variable(source, tmp_path):
    _, done = gitlab_job(tmp_path, source=source, command="true")
    assert (done.returncode, "GPUTALLY_VERSION: set it to" in done.stdout) == (1, True)

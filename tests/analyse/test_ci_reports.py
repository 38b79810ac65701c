"""SARIF, JUnit and Markdown, as their readers see them."""

import json
import os
import re
import shutil
import subprocess
import sys
from urllib.parse import unquote_to_bytes

import pytest
from harness import GPUTALLY, OPENACC, ROOT, gputally
from stand_ins import WHEELS

sys.path.append(str(WHEELS))

SOURCE = b"""#include <openacc.h>
int main(void) {
  acc_malloc(8); /* <b>bold</b> ``` @someone [link](1) ]]> & \033[2J \xff \xef\xbf\xbf */
  void *block = acc_malloc(16);
  acc_malloc(32);
  acc_memcpy_to_device(block, (char[20]){0}, 20);
  acc_free(block);
}
"""
NAME = os.fsdecode(b'my src/a<&"[x]`\xff.c')
FILES = ("--sarif", "r.sarif", "--junit", "r.xml", "--markdown", "r.md")


def check_out(folder, source=SOURCE, flags="-O0"):
    """Builds it in a repository, and gives the folder that has the program."""
    for name in (".git", "my src", "build"):
        (folder / name).mkdir(parents=True)
    (folder / NAME).write_bytes(source)
    subprocess.run([*OPENACC.split(), flags, "-w", f"../{NAME}", "-o", "app"], cwd=folder / "build", check=True)
    return folder / "build"


def write_reports(folder, *command):
    gputally("run", *FILES, *(command or ["./app"]), folder=folder)
    return json.loads((folder / "r.sarif").read_text())["runs"][0]


@pytest.fixture
def folder(tmp_path):
    return check_out(tmp_path / "one")


def test_sarif(folder):
    run = write_reports(folder)
    assert run["invocations"][0]["executionSuccessful"]
    assert {result["ruleId"] for result in run["results"]} <= {rule["id"] for rule in run["tool"]["driver"]["rules"]}
    places = {}
    for result in run["results"]:
        place = result["locations"][0]["physicalLocation"]
        assert unquote_to_bytes(place["artifactLocation"]["uri"]) == os.fsencode(NAME)
        assert re.fullmatch(r"[\w/.%]+", place["artifactLocation"]["uri"])
        places[place["region"]["startLine"]] = (result["ruleId"], len(result["relatedLocations"]))
    assert places == {3: ("leak", 0), 5: ("leak", 0), 6: ("out-of-bounds", 1)}


def test_fingerprints_survive_moved_lines_and_another_checkout(folder, tmp_path):
    def by_size(run):
        return {
            result["properties"]["bytes"]: result["partialFingerprints"]["gputally/v1"] for result in run["results"]
        }

    before = by_size(write_reports(folder))
    assert len(set(before.values())) == 3
    assert by_size(write_reports(check_out(tmp_path / "two", b"\n\n\n" + SOURCE, "-O1"))) == before
    renamed = SOURCE.replace(b"int main", b"void work") + b"int main(void) { work(); }"
    assert not set(by_size(write_reports(check_out(tmp_path / "three", renamed))).values()) & set(before.values())


def read_junit(folder):
    (suite,) = pytest.importorskip("junitparser").JUnitXml.fromfile(str(folder / "r.xml"))
    return suite


def test_junit(folder):
    write_reports(folder)
    suite = read_junit(folder)
    failed = [case for case in suite if not case.is_passed and not case.is_skipped]
    assert (suite.failures, suite.errors, len(failed), suite.tests) == (3, 0, 3, len(list(suite)))
    (case,) = [case for case in failed if ":3 in main" in case.name]
    assert case.name == 'leak of device-memory at my src/a<&"[x]`\\xff.c:3 in main'
    assert "<b>bold</b> ``` @someone [link](1) ]]> & \\x1b[2J \\xff \\xef\\xbf\\xbf" in case.result[0].text
    write_reports(folder, "--fail-on", "out-of-bounds", "./app")
    assert read_junit(folder).failures == 1


def test_markdown(folder):
    write_reports(folder)
    tokens = pytest.importorskip("markdown_it").MarkdownIt().parse((folder / "r.md").read_text())
    assert [token.content for token in tokens if token.type == "inline"] == ["gputally: 3 errors"]
    assert sum("<b>bold</b> ``` @someone" in token.content for token in tokens if token.type == "fence") == 1


def test_markdown_fits_a_comment(tmp_path):
    folder = check_out(tmp_path, b"#include <openacc.h>\nint main(void) {\n" + b"acc_malloc(8);\n" * 2000 + b"}")
    write_reports(folder)
    text = (folder / "r.md").read_text()
    assert len(text) < 65536
    assert text.count("[leak]") + int(re.search(r"And ([\d,]+) more", text)[1].replace(",", "")) == 2000


def test_a_run_that_checked_nothing_passes_in_none_of_them(tmp_path):
    assert not write_reports(tmp_path, "true")["invocations"][0]["executionSuccessful"]
    assert read_junit(tmp_path).errors == 1
    assert (tmp_path / "r.md").read_text().startswith("### gputally: not checked")


def test_findings_without_a_stack(tmp_path):
    (tmp_path / "cufile.log").write_text("ERROR cufio:1 unable to load, symbol cuStreamWaitValue32_v2\n")
    gputally("doctor", *FILES, "cufile.log", folder=tmp_path)
    (result,) = json.loads((tmp_path / "r.sarif").read_text())["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "cufile.log"
    assert read_junit(tmp_path).failures == 1


def test_two_reports_to_one_file_are_refused(run):
    outcome = run("--sarif", "-", "--junit", "-", "true")
    assert (outcome.status, "cannot both be written" in outcome.errors) == (125, True)


def test_the_documented_ctest_set_up(tmp_path):
    lines = re.search(r"```cmake\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.S)[1]
    (tmp_path / "app.c").write_bytes(SOURCE)
    project = "cmake_minimum_required(VERSION 3.18)\nproject(app C)\nenable_testing()\nadd_executable(app app.c)\n"
    (tmp_path / "CMakeLists.txt").write_text(project + lines)
    prefix = tmp_path / "prefix"
    for folder in ("bin", "share/cmake/gputally"):
        (prefix / folder).mkdir(parents=True)
    (prefix / "bin/gputally").symlink_to(GPUTALLY)
    shutil.copy(ROOT / "packaging/gputally-config.cmake", prefix / "share/cmake/gputally")
    configure = ["cmake", ".", f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_C_FLAGS=-w -fopenacc -foffload=disable"]
    for command in (configure, ["cmake", "--build", "."]):
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    done = subprocess.run(["ctest", "--output-on-failure"], cwd=tmp_path, capture_output=True, errors="replace")
    assert (done.returncode != 0, done.stdout.count("[leak]")) == (True, 2)

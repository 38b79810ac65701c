"""--format gcc and github, read as an editor and GitHub's runner read them; and the counts under a baseline."""

import re
import subprocess
from urllib.parse import unquote

import pytest
from harness import OPENACC, gputally
from validation import write_files

PROGRAM = """\
#include <stdlib.h>
static void step(void) {
  double *v = calloc(100, sizeof *v);
  #pragma acc enter data copyin(v[0:100]) // 100%0A ::error::x ##[error]y
  free(v);
}
int main(void) {
  step();
}
"""
AWKWARD_NAME = "a,b:c%0A::d ##[error]e\n::error::f.c"
DIAGNOSTIC = re.compile(r"(.+):(\d+):(\d+): (error|warning|note): (.*)")


def make_program(folder, name="model.c", command=OPENACC):
    write_files(folder, {name: PROGRAM})
    subprocess.run([*command.split(), "-O0", name, "-o", "model"], cwd=folder, check=True)
    return "./model"


def workflow_commands(text):
    """The commands that the runner would obey: each one's name, properties and message."""
    found, awaited = [], None
    for line in text.splitlines():
        command = re.fullmatch(r"\s*::([^ :]+) ?(.*?)::(.*)", line)
        if awaited:
            awaited = None if command and command[1] == awaited else awaited
        elif command and command[1] == "stop-commands":
            awaited = command[3]
        elif command:
            properties = dict(each.split("=", 1) for each in command[2].split(","))
            found.append((command[1], {key: unquote(value) for key, value in properties.items()}, unquote(command[3])))
        else:
            assert "##[" not in line
    assert not awaited
    return found


def test_gcc_has_a_line_for_the_finding_and_notes_under_it(run, report, tmp_path):
    outcome = run("--format", "gcc", "-o", "kept", make_program(tmp_path))
    *lines, summary = [line for line in outcome.errors.splitlines() if not line.startswith("gputally: note: ")]
    (finding,) = outcome.findings
    assert lines[0] == f"model.c:4:3: error: {finding['message']} [stale-mapping]"
    notes = [DIAGNOSTIC.fullmatch(line).groups() for line in lines[1:]]
    assert [(line, severity) for _, line, _, severity, _ in notes] == [("8", "note"), ("5", "note"), ("4", "note")]
    assert notes[-1][-1] == f"help: {finding['hint']}"
    assert (outcome.status, summary.startswith("gputally: 1 error")) == (23, True)
    assert report("--format=gcc", "kept").output == outcome.errors


def test_gcc_with_no_debug_information(run, tmp_path):
    errors = run("--format", "gcc", make_program(tmp_path, command=f"{OPENACC} -g0")).errors
    assert re.match(r"gputally: error: .* \[stale-mapping\]\ngputally: note: build with -g .* model\+0x", errors)


def test_gcc_keeps_a_name_on_one_line(run, tmp_path):
    errors = run("--format", "gcc", make_program(tmp_path, AWKWARD_NAME)).errors
    assert all(DIAGNOSTIC.fullmatch(line) or line.startswith("gputally: ") for line in errors.splitlines())
    assert "f.c:4:3: error: " in errors


def test_github_names_the_file_from_the_repository(tmp_path):
    write_files(tmp_path, {".git/HEAD": ""})
    program = make_program(tmp_path / "src")
    outcome = gputally("run", "--format", "github", "sh", "-c", f"{program}; printf 50% >&2", folder=tmp_path / "src")
    ((name, properties, message),) = workflow_commands(outcome.errors)
    assert (name, properties) == ("error", {"title": "gputally stale-mapping", "file": "src/model.c", "line": "4"})
    assert message.startswith(outcome.findings[0]["message"])
    assert PROGRAM.splitlines()[3] in message
    assert "\ngputally: 1 error" in outcome.errors


def test_github_obeys_nothing_of_the_users(run, tmp_path):
    write_files(tmp_path, {"known.supp": 'leak function="##[error]x"\n'})
    errors = run("--format=github", "--suppressions=known.supp", make_program(tmp_path, AWKWARD_NAME)).errors
    ((_, properties, _),) = workflow_commands(errors)
    assert properties["file"].lower() == AWKWARD_NAME.replace("\n", "\\x0a").lower()
    assert '(leak function="##[error]x")' in errors


@pytest.mark.parametrize(("options", "name"), [([], "error"), (["--allow-unchecked"], "warning")])
def test_github_says_why_a_run_was_not_checked(run, options, name):
    (command,) = workflow_commands(run("--format=github", *options, "true").errors)
    assert (command[0], command[2].startswith("Nothing was checked")) == (name, True)


@pytest.mark.parametrize("form", ["text", "gcc", "github"])
def test_a_baseline_that_passes_counts_what_it_shows(run, tmp_path, form):
    program = make_program(tmp_path)
    run("-o", "old", program)
    for _ in range(2):  # the second time, the first summary must be known for one
        outcome = run("--format", form, "--baseline", "old", "--markdown", "summary.md", program)
        assert (outcome.status, "[stale-mapping]" in outcome.errors) == (0, False)
        assert "gputally: 0 errors, 0 warnings, besides 1 finding already in the baseline." in outcome.errors
        assert (tmp_path / "summary.md").read_text().startswith("### gputally: no new errors\n")

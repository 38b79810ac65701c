"""An output replaces only its like, and is written whole or not at all."""

import json
import os
import resource
import shutil
import stat
import subprocess

import pytest
from harness import GPUTALLY

FORMATS = ["--json", "--html", "--sarif", "--junit", "--markdown", "--trace"]


@pytest.fixture
def tool(build, tmp_path):
    shutil.copy(build("programs/one_mapping.c"), tmp_path / "app")

    def run(*arguments, **popen):
        popen = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | popen
        return subprocess.run([GPUTALLY, *arguments], cwd=tmp_path, text=True, timeout=60, **popen)

    return run


@pytest.mark.parametrize("option", FORMATS)
def test_only_an_earlier_report_of_its_kind_is_replaced(tool, tmp_path, option):
    out = tmp_path / "out"
    out.touch()
    assert tool(option, "out", "./app").returncode == 0
    clean = out.read_text()
    assert tool(option, "out", "./app", "stale").returncode == 23
    assert "stale-mapping" in out.read_text()

    other = FORMATS[FORMATS.index(option) - 1]
    for content, used in ((clean, other), ("my notes\n", option), ('{"schema": 1, "mine": true}', option)):
        out.write_text(content)
        refused = tool(used, "out", "touch", "started")
        assert (refused.returncode, out.read_text(), (tmp_path / "started").exists()) == (125, content, False)
        assert "will not replace out" in refused.stderr
    assert tool("--force", option, "out", "./app").returncode == 0
    assert out.read_text()[:10] == clean[:10]


def test_a_report_that_was_saved_again_is_still_a_report(tool, tmp_path):
    tool("--json", "r.json", "./app")
    again = json.dumps(json.loads((tmp_path / "r.json").read_text()), indent=4).replace("\n", "\r\n")
    (tmp_path / "r.json").write_bytes(again.encode("utf-8-sig"))
    assert tool("--json", "r.json", "./app").returncode == 0


def test_notes_in_a_markdown_file_are_spared(tool, tmp_path):
    tool("--markdown", "r.md", "./app")
    for content in ((tmp_path / "r.md").read_text() + "## My notes\n", "### gputally: what we learnt\n"):
        (tmp_path / "r.md").write_text(content)
        assert (tool("--markdown", "r.md", "./app").returncode, (tmp_path / "r.md").read_text()) == (125, content)


def test_githubs_step_summary_is_added_to(tool, tmp_path):
    summary = tmp_path / "summary"
    summary.write_text("## Build\n")
    for way in ("stale", "good"):
        tool("--markdown", summary, "./app", way, env=os.environ | {"GITHUB_STEP_SUMMARY": str(summary)})
    headings = [line for line in summary.read_text().splitlines() if line.startswith("#")]
    assert headings == ["## Build", "### gputally: 1 error", "### gputally: no errors"]


@pytest.mark.parametrize("option", FORMATS[:-1])
def test_a_late_rank_spares_the_errors_of_its_own_job_only(tool, tmp_path, option):
    def job(*ways):
        """Its launcher starts each rank in a process group of its own, when the one before has ended."""
        ranks = [f"RANK={rank} setsid -w {GPUTALLY} {option} out ./app {way}" for rank, way in ways]
        subprocess.run(["sh", "-c", f"export WORLD_SIZE=2; {'; '.join(ranks)}; sleep 0.05"], cwd=tmp_path)
        return "was freed while still mapped" in (tmp_path / "out").read_text()

    assert job((0, "stale"), (1, "good"))
    assert not job((0, "good"), (1, "good"))


INPUTS = {
    "program": ("app", ["--html", "app", "./app"]),
    "program through a link": ("app", ["--html", "link", "./app"]),
    "argument": ("base.json", ["--json", "base.json", "./app", "base.json"]),
    "baseline": ("base.json", ["--baseline", "base.json", "--json", "./base.json", "./app", "stale"]),
    "suppressions": ("empty", ["--suppressions", "empty", "--json", "empty", "./app"]),
    "log": ("cufile.log", ["doctor", "--json", "cufile.log"]),
    "side of a comparison": ("base.json", ["diff", "--json", "base.json", "base.json", "rec"]),
    "recording": ("rec/one.gtr", ["report", "--trace", "rec/one.gtr", "rec"]),
    "rules into the program": ("app", ["--gen-suppressions", "app", "./app", "stale"]),
}


@pytest.mark.parametrize("name", INPUTS)
def test_not_even_force_replaces_an_input(tool, tmp_path, name):
    victim, arguments = INPUTS[name]
    tool("-o", "rec", "--json", "base.json", "./app")
    next(tmp_path.glob("rec/*.gtr")).rename(tmp_path / "rec/one.gtr")
    (tmp_path / "link").symlink_to("app")
    (tmp_path / "empty").touch()
    (tmp_path / "cufile.log").write_text("ERROR x\n")
    before = (tmp_path / victim).read_bytes()
    position = 0 if arguments[0].startswith("-") else 1
    assert tool(*arguments[:position], "--force", *arguments[position:]).returncode == 125
    assert (tmp_path / victim).read_bytes() == before


def test_a_file_that_the_program_makes_meanwhile_is_spared(tool, tmp_path):
    done = tool("--json", "out", "sh", "-c", "./app; echo results >out")
    assert (done.returncode, (tmp_path / "out").read_text()) == (125, "results\n")


def test_links_and_permissions_stay(tool, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "latest").symlink_to("site/r.json")
    tool("--json", "latest", "./app")
    (tmp_path / "site/r.json").chmod(0o640)
    tool("--json", "latest", "./app", "stale")
    assert (tmp_path / "latest").is_symlink()
    assert stat.S_IMODE((tmp_path / "latest").stat().st_mode) == 0o640
    assert json.loads((tmp_path / "site/r.json").read_text())["verdict"] == "errors"
    assert os.listdir(tmp_path / "site") == ["r.json"]


@pytest.mark.parametrize("second", ["same", "./same", "link"])
def test_two_reports_cannot_share_a_file(tool, tmp_path, second):
    (tmp_path / "link").symlink_to("same")
    done = tool("--json", "same", "--html", second, "./app")
    assert (done.returncode, "two reports" in done.stderr) == (125, True)


@pytest.mark.parametrize("option", ["--json", "-o", "--baseline"])
def test_an_option_is_no_file_name(tool, tmp_path, option):
    assert (tool(option, "--quiet", "./app").returncode, os.listdir(tmp_path)) == (125, ["app"])


FAILED_STARTS = [
    ["./no-such-program"],
    ["--no-such-option", "./app"],
    ["--suppressions", "no-such-file", "./app"],
    ["--html", "app", "./app"],
    ["sh", "-c", "kill -KILL 0"],
    [],
]


@pytest.mark.parametrize("arguments", FAILED_STARTS, ids=" ".join)
def test_no_clean_report_outlives_a_run_that_wrote_none(tool, tmp_path, arguments):
    files = ["--json", "r.json", "--junit", "r.xml"]
    assert tool(*files, "./app").returncode == 0
    assert tool(*files, *arguments, start_new_session=True).returncode != 0
    assert os.listdir(tmp_path) == ["app"]


def test_a_report_that_was_meant_to_be_read_stays(tool, tmp_path):
    tool("--json", "r.json", "./app")
    assert (tool("report", "--json", "r.json").returncode, (tmp_path / "r.json").exists()) == (125, True)


def test_a_write_that_fails_leaves_no_part(tool, tmp_path):
    tool("-o", "rec", "./app")
    small = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))  # noqa: E731
    done = tool("report", "--html", "r.html", "--markdown", "r.md", "rec", preexec_fn=small)
    assert (done.returncode, sorted(os.listdir(tmp_path))) == (125, ["app", "r.md", "rec"])
    assert "cannot write r.html: File too large" in done.stderr


@pytest.mark.parametrize("arguments", [["report", "rec"], ["diff", "rec", "rec"], ["--json", "-", "./app"]])
def test_standard_output_that_cannot_be_written_fails(tool, arguments):
    tool("-o", "rec", "./app")
    with open("/dev/full", "w") as full:
        assert tool(*arguments, stdout=full).returncode == 125


def test_a_reader_that_left_costs_no_file(tool, tmp_path):
    tool("-o", "rec", "./app", "stale")
    reader, writer = os.pipe()
    os.close(reader)
    done = tool("report", "--json", "r.json", "rec", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (-13, "")
    assert json.loads((tmp_path / "r.json").read_text())["verdict"] == "errors"


def test_a_report_to_a_redirected_stream_keeps_the_programs_output(tool, tmp_path):
    with open(tmp_path / "log", "w") as log:
        tool("--markdown", "/dev/stdout", "sh", "-c", "echo mine; ./app", stdout=log)
    assert (tmp_path / "log").read_text().startswith("mine\n### gputally: no errors")


def test_closed_streams_send_nothing_into_a_report(tool, tmp_path):
    probe = "./app stale; test ! -e /proc/self/fd/0 -a ! -e /proc/self/fd/2"
    done = tool("--trace", "t.json", "sh", "-c", probe, preexec_fn=lambda: (os.close(0), os.close(2)))
    assert done.returncode == 23
    assert json.loads((tmp_path / "t.json").read_text())["traceEvents"]

"""What a validation publishes, and which files it may replace."""

import subprocess

import pytest
from harness import GPUTALLY
from test_validate import LEAKY, programs
from validation import command_for, validate, write_file, write_files

SUMMARIES = ("summary.json", "summary.md", "index.html")
PASSING = {"workflows": {"w": {"run": "echo 1 > {out}/h.csv; : {build}", "histograms": "h.csv"}}}
BLABBER = '#!/bin/sh\necho "bad use: $*"; for word; do echo "${word##*[=: ]}"; done; env | grep TOKEN; exit 1\n'


def published(done):
    return "".join((done.folder / name).read_text() for name in SUMMARIES)


def summaries_in(folder):
    return [name for name in SUMMARIES if (folder / "results" / name).exists()]


@pytest.fixture
def blabber(tmp_path):
    """A program that fails, and repeats its arguments and variables."""
    (tmp_path / "blabber").write_text(BLABBER)
    (tmp_path / "blabber").chmod(0o755)
    return str(tmp_path / "blabber")


@pytest.mark.parametrize(
    "script",
    [
        "set -x; false --out=$(cat private)",
        "set -x; false --api-key $(cat private)",
        """python3 -c 'import subprocess, sys; subprocess.run(["false", sys.argv[1]], check=True)' $(cat private)""",
        "sh -c 'kill -ABRT $$' PRIVATE\nexit 1",
    ],
)
def test_a_command_that_the_file_does_not_name_gives_nothing_away(tmp_path, script):
    write_files(tmp_path, {"private": "PRIVATE", "wrapper": script})
    done = validate(tmp_path, {"workflows": {"w": {"run": ["bash", "wrapper"]}}})
    assert ("PRIVATE" in published(done), "[argument]" in published(done)) == (False, True)


@pytest.mark.parametrize(
    "workflow",
    [
        {"run": ["./blabber", "--token=PRIVATE"]},
        {"run": ["./blabber", "--token", "PRIVATE"]},
        {"run": ["./blabber", "-pPRIVATE"]},
        {"run": ["./blabber", "Authorization: Bearer PRIVATE123"]},
        {"run": ["sh", "-c", "./blabber PRIVATE"]},
        {"run": "cd .\n./blabber --key \\\n 'PRIVATE' # why"},
        {"run": "set -x; TOKEN=PRIVATE ./blabber"},
        {"run": "xargs ./blabber <<END\nPRIVATE\nEND"},
        {"run": ["./blabber"], "env": {"TOKEN": "PRIVATE"}},
        {"run": "./blabber $INHERITED_TOKEN"},
        {"run": ["./blabber"], "launcher": ["env", "TOKEN=PRIVATE"]},
        {"run": ["true"], "checks": [{"name": "own", "command": ["./blabber", "PRIVATE"], "pattern": "([0-9]) bugs"}]},
        {"run": ["./blabber", "PRIVATE" * 400]},
    ],
    ids=range(13),
)
def test_a_failed_workflow_gives_nothing_away(tmp_path, blabber, workflow):
    done = validate(tmp_path, {"workflows": {"w": workflow}}, environment={"INHERITED_TOKEN": "CONFIDENTIAL"})
    assert "bad use" in done.markdown
    assert "PRIVATE" not in published(done) + done.output and "CONFIDENTIAL" not in published(done)


def test_a_failed_build_gives_nothing_away_but_the_names_of_its_files(tmp_path, blabber):
    write_files(tmp_path, {"new/main.c": ""})
    build = {"path": "new", "build": [blabber, "-DKEY=PRIVATE", "main.c"], "env": {"TOKEN": "CONFIDENTIAL"}}
    done = validate(tmp_path, PASSING | {"builds": {"new": build}})
    assert "bad use: -DKEY=[argument] main.c" in done.markdown and "TOKEN=$TOKEN" in done.markdown
    assert "PRIVATE" not in published(done) and "CONFIDENTIAL" not in published(done)


@pytest.mark.parametrize("options", [[], ["--show-arguments"]])
def test_arguments_are_shown_on_request_and_credentials_never(tmp_path, blabber, options):
    settings = {
        "datasets": {"d": "https://PRIVATEuser:PRIVATE@data.invalid/f?key=PRIVATEkey"},
        "env": {"TOKEN": "PRIVATEvalue"},
        "workflows": {"w": {"run": ["./blabber", "--size=enormous", "{dataset}"]}},
    }
    done = validate(tmp_path, settings, *options)
    assert "PRIVATE" not in published(done)
    assert ("enormous" in published(done), "data.invalid/f" in published(done)) == (bool(options),) * 2


@pytest.mark.parametrize("options", [[], ["--show-arguments"]])
def test_the_files_that_the_page_links_to(tmp_path, options):
    programs(tmp_path, old=LEAKY, new=LEAKY)
    done = validate(tmp_path, {"workflows": {"w": {"run": ["{build}/app", "--size=enormous"]}}}, *options)
    files = done.cells(build="new")[0]["files"]
    holding = {kind for kind, name in files.items() if "enormous" in (done.folder / name).read_text()}
    assert holding == ({"log", "json", "report"} if options else set())


@pytest.mark.parametrize("name", SUMMARIES)
@pytest.mark.parametrize("is_link", [False, True])
def test_the_users_file_among_earlier_results(tmp_path, name, is_link):
    assert validate(tmp_path, PASSING).status == 0
    place = tmp_path / "results" / name
    place.unlink()
    if is_link:
        place.symlink_to(tmp_path / "notes")
    place.write_text("mine")
    done = validate(tmp_path, PASSING)
    assert (done.status, "--force" in done.errors, place.read_text()) == (125, True, "mine")
    assert summaries_in(tmp_path) == [name]
    for options in (["--force"], []):
        assert validate(tmp_path, PASSING, *options).status == 0
        assert (place.is_symlink(), "passed" in place.read_text()) == (is_link, True)


def test_a_link_in_place_of_the_cells_is_not_followed(tmp_path):
    validate(tmp_path, PASSING)
    (tmp_path / "results/cells").rename(tmp_path / "kept")
    (tmp_path / "results/cells").symlink_to(tmp_path / "kept")
    before = sorted((tmp_path / "kept").rglob("*"))
    assert [validate(tmp_path, PASSING, *options).status for options in ([], ["--force"])] == [125, 0]
    assert sorted((tmp_path / "kept").rglob("*")) == before


def test_an_input_is_not_replaced_even_by_force(tmp_path):
    write_files(tmp_path, {"results/summary.json": "mine"})
    done = validate(tmp_path, PASSING | {"datasets": {"d": "results/summary.json"}}, "--force")
    assert (done.status, (done.folder / "summary.json").read_text()) == (125, "mine")


def test_a_summary_given_as_the_validation_file_is_kept(tmp_path):
    validate(tmp_path, PASSING)
    assert validate(tmp_path, tmp_path / "results/summary.json").status == 125
    assert summaries_in(tmp_path) == ["summary.json"]


@pytest.mark.parametrize("mistake", ["builds: [", "builds: {old: absent}", None])
def test_no_summary_outlives_a_failed_start(tmp_path, mistake):
    assert validate(tmp_path, PASSING).status == 0
    broken = tmp_path / "absent.yaml" if mistake is None else mistake
    assert (validate(tmp_path, broken, "--dry-run").status, len(summaries_in(tmp_path))) == (125, 3)
    assert (validate(tmp_path, broken).status, summaries_in(tmp_path)) == (125, [])


@pytest.mark.parametrize("mistake", ["--jobs=0", "--unknown", "--kernels", "second.yaml"])
def test_no_summary_outlives_a_usage_error(tmp_path, mistake):
    assert validate(tmp_path, PASSING).status == 0
    assert (validate(tmp_path, PASSING, mistake, "--dry-run").status, len(summaries_in(tmp_path))) == (125, 3)
    assert (validate(tmp_path, PASSING, mistake).status, summaries_in(tmp_path)) == (125, [])


def test_a_usage_error_keeps_a_summary_given_as_the_validation_file(tmp_path):
    validate(tmp_path, PASSING)
    assert validate(tmp_path, tmp_path / "results/summary.json", "--unknown").status == 125
    assert summaries_in(tmp_path) == ["summary.json"]


def test_a_summary_that_cannot_be_written(tmp_path):
    write_file(tmp_path, PASSING)
    limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 16; exec "$@"', "sh"]  # too little for the page alone
    done = subprocess.run([*limited, *command_for(tmp_path, tmp_path / "validation.yaml")], capture_output=True)
    assert (done.returncode, b"index.html" in done.stderr) == (125, True)
    assert sorted(file.name for file in (tmp_path / "results").iterdir()) == [".gputally-validation", "cells", "trees"]


def test_a_count_that_is_no_number_is_not_zero(tmp_path):
    checks = [{"command": "env", "pattern": "errors: (.*)"}]
    done = validate(tmp_path, {"workflows": {"w": {"run": "echo errors: 0; echo errors: nan", "checks": checks}}})
    assert done.verdict == (24, "unchecked")


def test_init_replaces_a_file_only_by_force(tmp_path):
    file = tmp_path / "validation.yaml"
    file.write_text("mine")
    for options, status in ([], 125), (["--force"], 0):
        done = subprocess.run([GPUTALLY, "validate", "--init", *options], cwd=tmp_path, capture_output=True)
        assert (done.returncode, file.read_text() == "mine") == (status, bool(status))

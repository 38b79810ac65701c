"""Writes validation files, and runs `gputally validate` on them."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness import GPUTALLY, ROOT

SCIENCE = Path(GPUTALLY).parent.parent / "python-science/bin/python"


@dataclass
class Validation:
    status: int
    output: str
    errors: str
    folder: Path

    @property
    def summary(self):
        return json.loads((self.folder / "summary.json").read_text())

    @property
    def markdown(self):
        return (self.folder / "summary.md").read_text()

    @property
    def verdict(self):
        return self.status, self.summary["verdict"]

    @property
    def changes(self):
        return [(change["change"], change["finding"]["kind"]) for change in self.summary["changes"]]

    @property
    def histograms(self):
        """Those of the first comparison, by name and worst first."""
        assert self.summary["histograms"], self.output
        return {entry["name"]: entry for entry in self.summary["histograms"][0]["histograms"]}

    def cells(self, **wanted):
        return [cell for cell in self.summary["cells"] if wanted.items() <= cell.items()]

    def statuses(self, **wanted):
        return [cell["status"] for cell in self.cells(**wanted)]

    def titles(self, effect):
        return [statement["title"] for statement in self.summary["statements"] if statement["effect"] == effect]


def command_for(folder, file):
    return [GPUTALLY, "validate", "--output", folder / "results", file]


def write_file(folder, settings):
    """Unless they say otherwise, the builds are the folders old and new. JSON is YAML too."""
    if not isinstance(settings, str):
        for name in () if "builds" in settings else ("old", "new"):
            (folder / name).mkdir(exist_ok=True)
        settings = json.dumps({"builds": {"old": {"path": "old"}, "new": {"path": "new"}}} | settings, indent=1)
    (folder / "validation.yaml").write_text(settings)
    return command_for(folder, folder / "validation.yaml")


def validate(folder, settings, *options, environment=None):
    """The settings may be the path of a file that has them."""
    command = command_for(folder, settings) if isinstance(settings, Path) else write_file(folder, settings)
    variables = os.environ | {"GPUTALLY_PYTHON": str(SCIENCE), "PYTHONPATH": str(ROOT / "python")} | (environment or {})
    done = subprocess.run(
        [*command, *options], cwd="/", env=variables, capture_output=True, errors="replace", timeout=500
    )
    return Validation(done.returncode, done.stdout, done.stderr, folder / "results")


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def compare_files(folder, old, new, **settings):
    """Validates a workflow that writes these files, or else what is in the folders old and new already."""
    for name, files in (("old", old), ("new", new)):
        write_files(folder / name, files if isinstance(files, dict) else {"h.csv": files})
    workflow = {"run": ["cp", "-R", "{build}/.", "{out}"], "histograms": {"files": ["*"]} | settings}
    return validate(folder, {"workflows": {"w": workflow}})

"""The ways to run a program: natively, under gputally and under compute-sanitizer. Each reads its own report."""

import json
import re
import shlex
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from .programs import SurveyError, digest_of


@dataclass(frozen=True)
class Finding:
    kind: str
    location: str
    message: str


@dataclass
class Report:
    verdict: str
    errors: list[Finding] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)


NO_REPORT = "no report"


class Tool:
    """Runs the program as it is."""

    label = "native"
    digest = ""  # an earlier run is reused only if this is the same

    def prefix(self, report_file: Path) -> list[str]:
        return []

    def read_report(self, text: str) -> Report:
        return Report("")


def locate(command: str) -> Path:
    found = shutil.which(command)
    if not found:
        raise SurveyError(f"cannot find {command}")
    return Path(found).absolute()


class Gputally(Tool):
    def __init__(self, command: str, options: str) -> None:
        self.command = locate(command)
        self.options = shlex.split(options)
        self.label = f"gputally {options}".strip()
        installation = self.command.resolve().parents[1]
        parts = [path for path in sorted(installation.glob("lib*/gputally/*")) if path.is_file()]
        self.digest = digest_of(self.options, [self.command, *parts])

    def prefix(self, report_file: Path) -> list[str]:
        # These options leave the program's own output and exit status, to be compared with the native ones.
        unobtrusive = ["--quiet", "--fail-on", "never", "--allow-unchecked"]
        return [str(self.command), *unobtrusive, "--json", str(report_file), *self.options, "--"]

    def read_report(self, text: str) -> Report:
        try:
            document = json.loads(text)
        except ValueError:
            return Report(NO_REPORT)
        report = Report(document["verdict"])
        for finding in document["findings"]:
            if finding["severity"] == "error":
                location = finding["location"] or {}
                where = f"{location['file']}:{location['line']}" if location.get("file") else location.get("function")
                report.errors.append(Finding(finding["kind"], where or "", finding["message"]))
        report.unchecked = [f"{entry['what']}: {entry['why']}" for entry in document["unchecked"]]
        return report


class Sanitizer(Tool):
    MARK = "========= "
    SUMMARY = re.compile(r"(?:ERROR|RACECHECK) SUMMARY: (\d+) (?:error|hazard)")
    SOURCE_LINE = re.compile(r" in (\S+:\d+)")

    def __init__(self, command: str, tool_and_options: str) -> None:
        self.command = locate(command)
        self.options = shlex.split(tool_and_options)
        self.label = tool_and_options
        self.digest = digest_of(self.options, [])

    def prefix(self, report_file: Path) -> list[str]:
        return [str(self.command), "--log-file", str(report_file), "--tool", *self.options]

    def read_report(self, text: str) -> Report:
        """An error is a heading with indented lines under it. Those of one kind at one line are listed once."""
        summary = self.SUMMARY.search(text)
        if not summary:
            return Report(NO_REPORT)
        if int(summary[1]) == 0:
            return Report("clean")
        errors: dict[tuple[str, str], Finding] = {}
        for entry in re.split(rf"^{self.MARK}(?=\S)", text, flags=re.M):
            heading, _, details = entry.partition("\n")
            if f"{self.MARK} " in details:
                kind = re.split(r" (?:of size|at|on|due to|between) |\.|,", heading)[0]
                kind = re.sub(r"^Leaked .*", "Leaked", kind)
                source_line = self.SOURCE_LINE.search(entry)
                location = source_line[1] if source_line else ""
                errors.setdefault((kind, location), Finding(kind, location, heading))
        return Report("errors", list(errors.values()))

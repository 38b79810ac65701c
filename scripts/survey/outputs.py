"""Compares what a program did under a tool with what it did natively."""

import difflib
import re
from dataclasses import dataclass, field
from enum import Enum

from .runs import Run


class Outcome(str, Enum):
    SAME = "same"
    SAME_BUT_TIMES = "same but times"
    VARIES = "varies natively"  # it differs only where native runs differ from each other, which proves less
    DIFFERS = "DIFFERS"
    FAILED = "FAILED"  # its exit status is not the native one
    TIMED_OUT = "TIMED OUT"


HARMFUL = (Outcome.DIFFERS, Outcome.FAILED, Outcome.TIMED_OUT)


@dataclass
class Comparison:
    outcome: Outcome
    differences: list[str] = field(default_factory=list)  # "-" before a native line, "+" before the other run's


NUMBER = r"(?:[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|\binf\b)"
DURATION = r"[mnuµ]?s|[mnu]?secs?|(?:milli|micro|nano)?seconds?"
RATE = r"[kmgt]?flops?|[kmgt]ops|[\w-]+ ?(?:/|per )s(?:ec(?:ond)?)?"
TIME_WORD = r"\b(?:time|elapsed|bandwidth|throughput|speed-?up|[kmgt]flops?)\b"
# Only the number that a unit or a word marks is hidden, so a result on the same line is still compared.
TIMES = (
    re.compile(rf"(?<![\w.]){NUMBER}(?= *[(\[]?(?:{DURATION}|{RATE})\b)", re.I),
    re.compile(rf"(?P<label>{TIME_WORD}[^:=,\n]*[:=]) *{NUMBER}", re.I),
)
WORD = re.compile(rf"{NUMBER}|\w+|\S")


def lines_of(run: Run) -> list[str]:
    errors = [f"stderr: {line}" for line in run.stderr.splitlines()]
    files = [f"file {name}: sha256_{digest}" for name, digest in sorted(run.files.items())]
    return [*run.stdout.splitlines(), *errors, *files]


def without_times(run: Run, own_times: str | None) -> list[str]:
    """A time's width moves what follows it, so runs of spaces count as one."""
    lines = []
    for line in lines_of(run):
        if own_times:
            line = re.sub(own_times, "TIME", line)
        line = TIMES[0].sub("TIME", line)
        line = TIMES[1].sub(r"\g<label> TIME", line)
        lines.append(" ".join(line.replace("TIME", " TIME ").split()))
    return lines


# A place in the native output: a line's number and a word's. Two values stand for no single word.
Place = tuple[int, int]
WHOLE_LINE, BEFORE_LINE = -1, -2


def changed_places(native: list[str], other: list[str]) -> set[Place]:
    """Outputs of the same length are compared line by line, and others are aligned first."""
    places: set[Place] = set()
    ranges = [(0, len(native), 0, len(other))]
    if len(native) != len(other):
        ranges = [step[1:] for step in difflib.SequenceMatcher(None, native, other).get_opcodes()]
    for start, end, other_start, other_end in ranges:
        if end - start != other_end - other_start:
            places.add((start, BEFORE_LINE))
            places.update((line, WHOLE_LINE) for line in range(start, end))
            continue
        for line, other_line in enumerate(other[other_start:other_end], start):
            if other_line == native[line]:
                continue
            words, other_words = WORD.findall(native[line]), WORD.findall(other_line)
            if len(words) != len(other_words):
                places.add((line, WHOLE_LINE))
            else:
                places.update((line, at) for at, word in enumerate(words) if word != other_words[at])
    return places


def compare(run: Run, native_runs: list[Run], own_times: str | None) -> Comparison:
    """The first native run is the reference. The others show where native runs differ."""
    native = native_runs[0]
    if run.status is None:
        return Comparison(Outcome.TIMED_OUT)
    if run.status != native.status:
        return Comparison(Outcome.FAILED, [f"-status {native.status}", f"+status {run.status}", *lines_of(run)[-3:]])
    if lines_of(run) == lines_of(native):
        return Comparison(Outcome.SAME)
    expected, actual = without_times(native, own_times), without_times(run, own_times)
    changed = changed_places(expected, actual)
    if not changed:
        return Comparison(Outcome.SAME_BUT_TIMES)

    varying: set[Place] = set()
    for other in native_runs[1:]:
        if other.status == native.status:
            varying |= changed_places(expected, without_times(other, own_times))
    is_explained = all(place in varying or (place[0], WHOLE_LINE) in varying for place in changed)
    _, _, *diff = difflib.unified_diff(expected, actual, n=0, lineterm="")
    differences = [line for line in diff if not line.startswith("@@")]
    return Comparison(Outcome.VARIES if is_explained else Outcome.DIFFERS, differences)

"""The survey as text: a table, what lies behind its cells, and totals."""

import shlex
import statistics
from collections import Counter
from collections.abc import Iterable

from .rows import Cell, Row

MOST_DIFFERENCES = 6


def seconds_text(seconds: float, is_reused: bool) -> str:
    return f"{seconds:.2f}{'*' if is_reused else ''}"


def cell_texts(cell: Cell | None) -> list[str]:
    if not cell:
        return ["not run", "", ""]
    return [cell.outcome.value, cell.report.verdict, seconds_text(cell.seconds, cell.is_reused)]


def table(rows: list[Row], labels: list[str]) -> list[str]:
    lines = [["program", "native", "seconds"]]
    for label in labels:
        lines[0] += [label, "verdict", "seconds"]
    for row in rows:
        line = [row.name, row.native, "" if row.seconds is None else seconds_text(row.seconds, row.is_reused)]
        for label in labels:
            line += cell_texts(row.cells.get(label))
        lines.append(line)
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]


def details(row: Row) -> list[str]:
    lines = []
    for label, cell in row.cells.items():
        notes = [f"{error.location or '?'}: {error.message} [{error.kind}]" for error in cell.report.errors]
        notes += [f"unchecked: {entry}" for entry in cell.report.unchecked]
        notes += cell.differences[:MOST_DIFFERENCES]
        lines += [f"  {label}: {note}" for note in notes]
    return ["", f"{row.name}: {shlex.join(row.command)}", *lines] if lines else []


def counts(words: Iterable[str]) -> str:
    return ", ".join(f"{count} {word}" for word, count in Counter(words).most_common())


def totals(rows: list[Row], labels: list[str]) -> list[str]:
    lines = [f"native: {counts(row.native for row in rows)}"]
    counted = [row for row in rows if row.native == "ok"]
    for label in labels:
        lines.append(f"{label}: {counts(cell_texts(row.cells.get(label))[0] for row in counted)}")
        cells = [(row.cells[label], row.seconds) for row in counted if label in row.cells]
        if cells:
            lines.append(f"  verdicts: {counts(cell.report.verdict for cell, _ in cells)}")
            ratios = [cell.seconds / native for cell, native in cells if native]
            lines.append(f"  times native: median {statistics.median(ratios):.2f}, at most {max(ratios):.2f}")
    return lines


def survey_text(rows: list[Row], labels: list[str]) -> str:
    lines = table(rows, labels)
    if any(row.is_reused for row in rows):
        lines.append("* from an earlier survey")
    for row in rows:
        lines += details(row)
    return "\n".join([*lines, "", *totals(rows, labels), ""])

"""Makes all the runs of one program, and judges them: one row of the table."""

from dataclasses import dataclass, field

from .outputs import HARMFUL, Outcome, compare
from .programs import Program
from .runs import Run, Runner
from .tools import NO_REPORT, Gputally, Report, Tool

NATIVE = Tool()
MOST_DIFFERENCES = 40


@dataclass
class Cell:
    outcome: Outcome
    differences: list[str]
    report: Report
    seconds: float
    is_reused: bool


@dataclass
class Row:
    name: str
    command: tuple[str, ...]
    native: str = "not run"  # "ok", or why the program does not count
    seconds: float | None = None
    is_reused: bool = False
    cells: dict[str, Cell] = field(default_factory=dict)  # by the tool's label; none for a tool that was not run


@dataclass
class Survey:
    runner: Runner
    tools: list[Tool]
    repeats: int  # runs with each tool, of which the fastest gives the time
    most_native_runs: int  # to find out whether a difference also occurs natively

    def repeated(self, program: Program, tool: Tool, count: int) -> list[Run]:
        runs = []
        for number in range(count):
            run = self.runner.run(program, tool, number)
            if run:
                runs.append(run)
            if not run or run.status is None:
                break
        return runs

    def cell(self, program: Program, tool: Tool, runs: list[Run], native_runs: list[Run]) -> Cell:
        """The worst of the runs gives the outcome. Adds to `native_runs` while a difference is unexplained."""
        while True:
            compared = [(compare(run, native_runs, program.times), run) for run in runs]
            comparison, worst = max(compared, key=lambda pair: list(Outcome).index(pair[0].outcome))
            if comparison.outcome != Outcome.DIFFERS or len(native_runs) >= self.most_native_runs:
                break
            another = self.runner.run(program, NATIVE, len(native_runs))
            if not another:
                break
            native_runs.append(another)
        fastest = min(runs, key=lambda run: run.seconds)
        differences = comparison.differences[:MOST_DIFFERENCES]
        return Cell(comparison.outcome, differences, tool.read_report(worst.report), fastest.seconds, fastest.is_reused)

    def row(self, program: Program) -> Row:
        row = Row(program.name, program.command)
        native_runs = self.repeated(program, NATIVE, self.repeats)
        if not native_runs:
            return row
        fastest = min(native_runs, key=lambda run: run.seconds)
        row.seconds, row.is_reused = fastest.seconds, fastest.is_reused
        for run in native_runs:
            if run.status != 0:
                row.native = "timed out" if run.status is None else f"status {run.status}"
                return row
        row.native = "ok"
        for tool in self.tools:
            if runs := self.repeated(program, tool, self.repeats):
                row.cells[tool.label] = self.cell(program, tool, runs, native_runs)
        return row

    def has_passed(self, rows: list[Row]) -> bool:
        """Whether all runs were made, some program counts, and gputally reported on each and harmed none."""
        counted = [row for row in rows if row.native == "ok"]
        if not counted or any(row.native == "not run" for row in rows):
            return False
        if any(len(row.cells) < len(self.tools) for row in counted):
            return False
        cells = [row.cells[tool.label] for row in counted for tool in self.tools if isinstance(tool, Gputally)]
        return not any(cell.outcome in HARMFUL or cell.report.verdict == NO_REPORT for cell in cells)

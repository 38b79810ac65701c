"""The command line. Run it from the top folder: python3 -m scripts.survey --help"""

import argparse
import fnmatch
import json
import math
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

from .programs import Program, SurveyError, find_programs, shuffled
from .rows import Row, Survey
from .runs import Runner
from .tables import survey_text
from .tools import Gputally, Sanitizer, Tool


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def part(text: str) -> slice:
    index, count = map(positive, text.split("/"))
    if index > count:
        raise argparse.ArgumentTypeError(f"there are only {count} parts")
    return slice(index - 1, None, count)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="survey", description="Runs programs natively and under checkers.")
    add = parser.add_argument
    add("programs", type=Path, help="a folder of built programs")
    add("--results", type=Path, default=Path("build/survey"), metavar="FOLDER", help="where runs and tables are kept")
    add("--gputally", default="build/bin/gputally", metavar="COMMAND")
    add("--compute-sanitizer", default="compute-sanitizer", metavar="COMMAND")
    add("--check", action="append", metavar="OPTIONS", help="gputally's options, or none; may be repeated")
    add("--sanitizer", action="append", metavar="TOOL", help="a tool and its options, or none; may be repeated")
    add("--only", action="append", metavar="GLOB", help="take the programs of this name; may be repeated")
    add("--seed", type=int, help="shuffle the programs")
    add("--pick", type=positive, metavar="N", help="take the first N")
    add("--part", type=part, default=slice(None), metavar="I/N", help="of those, take every Nth from the Ith on")
    add("--jobs", type=positive, default=1, metavar="N", help="programs that run at once")
    add("--repeat", type=positive, default=1, metavar="N", help="runs with each tool; the fastest gives the time")
    add("--native-runs", type=positive, default=4, metavar="N", help="most native runs, to explain a difference")
    add("--timeout", type=float, default=120, metavar="SECONDS", help="limit for each run")
    add("--stop-after", type=float, default=math.inf, metavar="SECONDS", help="start no run after this")
    add("--fresh", action="store_true", help="reuse no earlier run")
    return parser.parse_args()


def chosen_programs(options: argparse.Namespace) -> list[Program]:
    programs = find_programs(options.programs.resolve())
    for pattern in options.only or []:
        if not any(fnmatch.fnmatchcase(program.name, pattern) for program in programs):
            raise SurveyError(f"--only {pattern} matches no program")
    patterns = options.only or ["*"]
    programs = [one for one in programs if any(fnmatch.fnmatchcase(one.name, pattern) for pattern in patterns)]
    if options.seed is not None:
        programs = shuffled(programs, options.seed)
    chosen: list[Program] = programs[: options.pick][options.part]
    for program in chosen:
        if options.results.resolve().is_relative_to(program.folder.resolve()):
            raise SurveyError(f"--results must be outside the working folder of {program.name}")
    return chosen


def chosen_tools(options: argparse.Namespace) -> list[Tool]:
    checks = [check for check in options.check or ["--kernels"] if check != "none"]
    sanitizers = [tool for tool in options.sanitizer or ["memcheck"] if tool != "none"]
    return [
        *(Gputally(options.gputally, check) for check in dict.fromkeys(checks)),
        *(Sanitizer(options.compute_sanitizer, tool) for tool in dict.fromkeys(sanitizers)),
    ]


def make_rows(survey: Survey, programs: list[Program], jobs: int) -> list[Row]:
    """Programs take turns if one's working folder holds the other's, since a run is credited with all new files."""
    folders = {program.folder.resolve() for program in programs}
    locks = {folder: threading.Lock() for folder in folders}

    def make_row(program: Program) -> Row:
        outermost = min(folder for folder in folders if program.folder.resolve().is_relative_to(folder))
        with locks[outermost]:
            return survey.row(program)

    with ThreadPoolExecutor(jobs) as pool:
        try:
            return list(pool.map(make_row, programs))
        finally:
            survey.runner.deadline = 0  # after Ctrl-C, only the runs that are under way are finished


def main() -> int:
    options = parse_options()
    runner = Runner(options.results / "runs", options.timeout, time.monotonic() + options.stop_after, not options.fresh)
    try:
        programs = chosen_programs(options)
        survey = Survey(runner, chosen_tools(options), options.repeat, options.native_runs)
        options.results.mkdir(parents=True, exist_ok=True)
        rows = make_rows(survey, programs, options.jobs)
    except (SurveyError, OSError) as error:
        print(f"survey: {error}", file=sys.stderr)
        return 2
    passed = survey.has_passed(rows)
    text = survey_text(rows, [tool.label for tool in survey.tools])
    document = {"passed": passed, "jobs": options.jobs, "programs": [asdict(row) for row in rows]}
    (options.results / "survey.txt").write_text(text)
    (options.results / "survey.json").write_text(json.dumps(document, indent=1))
    print(text, end="")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())

"""Whether ten times the call paths, rules or changed findings cost about ten times as much."""

import resource
import subprocess
from collections.abc import Callable
from pathlib import Path

from measuring import OPENACC, Command, show

SMALL, LARGE = 2_000, 20_000
MOST_GROWTH = 15  # sorting and the processor's caches add something to ten; a quadratic cost gives a hundred


def cpu_seconds(command: Command) -> float:
    """The least of three runs, which a busy machine disturbs least. Findings give the status 23."""
    times = []
    for _ in range(3):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        if done.returncode not in (0, 23):
            raise subprocess.CalledProcessError(done.returncode, command)
        times.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
    return min(times)


def record(tool: str, name: str, count: int, function: str, body: str, shared: str = "") -> str:
    """Runs a program that calls `count` functions. Its recording is NAME, and its report NAME.json."""
    name = f"{name}-{count}"
    if Path(name).exists():
        return name
    functions = "".join(f"void {function}{i}(void) {{ {body.format(i=i + 1)} }}\n" for i in range(count))
    calls = "".join(f"{function}{i}();\n" for i in range(count))
    Path(f"{name}.c").write_text(f"#include <openacc.h>\n{shared}\n{functions}int main(void) {{\n{calls}}}\n")
    subprocess.run([*OPENACC, "-O0", "-w", f"{name}.c", "-o", f"{name}.bin"], check=True)
    subprocess.run([tool, "--quiet", "--fail-on=never", "-o", name, f"--json={name}.json", f"./{name}.bin"], check=True)
    return name


def with_many_paths(tool: str, count: int) -> str:
    return record(tool, "paths", count, "caller", "leak();", "void leak(void) { static long n; acc_malloc(++n); }")


def with_many_findings(tool: str, count: int) -> str:
    return record(tool, "findings", count, "leak", "acc_malloc({i});")


def call_paths(tool: str, count: int) -> Command:
    return [tool, "report", "--json=out.json", with_many_paths(tool, count)]


def call_paths_in_diff(tool: str, count: int) -> Command:
    report = f"{with_many_paths(tool, count)}.json"
    return [tool, "diff", report, report]


def write_rules(rule: str, count: int) -> str:
    Path("rules").write_text("".join(rule.format(i=i) + "\n" for i in range(count)))
    return "rules"


def rules(tool: str, count: int) -> Command:
    file = write_rules("leak function=leak{i} file=*.c", count)
    return [tool, "report", "--suppressions", file, with_many_findings(tool, count)]


def rules_with_globs(tool: str, count: int) -> Command:
    file = write_rules("* under=*eak{i}", count)
    return [tool, "report", "--suppressions", file, with_many_findings(tool, count)]


def generated_rules(tool: str, count: int) -> Command:
    file = write_rules("leak function=other{i}", count)
    return [tool, "report", "--gen-suppressions", file, with_many_findings(tool, count)]


def changed_findings(tool: str, count: int) -> Command:
    """Every finding of one report is fixed, and every finding of the other is new."""
    other = record(tool, "others", count, "other", "acc_malloc(1000000 + {i});")
    return [tool, "diff", f"{with_many_findings(tool, count)}.json", f"{other}.json"]


CASES: dict[str, Callable[[str, int], Command]] = {
    "call paths of a finding": call_paths,
    "call paths in diff": call_paths_in_diff,
    "rules and findings": rules,
    "rules with globs": rules_with_globs,
    "--gen-suppressions": generated_rules,
    "changed findings in diff": changed_findings,
}


def scaling(tool: str) -> None:
    for what, prepare in CASES.items():
        small, large = (cpu_seconds(prepare(tool, count)) for count in (SMALL, LARGE))
        figures = f"{SMALL:,}: {small:.2f} s; {LARGE:,}: {large:.2f} s; {large / small:.1f} times"
        show(what, figures, f"at most {MOST_GROWTH}", large <= MOST_GROWTH * small)

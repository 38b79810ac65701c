"""Benchmarks of the reports: a large job, a large page, and the profile's accuracy."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from measuring import OPENACC, build, call_times, cost_of, has_gpu, nvcc_with_ptx, show, workloads


def ranks(tool: str) -> None:
    """Every rank is a real run of its own, under the variables that srun sets."""
    program, count = build(OPENACC, "churn.c"), 1000
    for pairs in (1_000, 20_000):
        for rank in range(count):
            variables = {"SLURM_PROCID": str(rank), "SLURM_STEP_NUM_TASKS": str(count)}
            subprocess.run(
                [
                    tool,
                    "--allow-unchecked",
                    "-o",
                    f"ranks-{pairs}",
                    "env",
                    *map("=".join, variables.items()),
                    program,
                    str(pairs),
                ],
                check=True,
                stderr=subprocess.DEVNULL,
            )
        seconds, megabytes = cost_of([tool, "report", f"ranks-{pairs}"])
        show(f"1,000 ranks of {2 * pairs:,} events", f"{seconds:.1f} s, {megabytes:.0f} MB", "under 10 s", seconds < 10)


def page(tool: str) -> None:
    if not shutil.which("chromium"):
        show("HTML report", "skipped: needs chromium")
        return
    functions = "".join(f"void leak{i}(void) {{ acc_malloc({i + 1}); }}\n" for i in range(10_000))
    calls = "".join(f"leak{i}();\n" for i in range(10_000))
    Path("leaks.c").write_text(f"#include <openacc.h>\n{functions}int main(void) {{\n{calls}}}\n")
    subprocess.run([*OPENACC, "-O0", "-w", "leaks.c", "-o", "leaks"], check=True)
    cost_of([tool, "--fail-on", "never", "--html", "leaks.html", "./leaks"])
    Path("empty.html").write_text("")
    browser = [
        "chromium",
        "--headless",
        "--no-sandbox",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--screenshot={os.getcwd()}/page.png",
    ]
    full, empty = (
        sorted(cost_of([*browser, Path(name).resolve().as_uri()])[0] for _ in range(5))[2]
        for name in ("leaks.html", "empty.html")
    )
    megabytes = Path("leaks.html").stat().st_size / 1e6
    figures = f"{full - empty:.2f} s, besides {empty:.2f} s to start the browser; {megabytes:.1f} MB"
    show("page of 10,000 findings", figures, "under 2 s", full - empty < 2)


def profile(tool: str) -> None:
    if not has_gpu():
        show("Profile", "skipped: needs a GPU and nvcc")
        return
    program = build(nvcc_with_ptx(), "kernels.cu")
    native, own = call_times([program]), call_times([tool, "--profile", "--json", "profile.json", program])
    rows = json.loads(Path("profile.json").read_text())["profile"]["kernels"]
    least = {row["name"].split("(")[0]: row["least_ns"] / 1e6 for row in rows}
    for name in workloads(own):
        events = own[name]
        error = least[name] / events - 1
        figures = f"{least[name]:.3f} ms; its events {events:.3f} ({error:+.1%}), and natively {native[name]:.3f}"
        show(f"profile of {name}", figures, "within 5%", abs(error) <= 0.05)

"""What all benchmarks share: building, timing and printing."""

import hashlib
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

HERE = Path(__file__).resolve().parent
Command = Sequence[str | Path]
OPENACC = ["gcc", "-g", "-O2", "-fopenacc", "-foffload=disable"]
# BENCH_PROGRAMS names a folder to keep the programs in, so they can be built on one machine and run on another.
KEPT_PROGRAMS = Path(os.environ["BENCH_PROGRAMS"]).resolve() if os.environ.get("BENCH_PROGRAMS") else None


def build(compiler: Command, source: str) -> Path:
    files = [HERE / source, *sorted(HERE.glob("*.h"))]
    key = " ".join(map(str, compiler)).encode() + b"".join(file.read_bytes() for file in files)
    program = (KEPT_PROGRAMS or Path.cwd()) / hashlib.sha256(key).hexdigest()[:12] / Path(source).stem
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run([*compiler, HERE / source, "-o", program], check=True)
    return program


def first_architecture() -> str:
    """Such as "90"."""
    capability = output_of(["nvidia-smi", "-i", "0", "--query-gpu=compute_cap", "--format=csv,noheader"])
    return capability.strip().replace(".", "")


def nvcc_with_ptx() -> Command:
    """Builds for the first GPU. -arch=native would leave the PTX out."""
    return ["nvcc", "-g", "-O2", "-lineinfo", f"-arch=sm_{first_architecture()}"]


def nvcc_without_ptx() -> Command:
    number = first_architecture()
    return ["nvcc", "-g", "-O2", "-lineinfo", "-gencode", f"arch=compute_{number},code=sm_{number}"]


def output_of(command: Command) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True).stdout


def cost_of(command: Command) -> tuple[float, float]:
    """Seconds, and the megabytes resident in the largest of its processes."""
    start = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def show(what: str, figures: str, target: str = "", met: bool = True) -> None:
    verdict = f"  [{target}: {'met' if met else 'MISSED'}]" if target else ""
    print(f"{what:34}{figures}{verdict}", flush=True)


def has_gpu() -> bool:
    found = shutil.which("nvidia-smi") and shutil.which("nvcc")
    return bool(found) and subprocess.run(["nvidia-smi", "-L"], capture_output=True).returncode == 0


def figures_in(output: str) -> dict[str, float]:
    """From lines of a name and a number. Those of compute-sanitizer are left out."""
    lines = [line.split() for line in output.splitlines() if not line.startswith("=")]
    return {name: float(figure) for name, figure in lines}


def call_times(command: Command) -> dict[str, float]:
    return figures_in(output_of(command))


def workloads(figures: dict[str, float]) -> list[str]:
    """The names of what a program timed through timed.h."""
    return [name for name in figures if f"{name}.checksum" in figures]


def on_cores(count: int) -> Command:
    """Keeps the program, but not gputally's analysis, on the last cores."""
    return ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[-count:]))]


def ask(worker: "subprocess.Popen[str]", request: str) -> float:
    assert worker.stdin and worker.stdout
    print(request, file=worker.stdin, flush=True)
    return float(worker.stdout.readline().split()[-1])


def by_turns(
    tool: Command, command: Command, requests: list[str], rounds: int, processes: int = 7
) -> dict[str, tuple[float, float, str]]:
    """The native time, the time under gputally, and the spread of the native processes, for each request.

    Speed drifts over seconds and differs between processes. So several processes of each side take short turns,
    each counts with its best turn, and the median process speaks for its side.
    """
    pipe = subprocess.PIPE
    workers = [
        subprocess.Popen([*prefix, *command], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True)
        for _ in range(processes)
        for prefix in ([], tool)
    ]
    results = {}
    for request in requests:
        turns = [[ask(worker, request) for worker in workers] for _ in range(rounds)]
        best = list(map(min, zip(*turns, strict=True)))
        spread = f"{min(best[0::2]):.0f} to {max(best[0::2]):.0f}"
        results[request] = statistics.median(best[0::2]), statistics.median(best[1::2]), spread
    for worker in workers:
        worker.communicate()
    return results

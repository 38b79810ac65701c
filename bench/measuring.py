"""What all benchmarks share: building, timing and printing."""

import os
import shutil
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

HERE = Path(__file__).resolve().parent
Command = Sequence[str | Path]
OPENACC = ["gcc", "-g", "-O2", "-fopenacc", "-foffload=disable"]


def build(compiler: Command, source: str) -> Path:
    program = Path.cwd() / Path(source).stem
    subprocess.run([*compiler, HERE / source, "-o", program], check=True)
    return program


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


def call_times(command: Command) -> dict[str, float]:
    lines = [line.split() for line in output_of(command).splitlines() if not line.startswith("=")]
    return {name: float(nanoseconds) for name, nanoseconds in lines}

"""The cost of --kernels where there is no PTX, beside native runs and compute-sanitizer's memcheck."""

import importlib.util
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kernel_checks import MEMCHECK, Targets, measure, under_memcheck
from measuring import HERE, Command, build, call_times, figures_in, has_gpu, nvcc_without_ptx, show


def run_timed(command: Command, **environment: str) -> tuple[float, "subprocess.CompletedProcess[str]"]:
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    return time.perf_counter() - start, done


def counts_in(report: str) -> dict[str, int]:
    counts: dict[str, int] = json.loads(Path(report).read_text())["checked"]
    return counts


def cold_start(tool: str, program: Path) -> list[str]:
    """Shows the time of the whole process, and returns any reasons not to trust it."""
    native, alone = min((run_timed([program]) for _ in range(2)), key=lambda run: run[0])
    peer, _ = run_timed([*MEMCHECK, program])
    command: Command = [tool, "--kernels", "--json", "cold.json", program]
    with tempfile.TemporaryDirectory() as cache:
        cold, checked = run_timed(command, GPUTALLY_CACHE_HOME=cache)
        warm, _ = run_timed(command, GPUTALLY_CACHE_HOME=cache)
    figures = f"native {native:.2f}, gputally {cold:.2f} (then {warm:.2f} from its cache), memcheck {peer:.2f}"
    show("cold start without PTX, s", figures, "no longer than memcheck", cold <= peer)
    counts = counts_in("cold.json")
    if checked.returncode or checked.stdout != alone.stdout or counts["machine_code_launches"] != counts["launches"]:
        return [f"cold_start: it failed, changed its results or was not all checked\n{checked.stderr}"]
    return []


def training(tool: str) -> list[str]:
    """Shows the time of a step, and returns any reasons not to trust it."""
    if not importlib.util.find_spec("torch"):
        show("PyTorch training step", "skipped: needs PyTorch")
        return []
    script: Command = [sys.executable, HERE / "training.py"]
    native = call_times([*script, "20"])
    _, done = run_timed([tool, "--kernels", "--json", "training.json", *script, "20"])
    if done.returncode:
        return [f"training: it ended with status {done.returncode} under gputally\n{done.stderr}"]
    checked, peer, counts = figures_in(done.stdout), under_memcheck([*script, "2"]), counts_in("training.json")
    ours, theirs = (side.get("later", math.nan) / native["later"] for side in (checked, peer))
    figures = f"native {native['later']:.1f} ms, gputally {ours:.2f} times, memcheck {theirs:.1f} times"
    show("PyTorch training step", figures, "at most 1.5", ours <= 1.5)
    first = ", ".join(
        f"{name} {side.get('first', math.nan) / 1e3:.1f}"
        for name, side in (("native", native), ("gputally", checked), ("memcheck", peer))
    )
    show("PyTorch first step, s", first)
    show("PyTorch launches checked", f"{counts['checked_launches']} of {counts['launches']}")
    return [] if counts["machine_code_launches"] else ["training: none of PyTorch's own kernels was checked"]


def machine_code(tool: str) -> None:
    if not has_gpu():
        show("Checks in machine code", "skipped: needs a GPU and nvcc")
        return
    nvcc = nvcc_without_ptx()
    with ThreadPoolExecutor() as builders:
        *timed, cold = builders.map(
            lambda name: build(nvcc, f"{name}.cu"), ("kernels", "library_kernels", "cold_start")
        )
    doubts = [doubt for program in timed for doubt in measure(tool, program, Targets(mean=1.6))]
    doubts += cold_start(tool, cold) + training(tool)
    if doubts:
        sys.exit("\n  ".join(["FAILED: these times say nothing.", *doubts]))

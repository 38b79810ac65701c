"""The cost of --kernels, on our own kernels and on those of libraries, beside compute-sanitizer's memcheck."""

import json
import math
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from measuring import (
    Command,
    build,
    by_turns,
    call_times,
    figures_in,
    has_gpu,
    nvcc_with_ptx,
    on_cores,
    show,
    workloads,
)

Figures = dict[str, float]
MEMCHECK = ["compute-sanitizer", "--tool", "memcheck", "--error-exitcode", "1"]


class Targets(NamedTuple):
    """The first two are times native, and the last times as fast as memcheck. 0 is no target."""

    mean: float
    worst: float = 0
    speed: float = 0


def under_gputally(tool: str, program: Path) -> tuple[Figures, list[str]]:
    """The program's figures, and any reasons not to trust them."""
    file = Path(f"{program.name}.json")
    done = subprocess.run([tool, "--kernels", "--json", file, program], capture_output=True, text=True)
    doubts = [f"it ended with status {done.returncode} under gputally"] if done.returncode else []
    if file.exists():
        counts = json.loads(file.read_text())["checked"]
        if counts["checked_launches"] != counts["launches"]:
            doubts.append(f"only {counts['checked_launches']} of {counts['launches']} launches were checked")
    if doubts:
        print(done.stderr, file=sys.stderr, flush=True)
    return figures_in(done.stdout), doubts


def under_memcheck(command: Command) -> Figures:
    try:
        return call_times([*MEMCHECK, *command])
    except (OSError, subprocess.CalledProcessError) as error:
        show("memcheck", f"no figures: {error}")
        return {}


def show_costs(title: str, native: Figures, checked: Figures, peer: Figures, targets: Targets) -> None:
    ours, theirs = (
        {name: side.get(name, math.nan) / native[name] for name in workloads(native)} for side in (checked, peer)
    )
    for name in ours:
        figures = f"native {native[name]:.3f} ms, gputally {ours[name]:.2f} times, memcheck {theirs[name]:.1f} times"
        show(f"kernel {name}", figures)
    mean, peer_mean = (statistics.geometric_mean(side.values()) for side in (ours, theirs))
    show(f"{title}, geometric mean", f"{mean:.2f} times native", f"at most {targets.mean}", mean <= targets.mean)
    worst = max(ours, key=lambda name: ours[name])
    target = f"at most {targets.worst}" if targets.worst else ""
    met = all(ratio <= targets.worst for ratio in ours.values())
    show(f"{title}, worst", f"{ours[worst]:.2f} times native, for {worst}", target, met)
    if peer:
        speed = peer_mean / mean
        target = f"at least {targets.speed}" if targets.speed else ""
        show(f"{title}, against memcheck", f"{speed:.1f} times as fast", target, speed >= targets.speed)


def measure(tool: str, program: Path, targets: Targets) -> list[str]:
    """Shows the program's costs, and returns any reasons not to trust them."""
    native = call_times([program])
    checked, doubts = under_gputally(tool, program)
    show_costs(program.name, native, checked, under_memcheck([program]), targets)
    changed = [name for name in workloads(native) if checked.get(f"{name}.checksum") != native[f"{name}.checksum"]]
    if changed:
        doubts.append(f"results differ from the native ones: {', '.join(changed)}")
    return [f"{program.name}: {doubt}" for doubt in doubts]


def kernels(tool: str) -> None:
    if not has_gpu():
        show("Kernel checks", "skipped: needs a GPU and nvcc")
        return
    nvcc = nvcc_with_ptx()
    programs = [build(nvcc, source) for source in ("kernels.cu", "library_kernels.cu")]
    doubts = [doubt for program in programs for doubt in measure(tool, program, Targets(mean=1.4, worst=3, speed=20))]
    if doubts:
        sys.exit("\n  ".join(["FAILED: these times say nothing.", *doubts]))
    launcher = [*on_cores(2), build(nvcc, "calls.cu"), "1000", "-"]
    alone, inside, spread = by_turns([tool, "--kernels"], launcher, ["launch"], 20, 3)["launch"]
    figures = f"native {alone:.0f} ({spread}), gputally {inside:.0f}: {inside / alone:.2f} times"
    show("launch with --kernels, ns", figures, "at most 2", inside <= 2 * alone)

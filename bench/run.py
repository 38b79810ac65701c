"""Measures gputally beside native runs and its peers. docs/performance.md explains the method.

usage: run.py GPUTALLY [BENCHMARK...]
"""

import importlib.util
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from kernel_checks import kernels
from machine_code import machine_code
from measuring import HERE, OPENACC, Command, build, by_turns, call_times, cost_of, has_gpu, on_cores, output_of, show
from reporting import page, profile, ranks
from scaling import scaling
from streams import streams
from updates import updates


def churn(tool: str) -> None:
    program, pairs = build(OPENACC, "churn.c"), 2_000_000
    commands: dict[str, Command] = {"native": [program], "gputally": [tool, program]}
    if shutil.which("heaptrack"):
        commands["heaptrack"] = ["heaptrack", "-o", "heaptrack", program]
    rounds = [{name: cost_of(command)[0] for name, command in commands.items()} for _ in range(7)]
    each = {name: statistics.median(times[name] for times in rounds) / pairs * 1e9 for name in commands}
    show("churn, ns a pair", ", ".join(f"{name} {value:.0f}" for name, value in each.items()))
    if "heaptrack" in each:
        ratio = each["heaptrack"] / each["gputally"]
        show("churn, speed against heaptrack", f"{ratio:.1f} times", "at least 1.5", ratio >= 1.5)


def host_free(tool: str) -> None:
    program = build(OPENACC, "host_free.c")
    for what, arguments in (("free, nothing ever mapped", []), ("free, all unmapped again", ["after"])):
        rounds = [[float(output_of([*prefix, program, *arguments])) for prefix in ([], [tool])] for _ in range(7)]
        native, checked = map(min, zip(*rounds, strict=True))
        show(what, f"native {native:.1f} ns, {checked - native:+.1f} ns", "at most +5", checked - native <= 5)


def long_run(tool: str) -> None:
    events = 100_000_000
    live = cost_of([tool, "-o", "long", build(OPENACC, "churn.c"), str(events // 2)])
    for what, (seconds, megabytes) in (("run", live), ("report", cost_of([tool, "report", "long"]))):
        met = seconds < 20 and megabytes < 200
        show(f"100 million events, {what}", f"{seconds:.1f} s, {megabytes:.0f} MB", "under 20 s and 200 MB", met)
    size = sum(file.stat().st_size for file in Path("long").iterdir()) / events
    show("kept recording", f"{size:.2f} bytes an event", "at most 4", size <= 4)


def mappings(tool: str) -> None:
    program = build([*OPENACC, "-pthread"], "mappings.c")
    rounds = [(call_times([program]), call_times([tool, program])) for _ in range(3)]
    native, checked = ({name: min(times[side][name] for times in rounds) for name in rounds[0][0]} for side in (0, 1))
    added = {name: checked[name] - native[name] for name in native}
    for name, most in (("mapping_call", 1000), ("unrelated_free", 50)):
        figures = f"native {native[name]:.0f} ns, {added[name]:+.0f} ns"
        show(f"1M mapped, {name}", figures, f"at most +{most}", added[name] <= most)
    alone, together = added["one_thread"], added["eight_threads"]
    figures = f"{alone:+.1f} ns in one thread, {together:+.1f} ns in each of eight"
    show("1M mapped, malloc and free", figures, "no contention: at most 5 apart", together <= alone + 5)


def calls(tool: str) -> None:
    if not has_gpu():
        show("CUDA calls", "skipped: needs a GPU and nvcc")
        return
    program = build(["nvcc", "-g", "-O2", "-arch=native"], "calls.cu")
    peer = call_times(["compute-sanitizer", program, "1000"]) if shutil.which("compute-sanitizer") else {}
    times = by_turns([tool], [*on_cores(2), program, "1000", "-"], list(call_times([program, "1"])), 20)
    for name, (native, checked, spread) in times.items():
        sanitized = peer.get(name, float("nan"))
        figures = f"native {native:.0f} ({spread}), gputally {checked:.0f}, compute-sanitizer {sanitized:.0f}"
        if name == "launch":
            show(f"{name}, ns", f"{figures}: {checked / native - 1:+.1%}", "within 3%", checked <= native * 1.03)
        else:
            added = (checked - native) / (1 if name.startswith("memcpy") else 2)
            show(f"{name}, ns", f"{figures}: {added:+.0f} a call", "at most +250", added <= 250)


def torch_step(tool: str) -> None:
    if not has_gpu() or not importlib.util.find_spec("torch"):
        show("PyTorch step", "skipped: needs a GPU and PyTorch")
        return
    for model, most in (("launch_bound", 1.10), ("tiny_transformer", 1.10), ("transformer", 1.02)):
        command = [*on_cores(8), sys.executable, HERE / "torch_step.py", model]
        subprocess.run([tool, "--json", "one.json", *command], input=b"\n", capture_output=True, check=True)
        report = json.loads(Path("one.json").read_text())
        places = {frame["function"] for finding in report["findings"] for frame in finding["stack"]}
        if not report["checked"]["pool_blocks"] or "main" not in places or "<module>" not in places:
            sys.exit("pool blocks or Python stacks were not recorded, so the times say nothing")
        native, checked, spread = by_turns([tool], command, ["step"], 20)["step"]
        figures = f"native {native:.0f} ({spread}), gputally {checked:.0f}: {checked / native:.3f} times"
        show(f"PyTorch {model}, us", figures, f"at most {most:.2f}", checked <= native * most)


def log(tool: str) -> None:
    """Every process in the log is a new one, and writes fatal, harmless and unknown lines."""
    messages = (
        "ERROR  0:140 unable to load,  liburcu-bp.so.6 \n",
        "NOTICE  cufio-drv:705 running in compatible mode",
        "ERROR  cufio-cuda:159 unable to load, symbol  cuStreamWaitValue32_v2 \n",
        "ERROR  cufio_core:1074 cuFile initialization failed",
        "ERROR  cufio:12 something new went wrong at 0x7f3a5c000000",
    )
    lines = "".join(f" 07-05-2024 12:57:40:507 [pid=@ tid=@] {message}\n" for message in messages)
    with open("cufile.log", "w") as file:
        for pid in range(1_000_000, 1_000_000 + math.ceil(1e9 / len(lines.replace("@", "1000000")))):
            file.write(lines.replace("@", str(pid)))
    command = [tool, "doctor", "--fail-on", "never", "--allow-unchecked", "cufile.log"]
    seconds, megabytes = sorted(cost_of(command) for _ in range(3))[1]
    os.unlink("cufile.log")
    show(
        "doctor, 1 GB log", f"{seconds:.1f} s, {megabytes:.0f} MB", "10 s and 100 MB", seconds < 10 and megabytes < 100
    )


BENCHMARKS: dict[str, Callable[[str], None]] = {
    benchmark.__name__: benchmark
    for benchmark in (
        churn,
        host_free,
        long_run,
        mappings,
        updates,
        log,
        ranks,
        page,
        scaling,
        streams,
        calls,
        torch_step,
        kernels,
        machine_code,
        profile,
    )
}


def main(arguments: list[str]) -> None:
    if not arguments or not set(arguments[1:]) <= set(BENCHMARKS):
        sys.exit(f"{__doc__}\nbenchmarks: {', '.join(BENCHMARKS)}")
    tool = str(Path(arguments[0]).resolve())
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in arguments[1:] or BENCHMARKS:
            BENCHMARKS[name](tool)


if __name__ == "__main__":
    main(sys.argv[1:])

"""Builds the cubins that the tests of this folder read, and runs cubin_tool on them."""

import json
import re
import subprocess
from pathlib import Path

from cuda_tools import cuda_12_ptxas
from harness import GPUTALLY, TESTS

FOLDER = TESTS / "inject/kernels/machine/cubin"
TOOL = Path(GPUTALLY).parents[1] / "tests/cubin_tool"

# The ways to build kernels.cu, with nvcc's flags for each.
FORMS = {"plain": "-lineinfo", "debug": "-G", "linked": "-lineinfo -rdc=true"}


def output_of(*command):
    done = subprocess.run(command, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def text_of(*command):
    return output_of(*command).decode(errors="replace")


def describe(cubin):
    return json.loads(output_of(TOOL, "describe", cubin))


def refusal(mode, cubin):
    done = subprocess.run([TOOL, mode, cubin], capture_output=True)
    assert (done.returncode, done.stdout) == (1, b""), done.stderr
    return done.stderr.decode().strip()


def grown(cubin):
    path = cubin.with_suffix(".grown")
    path.write_bytes(output_of(TOOL, "grow", cubin))
    return path


def assemble(ptx, cubin, architecture, flags=(), toolkit=13):
    """CUDA 12's ptxas refuses the version that CUDA 13's nvcc states, though the code needs nothing new."""
    source = cubin.with_suffix(".ptx")
    source.write_text(re.sub(r"\.version \S+", ".version 8.4", ptx) if toolkit == 12 else ptx)
    output_of(cuda_12_ptxas() if toolkit == 12 else "ptxas", f"-arch={architecture}", *flags, source, "-o", cubin)
    return cubin


def kernels_cubin(build, folder, form="plain", architecture="sm_90", toolkit=13, bare=False):
    flags = FORMS[form]
    ptx = build(FOLDER / "kernels.cu", f"nvcc -ptx -arch=sm_80 {flags}{' -DBARE' if bare else ''}").read_text()
    cubin = folder / f"{form}-{architecture}-{toolkit}-{'bare' if bare else 'all'}.cubin"
    if form != "linked":
        return assemble(ptx, cubin, architecture, ["-g" if form == "debug" else "-lineinfo"], toolkit)
    # The second unit moves the first one's line table and its names from the start of their sections.
    other = build(FOLDER / "other_unit.cu", f"nvcc -ptx -arch=sm_80 {flags}").read_text()
    units = [
        assemble(text, cubin.with_suffix(f".{number}.cubin"), architecture, ["-c", "-lineinfo"], toolkit)
        for number, text in enumerate([other, ptx])
    ]
    output_of("nvlink", f"-arch={architecture}", *units, "-o", cubin)
    return cubin

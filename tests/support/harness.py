"""Builds test programs and runs them under the gputally that the GPUTALLY variable names."""

import fcntl
import functools
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parent.parent
ROOT = TESTS.parent
GPUTALLY = str(Path(os.environ.get("GPUTALLY", ROOT / "build/bin/gputally")).resolve())
OPENACC = "gcc -g -O1 -fopenacc -foffload=disable -pthread"
LLVM = "clang-19 -g -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu -Wl,-rpath,/usr/lib/llvm-19/lib"
# GCC 12 writes PTX that CUDA 13's ptxas no longer knows, but the driver still does.
FOR_GPU = "-foffload=nvptx-none -foffload-options=nvptx-none=-Wa,--no-verify"
GCC_GPU = f"gcc -g -O1 {FOR_GPU}"
# LLVM 19 does not recognise the machine code of CUDA 13.
LLVM_GPU = (
    "clang-19 -g -O1 -fopenmp --offload-arch=sm_90 --cuda-path=/usr/local/cuda-12 -fno-optimize-sibling-calls"
    " --libomptarget-nvptx-bc-path=/usr/lib/llvm-19/lib -Wl,-rpath,/usr/lib/llvm-19/lib"
)


@functools.cache
def has_gpu():
    return (
        bool(shutil.which("nvidia-smi")) and subprocess.run(["nvidia-smi", "-L"], capture_output=True).returncode == 0
    )


needs_gpu = pytest.mark.skipif(not has_gpu(), reason="needs a GPU")


@functools.cache
def toolkit():
    """The CUDA toolkit's folder, or None."""
    nvcc = shutil.which("nvcc")
    return Path(nvcc).resolve().parent.parent if nvcc else None


@functools.cache
def cuda_flags():
    """Where the toolkit's headers and libraries are, and those of NVIDIA's installed wheels."""
    import site

    roots = [toolkit(), toolkit() / "extras/CUPTI"]
    roots += [wheel for folder in site.getsitepackages() for wheel in sorted(Path(folder).glob("nvidia/*"))]
    folders = [folder for root in roots for folder in (root / "lib64", root / "lib") if folder.is_dir()]
    flags = [f"-I{root}/include" for root in roots if (root / "include").is_dir()]
    return flags + [f"-L{folder}" for folder in folders] + [
        "-Xlinker",
        f"-rpath={':'.join(map(str, folders))}",
    ], folders


def versioned(flag):
    """Wheels have libcudnn.so.9 but no libcudnn.so."""
    if not flag.startswith("-lcu") and flag != "-lnccl":
        return flag
    found = [file for folder in cuda_flags()[1] for file in sorted(folder.glob(f"lib{flag[2:]}.so*"))]
    return f"-l:{found[0].name}" if found else flag


@functools.cache
def flags_for(compiler):
    """What `gputally flags` prints."""
    return subprocess.run([GPUTALLY, "flags", compiler], capture_output=True, text=True, check=True).stdout.strip()


PTX_COMPILER = "libnvidia-ptxjitcompiler.so.1"  # a driver has it in the same folder


class Builder:
    """Builds each program once, even when tests run in parallel."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(exist_ok=True)

    def __call__(self, source, command=OPENACC, name=None, cuda=False):
        source = TESTS / source
        if "{flags}" in command:
            command = command.replace("{flags}", flags_for(command.split()[0]))
        key = f"{source.name} {command} {name}".encode() + source.read_bytes()
        folder = self.folder / hashlib.sha256(key).hexdigest()[:12]
        output = folder / (name or source.stem)
        compiler, *flags = shlex.split(command)
        if not output.exists() and not shutil.which(compiler):
            pytest.skip(f"needs {compiler}")
        if cuda or compiler == "nvcc":
            flags = [*map(versioned, flags), *cuda_flags()[0]]
        folder.mkdir(exist_ok=True)
        with open(folder / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not output.exists():
                built = subprocess.run(
                    [compiler, source, "-o", output, *flags], capture_output=True, text=True, cwd=folder
                )
                if re.search("cannot find -l|mkoffload|cannot find (CUDA|libdevice)", built.stderr):
                    pytest.skip(f"cannot be built here: {built.stderr.splitlines()[0]}")
                assert built.returncode == 0, built.stderr
            if source.name == "kernel_driver.c" and not (folder / PTX_COMPILER).exists():
                shutil.copy(self("stand_in/ptx_compiler.c", "gcc -shared -fPIC", PTX_COMPILER), folder)
        return output


@dataclass
class Outcome:
    status: int
    output: str
    errors: str
    report: dict

    @property
    def findings(self):
        """The errors and warnings."""
        return [finding for finding in self.report["findings"] if finding["severity"] != "note"]

    @property
    def kinds(self):
        return [finding["kind"] for finding in self.findings]

    @property
    def unchecked(self):
        return "\n".join(f"{entry['what']}: {entry['why']}" for entry in self.report["unchecked"])


def gputally(command, *arguments, folder, environment=None, **popen):
    """Run one of gputally's commands with a JSON report. The report is None if none was written."""
    report = folder / "report.json"
    report.unlink(missing_ok=True)
    done = subprocess.run(
        [GPUTALLY, command, "--json", report, *arguments],
        cwd=folder,
        env=os.environ | (environment or {}),
        capture_output=True,
        errors="replace",
        timeout=240,
        **popen,
    )
    return Outcome(
        done.returncode, done.stdout, done.stderr, json.loads(report.read_bytes()) if report.exists() else None
    )


def line_of(source, marker):
    """The number of the one line that holds the marker."""
    (number,) = [n for n, line in enumerate((TESTS / source).read_text().splitlines(), 1) if marker in line]
    return number

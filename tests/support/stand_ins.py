"""Drivers of any release, machines to go with them, and NVIDIA's real libraries, for tests without a GPU."""

import contextlib
import os
import re
import site
from pathlib import Path

import pytest
from harness import GPUTALLY, ROOT, toolkit

SYMBOLS = {
    name: int(release)
    for name, release in re.findall(
        r"SYMBOL\((cu(?!File)\w+), (\d+)", (ROOT / "src/runtimes/cuda/cuda_symbols.def").read_text()
    )
}
WHEELS = Path(GPUTALLY).parent.parent / "wheels"
SHARED = "gcc -O1 -shared -fPIC -D_GNU_SOURCE -Wl,-Bsymbolic"


def driver(build, release, version="", without=()):
    """A stand-in libcuda.so.1 with the functions of that release. With a version, it is a link as in a real driver."""
    names = [name for name, since in SYMBOLS.items() if since <= release and name not in without]
    rest = build.folder / f"functions-{release}-{'-'.join(without)}.c"
    if not rest.exists():
        draft = rest.with_suffix(f".{os.getpid()}")  # tests that run in parallel share the folder
        draft.write_text("".join(f"__attribute__((weak)) int {name}(void) {{ return 0; }}\n" for name in names))
        draft.replace(rest)
    command = f"{SHARED},-soname,libcuda.so.1 -DRELEASE={release} {rest} -ldl"
    built = build("stand_in/starting_driver.c", command, f"libcuda.so.{version or 1}")
    link = built.with_name("libcuda.so.1")
    with contextlib.suppress(FileExistsError):
        link.symlink_to(built.name)
    return link


def machine(folder, module="550.54.15", files=None):
    """A /proc, /sys and /dev with one GPU, or with none if `module` is None. A file set to None is left out."""
    with_gpu = {
        "proc/driver/nvidia/version": f"NVRM version: NVIDIA UNIX x86_64 Kernel Module  {module}  Tue Mar  5 2024\n",
        "proc/driver/nvidia/gpus/0000:01:00.0/information": "Model: \t\t Stand-in GPU\nIRQ: 1\n",
        "dev/nvidiactl": "",
        "dev/nvidia-uvm": "",
        "dev/nvidia0": "",
    }
    root = folder / "machine"
    root.mkdir(exist_ok=True)
    for name, text in ((with_gpu if module else {}) | (files or {})).items():
        if text is not None:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
    return {"GPUTALLY_SYSROOT": str(root)}


def real_library(name):
    """From the wheels that `make test` installs, or else from the toolkit or Python's packages."""
    roots = [WHEELS, *map(Path, site.getsitepackages())]
    found = [file for root in roots for file in sorted(root.glob(f"nvidia/*/lib/{name}"))]
    found += sorted(toolkit().glob(f"lib64/{name}")) if toolkit() else []
    if not found:
        pytest.skip(f"needs {name}, which scripts/wheels.sh installs")
    return found[0]

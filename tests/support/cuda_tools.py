"""NVIDIA's tools for machine code, which scripts/wheels.sh installs since a small toolkit lacks them."""

import shutil
from pathlib import Path

import pytest
from harness import GPUTALLY

FOLDER = Path(GPUTALLY).parent.parent / "wheels/cuda-tools/nvidia"


def cuda_tool(name: str) -> str:
    """The path of nvdisasm or cuobjdump."""
    found = shutil.which(name, path=FOLDER / "cu13/bin") or shutil.which(name)
    if not found:
        pytest.skip(f"needs {name}, which scripts/wheels.sh installs")
    return found


def cuda_12_ptxas() -> str:
    """It writes the earlier of the two forms of cubin, and takes PTX up to version 8.4."""
    found = shutil.which("ptxas", path=FOLDER / "cuda_nvcc/bin")
    if not found:
        pytest.skip("needs CUDA 12's ptxas, which scripts/wheels.sh installs")
    return found

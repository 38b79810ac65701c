"""The call table against the CUDA toolkit, where there is one."""

import re
import subprocess

import pytest
from harness import ROOT, TESTS, cuda_flags, toolkit
from stand_ins import WHEELS

pytestmark = pytest.mark.skipif(not toolkit(), reason="needs the CUDA toolkit")


def compile_table(*flags):
    includes = [flag for flag in cuda_flags()[0] if flag.startswith("-I")]
    includes.append(f"-I{WHEELS}/nvidia/cufile/include")
    command = ["g++", "-std=c++20", "-w", "-fsyntax-only", f"-I{ROOT}/src", f"-I{TESTS}/runtimes", *includes, *flags]
    done = subprocess.run([*command, TESTS / "runtimes/api_table.cpp"], capture_output=True, text=True)
    if "No such file" in done.stderr:
        pytest.skip("needs the headers of cuDNN and NCCL too")
    return done


def test_rows_match_the_headers():
    done = compile_table()
    assert done.returncode == 0, done.stderr[:3000]


def test_a_wrong_row_is_noticed():
    assert "static assertion failed: cuMemAlloc_v2" in compile_table("-DPLANT_A_WRONG_ROW").stderr


def test_every_release_call_of_the_driver_has_a_row():
    declared = set(re.findall(r"CUresult CUDAAPI (cu\w+)", (toolkit() / "include/cuda.h").read_text()))
    releasing = {name for name in declared if re.search("Destroy|Free|Release|Unload|Unregister|Unmap|Close", name)}
    tables = "".join((ROOT / "src/runtimes/cuda" / name).read_text() for name in ("cuda_calls.def", "cuda_recent.def"))
    rows = set(re.findall(r"\((cu[A-Za-z0-9]+)", tables))
    owned_by_a_graph = {"cuGraphDestroyNode", "cuGraphReleaseUserObject", "cuGraphMemFreeNodeGetParams"}
    assert len(releasing) > 30
    assert releasing - rows - {"cuLogicalEndpointDestroy", "cuLogicalEndpointIdRelease"} == owned_by_a_graph


def documented_statuses(header, prefix):
    """Each error code of a header, with its name and the comment above it."""
    text = (toolkit() / "include" / header).read_text()
    rows = re.findall(rf"/\*\*((?:(?!\*/).)*)\*/\s*({prefix}\w+)\s*=\s*(\d+)", text, re.S)
    assert len(rows) == len(re.findall(rf"^\s*{prefix}\w+\s*=\s*\d", text, re.M))
    return {int(code): (name, " ".join(comment.replace("*", " ").split())) for comment, name, code in rows}


def test_error_codes_match_the_headers():
    table = (ROOT / "src/runtimes/cuda/statuses.def").read_text()
    rows = {int(code): (kind, name) for code, kind, name in re.findall(r"^STATUS\((\d+), +(\w+), +(\w+)", table, re.M)}
    runtime, driver = documented_statuses("driver_types.h", "cudaError"), documented_statuses("cuda.h", "CUDA_ERROR_")
    documented = runtime | driver
    assert len(documented) > 100
    assert {code: rows.get(code, (None, None))[1] for code in documented} == {
        code: name for code, (name, _) in documented.items()
    }
    fatal = {
        code for code, (_, comment) in [*runtime.items(), *driver.items()] if "terminated and relaunched" in comment
    }
    uncorrectable_memory = 214  # the headers do not say so, but the context is lost
    assert {code for code in documented if rows[code][0] == "STICKY"} == fatal | {uncorrectable_memory}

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


ELEMENT_TYPES = {
    "float": "R_32F",
    "double": "R_64F",
    "cuComplex": "C_32F",
    "cuDoubleComplex": "C_64F",
    "__half": "R_16F",
    "__nv_bfloat16": "R_16BF",
    "void": "GIVEN",
    "int": "GIVEN",
    "int64_t": "GIVEN",
}
RENAMED = {"c": "COSINE", "s": "SINE", "mode": "SIDE"}


def blas_declarations():
    """For each function of cuBLAS's, the name, type and depth of pointers of each parameter after the first."""
    includes = [flag for flag in cuda_flags()[0] if flag.startswith("-I")]
    command = ["g++", "-E", "-P", "-x", "c++", *includes, "-"]
    text = subprocess.run(command, input="#include <cublas_v2.h>", capture_output=True, text=True, check=True).stdout
    declarations = {}
    for function, parameters in re.findall(r"cublasStatus_t\s+(cublas\w+)\s*\(([^)]*)\)\s*;", text):
        declarations[function] = []
        for parameter in parameters.split(",")[1:]:
            kind, *_, name = re.findall(r"\w+", parameter.replace("const", ""))
            declarations[function].append((name, kind, parameter.count("*") + parameter.count("[")))
    return declarations


def name_in_signature(name, depth):
    name = RENAMED.get(name, name.upper())
    return name if depth < 2 or name.endswith("ARRAY") else f"{name}ARRAY"


def test_the_signatures_of_cublas_match_its_header():
    folder = ROOT / "src/runtimes/cublas"
    signatures = dict(re.findall(r"^SIGNATURE\((\w+), +\w+, +(.*)\)", (folder / "signatures.def").read_text(), re.M))
    rows = re.findall(r"^BLAS\((\w+), +(\w+), +(\w+), +(\w+)\)", (folder / "routines.def").read_text(), re.M)
    declarations = blas_declarations()
    sizes = {"M", "N", "K", "KL", "KU", "LDA", "LDB", "LDC", "INCX", "INCY", "BATCHCOUNT"}
    for routine, signature, element, scalar in rows:
        for suffix, size_type in (("", "int"), ("_64", "int64_t")):
            found = {name_in_signature(name, depth): kind for name, kind, depth in declarations.pop(routine + suffix)}
            assert ", ".join(found) == signatures[signature].replace("REAL_BETA", "BETA"), routine
            assert {found[name] for name in sizes & found.keys()} == {size_type}, routine
            first = next(kind for name, kind in found.items() if name in ("A", "AP", "X", "AARRAY"))
            assert ELEMENT_TYPES[first] == element, routine
            for name in found.keys() & {"ALPHA", "RESULT", "SINE", "PARAM"}:
                assert ELEMENT_TYPES[found[name]] == scalar, routine
            if "BETA" in found:
                assert (found["BETA"] != found["ALPHA"]) == ("REAL_BETA" in signatures[signature]), routine
    # Every routine of BLAS has a twin with 64-bit sizes. The copies are followed in the driver.
    without_row = [name for name in declarations if name.endswith("_64")]
    assert len(rows) > 200 and all(re.search("^cublas[SG]et|Grouped", name) for name in without_row), without_row

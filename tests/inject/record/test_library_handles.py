"""The handles of NCCL, cuBLASLt and cuFFT, and CUDA's fatal errors, over stand-ins."""

import re
import sys

import pytest
from harness import TESTS
from stand_ins import SHARED, driver
from test_scenarios import run_case

SOURCE = TESTS / "programs/library_handles.c"


@pytest.mark.parametrize("case", re.findall(r"^CASE\((\w+)", SOURCE.read_text(), re.M))
def test_case(build, run, tmp_path, monkeypatch, case):
    libraries = build("stand_in/libraries.c", SHARED, "libnccl_stand_in.so")
    monkeypatch.setenv("FRAMEWORK", str(build("programs/framework.c", SHARED, "libtorch_cuda.so")))
    run_case(run, tmp_path, SOURCE, case, build(SOURCE, f"gcc -g {libraries} -ldl"), keeps=False)


@pytest.mark.parametrize(
    ("code", "name", "kinds"),
    [
        (226, "CONTAINED", ["api-error"]),
        (721, "TENSOR_MEMORY_LEAK", ["api-error"]),
        (810, "MPS_CLIENT_TERMINATED", ["api-error"]),
        (911, "EXTERNAL_DEVICE", ["api-error"]),
        (912, "INVALID_CLUSTER_SIZE", ["api-error", "leak"]),
    ],
)
def test_nothing_is_a_leak_after_an_error_that_ends_cuda(build, run, monkeypatch, code, name, kinds):
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)  # it may lead to a real driver
    library = driver(build, 12040)
    program = build("programs/give_up.c", f"gcc -g {library} -Wl,-rpath,{library.parent}")
    outcome = run(program, environment={"STAND_IN_LOAD": str(code)})
    assert sorted(outcome.kinds) == kinds
    assert f"(CUDA_ERROR_{name})" in outcome.errors


def test_each_caller_gets_the_release_of_cublas_that_it_was_linked_with(build, run):
    callers = []
    for release in 12, 13:
        name = f"libcublas.so.{release}"
        library = build(
            "programs/cublas_releases.c", f"{SHARED},-soname,{name},--default-symver -DRELEASE={release}", name
        )
        callers.append(build("programs/cublas_releases.c", f"{SHARED} {library} -Wl,-rpath,{library.parent}"))
    script = "import ctypes, sys; print(*(ctypes.CDLL(path, ctypes.RTLD_GLOBAL).ask() for path in sys.argv[1:]))"
    assert run(sys.executable, "-S", "-c", script, *callers).output == "12 13\n"

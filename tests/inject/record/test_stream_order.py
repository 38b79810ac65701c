"""What the recorder writes of the CUDA driver's streams is enough to tell a race from its correct twin."""

import re
import subprocess

import pytest
from harness import ROOT, TESTS
from test_scenarios import run_case

SOURCE = TESTS / "programs/stream_order.c"


@pytest.mark.parametrize("case", re.findall(r"^CASE\((\w+)", SOURCE.read_text(), re.M))
def test_order(build, run, tmp_path, monkeypatch, case):
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)  # it may lead to a real driver
    monkeypatch.setenv("OMPI_MCA_ess_singleton_isolated", "1")  # one rank needs no daemon
    monkeypatch.setenv("OMPI_MCA_btl", "self")
    monkeypatch.setenv("OMPI_MCA_pml", "ob1")
    shared = "gcc -O1 -shared -fPIC -Wl,-Bsymbolic-functions,-soname,libstreams.so"
    driver = build("stand_in/stream_driver.c", shared, "libstreams.so")
    compiler = "mpicc -DWITH_MPI" if case.startswith("mpi") else "gcc"
    program = build(SOURCE, f"{compiler} -g -pthread {driver} -Wl,-rpath,{driver.parent}")
    run_case(run, tmp_path, SOURCE, case, program, keeps=False)


def test_touches_of_pinned_pages_are_seen_without_harm(build):
    sources = f"-I{ROOT / 'src'} {ROOT / 'src/inject/record/cuda/page_touches.c'}"
    subprocess.run([build("programs/page_touches.c", f"gcc -g -D_GNU_SOURCE {sources}")], check=True)

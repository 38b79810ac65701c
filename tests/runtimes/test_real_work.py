"""What the rows say that cuBLAS, cuBLASLt and NCCL read and write, against what those libraries really do."""

import re
import subprocess

from harness import ROOT, TESTS, needs_gpu

SOURCES = [
    *sorted((TESTS / "runtimes/real_work").glob("*_trials.c")),
    *(ROOT / "src/runtimes" / name for name in ("calls.c", "library_work.c", "accesses.c", "nccl/nccl_work.c")),
    *sorted((ROOT / "src/runtimes/cublas").glob("*.c")),
]
COMMAND = f"gcc -O2 -D_GNU_SOURCE -I{ROOT}/src {' '.join(map(str, SOURCES))} -lcudart -lcublas -lcublasLt -lnccl -ldl"


@needs_gpu
def test_the_libraries_touch_what_their_rows_say(build):
    program = build("runtimes/real_work/trial.c", COMMAND, cuda=True)
    done = subprocess.run([program, "blas", "matmul", "nccl", "planted"], capture_output=True, text=True, timeout=240)
    totals = re.findall(r"^(\w+): (\d+) tried, \d+ unsupported, (\d+) failures", done.stdout, re.M)
    tried = {name: int(count) for name, count, _ in totals}
    assert {name for name, _, failures in totals if int(failures)} == {"planted"}, done.stdout[:5000]
    assert tried["blas"] > 1600 and tried["matmul"] > 100 and tried["nccl"] >= 18, done.stdout[:5000]

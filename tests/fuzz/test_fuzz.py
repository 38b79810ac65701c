"""Short, seeded fuzzing of all that the command reads; test_ptx.py does the same for device code.

FUZZ_SCALE multiplies the number of runs, and FUZZ_SEED changes them. docs/architecture.md says how to bring in
libFuzzer.
"""

import json
import os
import shutil
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest
from archives import records_of
from harness import GPUTALLY, ROOT, TESTS
from stand_ins import SHARED
from test_doctor_logs import FALLBACK, HANDED_OVER, MISSING, lines, messages_of_the_table
from test_histograms import PLAIN, regular, uhi
from test_recordings import SAMPLE
from test_validate_file import GOOD

FUZZER = Path(os.environ.get("FUZZER", Path(GPUTALLY).parent.parent / "tests/fuzz_readers"))


def recordings(build):
    return [file.read_bytes() for file in sorted(SAMPLE.glob("*.gtr"))]


def records(build):
    """The smallest recordings that between them have each pair of successive types of record."""
    seen = set()
    files = [records_of(file) for file in sorted(TESTS.glob("recordings/*/*.gtr"))]
    for each in sorted(files, key=lambda each: sum(map(len, each))):
        each = each if len(each) < 600 else each[:400] + each[-200:]
        pairs = {(first[0], second[0]) for first, second in pairwise(each)}
        if pairs - seen:
            seen |= pairs
            yield b"".join(each)


def spools(build):
    return [content + bytes(8) for content in records(build)]


def logs(build):
    known = [f"ERROR  cufio:1 {message}" for message in messages_of_the_table()]
    yield from ("".join(lines(MISSING + known[at : at + 8] + FALLBACK)) for at in range(0, len(known), 8))
    yield from HANDED_OVER.values()
    yield "libgomp: Trying to map into device [0x10..0x90) object when [0x10..0x50) is already mapped"


def suppressions(build):
    rules = '# why\nleak resource=mapping function=case_* file=scenarios/*.c\n*-mapping under="m[a]in" module=acc\\_*\n'
    return [rules, rules.encode("utf-16"), "\ufeffLeak\u00a0Function=\u201ca b\u201d # why\r\n"]


def histograms(build):
    square = regular(2, flow=True), {"type": "category_str", "categories": ["a", "b"], "flow": False}
    samples = [
        PLAIN,
        "sep=;\nlow;high;count;error\n0;0,5;12;1\n0,5;inf;1\u202f234;2\nTotal;;1246;\n",
        "# name x y count\na 0 0 50\na 0 1 9\na 1 0 70\nb 0 0 1e3\n",
        'eta,passed,total\n"barrel",10,100\nendcap,50,90\n',
        "bin,entries,mean\nunderflow,50,1\n0,50,2\n1,70,3\n",
        "run,7\ncut,count,time,state\n#1,np.int64(5),3ms,ok\n#2,7±1,,hot\nTotal,12\nSource: x\n",
        ",0,1,2\n0,40,10,10\n1,90,20,10\n",
        json.dumps({"a": [uhi(regular(3), values=[120, 30, float("nan")])]}),
        json.dumps(uhi(*square, index=[[0, 3], [1, 0]], values=[70, 120])),
        json.dumps(uhi({"type": "variable", "edges": [0, 1, 4]}, type="weighted", values=[50, 9], variances=[9, 1])),
        json.dumps(uhi({"type": "boolean"}, type="mean", values=[1, 2], variances=[1, 1], counts=[50, 90])),
    ]
    return samples + [f"{sample}\f{sample.replace('0', '5', 2)}" for sample in samples]


def reports(build):
    whole = json.loads((SAMPLE / "report.json").read_text())
    parts = [json.dumps(whole | {"findings": whole["findings"][at : at + 2], "processes": []}) for at in range(6)]
    return parts + [f"{first}\f{second}" for first, second in pairwise(parts)]


def validations(build):
    files = [ROOT / "examples/validation.yaml", ROOT / "src/tools/validate/starter.yaml"]
    merged = GOOD.replace("  gpu:", "  gpu: &gpu") + "  more: {<<: *gpu, checks: [{command: x, pattern: '([0-9])'}]}\n"
    return [text.replace("validation.yaml", ".") for text in (GOOD, merged, *(file.read_text() for file in files))]


def programs(build):
    flags = f"{SHARED},-soname,libcuda.so.1,--default-symver,-z,noseparate-code,-s"
    library = build("stand_in/driver.c", flags, "libcuda.so.1")
    yield library.read_bytes()
    yield build("programs/reach_driver.c", f"{SHARED},-z,noseparate-code,-s -DLINKED {library}").read_bytes()


READERS = {
    "records": (records, 1500),
    "recording": (recordings, 300),
    "spool": (spools, 200),
    "log": (logs, 1500),
    "suppressions": (suppressions, 1000),
    "histograms": (histograms, 5000),
    "reports": (reports, 2000),
    "validation": (validations, 3000),
    "program": (programs, 5000),
}


@pytest.mark.skipif(not FUZZER.exists(), reason="needs a build with GPUTALLY_TESTS")
@pytest.mark.parametrize("reader", READERS)
def test_fuzz(build, tmp_path, reader):
    samples, runs = READERS[reader]
    runs *= int(os.environ.get("FUZZ_SCALE", "1"))
    shutil.copytree(SAMPLE, tmp_path / "sample")
    (tmp_path / "corpus").mkdir()
    for number, sample in enumerate(samples(build)):
        (tmp_path / f"corpus/{number}").write_bytes(sample if isinstance(sample, bytes) else sample.encode())
    command = [FUZZER, f"-seed={os.environ.get('FUZZ_SEED', '1')}", f"-runs={runs}", "corpus"]
    environment = os.environ | {"FUZZ_READER": reader}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, errors="replace")
    assert done.returncode == 0, f"the input is in {tmp_path}\n{done.stderr[-6000:]}"
    assert f"Done {runs} runs" in done.stderr

import shutil

from harness import OPENACC, ROOT, line_of, needs_gpu
from validation import validate

CABLE = "../examples/cable/cable.c"
PLAN = ROOT / "examples/validation.yaml"
PIXELS = "../examples/pixel_hits/pixel_hits.cu"


def test_cable(build, run):
    faulty, fixed = run(build(CABLE, f"{OPENACC} -lm")), run(build(CABLE, f"{OPENACC} -DFIXED -lm"))
    (finding,) = faulty.findings
    assert (faulty.status, finding["kind"], finding["count"]) == (23, "stale-mapping", 2)
    assert finding["location"]["line"] == line_of(CABLE, "acc_copyin(cells->voltage")
    assert (fixed.status, fixed.report["findings"], fixed.output) == (0, [], faulty.output)


@needs_gpu
def test_pixel_hits(build, run):
    faulty, fixed = (run(build(PIXELS, f"nvcc -g -O2 -arch=native {form}")) for form in ("", "-DFIXED"))
    assert [(leak["location"]["line"], leak["count"], leak["bytes"]) for leak in faulty.findings] == [
        (line_of(PIXELS, "cudaMalloc(&layer_starts_"), 4, 176),
        (line_of(PIXELS, "cudaMalloc(&beam_"), 4, 48),
    ]
    assert (faulty.status, fixed.status, fixed.findings) == (23, 0, [])
    assert "of which 0 differ" in fixed.output


def test_their_validation_without_a_gpu(tmp_path):
    done = validate(tmp_path, PLAN)
    assert (done.verdict, done.changes) == ((24, "unchecked"), [("fixed", "stale-mapping")])
    assert {(cell["status"], cell["cause"]) for cell in done.cells(workflow="pixels-gpu")} == {
        ("did-not-run", "no GPU")
    }
    assert done.statuses(workflow="pixels-cpu") == ["passed" if shutil.which("nvcc") else "did-not-run"] * 2


@needs_gpu
def test_their_validation(tmp_path):
    done = validate(tmp_path, PLAN)
    assert done.verdict == (0, "passed"), done.output
    assert done.changes == [("fixed", "stale-mapping"), ("fixed", "leak"), ("fixed", "leak")]
    assert done.statuses(build="after") == ["passed"] * 7
    (between,) = [each for each in done.summary["histograms"] if each["against"]["workflow"] != each["workflow"]]
    assert [entry["result"] in ("identical", "agrees") for entry in between["histograms"]] == [True] * 3
    assert [len(build["rates"]) for build in done.summary["throughput"][0]["builds"]] == [5, 5]

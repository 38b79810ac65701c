from harness import OPENACC, line_of, needs_gpu

CABLE = "../examples/cable/cable.c"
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

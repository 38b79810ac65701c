"""It takes the whole device, so it must not run beside other tests that need a GPU."""

from harness import line_of, needs_gpu


@needs_gpu
def test_the_shadow_gives_way_when_the_device_is_full(build, run, whole_gpu):
    source = "programs/fill_device.cu"
    outcome = run("--kernels", build(source, "nvcc -g -lineinfo -arch=sm_90"))
    assert (outcome.status, outcome.kinds) == (23, ["out-of-bounds"]), outcome.errors
    (launch,) = (place for place in outcome.findings[0]["related"] if place["role"] == "launched")
    assert launch["location"]["line"] == line_of(source, "// past the end")
    assert "device memory ran short" in outcome.unchecked

"""When the kernel checker runs out of host memory, it stops checking and the program goes on."""

import re

import pytest
from test_kernel_loading import PTX, with_stand_in  # noqa: F401


@pytest.fixture
def starve(build, run, with_stand_in, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    program = build("programs/starve_checker.c", f"{with_stand_in} -D_GNU_SOURCE")
    (tmp_path / "image").write_text(PTX)

    def starve(first, last, step=1):
        outcome = run("--kernels", program, "image", str(first), str(last), str(step))
        ran_out = re.search(r"ran out (\d+) times", outcome.output)
        assert ran_out, outcome.errors
        return outcome, int(ran_out[1])

    return starve


def test_with_enough_memory_the_program_is_clean(starve):
    outcome, ran_out = starve(10**6, 10**6)
    assert (ran_out, outcome.findings, outcome.report["verdict"]) == (0, [], "clean")
    assert outcome.unchecked == "late accesses to some freed blocks: device memory ran short"


@pytest.mark.parametrize("cache", ["cold", "warm"])
def test_the_program_goes_on_whichever_allocation_fails(starve, cache):
    if cache == "warm":
        starve(10**6, 10**6)
    # The cold run is for the rewriter's many allocations, so it takes only some.
    outcome, ran_out = starve(0, 10**6, step=1 if cache == "warm" else 23)
    assert ran_out > 10
    assert (outcome.status, outcome.findings) == (125, [])
    assert "the kernel checker ran out of host memory" in outcome.unchecked


@pytest.mark.parametrize("allocations", [0, 30])
def test_one_process_that_ran_out_is_no_pass(starve, allocations):
    outcome, ran_out = starve(allocations, allocations)
    assert (ran_out, outcome.status, outcome.findings, outcome.report["verdict"]) == (1, 125, [], "unchecked")
    assert "the kernel checker ran out of host memory" in outcome.unchecked

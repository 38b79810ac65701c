"""One thread's long call must not hold up the analysis of the others, nor change what is found."""

import pytest
from harness import OPENACC, line_of

SOURCE = "programs/slow_call.c"
ILLEGAL_ADDRESS = "700"
RECORDED_MEGABYTES = 144


@pytest.fixture
def slow_call(build):
    driver = build("stand_in/slow_driver.c", "gcc -shared -fPIC", "libcuda.so.1")
    return build(SOURCE, f"{OPENACC} {driver}")


def places(outcome):
    return [(finding["kind"], finding["location"]["line"]) for finding in outcome.findings]


@pytest.mark.parametrize("call", ["region", "copy", "free"])
def test_spool_is_reused_during_a_long_call(run, slow_call, call):
    outcome = run(slow_call, call, "0")
    assert (outcome.status, outcome.findings, outcome.report["complete"]) == (0, [], True)
    assert outcome.report["checked"]["allocations"] == 1_500_001
    assert int(outcome.output) < RECORDED_MEGABYTES * 0.75


@pytest.mark.parametrize("call", ["copy", "free"])
def test_long_call_that_fails_is_reported(run, report, slow_call, call):
    for outcome in (run("-o", "kept", slow_call, call, ILLEGAL_ADDRESS), report("kept")):
        assert places(outcome) == [("api-error", line_of(SOURCE, f"// the {call}"))]
        assert "CUDA_ERROR_ILLEGAL_ADDRESS" in outcome.errors + outcome.output


def test_abort_during_a_long_call_names_that_call(run, slow_call):
    assert [line for _, line in places(run(slow_call, "copy", "abort"))] == [line_of(SOURCE, "// the copy")]

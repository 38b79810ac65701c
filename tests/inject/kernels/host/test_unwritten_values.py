"""What the host makes of the log's entries for followed values. The kernel `carry` copies one word."""

import pytest
from stand_in_gpu import UNWRITTEN, packed

# A followed load has a site for its bounds, then a sure and an unsure one. Its store has a second for the copy.
SURE, UNSURE, COPY = (60, 1), (60, 2), (61, 1)


def reads(outcome):
    return [finding for finding in outcome.findings if finding["kind"] == "uninitialized-read"]


@pytest.mark.parametrize(
    ("sites", "severity"), [([SURE], "error"), ([UNSURE], "warning"), ([UNSURE, SURE], "error"), ([COPY], None)]
)
def test_only_a_value_that_has_mattered_is_an_error(on_stand_in, sites, severity):
    def program(gpu, sites):
        start, carry = gpu.allocate(100), gpu.kernel("carry")
        gpu.launch(carry, start)
        for line, later in sites:
            thread = packed("8I", 0, 0, 0, 64, 0, 0, 0, 4)
            gpu.call("stand_in_report", carry, gpu.site(carry, line) + later, UNWRITTEN, start, 0, thread)
        gpu.wait()

    found = reads(on_stand_in(program, sites))
    assert [finding["severity"] for finding in found] == ([severity] if severity else [])
    assert [finding["location"]["line"] for finding in found] == ([60] if severity else [])


@pytest.mark.parametrize(("fetched", "severities"), [("target", []), ("other", ["warning"])])
def test_a_copy_is_named_when_it_is_used_and_may_be_fetched(on_stand_in, fetched, severities):
    def program(gpu, fetched, copy):
        blocks = {"source": gpu.allocate(300), "target": gpu.allocate(200), "other": gpu.allocate(200)}
        carry, work = gpu.kernel("carry"), gpu.kernel("work")
        gpu.launch(carry, blocks["source"], blocks["target"])
        site, thread = gpu.site(carry, copy[0]) + copy[1], packed("8I", 0, 0, 0, 64, 0, 0, 0, 4)
        gpu.call("stand_in_report", carry, site, UNWRITTEN, blocks["target"], blocks["source"] + 8, thread)
        gpu.launch(work, blocks["target"])
        gpu.fault(work, 10, UNWRITTEN, blocks["target"] + 4)
        gpu.wait()
        gpu.cuMemcpyDtoH_v2(gpu.host, blocks[fetched], 200)

    use, *fetches = reads(on_stand_in(program, fetched, COPY))
    assert (use["severity"], use["location"]["line"]) == ("error", 10)
    assert "into which a kernel copied unwritten memory from another block, of 300 bytes" in use["message"]
    assert [finding["severity"] for finding in fetches] == severities

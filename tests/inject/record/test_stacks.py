"""A stack that is recognised from the recorder's cache must be the one that unwinding would give."""

import pytest
from harness import OPENACC


@pytest.mark.parametrize("flags", ["-O0", "-O1", "-O1 -DINDIRECT", "-O2 -DINDIRECT -fno-omit-frame-pointer"])
def test_frame_of_variable_size_does_not_mix_up_its_callers(build, run, flags):
    outcome = run(build("programs/variable_frames.c", f"{OPENACC} {flags} -fno-stack-clash-protection"))
    assert [(leak["kind"], leak["count"]) for leak in outcome.findings] == [("leak", 32)]
    assert "leaky_step" in outcome.errors
    assert "tidy_step" not in outcome.errors

"""A kernel that may recurse has no bound on its stack, so the host must make room there for the routines."""

import pytest
from cubins import kernels_cubin
from patched import patch
from test_ptx import needs_ptxas


@needs_ptxas
@pytest.mark.parametrize("form", ["plain", "linked"])
def test_only_the_recursive_kernel_is_marked(build, tmp_path, form):
    assert patch(kernels_cubin(build, tmp_path, form), "sm_90").recursive == {"recursive"}

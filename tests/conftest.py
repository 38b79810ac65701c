import functools
import os

import pytest
from harness import Builder, gputally


@pytest.fixture
def build(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    return Builder((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "programs")


@pytest.fixture
def run(tmp_path):
    return functools.partial(gputally, "run", folder=tmp_path)


@pytest.fixture
def report(tmp_path):
    return functools.partial(gputally, "report", folder=tmp_path)

import fcntl
import functools
import os
import signal
from pathlib import Path

import pytest
import stages
from browser import chromium
from harness import Builder, gputally, needs_gpu


@pytest.hookimpl(tryfirst=True)  # before pytest's own plugin reads the option
def pytest_configure(config):
    """TEST_RESULTS names a JUnit file. In PYTEST_ADDOPTS, the option would also reach the pytests that tests start."""
    os.environ["GPUTALLY_ABORT_ON_BUG"] = "1"  # a failed assertion must fail the test, wherever it is
    config.option.xmlpath = config.option.xmlpath or os.environ.get("TEST_RESULTS")


def pytest_sessionstart():
    """A shell script's background job starts with SIGINT ignored, and would pass that on to the tests of Ctrl-C."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def uses_gpu(item):
    return needs_gpu.mark in item.iter_markers()


def pytest_collection_modifyitems(config, items):
    stage = os.environ.get("TEST_STAGE")
    if stage == "gpu":
        wanted = {item.nodeid for item in items if uses_gpu(item)}
        stages.keep_only(config, items, wanted.__contains__)
    elif stage:
        stages.keep_only(config, items, functools.partial(stages.belongs_to, stage))


@pytest.fixture(scope="session")
def common_folder(tmp_path_factory):
    """A folder that all of pytest-xdist's workers share."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture
def build(common_folder):
    """TEST_PROGRAMS names a folder to keep the programs in, so they can be built on one machine and run on another."""
    return Builder(Path(os.environ.get("TEST_PROGRAMS", common_folder / "programs")))


@pytest.fixture(autouse=True)
def gpu_share(request, monkeypatch, common_folder):
    """Tests share the GPU, through a lock that the fixture whole_gpu takes for itself.

    The others must not see it: libgomp uses a GPU if it finds one, even for a program that was built for the host.
    """
    with open(common_folder / "gpu.lock", "w") as lock:
        if uses_gpu(request.node):
            fcntl.flock(lock, fcntl.LOCK_SH)
        else:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
        yield lock


@pytest.fixture
def whole_gpu(gpu_share):
    fcntl.flock(gpu_share, fcntl.LOCK_EX)


@pytest.fixture(autouse=True)
def private_cache(common_folder, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(common_folder / "cache"))


@pytest.fixture
def run(tmp_path):
    return functools.partial(gputally, "run", folder=tmp_path)


@pytest.fixture
def report(tmp_path):
    return functools.partial(gputally, "report", folder=tmp_path)


@pytest.fixture(scope="session")
def browser():
    with chromium() as driver:
        yield driver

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
    config.option.xmlpath = config.option.xmlpath or os.environ.get("TEST_RESULTS")


def pytest_sessionstart():
    """A shell script's background job starts with SIGINT ignored, and would pass that on to the tests of Ctrl-C."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(config, items):
    if "TEST_STAGE" in os.environ:
        stages.keep_only(config, items, functools.partial(stages.belongs_to, os.environ["TEST_STAGE"]))


@pytest.fixture
def build(tmp_path_factory):
    """TEST_PROGRAMS names a folder to keep the programs in, so they can be built on one machine and run on another."""
    if "TEST_PROGRAMS" in os.environ:
        return Builder(Path(os.environ["TEST_PROGRAMS"]))
    base = tmp_path_factory.getbasetemp()
    return Builder((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "programs")


@pytest.fixture(autouse=True)
def hide_gpu_unless_needed(request, monkeypatch):
    """libgomp uses a GPU if it finds one, even for a program that was built for the host."""
    if needs_gpu.mark not in request.node.iter_markers():
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    base = tmp_path_factory.getbasetemp()
    monkeypatch.setenv("XDG_CACHE_HOME", str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"))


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

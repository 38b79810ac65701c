"""A user's tests, for the pytest plugin. Those whose names end in "fails" must."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import gputally
import pytest

gomp = ctypes.CDLL("libgomp.so.1")
gomp.acc_malloc.restype = ctypes.c_void_p
gomp.acc_free.argtypes = [ctypes.c_void_p]


class Buffer:
    def __init__(self, size):
        self.block, self.cycle = gomp.acc_malloc(size), self

    def __del__(self):
        gomp.acc_free(self.block)


@pytest.fixture(scope="session")
def shared():
    return Buffer(50_000_000)


@pytest.fixture
def own():
    blocks = []
    yield blocks
    for block in blocks:
        gomp.acc_free(block)


@pytest.mark.gputally(limit="1 MB")
def test_first_to_use_a_shared_fixture(shared):
    Buffer(1000)


def test_leak_fails():
    gomp.acc_malloc(4096)  # the leak


def test_after_a_leak():
    Buffer(8)


def test_released_in_teardown(own):
    own.append(gomp.acc_malloc(8))


@pytest.mark.gputally(limit="1 MB")
def test_over_its_limit_fails():
    Buffer(2_000_000)


@pytest.mark.gputally(keep=True)
def test_kept_on_purpose():
    gomp.acc_malloc(8)


def test_overrun_fails(own):
    own.append(gomp.acc_malloc(8))
    gomp.acc_memcpy_to_device(ctypes.c_void_p(own[0]), b"x" * 16, 16)


def test_own_assertion_fails():
    assert not gomp.acc_malloc(8)


@pytest.mark.gputally(limit="much")
def test_wrong_marker_fails():
    pass


class TestInAClass:
    def setup_method(self):
        self.buffer = Buffer(8)

    def test_what_is_kept_on_self(self):
        self.other = Buffer(8)


def test_in_a_worker_that_once_kept_something_fails():
    def work():
        with gputally.keeping():
            gomp.acc_malloc(8)
        gomp.acc_malloc(8)

    with ThreadPoolExecutor() as workers:
        workers.submit(work).result()

"""Uses a real runtime through ctypes, which gives up the GIL for each call. Its argument names what it does."""

import ctypes
import sys
import threading

gomp = ctypes.CDLL("libgomp.so.1")
gomp.acc_malloc.restype = ctypes.c_void_p
gomp.acc_free.argtypes = [ctypes.c_void_p]


def take(size):
    return gomp.acc_malloc(size)  # the call


class Größe:
    def __init__(self):
        self.block = take(8)  # in the constructor


def produce():
    yield take(8)  # in the generator


def nested():
    for _ in range(100):  # long enough for the interpreter to specialise
        Größe()  # makes an object


def through_native_code():
    compare = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(lambda *_: next(produce()) and 0)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, compare)  # sorts


def in_threads():
    def work():
        for _ in range(200):
            gomp.acc_free(take(8))
            sum(range(100))
        take(8)  # in a thread

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def from_cells():
    for number in range(50):
        exec(compile("\n" * (number % 2) + "gomp.acc_malloc(8)", f"cell-{number // 2}", "exec"))


def deep(depth=400):
    return deep(depth - 1) if depth else take(8)


def with_a_thread_that_outlives_python():
    def work():
        while True:
            gomp.acc_free(take(8))

    threading.Thread(target=work, daemon=True).start()
    gomp.acc_free(take(8))


def tidy():
    gomp.acc_free(take(8))


def in_scopes():
    import gputally

    with gputally.scope("tidy"):
        tidy()
        gputally.keep(take(8))
        with gputally.keeping():
            take(8)
    with gputally.scope("forgetful"):
        block = take(16)  # in a scope
    gomp.acc_free(block)
    blocks = []
    for _ in range(40):
        gputally.step()
        blocks.append(take(32))
    for block in blocks:
        gomp.acc_free(block)
    print(gputally.running())


def in_tasks():
    import asyncio

    import gputally

    async def task(name, turns):
        with gputally.scope(name):
            block = take(8)
            for _ in range(turns):
                await asyncio.sleep(0)
            gomp.acc_free(block)

    async def both():
        with gputally.scope("all"):
            await asyncio.gather(task("a", 1), task("b", 3))

    asyncio.run(both())


globals()[sys.argv[1]]()  # starts

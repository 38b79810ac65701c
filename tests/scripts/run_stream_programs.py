"""Runs the scripts from tests/support/stream_scripts.py over the stand-in driver. usage: DRIVER JSON"""

import ast
import ctypes
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

driver = ctypes.CDLL(sys.argv[1])
threads = [ThreadPoolExecutor(1) for _ in range(3)]


def wide(*numbers):
    return [ctypes.c_uint64(number) if isinstance(number, int) else number for number in numbers]


def on(thread, function):
    return threads[thread].submit(function).result()


def make(function, *arguments):
    handle = ctypes.c_uint64()
    assert function(ctypes.byref(handle), *wide(*arguments)) == 0
    return handle.value


def end_capture(stream):
    graph = ctypes.c_uint64()
    assert driver.cuStreamEndCapture(*wide(stream, ctypes.byref(graph))) == 0
    return make(driver.cuGraphInstantiateWithFlags, graph.value, 0)


names = {"cu": driver, "wide": wide, "on": on, "make": make, "end_capture": end_capture}
names["handle"] = lambda: ctypes.pointer(ctypes.c_uint64())
names["nothing"] = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
names["buffers"] = [make(driver.cuMemAlloc_v2, 512) for _ in range(3)] + [0x60000000]
for first_line, text in json.loads(Path(sys.argv[2]).read_text()):
    exec(compile(ast.increment_lineno(ast.parse(text), first_line - 1), "generated.py", "exec"), dict(names))

"""Races between PyTorch's and CuPy's streams. test_frameworks.py runs each case; the comments are those of scenarios.

options(races): --kernels
options(is_ordered): --kernels
unchecked(is_ordered): kernel
"""

import sys

import cupy
import torch

SIZE = 1 << 20


def prefetch(waits, records):
    side, host = torch.cuda.Stream(), torch.ones(SIZE).pin_memory()
    total = torch.zeros(SIZE, device="cuda")
    torch.cuda.synchronize()
    for _ in range(4):
        with torch.cuda.stream(side):
            batch = host.to("cuda", non_blocking=True)  # expect(races): stream-race hint~record_stream
        if waits:
            torch.cuda.current_stream().wait_stream(side)
        if records:
            batch.record_stream(torch.cuda.current_stream())
        if waits:
            total += batch
        else:
            total -= batch  # expect(races): stream-race hint~wait_stream
        del batch
    torch.cuda.synchronize()


def fetch(waits):
    result = torch.ones(SIZE, device="cuda").to("cpu", non_blocking=True)  # expect(races): stream-race message~host
    if waits:
        torch.cuda.synchronize()
    print(result[SIZE // 2].item())
    torch.cuda.synchronize()


def multiply(waits):
    side, host = torch.cuda.Stream(), torch.ones(256, 256).pin_memory()
    matrix = torch.ones(256, 256, device="cuda")
    torch.mm(matrix, matrix)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        matrix.copy_(host, non_blocking=True)
    if waits:
        torch.cuda.current_stream().wait_stream(side)
    torch.mm(matrix, matrix)  # expect(calls_race): stream-race hint~wait_stream
    torch.cuda.synchronize()


def reuse_in_cupy(waits):
    first, second = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    with first:
        source, target = cupy.zeros(SIZE), cupy.zeros(SIZE)
        first.synchronize()
        target.data.copy_from_device_async(source.data, source.nbytes, second)
        if waits:
            first.wait_event(second.record())
        del source
        cupy.zeros(SIZE)  # expect(calls_race): stream-race message~pool
    cupy.cuda.Device().synchronize()


def case_calls_race():
    multiply(waits=False)
    reuse_in_cupy(waits=False)


def case_races():
    prefetch(waits=False, records=True)
    prefetch(waits=True, records=False)
    fetch(waits=False)


def case_is_ordered():
    prefetch(waits=True, records=True)
    fetch(waits=True)
    multiply(waits=True)
    reuse_in_cupy(waits=True)


globals()["case_" + sys.argv[1]]()

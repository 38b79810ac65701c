"""A kernel of our own on the blocks of a framework's pool. usage: cupy|torch correct|past|freed"""

import sys

import cupy
import numpy

framework, case = sys.argv[1:]
store = cupy.RawKernel('extern "C" __global__ void store(int *p, int i) { p[i] = 1; }', "store", ("-lineinfo",))
if framework == "torch":
    import torch


def allocate(count):
    if framework == "torch":
        tensor = torch.zeros(count, dtype=torch.int32, device="cuda")  # by torch
        return tensor, numpy.uint64(tensor.data_ptr())
    array = cupy.zeros(count, cupy.int32)  # by cupy
    return array, numpy.uint64(array.data.ptr)


for count in range(1, 600, 37):
    array, pointer = allocate(count)
    store((1,), (1,), (pointer, numpy.int32(count - 1)))
    del array
cupy.cuda.Device().synchronize()

count = 250
(array, pointer), neighbour = allocate(count), allocate(count)
if case == "freed":
    del array  # the release
store((1,), (1,), (pointer, numpy.int32(count if case == "past" else count - 1)))  # the launch
cupy.cuda.Device().synchronize()

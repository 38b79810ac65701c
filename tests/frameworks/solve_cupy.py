"""Kernels, FFTs, random numbers and linear algebra in CuPy. It prints the same from run to run."""

import cupy

cupy.random.seed(1)
matrix = cupy.random.rand(128, 128) + 128 * cupy.eye(128)
with cupy.cuda.Stream(non_blocking=False):
    for step in range(20):
        solution = cupy.linalg.solve(matrix, cupy.full(128, step + 1.0))
        print(float(cupy.abs(cupy.fft.fft(cupy.sort(matrix @ solution + solution))).sum()).hex())

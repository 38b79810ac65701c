"""A user's tests of GPU code, for the pytest plugin. Those whose names end in "fails" must."""

import cupy
import pytest
import torch

CACHE = []


@pytest.mark.gputally(limit="5 MB")
def test_first_use_of_cublas():
    a = torch.randn(256, 256, device="cuda", requires_grad=True)
    (torch.nn.functional.linear(a, a, a[0]) @ a).sum().backward()


def test_first_use_of_cudnn_and_cufft():
    image = torch.randn(1, 3, 32, 32, device="cuda")
    torch.nn.Conv2d(3, 4, 3).cuda()(torch.fft.fft2(image).abs()).sum().backward()


def test_first_use_of_cusolver():
    torch.linalg.inv(torch.eye(8, device="cuda"))


def test_first_use_of_cupy():
    a = cupy.random.rand(64, 64)
    cupy.linalg.inv(cupy.fft.fft(a @ a).real + cupy.eye(64)).sum()


def test_kept_tensor_fails():
    CACHE.append(torch.ones(1000, device="cuda"))  # the kept tensor


def test_kept_array_fails():
    CACHE.append(cupy.ones(1000))


@pytest.mark.gputally(limit="5 MB")
def test_over_its_limit_fails():
    torch.ones(2_000_000, device="cuda")

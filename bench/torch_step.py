"""Times PyTorch training steps. For each line of input it prints the microseconds of one step.

usage: torch_step.py launch_bound|transformer
"""

import sys
import time

import torch


def launch_bound() -> tuple[torch.nn.Module, torch.Tensor, int]:
    layers = [part for _ in range(4) for part in (torch.nn.Linear(256, 256), torch.nn.ReLU())]
    return torch.nn.Sequential(*layers), torch.randn(64, 256), 40


def transformer() -> tuple[torch.nn.Module, torch.Tensor, int]:
    """Four layers 256 wide, with 3 million parameters, on 32 sequences of 128."""
    layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    return torch.nn.TransformerEncoder(layer, 4), torch.randn(32, 128, 256), 10


def main() -> None:
    net, batch, steps = {"launch_bound": launch_bound, "transformer": transformer}[sys.argv[1]]()
    net, batch = net.cuda(), batch.cuda()
    optimizer = torch.optim.Adam(net.parameters())
    for _ in sys.stdin:
        start = time.perf_counter()
        for _ in range(steps):
            optimizer.zero_grad()
            net(batch).square().mean().backward()
            optimizer.step()
        torch.cuda.synchronize()
        print((time.perf_counter() - start) / steps * 1e6, flush=True)


if __name__ == "__main__":
    main()

"""Times a launch-bound PyTorch training step. For each line of input it prints the microseconds of one step."""

import sys
import time

import torch

STEPS = 40


def main() -> None:
    layers = [part for _ in range(4) for part in (torch.nn.Linear(256, 256), torch.nn.ReLU())]
    net = torch.nn.Sequential(*layers).cuda()
    optimizer = torch.optim.Adam(net.parameters())
    batch = torch.randn(64, 256, device="cuda")
    for _ in sys.stdin:
        start = time.perf_counter()
        for _ in range(STEPS):
            optimizer.zero_grad()
            net(batch).square().mean().backward()
            optimizer.step()
        torch.cuda.synchronize()
        print((time.perf_counter() - start) / STEPS * 1e6, flush=True)


if __name__ == "__main__":
    main()

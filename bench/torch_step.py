"""Times PyTorch training steps. For each line of input it prints the microseconds of one step.

usage: torch_step.py launch_bound|tiny_transformer|transformer
"""

import sys
import time

import torch


def launch_bound() -> tuple[torch.nn.Module, torch.Tensor, int]:
    layers = [part for _ in range(4) for part in (torch.nn.Linear(256, 256), torch.nn.ReLU())]
    return torch.nn.Sequential(*layers), torch.randn(64, 256), 40


def encoder(layers: int, width: int, length: int) -> tuple[torch.nn.Module, torch.Tensor]:
    layer = torch.nn.TransformerEncoderLayer(width, width // 64, 4 * width, batch_first=True)
    return torch.nn.TransformerEncoder(layer, layers), torch.randn(32, length, width)


def tiny_transformer() -> tuple[torch.nn.Module, torch.Tensor, int]:
    """3 million parameters. The GPU waits for the host here too."""
    return *encoder(4, 256, 128), 10


def transformer() -> tuple[torch.nn.Module, torch.Tensor, int]:
    """19 million parameters."""
    return *encoder(6, 512, 256), 4


def main() -> None:
    models = {model.__name__: model for model in (launch_bound, tiny_transformer, transformer)}
    net, batch, steps = models[sys.argv[1]]()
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

"""A GPU-bound training step of PyTorch's own kernels. Prints the milliseconds of the first step, and of a later one.

usage: training.py STEPS
"""

import sys
import time

import torch

WORDS, WIDTH = 4096, 1024


def main() -> None:
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(WIDTH, 16, 4 * WIDTH, 0.1, "gelu", batch_first=True)
    parts = torch.nn.Embedding(WORDS, WIDTH), torch.nn.TransformerEncoder(layer, 2), torch.nn.Linear(WIDTH, WORDS)
    model = torch.nn.Sequential(*parts).cuda()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
    tokens = torch.randint(WORDS, (32, 1024), device="cuda")

    attention = torch.nn.attention

    def step() -> float:
        start = time.perf_counter()
        with torch.autocast("cuda", torch.bfloat16), attention.sdpa_kernel(attention.SDPBackend.FLASH_ATTENTION):
            loss = torch.nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        return (time.perf_counter() - start) * 1e3

    steps = int(sys.argv[1])
    print(f"first {step():.1f}")
    print(f"later {sum(step() for _ in range(steps)) / steps:.2f}")


if __name__ == "__main__":
    main()

"""Prints what each framework says of its own pool, and ends without freeing anything."""

import json
import os

import cupy
import torch

tensors = [torch.ones(3_000_000 + size, device="cuda") for size in range(9)][::2]
arrays = [cupy.ones(1_000_000 + size) for size in range(9)][::3]
pool = cupy.get_default_memory_pool()
pools = [
    ("PyTorch's pool", torch.cuda.memory_allocated(), torch.cuda.memory_reserved()),
    ("CuPy's pool", pool.used_bytes(), pool.total_bytes()),
]
print(json.dumps([{"name": name, "in_use": used, "cached": total - used} for name, used, total in pools]), flush=True)
os._exit(0)

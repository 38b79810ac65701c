"""A small PyTorch training run. It prints its losses, which are the same from run to run."""

import os

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"

import torch

torch.manual_seed(1)
torch.use_deterministic_algorithms(True)
net = torch.nn.Sequential(
    torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU(), torch.nn.Flatten(), torch.nn.Linear(8 * 14 * 14, 4)
).cuda()
optimizer = torch.optim.Adam(net.parameters())
batch, wanted = torch.randn(32, 3, 16, 16).pin_memory(), torch.randn(32, 4).cuda()
side = torch.cuda.Stream()
for _ in range(50):
    with torch.cuda.stream(side):
        images = batch.cuda(non_blocking=True)
    torch.cuda.current_stream().wait_stream(side)
    optimizer.zero_grad()
    loss = (net(images) - wanted).square().mean()
    loss.backward()
    optimizer.step()
    print(loss.item().hex())

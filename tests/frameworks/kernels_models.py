"""Trains small models eagerly, in a graph, and in the graph trees of torch.compile. It prints results exactly."""

import hashlib
import os

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"

import torch
from torch import nn

torch.backends.cudnn.deterministic = True
STEPS = 6


class ResNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 18, 3), nn.ReLU(), nn.MaxPool2d(2))
        self.body = nn.Sequential(nn.Conv2d(18, 18, 3, padding=1), nn.BatchNorm2d(18))
        self.head = nn.Linear(18, 10)

    def forward(self, images):
        hidden = self.stem(images)
        return self.head((self.body(hidden) + hidden).relu().mean((2, 3)))


def resnet():
    return ResNet(), lambda: (torch.randn(13, 3, 34, 34), torch.randint(10, (13,)))


def transformer():
    model = nn.Sequential(
        nn.TransformerEncoderLayer(192, 3, 333, batch_first=True), nn.Linear(192, 10), nn.Flatten(0, 1)
    )
    return model, lambda: (torch.randn(7, 61, 192), torch.randint(10, (7 * 61,)))


def show(name, losses, model):
    weights = b"".join(parameter.detach().cpu().numpy().tobytes() for parameter in model.parameters())
    print(name, *(loss.hex() for loss in losses), hashlib.sha256(weights).hexdigest()[:16], flush=True)


def capture(step):
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        loss = step()
    return lambda: (graph.replay(), loss)[1]


def train(make, in_graph):
    torch.manual_seed(0)
    model, next_batch = make()
    optimizer = torch.optim.AdamW(model.cuda().parameters(), capturable=in_graph)
    data, labels = (each.cuda() for each in next_batch())

    def step():
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            loss = nn.functional.cross_entropy(model(data), labels)
        loss.backward()
        optimizer.step()
        return loss.detach()

    run, losses = capture(step) if in_graph else step, []
    for _ in range(STEPS):
        for target, source in zip((data, labels), next_batch(), strict=True):
            target.copy_(source.pin_memory(), non_blocking=True)
        losses.append(run().item())
    show(make.__name__, losses, model)


def train_in_graph_trees():
    """Steps take turns between two paths, so the pool goes back to checkpoints. This backend compiles no kernels."""
    torch.manual_seed(0)
    layers = nn.ModuleList([nn.Linear(33, 77), nn.Linear(77, 5), nn.Linear(77, 301)]).cuda()
    optimizer = torch.optim.SGD(layers.parameters(), 0.1)
    trunk = torch.compile(lambda x: layers[0](x * 2).tanh(), backend="cudagraphs")
    heads = [
        torch.compile(lambda x: layers[1](x).square().mean(), backend="cudagraphs"),
        torch.compile(lambda x: layers[2](x).sin().sum(), backend="cudagraphs"),
    ]
    losses = []
    for step in range(2 * STEPS):
        torch.compiler.cudagraph_mark_step_begin()
        optimizer.zero_grad()
        loss = heads[step // 3 % 2](trunk(torch.randn(19, 33, device="cuda")) + 1)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    manager = torch._inductor.cudagraph_trees.get_manager(0, create_if_none_exists=False)
    assert manager.debug_checkpointing_counter > 0
    show("trees", losses, layers)


for make in (resnet, transformer):
    for in_graph in (False, True):
        train(make, in_graph)
train_in_graph_trees()

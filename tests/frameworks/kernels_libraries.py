"""PyTorch's operators that call NVIDIA's libraries. A checked kernel uses each result. The last two are faulty."""

import torch
import torch.distributed as distributed
from torch.nn import functional

torch.set_default_device("cuda")
torch.manual_seed(0)
random = torch.randn


def use(*results):
    for result in results:
        (result.to_dense().abs().float() * 2).sum().item()


def use_with_gradients(function, *inputs):
    result = function(*(each.requires_grad_() for each in inputs))
    use(result, *torch.autograd.grad(result, inputs, torch.ones_like(result)))


for kind in (torch.float32, torch.bfloat16):
    use_with_gradients(torch.mm, random(33, 70, dtype=kind), random(70, 19, dtype=kind))
    use_with_gradients(torch.bmm, random(5, 33, 70, dtype=kind), random(5, 70, 19, dtype=kind))
    use_with_gradients(functional.linear, *(random(shape, dtype=kind) for shape in [(64, 128), (256, 128), (256,)]))
use(random(33, 70) @ random(70), random(70) @ random(70))

use_with_gradients(lambda x, w: functional.conv2d(x, w, padding=1), random(2, 8, 9, 9), random(16, 8, 3, 3))
image = random(2, 32, 9, 9).half().to(memory_format=torch.channels_last)
use_with_gradients(lambda x, w: functional.conv2d(x, w, padding=1, stride=2), image, random(32, 32, 3, 3).half())
use_with_gradients(lambda x, w, b: functional.batch_norm(x, None, None, w, b, True), random(4, 8, 9, 9), *random(2, 8))
use_with_gradients(lambda x: torch.nn.LSTM(16, 32)(x)[0], random(5, 3, 16))

use(torch.fft.rfft2(random(3, 30, 34)), torch.fft.ifft(random(5, 1021, dtype=torch.cfloat)))
sparse = random(30, 30).relu().to_sparse_csr()
use(sparse @ random(30, 7), sparse @ sparse)
use(torch.linalg.solve(random(4, 20, 20), random(4, 20, 3)), torch.linalg.inv(random(40, 40)))
use(*torch.linalg.qr(random(40, 30)), *torch.linalg.svd(random(3, 20, 10)), *torch.linalg.eigh(random(40, 40)))
use(torch.linalg.cholesky(torch.eye(20).repeat(3, 1, 1)))
use(torch.linalg.solve_triangular(random(9, 20, 20), random(9, 20, 4), upper=True))

model = torch.nn.Sequential(torch.nn.Conv2d(8, 16, 3, padding=1), torch.nn.Flatten(), torch.nn.Linear(16 * 81, 32))
batch, stream, graph = random(2, 8, 9, 9), torch.cuda.Stream(), torch.cuda.CUDAGraph()
stream.wait_stream(torch.cuda.current_stream())
with torch.no_grad():
    with torch.cuda.stream(stream):
        model(batch)
    with torch.cuda.graph(graph, stream=stream):
        replayed = model(batch) * 2
graph.replay()
graph.replay()
use(replayed)

distributed.init_process_group("nccl", store=distributed.HashStore(), rank=0, world_size=1)
reduced, gathered, exchanged = random(100), torch.empty(100), torch.empty(100)
distributed.all_reduce(reduced)
distributed.all_gather_into_tensor(gathered, reduced)
distributed.all_to_all_single(exchanged, gathered)
use(exchanged)
distributed.destroy_process_group()

use(torch.empty(333, 77) @ random(77, 5))  # an unwritten factor
forgotten = torch.empty(50_000)
functional.linear(random(64, 128), random(256, 128), random(256))
forgotten.exp().sum().item()  # unwritten beside a library's call

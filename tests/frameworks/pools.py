"""Blocks inside PyTorch's and CuPy's pools. test_frameworks.py runs each case; the comments are those of scenarios."""

import sys
import threading


def training(steps=300):
    import torch

    net = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.ReLU(), torch.nn.Linear(256, 1)).cuda()
    optimizer = torch.optim.Adam(net.parameters())
    batch = torch.randn(64, 256, device="cuda")
    for _ in range(steps):
        optimizer.zero_grad()
        loss = net(batch).square().mean()  # expect(torch_sums_losses): growth severity=warning
        loss.backward()
        optimizer.step()
        yield loss


def case_torch_steady():
    total = 0
    for loss in training():
        total += loss.item()


def case_torch_keeps_results():
    history = []
    for loss in training():
        history.append(loss.detach() * 2)  # expect(torch_keeps_results): growth severity=warning resource=pool-block


def case_torch_sums_losses():
    history = list(training())
    del history


def case_torch_by_nvtx_step():  # options(torch_by_nvtx_step): --step step
    import torch

    events = []
    for _ in training(50):
        with torch.cuda.nvtx.range("step"):
            events += [torch.cuda.Event(), torch.cuda.Event()]
            for event in events[-2:]:
                event.record()  # expect(torch_by_nvtx_step): growth severity=warning message~+2 message~step


def case_cupy_steady():
    import cupy

    a = cupy.ones((256, 256))
    for _ in range(300):
        a = a @ a / 256


def case_cupy_keeps_arrays():
    import cupy

    a, history = cupy.ones(1024), []
    for _ in range(300):
        history.append(a + 1)  # expect(cupy_keeps_arrays): growth severity=warning


def case_cupy_in_a_thread():
    import cupy

    history = []

    def work():
        for _ in range(300):
            history.append(cupy.ones(8) + 1)  # expect(cupy_in_a_thread): growth severity=warning

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def case_cupy_raw_block():
    import cupy

    cupy.cuda.runtime.free(cupy.cuda.runtime.malloc(100))
    cupy.cuda.runtime.malloc(4096)  # expect(cupy_raw_block): leak bytes=4096


def case_cupy_raw_failure_caught():
    import cupy

    cupy.ones(1)
    try:
        cupy.cuda.runtime.malloc(1 << 50)
    except RuntimeError:
        return
    sys.exit(1)


def case_objects_held_at_exit():
    import cupy
    import torch

    sys.held = torch.ones(9, device="cuda"), torch.cuda.Stream(), cupy.ones(9), cupy.cuda.Stream(), cupy.cuda.Event()
    threading.Thread(target=lambda _: threading.Event().wait(), args=[sys.held], daemon=True).start()


globals()["case_" + sys.argv[1]]()

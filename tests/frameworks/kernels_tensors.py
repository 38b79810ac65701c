"""Kernels on PyTorch's and CuPy's tensors, with all cases in one process. usage: [CASE...]

Each case has a kernel of its own name. A comment "expect(CASE): KIND OFFSET SIZE" is at the line that makes the tensor
which that kernel misuses. A case with no such comment is correct.
"""

import contextlib
import sys
import warnings

import cupy
import numpy
import torch

warnings.filterwarnings("ignore", "ExternalStream is deprecated")  # older versions have nothing else
CASES = {}
READ, WRITE, ADD, SLOW_READ = range(4)
SOURCE = """
extern "C" __global__ void NAME(float *p, long first, long count, int operation, float *out) {
  for (long start = clock64(); operation == 3 && clock64() - start < 40000000;) {}
  for (long i = first + threadIdx.x; i < first + count; i += blockDim.x) {
    if (operation == 1) p[i] = 1;
    else if (operation == 2) atomicAdd(p + i, 1);
    else atomicAdd(out, 2 * p[i]);
  }
}
"""


class Kernel:
    """Works on `count` elements from `first` on, in PyTorch's current stream. A read adds twice their sum to `out`."""

    def __init__(self, name):
        self.kernel = cupy.RawKernel(SOURCE.replace("NAME", name), name, ("-lineinfo",))
        self.kernel.compile()
        self.out = torch.zeros(1, device="cuda")
        torch.cuda.synchronize()

    def __call__(self, operation, tensor, first, count):
        pointer = tensor if isinstance(tensor, int) else address_of(tensor)
        arguments = (pointer, first, count), numpy.int32(operation), numpy.uint64(self.out.data_ptr())
        with cupy.cuda.ExternalStream(torch.cuda.current_stream().cuda_stream):
            self.kernel((1,), (256,), (*map(numpy.int64, arguments[0]), *arguments[1:]))

    def total(self):
        torch.cuda.synchronize()
        return self.out.item()


def address_of(tensor):
    return tensor.data_ptr() if isinstance(tensor, torch.Tensor) else tensor.data.ptr


def case(function):
    CASES[function.__name__] = function


@contextlib.contextmanager
def captured(launches=2, **options):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, **options):
        yield graph
    for _ in range(launches):
        graph.replay()
    torch.cuda.synchronize()


# Bounds


@case
def all_of_each_size(kernel):
    sizes = [1, 3, 127, 128, 1000, 1 << 18, (1 << 18) + 1, 3 << 20]
    for size in sizes:
        tensor = torch.empty(size, device="cuda")
        assert tensor.data_ptr() % 512 == 0 or torch.cuda.get_allocator_backend() != "native"
        assert tensor.untyped_storage().nbytes() == 4 * size
        kernel(WRITE, tensor, 0, size)
        kernel(READ, tensor, 0, size)
    assert kernel.total() == 2 * sum(sizes)


@case
def one_past_an_odd_size(kernel):
    tensor = torch.zeros(1001, device="cuda")  # expect(one_past_an_odd_size): out-of-bounds 4004 4004
    kernel(WRITE, tensor, 1001, 1)


@case
def one_past_a_whole_block(kernel):
    tensor = torch.zeros(1024, device="cuda")  # expect(one_past_a_whole_block): out-of-bounds 4096 4096
    neighbour = torch.zeros(1024, device="cuda")
    kernel(WRITE, tensor, 1024, 1)
    assert not neighbour.any()


@case
def one_past_whole_pages(kernel):
    tensor = torch.zeros(4 << 20, device="cuda")  # expect(one_past_whole_pages): out-of-bounds 16777216 16777216
    kernel(READ, tensor, 4 << 20, 1)


@case
def one_before(kernel):
    tensors = [torch.zeros(640, device="cuda") for _ in range(8)]  # expect(one_before): out-of-bounds -4 2560
    kernel(READ, max(tensors, key=address_of), -1, 1)


@case
def one_past_an_array(kernel):
    cupy.zeros(4096, cupy.float32)  # so that the next two are parts of one chunk
    array = cupy.zeros(1024, cupy.float32)  # expect(one_past_an_array): out-of-bounds 4096 4096
    neighbour = cupy.zeros(1024, cupy.float32)
    kernel(WRITE, array, 1024, 1)
    assert not neighbour.get().any()


# Lifetime and unwritten bytes


@case
def freed(kernel):
    tensor = torch.zeros(700, device="cuda")  # expect(freed): use-after-free 8 2800
    pointer = tensor.data_ptr()
    del tensor
    kernel(WRITE, pointer, 2, 1)


@case
def freed_array(kernel):
    array = cupy.zeros(700, cupy.float32)  # expect(freed_array): use-after-free 8 2800
    pointer = array.data.ptr
    del array
    kernel(WRITE, pointer, 2, 1)


@case
def reused_and_unwritten(kernel):
    for _ in range(6):
        kernel(READ, ones := torch.ones(256, device="cuda"), 0, 256)
        del ones
    tensor = torch.empty(256, device="cuda")  # expect(reused_and_unwritten): uninitialized-read 20 1024
    kernel(ADD, tensor, 5, 1)


@case
def reused_array_and_unwritten(kernel):
    cupy.ones(256, cupy.float32)
    array = cupy.empty(256, cupy.float32)  # expect(reused_array_and_unwritten): uninitialized-read 20 1024
    kernel(ADD, array, 5, 1)


@case
def half_copied(kernel):
    tensor = torch.empty(512, device="cuda")  # expect(half_copied): uninitialized-read 1028 2048
    tensor[:257].copy_(torch.ones(257))
    kernel(READ, tensor, 0, 258)


@case
def copied_whole(kernel):
    kernel(READ, torch.ones(513).cuda().clone(), 0, 513)
    assert kernel.total() == 2 * 513


@case
def named_as_it_was_at_the_launch(kernel):
    tensor = torch.ones(300, device="cuda")  # expect(named_as_it_was_at_the_launch): out-of-bounds 1200 1200
    kernel(SLOW_READ, tensor, 300, 1)
    del tensor
    for size in range(310, 350):
        kernel(WRITE, torch.empty(size, device="cuda"), 0, size)


# Streams


@case
def freed_while_queued(kernel):
    for _ in range(3):
        kernel(SLOW_READ, torch.ones(5000, device="cuda"), 0, 5000)
        kernel(WRITE, torch.empty(2000, device="cuda"), 0, 1)
    assert kernel.total() == 30000


@case
def recorded_in_another_stream(kernel):
    side, tensor = torch.cuda.Stream(), torch.ones(5000, device="cuda")
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        kernel(SLOW_READ, tensor, 0, 5000)
    tensor.record_stream(side)
    del tensor
    kernel(WRITE, torch.empty(5000, device="cuda"), 0, 1)
    assert kernel.total() == 10000


@case
def filled_in_another_stream(kernel):
    main, side, busy = torch.cuda.current_stream(), torch.cuda.Stream(), torch.zeros(9, device="cuda")
    kernel(READ, busy, 0, 9)
    tensor = torch.empty(5000, device="cuda")
    side.wait_stream(main)
    kernel(SLOW_READ, busy, 0, 9)
    kernel(READ, busy, 0, 9)
    with torch.cuda.stream(side):
        kernel(WRITE, tensor, 0, 5000)
    main.wait_stream(side)
    kernel(READ, tensor, 0, 5000)
    assert kernel.total() == 10000


@case
def used_elsewhere_with_no_wait(kernel):
    if torch.cuda.get_allocator_backend() != "native":
        return  # the memory would not be there yet
    side, busy = torch.cuda.Stream(), torch.zeros(9, device="cuda")
    kernel(SLOW_READ, busy, 0, 9)
    tensor = torch.empty(5000, device="cuda")
    kernel(READ, busy, 0, 9)
    with torch.cuda.stream(side):
        kernel(WRITE, tensor, 0, 5000)
    torch.cuda.synchronize()
    kernel(READ, tensor, 0, 5000)
    assert kernel.total() == 10000


# Graphs


@case
def reused_in_a_graph(kernel):
    with captured(3):
        for size in (900, 300, 2000):
            tensor = torch.empty(size, device="cuda")
            kernel(WRITE, tensor, 0, size)
            kernel(READ, tensor, 0, size)
            del tensor
        kept = torch.ones(77, device="cuda")
    kernel(READ, kept, 0, 77)
    assert kernel.total() == 2 * (3 * 3200 + 77)


@case
def past_a_graphs_input(kernel):
    tensor = torch.zeros(1100, device="cuda")  # expect(past_a_graphs_input): out-of-bounds 4400 4400
    with captured():
        kernel(WRITE, tensor, 1100, 1)


@case
def past_a_tensor_in_a_graph(kernel):
    with captured():
        tensor = torch.zeros(1100, device="cuda")  # expect(past_a_tensor_in_a_graph): out-of-bounds 4400 4400
        kernel(WRITE, tensor, 1100, 1)
        del tensor
        kernel(WRITE, torch.empty(3000, device="cuda"), 0, 3000)


@case
def unwritten_in_a_graph(kernel):
    with captured():
        kernel(READ, torch.ones(256, device="cuda"), 0, 256)
        tensor = torch.empty(256, device="cuda")  # expect(unwritten_in_a_graph): uninitialized-read 20 1024
        kernel(ADD, tensor, 5, 1)
        del tensor


@case
def freed_in_a_graph(kernel):
    with captured():
        tensor = torch.zeros(256, device="cuda")  # expect(freed_in_a_graph): use-after-free 20 1024
        pointer = tensor.data_ptr()
        del tensor
        kernel(WRITE, pointer, 5, 1)


@case
def graphs_input_freed(kernel):
    tensor = torch.zeros(1100, device="cuda")  # expect(graphs_input_freed): use-after-free 0 4400
    with captured() as graph:
        kernel(READ, tensor, 0, 1)
    del tensor
    graph.replay()
    torch.cuda.synchronize()


@case
def filled_after_its_capture(kernel):
    if torch.cuda.get_allocator_backend() != "native":
        return  # the memory would not be there yet
    with captured(0) as graph:
        tensor = torch.empty(100, device="cuda")
        kernel(READ, tensor, 0, 100)
    kernel(WRITE, tensor, 0, 100)
    graph.replay()
    assert kernel.total() == 200


# The pools go on working


@case
def workspace(kernel):
    torch.empty(1000, device="cuda")
    pointer = torch.cuda.caching_allocator_alloc(4000)
    kernel(WRITE, pointer, 0, 1000)
    kernel(READ, pointer, 0, 1000)
    torch.cuda.caching_allocator_delete(pointer)


@case
def out_of_memory(kernel):
    with contextlib.suppress(torch.OutOfMemoryError):
        torch.empty(1 << 40, dtype=torch.uint8, device="cuda")
        sys.exit("PyTorch did not run out of memory")
    with contextlib.suppress(cupy.cuda.memory.OutOfMemoryError):
        cupy.empty(1 << 40, cupy.uint8)
        sys.exit("CuPy did not run out of memory")
    torch.cuda.empty_cache()
    pool = cupy.cuda.MemoryPool()
    pool.set_limit(4096)
    memory = pool.malloc(4096)  # there is no room for its gap
    kernel(WRITE, memory.ptr, 0, 1024)
    kernel(WRITE, torch.empty(9, device="cuda"), 0, 9)
    torch.cuda.synchronize()


for name in sys.argv[1:] or CASES:
    CASES[name](Kernel(name))
    torch.cuda.synchronize()
print("reached the end")

"""Writes recordings of work in streams, by docs/recording-format.md alone. Each call has a line of a script."""

import itertools
import random
import struct
from pathlib import Path

from archives import archive_of, description
from stream_generator import BUFFER_BYTES, BUFFERS, SCRATCH, Box, Step, Stream

ACQUIRE, RELEASE, TRANSFER, WORK, PLAN_COPY, MAP, UNMAP, HOST_FREE, TAKE_BACK = 1, 3, 5, 6, 10, 12, 13, 17, 29
ENQUEUE, SIGNAL, STREAM_WAIT, HOST_WAIT, HOST_FUNCTION, CAPTURE = range(31, 37)
PROCESS, API, STACK, END, SCRIPT_FRAME, STREAM, ACCESS = 128, 129, 131, 134, 144, 159, 160
ON_EVENT, ON_STREAM, ON_CONTEXT, ON_OPERATION, ON_MEMORY, ON_SEMAPHORE, ON_DEVICE, ON_DEPENDENCE, ON_UNKNOWN = range(
    1, 10
)
COPYING, LIBRARY_CALL, ALLOCATING, FREEING, CALLING_BACK, CONSTRUCT, FILE_IO, HOST_ACCESS = range(1, 9)
READS, WRITES, IS_ATOMIC, BY_HOST, IS_SUSPECTED = 1, 2, 4, 8, 16
SKIPS_SPANS, HAS_NO_EVENTS = 3, 4
STREAM_KINDS = {"legacy": 1, "per-thread": 2, "blocking": 3, "non-blocking": 4, "queue": 5, "task": 6}
CONTEXT, CHECKS_KERNELS, CHUNK_RECORDS = 0xC0, 4, 4096

# Each call's runtime and type of handle.
CALLS = {
    "cuMemAlloc_v2": ("CUDA", "DEVICE_BLOCK"),
    "cuMemFree_v2": ("CUDA", "DEVICE_BLOCK"),
    "cuMemAllocAsync": ("CUDA", "POOL_BLOCK"),
    "cuMemFreeAsync": ("CUDA", "POOL_BLOCK"),
    "cuMemAllocHost_v2": ("CUDA", "PINNED_BLOCK"),
    "cuMemFreeHost": ("CUDA", "PINNED_BLOCK"),
    "cuStreamCreate": ("CUDA", "STREAM"),
    "cuStreamDestroy_v2": ("CUDA", "STREAM"),
    "gputally_pool_acquire": ("POOL", "ANNOUNCED_BLOCK"),
    "cuMemcpyAsync": ("CUDA", ""),
    "cuMemsetD8Async": ("CUDA", ""),
    "cuLaunchKernel": ("CUDA", ""),
    "cuGraphLaunch": ("CUDA", ""),
    "cuStreamSynchronize": ("CUDA", ""),  # it stands for every call that only orders
    "cublasSaxpy_v2": ("CUBLAS", ""),
    "GOACC_update": ("OPENACC", ""),
    "acc_create": ("OPENACC", "ACC_MAPPING"),
}
CALL_NUMBERS = {name: number for number, name in enumerate(CALLS, 1)}

# Where a call is made: a line of app.py, or the files and lines of a whole stack, from the innermost.
Where = int | tuple[tuple[str, int], ...]


class Recording:
    def __init__(self, checks_kernels: bool = True) -> None:
        flags = CHECKS_KERNELS if checks_kernels else 0
        self.records: list[bytes] = [description(PROCESS, [1, 0, flags], ["app\x1f", "host"])]
        self.records += [description(API, [CALL_NUMBERS[name]], [name, *rest, ""]) for name, rest in CALLS.items()]
        self.numbers = itertools.count(1)
        self.stacks: dict[Where, int] = {0: 0}
        self.thread = 1

    def stack(self, where: Where) -> int:
        if where not in self.stacks:
            frames = []
            for file, line in (("app.py", where),) if isinstance(where, int) else where:
                frames.append(1 << 63 | next(self.numbers))
                self.records.append(description(SCRIPT_FRAME, [frames[-1], line], [file, "main"]))
            self.stacks[where] = next(self.numbers)
            self.records.append(description(STACK, [self.stacks[where], *frames]))
        return self.stacks[where]

    def event(self, kind: int, *words: int, call: str = "cuStreamSynchronize", at: Where = 0) -> None:
        head = (kind, 0, 6, CALL_NUMBERS.get(call, 0), 0, self.thread, self.stack(at))
        self.records.append(struct.pack("<BBHHHII4Q", *head, *words, *[0] * (4 - len(words))))

    def stream(self, kind: str = "non-blocking", at: Where = 0, handle: int = 0) -> int:
        """A stream's handle is its number, unless another is given."""
        number = next(self.numbers)
        if "blocking" in kind:
            self.event(ACQUIRE, number, 0, CONTEXT, call="cuStreamCreate", at=at)
        self.records.append(description(STREAM, [number, STREAM_KINDS[kind], handle or number, CONTEXT, 0]))
        return number

    def enqueue(self, stream: int, kind: int, call: str, at: Where, flags: int = 0) -> int:
        operation = next(self.numbers)
        self.event(ENQUEUE, operation, stream, kind, flags, call=call, at=at)
        return operation

    def copy(self, stream: int, to: int, source: int, size: int, at: Where) -> int:
        operation = self.enqueue(stream, COPYING, "cuMemcpyAsync", at)
        self.event(TRANSFER, to, size, source, size, call="cuMemcpyAsync", at=at)
        return operation

    def fill(self, stream: int, to: int, pattern: int, size: int, at: Where) -> None:
        self.enqueue(stream, COPYING, "cuMemsetD8Async", at)
        self.event(TRANSFER, to, size, pattern, call="cuMemsetD8Async", at=at)

    def launch(self, stream: int, at: Where, graph: int = 0) -> int:
        operation = next(self.numbers)
        self.event(WORK, graph, 1, operation, stream, call="cuGraphLaunch" if graph else "cuLaunchKernel", at=at)
        return operation

    def access(self, operation: int, mode: int, start: int, row_bytes: int, *repeats: int) -> None:
        self.records.append(description(ACCESS, [operation, mode, start, row_bytes, *(repeats or (1, 0, 1, 0))]))

    def save(self, folder: Path) -> Path:
        records = [*self.records, description(END, [1, 0])]
        chunks = [b"".join(records[i : i + CHUNK_RECORDS]) for i in range(0, len(records), CHUNK_RECORDS)]
        folder.mkdir(exist_ok=True)
        (folder / "1.gtr").write_bytes(archive_of(chunks, 2))
        return folder


def address_of(box: Box) -> int:
    return 0x70000000 + 0x1000 * box.buffer + box.start


class ProgramWriter:
    """Records generated programs, one after another. Kernels' accesses come at random later times."""

    def __init__(self) -> None:
        self.recording = Recording()
        self.random = random.Random(0)
        self.numbers: dict[Stream | Step, int] = {}
        self.late: list[tuple[int, Step]] = []
        for buffer in range(BUFFERS):
            self.recording.event(ACQUIRE, address_of(Box(buffer, 0, 0)), BUFFER_BYTES, CONTEXT, call="cuMemAlloc_v2")

    def accesses(self, operation: int, step: Step) -> None:
        for mode, boxes in ((READS, step.reads), (WRITES, step.writes), (WRITES | IS_ATOMIC, step.adds)):
            for box in boxes:
                repeats = (box.rows, box.row_pitch, box.layers, box.layer_pitch)
                self.recording.access(operation, mode, address_of(box), box.row_bytes, *repeats)

    def capture(self, capture: Step) -> None:
        graph = next(self.recording.numbers)
        streams = sorted({self.numbers[step.stream] for step in capture.body if step.stream})
        for stream in streams:
            self.recording.event(CAPTURE, stream, graph, 0)
        for step in capture.body:
            self.write(step)
        for stream in streams:
            self.recording.event(CAPTURE, stream, graph, 1)
        self.numbers[capture] = next(self.recording.numbers)
        self.recording.event(PLAN_COPY, self.numbers[capture], 0, 0, graph)

    def write_work(self, step: Step, stream: int) -> None:
        out, at, scratch = self.recording, step.line, address_of(Box(SCRATCH, 0, 0))
        if step.what == "copy":
            out.copy(stream, address_of(step.writes[0]), address_of(step.reads[0]), step.writes[0].row_bytes, at)
        elif step.what == "fill":
            out.fill(stream, address_of(step.writes[0]), step.pattern, step.writes[0].row_bytes, at)
        elif step.what == "pitched":
            self.accesses(out.enqueue(stream, COPYING, "cuMemsetD8Async", at, SKIPS_SPANS), step)
        elif step.what == "library":
            self.accesses(out.enqueue(stream, LIBRARY_CALL, "cublasSaxpy_v2", at, HAS_NO_EVENTS), step)
        elif step.what == "kernel":
            self.late.append((out.launch(stream, at), step))
        elif step.what == "allocate":
            out.enqueue(stream, ALLOCATING, "cuMemAllocAsync", at)
            out.event(ACQUIRE, scratch, BUFFER_BYTES, CONTEXT, call="cuMemAllocAsync", at=at)
        elif step.what == "free":
            out.enqueue(stream, FREEING, "cuMemFreeAsync", at)
            out.event(RELEASE, scratch, call="cuMemFreeAsync", at=at)
        elif step.what == "host-function":
            self.numbers[step] = out.enqueue(stream, CALLING_BACK, "cuStreamSynchronize", at, HAS_NO_EVENTS)
        else:
            assert step.what == "launch" and step.target
            operation = out.launch(stream, at, self.numbers[step.target])
            self.late += [(operation, captured) for captured in step.target.body if captured.what == "kernel"]

    def write(self, step: Step) -> None:
        out = self.recording
        out.thread = step.thread + 1
        stream = self.numbers.get(step.stream, 0) if step.stream else 0
        event = 0xE0 + step.event
        if step.what == "create" and step.stream:
            self.numbers[step.stream] = out.stream(step.stream.kind)
        elif step.what == "destroy":
            out.event(RELEASE, stream, call="cuStreamDestroy_v2")
        elif step.what == "capture":
            self.capture(step)
        elif step.what in ("record", "wait"):
            out.event(SIGNAL if step.what == "record" else STREAM_WAIT, stream, ON_EVENT, event)
        elif step.what.startswith("await"):
            awaited = {"stream": (ON_STREAM, stream), "event": (ON_EVENT, event), "device": (ON_CONTEXT, CONTEXT)}
            out.event(HOST_WAIT, *awaited[step.what.removeprefix("await-")])
        elif step.what == "host-function-runs" and step.target:
            out.event(HOST_FUNCTION, self.numbers[step.target])
        else:
            self.write_work(step, stream)

    def write_program(self, steps: list[Step]) -> None:
        for step in steps:
            self.write(step)
            while self.late and self.random.random() < 0.15:
                self.accesses(*self.late.pop(self.random.randrange(len(self.late))))
        while self.late:
            self.accesses(*self.late.pop())

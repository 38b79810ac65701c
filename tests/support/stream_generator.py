"""Seeded programs that use up to eight streams, and a naive judge of their races.

The judge shares nothing with gputally's model. It draws every order that CUDA promises as an edge of a graph, lists
every byte of every access, and searches the graph for each pair.
"""

import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass, field

BUFFERS, BUFFER_BYTES, EVENTS, THREADS = 3, 512, 4, 3
SCRATCH = BUFFERS  # the number of the buffer that is allocated and freed in streams


@dataclass(eq=False)
class Stream:
    kind: str  # legacy, per-thread, blocking or non-blocking
    thread: int = 0  # whose default stream it is


@dataclass(frozen=True)
class Box:
    buffer: int
    start: int
    row_bytes: int
    rows: int = 1
    row_pitch: int = 0
    layers: int = 1
    layer_pitch: int = 0

    def offsets(self) -> Iterator[int]:
        for layer, row in itertools.product(range(self.layers), range(self.rows)):
            first = self.start + layer * self.layer_pitch + row * self.row_pitch
            yield from range(first, first + self.row_bytes)


@dataclass(eq=False)
class Step:
    """One call. `line` is unique among all programs, and says where a finding about it would be."""

    what: str
    line: int
    thread: int
    stream: Stream | None = None
    reads: list[Box] = field(default_factory=list)
    writes: list[Box] = field(default_factory=list)
    adds: list[Box] = field(default_factory=list)  # atomically
    pattern: int = 0  # of a fill
    event: int = 0
    body: list["Step"] = field(default_factory=list)  # of a capture
    target: "Step | None" = None  # the capture that is launched, or the host function that runs


class Generator:
    """`kinds` are the kinds of work to choose from: copy, fill, pitched, library, kernel and unseen-kernel."""

    def __init__(self, seed: int, lines: Iterator[int], kinds: list[str]) -> None:
        self.random, self.lines, self.kinds = random.Random(seed), lines, kinds
        self.steps: list[Step] = []
        self.streams: list[Stream] = []
        self.has_scratch = False
        self.graphs: list[Step] = []
        self.host_functions: list[Step] = []

    def step(self, what: str, stream: Stream | None = None) -> Step:
        thread = stream.thread if stream and stream.kind == "per-thread" else self.random.randrange(THREADS)
        return Step(what, next(self.lines), thread, stream, event=self.random.randrange(EVENTS))

    def box(self, is_pitched: bool, may_use_scratch: bool, row_bytes: int = 0) -> Box:
        buffer = self.random.randrange(BUFFERS + (may_use_scratch and self.has_scratch))
        start = self.random.choice([self.random.randrange(200), 32 * self.random.randrange(7)])
        if not is_pitched:
            return Box(buffer, start, row_bytes or self.random.choice([1, 4, 32, 64, 130]))
        row_bytes = self.random.choice([1, 2, 4, 8])
        row_pitch = self.random.choice([8, 8, 12, 16, 16, 21])
        layers = self.random.choice([1, 1, 2, 3])
        layer_pitch = self.random.choice([2, 4, 48, 64, 80])
        return Box(buffer, start, row_bytes, self.random.randint(1, 7), row_pitch, layers, layer_pitch)

    def work(self, stream: Stream, may_use_scratch: bool = True) -> Step:
        step = self.step(self.random.choice(self.kinds), stream)
        if step.what in ("copy", "fill"):
            step.writes = [self.box(False, may_use_scratch)]
            step.pattern = self.random.randrange(3)
            if step.what == "copy":
                step.reads = [self.box(False, may_use_scratch, step.writes[0].row_bytes)]
        elif step.what == "pitched":
            box = self.box(True, may_use_scratch)
            step.writes = [Box(box.buffer, box.start, box.row_bytes, box.rows, box.row_pitch)]
        elif step.what != "unseen-kernel":
            modes = [step.reads, step.writes] + [step.adds] * 2 * (step.what == "kernel")
            for _ in range(self.random.randint(1, 3)):
                self.random.choice(modes).append(self.box(self.random.random() < 0.6, may_use_scratch))
        return step

    def order(self, first: Stream, then: Stream) -> list[Step]:
        record, wait = self.step("record", first), self.step("wait", then)
        wait.event = record.event
        return [record, wait]

    def capture(self) -> None:
        streams = [stream for stream in self.streams if "blocking" in stream.kind][:3]
        if not streams:
            return
        origin, *others = streams
        capture = self.step("capture", origin)
        for other in others:
            capture.body += self.order(origin, other)
        for _ in range(self.random.randint(1, 5)):
            if others and self.random.random() < 0.4:
                capture.body += self.order(*self.random.sample(streams, 2))
            capture.body.append(self.work(self.random.choice(streams), may_use_scratch=False))
        for other in others:
            capture.body += self.order(other, origin)
        for step in capture.body:
            step.thread = capture.thread
            step.event += EVENTS  # an event that was captured cannot be waited for outside
        self.steps.append(capture)
        self.graphs.append(capture)

    def add_stream(self, kind: str) -> None:
        taken = {(stream.kind, stream.thread) for stream in self.streams if "blocking" not in stream.kind}
        stream = Stream(kind, self.random.randrange(THREADS) if kind == "per-thread" else 0)
        if (stream.kind, stream.thread) not in taken:
            self.streams.append(stream)
            self.steps.append(self.step("create", stream))

    def add(self, what: str) -> None:
        stream = self.random.choice(self.streams)
        if what == "work":
            self.steps.append(self.work(stream))
        elif what == "order":
            self.steps += self.order(stream, self.random.choice(self.streams))
        elif what == "capture":
            self.capture()
        elif what == "scratch":
            self.steps.append(self.step("free" if self.has_scratch else "allocate", stream))
            self.has_scratch = not self.has_scratch
        elif what == "replace":
            if "blocking" in stream.kind:
                self.steps.append(self.step("destroy", stream))
                self.streams.remove(stream)
                self.add_stream(self.random.choice(["blocking", "non-blocking"]))
        elif what == "launch":
            if self.graphs:
                self.steps.append(self.step("launch", stream))
                self.steps[-1].target = self.random.choice(self.graphs)
        elif what == "host-function":
            self.steps.append(self.step(what, stream))
            self.host_functions.append(self.steps[-1])
        elif what == "host-function-runs":
            if self.host_functions:
                self.steps.append(self.step(what))
                self.steps[-1].target = self.host_functions.pop(0)
        else:
            self.steps.append(self.step(what, stream))

    def program(self) -> list[Step]:
        for _ in range(self.random.randint(2, 8)):
            self.add_stream(self.random.choice(["legacy", "per-thread", "blocking"] + ["non-blocking"] * 3))
        care = self.random.choice([0.3, 1, 3])
        weights = {"work": 12, "scratch": 1.5, "replace": 0.5, "capture": 0.7, "launch": 2}
        waits = {"order": 4, "record": 1.5, "wait": 1.5, "await-stream": 1, "await-event": 1, "await-device": 0.2}
        waits |= {"host-function": 0.4, "host-function-runs": 0.4}
        weights |= {what: weight * care for what, weight in waits.items()}
        for what in self.random.choices(list(weights), list(weights.values()), k=self.random.randint(5, 30)):
            self.add(what)
        while self.host_functions:
            self.add("host-function-runs")
        if self.has_scratch:
            self.add("scratch")
        self.steps.append(self.step("await-device"))
        self.steps += [self.step("destroy", stream) for stream in self.streams if "blocking" in stream.kind]
        return self.steps


def programs(count: int, first_seed: int, kinds: list[str]) -> list[list[Step]]:
    lines = itertools.count(1)
    return [Generator(first_seed + i, lines, kinds).program() for i in range(count)]


# ---- The judge

Byte = tuple[int, int, int]  # a buffer, which of its lives, and an offset


@dataclass(eq=False)
class Node:
    line: int
    before: list["Node"]
    touched: dict[Byte, set[object]] = field(default_factory=dict)  # "read", "add", or what is written

    def ancestors(self) -> set["Node"]:
        found: set[Node] = set()
        waiting = list(self.before)
        while waiting:
            node = waiting.pop()
            if node not in found:
                found.add(node)
                waiting += node.before
        return found

    def conflicts_with(self, other: "Node") -> bool:
        return any(len(self.touched[byte] | other.touched[byte]) > 1 for byte in self.touched.keys() & other.touched)


def touch(node: Node, step: Step, life: int) -> None:
    """Equal values stand for accesses that do not conflict: two reads, two additions, or writes of the same data."""

    def note(box: Box, values: Iterator[object]) -> None:
        for offset, value in zip(box.offsets(), values, strict=False):
            node.touched.setdefault((box.buffer, life if box.buffer == SCRATCH else 0, offset), set()).add(value)

    for box in step.reads:
        note(box, itertools.repeat("read"))
    for box in step.adds:
        note(box, itertools.repeat("add"))
    for box in step.writes:
        if step.what == "copy":
            note(box, ((step.reads[0].buffer, offset) for offset in step.reads[0].offsets()))
        else:
            note(box, itertools.repeat(step.pattern if step.what == "fill" else node))
    if step.what in ("allocate", "free"):
        note(Box(SCRATCH, 0, BUFFER_BYTES), itertools.repeat(node))


def take_turns(a: Stream, b: Stream) -> bool:
    return "legacy" in (a.kind, b.kind) and "non-blocking" not in (a.kind, b.kind)


def races(steps: list[Step]) -> set[tuple[int, int]]:
    """The lines of the earlier and the later call of every race."""
    host = Node(0, [])
    queued: list[tuple[Stream, Node]] = []
    events: dict[int, Node] = {}
    node_of: dict[Step, Node] = {}  # of a capture, its latest launch
    found: set[tuple[int, int]] = set()
    life = 0
    for step in steps:
        if step.what == "await-device":
            host = Node(0, [host] + [node for _, node in queued])
        elif step.what == "await-event":
            host = Node(0, [host, events.get(step.event, host)])
        elif step.what == "host-function-runs" and step.target:
            host = Node(0, [host, node_of[step.target]])
        elif step.stream and step.what not in ("create", "destroy", "capture"):
            earlier = [node for stream, node in queued if stream is step.stream or take_turns(stream, step.stream)]
            node = node_of[step] = Node(step.line, [host, *earlier])
            queued.append((step.stream, node))
            life += step.what == "allocate"
            touch(node, step, life)
            if step.what == "record":
                events[step.event] = node
            elif step.what == "wait":
                node.before.append(events.get(step.event, host))
            elif step.what == "await-stream":
                host = node
            elif step.target:
                node.before.append(node_of.get(step.target, host))
                node_of[step.target] = node
                found |= races(step.target.body)
                for captured in step.target.body:
                    touch(node, captured, life)

    working = [node for _, node in queued if node.touched]
    for index, later in enumerate(working):
        ordered = later.ancestors()
        found |= {(a.line, later.line) for a in working[:index] if a not in ordered and a.conflicts_with(later)}
    return found

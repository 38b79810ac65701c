"""What the analysis makes of races between streams, from recordings that are written here call by call."""

import json

import pytest
from stream_recordings import (
    ACQUIRE,
    BY_HOST,
    CAPTURE,
    CONSTRUCT,
    CONTEXT,
    HAS_NO_EVENTS,
    HOST_ACCESS,
    HOST_FREE,
    HOST_WAIT,
    IS_SUSPECTED,
    LIBRARY_CALL,
    MAP,
    ON_CONTEXT,
    ON_DEPENDENCE,
    ON_DEVICE,
    ON_EVENT,
    ON_MEMORY,
    ON_SEMAPHORE,
    ON_STREAM,
    ON_UNKNOWN,
    PLAN_COPY,
    READS,
    RELEASE,
    SIGNAL,
    STREAM_WAIT,
    TAKE_BACK,
    UNMAP,
    WRITES,
    Recording,
)

A, B, FLAG, PINNED, PAGEABLE = 0x70000000, 0x70000400, 0x70000800, 0x50000000, 0x60000000
TORCH = ("/lib/python3.12/site-packages/torch/_tensor.py", 5)
CUPY = ("/lib/python3.12/site-packages/cupy/_core.py", 5)
JAX = ("/lib/python3.12/site-packages/jax/_src/api.py", 5)
GRAPH, RUNNABLE = 0x61, 0x62
ON_FIRST_DEVICE = 1 << 56


class App(Recording):
    """It has 4,096 bytes of device memory from line 1, and two streams from lines 2 and 3."""

    def __init__(self, checks_kernels=True):
        super().__init__(checks_kernels)
        self.event(ACQUIRE, A, 4096, CONTEXT, call="cuMemAlloc_v2", at=1)
        self.one, self.two = self.stream(at=2), self.stream(at=3)

    def produce(self, stream=None, at=10):
        self.fill(stream or self.one, A, 1, 256, at)

    def consume(self, stream=None, at=20):
        self.copy(stream or self.two, B, A + 64, 256, at)

    def kernel(self, stream, mode, at, address=A):
        self.access(self.launch(stream, at), mode, address, 256)

    def construct(self, stream, mode, at, address=A):
        self.access(self.enqueue(stream, CONSTRUCT, "GOACC_update", at, HAS_NO_EVENTS), mode, address, 256)

    def capture(self, step, *streams):
        for stream in streams:
            self.event(CAPTURE, stream, GRAPH, step)
        if step == 1:
            self.event(PLAN_COPY, RUNNABLE, 0, 0, GRAPH)


@pytest.fixture
def judge(report, tmp_path):
    return lambda app, *options: report(*options, app.save(tmp_path / "recording"))


def races_of(outcome):
    return [finding for finding in outcome.findings if finding["kind"] == "stream-race"]


def lines_of(outcome):
    return [finding["location"]["line"] for finding in races_of(outcome)]


def related_of(finding):
    return {(related["role"], related["location"]["line"]) for related in finding["related"]}


def test_a_finding_has_both_sides_and_the_remedy(judge):
    app = App()
    app.produce()
    app.consume()
    (race,) = races_of(judge(app))
    assert (race["severity"], race["location"]["line"]) == ("error", 20)
    assert race["message"] == (
        f"cuMemcpyAsync in stream {app.two} reads 192 bytes at offset 64 of a block of 4,096 bytes, "
        f"which an earlier copy or fill in stream {app.one} may still be writing"
    )
    assert related_of(race) == {("conflicts", 10), ("acquired", 1), ("stream-created", 3), ("other-stream-created", 2)}
    assert "cuStreamWaitEvent" in race["hint"]


def test_one_missing_wait_is_one_finding(judge):
    app = App()
    for _ in range(3):
        app.produce()
        app.fill(app.one, FLAG, 1, 8, 11)
        app.consume()
        app.copy(app.two, B, FLAG, 8, 21)
    (race,) = races_of(judge(app))
    assert race["location"]["line"] == 20
    assert {("also-accessed", line) for line in (10, 11, 21)} <= related_of(race)


def test_two_missing_waits_are_two_findings(judge):
    app = App()
    app.produce()
    app.consume()
    app.fill(app.one, FLAG, 1, 8, 11)
    app.copy(app.two, B, FLAG, 8, 21)
    assert sorted(lines_of(judge(app))) == [20, 21]


def test_two_operations_count_once_however_many_ranges_they_share(judge):
    app = App()
    app.produce()
    launch = app.launch(app.two, 20)
    for offset in range(0, 256, 16):
        app.access(launch, READS, A + offset, 4)
    assert [race["count"] for race in races_of(judge(app))] == [1]


def test_a_launch_is_judged_long_after_the_host_has_waited_for_other_work(judge):
    app = App()
    app.produce()
    launch = app.launch(app.two, 20)
    third = app.stream()
    for _ in range(2000):
        app.event(HOST_WAIT, ON_STREAM, app.one)
        app.copy(third, FLAG, A, 256, 30)
        app.copy(app.one, B, A, 256, 31)
    app.event(HOST_WAIT, ON_CONTEXT, CONTEXT)
    app.access(launch, READS, A, 256)
    assert lines_of(judge(app)) == [20]


@pytest.mark.parametrize("is_mapped_anew", [False, True])
def test_a_new_mapping_is_other_memory(judge, is_mapped_anew):
    app = App()
    app.event(MAP, PAGEABLE, 256, call="acc_create", at=9)
    app.construct(app.stream("queue"), WRITES, 10, ON_FIRST_DEVICE | PAGEABLE)
    if is_mapped_anew:
        app.event(UNMAP, PAGEABLE, 256, call="acc_create", at=11)
        app.event(MAP, PAGEABLE, 256, call="acc_create", at=12)
    app.construct(app.stream("queue"), READS, 20, ON_FIRST_DEVICE | PAGEABLE)
    assert lines_of(judge(app)) == ([] if is_mapped_anew else [20])


def test_writes_of_unknown_values_are_only_a_warning(judge):
    app = App()
    app.kernel(app.one, WRITES, 10)
    app.kernel(app.two, WRITES, 20)
    assert [race["severity"] for race in races_of(judge(app))] == ["warning"]
    app.kernel(app.two, READS, 20)
    assert [race["severity"] for race in races_of(judge(app))] == ["error"]


@pytest.mark.parametrize(
    ("signal", "wait", "is_in_doubt"),
    [
        ((ON_MEMORY, FLAG, 1), (ON_MEMORY, FLAG, 1), False),
        ((ON_MEMORY, FLAG, 2), (ON_MEMORY, FLAG, 1), True),
        (None, (ON_MEMORY, FLAG, 1), True),
        (None, (ON_SEMAPHORE, 7, 1), True),
        (None, (ON_UNKNOWN,), False),
        ((ON_MEMORY, PINNED, 1), None, False),  # the host may poll it
        ((ON_SEMAPHORE, 7, 1), None, False),
        ((ON_UNKNOWN,), None, False),
    ],
)
def test_other_ways_to_order_streams(judge, signal, wait, is_in_doubt):
    app = App()
    app.produce()
    if signal:
        app.event(SIGNAL, app.one, *signal)
    if wait:
        app.event(STREAM_WAIT, app.two, *wait)
    app.consume()
    outcome = judge(app)
    assert lines_of(outcome) == []
    assert ("a value in memory" in outcome.unchecked) == is_in_doubt


def test_a_value_in_device_memory_orders_only_those_who_wait_for_it(judge):
    app = App()
    app.produce()
    app.event(SIGNAL, app.one, ON_MEMORY, FLAG, 1)
    app.consume()
    assert lines_of(judge(app)) == [20]


def test_a_wait_may_be_for_later_work(judge):
    app = App()
    third = app.stream()
    app.event(STREAM_WAIT, app.two, ON_MEMORY, FLAG, 1)
    app.event(SIGNAL, app.two, ON_EVENT, 9)
    app.event(STREAM_WAIT, third, ON_EVENT, 9)
    app.consume(third)
    app.produce()
    app.event(SIGNAL, app.one, ON_MEMORY, FLAG, 1)
    app.event(HOST_WAIT, ON_STREAM, third)
    app.consume(at=21)
    assert lines_of(judge(app)) == []
    app.fill(app.one, B, 0, 8, 30)
    assert lines_of(judge(app)) == [30]


def test_a_library_may_wait_before_it_works(judge):
    app = App()
    app.produce()
    call = app.enqueue(app.two, LIBRARY_CALL, "cublasSaxpy_v2", 20, HAS_NO_EVENTS)
    app.event(SIGNAL, app.one, ON_EVENT, 9)
    app.event(STREAM_WAIT, app.two, ON_EVENT, 9)
    app.access(call, READS, A, 256)
    assert lines_of(judge(app)) == []


@pytest.mark.parametrize(
    ("library", "between", "reuse"), [(TORCH, "wait_stream", "record_stream"), (CUPY, "wait_event", "wait_event")]
)
def test_frameworks_get_their_own_remedies(judge, library, between, reuse):
    app = App()
    app.event(ACQUIRE, A, 512, call="gputally_pool_acquire", at=9)
    app.produce(at=(library, ("app.py", 10)))
    launch = app.launch(app.two, (library, ("app.py", 20)))
    app.event(TAKE_BACK, A, call="gputally_pool_acquire")
    app.event(ACQUIRE, A, 256, call="gputally_pool_acquire", at=29)
    app.produce(at=(library, ("app.py", 30)))
    app.access(launch, READS, A, 256)
    by_line = {race["location"]["line"]: race for race in races_of(judge(app))}
    assert by_line.keys() == {20, 30}
    assert between in by_line[20]["hint"] and reuse in by_line[30]["hint"]
    assert "handed out again" in by_line[30]["message"] and ("acquired", 9) in related_of(by_line[30])


@pytest.mark.parametrize(
    ("first", "second", "creator", "severity"),
    [
        ((TORCH, ("app.py", 10)), (TORCH, ("app.py", 10)), 0, "error"),  # the user's loop over streams
        ((TORCH, ("app.py", 10)), ((TORCH[0], 6), ("app.py", 10)), 0, "note"),
        ((TORCH,), (TORCH,), 0, "note"),
        ((JAX, ("app.py", 10)), (JAX, ("app.py", 20)), 0, "note"),
        (10, 20, (JAX, ("app.py", 4)), "note"),
    ],
)
def test_a_race_inside_a_library_is_no_error(judge, first, second, creator, severity):
    app = App()
    app.produce(at=first)
    app.consume(app.stream(at=creator), second)
    findings = judge(app).report["findings"]
    assert [finding["severity"] for finding in findings if finding["kind"] == "stream-race"] == [severity]


@pytest.mark.parametrize(("file", "wait"), [("app.c", "`#pragma acc wait(7)`"), ("app.f90", "`!$acc wait(7)`")])
def test_openacc_queues(judge, file, wait):
    app = App()
    seven, eight = app.stream("queue", handle=7), app.stream("queue", handle=8)
    app.construct(seven, WRITES, 10)
    app.event(STREAM_WAIT, eight, ON_STREAM, seven)
    app.construct(eight, READS, 11)
    app.event(HOST_WAIT, ON_DEVICE, CONTEXT)
    app.construct(seven, WRITES, 12)
    app.construct(eight, READS, ((file, 13),))
    (race,) = races_of(judge(app))
    assert race["location"]["line"] == 13 and "async queue 8" in race["message"] and wait in race["hint"]


def test_openmp_tasks_wait_for_all_that_share_a_dependence(judge):
    app = App()
    for line in (10, 11):
        reader = app.stream("task")
        app.construct(reader, READS, line)
        app.event(SIGNAL, reader, ON_DEPENDENCE, A)
    writer = app.stream("task")
    app.event(STREAM_WAIT, writer, ON_DEPENDENCE, A)
    app.construct(writer, WRITES, 12)
    app.construct(app.stream("task"), READS, 13)
    (race,) = races_of(judge(app))
    assert race["location"]["line"] == 13 and "taskwait" in race["hint"]


@pytest.mark.parametrize(
    ("waits", "flags", "severities"), [(False, 0, ["error"]), (False, IS_SUSPECTED, ["warning"]), (True, 0, [])]
)
def test_the_host_rewrites_an_upload(judge, waits, flags, severities):
    app = App()
    upload = app.copy(app.one, A, PINNED, 256, 10)
    app.event(HOST_WAIT, ON_STREAM, app.one if waits else app.two)
    app.access(upload, BY_HOST | WRITES | flags, PINNED, 256)
    races = races_of(judge(app))
    assert [race["severity"] for race in races] == severities
    assert all(race["location"]["line"] == 10 and "cuStreamSynchronize" in race["hint"] for race in races)


@pytest.mark.parametrize("waits", [False, True])
def test_a_call_of_the_host_uses_device_memory(judge, waits):
    app = App()
    launch = app.launch(app.one, 10)
    if waits:
        app.event(HOST_WAIT, ON_STREAM, app.one)
    app.access(app.enqueue(0, HOST_ACCESS, "cuStreamSynchronize", 20, HAS_NO_EVENTS), BY_HOST | READS, A, 256)
    app.fill(app.two, B, 0, 8, 21)
    app.event(HOST_WAIT, ON_CONTEXT, CONTEXT)
    app.access(launch, WRITES, A, 256)
    races = races_of(judge(app))
    assert [race["location"]["line"] for race in races] == ([] if waits else [10])
    assert all(("conflicts", 20) in related_of(race) for race in races)


@pytest.mark.parametrize("is_pinned", [False, True])
@pytest.mark.parametrize("is_edited", [False, True])
def test_a_graph_copies_from_freed_host_memory(judge, is_pinned, is_edited):
    app = App()
    app.event(ACQUIRE, PINNED, 256, CONTEXT, call="cuMemAllocHost_v2", at=4)
    app.capture(0, app.one)
    app.copy(app.one, A, PINNED if is_pinned else PAGEABLE, 256, 10)
    app.capture(1, app.one)
    app.launch(app.one, 11, RUNNABLE)
    app.event(HOST_WAIT, ON_STREAM, app.one)
    app.event(RELEASE, PINNED, call="cuMemFreeHost", at=12)
    app.event(HOST_FREE, PAGEABLE, 256, call="", at=13)
    assert "use-after-free" not in judge(app).kinds
    if is_edited:
        app.event(CAPTURE, 0, RUNNABLE, 2)
    app.launch(app.one, 14, RUNNABLE)
    found = [(f["location"]["line"], related_of(f)) for f in judge(app).findings if f["kind"] == "use-after-free"]
    assert found == ([] if is_edited else [(10, {("freed", 12 if is_pinned else 13), ("launched", 14)})])


def test_a_graph_races_only_once_it_is_launched(judge):
    app = App()
    app.capture(0, app.one, app.two)
    app.produce()
    app.consume()
    app.capture(1, app.one, app.two)
    assert lines_of(judge(app)) == []
    app.launch(app.one, 30, RUNNABLE)
    (race,) = races_of(judge(app))
    assert "another branch" in race["message"] and {("conflicts", 10), ("launched", 30)} <= related_of(race)


@pytest.mark.parametrize(
    ("checks_kernels", "streams", "is_listed"), [(False, 2, True), (False, 1, False), (True, 2, False)]
)
def test_unseen_kernels_are_listed_only_with_several_streams(judge, checks_kernels, streams, is_listed):
    app = App(checks_kernels)
    for stream in (app.one, app.two)[:streams]:
        app.launch(stream, 10)
    assert ("only --kernels sees" in judge(app).unchecked) == is_listed


def test_streams_that_are_forgotten_give_no_false_alarm(judge):
    """Each stream waits for the one before, and the host for none."""
    app = App()
    for index in range(1000):
        stream = app.stream()
        app.event(STREAM_WAIT, stream, ON_EVENT, 9)
        app.fill(stream, A, index, 256, 10)
        app.event(SIGNAL, stream, ON_EVENT, 9)
    outcome = judge(app)
    assert lines_of(outcome) == [] and "more work was under way" in outcome.unchecked
    app.consume()
    assert lines_of(judge(app)) == [20]


def test_events_that_are_forgotten_give_no_false_alarm(judge):
    app = App()
    app.produce()
    for event in range(1, 40_000):
        app.event(SIGNAL, app.one, ON_EVENT, event)
    app.event(STREAM_WAIT, app.two, ON_EVENT, 1)
    app.consume()
    outcome = judge(app)
    assert lines_of(outcome) == [] and "more work was under way" in outcome.unchecked


def test_a_race_can_be_suppressed_and_compared(judge, tmp_path):
    app = App()
    app.produce()
    app.consume()
    (tmp_path / "baseline.json").write_text(json.dumps(judge(app).report))
    assert judge(app, "--baseline", "baseline.json").status == 0
    (tmp_path / "rules").write_text("stream-race file=app.py\n")
    assert lines_of(judge(app, "--suppressions", "rules")) == []


def test_a_race_with_forgotten_work_is_admitted(judge):
    app = App()
    app.produce()
    for _ in range(33_000):
        app.enqueue(app.one, LIBRARY_CALL, "cublasSaxpy_v2", 11, HAS_NO_EVENTS)
    app.consume()
    outcome = judge(app)
    assert lines_of(outcome) == [] and "more work was under way" in outcome.unchecked

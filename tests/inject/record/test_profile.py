"""--profile, the peak of memory, and --trace."""

import json
import os
import re

import pytest
from harness import OPENACC, ROOT, line_of, needs_gpu, toolkit

WASTE = "scenarios/waste.c"


@pytest.fixture
def launcher(build, monkeypatch):
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    monkeypatch.setenv("GPUTALLY_CUPTI", str(build("stand_in/cupti.c", "gcc -shared -fPIC", "libcupti.so")))
    driver = build("stand_in/driver.c", "gcc -O1 -shared -fPIC -Wl,-Bsymbolic,-soname,libcuda.so.1", "libcuda.so.1")
    return build("programs/launch_and_copy.c", f"gcc -g {driver} -Wl,-rpath,{driver.parent}")


def rows(outcome, table):
    return {row["name"]: row for row in outcome.report["profile"][table]}


def test_device_times(run, launcher):
    outcome = run("--profile", launcher)
    assert (outcome.status, outcome.report["profile"]["notes"]) == (0, [])
    axpy, odd = outcome.report["profile"]["kernels"]
    assert axpy == {
        "name": "axpy(float*, int)",
        "share": 0.75,
        "count": 2,
        "total_ns": 6000,
        "mean_ns": 3000,
        "least_ns": 1000,
        "most_ns": 5000,
        "bytes": 0,
        "bytes_per_second": None,
    }
    assert odd["name"] == '<b>\033[2J\\xff"odd'
    assert rows(outcome, "copies")["host to device"]["bytes_per_second"] == 1e10
    assert rows(outcome, "calls")["cuLaunchKernelEx"]["count"] == 3
    assert re.search(r"75.0% +6.00 us +2 +3.00 us +1.00 us +5.00 us +axpy", outcome.errors)
    assert "10.0 GB/s  host to device" in outcome.errors
    assert "\033" not in outcome.errors


def test_launches_without_times_are_owned_up_to(run, launcher):
    assert "only 3 kernels of 500 launches have times" in run("--profile", launcher, "500").errors


@pytest.mark.parametrize(
    ("environment", "why"),
    [({"STAND_IN_CUPTI_IS_TAKEN": "1"}, "another profiler"), ({"GPUTALLY_CUPTI": "absent.so"}, "was not found")],
)
def test_host_times_without_cupti(run, launcher, environment, why):
    outcome = run("--profile", launcher, environment=environment)
    assert (outcome.status, outcome.report["profile"]["device_times"], why in outcome.unchecked) == (0, False, True)
    assert "these are times on the host, as CUPTI could not be used" in outcome.errors
    assert rows(outcome, "calls")["cuMemcpyHtoD"]["bytes"] == 50000


@pytest.mark.parametrize("when", [[], ["later"]])
def test_the_programs_own_profiler_comes_first(build, run, launcher, when):
    driver = build("stand_in/driver.c", "gcc -O1 -shared -fPIC -Wl,-Bsymbolic,-soname,libcuda.so.1", "libcuda.so.1")
    cupti = os.environ["GPUTALLY_CUPTI"]
    outcome = run(
        "--profile", build("programs/own_profiler.c", f"gcc {driver} {cupti} -Wl,-rpath,{driver.parent}"), *when
    )
    assert (outcome.output, "the program's own profiler" in outcome.unchecked) == ("our buffer\n", True)


def test_constructs_are_timed_by_line(build, run):
    outcome = run("--profile", build("../examples/cable/cable.c", f"{OPENACC} -DFIXED -lm"))
    (construct,) = outcome.report["profile"]["kernels"]
    assert (construct["count"], construct["name"].endswith("in advance")) == (200, True)
    assert 0.3 < construct["total_ns"] / 1e9 / outcome.report["seconds"] < 1


@pytest.mark.parametrize(
    ("case", "kinds"),
    [
        ("allocates_each_round", ["allocation-in-loop"]),
        ("allocates_many_at_once", []),
        ("maps_each_round", ["repeated-mapping"]),
        ("maps_once", []),
        ("copies_the_same", ["repeated-copy"]),
        ("copies_what_changes", []),
        ("copies_what_changes_late", []),
    ],
)
def test_waste(build, run, case, kinds):
    outcome = run("--profile", build(WASTE), case)
    found = [(waste["kind"], waste["location"]["line"]) for waste in outcome.report["profile"]["waste"]]
    assert (outcome.status, found) == (0, [(kind, line_of(WASTE, f"waste: {kind}")) for kind in kinds])


def test_every_report_has_the_peak_and_its_holders(build, run):
    outcome = run(build(WASTE), "peak")
    peak = outcome.report["peak"]
    held = [(holder["bytes"], holder["location"]["line"]) for holder in peak["holders"]]
    assert (peak["bytes"], held) == (10000, [(size, line_of(WASTE, f"holds {size}")) for size in (7000, 3000)])
    assert "memory at its peak: 10.0 kB\n  7,000 bytes held by" in outcome.errors
    assert outcome.report["profile"] is None


@pytest.mark.parametrize("limit", ["100M", "1k"])
def test_a_recording_and_a_summary_keep_the_profile(build, run, report, limit):
    first = run("--profile", "-o", "rec", "--max-size", limit, build(WASTE), "peak").report
    again = report("rec").report
    assert first["profile"]["waste"]
    assert [again[part] for part in ("profile", "peak", "seconds")] == [
        first[part] for part in ("profile", "peak", "seconds")
    ]
    assert report("--trace", "t.json", "--fail-on", "never", "rec").status == (125 if limit == "1k" else 0)


def test_a_recording_without_times(build, run, report):
    run("-o", "rec", build(WASTE), "allocates_each_round")
    outcome = report("--profile", "rec")
    assert ("nothing was timed" in outcome.output, "waste: memory is acquired" in outcome.output) == (True, True)
    outcome = report("--trace", "t.json", "rec")
    assert (outcome.status, "made without --profile" in outcome.errors) == (125, True)


def read_trace(text):
    events = json.loads(text)["traceEvents"]
    lanes = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    return [event | {"lane": lanes.get(event["tid"])} for event in events]


def test_trace(run, launcher, tmp_path):
    events = read_trace(run("--trace", "-", launcher).output)
    slices = {
        (event["lane"], event["name"], event["dur"]) for event in events if event.get("cat") in ("kernel", "copy")
    }
    assert slices == {
        ("GPU 0, stream 7", "axpy(float*, int)", 1),
        ("GPU 0, stream 7", "axpy(float*, int)", 5),
        ("GPU 0, stream 7", "host to device", 5),
        ("GPU 0, stream 13", '<b>\033[2J\\xff"odd', 2),
    }
    calls = [event["name"] for event in events if event.get("cat") == "call" and event["lane"] == "thread 1"]
    assert calls == ["cuInit", "cuMemAlloc", "cuMemcpyHtoD", *["cuLaunchKernelEx"] * 3, "cuMemFree"]
    assert [event["args"]["in use"] for event in events if event["ph"] == "C"] == [50000, 0]


@pytest.mark.skipif(not toolkit(), reason="needs NVTX's headers")
def test_trace_has_ranges_and_findings(build, run, tmp_path):
    run("--trace", "t.json", build("programs/ranges.c", OPENACC, cuda=True))
    events = read_trace((tmp_path / "t.json").read_text())
    named = {event["name"]: event for event in events}
    nested = [named[name] for name in ("outer", "inner", "acc_malloc")]
    times = [event["ts"] for event in nested] + [event["ts"] + event["dur"] for event in reversed(nested)]
    assert times == sorted(times)
    assert (
        named["registered"]["lane"] != named["inner"]["lane"] == named["mark"]["lane"] == named["never popped"]["lane"]
    )
    assert [event["ph"] for event in events if event["name"] == "started"] == ["b", "e"]
    (finding,) = [event for event in events if event["lane"] == "findings" and event["ph"] == "i"]
    assert "kept = acc_malloc(64)" in finding["args"]["finding"]


def test_chromiums_own_reader_loads_the_trace(run, launcher, browser, tmp_path):
    run("--trace", "t.json", launcher)
    browser.get("devtools://devtools/bundled/devtools_app.html")
    script = """
        const [events, done] = arguments;
        import("./models/trace/trace.js").then(async ({ TraceModel }) => {
          const model = TraceModel.Model.createWithAllHandlers();
          await model.parse(events);
          const processes = [...model.parsedTrace().data.Renderer.processes.values()];
          const threads = processes.flatMap((each) => [...each.threads.values()]);
          done(threads.map((thread) => [thread.name, thread.entries.map((entry) => entry.name)]));
        }).catch((error) => done([["error", String(error)]]));"""
    lanes = dict(browser.execute_async_script(script, json.loads((tmp_path / "t.json").read_text())["traceEvents"]))
    assert lanes.get("GPU 0, stream 7") == ["axpy(float*, int)", "axpy(float*, int)", "host to device"], lanes


def test_a_trace_that_cannot_be_written(build, run):
    outcome = run("--trace", "/dev/full", build(WASTE), "maps_once")
    assert (outcome.status, "No space left" in outcome.errors) == (125, True)


@needs_gpu
def test_a_real_program(build, run):
    outcome = run("--profile", build(ROOT / "examples/pixel_hits/pixel_hits.cu", "nvcc -g -O2 -arch=native -DFIXED"))
    (kernel,) = outcome.report["profile"]["kernels"]
    copies = {name: row["count"] for name, row in rows(outcome, "copies").items()}
    assert (outcome.status, kernel["name"].split("(")[0], kernel["count"]) == (0, "locate_all", 100)
    assert copies == {"host to device": 208, "device to host": 100}
    assert (outcome.report["profile"]["notes"], outcome.report["profile"]["waste"]) == ([], [])
    # Each of its producers has a stream.
    assert [line.split(":")[0] for line in outcome.unchecked.splitlines()] == [
        "races between streams that involve kernels"
    ]

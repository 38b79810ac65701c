"""How a validation runs its cells: arguments, GPUs, turns, interruptions, and the output folder."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
import stand_ins
from validation import validate, write_file, write_files

COUNTS = "echo ERROR SUMMARY: 0 errors"
AWKWARD = "a b'c\"d$(touch oops);*`x`\\{out}"


def bare(run, **settings):
    """A workflow that passes if its command does."""
    return {"run": run, "checks": [{"command": ["sh", "-c", f'"$@" && {COUNTS}', "sh"]}]} | settings


def log_of(done, cell):
    return (done.folder / cell["files"]["log"]).read_text()


@pytest.mark.parametrize(
    "run",
    [
        ["printf", "<%s>", "{dataset}"],
        "printf '<%s>' {dataset}",
        "printf '<%s>' \"{dataset}\"",
        "printf '<%s>' '{dataset}'",
        "# It's a remark.\nprintf '<%s>' \"$(printf %s {dataset})\"",
        "show() { printf '<%s>' {dataset} | awk '{{print}}'; }; show",
    ],
)
@pytest.mark.parametrize("launcher", [[], ["env", "--ignore-environment", f"PATH={os.environ['PATH']}"]])
def test_a_value_stays_one_argument(tmp_path, run, launcher):
    (tmp_path / AWKWARD).touch()
    done = validate(tmp_path, {"datasets": {"d": AWKWARD}, "workflows": {"w": bare(run, launcher=launcher)}})
    assert done.status == 0
    assert f"<{tmp_path}/{AWKWARD}>" in log_of(done, done.cells()[0])
    assert not list(tmp_path.rglob("oops"))


def test_the_environment_and_the_folder(tmp_path):
    variables = {"A": "{build}/lib:$UNSET", "B": "${GIVEN}/$A", "C": "$UNSET:x"}
    workflows = {"here": bare('echo "[$PWD $B $C $D]"', env=variables), "out": bare(["pwd"], folder="{out}")}
    done = validate(tmp_path, {"env": {"C": 1, "D": 2}, "workflows": workflows}, environment={"GIVEN": "g"})
    here, out = done.cells(build="old")
    assert f"[{tmp_path} g/{tmp_path}/old/lib x 2]" in log_of(done, here)
    assert f"\n{done.folder}/cells/old/out/command/out\n" in log_of(done, out)


def test_each_gpu_has_one_cell_at_a_time(tmp_path, build):
    """Each cell waits until both GPUs have been in use."""
    driver = stand_ins.driver(build, 12040)
    run = (
        "mkdir busy-$CUDA_VISIBLE_DEVICES; touch seen-$CUDA_VISIBLE_DEVICES\n"
        "until [ -e seen-5 -a -e seen-7 ]; do sleep 0.01; done; sleep 0.1; rmdir busy-$CUDA_VISIBLE_DEVICES"
    )
    workflows = {name: bare(run, gpu=True, timeout=30) for name in "abc"}
    workflows["both"] = bare('[ $CUDA_VISIBLE_DEVICES = 5,7 ] && [ "$(echo busy*)" = "busy*" ]', gpu=2)
    workflows["more"] = bare(["true"], gpu=3, optional=True)
    environment = {"LD_LIBRARY_PATH": str(driver.parent), "STAND_IN_GPUS": "2", "CUDA_VISIBLE_DEVICES": "5,7"}
    done = validate(tmp_path, {"workflows": workflows}, environment=environment)
    assert done.statuses() == ["passed"] * 8 + ["did-not-run"] * 2
    assert "[10/10]" in done.errors


def measure(tmp_path, old, new, **settings):
    """Each build's program prints its next rate."""
    write_files(tmp_path, {f"{name}/rates": "\n".join(map(str, rates)) for name, rates in (("old", old), ("new", new))})
    run = "basename {build} >> turns; echo $(head -n 1 {build}/rates) Hz; sed -i 1d {build}/rates"
    throughput = {"repeats": len(old) - 1, "pattern": "^([0-9.]+) Hz"} | settings
    return validate(tmp_path, {"workflows": {"w": {"run": run, "throughput": throughput}}})


@pytest.mark.parametrize(
    ("new", "settings", "status", "effect"),
    [
        ([1, 120, 60, 115, 70, 85], {}, 0, "partial"),
        ([1, 97, 87, 107, 77, 116], {}, 0, "agreed"),
        ([1, 95, 82, 104, 76, 114], {}, 0, "changed"),
        ([1, 80, 73, 88, 63, 97], {}, 23, "broken"),
        ([1, 80, 73, 88, 63, 97], {"on_change": "warn"}, 0, "changed"),
        ([1, 80, 73, 88, 63, 97], {"tolerance": "25%"}, 0, "agreed"),
        ([1, 130, 118, 140, 105, 155], {}, 0, "fixed"),
    ],
    ids=["noise", "slight", "doubtful", "slower", "warns", "tolerated", "faster"],
)
def test_only_what_stands_out_from_noise_is_a_regression(tmp_path, new, settings, status, effect):
    done = measure(tmp_path, [1000, 100, 90, 110, 80, 120], new, **settings)
    assert (done.status, [statement["effect"] for statement in done.summary["statements"]]) == (status, [effect])
    assert (tmp_path / "turns").read_text().split() == ["old", "new", "new", "old"] * 3
    assert done.summary["throughput"][0]["builds"][1]["rates"] == new[1:]


@pytest.mark.parametrize(
    ("printed", "pattern", "rate"),
    [
        ("9.1e+06 Hz", "([0-9.]+) Hz", 9.1e6),
        ("rate 9.1E-02, or so", "rate ([0-9.]+)", 0.091),
        ("step 7,1,200.5 Hz", "7,([0-9,.]+) Hz", 1200.5),
        ("done 1,200.5 Hz", "([0-9.]+) Hz", 1200.5),
        ("100 Hz\r200 Hz\r\n", "([0-9.]+) Hz", 200),
    ],
)
def test_the_programs_own_rate_is_read_whole(tmp_path, printed, pattern, rate):
    write_files(tmp_path, {"printed": printed})
    done = validate(
        tmp_path, {"workflows": {"w": {"run": "cat printed", "throughput": {"repeats": 2, "pattern": pattern}}}}
    )
    assert done.summary["throughput"][0]["builds"][1]["rates"] == [rate] * 2


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


ESCAPES = "setsid sh -c 'trap \"\" TERM; echo $$ > {here}/daemon; exec sleep 300' &\nuntil [ -s daemon ]; do :; done\n"


@pytest.mark.parametrize("ending", ["true", "trap '' TERM; sleep 300"])
def test_a_cell_leaves_no_process(tmp_path, ending):
    settings = {"builds": {"only": "."}, "workflows": {"w": bare(ESCAPES + ending, timeout=2)}}
    assert validate(tmp_path, settings).statuses() == ["passed" if ending == "true" else "timed-out"]
    assert not is_running((tmp_path / "daemon").read_text().strip())


@pytest.fixture
def interrupted(tmp_path):
    """Stops a validation in its third cell of four. Each cell and build notes its runs in a file."""
    write_files(tmp_path, {"old/app": "", "new/app": "", "data": "", "job.sh": ""})
    note = "echo $(basename {build})-%s >> {here}/runs\n"
    hangs = f"if [ ! -e daemon ]; then {ESCAPES} sleep 300; fi"
    settings = {
        "builds": {name: {"path": name, "build": note % "build"} for name in ("old", "new")},
        "datasets": {"d": "data"},
        "workflows": {"a": bare(note % "a" + "sh job.sh"), "b": bare(note % "b" + hangs)},
        "jobs": 1,
    }

    def interrupt(number, meanwhile=lambda: None):
        process = subprocess.Popen(
            write_file(tmp_path, settings), preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        )
        wait_for(lambda: (tmp_path / "daemon").exists() and (tmp_path / "daemon").read_text())
        meanwhile()
        process.send_signal(number)
        assert process.wait(60) == (-number if number in (signal.SIGKILL, signal.SIGINT) else 128 + number)
        if number == signal.SIGKILL:
            wait_for(lambda: not is_running((tmp_path / "daemon").read_text().strip()))
        assert not is_running((tmp_path / "daemon").read_text().strip())
        assert not (tmp_path / "results/summary.md").exists()
        time.sleep(0.05)  # files' times move in ticks
        return settings

    return interrupt


def runs_of(tmp_path, settings, *options):
    (tmp_path / "runs").unlink()
    assert validate(tmp_path, settings, *options).statuses() == ["passed"] * 4
    return (tmp_path / "runs").read_text().split()


ALL = ["old-build", "new-build", "old-a", "new-a", "old-b", "new-b"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_validation_resumes(tmp_path, interrupted, number):
    settings = interrupted(number)
    assert runs_of(tmp_path, settings) == ["old-b", "new-b"]
    assert runs_of(tmp_path, settings) == ALL


@pytest.mark.parametrize(
    ("what", "expected"),
    [
        ("new/app", ["new-build", "new-a", "old-b", "new-b"]),
        ("data", ALL[2:]),
        ("job.sh", ALL[2:]),
        ("file", ALL[2:]),
        ("--fresh", ALL),
    ],
)
def test_what_changed_meanwhile_is_done_again(tmp_path, interrupted, what, expected):
    settings = interrupted(signal.SIGTERM)
    if what == "file":
        settings["workflows"]["a"]["env"] = {"A": 1}
    elif what != "--fresh":
        (tmp_path / what).write_text("# changed")
    assert runs_of(tmp_path, settings, *[what] * (what == "--fresh")) == expected


def test_what_changed_before_the_interruption_is_done_again(tmp_path, interrupted):
    def edit():
        time.sleep(0.05)
        (tmp_path / "job.sh").write_text("true")

    assert runs_of(tmp_path, interrupted(signal.SIGTERM, edit)) == ALL[2:]


@pytest.mark.parametrize("name", ["index.html", "cells/mine"])
def test_the_users_files_are_not_replaced(tmp_path, name):
    write_files(tmp_path / "results", {name: "mine"})
    done = validate(tmp_path, {"workflows": {"w": bare(["true"])}})
    assert (done.status, (done.folder / name).read_text()) == (125, "mine")
    assert "is not from a validation" in done.errors


def test_an_input_among_earlier_results_is_not_cleared(tmp_path):
    workflows = {"w": bare(["true"])}
    validate(tmp_path, {"builds": {"made": {"build": "touch app"}}, "workflows": workflows})
    done = validate(tmp_path, {"builds": {"kept": "results/trees/made/tree"}, "workflows": workflows})
    assert (done.status, (done.folder / "trees/made/tree/app").exists()) == (125, True)

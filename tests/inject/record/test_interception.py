"""However a program reaches a runtime, its calls are seen, and it behaves as it does alone."""

import subprocess
import sys

import pytest
from harness import OPENACC, line_of
from stand_ins import SHARED, driver


@pytest.fixture
def stand_in(build, monkeypatch):
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)  # it may lead to a real driver
    return build("stand_in/driver.c", "gcc -O1 -shared -fPIC -Wl,-Bsymbolic,-soname,libcuda.so.1", "libcuda.so.1")


@pytest.mark.parametrize("way", ["linked", "handle", "default", "next", "lookup", "per-thread"])
def test_every_way_to_the_driver(build, run, stand_in, way):
    link = f"-DLINKED {stand_in}" if way == "linked" else ""
    flags = f"-Wl,--enable-new-dtags,-rpath,{stand_in.parent} {link}"
    program = build("programs/reach_driver.c", f"gcc -g -D_GNU_SOURCE {flags} -ldl")

    launches = way in ("linked", "lookup", "per-thread")
    outcome = run(program, way)
    (leak,) = outcome.findings
    assert (outcome.status, leak["kind"], leak["bytes"]) == (23, "leak", 200)
    assert leak["location"]["line"] == line_of("programs/reach_driver.c", "the second block")
    allocator = "cuMemAllocAsync_ptsz" if way == "per-thread" else "cuMemAlloc_v2"
    assert outcome.report["checked"]["calls"][allocator] == outcome.report["checked"]["allocations"] == 2
    assert outcome.report["checked"]["launches"] == (18 if launches else 0)

    twin = run(program, way, "free both")
    assert (twin.status, twin.findings) == (0, [])
    if launches:
        assert twin.report["checked"]["calls"]["cuLaunchKernelEx"] == 9
        assert twin.report["processes"][0]["events"] < 18, "launches are counted, not recorded one by one"
        failure, answer = run(program, way, "free both", "fail").report["findings"]
        assert (failure["severity"], answer["severity"]) == ("error", "note")
        assert failure["location"]["line"] == line_of("programs/reach_driver.c", "the bad launch")
        assert answer["location"]["line"] == line_of("programs/reach_driver.c", "the bad question")


def test_exports_do_not_look_like_a_runtime(build, run):
    program = build("programs/no_runtime.c", "gcc -D_GNU_SOURCE -fPIC -pie -Wl,-z,now -ldl")
    assert run(program).output == subprocess.check_output([program], text=True)


def plugin(build, size):
    return build("programs/plugin.c", f"{OPENACC} -shared -fPIC -DLEAKED_BYTES={size}", f"plugin{size}.so")


def test_local_plugins_that_reuse_an_address(build, run):
    first, second = plugin(build, 100), plugin(build, 200)
    outcome = run("-o", "kept", build("programs/load_plugins.c", "gcc -g -ldl"), first, second, first)
    (leak,) = outcome.findings
    assert (leak["count"], leak["bytes"]) == (3, 400)
    assert leak["location"]["line"] == line_of("programs/plugin.c", "the plugin's leak")


@pytest.mark.parametrize("size", [0, 100])
@pytest.mark.parametrize("has_old_table", [False, True])
def test_first_calls_come_from_a_destructor(build, run, size, has_old_table):
    source, runtime = "programs/at_unload.c", "-lgomp"
    if has_old_table:
        runtime = build(source, "gcc -shared -fPIC -DRUNTIME -Wl,--hash-style=sysv", "libold.so")
    library = build(source, f"gcc -g -shared -fPIC -DLEAKED_BYTES={size} {runtime}", "unloaded.so")
    outcome = run(build(source, "gcc -ldl"), library)
    assert (outcome.status, outcome.report["checked"]["allocations"]) == ((23, 2) if size else (0, 1))
    lines = [leak["location"]["line"] for leak in outcome.findings]
    assert lines == [line_of(source, "the last leak")] * bool(size)


def test_child_of_a_program_that_names_the_loaders_state_unloads_libraries(build, run):
    outcome = run(build("programs/names_r_debug.c", "gcc -no-pie -fno-pic -ldl"), plugin(build, 100))
    assert (outcome.status, [leak["count"] for leak in outcome.findings]) == (23, [2])


def test_allocator_in_the_executable_is_unchecked(build, run):
    source = "programs/own_allocator.c"
    assert "allocator linked into it" in run(build(source, f"{OPENACC} -DOWN_FREE")).unchecked
    assert run(build(source, OPENACC)).unchecked == ""


def test_stripped_plugins_that_reuse_an_address_stay_apart(build, run, tmp_path):
    for size in (100, 200):
        subprocess.run(["strip", "-o", tmp_path / f"{size}.so", plugin(build, size)], check=True)
    outcome = run(build("programs/load_plugins.c", "gcc -g -ldl"), "./100.so", "./200.so", "./100.so")
    found = {leak["location"]["module"]: leak["count"] for leak in outcome.findings}
    assert found == {"100.so": 2, "200.so": 1}


@pytest.mark.parametrize(
    ("library", "what"),
    [("libOpenCL.so.1", "OpenCL calls"), ("libamdhip64.so.6", "HIP calls"), ("libze_loader.so.1", "Level Zero calls")],
)
def test_a_process_that_uses_only_a_foreign_runtime_is_named(build, run, report, library, what):
    runtime = build("programs/empty.c", "gcc -shared -fPIC", library)
    linked = build("programs/empty.c", f"gcc -Wl,--no-as-needed {runtime}")
    alone = run(linked)
    assert alone.status == 24 and what in alone.unchecked
    beside = run("-o", "kept", "sh", "-c", '"$0" clean; "$1"', build("programs/life.c"), linked)
    assert beside.status == 24 and what in beside.unchecked and what in report("kept").unchecked
    both = run(build("programs/life.c", f"{OPENACC} -Wl,--no-as-needed {runtime}"), "clean")
    assert both.status == 0 and what in both.unchecked
    assert what in run(sys.executable, "-c", f"import ctypes; ctypes.CDLL('{runtime}')").unchecked
    assert run(build("programs/empty.c", "gcc")).unchecked == ""


def test_opencl_is_unchecked_unless_only_hwloc_loads_it(build, run, report):
    opencl = build("programs/empty.c", "gcc -shared -fPIC", "libOpenCL.so.1")
    flags = f"{OPENACC} -shared -fPIC -DLEAKED_BYTES=1 -Wl,--no-as-needed {opencl}"
    loader = build("programs/load_plugins.c", "gcc -g -ldl")
    survey, solver = (build("programs/plugin.c", flags, name) for name in ("hwloc_opencl.so", "solver.so"))
    assert "OpenCL" not in run(loader, survey).unchecked
    assert "OpenCL calls" in run("-o", "kept", "sh", "-c", '"$0" "$1"; "$0" "$2"', loader, survey, solver).unchecked
    assert "OpenCL calls" in report("kept").unchecked


def test_deep_binding_is_unchecked(build, run):
    outcome = run(build("programs/load_plugins.c", "gcc -g -ldl"), "deep", plugin(build, 100))
    assert outcome.status == 24
    assert "plugin100.so: it was loaded with RTLD_DEEPBIND" in outcome.unchecked


@pytest.mark.parametrize("prefix", [[], ["sh", "-c", '"$@"; true', "-"]])
def test_static_program_is_unchecked(build, run, prefix):
    outcome = run(*prefix, build("programs/life.c", f"{OPENACC} -static"), "leak")
    assert (outcome.status, outcome.report["verdict"]) == (24, "unchecked")
    assert "life: it is linked statically" in outcome.unchecked


def test_program_built_with_address_sanitizer(build, run):
    outcome = run(build("scenarios/acc_routines.c", f"{OPENACC} -fsanitize=address"), "middle_of_a_block")
    assert (outcome.status, outcome.kinds) == (23, ["stale-mapping"])


def test_address_sanitizer_keeps_its_own_diagnosis(build, run):
    program = build("programs/life.c", f"{OPENACC} -O0 -w -fsanitize=address")
    assert "attempting double-free" in run(program, "host_double_free").errors


def test_a_loader_error_before_the_recorder_starts(build, run):
    """The C library's dlerror calls free and realloc, whose real functions the recorder must know by then."""
    library = build("programs/early_error.c", "gcc -D_GNU_SOURCE -shared -fPIC -ldl", "libearly.so")
    program = build("programs/empty.c", f"gcc -Wl,--no-as-needed {library}")
    outcome = run("--allow-unchecked", program)
    assert (outcome.status, outcome.output) == (0, subprocess.run([program], capture_output=True, text=True).stdout)


def test_calls_of_recent_releases(build, run, monkeypatch):
    source, cuda = "programs/recent_calls.c", driver(build, 13050)
    cufile = build("stand_in/cufile.c", SHARED, "libcufile.so.0")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(cuda.parent))
    outcome = run(build(source, f"gcc -g {cuda} {cufile}"))
    assert sorted((finding["kind"], finding["location"]["line"]) for finding in outcome.findings) == [
        ("out-of-bounds", line_of(source, "the long copy")),
        ("out-of-bounds", line_of(source, "the long read")),
    ]
    assert (outcome.status, outcome.report["checked"]["allocations"], outcome.report["checked"]["other_handles"]) == (
        23,
        2,
        2,
    )

"""The header, the Fortran module, NVTX and --pool. scenarios/growth.c has the header's own cases."""

import re
import subprocess

import pytest
from harness import OPENACC, ROOT, TESTS, line_of, toolkit
from test_scenarios import problems

GROWTH = "scenarios/growth.c"


def test_a_leak_that_grows_comes_before_a_larger_one(build, run):
    outcome = run(build(GROWTH, OPENACC), "leak_that_grows")
    first, second = outcome.findings
    assert (first["bytes"], second["bytes"]) == (6400, 1 << 20)
    assert first["growth"] == {"count": 1, "bytes": 16, "per": "launch"}
    assert "it grows by +1 block (16 bytes) a launch" in outcome.errors


def test_growth_fails_the_run_only_if_asked_to(build, run):
    program = build(GROWTH, OPENACC)
    assert run(program, "each_launch").status == 0
    assert run("--fail-on", "growth", program, "each_launch").status == 23
    assert run("--fail-on", "growth", program, "leak_that_grows").status == 23


def test_where_the_memory_went(build, run):
    outcome = run(build(GROWTH, OPENACC), "pool_grows")
    peak = outcome.report["processes"][0]["memory"]["peak"]
    assert peak["pools"] == [{"name": "the program's pool", "in_use": 40000, "cached": (1 << 20) - 40000}]
    assert (peak["outside"], peak["total"]) == (64, (1 << 20) + 64)
    assert "40.0 kB in use in the program's pool, 1.0 MB cached by it, 64 bytes outside pools" in outcome.errors


@pytest.mark.parametrize("flags", ["-no-pie -fno-pic", "-O3 -flto", "-fsanitize=address"])
def test_the_header_in_any_build(build, run, flags):
    program = build(GROWTH, f"{OPENACC} {flags}")
    assert run(program, "nested_scopes", environment={"ASAN_OPTIONS": "detect_leaks=0"}).kinds == ["leak"]


def test_without_gputally_the_header_does_nothing(build):
    assert subprocess.run([build(GROWTH, OPENACC), "kept_in_a_scope"]).returncode == 0


@pytest.mark.parametrize("compiler", ["gcc -x c -std=c89", "gcc -x c -std=c11", "g++ -x c++ -std=c++11"])
def test_the_header_compiles_cleanly(compiler):
    flags = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only", f"-I{ROOT}/include", "-"]
    subprocess.run([*compiler.split(), *flags], input='#include "gputally.h"\n', text=True, check=True)


@pytest.mark.parametrize("case", ["forgets", "tidies"])
def test_fortran(build, run, tmp_path, case):
    module = build(ROOT / "include/gputally.f90", "gfortran -g -c -Wall -Werror -std=f2008", "gputally.o")
    source = TESTS / "scenarios/scopes.f90"
    program = build(source, f"gfortran -g -fopenacc -foffload=disable -I{module.parent} {module}")
    outcome = run(program, case)
    assert not list(problems(source, case, outcome)), outcome.errors
    assert (outcome.output.split(), outcome.report["checked"]["steps"]) == (["T"], 2)
    assert subprocess.run([program, case], capture_output=True, text=True).stdout.split() == ["F"]


NVTX = TESTS / "scenarios/nvtx.c"


@pytest.mark.skipif(not toolkit() or not list(toolkit().glob("include/nvtx3/*Mem.h")), reason="needs NVTX's headers")
@pytest.mark.parametrize("case", re.findall(r"^CASE\((\w+)", NVTX.read_text(), re.M))
def test_nvtx(build, run, case):
    program = build(NVTX, f"{OPENACC} -isystem {toolkit()}/include -ldl")
    options = {"steps": ["--step", "frame"], "heap_reset": []}.get(case, ["--scope", "run*"])
    outcome = run(*options, program, case)
    assert not list(problems(NVTX, case, outcome)), outcome.errors
    assert run(program, case).kinds == (["leak"] if case == "region_leaked" else [])


@pytest.fixture(params=["-O0", "-O2 -fno-plt -Wl,-z,now"])
def pool_user(build, request):
    library = build("programs/pool_library.cpp", "g++ -g -O1 -shared -fPIC -fopenacc -foffload=disable", "libpool.so")
    return build("programs/pool_user.cpp", f"g++ -g {request.param} {library}")


@pytest.mark.parametrize(
    ("pool", "functions"),
    [
        ("plain", "plain_get,plain_put"),
        ("status", "status_get, status_put"),
        ("status", "status_get(_, &block, size),status_put(_, block)"),
        ("odd", "odd_get(_,size),odd_put(_,block)"),
        ("wide", "wide_get,plain_put"),
        ("class", "memory_pools::Arena::allocate,memory_pools::Arena::release"),
    ],
)
def test_a_named_pool(run, pool_user, pool, functions):
    outcome = run("--pool", functions, pool_user, pool)
    (leak,) = outcome.findings
    assert (leak["resource"], leak["bytes"]) == ("pool-block", 200)
    assert leak["location"]["line"] == line_of("programs/pool_user.cpp", f"from {pool}")
    assert outcome.output == subprocess.run([pool_user, pool], capture_output=True, text=True).stdout
    twin = run("--pool", functions, pool_user, pool, "tidy")
    assert (twin.status, twin.findings, twin.report["checked"]["pool_blocks"]) == (0, [], 2)


def test_a_pool_that_is_never_called_is_unchecked(run, pool_user):
    assert "plain_gets: --pool saw no block" in run("--pool", "plain_gets,plain_put", pool_user, "plain").unchecked


@pytest.mark.parametrize("release", ["plain_puts", "plain_put(_,_,_,block)"])
def test_no_leak_is_claimed_if_releases_cannot_be_seen(run, pool_user, release):
    outcome = run("--pool", f"plain_get,{release}", pool_user, "plain", "tidy")
    assert outcome.findings == []
    assert "--pool saw no block" in outcome.unchecked


@pytest.mark.parametrize(
    "options",
    [
        ("--pool", "get"),
        ("--pool", "get,put,more"),
        ("--pool", "get(_),put"),
        ("--pool", "get(size,put"),
        ("--pool", "malloc,free"),
        ("--scope", ""),
        ("--max-size", "lots"),
        ("--max-size", "-1M"),
    ],
)
def test_bad_options(run, options):
    outcome = run(*options, "true")
    assert outcome.status == 125
    assert options[0] in outcome.errors


def test_a_release_function_that_is_there_but_never_called(run, pool_user):
    (leak,) = run("--pool", "plain_get,odd_put", pool_user, "plain").findings
    assert leak["count"] == 2

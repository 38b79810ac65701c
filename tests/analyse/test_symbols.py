"""Source lines and names, from every kind of build; and how the text report shows them."""

import os
import shutil
import subprocess

import pytest
from harness import OPENACC, TESTS, line_of

SOURCE = "programs/names.cpp"
FLAGS = "-fopenacc -foffload=disable"


def assert_names(outcome):
    (leak,) = outcome.findings
    user = [(frame["function"], frame["line"]) for frame in leak["stack"] if frame["user"]]
    assert user[:2] == [
        ("detector::Buffer<double>::Buffer()", line_of(SOURCE, "the leak")),
        ("detector::set_up(int)", line_of(SOURCE, "the inlined call")),
    ]
    assert (outcome.status, leak["location"]["file"], user[-1][0]) == (23, str(TESTS / SOURCE), "main")


@pytest.mark.parametrize("flags", ["-g -O0", "-g -O2", "-gdwarf-4 -O2 -no-pie", "-g -gz -O2", "-g -gsplit-dwarf -O2"])
def test_inlined_cpp(build, run, flags):
    assert_names(run(build(SOURCE, f"g++ {flags} {FLAGS}")))


def test_no_address_index_as_from_clang(build, run, tmp_path):
    subprocess.run(
        ["objcopy", "-R", ".debug_aranges", build(SOURCE, f"g++ -g -O2 {FLAGS}"), tmp_path / "app"], check=True
    )
    assert_names(run("./app"))


def test_separate_debug_file(build, run, tmp_path):
    program = build(SOURCE, f"g++ -g -O2 {FLAGS}")
    subprocess.run(["objcopy", "--only-keep-debug", program, "app.debug"], cwd=tmp_path, check=True)
    subprocess.run(["objcopy", "-S", "--add-gnu-debuglink=app.debug", program, "app"], cwd=tmp_path, check=True)
    assert_names(run("./app"))


def test_stripped_program_gives_an_offset_that_addr2line_understands(build, run, tmp_path):
    program = build(SOURCE, f"g++ -g -O2 {FLAGS}")
    subprocess.run(["strip", "-o", tmp_path / "app", program], check=True)
    outcome = run("./app")
    location = outcome.findings[0]["location"]
    assert (location["file"], location["function"], location["module"]) == (None, None, "app")
    assert f"--> app+{location['offset']:#x}" in outcome.errors
    resolved = subprocess.check_output(["addr2line", "-e", program, hex(location["offset"])], text=True)
    assert f"names.cpp:{line_of(SOURCE, 'the leak')}" in resolved


def test_replaced_program_gives_no_wrong_line(build, run, tmp_path):
    shutil.copy(build("programs/life.c"), tmp_path / "app")
    other = build(SOURCE, f"g++ -g -O2 {FLAGS}")
    outcome = run(
        "sh", "-c", f"./app hold > out & until grep -qs ready out; do :; done; rm app; cp {other} app; kill $!"
    )
    assert outcome.findings[0]["location"]["line"] is None
    assert "changed or removed" in outcome.unchecked


def test_text_report(build, run):
    lines = (
        run(build("scenarios/acc_routines.c"), "middle_of_a_block")
        .errors.replace(f"{TESTS}/scenarios/", "")
        .split("\n")
    )
    at = line_of("scenarios/acc_routines.c", "expect(middle_of_a_block)")
    assert lines[0] == "error: 512 bytes of host memory was freed while still mapped on the device [stale-mapping]"
    assert lines[1] == f"  --> acc_routines.c:{at} in case_middle_of_a_block"
    assert lines[2].startswith(f"{at:5} |   acc_create(block + 1024, 512);")
    assert lines[4:] == [
        f"  freed at acc_routines.c:{at + 1} in case_middle_of_a_block",
        "  help: unmap it with acc_delete or acc_copyout before freeing it",
        "",
        "memory at its peak: 512 bytes",
        f"  512 bytes held by acc_routines.c:{at} in case_middle_of_a_block",
        "gputally: 1 error, 0 warnings. Checked 1 mapping in 1 process."
        " Did not look for missing updates: see `gputally flags`.",
        "",
    ]


def test_users_text_stays_text(run, tmp_path):
    name = os.fsdecode(b'we"ird \xff\x1b[31m\xc3\xa9.c')
    (tmp_path / name).write_bytes(
        b"#include <openacc.h>\r\nint main(void) { acc_malloc(8); /* \x1b[2J %s \xfe */ }\r\n"
    )
    subprocess.run([*OPENACC.split(), "-w", name, "-o", "app"], cwd=tmp_path, check=True)
    outcome = run("--gen-suppressions", "rules", "./app")
    assert outcome.findings[0]["location"]["file"] == 'we"ird \\xff\x1b[31mé.c'
    assert "/* \\x1b[2J %s \\xfe */ }\n" in outcome.errors
    assert "\x1b" not in outcome.errors
    assert run("--suppressions", "rules", "./app").status == 0


@pytest.mark.parametrize("dwarf", ["-gdwarf-4", "-gdwarf-5"])
def test_tail_calls(build, run, report, dwarf):
    source, command = "programs/tail_calls.c", f"gcc {dwarf} -O2 -fcommon {FLAGS}"
    program = build(source, f"{command} {build(source, f'{command} -c -DOTHER_FILE', 'other.o')}")
    for outcome in (run("-o", "kept", program), report("kept")):
        lines = [finding["location"]["line"] for finding in outcome.findings]
        assert lines == [line_of(source, "the first jump"), line_of(source, "the second jump")]


@pytest.mark.parametrize("way", ["free", "delete", "realloc", "munmap"])
def test_a_free_by_a_tail_call(build, run, report, way):
    source = "programs/tail_frees.cpp"
    for outcome in (run("-o", "kept", build(source, f"g++ -g -O2 {FLAGS}"), way), report("kept")):
        (finding,) = outcome.findings
        assert [place["location"]["line"] for place in finding["related"]] == [line_of(source, f"// by {way}")]

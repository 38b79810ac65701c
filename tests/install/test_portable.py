"""The tarball and the wheel need glibc 2.28 and nothing else."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import OPENACC, ROOT
from installers import BUILD, call

TOOLS = BUILD / "portable/tools"
IN_OWN_ROOT = ["unshare", "--map-root-user", "--mount", "--pid", "--fork"]


@pytest.fixture(params=["tarball", "wheel"])
def prefix(request, install):
    return install(request.param)


def test_runs_in_a_root_that_holds_only_the_old_c_library(install):
    prefix, root = install("tarball"), Path("root").resolve()
    if subprocess.run([*IN_OWN_ROOT, "--mount-proc", "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces")
    for folder in ("dev", "lib64", "proc", "tmp", "work"):
        (root / folder).mkdir(parents=True)
    (root / "lib").symlink_to("lib64")
    (root / "dev/null").touch()
    (libc,) = TOOLS.glob("*/sysroot/lib64/libc-2.28.so")
    for glob in ("ld-linux*", "libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1"):
        shutil.copy(next(libc.parent.glob(glob)), root / "lib64")
    shutil.copytree(prefix, root / "my tools")

    (compiler,) = TOOLS.glob("bin/*-conda-linux-gnu-gcc")
    shutil.copy(TOOLS / "lib/libgomp.so.1", root / "work")
    example = shutil.copy(ROOT / "examples/cable/cable.c", root / "work")
    call(compiler, *OPENACC.split()[1:], "cable.c", "-o", "cable", "-lm", "-Wl,-rpath,/work", cwd=Path(example).parent)
    enter = [*IN_OWN_ROOT, "--mount-proc", f"--root={root}", "--wd=/work"]
    errors = call(*enter, "/my tools/bin/gputally", "-o", "kept", "./cable", status=23, env={"PATH": "/usr/bin"}).stderr
    assert re.search(r"\[stale-mapping\]\n.*cable.c:\d+ in set_up_cells", errors)
    assert call(*enter, "/my tools/bin/gputally", "report", "kept", status=23).stdout == errors


def test_asks_for_no_newer_symbol(prefix):
    helpers = [file for file in (prefix / "libexec/gputally").rglob("*") if file.is_file()]
    helpers = [file for file in helpers if file.read_bytes().startswith(b"\x7fELF")]
    headers = call("objdump", "-p", prefix / "bin/gputally", *helpers).stdout
    assert max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", headers)) <= 28
    assert not re.search("GLIBCXX|GLIBC_ABI|libgcc_s", headers)
    assert all(path.startswith("$ORIGIN") and ":" not in path for path in re.findall(r"R(?:UN)?PATH +(.*)", headers))


def test_its_libraries_come_before_those_of_a_module_system(prefix):
    for library in (prefix / "libexec/gputally/bundled").iterdir():
        Path(library.name).write_text("not a library")
    call(prefix / "bin/gputally", "--version", env={"LD_LIBRARY_PATH": str(Path.cwd())})


def test_programs_are_handed_none_of_its_libraries(prefix):
    for library in (prefix / "libexec/gputally").glob("*.so"):
        needed = set(re.findall(r"NEEDED +(?!ld-linux)(\S+)", call("objdump", "-p", library).stdout))
        assert {"libc.so.6"} <= needed <= {"libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0"}
        assert not re.search(" (ZSTD|LZ4)_", call("nm", "-D", "--defined-only", library).stdout)


def test_libdw_is_shared_and_comes_with_its_licence(prefix):
    assert re.search(r"NEEDED +libdw.so.1", call("objdump", "-p", prefix / "bin/gputally").stdout)
    licences = prefix / "share/doc/gputally/third-party"
    assert "LESSER GENERAL PUBLIC LICENSE" in (licences / "elfutils/COPYING-LGPLV3").read_text()
    assert "GNU GENERAL PUBLIC LICENSE" in (licences / "GPL-3.txt").read_text()
    owners = {"libbz2": "bzip2", "libdw": "elfutils", "libelf": "elfutils", "libjansson": "jansson"}
    owners |= {"liblzma": "liblzma", "libyaml-0": "yaml", "libz": "libzlib", "libzstd": "zstd"}
    for library in (prefix / "libexec/gputally/bundled").iterdir():
        assert any(file.is_file() for file in (licences / owners[library.name.split(".")[0]]).iterdir())

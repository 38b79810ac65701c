"""What every installation must do."""

import gzip
import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
from harness import GPUTALLY, OPENACC, ROOT, TESTS
from installers import call, from_wheel, package


def test_finds_the_fault_in_its_own_example(prefix):
    source, command = prefix / "share/doc/gputally/examples/cable/cable.c", prefix / "bin/gputally"
    call(*OPENACC.split(), source, "-o", "faulty", "-lm")
    call(*OPENACC.split(), source, "-o", "fixed", "-lm", "-DFIXED")
    done = call(command, "--json", "-", "--html", "report.html", "--quiet", "sh", "-c", "./faulty >&2", status=23)
    (finding,) = json.loads(done.stdout)["findings"]
    assert finding["kind"] == "stale-mapping"
    assert "acc_copyin" in source.read_text().splitlines()[finding["location"]["line"] - 1]
    assert "stale-mapping" in Path("report.html").read_text()
    call(command, "./fixed")


def test_uses_its_own_helpers(prefix):
    loaded = call(prefix / "bin/gputally", "--allow-unchecked", "cat", "/proc/self/maps").stdout
    (recorder,) = set(re.findall(r" (/.*/libgputally-record.so)$", loaded, re.M))
    assert Path(recorder).is_relative_to(prefix)
    built = {file.name for file in (Path(GPUTALLY).parent.parent / "lib/gputally").iterdir()}
    assert built <= {file.name for file in Path(recorder).parent.iterdir()}


def test_runs_through_a_link(prefix):
    Path("link").symlink_to(prefix / "bin/gputally")
    call("./link", "true", status=24)
    assert call("./link", "--version").stdout == call(GPUTALLY, "--version").stdout


def test_cmake_package(prefix):
    call("cmake", "-S", TESTS / "install/project", "-B", "my build", f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", "my build")
    output = call("ctest", "--output-on-failure", cwd="my build", status=8).stdout
    results = dict(re.findall(r"Test +#\d+: (\w+) \.+[ *]*(\w+)", output))
    assert results == {
        "tidy": "Passed",
        "leaky": "Failed",
        "leaky_but_allowed": "Passed",
        "arguments_and_folder": "Passed",
        "idle": "Failed",
        "idle_but_skipped": "Skipped",
    }
    assert "[leak]" in output


def test_cmake_flags(prefix, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    call("cmake", "-S", TESTS / "install/project", "-DWITH_FLAGS=ON", "-B", "my build", f"-DCMAKE_PREFIX_PATH={prefix}")
    shutil.rmtree(tmp_path / "cache")
    call("cmake", "--build", "my build", "--target", "stale")
    assert "[missing-update]" in call("ctest", "--output-on-failure", "-R", "stale", cwd="my build", status=8).stdout


def test_pkg_config(prefix, monkeypatch):
    monkeypatch.setenv("PKG_CONFIG_LIBDIR", str(prefix / "share/pkgconfig"))
    flags = shlex.split(call("pkg-config", "--cflags", "--libs", "gputally").stdout)
    call(*OPENACC.split(), TESTS / "install/project/app.c", *flags, "-o", "app")
    call(prefix / "bin/gputally", "./app", "leak", status=23)
    assert call("pkg-config", "--modversion", "gputally").stdout in call(GPUTALLY, "--version").stdout


def test_manual_page(prefix):
    (file,) = (prefix / "share/man/man1").glob("gputally.1*")
    page = (gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()).decode()
    call("mandoc", "-T", "lint", "-W", "warning", input=page)
    text = re.sub(".\b", "", call("mandoc", "-T", "ascii", input=page).stdout)
    kinds = re.findall(r'^KIND\([^"]*"(.*?)"', (ROOT / "src/analyse/findings/kinds.def").read_text(), re.M)
    assert kinds and "KIND(" not in text and "@" not in text
    assert [kind for kind in kinds if not re.search(f"^ +{kind}( |$)", text, re.M)] == []


def test_completion_is_where_shells_look(prefix):
    load = "source /usr/share/bash-completion/bash_completion; _completion_loader gputally; complete -p gputally"
    done = call("bash", "-c", load, env=os.environ | {"XDG_DATA_DIRS": str(prefix / "share")})
    assert "-F _gputally " in done.stdout
    load = "fpath=($1/share/zsh/* $fpath); autoload compinit; compinit -u -D; echo $_comps[gputally]"
    assert call("zsh", "-fc", load, "zsh", prefix).stdout == "_gputally\n"


def test_deb_names_what_it_needs():
    depends = call("dpkg-deb", "--field", package("*.deb"), "Depends").stdout.strip()
    assert "libdw1" in depends
    call("dpkg-checkbuilddeps", "-I", "-d", depends, "/dev/null")


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_pytest_plugin_finds_the_command_that_came_with_it(install, way):
    shutil.copy(TESTS / "scripts/suite.py", "test_suite.py")
    pytest_command = [install(way) / "bin/python", "-m", "pytest", "--gputally", "-k", "a_leak or test_leak"]
    output = call(*pytest_command, status=1, env=os.environ | {"PATH": "/nowhere"}).stdout
    assert "1 failed, 1 passed" in output and "[leak]" in output


def test_the_python_package_alone_leaves_the_command(tmp_path):
    """The extra's own requirement is left out, since only its name matters here."""
    prefix = from_wheel(tmp_path / "environment")
    pip = [prefix / "bin/python", "-m", "pip"]
    shutil.copytree(ROOT / "python", "python")
    installed = call(*pip, "install", "--no-deps", "./python[root]")
    assert "does not provide the extra" not in installed.stdout + installed.stderr
    shutil.copy(TESTS / "scripts/suite.py", "test_suite.py")
    pytest_command = [prefix / "bin/python", "-m", "pytest", "--gputally", "-k", "a_leak or test_leak"]
    output = call(*pytest_command, status=1, env=os.environ | {"PATH": "/nowhere"}).stdout
    assert "1 failed, 1 passed" in output and "[leak]" in output
    call(*pip, "uninstall", "-y", "gputally-python")
    call(prefix / "bin/gputally", "true", status=24)


def test_pip_takes_it_all_away_again(tmp_path):
    prefix = from_wheel(tmp_path / "environment")
    call(prefix / "bin/python", "-m", "pip", "uninstall", "-y", "gputally")
    assert [file for file in prefix.rglob("*") if "gputally" in str(file.relative_to(prefix)) and file.is_file()] == []

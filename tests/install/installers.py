"""Each way to install gputally. A function fills the folder that it is given, and returns the prefix."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from harness import GPUTALLY, ROOT

BUILD = Path(GPUTALLY).parent.parent
LEAVING_THE_MANIFEST = ["--component", "Unspecified"]


def call(*command, status=0, **popen):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **popen)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def package(glob):
    found = sorted((BUILD / "packages").glob(glob), key=os.path.getmtime)
    if not found and not shutil.which("dpkg" if glob.endswith(".deb") else "micromamba"):
        pytest.skip(f"{glob} cannot be built here")
    return found[-1]


def with_cmake(folder):
    call("cmake", "--install", BUILD, "--prefix", folder / "first place", *LEAVING_THE_MANIFEST)
    return (folder / "first place").rename(folder / "moved here")


def from_deb(folder):
    """Into a root of its own, which lacks the packages that it depends on."""
    deb, database = package("*.deb"), folder / "var/lib/dpkg"
    database.mkdir(parents=True)
    (database / "status").touch()
    options = [f"--root={folder}", f"--log={folder}/log", "--force-depends,not-root,bad-path"]
    call("dpkg", *options, "--install", deb)
    return folder / "usr"


def from_tarball(folder):
    call("tar", "-xzf", package("*.tar.gz"), "-C", folder)
    (prefix,) = folder.iterdir()
    return prefix


def with_pip(folder, requirement, **variables):
    """The environment borrows this Python's pytest."""
    call(sys.executable, "-m", "venv", folder)
    call(folder / "bin/python", "-m", "pip", "install", requirement, cwd=folder, env=os.environ | variables)
    packages = Path(sysconfig.get_path("purelib", "posix_prefix", {"base": folder}))
    (packages / "borrowed.pth").write_text(f"{Path(pytest.__file__).parent.parent}\n")
    return folder


def from_wheel(folder):
    return with_pip(folder, package("*.whl"))


def from_git(folder):
    """The repository is a new one, so that what is not committed yet is tested too."""
    source = folder.parent / "repository"
    shutil.copytree(ROOT, source, ignore=lambda at, names: [n for n in names if at == str(ROOT) and is_local(n)])
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "All"]):
        call(*git, *step)
    # The other ways test optimised builds. This one is about what pip builds and where it goes, so it can be quick.
    prefix = with_pip(folder, f"git+{source.as_uri()}", CMAKE_BUILD_TYPE="None")
    shutil.rmtree(source)
    return prefix


def is_local(name):
    return name.startswith((".", "build"))


INSTALLERS = {"cmake": with_cmake, "deb": from_deb, "tarball": from_tarball, "wheel": from_wheel, "git": from_git}

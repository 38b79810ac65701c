"""scripts/setup.sh on a machine that lacks a package, for a user who is not root."""

import os
import pty
import shutil
import subprocess

import pytest
from harness import ROOT
from validation import write_files


@pytest.mark.parametrize(
    ("answer", "installs"), [("y\n", True), ("n\n", False), ("\n", False), ("\x04", False), (None, True)]
)
def test_at_a_terminal_it_asks_before_sudo(tmp_path, answer, installs):
    """With no terminal, as in CI, there is no answer."""
    stand_ins = {"id": "echo 1000", "apt-get": "", "sudo": f"echo \"$*\" >>'{tmp_path}/asked'"}
    write_files(tmp_path, {name: f"#!/bin/sh\n{text}\n" for name, text in stand_ins.items()})
    for name in stand_ins:
        (tmp_path / name).chmod(0o755)
    ours, theirs = pty.openpty()
    os.write(ours, (answer or "").encode())
    done = subprocess.run(
        [shutil.which("bash"), ROOT / "scripts/setup.sh", "deb"],
        env={"PATH": str(tmp_path)},
        stdin=theirs if answer else subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=60,
    )
    os.close(ours)
    os.close(theirs)
    assert (done.returncode == 0, (tmp_path / "asked").exists()) == (installs, installs)
    assert "dpkg-dev" in done.stdout + done.stderr
    assert ("with sudo apt-get?" in done.stderr) == bool(answer)

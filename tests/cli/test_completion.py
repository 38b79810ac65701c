"""Presses Tab in real shells."""

import os
import pty
import select
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import GPUTALLY, ROOT

SCRIPTS = ROOT / "packaging/completion"
SHELLS = {
    "bash": ("bash --norc -i", f"source /usr/share/bash-completion/bash_completion; source '{SCRIPTS}/gputally.bash'"),
    "bare bash": ("bash --norc -i", f"source '{SCRIPTS}/gputally.bash'"),
    "zsh": ("zsh -f -i", "bindkey -e; fpath=(../functions $fpath); autoload compinit; compinit -u -D"),
}
COMPLETIONS = {
    "doc": "doctor",
    "expl": "explain",
    "explain stale": "explain stale-mapping",
    "help opt": "help options",
    "--format gi": "--format github",
    "--pretend-d": "--pretend-device",
    "doctor --sto": "doctor --storage",
    "report --sto": "report --sto",
    "validate --dr": "validate --dry-run",
    "--api-errors a": "--api-errors all",
    "--api-errors=dr": "--api-errors=driver",
    "--fail-on leak,stale": "--fail-on leak,stale-mapping",
    "--suppressions kept.s": "--suppressions kept.supp",
    "--suppressions=kept.s": "--suppressions=kept.supp",
    "-o kept": "-o kept-folder",
    "report kept.s": "report kept.supp",
    "--kernels some-long-pro": "--kernels some-long-program",
    "--json out.json some-long-pro": "--json out.json some-long-program",
    "--kernel-filter reco::x some-long-pro": "--kernel-filter reco::x some-long-program",
    "some-long-program --pretend-d": "some-long-program --pretend-d",
    "--quiet some-long-program kept.s": "--quiet some-long-program kept.supp",
}


def type_into(command, keys, folder, environment):
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        ["setsid", "--ctty", *command.split()], stdin=theirs, stdout=theirs, stderr=theirs, cwd=folder, env=environment
    ) as shell:
        os.write(ours, keys.encode())
        for _ in range(1200):
            if shell.poll() is not None:
                break
            if select.select([ours], [], [], 0.05)[0]:
                os.read(ours, 65536)
        shell.kill()
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("shell", SHELLS)
def test_tab(shell, tmp_path):
    command, set_up = SHELLS[shell]
    if not shutil.which(command.split()[0]):
        pytest.skip(f"needs {shell}")
    for folder in ("bin", "functions", "work/kept-folder"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "bin/gputally").symlink_to(GPUTALLY)
    (tmp_path / "functions/_gputally").symlink_to(SCRIPTS / "gputally.zsh")
    (tmp_path / "bin/some-long-program").touch(0o755)
    (tmp_path / "work/kept.supp").touch()
    for needed in ("setsid", command.split()[0], "sed", "grep"):
        Path(tmp_path, "bin", needed).symlink_to(shutil.which(needed))

    # Ctrl-A goes back to the start of the line, to write it down instead of running it.
    keys = "".join(f"gputally {typed}\t\x01echo >>../lines \n" for typed in COMPLETIONS)
    environment = {"PATH": str(tmp_path / "bin"), "HOME": str(tmp_path), "TERM": "vt100", "INPUTRC": "/dev/null"}
    type_into(command, f"{set_up}\n{keys}exit\n", tmp_path / "work", environment)
    lines = [line.removeprefix("gputally ").rstrip("/") for line in (tmp_path / "lines").read_text().splitlines()]
    assert dict(zip(COMPLETIONS, lines, strict=True)) == COMPLETIONS

"""Keeps a digest of the sources that last passed the GPU tests, since CI has no GPU to tell.

usage: gpu_digest.py write|check [PROJECT_FOLDER]

`check` names the files that have changed since, and always succeeds.
"""

import hashlib
import sys
from pathlib import Path

DIGEST = "tests/gpu.sha256"
# What runs in the user's process. The analysis is tested without a GPU too, on recordings.
COVERED = ["src/inject", "src/runtimes", "src/format", "src/processor", "src/base"]
MOST_NAMED = 10


def current_sums(project: Path) -> dict[str, str]:
    files = (file for folder in COVERED for file in (project / folder).rglob("*"))
    return {
        str(file.relative_to(project)): hashlib.sha256(file.read_bytes()).hexdigest()
        for file in sorted(files)
        if file.is_file() and "__pycache__" not in file.parts
    }


def stored_sums(project: Path) -> dict[str, str]:
    digest = project / DIGEST
    lines = digest.read_text().splitlines() if digest.exists() else []
    return {name: checksum for checksum, _, name in (line.partition("  ") for line in lines)}


def write(project: Path) -> None:
    (project / DIGEST).write_text("".join(f"{checksum}  {name}\n" for name, checksum in current_sums(project).items()))
    print(f"The GPU tests passed. Commit {DIGEST}, which says on what.")


def check(project: Path) -> None:
    now, then = current_sums(project), stored_sums(project)
    changed = sorted(name for name in now.keys() | then.keys() if now.get(name) != then.get(name))
    if not changed:
        print("The GPU tests have passed on these sources.")
        return
    print(f"{DIGEST} is out of date. Run `make test-gpu` on a machine with a GPU, as these have changed:")
    for name in changed[:MOST_NAMED]:
        print(f"  {name}")
    if len(changed) > MOST_NAMED:
        print(f"  and {len(changed) - MOST_NAMED} more")


def main() -> None:
    actions = {"write": write, "check": check}
    if len(sys.argv) not in (2, 3) or sys.argv[1] not in actions:
        sys.exit(__doc__)
    actions[sys.argv[1]](Path(sys.argv[2]) if len(sys.argv) == 3 else Path(__file__).resolve().parent.parent)


if __name__ == "__main__":
    main()

"""Packs the Python package and an installed tree into one wheel. usage: pack_wheel.py TREE OUTPUT_FOLDER

pip unpacks the tree over its environment. So the command there is the program itself, with no Python in between to
change the signals and the environment that a checked program inherits.
"""

import base64
import csv
import hashlib
import io
import platform
import stat
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ROOT = Path(__file__).resolve().parent.parent
PROJECT: dict[str, Any] = tomllib.loads((ROOT / "python/pyproject.toml").read_text())["project"]
NAME = "gputally"  # PROJECT's own name is that of the Python package alone
STEM = f"{NAME}-{PROJECT['version']}"
INFO = f"{STEM}.dist-info"


def metadata() -> str:
    lines = [
        "Metadata-Version: 2.1",
        f"Name: {NAME}",
        f"Version: {PROJECT['version']}",
        f"Summary: {PROJECT['description']}",
        f"License: {PROJECT['license']['text']}",
        f"Requires-Python: {PROJECT['requires-python']}",
        "Description-Content-Type: text/markdown",
    ]
    for extra, needs in PROJECT["optional-dependencies"].items():
        lines += [f"Provides-Extra: {extra}", *(f'Requires-Dist: {need}; extra == "{extra}"' for need in needs)]
    return "\n".join([*lines, "", (ROOT / "README.md").read_text("utf-8")])


def entry_points() -> str:
    return "".join(
        f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in points.items())
        for group, points in PROJECT["entry-points"].items()
    )


def files_under(folder: Path) -> list[Path]:
    """The list is relative to the folder."""
    found = (file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    return sorted(file for file in found if "__pycache__" not in file.parts)


def members(tree: Path, tag: str) -> Iterator[tuple[str, bytes, bool]]:
    """Each one's name, its content, and whether it is a program."""
    for file in files_under(ROOT / "python/gputally"):
        yield f"gputally/{file}", (ROOT / "python/gputally" / file).read_bytes(), False
    for file in files_under(tree):
        place = f"scripts/{file.name}" if file.parts[0] == "bin" else f"data/{file}"
        yield f"{STEM}.data/{place}", (tree / file).read_bytes(), bool((tree / file).stat().st_mode & stat.S_IXUSR)
    wheel = f"Wheel-Version: 1.0\nGenerator: gputally\nRoot-Is-Purelib: false\nTag: {tag}\n"
    for name, text in ("METADATA", metadata()), ("WHEEL", wheel), ("entry_points.txt", entry_points()):
        yield f"{INFO}/{name}", text.encode(), False
    yield f"{INFO}/LICENSE", (ROOT / "LICENSE").read_bytes(), False


def pack(tree: Path, output: Path) -> Path:
    is_portable = (tree / "libexec/gputally/bundled").is_dir()
    tag = f"py3-none-{'manylinux_2_28' if is_portable else 'linux'}_{platform.machine()}"
    output.mkdir(parents=True, exist_ok=True)
    path, record = output / f"{STEM}-{tag}.whl", io.StringIO()
    rows = csv.writer(record, lineterminator="\n")
    with zipfile.ZipFile(path, "w") as wheel:

        def add(name: str, content: bytes, is_program: bool) -> None:
            member = zipfile.ZipInfo(name)
            member.external_attr = (stat.S_IFREG | (0o755 if is_program else 0o644)) << 16
            wheel.writestr(member, content, zipfile.ZIP_DEFLATED)

        for name, content, is_program in members(tree, tag):
            add(name, content, is_program)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
            rows.writerow([name, f"sha256={digest}", len(content)])
        rows.writerow([f"{INFO}/RECORD", "", ""])
        add(f"{INFO}/RECORD", record.getvalue().encode(), False)
    return path


if __name__ == "__main__":
    if len(sys.argv) != 3 or not Path(sys.argv[1], "bin/gputally").is_file():
        sys.exit(__doc__)
    print(pack(Path(sys.argv[1]), Path(sys.argv[2])))

"""Holds each #include in src/ to the table below, so that the source keeps the shape of the system.

usage: check_includes.py [SOURCE_FOLDER]
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

SHARED = ["base/", "format/", "runtimes/", "processor/"]
# The recorder must not use the program's allocator, so of base/ it gets only what allocates nothing.
RECORDER_SHARED = ["base/invariant.h", "base/log.h", "format/", "runtimes/", "processor/"]


def analysis(*folders: str) -> list[str]:
    return [*SHARED, *(f"analyse/{folder}/" for folder in folders)]


# What the files under each path may include, besides each other. The longest path that fits a file counts.
# "inject/*" stands for the files directly in that folder.
MAY_INCLUDE: dict[str, list[str]] = {
    "base/": [],
    "format/": ["base/"],
    "runtimes/": ["base/", "format/"],
    "processor/": [],
    "inject/": SHARED,
    "inject/record/": [*RECORDER_SHARED, "inject/*", "../include/gputally.h"],
    "inject/watch/": [*RECORDER_SHARED, "inject/*"],
    "inject/kernels/shadow/": [*SHARED, "inject/*"],
    "inject/kernels/ptx/": [*SHARED, "inject/kernels/shadow/"],
    "inject/kernels/machine/": [*SHARED, "inject/kernels/shadow/"],
    "inject/kernels/host/": [*SHARED, "inject/*", "inject/kernels/shadow/"],
    "analyse/system/": analysis(),
    "analyse/symbols/": analysis(),
    "analyse/model/": analysis("symbols"),
    "analyse/collect/": analysis("system", "symbols", "model"),
    "analyse/findings/": analysis("symbols", "model"),
    "analyse/causes/": analysis("system", "model", "findings"),
    "analyse/check/": analysis("system", "symbols", "model", "findings", "causes"),
    "analyse/compare/": analysis("symbols", "findings"),
    "analyse/report/": analysis("symbols", "model", "findings", "causes", "check", "compare"),
    "tools/assembler/": ["format/"],
    "tools/doctor/": [*SHARED, "analyse/"],
    "tools/validate/": [*SHARED, "analyse/"],
    "cli/": [*SHARED, "analyse/", "tools/"],
}

INCLUDE = re.compile(r'^\s*#\s*include\s+"([^"]+)"')


def layer_of(path: str) -> str | None:
    """A new folder needs a row of its own: only the files directly in inject/ belong to that row."""
    layer = max((layer for layer in MAY_INCLUDE if path.startswith(layer)), key=len, default=None)
    return None if layer == "inject/" and path.count("/") > 1 else layer


def fits(path: str, pattern: str) -> bool:
    if pattern.endswith("*"):
        return str(Path(path).parent) == str(Path(pattern).parent)
    return path.startswith(pattern)


def resolve(source: Path, file: Path, name: str) -> str:
    """The included file's path from the source folder. The build adds one processor's folder to the search."""
    for folder in (file.parent, source, *source.glob("processor/*")):
        if (folder / name).exists():
            path = (folder / name).resolve()
            return str(
                path.relative_to(source) if path.is_relative_to(source) else ".." / path.relative_to(source.parent)
            )
    return name


def violations(source: Path) -> Iterator[str]:
    for file in sorted(path for path in source.rglob("*") if path.is_file() and "__pycache__" not in path.parts):
        path = str(file.relative_to(source))
        layer = layer_of(path)
        if layer is None:
            yield f"{file}: its folder has no row in {Path(__file__).name}"
            continue
        for number, line in enumerate(file.read_text().splitlines(), 1):
            found = INCLUDE.match(line)
            if not found:
                continue
            target = resolve(source, file, found[1])
            if layer_of(target) != layer and not any(fits(target, allowed) for allowed in MAY_INCLUDE[layer]):
                yield f"{file}:{number}: {layer} may not include {target}"


def main() -> int:
    source = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent / "src"
    found = list(violations(source.resolve()))
    for violation in found:
        print(violation)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())

"""Writes the table of the CUDA release that brought each function of the driver, NVML and cuFile.

usage: cuda_symbols.py RELEASE=INCLUDE_FOLDER... > src/runtimes/cuda/cuda_symbols.def

A folder may hold any of cudaTypedefs.h, nvml.h and cufile.h, as in 12.4=/usr/local/cuda-12.4/include. The driver's
header states each function's release, so the newest one of each major release is enough. The other two do not: their
functions get the first release given whose header has them, and those of the oldest header are left out.
"""

import re
import sys
from collections import defaultdict
from pathlib import Path

TYPEDEF = re.compile(r"\*\s*PFN_(cu\w+?)_v(\d{4,5})(_pt[sd][sz])?\s*\)")
DECLARATIONS = {
    "nvml.h": re.compile(r"DECLDIR\s+(?:const\s+char\s*\*\s*)?(nvml[A-Z]\w+)\s*\("),
    "cufile.h": re.compile(r"^(?:CUfileError_t|ssize_t|void|long)\s+(cuFile\w+)\s*\(", re.M),
}


def driver_symbols(headers: list[str]) -> dict[str, int]:
    """A function's typedefs, in order of release, stand for the exported NAME, NAME_v2, NAME_v3 and so on."""
    forms: dict[str, set[tuple[int, str]]] = defaultdict(set)
    for name, release, twin in TYPEDEF.findall("\n".join(headers)):
        forms[name].add((int(release), twin))
    symbols = {}
    for name, known in forms.items():
        plain = sorted(release for release, twin in known if not twin)
        for release, twin in known:
            number = sum(earlier <= release for earlier in plain)
            symbols[f"{name}{f'_v{number}' if number > 1 else ''}{twin}"] = release
    return symbols


def added_symbols(headers: list[tuple[int, str]], declaration: re.Pattern[str]) -> dict[str, int]:
    first: dict[str, int] = {}
    for release, text in sorted(headers):
        for name in declaration.findall(text):
            first.setdefault(name, release)
    return {name: release for name, release in first.items() if release > min(first.values())}


def main(arguments: list[str]) -> None:
    folders = []
    for argument in arguments or [""]:
        given = re.fullmatch(r"(\d+)\.(\d+)=(.+)", argument)
        if not given or not Path(given[3]).is_dir():
            sys.exit(f"'{argument}' is not a release and a folder\n\n{__doc__}")
        folders.append((int(given[1]) * 1000 + int(given[2]) * 10, Path(given[3])))

    def read(glob: str) -> list[tuple[int, str]]:
        return [(release, file.read_text("latin-1")) for release, folder in folders for file in folder.glob(glob)]

    print("// Written by scripts/cuda_symbols.py from the headers of these CUDA releases. Sorted by name.")
    symbols = driver_symbols([text for _, text in read("cuda*Typedefs.h")])
    for header in ("cudaTypedefs.h", *DECLARATIONS):
        releases = sorted({release for release, _ in read(header)})
        print(f"//   {header}:", *(f"{release // 1000}.{release % 1000 // 10}" for release in releases))
        if header in DECLARATIONS:
            symbols |= added_symbols(read(header), DECLARATIONS[header])
    for name, release in sorted(symbols.items()):
        print(f"SYMBOL({name}, {release})")


if __name__ == "__main__":
    main(sys.argv[1:])

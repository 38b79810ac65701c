"""Patches cubins with patch_file, and reads them back with nvdisasm."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from cubins import output_of, text_of
from cuda_tools import cuda_tool
from harness import GPUTALLY

TOOL = Path(GPUTALLY).parents[1] / "tests/patch_file"
INSTRUCTION = re.compile(r"/\*([0-9a-f]+)\*/\s+(?:@(!?U?P\w) )?(\S+)\s*(.*?)\s*;\s*/\* (0x\w+) \*/\s*/\* (0x\w+) \*/")
LABEL = re.compile(r"^(\S+):\s*\n(?=(?:\S+:\s*\n|\s+\.[a-z].*\n)*\s+/\*([0-9a-f]+)\*/)", re.M)
NO_SCOREBOARD = 7


@dataclass
class Instruction:
    guard: str
    name: str
    operands: list[str]
    bits: int
    target: int | None  # an index

    def field(self, first, count):
        return self.bits >> first & (1 << count) - 1

    @property
    def mnemonic(self):
        return self.name.partition(".")[0]

    @property
    def essence(self):
        """The bits without the guard and the scheduling, which a copy may change."""
        return self.bits & (1 << 105) - 1 & ~0xF000

    @property
    def scoreboards(self):
        """For its results, and for its sources."""
        return self.field(110, 3), self.field(113, 3)


def listing(cubin):
    """Each function's instructions. nvdisasm fails on an illegal one."""
    functions = {}
    for section in text_of(cuda_tool("nvdisasm"), "-c", "-hex", "-ndf", cubin).split("\t.section\t.text.")[1:]:
        labels = {name: int(offset, 16) // 16 for name, offset in LABEL.findall(section)}
        code = functions[section.partition(",")[0]] = []
        for _, guard, name, operands, low, high in INSTRUCTION.findall(section):
            label = re.search(r"`\((\S+)\)", operands)
            parts = operands.replace(".reuse", "").split(", ")
            bits = int(high, 16) << 64 | int(low, 16)
            code.append(Instruction(guard or "PT", name, parts, bits, labels.get(label[1]) if label else None))
    return functions


@dataclass
class Site:
    kernel: str
    size: int
    how: int
    index: int


@dataclass
class Patched:
    path: Path
    sites: list[Site]
    why_unchecked: dict[str, str]
    flag_uses: dict[str, int]
    recursive: set[str]


def routines(folder, architecture):
    cubin = folder / f"routines-{architecture}.cubin"
    if not cubin.exists():
        cubin.with_suffix(".ptx").write_bytes(output_of(TOOL, "source", architecture.removeprefix("sm_")))
        output_of("ptxas", f"-arch={architecture}", "--maxrregcount=24", cubin.with_suffix(".ptx"), "-o", cubin)
    return cubin


def patch(cubin, architecture, scratch="any"):
    path = cubin.with_suffix(f".{scratch}.patched")
    command = [TOOL, "patch", routines(cubin.parent, architecture), cubin, path]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"GPUTALLY_SCRATCH": scratch})
    assert done.returncode == 0, done.stderr
    texts = ["", *re.findall(r"^//t(.*) $", done.stdout, re.M)]

    def rows(letter):
        return [[int(word) for word in row.split()] for row in re.findall(rf"^//{letter} (.*)", done.stdout, re.M)]

    sites = [Site(texts[row[1]], row[3], row[4], row[8] // 16) for row in rows("s")]
    why_unchecked = {texts[row[0]]: texts[row[6]] for row in rows("k") if not row[1]}
    recursive = {texts[row[0]] for row in rows("k") if row[4]}
    return Patched(path, sites, why_unchecked, {texts[row[0]]: row[7] for row in rows("k")}, recursive)

"""What nvdisasm says of bare instructions: their text, and the registers that each reads and writes."""

import re
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass

from cuda_tools import cuda_tool

NOP = 0x000FC000_00000000_00000000_00007918
EXIT = 0x000FEA00_03800000_00000000_0000794D
INSTRUCTION = re.compile(r"/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;")
SECTION_HEADER = struct.Struct("<IIQQQQIIQQ")
REGISTER_FILES = {"GPR": "R", "UGPR": "UR", "PRED": "P", "UPRED": "UP"}


@dataclass
class RegisterUse:
    reads: set[str]
    writes: set[str]
    live: set[str]  # before the instruction


def as_bytes(instructions: list[int]) -> bytes:
    return b"".join(instruction.to_bytes(16, "little") for instruction in instructions)


def section_headers(cubin: bytes) -> Iterator[tuple[int, tuple[int, ...]]]:
    (first,), (count,) = struct.unpack_from("<Q", cubin, 0x28), struct.unpack_from("<H", cubin, 0x3C)
    for at in range(first, first + count * SECTION_HEADER.size, SECTION_HEADER.size):
        yield at, SECTION_HEADER.unpack_from(cubin, at)


def is_text(flags: int) -> bool:
    return bool(flags & 4)


def instructions_of(cubin: bytes) -> Iterator[int]:
    for _, (_, _, flags, _, offset, size, *_) in section_headers(cubin):
        if is_text(flags):
            yield from (int.from_bytes(cubin[at : at + 16], "little") for at in range(offset, offset + size, 16))


def run_nvdisasm(content: bytes, *options: str) -> subprocess.CompletedProcess[str]:
    with tempfile.NamedTemporaryFile() as file:
        file.write(content)
        file.flush()
        command = [cuda_tool("nvdisasm"), *options, file.name]
        return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)


def texts(instructions: list[int], target: str) -> dict[int, str]:
    """By index. Instructions that nvdisasm rejects, or can name only in part, are left out."""
    illegal: set[int] = set()
    while True:
        legal = [NOP if index in illegal else each for index, each in enumerate(instructions)]
        result = run_nvdisasm(as_bytes(legal), "-b", target.replace("sm_", "SM"))
        if result.returncode == 0:
            break
        rejected = {int(offset, 16) // 16 for offset in re.findall(r"at address (0x\w+)", result.stderr)}
        assert rejected - illegal, result.stderr
        illegal |= rejected
    found = {int(offset, 16) // 16: " ".join(text.split()) for offset, text in INSTRUCTION.findall(result.stdout)}
    return {index: text for index, text in found.items() if index not in illegal and not re.search(r"INVALID|\?", text)}


def kernel_of(instructions: list[int], target: str) -> bytes:
    """A cubin whose one kernel has these instructions and all registers."""
    with tempfile.NamedTemporaryFile() as file:
        source = f".version 8.7 .target {target} .address_size 64 .entry k() {{ ret; }}"
        subprocess.run(["ptxas", f"-arch={target}", "-o", file.name, "--input-as-string", source], check=True)
        with open(file.name, "rb") as written:
            cubin = bytearray(written.read())
    cubin += bytes(-len(cubin) % 128)
    text = as_bytes(instructions)
    for at, (_, kind, flags, _, offset, size, *_) in list(section_headers(bytes(cubin))):
        if is_text(flags):
            struct.pack_into("<QQ", cubin, at + 24, len(cubin), len(text))
            if cubin[at + 47]:  # before sm_90 the header also counts the registers
                cubin[at + 47] = 254
        if kind == 2:  # the symbols, of which one is a function
            for symbol in range(offset, offset + size, 24):
                if cubin[symbol + 4] & 15 == 2:
                    struct.pack_into("<Q", cubin, symbol + 16, len(text))
        if (register_count := cubin.find(b"\x04\x2f\x08\x00", offset, offset + size)) >= 0:
            cubin[register_count + 8] = 254
    return bytes(cubin) + text


def register_columns(heading: list[str]) -> dict[int, str]:
    """The heading names each register file, and then writes the registers' numbers downwards."""
    last = next(row for row, line in enumerate(heading) if "#" in line)
    columns = {}
    for part in re.finditer(r"[^|]+", heading[0]):
        for column in range(*part.span()):
            digits = "".join(line[column] for line in heading[1 : last + 1]).strip()
            if digits.isdigit():
                columns[column] = f"{REGISTER_FILES[part[0].strip()]}{int(digits)}"
    return columns


def chart_rows(listing: str) -> list[RegisterUse]:
    rows = [line.split("// |", 1) for line in listing.splitlines() if "// |" in line]
    columns = register_columns([chart for _, chart in rows[:8]])

    def marked(chart: str, marks: str) -> set[str]:
        return {columns[mark.start()] for mark in re.finditer(marks, chart)}

    charts = [chart for text, chart in rows if INSTRUCTION.search(text)]
    return [RegisterUse(marked(chart, "[vx]"), marked(chart, r"[x^]"), marked(chart, "[vx:]")) for chart in charts]


def register_uses(cubin: bytes) -> dict[str, list[RegisterUse]]:
    """For each function and instruction, from nvdisasm's chart of life ranges."""
    result = run_nvdisasm(cubin, "--print-code", "--print-life-ranges", "--life-range-mode", "narrow")
    assert result.returncode == 0, result.stderr[:1000]
    parts = re.split(r"\.section\s+\.text\.([^,]+),", result.stdout)
    return {name: chart_rows(listing) for name, listing in zip(parts[1::2], parts[2::2], strict=True)}

"""Turns statements.txt into PTX kernels, so that the assembler shows how it encodes each statement."""

import re
from collections.abc import Iterator
from pathlib import Path

STATEMENTS = Path(__file__).with_name("statements.txt")
REGISTER_TYPES = {"h": "b16", "r": "b32", "d": "b64"}
# Neighbours share a kernel, because the assembler takes much longer over many small ones.
STATEMENTS_PER_KERNEL = 8


def alternatives(line: str) -> Iterator[str]:
    choice = re.search(r"<([^>]*)>", line)
    if not choice:
        yield line
        return
    for alternative in choice[1].split("|"):
        yield from alternatives(line[: choice.start()] + alternative + line[choice.end() :])


def register_list(run: re.Match[str]) -> str:
    return ", ".join(f"%{run[1]}{number}" for number in range(int(run[2]), int(run[3]) + 1))


def statements(sm: int) -> Iterator[str]:
    for line in STATEMENTS.read_text().splitlines():
        if not line or line.startswith("#"):
            continue
        if line[0].isdigit():
            least, line = line.split(" ", 1)
            if sm < int(least):
                continue
        yield from alternatives(re.sub(r"%([hrd])(\d+)\.\.(\d+)", register_list, line))


def with_operands(statement: str, source: str) -> str:
    """The statement, between loads and stores of all its registers, which keep it from being removed."""
    loads, stores = [], []
    for place, (kind, number) in enumerate(sorted(set(re.findall(r"%([hrdp])(\d+)", statement)))):
        register, offset = f"%{kind}{number}", 8 * place
        if kind == "p":
            loads.append(f"{source % ('b32', '%t', offset)} setp.ne.b32 {register}, %t, 0;")
            stores.append(f"@{register} st.volatile.global.b32 [%data+{offset}], 1;")
        else:
            loads.append(source % (REGISTER_TYPES[kind], register, offset))
            stores.append(f"st.volatile.global.{REGISTER_TYPES[kind]} [%data+{offset}], {register};")
    return "\n".join(["{", *loads, statement, *stores, "}"])


def module(target: str) -> str:
    """Each statement comes twice: on each thread's own values, and on parameters, which are uniform."""
    every = list(statements(int(target.removeprefix("sm_").removesuffix("a"))))
    sources = {"varying": "ld.volatile.global.%s %s, [%%data+%d];", "uniform": "ld.param.%s %s, [values+%d];"}
    text = [".version 8.7", f".target {target}", ".address_size 64"]
    for name, source in sources.items():
        for first in range(0, len(every), STATEMENTS_PER_KERNEL):
            text += [
                f".entry {name}_{first}(.param .b64 data, .param .align 8 .b8 values[512]) .maxnreg 128 {{",
                ".reg .b16 %h<4>; .reg .b32 %r<32>, %t; .reg .b64 %d<16>, %data; .reg .pred %p<4>;",
                "ld.param.b64 %data, [data]; mov.u32 %t, %tid.x; mad.wide.u32 %data, %t, 512, %data;",
                *(with_operands(each, source) for each in every[first : first + STATEMENTS_PER_KERNEL]),
                "}",
            ]
    return "\n".join(text) + "\n"

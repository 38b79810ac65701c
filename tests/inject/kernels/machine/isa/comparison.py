"""Compares gputally's reading of instructions with nvdisasm's."""

import json
import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import disassembler
from harness import GPUTALLY

TOOL = Path(GPUTALLY).parent.parent / "tests/isa_tool"
Reading = dict[str, Any]  # one line of the tool's output
Facts = Iterator[tuple[str, object, object]]  # each thing that both sides know: its name, our value, and nvdisasm's
RZ, URZ = 255, 63

CONTROLS = {"BRA": "branch", "BRX": "indirect", "BRXU": "indirect", "RET": "return", "EXIT": "exit", "BPT": "exit"}
# nvdisasm's chart cannot show these alone, since it follows them.
LEAVES_THE_CHART = {*CONTROLS, "CALL", "BSSY", "LEPC", "WARPSYNC"}
# The chart does not show the predicates that these move.
MOVES_PREDICATES = {"P2R": "reads", "R2P": "writes", "UP2UR": "reads", "UR2UP": "writes"}

# The sides of each access, in the order in which the text has their addresses.
ACCESSES = {
    "LD": ["generic load"],
    "LDG": ["global load"],
    "LDL": ["local load"],
    "LDS|LDSM|SYNCS.PHASECHK": ["shared load"],
    "LDC": ["constant load"],
    "ST": ["generic store"],
    "STG": ["global store"],
    "STL": ["local store"],
    "STS|STSM|STAS|SYNCS.EXCH": ["shared store"],
    "ATOM": ["generic atomic"],
    "ATOMG|RED|REDG": ["global atomic"],
    "ATOMS|REDAS|SYNCS|ARRIVES": ["shared atomic"],
    "LDGSTS|UTMALDG|UBLKCP.S.G": ["shared store", "global load"],
    "UBLKCP.G.G": ["global store", "global load"],
    "UBLKCP.S.S": ["shared store", "shared load"],
    "UBLKCP.G.S|UTMASTG": ["global store", "shared load"],
    "UBLKRED.S.S": ["shared atomic", "shared load"],
    "UBLKRED.G.S|UTMAREDG": ["global atomic", "shared load"],
    "TEX|TLD|TLD4|TXD|SULD|LDGMC": ["global load"],
    "SUST|SURED": ["global store"],
}


def run_tool(*arguments: str | Path, tool: Path = TOOL) -> list[Reading]:
    output = subprocess.run([tool, *arguments], capture_output=True, text=True, check=True, timeout=120).stdout
    return [json.loads(line) for line in output.splitlines()]


def readings(instructions: list[int], target: str, tool: Path = TOOL) -> list[Reading]:
    with tempfile.NamedTemporaryFile() as file:
        file.write(disassembler.as_bytes(instructions))
        file.flush()
        return run_tool("decode", target.removeprefix("sm_").removesuffix("a"), file.name, tool=tool)


def analysis(cubin: Path) -> dict[str, list[Reading]]:
    """By function."""
    functions: dict[str, list[Reading]] = {}
    for reading in run_tool("analyse", cubin):
        functions.setdefault(reading["function"], []).append(reading)
    return functions


def access_size(opcode: str) -> int:
    if re.match("UBLK|UTMA", opcode):
        return 0
    if re.match("LDSM|STSM", opcode):
        return 16
    if re.match("SYNCS|ARRIVES", opcode):
        return 8
    width = re.search(r"\.(?:[USF]|BF)?(8|16|32|64|128)(?:x(\d))?\b", opcode)
    return int(width[1]) // 8 * int(width[2] or 1) if width else 4


def parse_address(address: str, kind: str) -> dict[str, int]:
    base = re.search(r"\bR(\d+|Z)(\.\w+)?", address)
    uniform = re.search(r"\bUR(\d+)", address)
    offset = re.search(r"-?0x\w+", address)
    scale = re.search(r"\.X(\d+)", address)
    parsed = {
        "base": int(base[1]) if base and base[1] != "Z" else RZ,
        "uniform": int(uniform[1]) if uniform else URZ,
        "offset": int(offset[0], 16) if offset else 0,
    }
    if parsed["base"] != RZ:
        parsed["scale"] = int(scale[1]) if scale else 1
        parsed["base_is_pair"] = kind.startswith(("global", "generic")) and ".U32" not in address
    elif parsed["uniform"] == URZ:
        del parsed["offset"]  # alone, it is shown without its sign
    return parsed


def access_facts(opcode: str, operands: str, access: Reading | None) -> Facts:
    kinds = next((kinds for names, kinds in ACCESSES.items() if re.match(rf"({names})\b", opcode)), [])
    sides = access["sides"][::-1] if access else []
    yield "sides", [side["kind"] for side in sides], kinds
    if not access or access["is_opaque"] or len(sides) != len(kinds):
        return
    yield "size", access["size"], access_size(opcode)
    yield "zero fill", access["fills_with_zeros"], ".ZFILL" in opcode
    yield "swap", access["is_compare_and_swap"], ".CAS" in opcode
    yield "multicast", access["is_multicast"], ".MULTICAST" in opcode
    if re.match("LDSM|STSM", opcode):
        yield "matrices", access["matrix_count"], int(opcode[-1]) if opcode[-2] == "." else 1
    if re.match(r"(LD|LDG|LDGSTS)\b", opcode):
        condition = re.search(r"\], (!?P.)$", operands)
        yield "condition", access["condition"], condition[1] if condition else "PT"
    if dimensions := re.search(r"\.(\d)D", opcode):
        yield "dimensions", access["dimensions"], int(dimensions[1])
        sides = [side for side in sides if side["kind"].startswith("shared")]
    addresses = re.findall(r"\[(.*?)\]", re.sub(r"\b(desc|c)\[.*?\]", "", operands))
    for side, address in zip(sides, addresses, strict=False):
        expected = parse_address(address, side["kind"])
        yield "address", {key: side[key] for key in expected}, expected


def control_facts(opcode: str, operands: str, ours: Reading) -> Facts:
    name = opcode.partition(".")[0]
    control = "branch" if ".COLLECTIVE" in opcode else CONTROLS.get(name, "next")
    if name == "CALL":
        control = "call" if ".REL" in opcode and "R" not in operands else "outside"
    yield "control", ours["control"], control
    if control in ("branch", "call") or name == "BSSY" or (name == "LEPC" and "0x" in operands):
        target = int(operands.rpartition(" ")[2], 16)
        if abs(target) < 1 << 30:  # a further one would not survive the tool's move
            yield "target", ours.get("target"), target
    if name in ("BRA", "EXIT", "RET", "BRX"):
        has_condition = ours["guard"] != "PT" or re.search(r"P\d|!PT|\.DIV|\.CONV|\.U\b", f"{opcode} {operands}")
        yield "condition", ours["is_conditional"], bool(has_condition)


def facts(text: str, use: disassembler.RegisterUse | None, ours: Reading, is_mutated: bool) -> Facts:
    """A mutated instruction may have a register in a field that it ignores, and we may then list that as read."""
    guard, opcode, operands = re.findall(r"^(?:@(\S+) )?(\S+) ?(.*)", text)[0]
    name = opcode.partition(".")[0]
    registers = {role: set(ours[role].split()) for role in ("reads", "writes")}
    yield "name", ours["name"], name
    yield "guard", ours["guard"].replace("UPT", "PT"), guard.replace("UPT", "PT") or "PT"
    named = set(re.findall(r"\b(?<!\.)(?:U?[RP]|B)\d+\b", f"{guard} {operands}"))
    if name in MOVES_PREDICATES:
        mask = int(operands.rpartition(" ")[2], 16) if "0x" in operands else 0x7F
        prefix = "UP" if name.startswith("U") else "P"
        moved = {f"{prefix}{number}" for number in range(7) if mask >> number & 1}
        if use:
            getattr(use, MOVES_PREDICATES[name]).update(moved)
    listed = registers["reads"] | registers["writes"]
    if not use:
        yield "unlisted registers", named - listed, set()
    else:
        barriers = {register for register in named if register.startswith("B")}
        yield "barriers", {register for register in listed if register.startswith("B")}, barriers
        reads = registers["reads"] & use.reads if ours["may_read_fewer"] or is_mutated else registers["reads"]
        yield "reads", reads - barriers, use.reads
        # The chart takes a load's condition for a result as well.
        condition = ours.get("access", {}).get("condition", "").lstrip("!")
        yield "writes", registers["writes"] - barriers - {condition}, use.writes - {condition}
    constant = re.search(r"\bc\[(0x\w+)\] ?\[(-?0x\w+)\]", operands)
    if constant and name != "CALL":
        yield "constant", ours.get("constant"), [int(constant[1], 16), int(constant[2], 16) & 0xFFFF]
    yield from control_facts(opcode, operands, ours)
    yield from access_facts(opcode, operands, ours.get("access"))


class Comparison:
    """nvdisasm's reading of some instructions, to hold ours against."""

    def __init__(self, instructions: list[int], target: str, tool: Path = TOOL) -> None:
        self.instructions = instructions
        self.texts = disassembler.texts(instructions, target)
        self.ours = readings(instructions, target, tool)
        charted = [index for index, text in self.texts.items() if self.can_be_charted(index, text)]
        kernel = disassembler.kernel_of([*(instructions[index] for index in charted), disassembler.EXIT], target)
        self.uses = dict(zip(charted, disassembler.register_uses(kernel)["k"], strict=False))

    def can_be_charted(self, index: int, text: str) -> bool:
        ours = self.ours[index]
        if ours["name"] in LEAVES_THE_CHART or ours["name"] == "unknown":
            return False
        # The chart leaves out what never runs, and some registers at the files' ends.
        outermost = re.search(r"\b(R25[1-4]|UR[0-3]|UR62)\b", f"{text} {ours['reads']} {ours['writes']}")
        return not outermost and not re.match("@!U?PT", text)

    def unknown(self) -> list[str]:
        return [text for index, text in self.texts.items() if self.ours[index]["name"] == "unknown"]

    def differences(self, is_mutated: bool = False) -> list[str]:
        found = []
        for index, text in self.texts.items():
            if self.ours[index]["name"] == "unknown":
                continue
            for what, ours, theirs in facts(text, self.uses.get(index), self.ours[index], is_mutated):
                if ours != theirs:
                    found.append(f"{text}: {what}: {ours}, not {theirs} ({self.instructions[index]:032x})")
        return found


def one_of_each_form(instructions: Iterable[int]) -> list[int]:
    """Instructions have the same form if they differ only in registers, immediates and scheduling."""
    opcode, modifiers = 0xFFF, 0x7FFF << 90 | 0x7FF << 70
    forms: dict[tuple[int, bool, int], int] = {}
    for each in instructions:
        is_warpgroup_product = each & 0x1FC == 0x1F0
        shape = each >> 53 & 0x7F if is_warpgroup_product else 0
        forms.setdefault((each & (opcode | modifiers), each >> 24 & 0xFF == RZ, shape), each)
    return list(forms.values())


def with_each_bit_flipped(instruction: int) -> list[int]:
    """All but the operation and the scheduling."""
    return [instruction ^ 1 << bit for bit in range(9, 105)]

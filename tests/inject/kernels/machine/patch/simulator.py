"""Runs the checks of one trampoline, for one thread, from nvdisasm's reading of them.

It fails on any hazard: a register that is touched before its stall has passed or its scoreboard has been waited for.
The program's own instructions are only noted. The routine is not run: a call of it counts as a fault, and drops.
"""

import random
import re

from patched import NO_SCOREBOARD

WORD, SIGN = 0xFFFFFFFF, 0x80000000
RESULT_CYCLES, GUARD_CYCLES, SCOREBOARD_CYCLES = 5, 13, 2
VARIABLE_LATENCY = {"LDG", "STG", "RED", "REDG", "LDL", "STL", "QSPC", "S2R", "SHFL"}
COMPARISONS = {
    "LT": int.__lt__, "EQ": int.__eq__, "LE": int.__le__, "GT": int.__gt__, "NE": int.__ne__, "GE": int.__ge__,
}  # fmt: skip
SIZES = {"U8": 1, "U16": 2, "64": 8}
SHARED_WINDOW, LOCAL_WINDOW, WINDOW_BYTES, SHARED_BYTES = 0x7E00_0100_0000, 0x7E00_0200_0000, 1 << 24, 2048
STACK_POINTER, STACK_TOP = 0xFFF000, 0xFFFDC0
DRIVER_CONSTANTS = {"c[0x0][0x28]": STACK_TOP, "c[0x0][0x2c]": SHARED_BYTES}


def by_table(table, a, b, c):
    result = 0
    for row in range(8):
        if table >> row & 1:
            result |= (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
    return result


def following(register, steps):
    file, number = re.fullmatch(r"(\D+)(\d+)", register).groups()
    return f"{file}{int(number) + steps}"


class Thread:
    """`memory` has load(address, size), store(address, size, value) and the bytes of the constant `state`."""

    def __init__(self, original, code, memory):
        self.original, self.code, self.memory = original, code, memory
        numbers = random.Random(1)
        self.values = {f"R{number}": numbers.getrandbits(32) for number in range(255)}
        self.values |= {f"P{number}": numbers.getrandbits(1) for number in range(7)} | {"R1": STACK_POINTER}
        self.stack, self.now = {}, 0
        self.lane_step = 64  # by how much the addresses of neighbouring lanes differ
        self.written_at = {}  # by instructions of fixed latency
        self.in_flight = []  # a scoreboard, when it was taken, a register, and whether that is being written
        self.made, self.faulty_sites = {}, []  # the registers at each of the program's instructions that ran

    def touch(self, name, cycles, writes):
        clashes = [entry for entry in self.in_flight if entry[2] == name and (writes or entry[3])]
        assert not clashes, f"{self.current} does not wait for {name}"
        cycles = GUARD_CYCLES if name.startswith("UR") else cycles
        assert writes or self.now >= self.written_at.get(name, -99) + cycles, f"{self.current} reads {name} too soon"
        (self.writes if writes else self.reads).append(name)

    def read(self, operand, cycles=RESULT_CYCLES):
        if operand[0] == "!":
            return 1 - self.read(operand[1:], cycles)
        if operand[0] == "-":
            return -self.read(operand[1:]) & WORD
        if operand in ("RZ", "PT"):
            return int(operand == "PT")
        if operand.startswith("0x"):
            return int(operand, 16)
        if operand.startswith("c[0x0]"):
            return DRIVER_CONSTANTS[operand]
        if operand.startswith("c["):
            offset = int(operand.rpartition("[")[2][:-1], 16)
            return int.from_bytes(self.memory.state[offset : offset + 4], "little")
        self.touch(operand, cycles, writes=False)
        return self.values[operand]

    def read_pair(self, operand):
        if operand.startswith("c["):
            offset = int(operand.rpartition("[")[2][:-1], 16)
            return int.from_bytes(self.memory.state[offset : offset + 8], "little")
        return self.read(operand) | self.read(following(operand, 1)) << 32

    def write(self, name, value, words=1):
        if name in ("RZ", "PT"):
            return
        for word in range(words):
            each = following(name, word)
            self.touch(each, 0, writes=True)
            if self.is_active:
                self.values[each] = value >> 32 * word & WORD

    def access(self, instruction, kinds, operands):
        size = next((SIZES[kind] for kind in kinds if kind in SIZES), 4)
        loads = instruction.mnemonic.startswith("LD")
        base, uniform, offset = re.fullmatch(r"\[(R\d+)(?:\.64|\.U32\+(UR\d+))?\+?(.*)\]", operands[loads]).groups()
        is_local = instruction.mnemonic.endswith("L")
        address = (self.read(base) if is_local or uniform else self.read_pair(base)) + int(offset or "0", 16)
        address += self.read_pair(uniform) if uniform else 0
        if loads:
            value = 0
            if self.is_active:
                value = self.stack[address, size] if is_local else self.memory.load(address, size)
            self.write(operands[0], value, words=max(size // 4, 1))
            return
        value = self.read_pair(operands[1]) if size == 8 else self.read(operands[1])
        if self.is_active and is_local:
            self.stack[address, size] = self.last_saved = value
        elif self.is_active:
            assert instruction.mnemonic == "STG" or "OR" in kinds
            old = 0 if instruction.mnemonic == "STG" else self.memory.load(address, size)
            self.memory.store(address, size, old | value)

    def compute(self, mnemonic, kinds, operands):
        read, write = self.read, self.write
        match mnemonic, operands:
            case "NOP", _:
                pass
            case "MOV", [result, source]:
                write(result, read(source))
            case "ULDC", [result, source] if kinds == ["64"]:
                write(result, self.read_pair(source), words=2)
            case "IADD3", [result, a, b, c, carry, "!PT"] if kinds == ["X"]:
                write(result, read(a) + read(b) + read(c) + read(carry))
            case "IADD3", [result, *carry, a, b, c]:
                total = read(a) + read(b) + read(c)
                write(result, total)
                write(carry[0] if carry else "PT", total >> 32)
            case "IMAD", [result, a, b, c] if kinds == ["WIDE", "U32"]:
                write(result, read(a) * read(b) + self.read_pair(c), words=2)
            case "SEL", [result, a, b, condition]:
                write(result, (read(b), read(a))[read(condition)])
            case "LOP3", [*predicate, result, a, b, c, table, also]:
                value, other = by_table(int(table, 16), read(a), read(b), read(c)) & WORD, read(also)
                write(result, value)
                write(predicate[0] if predicate else "PT", int(bool(value or other)))
            case "SHF", [result, low, count, high] if kinds[1] != "S32":
                pair = read(low) | read(high) << 32
                shifted = pair << read(count) if kinds[0] == "L" else pair >> read(count)
                write(result, shifted >> 32 if "HI" in kinds else shifted)
            case "LEA", [result, a, b, count] if not kinds:
                write(result, (read(a) << read(count)) + read(b))
            case "LEA", [result, a, b, "RZ", count] if kinds == ["HI"]:
                write(result, (read(a) << read(count) >> 32) + read(b))
            case "ISETP", [result, "PT", a, b, also] if kinds[1] == "OR":
                write(result, COMPARISONS[kinds[0]](read(a) ^ SIGN, read(b) ^ SIGN) | read(also))
            case "ISETP", [result, "PT", a, b, also] if kinds[1] == "U32":
                holds, other = COMPARISONS[kinds[0]](read(a), read(b)), read(also)
                write(result, holds & other if kinds[2] == "AND" else holds | other)
            case "PLOP3", [result, "PT", a, b, c, table, _]:
                write(result, by_table(int(table, 16), read(a), read(b), read(c)) & 1)
            case "VOTE", [result, condition]:
                write(result, read(condition, GUARD_CYCLES))
            case "SHFL", ["PT", result, source, lane_bits, "0x1f"] if kinds == ["BFLY"]:
                write(result, read(source) ^ read(lane_bits) * self.lane_step)
            case "P2R", [result, "PR", "RZ", mask]:
                numbers = [number for number in range(7) if int(mask, 16) >> number & 1]
                write(result, sum(read(f"P{number}", GUARD_CYCLES) << number for number in numbers))
            case "R2P", ["PR", source, mask]:
                saved = read(source)
                for number in range(7):
                    write(f"P{number}" if int(mask, 16) >> number & 1 else "PT", saved >> number & 1)
            case "S2R", [result, "SR_SMEMSZ"]:
                write(result, SHARED_BYTES)
            case "QSPC", [result, "RZ", address]:
                window = self.read_pair(address[1:-1]) // WINDOW_BYTES * WINDOW_BYTES
                write(result, int(kinds[1] in {SHARED_WINDOW: "SD", LOCAL_WINDOW: "L"}.get(window, "G")))
            case _:
                raise AssertionError(f"no rule for {self.current}")

    def run_ours(self, instruction):
        mnemonic, *kinds = instruction.name.split(".")
        if mnemonic in ("LDG", "STG", "RED", "REDG", "LDL", "STL"):
            self.access(instruction, kinds, instruction.operands)
        else:
            self.compute(mnemonic, kinds, instruction.operands)
        for_results, for_sources = instruction.scoreboards
        if mnemonic not in VARIABLE_LATENCY:
            assert for_results == for_sources == NO_SCOREBOARD
            self.written_at |= dict.fromkeys(self.writes, self.now)
            return
        scoreboard = for_results if self.writes else for_sources
        assert scoreboard != NO_SCOREBOARD, f"{instruction} has no scoreboard"
        self.in_flight += [(scoreboard, self.now, name, False) for name in self.reads if name[0] == "R"]
        self.in_flight += [(scoreboard, self.now, name, True) for name in self.writes]

    def hand_over(self):
        assert not self.in_flight, f"our work is still in flight at {self.current}"
        for name, time in self.written_at.items():
            assert self.now >= time + (GUARD_CYCLES if name[0] == "P" else RESULT_CYCLES), f"{name} at {self.current}"

    def call_routine(self, adapter):
        """The site is in the pair that was stored last, and the adapter begins by reading the lanes' predicate."""
        selection = next(instruction for instruction in self.code[adapter:] if instruction.mnemonic == "SEL")
        assert self.values[selection.operands[3].lstrip("!")], "the routine is called for no thread"
        self.faulty_sites.append(self.last_saved & 0xFFFFFF)

    def run(self, first):
        """From the instruction at `first` in the original text, until control is back there."""
        place = expected = first
        while place == first or place >= len(self.original):
            instruction = self.current = self.code[place]
            self.reads, self.writes = [], []
            awaited = instruction.field(116, 6)
            self.in_flight = [
                entry
                for entry in self.in_flight
                if not (awaited >> entry[0] & 1 and self.now >= entry[1] + SCOREBOARD_CYCLES)
            ]
            self.is_active = self.read(instruction.guard, GUARD_CYCLES)
            place += 1
            if instruction.mnemonic == "BRA":
                self.hand_over()
                place = instruction.target if self.is_active else place
            elif instruction.mnemonic == "CALL":
                self.hand_over()
                self.call_routine(instruction.target)
            elif instruction.essence == self.original[expected].essence:
                self.hand_over()
                if self.is_active:
                    self.made[expected] = dict(self.values)
                expected += 1
            else:
                self.run_ours(instruction)
            self.now += instruction.field(105, 4)
        assert place == expected, "it has left out or repeated some of the program"

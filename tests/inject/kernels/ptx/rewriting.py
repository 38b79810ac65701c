"""Rewrites a few instructions as the body of a kernel, and reads back what the rewriter decided."""

import re
import tempfile
from dataclasses import dataclass

from test_ptx import rewritten

DECLARATIONS = """
.file 1 "user.cu"
.global .align 16 .u32 table[8];
.global .align 16 .u32 other[8];
.const .u32 constants[8];
.shared .align 16 .b8 tile[64];
.extern .shared .align 16 .b8 dynamic[];
"""
REGISTERS = """
.local .align 16 .b8 frame[64];
.reg .pred p, q; .reg .b16 h; .reg .b32 a, b, c, d, i; .reg .b64 u, v, w, x, y, z, %SP, %SPL; .reg .b128 quad;
"""
HOW = {0x100: "uses", 0x200: "writes", 0x400: "generic", 0x800: "shared", 0x1000: "partly", 0x2000: "local"}
USES, WRITES, SHARED, FOLLOWED, UNSURE, IF_STALE = 0x100, 0x200, 0x800, 0x8000, 0x10000, 0x20000


@dataclass
class Rewriting:
    code: str  # from the kernel's header on, with "#" for the prefix of the checks' registers
    whole: str

    def rows(self, letter: str) -> list[list[int]]:
        return [[int(word) for word in row.split()] for row in re.findall(rf"^//{letter} (.*)", self.whole, re.M)]

    def text(self, number: int) -> str:
        return ["", *re.findall(r"^//t(.*) $", self.whole, re.M)][number]

    @property
    def accesses(self) -> list[str]:
        """Each site of an access, such as "table 4 writes": its variable, its bytes and how it is made."""
        described = []
        for _, _, variable, size, how, *_ in self.rows("s"):
            words = [self.text(variable), str(size), *(word for bit, word in HOW.items() if how & bit)]
            is_for_a_tag = how & FOLLOWED and how & (USES | WRITES)
            if size and not is_for_a_tag and not how & IF_STALE:
                described.append(" ".join(words).strip())
        return described

    @property
    def unwritten(self) -> str:
        """What becomes of an unwritten value that the first load finds."""
        hows = [how for _, _, _, _, how, *_ in self.rows("s")]
        if hows[0] & SHARED:  # that site is for its bounds, and those for the poison come later
            is_tested = "$gt_fill" in self.code
            hows = [how for how in hows if how & SHARED and how & USES and is_tested]
        else:
            hows = hows[:1]
        for flag, outcome in ((FOLLOWED, "followed"), (UNSURE, "warning"), (USES, "error")):
            if any(how & flag for how in hows):
                return outcome
        return "ignored"

    @property
    def gaps(self) -> str:
        """What the manifest says cannot be checked in the kernel."""
        _, _, instruction, *flags = self.rows("k")[-1][:6]
        words = [word for word, flag in zip(("unseen", "recurses", "launches"), flags, strict=True) if flag]
        return " ".join([self.text(instruction), *words]).strip()

    @property
    def batches(self) -> int:
        """How many batches have a quick test."""
        return self.code.count("bra $gt_detour")


def rewrite_body(body: str, before: str = "", mode: str = "whole", name: str = "k", version: str = "8.3") -> Rewriting:
    """`before` goes ahead of the kernel, for functions and more variables."""
    header = f".entry {name}(.param .u64 first, .param .u64 second)"
    with tempfile.NamedTemporaryFile("w", suffix=".ptx") as file:
        file.write(f".version {version}\n.target sm_90\n.address_size 64{DECLARATIONS}{before}\n")
        file.write(f"{header} {{{REGISTERS}{body}\n}}")
        file.flush()
        whole = rewritten(mode, file.name)
    return Rewriting(whole.partition(header)[2].replace("%gt_", "#"), whole)

// Which instructions and qualifiers the rewriter understands, as of PTX ISA 9.2. Any other may use memory in
// a way that the checks would misjudge, so it is left unchecked and listed.
#pragma once

#include "inject/kernels/ptx/unit.h"

// Whether the instruction is known to need no check: it uses no memory, or the hardware bounds what it uses.
bool opcodes_needs_no_check(const struct statement *instruction);
// Whether it only reads or writes memory of the thread block's own, through descriptors that are not decoded.
bool opcodes_uses_descriptors(const struct statement *instruction);

// Whether each of the instruction's qualifiers is a type, a hint to the caches, or one of `words`.
bool opcodes_has_only(const struct statement *instruction, const char *words);
// The same, with the qualifiers that loads, stores, atomic updates and cp.async can have.
bool opcodes_is_plain(const struct statement *instruction);

// Makes a changed copy of a cubin. The changes are collected, and applied at the end: the `struct cubin` goes
// on describing the original, and `from` offsets are always the original's.
#pragma once

#include "inject/kernels/machine/cubin/cubin.h"
#include "inject/kernels/shadow/instrumenter.h"

struct cubin_rewrite;

// The cubin must not be `unpatchable`, and must outlive the result.
struct cubin_rewrite *cubin_rewrite_begin(const struct cubin *cubin);
void cubin_rewrite_free(struct cubin_rewrite *rewrite);

// The text is copied. It is whole instructions, and no shorter than the original. Offsets in the original
// must stay valid places to enter, since jump tables, return addresses and line tables keep them. The text is
// padded to a multiple of 128 bytes with copies of its last instruction.
void cubin_replace_text(struct cubin_rewrite *rewrite, const struct cubin_function *function,
                        struct slice text);

// The instruction now lies at `to`, and its relocations and marks go with it. To call this again with the
// same `from` says that there is a further copy, which gets the relocations but not the marks. So if the
// original stays too, the first call has `to` equal to `from`. It is cheap for an instruction with neither.
void cubin_move_instruction(struct cubin_rewrite *rewrite, const struct cubin_function *function,
                            uint32_t from, uint32_t to);

// The function now needs this many registers, as the driver counts them, and so does each kernel under which
// it may run. A count is never lowered.
void cubin_raise_registers(struct cubin_rewrite *rewrite, const struct cubin_function *function,
                           uint32_t registers);

// The function now uses this many bytes below its stack pointer, and calls nothing while it does. Each kernel
// under which it may run gets the most that any of its functions asks for.
void cubin_reserve_stack(struct cubin_rewrite *rewrite, const struct cubin_function *function,
                         uint32_t bytes);

// As in c[bank][offset]. The offset is a multiple of 16, and the constant ends within 64 KiB.
struct cubin_constant {
  uint32_t bank, offset;
};

// Adds a variable to the constant memory, which the driver finds by its name. Both are copied. It fails if
// the bank is full or the name is taken.
bool cubin_add_constant(struct cubin_rewrite *rewrite, const char *name, struct slice content,
                        struct cubin_constant *constant, struct error *error);

// The new image, with `manifest` stored in it unless that is NULL.
struct unit_code cubin_rewrite_finish(const struct cubin_rewrite *rewrite, const char *manifest);

// The text that cubin_rewrite_finish stored, which points into `image`, or NULL.
const char *cubin_stored_manifest(struct slice image);

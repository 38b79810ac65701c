// Builds the new text of one function, an instruction at a time. encoders.h has the instructions.
//
// The emitter schedules what it is given. It decodes each instruction, and adds the stalls and the waits
// that its registers need, so a caller never states either. Nothing of ours is in flight at a label, across a
// branch, or when one of the program's own instructions starts, so every path is as safe as a straight one.
#pragma once

#include "base/error.h"
#include "base/slice.h"
#include "inject/kernels/machine/isa/instruction.h"

struct emitter;

// A place in the text. It may be used before it is placed.
struct label {
  uint32_t number;
};

// The new text starts as a copy of the original, and grows at its end.
struct emitter *emitter_begin(const struct architecture *architecture, struct slice original);
// The text, which lives as long as the emitter. It is empty if an instruction could not be encoded or a label
// was never placed.
struct slice emitter_finish(struct emitter *emitter, struct error *error);
void emitter_free(struct emitter *emitter);

const struct architecture *emitter_architecture(const struct emitter *emitter);
// The offset in bytes that the next instruction will have.
uint32_t emitter_offset(const struct emitter *emitter);

struct label emitter_new_label(struct emitter *emitter);
void emitter_place_label(struct emitter *emitter, struct label label);
// A label for an offset in the text so far.
struct label emitter_label_at(struct emitter *emitter, uint32_t offset);

// Our instructions of variable latency use this scoreboard from now on. To share one with the program is
// safe, but makes each wait for the other.
void emitter_use_scoreboard(struct emitter *emitter, unsigned scoreboard);
// The next instruction waits for these scoreboards. Use it for the program's work: ours is waited for anyway.
void emitter_wait_for(struct emitter *emitter, uint8_t scoreboards);
// Lets this many cycles pass, for a fixed latency of the program's that is longer than usual.
void emitter_pause(struct emitter *emitter, unsigned cycles);
// The next instruction runs only in the threads in which the predicate holds.
void emitter_guard_next(struct emitter *emitter, struct predicate guard);

// Adds an instruction of ours. Its guard and its scheduling bits are filled in here.
void emit_encoded(struct emitter *emitter, encoding bits);
// Likewise for one with TRAIT_HAS_TARGET.
void emit_encoded_to(struct emitter *emitter, encoding bits, struct label target);
// Likewise for one whose 32-bit immediate is to be the label's offset in the text.
void emit_encoded_with_offset(struct emitter *emitter, encoding bits, struct label label);

// Says that the last instruction's immediate holds a site's number. Sites count from 0 in each function,
// until the second of these moves them all to their place in the manifest.
void emitter_note_site(struct emitter *emitter);
void emitter_renumber_sites(struct emitter *emitter, uint32_t first_site);

// Adds an instruction that a compiler has scheduled, with its guard and scheduling as they are.
void emit_scheduled(struct emitter *emitter, encoding bits);
// The same for one of the program's, whose registers are known, so that our code need not pause after it.
// `bits` may differ from the instruction's in their guard.
void emit_program(struct emitter *emitter, const struct instruction *instruction, encoding bits);
// Adds a run of scheduled instructions, such as a routine.
void emit_scheduled_text(struct emitter *emitter, struct slice text);
// Fills with NOPs up to a multiple of this many bytes.
void emitter_align(struct emitter *emitter, uint32_t bytes);

// These two change the original text. The first puts a branch in the place of an instruction.
void emitter_divert(struct emitter *emitter, uint32_t index, struct label target);
void emitter_replace(struct emitter *emitter, uint32_t index, encoding bits);

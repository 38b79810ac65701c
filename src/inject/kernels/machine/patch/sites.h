// Finds the accesses of a function that need a check, and what each means.
#pragma once

#include "inject/kernels/machine/isa/code.h"
#include "inject/kernels/machine/patch/checks.h"

struct site {
  struct checked_access checked;
  const struct access_checker *checker;
  uint32_t index;              // of its instruction
  uint32_t sites_since_source; // for a store that copies what an earlier site has loaded; otherwise 0
};
typedef LIST(struct site) site_list;

// What a function does that the checks cannot follow.
struct code_gaps {
  const char *instruction; // one whose accesses are not checked: an unseen write, if there is any
  bool writes_unseen;
  uint32_t flag_uses; // enum flag_use bits
};
void code_gaps_add(struct code_gaps *sum, struct code_gaps more);

// The sites are in the order of the text, and numbered from 0.
site_list sites_find(const struct check_target *target, const struct code *code, struct code_gaps *gaps);

// What the cubin says of each instruction, as bits. The caller frees the result.
enum { NOTE_RELOCATED = 1 << 15 };
static inline uint16_t note_of_mark(enum cubin_mark_kind kind) { return (uint16_t)(1 << kind); }
uint16_t *instruction_notes(const struct cubin_function *function);

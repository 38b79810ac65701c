// The register files, and sets of registers from all of them.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum register_file {
  FILE_GENERAL,           // R0 to R254
  FILE_UNIFORM,           // UR0 to UR62, one for the whole warp
  FILE_PREDICATE,         // P0 to P6
  FILE_UNIFORM_PREDICATE, // UP0 to UP6
  FILE_BARRIER,           // B0 to B15, where threads that have diverged meet again
};

// The registers that always read as zero or true, and drop what is written to them. No set holds them.
enum { RZ = 255, URZ = 63, PT = 7 };

// A predicate as an instruction reads it.
struct predicate {
  uint8_t number; // PT if there is none
  bool is_negated;
  bool is_uniform;
};

static inline enum register_file predicate_file(struct predicate predicate) {
  return predicate.is_uniform ? FILE_UNIFORM_PREDICATE : FILE_PREDICATE;
}

static inline struct predicate predicate_negated(struct predicate predicate) {
  predicate.is_negated = !predicate.is_negated;
  return predicate;
}

static inline bool predicate_is_always_true(struct predicate predicate) {
  return predicate.number == PT && !predicate.is_negated;
}

static inline bool predicate_is_never_true(struct predicate predicate) {
  return predicate.number == PT && predicate.is_negated;
}

// One bit for each register: the general ones, then the uniform ones, and the rest in the last word.
enum {
  FIRST_GENERAL_SLOT = 0,
  FIRST_UNIFORM_SLOT = 256,
  FIRST_PREDICATE_SLOT = 320,
  FIRST_UNIFORM_PREDICATE_SLOT = 328,
  FIRST_BARRIER_SLOT = 336,
  REGISTER_SLOTS = 352,
  REGISTER_SET_WORDS = 6,
};
struct register_set {
  uint64_t words[REGISTER_SET_WORDS];
};

static inline unsigned register_slot(enum register_file file, unsigned number) {
  static const uint16_t FIRST_SLOT[] = {FIRST_GENERAL_SLOT, FIRST_UNIFORM_SLOT, FIRST_PREDICATE_SLOT,
                                        FIRST_UNIFORM_PREDICATE_SLOT, FIRST_BARRIER_SLOT};
  return FIRST_SLOT[file] + number;
}

static inline bool register_set_has(const struct register_set *set, enum register_file file,
                                    unsigned number) {
  unsigned slot = register_slot(file, number);
  return set->words[slot / 64] >> slot % 64 & 1;
}

static inline void register_set_add(struct register_set *set, enum register_file file, unsigned number) {
  unsigned slot = register_slot(file, number);
  set->words[slot / 64] |= UINT64_C(1) << slot % 64;
}

// Puts `count` registers in a row into the set, or takes them out.
static inline void register_set_assign_run(struct register_set *set, enum register_file file, unsigned first,
                                           unsigned count, bool are_members) {
  for (unsigned slot = register_slot(file, first); count > 0;) {
    unsigned in_word = count < 64 - slot % 64 ? count : 64 - slot % 64;
    uint64_t mask = in_word < 64 ? ((UINT64_C(1) << in_word) - 1) << slot % 64 : UINT64_MAX;
    set->words[slot / 64] = are_members ? set->words[slot / 64] | mask : set->words[slot / 64] & ~mask;
    slot += in_word;
    count -= in_word;
  }
}

static inline void register_set_add_run(struct register_set *set, enum register_file file, unsigned first,
                                        unsigned count) {
  register_set_assign_run(set, file, first, count, true);
}

static inline void register_set_add_all(struct register_set *set, const struct register_set *others) {
  for (unsigned i = 0; i < REGISTER_SET_WORDS; i++) set->words[i] |= others->words[i];
}

// As register_set_add_all, and says whether that added any.
static inline bool register_set_grow(struct register_set *set, const struct register_set *others) {
  uint64_t added = 0;
  for (unsigned i = 0; i < REGISTER_SET_WORDS; i++) {
    added |= others->words[i] & ~set->words[i];
    set->words[i] |= others->words[i];
  }
  return added != 0;
}

static inline void register_set_remove_all(struct register_set *set, const struct register_set *others) {
  for (unsigned i = 0; i < REGISTER_SET_WORDS; i++) set->words[i] &= ~others->words[i];
}

static inline bool register_sets_overlap(const struct register_set *a, const struct register_set *b) {
  uint64_t common = 0;
  for (unsigned i = 0; i < REGISTER_SET_WORDS; i++) common |= a->words[i] & b->words[i];
  return common != 0;
}

// The smaller files as masks, in which bit N stands for register N.
static inline uint64_t register_set_uniforms(const struct register_set *set) {
  return set->words[FIRST_UNIFORM_SLOT / 64];
}

static inline uint8_t register_set_predicates(const struct register_set *set) {
  return (uint8_t)(set->words[FIRST_PREDICATE_SLOT / 64] >> FIRST_PREDICATE_SLOT % 64);
}

static inline uint8_t register_set_uniform_predicates(const struct register_set *set) {
  return (uint8_t)(set->words[FIRST_UNIFORM_PREDICATE_SLOT / 64] >> FIRST_UNIFORM_PREDICATE_SLOT % 64);
}

static inline uint16_t register_set_barriers(const struct register_set *set) {
  return (uint16_t)(set->words[FIRST_BARRIER_SLOT / 64] >> FIRST_BARRIER_SLOT % 64);
}

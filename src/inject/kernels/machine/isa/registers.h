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

static inline bool predicate_is_always_true(struct predicate predicate) {
  return predicate.number == PT && !predicate.is_negated;
}

static inline bool predicate_is_never_true(struct predicate predicate) {
  return predicate.number == PT && predicate.is_negated;
}

// One bit for each register: the general ones, then the uniform ones, and the rest in the last word.
enum {
  SLOT_GENERAL = 0,
  SLOT_UNIFORM = 256,
  SLOT_PREDICATE = 320,
  SLOT_UNIFORM_PREDICATE = 328,
  SLOT_BARRIER = 336,
  SLOT_COUNT = 352,
  REGISTER_SET_WORDS = 6,
};
struct register_set {
  uint64_t words[REGISTER_SET_WORDS];
};

static inline unsigned register_slot(enum register_file file, unsigned number) {
  static const uint16_t FIRST_SLOT[] = {SLOT_GENERAL, SLOT_UNIFORM, SLOT_PREDICATE, SLOT_UNIFORM_PREDICATE,
                                        SLOT_BARRIER};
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

static inline void register_set_add_all(struct register_set *set, const struct register_set *others) {
  for (unsigned i = 0; i < REGISTER_SET_WORDS; i++) set->words[i] |= others->words[i];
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
  return set->words[SLOT_UNIFORM / 64];
}

static inline uint8_t register_set_predicates(const struct register_set *set) {
  return (uint8_t)(set->words[SLOT_PREDICATE / 64] >> SLOT_PREDICATE % 64);
}

static inline uint8_t register_set_uniform_predicates(const struct register_set *set) {
  return (uint8_t)(set->words[SLOT_UNIFORM_PREDICATE / 64] >> SLOT_UNIFORM_PREDICATE % 64);
}

static inline uint16_t register_set_barriers(const struct register_set *set) {
  return (uint16_t)(set->words[SLOT_BARRIER / 64] >> SLOT_BARRIER % 64);
}

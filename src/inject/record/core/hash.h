// Hashes for the recorder's tables. They take a few instructions, since some run in every intercepted call.
#pragma once

#include <stddef.h>
#include <stdint.h>

// 2^64 divided by the golden ratio. Multiplying by it carries every bit of a word into the high ones.
#define HASH_MULTIPLIER UINT64_C(0x9E3779B97F4A7C15)

// 24 well-mixed bits, to be reduced to a table's size.
static inline size_t hash_index(uint64_t key) { return key * HASH_MULTIPLIER >> 40; }

// The hash of a sequence, from that of all its words but the last.
static inline uint64_t hash_add_word(uint64_t hash, uint64_t word) {
  uint64_t rotated = hash << 23 | hash >> 41;
  return (rotated ^ word) * HASH_MULTIPLIER;
}

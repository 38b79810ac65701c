// The 128 bits of an instruction, and the fields that all instructions share.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

__extension__ typedef unsigned __int128 encoding;

enum { INSTRUCTION_BYTES = 16 };

// Where the fields begin.
enum {
  BIT_OPCODE = 0,             // 12 bits
  BIT_GUARD = 12,             // 3 bits, and a fourth that negates
  BIT_RD = 16,                // 8 bits
  BIT_RA = 24,                // 8 bits
  BIT_RB = 32,                // 8 bits, or an immediate of 32
  BIT_RC = 64,                // 8 bits
  BIT_PREDICATE_OUT = 81,     // 3 bits
  BIT_PREDICATE_OUT_2 = 84,   // 3 bits
  BIT_PREDICATE_IN = 87,      // 3 bits, and a fourth that negates
  BIT_STALL = 105,            // 4 bits
  BIT_NO_YIELD = 109,         // 1 bit
  BIT_WRITE_SCOREBOARD = 110, // 3 bits
  BIT_READ_SCOREBOARD = 113,  // 3 bits
  BIT_WAIT_MASK = 116,        // 6 bits
  BIT_REUSE = 122,            // 4 bits
};

enum { SCOREBOARD_COUNT = 6, NO_SCOREBOARD = 7 };

// `text` need not be aligned.
static inline encoding encoding_load(const void *text, size_t index) {
  encoding bits;
  memcpy(&bits, (const char *)text + index * INSTRUCTION_BYTES, sizeof bits);
  return bits;
}

// A field has fewer than 64 bits.
static inline uint64_t encoding_field(encoding bits, unsigned first, unsigned count) {
  return (uint64_t)(bits >> first) & ((UINT64_C(1) << count) - 1);
}

static inline int64_t encoding_signed_field(encoding bits, unsigned first, unsigned count) {
  uint64_t sign = UINT64_C(1) << (count - 1);
  return (int64_t)((encoding_field(bits, first, count) ^ sign) - sign);
}

static inline encoding encoding_with_field(encoding bits, unsigned first, unsigned count, uint64_t value) {
  encoding mask = (((encoding)1 << count) - 1) << first;
  return (bits & ~mask) | (((encoding)value << first) & mask);
}

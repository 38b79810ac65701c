// Decides whether a check passed. Every command and every report format takes its answer from here.
#pragma once

#include <stdbool.h>

// Why a run cannot pass although nothing was found: something that was to be checked was not.
enum shortfall {
  SHORTFALL_NONE,
#define SHORTFALL(id, ...) SHORTFALL_##id,
#include "analyse/findings/shortfalls.def"
#undef SHORTFALL
  SHORTFALL_COUNT
};
const char *shortfall_name(enum shortfall shortfall);     // "cut-short"
const char *shortfall_sentence(enum shortfall shortfall); // "the run was cut short"

// Shortfalls are collected in an unsigned, with a bit for each.
static inline unsigned shortfall_bit(enum shortfall shortfall) {
  return shortfall == SHORTFALL_NONE ? 0 : 1u << shortfall;
}
enum shortfall shortfall_gravest(unsigned shortfalls);

// All that a verdict depends on.
struct evidence {
  bool has_errors;   // whether or not they count
  bool has_failures; // findings count, by --fail-on and the baseline; or a validation found something broken
  bool has_trouble;  // gputally could not read an input or write an output
  bool allows_unchecked; // --allow-unchecked
  unsigned shortfalls;
};

enum verdict { VERDICT_CLEAN, VERDICT_UNCHECKED, VERDICT_ERRORS };
enum verdict verdict_of(struct evidence evidence);
const char *verdict_name(enum verdict verdict);

enum exit_status {
  EXIT_FINDINGS = 23,
  EXIT_UNCHECKED = 24,
  EXIT_TROUBLE = 125,
  EXIT_CANNOT_RUN = 126,
  EXIT_NOT_FOUND = 127,
  EXIT_BY_SIGNAL = 128,
};

// 0, EXIT_FINDINGS, EXIT_TROUBLE or EXIT_UNCHECKED. Under `run`, the status of a program that failed wins.
int verdict_exit_status(struct evidence evidence);

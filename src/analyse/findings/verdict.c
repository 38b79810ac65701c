#include "analyse/findings/verdict.h"

static const struct {
  const char *name, *sentence;
} shortfalls[SHORTFALL_COUNT] = {
#define SHORTFALL(id, name, sentence) [SHORTFALL_##id] = {name, sentence},
#include "analyse/findings/shortfalls.def"
#undef SHORTFALL
};

const char *shortfall_name(enum shortfall shortfall) { return shortfalls[shortfall].name; }
const char *shortfall_sentence(enum shortfall shortfall) { return shortfalls[shortfall].sentence; }

// The rows of shortfalls.def are in order of gravity.
enum shortfall shortfall_gravest(unsigned set) {
  for (enum shortfall shortfall = 0; shortfall < SHORTFALL_COUNT; shortfall++)
    if (set & shortfall_bit(shortfall)) return shortfall;
  return SHORTFALL_NONE;
}

// Errors that do not count, such as those of a baseline, must not hide that the run was not checked.
enum verdict verdict_of(struct evidence evidence) {
  if (evidence.has_errors && evidence.has_failures) return VERDICT_ERRORS;
  if (evidence.shortfalls) return VERDICT_UNCHECKED;
  return evidence.has_errors ? VERDICT_ERRORS : VERDICT_CLEAN;
}

const char *verdict_name(enum verdict verdict) {
  static const char *const names[] = {
      [VERDICT_CLEAN] = "clean", [VERDICT_UNCHECKED] = "unchecked", [VERDICT_ERRORS] = "errors"};
  return names[verdict];
}

int verdict_exit_status(struct evidence evidence) {
  if (evidence.has_failures) return EXIT_FINDINGS;
  if (evidence.has_trouble || (evidence.shortfalls & shortfall_bit(SHORTFALL_EVENTS_LOST)))
    return EXIT_TROUBLE;
  if (evidence.shortfalls && !evidence.allows_unchecked) return EXIT_UNCHECKED;
  return 0;
}

#include "tools/doctor/log_rules.h"

#include "base/text.h"
#include "runtimes/cuda/cuda_symbols.h"
#include "runtimes/statuses.h"

#include <string.h>

enum {
  SHORTEST_START = 8, // a message that is cut shorter than this could be anything
  KEY_COUNT = 1 << 12,
  FARTHEST_SKIP = 256, // bytes that a '*' may stand for
};

static const struct {
  enum log_family family;
  enum severity severity;
  bool word_is_identity;
} causes[] = {
#define EXPLAINED(id, family, explain) {FAMILY_##family, SEVERITY_ERROR, true},
#define CAUSE(id, family, kind, severity, ...) {FAMILY_##family, SEVERITY_##severity, false},
#include "tools/doctor/log_causes.def"
#undef EXPLAINED
#undef CAUSE
};

static const struct log_rule rules[] = {
#define BEGINS(cause, pattern) {pattern, LOG_##cause, true},
#define FOLLOWS(cause, pattern) {pattern, LOG_##cause, false},
#include "tools/doctor/log_messages.def"
#undef BEGINS
#undef FOLLOWS
};

enum log_family log_family_of(enum log_cause cause) { return causes[cause].family; }
enum severity log_severity_of(enum log_cause cause) { return causes[cause].severity; }
bool log_word_is_identity(enum log_cause cause) { return causes[cause].word_is_identity; }

bool log_word_is_whole(const struct log_match *match) {
  switch (match->rule->cause) {
  case LOG_MISSING_SYMBOL: return cuda_symbol_release(match->word) != 0;
  case LOG_FAILED_INIT: return status_named(match->word) != 0;
  default: return true;
  }
}

// A hash of the text's first six bytes.
static unsigned key_of(const char *text) {
  unsigned key = 0;
  for (size_t i = 0; i < 6 && text[i]; i++) key = key * 31 + (unsigned char)text[i];
  return key % KEY_COUNT;
}

// A log may have millions of lines, so each is tried only against the rules that begin like it. Those are
// chained in the order of log_messages.def, and each chain ends with NULL.
static const struct log_rule *first_by_key[KEY_COUNT];
static const struct log_rule *following[COUNT_OF(rules)];

static const struct log_rule *next_candidate(const struct log_rule *rule) { return following[rule - rules]; }

static void chain_rules(void) {
  for (size_t i = COUNT_OF(rules); i-- > 0;) {
    unsigned key = key_of(rules[i].pattern);
    following[i] = first_by_key[key];
    first_by_key[key] = &rules[i];
  }
}

static const struct log_rule *first_candidate(const char *text) {
  static bool is_chained;
  if (!is_chained) {
    chain_rules();
    is_chained = true;
  }
  return first_by_key[key_of(text)];
}

// Copies the name, number or path at `text`, without a full stop after it. False if there is none.
static bool take_word(const char *text, char *word) {
  size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./+-%");
  if (length >= LOG_WORD_LIMIT) length = LOG_WORD_LIMIT - 1;
  while (length && text[length - 1] == '.') length--;
  memcpy(word, text, length);
  word[length] = '\0';
  return length;
}

// Whether the text begins as the pattern says. `word` gets what a '$' stood for, which ends the pattern.
static bool matches(const char *pattern, const char *text, char *word) {
  for (; *pattern; pattern++, text++) {
    if (*pattern == '$') return take_word(text, word);
    if (*pattern == '*') {
      pattern++;
      size_t length = strcspn(pattern, "*$");
      text = memmem(text, strnlen(text, FARTHEST_SKIP), pattern, length);
      if (!text) return false;
    }
    if (*pattern != *text) return false;
  }
  *word = '\0';
  return true;
}

bool log_match(const char *message, struct log_match *match) {
  for (match->rule = first_candidate(message); match->rule; match->rule = next_candidate(match->rule))
    if (matches(match->rule->pattern, message, match->word)) return true;
  return false;
}

bool log_match_start(const char *message, struct log_match *match) {
  *match = (struct log_match){0};
  if (strnlen(message, SHORTEST_START) < SHORTEST_START) return false;
  for (const struct log_rule *rule = first_candidate(message); rule; rule = next_candidate(rule)) {
    if (!text_starts_with(rule->pattern, message)) continue;
    if (log_word_is_identity(rule->cause) && strchr(rule->pattern, '$')) return false;
    if (match->rule && match->rule->cause != rule->cause) return false;
    if (!match->rule) match->rule = rule;
  }
  return match->rule;
}

bool log_match_anywhere(const char *line, struct log_match *match) {
  for (const char *at = line; *at; at++) {
    bool starts_word = at == line || (unsigned char)at[-1] < 'A' || at[-1] == '`' || at[-1] == '|';
    if (*at >= 'A' && starts_word && log_match(at, match)) return true;
  }
  return false;
}

// Recognises the messages of log_messages.def.
#pragma once

#include "analyse/findings/findings.h"

enum log_family {
  FAMILY_START,
  FAMILY_MODE,
  FAMILY_LIBRARY,
  FAMILY_TOPOLOGY,
  FAMILY_MODEL,
  FAMILY_FILE,
  FAMILY_BUFFER,
  FAMILY_STALE,
  FAMILY_RANGE,
  FAMILY_IO,
  FAMILY_ABORT,
  FAMILY_COUNT,
};

enum log_cause {
#define EXPLAINED(id, ...) LOG_##id,
#define CAUSE(id, ...) LOG_##id,
#include "tools/doctor/log_causes.def"
#undef EXPLAINED
#undef CAUSE
  LOG_UNKNOWN,
};

struct log_rule {
  const char *pattern;
  enum log_cause cause;
  bool begins;
};

enum { LOG_WORD_LIMIT = 96 };
struct log_match {
  const struct log_rule *rule;
  char word[LOG_WORD_LIMIT]; // what $ stood for, or empty
};

enum log_family log_family_of(enum log_cause cause);
enum severity log_severity_of(enum log_cause cause);
bool log_word_is_identity(enum log_cause cause); // each word is a cause of its own

// False if its word is the name of a function or an error, and no known one.
bool log_word_is_whole(const struct log_match *match);

// At the start of the message. False if no rule matches.
bool log_match(const char *message, struct log_match *match);
// For a message that is cut short, if only one cause's messages begin so.
bool log_match_start(const char *message, struct log_match *match);
// At any word of a line that has no header.
bool log_match_anywhere(const char *line, struct log_match *match);

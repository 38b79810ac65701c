// Recognises the messages of log_messages.def.
#pragma once

#include "analyse/findings/findings.h"

// Lines of one family that a process writes close together are one event.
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
  bool begins; // a new event
};

enum { LOG_WORD_LIMIT = 96 };
struct log_match {
  const struct log_rule *rule;
  char word[LOG_WORD_LIMIT]; // what $ stood for, or empty
};

enum log_family log_family_of(enum log_cause cause);
enum severity log_severity_of(enum log_cause cause);
// Whether each word makes a cause of its own, as the name of a missing symbol does.
bool log_word_is_identity(enum log_cause cause);

// False if the match's word should name a function or an error, but is not a known one.
bool log_word_is_whole(const struct log_match *match);

// Finds the rule that matches at the start of the message. False if no rule matches.
bool log_match(const char *message, struct log_match *match);
// The same for a message that is cut short, if only one cause's messages begin so.
bool log_match_start(const char *message, struct log_match *match);
// The same at any word of a line that has no header.
bool log_match_anywhere(const char *line, struct log_match *match);

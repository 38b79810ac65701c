// The commands and options that exist. The options are rows of options.def.
#pragma once

#include "base/words.h"
#include "cli/options.h"

enum option_id {
#define OPTION(id, ...) OPTION_##id,
#include "cli/options.def"
  OPTION_COUNT
};

// What a shell can offer for a word.
enum offer {
  OFFER_NOTHING,
  OFFER_FILE,
  OFFER_FOLDER,
  OFFER_CHOICE,  // one of the words in the name of the value
  OFFER_FAILURE, // a list of severities and kinds
};

struct option_row {
  const char *name;  // without its dashes
  const char *value; // what the help calls it; NULL if the option takes none
  const char *help;
  enum offer offer;
  unsigned commands; // a bit for each that takes it
  char letter;       // or 0
};
extern const struct option_row option_rows[OPTION_COUNT];

// How a project's file gives an option.
enum key_type {
  KEY_NONE,   // it may not
  KEY_SWITCH, // true or false
  KEY_VALUE,
  KEY_LIST,   // one value or several, as if the option were repeated
  KEY_WORDS,  // one value or several, which the option takes with commas between them
  KEY_REPORT, // a file to write
};
struct option_key {
  enum key_type type;
  const char *suffix; // with which a KEY_REPORT's file must end
};
extern const struct option_key option_keys[OPTION_COUNT];

struct command_row {
  const char *name, *operands, *help;
};
// The commands that have a name on the command line. The others are chosen by an option, such as --help.
enum { NAMED_COMMAND_COUNT = COMMAND_EXPLAIN + 1 };
#define HELP_COMMAND "help" // another way to write --help
extern const struct command_row command_rows[NAMED_COMMAND_COUNT];

// If there is none of that name, `command` stays as it was.
bool command_named(const char *name, enum command *command);
struct words command_names(void);
// `name` has no dashes in front. NULL if there is no such option.
const struct option_row *option_named(const char *name);
bool option_suits(const struct option_row *row, enum command command);
// Whether the command accepts this value of an option that does not otherwise suit it. `value` may be NULL.
bool option_is_harmless(const struct option_row *row, const char *value, enum command command);

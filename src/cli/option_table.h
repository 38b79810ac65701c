// The commands and options that exist, and the help that lists them. The options are rows of options.def.
#pragma once

#include "cli/options.h"

#include <stdio.h>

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

struct command_row {
  const char *name, *operands, *help;
};
// The commands that have a name on the command line. The others are chosen by an option, such as --help.
enum { NAMED_COMMAND_COUNT = COMMAND_VALIDATE + 1 };
extern const struct command_row command_rows[NAMED_COMMAND_COUNT];

// If there is none of that name, `command` stays as it was.
bool command_named(const char *name, enum command *command);
bool option_suits(const struct option_row *row, enum command command);
// Whether the command accepts this value of an option that does not otherwise suit it. `value` may be NULL.
bool option_is_harmless(const struct option_row *row, const char *value, enum command command);

void option_table_write_help(FILE *out);

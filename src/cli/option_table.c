#include "cli/option_table.h"

#include "base/text.h"

#include <string.h>

// Sets of commands, as options.def writes them.
enum {
  RUN = 1 << COMMAND_RUN,
  REPORT = 1 << COMMAND_REPORT,
  DIFF = 1 << COMMAND_DIFF,
  DOCTOR = 1 << COMMAND_DOCTOR,
  VALIDATE = 1 << COMMAND_VALIDATE,
  ALL = (1 << NAMED_COMMAND_COUNT) - 1
};

const struct option_row option_rows[OPTION_COUNT] = {
#define OPTION(id, NAME, LETTER, VALUE, OFFER, COMMANDS, HELP)                                               \
  {.name = NAME,                                                                                             \
   .value = VALUE,                                                                                           \
   .help = HELP,                                                                                             \
   .offer = OFFER_##OFFER,                                                                                   \
   .commands = COMMANDS,                                                                                     \
   .letter = LETTER},
#include "cli/options.def"
};

static const struct harmless_value {
  const char *value;
  unsigned commands;
} harmless_values[OPTION_COUNT] = {
#define HARMLESS(id, value, commands) [OPTION_##id] = {value, commands},
#include "cli/options.def"
};

const struct option_key option_keys[OPTION_COUNT] = {
#define KEY(id, type, suffix) [OPTION_##id] = {KEY_##type, suffix},
#include "cli/options.def"
};

const struct command_row command_rows[NAMED_COMMAND_COUNT] = {
    [COMMAND_RUN] = {"run", "[OPTIONS] [--] PROGRAM [ARG...]", "run a program, then report"},
    [COMMAND_REPORT] = {"report", "[OPTIONS] RECORDING...", "report again from recordings"},
    [COMMAND_DIFF] = {"diff", "[OPTIONS] OLD NEW", "compare two recordings or JSON reports"},
    [COMMAND_DOCTOR] = {"doctor", "[OPTIONS] [PROGRAM|LIBRARY|LOG|-]...",
                        "say why a GPU program will not start"},
    [COMMAND_FLAGS] = {"flags", "COMPILER", "print the options that show missing updates"},
    [COMMAND_VALIDATE] = {"validate", "--output DIR FILE", "write a pull request's validation summary"},
    [COMMAND_EXPLAIN] = {"explain", "[KIND]", "say what a kind of finding means, with an example"},
};

bool command_named(const char *name, enum command *command) {
  for (int i = 0; i < NAMED_COMMAND_COUNT; i++) {
    if (strcmp(name, command_rows[i].name) != 0) continue;
    *command = i;
    return true;
  }
  return false;
}

struct words command_names(void) {
  struct words names = {0};
  for (int i = 0; i < NAMED_COMMAND_COUNT; i++) words_add(&names, text_copy(command_rows[i].name));
  return names;
}

const struct option_row *option_named(const char *name) {
  for (const struct option_row *row = option_rows; row < option_rows + OPTION_COUNT; row++)
    if (!strcmp(name, row->name)) return row;
  return NULL;
}

bool option_suits(const struct option_row *row, enum command command) {
  return row->commands & (1u << command);
}

bool option_is_harmless(const struct option_row *row, const char *value, enum command command) {
  const struct harmless_value *harmless = &harmless_values[row - option_rows];
  return (harmless->commands & (1u << command)) && value && !strcmp(value, harmless->value);
}

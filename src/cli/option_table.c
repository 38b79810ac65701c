#include "cli/option_table.h"

#include "base/text.h"

#include <stdlib.h>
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

const struct command_row command_rows[NAMED_COMMAND_COUNT] = {
    [COMMAND_RUN] = {"run", "[OPTIONS] [--] PROGRAM [ARG...]", "run a program, then report"},
    [COMMAND_REPORT] = {"report", "[OPTIONS] RECORDING...", "report again from recordings"},
    [COMMAND_DIFF] = {"diff", "[OPTIONS] OLD NEW", "compare two recordings or JSON reports"},
    [COMMAND_DOCTOR] = {"doctor", "[OPTIONS] [PROGRAM|LIBRARY|LOG|-]...",
                        "say why a GPU program will not start"},
    [COMMAND_FLAGS] = {"flags", "COMPILER", "print the options that show missing updates"},
    [COMMAND_VALIDATE] = {"validate", "--output DIR FILE", "write a pull request's validation summary"},
};

bool command_named(const char *name, enum command *command) {
  for (int i = 0; i < NAMED_COMMAND_COUNT; i++) {
    if (strcmp(name, command_rows[i].name) != 0) continue;
    *command = i;
    return true;
  }
  return false;
}

bool option_suits(const struct option_row *row, enum command command) {
  return row->commands & (1u << command);
}

bool option_is_harmless(const struct option_row *row, const char *value, enum command command) {
  const struct harmless_value *harmless = &harmless_values[row - option_rows];
  return (harmless->commands & (1u << command)) && value && !strcmp(value, harmless->value);
}

static void write_command(FILE *out, enum command command) {
  const struct command_row *row = &command_rows[command];
  bool is_default = command == COMMAND_RUN;
  char *form = text_format(is_default ? "[%s] %s" : "%s %s", row->name, row->operands);
  fprintf(out, "%-6s gputally %-44s %s\n", is_default ? "usage:" : "", form, row->help);
  free(form);
}

static void write_option(FILE *out, const struct option_row *row) {
  char *form = NULL;
  if (row->letter) text_append(&form, "-%c, ", row->letter);
  text_append(&form, "--%s ", row->name);
  if (row->value) text_append(&form, "%s", row->value);
  fprintf(out, "  %-23s  %s\n", form, row->help);
  free(form);
}

void option_table_write_help(FILE *out) {
  for (int command = 0; command < NAMED_COMMAND_COUNT; command++) write_command(out, command);
#define HEADING(title) fputs("\n" title "\n", out);
#define OPTION(id, ...) write_option(out, &option_rows[OPTION_##id]);
#include "cli/options.def"
  fputs("\nExit status\n"
        "  the program's own if it failed, 23 for findings, 24 if the run was not checked,\n"
        "  125 if gputally could not do its job, 126 or 127 if the program could not be run\n",
        out);
}

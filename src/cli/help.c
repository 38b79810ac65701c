#include "cli/help.h"

#include "base/spelling.h"
#include "base/text.h"
#include "cli/option_table.h"

#include <stdlib.h>
#include <string.h>

// The overview must fit a terminal of 24 lines and 80 columns, with the prompt.
static void write_overview(FILE *out) {
  fputs("usage: gputally [OPTIONS] PROGRAM [ARG...]   check a GPU program as it runs\n"
        "       gputally COMMAND ...\n"
        "\nCommands\n",
        out);
  for (int command = COMMAND_RUN + 1; command < NAMED_COMMAND_COUNT; command++)
    fprintf(out, "  %-20s%s\n", command_rows[command].name, command_rows[command].help);
  fputs("\nCommon options, which go before the program, or into gputally.toml\n"
        "  --kernels           also check accesses and barriers inside kernels\n"
        "  --pretend-device    check OpenACC or OpenMP code where there is no GPU\n"
        "  --profile           time calls, kernels and copies, and point out waste\n"
        "  --html FILE         also write a web page; likewise --json and --sarif\n"
        "  --format gcc        write findings as a compiler does, for an editor\n"
        "  --fail-on WHAT      what gives status 23: error, warning, never, or kinds\n"
        "\nMore\n"
        "  gputally help " HELP_ON_OPTIONS "   every option, and the exit statuses\n"
        "  gputally help COMMAND   one command's options; the manual is man gputally\n",
        out);
}

static void write_usage(FILE *out, const char *label, enum command command) {
  const struct command_row *row = &command_rows[command];
  char *form = text_format(command == COMMAND_RUN ? "[%s] %s" : "%s %s", row->name, row->operands);
  fprintf(out, "%-6s gputally %-44s %s\n", label, form, row->help);
  free(form);
}

// `*heading` is written first, if it has not been yet. So a section with no option for a command is left out.
static void write_option(FILE *out, const struct option_row *row, unsigned commands, const char **heading) {
  if (!(row->commands & commands)) return;
  if (*heading) fprintf(out, "\n%s\n", *heading);
  *heading = NULL;
  char *form = NULL;
  if (row->letter) text_append(&form, "-%c, ", row->letter);
  text_append(&form, "--%s %s", row->name, text_or(row->value, ""));
  fprintf(out, "  %-24s  %s\n", form, row->help);
  free(form);
}

// Lists the options that any of `commands` takes, which has a bit for each.
static void write_options(FILE *out, unsigned commands) {
  const char *heading;
#define HEADING(title) heading = title;
#define OPTION(id, ...) write_option(out, &option_rows[OPTION_##id], commands, &heading);
#include "cli/options.def"
}

static void write_everything(FILE *out) {
  for (int command = 0; command < NAMED_COMMAND_COUNT; command++)
    write_usage(out, command == COMMAND_RUN ? "usage:" : "", command);
  write_options(out, ~0u);
  fputs("\nExit status\n"
        "  the program's own if it failed, 23 for findings, 24 if the run was not checked,\n"
        "  125 if gputally could not do its job, 126 or 127 if the program could not be run\n",
        out);
}

static bool refuse_topic(const char *topic, struct error *error) {
  enum kind kind;
  if (kind_named(topic, &kind))
    return error_set(error, "for a kind of finding, try: gputally explain %s", topic);
  struct words topics = command_names();
  words_add(&topics, text_copy(HELP_ON_OPTIONS));
  const char *nearest = spelling_nearest(topic, &topics);
  if (nearest)
    error_set(error, "there is no help on '%s'; did you mean %s?", topic, nearest);
  else
    error_set(error, "there is no help on '%s'; gputally help lists the topics", topic);
  words_free(&topics);
  return false;
}

bool help_write(FILE *out, const char *topic, struct error *error) {
  enum command command;
  if (!topic) {
    write_overview(out);
  } else if (!strcmp(topic, HELP_ON_OPTIONS)) {
    write_everything(out);
  } else if (command_named(topic, &command)) {
    write_usage(out, "usage:", command);
    write_options(out, 1u << command);
  } else {
    return refuse_topic(topic, error);
  }
  return true;
}

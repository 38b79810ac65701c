#include "cli/completion.h"

#include "base/text.h"
#include "base/words.h"
#include "cli/help.h"
#include "cli/option_table.h"

#include <stdlib.h>
#include <string.h>

// The option that this word is, if the next word is its value.
static const struct option_row *awaiting_value(const char *word) {
  for (const struct option_row *row = option_rows; row < option_rows + OPTION_COUNT; row++) {
    bool is_long = word[1] == '-' && !strcmp(word + 2, row->name);
    bool is_short = word[1] == row->letter && !word[2];
    if (row->value && (is_long || is_short)) return row;
  }
  return NULL;
}

// Offers the word that `start` and `rest` make, if what has been typed is its beginning.
static void offer(FILE *out, const char *typed, const char *start, const char *rest, const char *meaning) {
  char *word = text_format("%s%s", start, rest);
  if (text_starts_with(word, typed)) fprintf(out, "%s\t%s\n", word, meaning);
  free(word);
}

static void offer_choices(FILE *out, const char *typed, const char *start, const char *choices) {
  struct words words = {0};
  words_split(&words, choices, "|");
  LIST_EACH (choice, words) offer(out, typed, start, *choice, "");
  words_free(&words);
}

// The value of --fail-on is a list with commas, of which the last item is being typed.
static void offer_failures(FILE *out, const char *typed) {
  const char *comma = strrchr(typed, ',');
  char *earlier = text_format("%.*s", comma ? (int)(comma + 1 - typed) : 0, typed);
  offer_choices(out, typed, earlier, "error|warning|never");
  for (enum kind kind = 0; kind < KIND_COUNT; kind++) offer(out, typed, earlier, kind_name(kind), "");
  free(earlier);
}

static void offer_values(FILE *out, const char *typed, const struct option_row *row) {
  switch (row->offer) {
  case OFFER_FILE: fputs("files\n", out); break;
  case OFFER_FOLDER: fputs("folders\n", out); break;
  case OFFER_NOTHING: fputs("words\n", out); break;
  case OFFER_CHOICE:
    fputs("words\n", out);
    offer_choices(out, typed, "", row->value);
    break;
  case OFFER_FAILURE:
    fputs("words\n", out);
    offer_failures(out, typed);
    break;
  }
}

static void offer_options(FILE *out, const char *typed, enum command command) {
  fputs("words\n", out);
  for (const struct option_row *row = option_rows; row < option_rows + OPTION_COUNT; row++)
    if (option_suits(row, command)) offer(out, typed, "--", row->name, row->help);
}

static void offer_command_names(FILE *out, const char *typed) {
  for (int i = 0; i < NAMED_COMMAND_COUNT; i++)
    offer(out, typed, "", command_rows[i].name, command_rows[i].help);
}

static void offer_commands(FILE *out, const char *typed) {
  fputs("start\n", out);
  offer_command_names(out, typed);
  offer(out, typed, "", HELP_COMMAND, "show the commands, or the options of one");
}

static void offer_topics(FILE *out, const char *typed) {
  fputs("words\n", out);
  offer_command_names(out, typed);
  offer(out, typed, "", HELP_ON_OPTIONS, "every option, and the exit statuses");
}

static void offer_kinds(FILE *out, const char *typed) {
  fputs("words\n", out);
  for (enum kind kind = 0; kind < KIND_COUNT; kind++)
    offer(out, typed, "", kind_name(kind), kind_summary(kind));
}

void completion_write(FILE *out, char *const *words) {
  size_t last = 0;
  while (words[last] && words[last + 1]) last++;
  const char *typed = words[last] ? words[last] : "";
  enum command command = COMMAND_RUN;
  bool names_command = last && command_named(words[0], &command);

  // Go over the finished words, as far as they are gputally's and not the program's.
  size_t at = names_command ? 1 : 0;
  const struct option_row *pending = NULL; // the option whose value comes next
  bool options_ended = false;
  for (; at < last && !options_ended; at++) {
    bool is_option = !pending && words[at][0] == '-' && words[at][1];
    if (!is_option && !pending && command == COMMAND_RUN) break;
    options_ended = is_option && !strcmp(words[at], "--");
    pending = is_option ? awaiting_value(words[at]) : NULL;
  }
  if (pending)
    offer_values(out, typed, pending);
  else if (at == last && !options_ended && typed[0] == '-')
    offer_options(out, typed, command);
  else if (!last)
    offer_commands(out, typed);
  else if (!strcmp(words[0], HELP_COMMAND))
    offer_topics(out, typed);
  else if (command == COMMAND_EXPLAIN)
    offer_kinds(out, typed);
  else if (command == COMMAND_RUN)
    fprintf(out, "program %zu\n", last + 1 - at);
  else
    fputs("files\n", out);
}

// The commands of a validation file, and the values that go into them. A value always stays one argument.
#pragma once

#include "tools/validate/plan/settings.h"

enum placeholder {
  PLACEHOLDER_BUILD,
  PLACEHOLDER_DATASET,
  PLACEHOLDER_OUT,
  PLACEHOLDER_HERE,
  PLACEHOLDER_COUNT
};

// What the placeholders stand for: absolute paths, but for a data set that is a plain value. NULL where there
// is none.
struct values {
  const char *of[PLACEHOLDER_COUNT];
};

// Either a script for sh, or a program and its arguments. They point into the file's nodes.
struct invocation {
  const char *script;
  LIST(const char *) words;
};

// A list of strings that it owns, and that may repeat.
typedef LIST(char *) arguments;

// Reads a script or a list of words. `allowed` has a bit for each placeholder that has a value there.
void command_read(struct reader *reader, const struct node *node, unsigned allowed,
                  struct invocation *command);
// Reads words that go before another command. Those written as one line are split at its spaces.
void command_read_prefix(struct reader *reader, const struct node *node, unsigned allowed,
                         struct invocation *command);
// Reads a single value, and checks its placeholders.
const char *command_read_text(struct reader *reader, const struct node *node, unsigned allowed);

// Whether the text or command has the placeholder, or its variable.
bool command_text_uses(const char *text, enum placeholder placeholder);
bool command_uses(const struct invocation *command, enum placeholder placeholder);

// Adds the command's words. A script gets its values from the variables that command_add_variables adds as
// NAME=VALUE.
void command_add_to(arguments *argv, const struct invocation *command, const struct values *values);
void command_add_variables(arguments *settings, const struct values *values);
bool command_is_placeholder_variable(const char *setting); // one of those

// Both are released with free().
char *command_fill(const char *text, const struct values *values);
char *command_shown(const struct invocation *command, const struct values *values); // as one would type it

void arguments_add(arguments *list, const char *const *words); // up to a NULL
void arguments_free(arguments *list);

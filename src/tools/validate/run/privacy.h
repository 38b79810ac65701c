// Keeps arguments and the values of variables out of what a validation publishes. Programs repeat both in
// their error messages, and the summary quotes the end of a failed program's log.
#pragma once

#include "tools/validate/plan/command.h"

struct private_text {
  char *text, *stand_in;
};

// Starts zeroed, but for `shows_arguments`.
struct privacy {
  bool shows_arguments;
  LIST(struct private_text) hidden;
};

void privacy_add_command(struct privacy *privacy, const struct invocation *command,
                         const struct values *values);
// `settings` are NAME=VALUE. Those that this process inherited are added too.
void privacy_add_variables(struct privacy *privacy, const arguments *settings);

// The text with a stand-in for each private part. Released with free().
char *privacy_apply(const struct privacy *privacy, const char *text);
void privacy_free(struct privacy *privacy);

// For a log: the command's first program, or all of it with `shows_arguments`. Released with free().
char *privacy_name_command(const struct invocation *command, const struct values *values,
                           bool shows_arguments);

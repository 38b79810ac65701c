// Cuts a shell script into its simple commands, well enough to tell programs from their arguments.
// wordexp() cannot serve, as it refuses the operators between commands and expands variables.
#pragma once

#include "tools/validate/plan/command.h"

typedef LIST(arguments) command_list;

// Adds the commands, with their words unquoted but not expanded. All that follows a here-document's start
// counts as arguments.
void script_words_add(command_list *commands, const char *script);
void command_list_free(command_list *commands);

// A file of options that a compiler reads when it is given @FILE. The shell splits $(gputally flags) at each
// space, whatever the quoting, so options that hold one can reach the compiler only in this way.
#pragma once

#include "base/error.h"

// Whether a shell or make would split the text, or take some of it for its own syntax.
bool options_file_is_needed_for(const char *text);

// Appends a word and a space, with the escapes that GCC, Clang and CMake's SHELL: all understand.
void options_file_append(char **options, const char *word);

// Keeps the options in a file whose path needs no quoting, and is the same each time for the same options.
// Returns that path, to be released with free(), or NULL.
char *options_file_write(const char *options, struct error *error);

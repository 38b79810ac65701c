// Guesses what was meant when the words after gputally's options are not the program that they should be.
// Each result is a sentence to be released with free(), or NULL if there is nothing to say.
#pragma once

#include "cli/options.h"

// For a program that could not be started. `cause` is the errno of its exec.
char *mistakes_explain_exec(const char *program, int cause);

// For an executable script in another language that has no "#!" line. exec would hand it to the shell.
char *mistakes_find_bare_script(const char *program);

// For one of gputally's options that went to the program, as it came after the program's name. Call it once
// the program has ended.
char *mistakes_find_late_option(const struct options *options);

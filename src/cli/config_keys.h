// Turns the keys of a project's file into options. The file may come with a stranger's checkout, so it can
// set only what options.def marks as a KEY, and its reports stay inside its own folder.
#pragma once

#include "cli/option_table.h"

// Applies the keys of `options->config` that suit the command. `is_given` says for each option whether the
// command line has decided it already. Every key is checked, whether or not it is applied.
bool config_keys_apply(struct options *options, const bool is_given[OPTION_COUNT], struct error *error);

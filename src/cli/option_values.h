// Each of these reads the value of one option into the options. False, with the cause, if it is not valid.
#pragma once

#include "cli/options.h"

bool parse_fail_on(struct options *options, const char *list, struct error *error);
bool parse_api_errors(struct options *options, const char *value, struct error *error);
bool parse_kernel_filter(struct options *options, const char *glob, struct error *error);
bool parse_kernel_exclusion(struct options *options, const char *glob, struct error *error);
bool parse_assembler_limits(struct options *options, struct error *error); // those in the environment
bool parse_driver(struct options *options, const char *value, struct error *error);
bool add_glob(char **globs, const char *option, const char *glob, struct error *error);
bool parse_hidden_symbol(struct options *options, const char *glob, struct error *error);
bool parse_pool(struct options *options, const char *value, struct error *error);
bool parse_size(struct options *options, const char *value, struct error *error);
bool parse_timeout(struct options *options, const char *value, struct error *error);
bool parse_jobs(struct options *options, const char *value, struct error *error);

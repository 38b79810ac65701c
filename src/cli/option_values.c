#include "cli/option_values.h"

#include "analyse/system/releases.h"
#include "base/spelling.h"
#include "base/text.h"
#include "cli/pool_option.h"
#include "format/assembler_protocol.h"
#include "runtimes/cuda/cuda_symbols.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OLDEST_DRIVER = 10000, LONGEST_TIMEOUT = 86400, HIGHEST_ASSEMBLER_LIMIT = 10000000 };

// Explains that the option takes only the `known` words, which this frees. Always false.
static bool refuse_word(const char *option, const char *word, struct words known, struct error *error) {
  const char *nearest = spelling_nearest(word, &known);
  char *list = words_joined(&known, ", ");
  if (nearest)
    error_set(error, "%s does not know '%s'; did you mean %s?", option, word, nearest);
  else
    error_set(error, "%s does not know '%s'; it takes %s", option, word, list);
  free(list);
  words_free(&known);
  return false;
}

static bool refuse_failure(const char *word, struct error *error) {
  struct words known = {0};
  words_split(&known, "error warning never", " ");
  for (enum kind kind = 0; kind < KIND_COUNT; kind++) words_add(&known, text_copy(kind_name(kind)));
  return refuse_word("--fail-on", word, known, error);
}

// Finds the value's position among the choices that options.def lists for the option.
static bool parse_choice(enum option_id option, const char *value, size_t *position, struct error *error) {
  struct words known = {0};
  words_split(&known, option_rows[option].value, "|");
  for (*position = 0; *position < known.count; ++*position) {
    if (strcmp(value, known.items[*position]) != 0) continue;
    words_free(&known);
    return true;
  }
  struct phrase name;
  snprintf(name.text, sizeof name.text, "--%s", option_rows[option].name);
  return refuse_word(name.text, value, known, error);
}

// The choices are in the order of enum text_format.
static bool parse_format(struct options *options, const char *value, struct error *error) {
  size_t position;
  if (!parse_choice(OPTION_FORMAT, value, &position, error)) return false;
  options->format = (enum text_format)position;
  return true;
}

// The choices are in the order of enum instrument_choice.
static bool parse_instrument(struct options *options, const char *value, struct error *error) {
  size_t position;
  if (!parse_choice(OPTION_INSTRUMENT, value, &position, error)) return false;
  options->instrument = (enum instrument_choice)position;
  options->run_options |= RUN_KERNELS;
  return true;
}

static bool parse_fail_on(struct options *options, const char *list, struct error *error) {
  char *copy = text_copy(list);
  char *rest = copy;
  bool good = true;
  options->failing = (struct failing){0}; // the list replaces the default
  while (good && rest) {
    char *word = strsep(&rest, ",");
    word += strspn(word, " ");
    enum kind kind;
    if (!strcmp(word, "error"))
      options->failing.severities |= 1u << SEVERITY_ERROR;
    else if (!strcmp(word, "warning"))
      options->failing.severities |= 1u << SEVERITY_ERROR | 1u << SEVERITY_WARNING;
    else if (kind_named(word, &kind))
      options->failing.kinds |= 1u << kind;
    else if (strcmp(word, "never") != 0)
      good = refuse_failure(word, error);
  }
  free(copy);
  return good;
}

static bool parse_api_errors(struct options *options, const char *value, struct error *error) {
  if (!strcmp(value, "all"))
    options->run_options |= RUN_ALL_API_ERRORS;
  else if (!strcmp(value, "driver"))
    options->run_options &= ~(uint32_t)RUN_ALL_API_ERRORS;
  else
    return error_set(error, "--api-errors takes driver or all, not '%s'", value);
  return true;
}

static bool add_kernel_glob(char **globs, const char *option, const char *glob, struct error *error) {
  if (!*glob || strchr(glob, '\n'))
    return error_set(error, "%s takes a kernel's name, or a glob such as 'gemm*'", option);
  text_append(globs, "%s\n", glob);
  if (strlen(*globs) < KERNEL_FILTER_BYTES) return true;
  return error_set(error, "the globs given to %s are longer than %d bytes together", option,
                   KERNEL_FILTER_BYTES - 1);
}

static bool parse_kernel_filter(struct options *options, const char *glob, struct error *error) {
  options->run_options |= RUN_KERNELS;
  return add_kernel_glob(&options->kernel_filter, "--kernel-filter", glob, error);
}

static bool parse_kernel_exclusion(struct options *options, const char *glob, struct error *error) {
  options->run_options |= RUN_KERNELS;
  return add_kernel_glob(&options->kernel_exclusions, "--kernel-exclude", glob, error);
}

// Users know a driver by its CUDA release, such as 11.4, or by its own version, which begins with three
// digits. Returns the release, or 0.
static unsigned release_named_by(const char *value) {
  bool is_version = *value && !value[strspn(value, "0123456789.")];
  if (!is_version) return 0;
  bool is_driver_version = strspn(value, "0123456789") == 3;
  return is_driver_version ? release_of_driver(value) : release_read(value, NULL);
}

static bool parse_driver(struct options *options, const char *value, struct error *error) {
  options->driver = release_named_by(value);
  if (options->driver >= OLDEST_DRIVER && release_exists(options->driver)) return true;
  return error_set(error,
                   "--driver takes a CUDA release such as 11.4, or a driver's version such as 470.57, from "
                   "CUDA 10.0 on; it does not know '%s'",
                   value);
}

static bool add_glob(char **globs, const char *option, const char *glob, struct error *error) {
  if (!*glob || strchr(glob, '\n')) return error_set(error, "%s takes a name, or a glob", option);
  text_append(globs, "%s\n", glob);
  if (strlen(*globs) < GLOBS_BYTES) return true;
  return error_set(error, "the names given to %s are longer than %d bytes together", option, GLOBS_BYTES - 1);
}

static bool parse_hidden_symbol(struct options *options, const char *glob, struct error *error) {
  if (cuda_symbol_provider(glob) == PROVIDER_NONE || strpbrk(glob, " ,\n"))
    return error_set(
        error,
        "--hide-symbol takes one function of the driver, NVML or cuFile, such as cuMemAllocAsync, "
        "or a glob such as 'cuGraph*'; not '%s'",
        glob);
  return add_glob(&options->hidden_symbols, "--hide-symbol", glob, error);
}

static bool parse_pool(struct options *options, const char *value, struct error *error) {
  struct pool_function pair[2];
  if (!pool_option_parse(value, pair, error)) return false;
  for (size_t i = 0; i < COUNT_OF(pair); i++)
    memcpy(LIST_ADD(options->pool_functions), &pair[i], sizeof *pair);
  if (options->pool_functions.count <= POOL_FUNCTION_LIMIT) return true;
  return error_set(error, "--pool can be given %d times at most", POOL_FUNCTION_LIMIT / 2);
}

// The factor that a decimal prefix stands for, or 0 if the letter is none.
static double factor_of_prefix(char letter) {
  switch (letter) {
  case 'k':
  case 'K': return 1e3;
  case 'M': return 1e6;
  case 'G': return 1e9;
  case 'T': return 1e12;
  default: return 0;
  }
}

static bool parse_size(struct options *options, const char *value, struct error *error) {
  char *unit;
  double bytes = strtod(value, &unit);
  unit += strspn(unit, " ");
  double factor = factor_of_prefix(*unit);
  if (factor > 0) {
    bytes *= factor;
    unit++;
  }
  bool is_size = (!*unit || !strcmp(unit, "B")) && bytes >= 1 && bytes < 1e18;
  if (!is_size) return error_set(error, "--max-size takes a size such as 500M or 2GB, not '%s'", value);
  options->size_limit = (uint64_t)bytes;
  return true;
}

static bool parse_count(const char *value, long most, unsigned *count) {
  char *end;
  long number = strtol(value, &end, 10);
  *count = (unsigned)number;
  return !*end && number > 0 && number <= most;
}

static bool parse_jobs(struct options *options, const char *value, struct error *error) {
  enum { MOST_JOBS = 10000 };
  if (parse_count(value, MOST_JOBS, &options->jobs)) return true;
  return error_set(error, "--jobs takes a whole number from 1 to %d, not '%s'", MOST_JOBS, value);
}

static bool parse_limit(const char *variable, unsigned *limit, struct error *error) {
  const char *value = getenv(variable);
  if (!value || !*value || parse_count(value, HIGHEST_ASSEMBLER_LIMIT, limit)) return true;
  return error_set(error, "%s takes a whole number from 1 to %d, not '%s'", variable, HIGHEST_ASSEMBLER_LIMIT,
                   value);
}

bool parse_assembler_limits(struct options *options, struct error *error) {
  return parse_limit(ASSEMBLER_TIME_VARIABLE, &options->assembler_seconds, error) &&
         parse_limit(ASSEMBLER_MEMORY_VARIABLE, &options->assembler_megabytes, error);
}

static bool parse_timeout(struct options *options, const char *value, struct error *error) {
  if (parse_count(value, LONGEST_TIMEOUT, &options->timeout)) return true;
  return error_set(error, "--timeout takes whole seconds from 1 to %d, not '%s'", LONGEST_TIMEOUT, value);
}

bool option_apply(struct options *options, enum option_id option, const char *value, struct error *error) {
  switch (option) {
  case OPTION_OUTPUT: options->output = value; break;
  case OPTION_HELP: options->command = COMMAND_HELP; break;
  case OPTION_VERSION: options->command = COMMAND_VERSION; break;
  case OPTION_API_ERRORS: return parse_api_errors(options, value, error);
  case OPTION_KERNELS: options->run_options |= RUN_KERNELS; break;
  case OPTION_KERNEL_FILTER: return parse_kernel_filter(options, value, error);
  case OPTION_KERNEL_EXCLUDE: return parse_kernel_exclusion(options, value, error);
  case OPTION_INSTRUMENT: return parse_instrument(options, value, error);
  case OPTION_PRETEND_DEVICE: options->run_options |= RUN_PRETEND_DEVICE; break;
  case OPTION_REPAIR: options->run_options |= RUN_REPAIR; break;
  case OPTION_DRIVER: return parse_driver(options, value, error);
  case OPTION_HIDE_SYMBOL: return parse_hidden_symbol(options, value, error);
  case OPTION_STEP: return add_glob(&options->steps, "--step", value, error);
  case OPTION_SCOPE: return add_glob(&options->scopes, "--scope", value, error);
  case OPTION_POOL: return parse_pool(options, value, error);
  case OPTION_MAX_SIZE: return parse_size(options, value, error);
  case OPTION_STORAGE: *LIST_ADD(options->storage) = value; break;
  case OPTION_TIMEOUT: return parse_timeout(options, value, error);
  case OPTION_JSON: options->files[FILE_JSON] = value; break;
  case OPTION_QUIET: options->quiet = true; break;
  case OPTION_HTML: options->files[FILE_HTML] = value; break;
  case OPTION_TRACE: options->files[FILE_TRACE] = value; break;
  case OPTION_PROFILE: options->profile = true; break;
  case OPTION_BASELINE: options->baseline = value; break;
  case OPTION_SARIF: options->files[FILE_SARIF] = value; break;
  case OPTION_JUNIT: options->files[FILE_JUNIT] = value; break;
  case OPTION_MARKDOWN: options->files[FILE_MARKDOWN] = value; break;
  case OPTION_LOG: options->files[FILE_LOG] = value; break;
  case OPTION_SHOW_NOTES: options->show_notes = true; break;
  case OPTION_SHOW_ARGUMENTS: options->show_arguments = true; break;
  case OPTION_FORCE: options->force = true; break;
  case OPTION_WRAPPER: *LIST_ADD(options->wrappers) = value; break;
  case OPTION_SUPPRESSIONS: *LIST_ADD(options->suppressions) = value; break;
  case OPTION_GEN_SUPPRESSIONS: options->files[FILE_SUPPRESSIONS] = value; break;
  case OPTION_DEBUGINFOD: options->debuginfod = true; break;
  case OPTION_FAIL_ON: return parse_fail_on(options, value, error);
  case OPTION_ALLOW_UNCHECKED: options->allow_unchecked = true; break;
  case OPTION_INIT: options->init = true; break;
  case OPTION_DRY_RUN: options->dry_run = true; break;
  case OPTION_JOBS: return parse_jobs(options, value, error);
  case OPTION_FRESH: options->fresh = true; break;
  case OPTION_BASE_URL: options->base_url = value; break;
  case OPTION_FORMAT: return parse_format(options, value, error);
  case OPTION_CONFIG: options->config_name = value; break;
  case OPTION_NO_CONFIG: options->no_config = true; break;
  case OPTION_COUNT: break;
  }
  return true;
}

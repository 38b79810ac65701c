#include "cli/options.h"

#include "base/text.h"
#include "base/words.h"
#include "cli/foreign_options.h"
#include "cli/option_table.h"
#include "cli/option_values.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_TIMEOUT = 30 };
enum { LONG_OPTION = 256 }; // getopt_long returns this plus the option's id

// Stores one option. getopt_long has left its value, if it has one, in `optarg`.
static bool apply(struct options *options, enum option_id option, struct error *error) {
  switch (option) {
  case OPTION_OUTPUT: options->output = optarg; break;
  case OPTION_HELP: options->command = COMMAND_HELP; break;
  case OPTION_VERSION: options->command = COMMAND_VERSION; break;
  case OPTION_API_ERRORS: return parse_api_errors(options, optarg, error);
  case OPTION_KERNELS: options->run_options |= RUN_KERNELS; break;
  case OPTION_KERNEL_FILTER: return parse_kernel_filter(options, optarg, error);
  case OPTION_KERNEL_EXCLUDE: return parse_kernel_exclusion(options, optarg, error);
  case OPTION_PRETEND_DEVICE: options->run_options |= RUN_PRETEND_DEVICE; break;
  case OPTION_REPAIR: options->run_options |= RUN_REPAIR; break;
  case OPTION_DRIVER: return parse_driver(options, optarg, error);
  case OPTION_HIDE_SYMBOL: return parse_hidden_symbol(options, optarg, error);
  case OPTION_STEP: return add_glob(&options->steps, "--step", optarg, error);
  case OPTION_SCOPE: return add_glob(&options->scopes, "--scope", optarg, error);
  case OPTION_POOL: return parse_pool(options, optarg, error);
  case OPTION_MAX_SIZE: return parse_size(options, optarg, error);
  case OPTION_STORAGE: *LIST_ADD(options->storage) = optarg; break;
  case OPTION_TIMEOUT: return parse_timeout(options, optarg, error);
  case OPTION_JSON: options->files[FILE_JSON] = optarg; break;
  case OPTION_QUIET: options->quiet = true; break;
  case OPTION_HTML: options->files[FILE_HTML] = optarg; break;
  case OPTION_TRACE: options->files[FILE_TRACE] = optarg; break;
  case OPTION_PROFILE: options->profile = true; break;
  case OPTION_BASELINE: options->baseline = optarg; break;
  case OPTION_SARIF: options->files[FILE_SARIF] = optarg; break;
  case OPTION_JUNIT: options->files[FILE_JUNIT] = optarg; break;
  case OPTION_MARKDOWN: options->files[FILE_MARKDOWN] = optarg; break;
  case OPTION_LOG: options->files[FILE_LOG] = optarg; break;
  case OPTION_SHOW_NOTES: options->show_notes = true; break;
  case OPTION_SHOW_ARGUMENTS: options->show_arguments = true; break;
  case OPTION_FORCE: options->force = true; break;
  case OPTION_WRAPPER: *LIST_ADD(options->wrappers) = optarg; break;
  case OPTION_SUPPRESSIONS: *LIST_ADD(options->suppressions) = optarg; break;
  case OPTION_GEN_SUPPRESSIONS: options->files[FILE_SUPPRESSIONS] = optarg; break;
  case OPTION_DEBUGINFOD: options->debuginfod = true; break;
  case OPTION_FAIL_ON: return parse_fail_on(options, optarg, error);
  case OPTION_ALLOW_UNCHECKED: options->allow_unchecked = true; break;
  case OPTION_INIT: options->init = true; break;
  case OPTION_DRY_RUN: options->dry_run = true; break;
  case OPTION_JOBS: return parse_jobs(options, optarg, error);
  case OPTION_FRESH: options->fresh = true; break;
  case OPTION_COUNT: break;
  }
  return true;
}

static bool check_validate(const struct options *options, struct error *error) {
  char *const *operands = options->operands;
  if (operands[0] && operands[1])
    return error_set(error, "validate takes one file, not also %s", operands[1]);
  if (options->init) return true;
  if (!operands[0])
    return error_set(error, "no validation file; gputally validate --init writes one to start from");
  bool has_output = options->output && *options->output;
  if (!has_output && !options->dry_run)
    return error_set(error, "validate needs a folder for its results: --output DIR");
  return true;
}

static bool check_operands(const struct options *options, struct error *error) {
  size_t count = 0;
  while (options->operands[count]) count++;
  if (options->command == COMMAND_RUN && !count)
    return error_set(error, "no program to run; try: gputally ./app, or gputally --help");
  if (options->command == COMMAND_REPORT && !count)
    return error_set(error, "no recording to report on; name the folder that was given to --output");
  if (options->command == COMMAND_DIFF && count != 2)
    return error_set(error, "diff takes two recordings or JSON reports: the old, then the new");
  if (options->command == COMMAND_FLAGS && count != 1)
    return error_set(error, "flags takes one compiler; try: gputally flags gfortran");
  if (options->command == COMMAND_VALIDATE) return check_validate(options, error);
  return true;
}

// Explains that the option belongs to other commands than this one. Always false.
static bool refuse_misplaced(const struct option_row *row, enum command command, struct error *error) {
  if (command == COMMAND_VALIDATE)
    return error_set(error, "--%s does not apply to validate, whose file says what to run and check",
                     row->name);
  struct words takers = {0};
  for (int i = 0; i < NAMED_COMMAND_COUNT; i++)
    if (option_suits(row, i)) words_add(&takers, text_copy(command_rows[i].name));
  char *listed = words_listed(&takers, takers.count);
  char *name = text_format("--%s", row->name);
  char *message =
      text_format("%s applies to gputally %s only, not to %s", name, listed, command_rows[command].name);
  if (command == COMMAND_RUN && foreign_option_explain(name, NULL, error))
    text_append(&message, ". Also, %s", error->message);
  if (command == COMMAND_DIFF && option_suits(row, COMMAND_REPORT))
    text_append(&message, "; this compares too: gputally report --baseline OLD NEW");
  error_set(error, "%s", message);
  free(message);
  free(name);
  free(listed);
  words_free(&takers);
  return false;
}

// The option for a code that getopt_long returned, or NULL if there is none. `written` is the user's word.
static const struct option_row *row_of(int code, const char *written) {
  for (const struct option_row *row = option_rows; row < option_rows + OPTION_COUNT; row++)
    if (row->letter == code) return row;
  if (code < LONG_OPTION) return NULL;
  // An abbreviation that works today would become ambiguous when an option is added.
  const struct option_row *row = &option_rows[code - LONG_OPTION];
  bool is_abbreviated = strcspn(written, "=") != strlen("--") + strlen(row->name);
  return is_abbreviated ? NULL : row;
}

// Explains why getopt_long did not accept the word `written`. `next` is the word after it, or NULL. Always
// false.
static bool refuse_unknown(int code, const char *written, const char *next, struct error *error) {
  bool is_letter = code == '?' && optopt > 0 && optopt < LONG_OPTION;
  char letter[] = {'-', (char)optopt, '\0'};
  if (is_letter) written = letter;
  if (code == ':') return error_set(error, "%s needs a value", written);
  if (code == '?' && optopt >= LONG_OPTION && row_of(optopt, written))
    return error_set(error, "--%s takes no value", row_of(optopt, written)->name);
  if (foreign_option_explain(written, next, error)) return false;
  return error_set(error, "unknown option %s; gputally --help lists them", written);
}

// As in "--json --quiet", where the file's name was forgotten or came from an empty variable.
static bool takes_option_for_file(const struct option_row *row, const char *written) {
  bool names_file = row->offer == OFFER_FILE || row->offer == OFFER_FOLDER;
  return names_file && !strchr(written, '=') && optarg[0] == '-' && optarg[1];
}

// Fills in all but the last entry, which must be zero.
static void list_long_options(struct option *long_options) {
  for (int id = 0; id < OPTION_COUNT; id++) {
    const struct option_row *row = &option_rows[id];
    long_options[id] = (struct option){
        .name = row->name, .has_arg = row->value ? required_argument : no_argument, .val = LONG_OPTION + id};
  }
}

// The word of the option that getopt_long has just read. If its value was a word of its own, that came after
// it.
static char **word_just_read(char **argv) {
  bool has_separate_value = optarg == argv[optind - 1];
  return &argv[has_separate_value ? optind - 2 : optind - 1];
}

// Deals with the option for which getopt_long has just returned `code`. The first option that belongs to
// another command is left in `*misplaced`: it is refused only at the end, since a later --help makes it no
// mistake.
static bool read_option(struct options *options, enum command command, int code, char **word,
                        const struct option_row **misplaced, struct error *error) {
  const struct option_row *row = row_of(code, word[0]);
  if (!row) return refuse_unknown(code, word[0], word[1], error);
  if (takes_option_for_file(row, word[0]))
    return error_set(error, "--%s needs a name, and %s is an option; for a file of that name write ./%s",
                     row->name, optarg, optarg);
  if (option_suits(row, command) || option_is_harmless(row, optarg, command))
    return apply(options, row - option_rows, error);
  if (!*misplaced) *misplaced = row;
  return true;
}

// This reads on after a mistake, since even then the command must know its inputs and outputs. The error is
// that of the first mistake.
static bool read_options(struct options *options, int argc, char **argv, struct error *error) {
  struct option long_options[OPTION_COUNT + 1] = {0};
  list_long_options(long_options);
  enum command command = options->command;
  // The program's own options must stay its own, but the other commands' may come anywhere.
  const char *short_options = command == COMMAND_RUN ? "+:o:h" : ":o:h";
  const struct option_row *misplaced = NULL;
  bool is_good = true;
  struct error later_error;
  opterr = 0; // we print the errors
  optind = 0; // getopt_long starts afresh, as a validation parses several command lines
  for (;;) {
    int code = getopt_long(argc, argv, short_options, long_options, NULL);
    if (code == -1) break;
    struct error *its_error = is_good ? error : &later_error;
    if (!read_option(options, command, code, word_just_read(argv), &misplaced, its_error)) is_good = false;
  }
  options->operands = argv + optind;
  if (!is_good) return false;
  bool only_describes_itself = options->command != command; // after --help or --version
  if (misplaced && !only_describes_itself) return refuse_misplaced(misplaced, command, error);
  return true;
}

bool options_parse(struct options *options, int argc, char **argv, struct error *error) {
  *options = (struct options){.failing.severities = 1u << SEVERITY_ERROR};
  const char *first = argc > 1 ? argv[1] : "";
  if (!strcmp(first, "--complete")) {
    options->command = COMMAND_COMPLETE;
    options->operands = argv + 2;
    return true;
  }
  if (command_named(first, &options->command)) {
    argc--;
    argv++;
  }
  if (!read_options(options, argc, argv, error)) return false;
  *LIST_ADD(options->wrappers) = NULL;
  if (options->run_options & RUN_KERNELS && !parse_assembler_limits(options, error)) return false;
  if (options->command == COMMAND_DOCTOR) {
    if (!options->timeout) options->timeout = DEFAULT_TIMEOUT;
    options->show_notes = true;
  }
  return check_operands(options, error);
}

size_t options_count_standard_output(const struct options *options) {
  size_t count = 0;
  for (enum output_file file = 0; file < FILE_COUNT; file++)
    if (options->files[file] && !strcmp(options->files[file], "-")) count++;
  return count;
}

void options_free(struct options *options) {
  free(options->steps);
  free(options->scopes);
  free(options->pool_functions.items);
  free(options->suppressions.items);
  free(options->kernel_filter);
  free(options->kernel_exclusions);
  free(options->hidden_symbols);
  free(options->storage.items);
  free(options->wrappers.items);
}

#include "cli/options.h"

#include "base/spelling.h"
#include "base/text.h"
#include "base/words.h"
#include "cli/config_keys.h"
#include "cli/foreign_options.h"
#include "cli/option_table.h"
#include "cli/option_values.h"

#include <ctype.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_TIMEOUT = 30 };
enum { LONG_OPTION = 256 }; // getopt_long returns this plus the option's id

#define NEGATION "--no-"

// What is learnt while a command line is read.
struct reading {
  enum command command; // the one that was named; --help changes only that of the options
  // The first option that belongs to another command. It is refused only at the end, since a later --help
  // makes it no mistake.
  const struct option_row *misplaced;
  bool is_given[OPTION_COUNT];
  bool is_negated[OPTION_COUNT]; // by --no-NAME, which leaves out that key of the project's file
};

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
  if (options->command == COMMAND_EXPLAIN && count > 1)
    return error_set(error, "explain takes one kind of finding; try: gputally explain leak");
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

// Suggests the option that a word was meant to be, whatever its dashes. Always false.
static bool refuse_misspelt(const char *word, const char *shown, enum command command, struct error *error) {
  struct words names = {0};
  for (int id = 0; id < OPTION_COUNT; id++) {
    if (!option_suits(&option_rows[id], command)) continue;
    words_add(&names, text_copy(option_rows[id].name));
    if (option_keys[id].type != KEY_NONE) words_add(&names, text_format("no-%s", option_rows[id].name));
  }
  const char *start = word + strspn(word, "-");
  char *name = text_format("%.*s", (int)strcspn(start, "="), start);
  const char *nearest = spelling_nearest(name, &names);
  if (nearest)
    error_set(error, "unknown option %.*s; did you mean --%s?", (int)strcspn(word, "="), word, nearest);
  else
    error_set(error, "unknown option %s; gputally help %s lists them", shown, command_rows[command].name);
  free(name);
  words_free(&names);
  return false;
}

// Explains why getopt_long did not accept the word `written`. `next` is the word after it, or NULL. Always
// false.
static bool refuse_unknown(int code, const char *written, const char *next, enum command command,
                           struct error *error) {
  const char *word = written;
  bool is_letter = code == '?' && optopt > 0 && optopt < LONG_OPTION;
  char letter[] = {'-', (char)optopt, '\0'};
  if (is_letter) written = letter;
  if (code == ':') return error_set(error, "%s needs a value", written);
  if (code == '?' && optopt >= LONG_OPTION && row_of(optopt, written))
    return error_set(error, "--%s takes no value", row_of(optopt, written)->name);
  bool lacks_a_dash = is_letter && isalpha((unsigned char)word[2]); // as in -kernels
  if (!lacks_a_dash && foreign_option_explain(written, next, error)) return false;
  return refuse_misspelt(word, written, command, error);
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
// it. Among several letters in one word, getopt_long stays at that word until it has read the last.
static char **word_just_read(char **argv, int index_before) {
  const char *previous = argv[optind - 1];
  bool has_separate_value = optarg == previous;
  if (has_separate_value) return &argv[optind - 2];
  bool has_moved_past_option = optind > index_before && previous[0] == '-' && previous[1];
  return &argv[has_moved_past_option ? optind - 1 : optind];
}

// The option that a word such as --no-kernels leaves out of the project's file, or NULL.
static const struct option_row *negated_by(const char *word) {
  const struct option_row *row =
      text_starts_with(word, NEGATION) ? option_named(word + strlen(NEGATION)) : NULL;
  return row && option_keys[row - option_rows].type != KEY_NONE ? row : NULL;
}

// Deals with the option for which getopt_long has just returned `code`.
static bool read_option(struct options *options, struct reading *reading, int code, char **word,
                        struct error *error) {
  const struct option_row *row = row_of(code, word[0]);
  if (!row && negated_by(word[0])) {
    reading->is_negated[negated_by(word[0]) - option_rows] = true;
    return true;
  }
  if (!row) return refuse_unknown(code, word[0], word[1], reading->command, error);
  if (takes_option_for_file(row, word[0]))
    return error_set(error, "--%s needs a name, and %s is an option; for a file of that name write ./%s",
                     row->name, optarg, optarg);
  reading->is_given[row - option_rows] = true;
  if (option_suits(row, reading->command) || option_is_harmless(row, optarg, reading->command))
    return option_apply(options, row - option_rows, optarg, error);
  if (!reading->misplaced) reading->misplaced = row;
  return true;
}

// This reads on after a mistake, since even then the command must know its inputs and outputs. The error is
// that of the first mistake.
static bool read_options(struct options *options, struct reading *reading, int argc, char **argv,
                         struct error *error) {
  struct option long_options[OPTION_COUNT + 1] = {0};
  list_long_options(long_options);
  // The program's own options must stay its own, but the other commands' may come anywhere.
  const char *short_options = reading->command == COMMAND_RUN ? "+:o:h" : ":o:h";
  bool is_good = true;
  struct error later_error;
  opterr = 0; // we print the errors
  optind = 0; // getopt_long starts afresh, as a validation parses several command lines
  for (int index = 1;; index = optind) {
    int code = getopt_long(argc, argv, short_options, long_options, NULL);
    if (code == -1) break;
    struct error *its_error = is_good ? error : &later_error;
    if (!read_option(options, reading, code, word_just_read(argv, index), its_error)) is_good = false;
  }
  options->operands = argv + optind;
  options->has_separator = !strcmp(argv[optind - 1], "--");
  if (!is_good) return false;
  bool only_describes_itself = options->command != reading->command; // after --help or --version
  if (reading->misplaced && !only_describes_itself)
    return refuse_misplaced(reading->misplaced, reading->command, error);
  return true;
}

// Adds the options of the project's file that the command line has left open.
static bool read_config(struct options *options, const struct reading *reading, struct error *error) {
  bool is_decided[OPTION_COUNT];
  for (int id = 0; id < OPTION_COUNT; id++) {
    const char *name = option_rows[id].name;
    if (reading->is_given[id] && reading->is_negated[id])
      return error_set(error, "--%s and " NEGATION "%s contradict each other", name, name);
    is_decided[id] = reading->is_given[id] || reading->is_negated[id];
  }
  if (reading->is_negated[OPTION_KERNELS]) { // these imply --kernels
    is_decided[OPTION_KERNEL_FILTER] = true;
    is_decided[OPTION_KERNEL_EXCLUDE] = true;
    is_decided[OPTION_INSTRUMENT] = true;
  }
  if (options->no_config && options->config_name)
    return error_set(error, "--config and --no-config contradict each other");
  if (options->no_config || !option_suits(&option_rows[OPTION_CONFIG], options->command)) return true;

  bool is_read = options->config_name ? config_file_read(&options->config, options->config_name, error)
                                      : config_file_find(&options->config, error);
  return is_read && (!options->config.path || config_keys_apply(options, is_decided, error));
}

bool options_parse(struct options *options, int argc, char **argv, struct error *error) {
  *options = (struct options){.failing.severities = 1u << SEVERITY_ERROR};
  const char *first = argc > 1 ? argv[1] : "";
  if (!strcmp(first, "--complete")) {
    options->command = COMMAND_COMPLETE;
    options->operands = argv + 2;
    return true;
  }
  if (!strcmp(first, HELP_COMMAND)) {
    options->command = COMMAND_HELP;
    options->operands = argv + 2;
    options->help_topic = argv[2];
    return true;
  }
  if (command_named(first, &options->command)) {
    options->help_topic = first;
    argc--;
    argv++;
  }
  struct reading reading = {.command = options->command};
  if (!read_options(options, &reading, argc, argv, error)) return false;
  if (!check_operands(options, error) || !read_config(options, &reading, error)) return false;
  *LIST_ADD(options->wrappers) = NULL;
  if (options->run_options & RUN_KERNELS && !parse_assembler_limits(options, error)) return false;
  if (options->command == COMMAND_DOCTOR) {
    if (!options->timeout) options->timeout = DEFAULT_TIMEOUT;
    options->show_notes = true;
  }
  return true;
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
  config_file_free(&options->config);
  words_free(&options->owned);
}

#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/completion.h"
#include "cli/files.h"
#include "cli/help.h"
#include "cli/progress.h"
#include "cli/signals.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

FILE *text_report_stream(const struct options *options) {
  return options_count_standard_output(options) ? stderr : stdout;
}

int complain(const struct error *error) {
  // A reader that has seen enough, as in `gputally report kept | head`, needs no message.
  if (signals_pipe_is_broken() && strstr(error->message, strerror(EPIPE))) return EXIT_TROUBLE;
  progress_end();
  char *safe = text_escaped(error->message, true);
  fprintf(stderr, "gputally: error: %s\n", safe);
  LOG("error: %s", safe);
  free(safe);
  return EXIT_TROUBLE;
}

void complain_and_go_on(const struct error *error, bool *has_trouble) {
  complain(error);
  *has_trouble = true;
}

// Without --debuginfod, libdw must not see DEBUGINFOD_URLS while a baseline's recording is read. The program
// is still to get the variable, so it is put back afterwards.
static json_t *read_baseline(const struct request *request, struct error *error) {
  char *servers = NULL;
  if (!request->options->debuginfod) servers = text_copy(getenv("DEBUGINFOD_URLS"));
  if (servers) setenv("DEBUGINFOD_URLS", "", true);
  json_t *baseline = read_for_comparison(request, request->options->baseline, error);
  if (servers) setenv("DEBUGINFOD_URLS", servers, true);
  free(servers);
  return baseline;
}

static int describe_self(const struct options *options) {
  struct error error;
  if (options->command == COMMAND_HELP && !help_write(stdout, options->help_topic, &error))
    return complain(&error);
  if (options->command == COMMAND_VERSION) puts("gputally " GPUTALLY_VERSION);
  if (options->command == COMMAND_COMPLETE) completion_write(stdout, options->operands);
  if (!files_flush(stdout, &error)) return complain(&error);
  return 0;
}

// Reads the files that the options name, and makes sure that the outputs can be written.
static bool prepare(struct request *request, struct error *error) {
  const struct options *options = request->options;
  LIST_EACH (path, options->suppressions)
    if (!suppressions_read(&request->suppressions, *path, error)) return false;
  if (!outputs_check(&request->outputs, error)) return false;
  if (options->command != COMMAND_RUN && !options->debuginfod) unsetenv("DEBUGINFOD_URLS");
  if (!options->baseline) return true;
  request->baseline = read_baseline(request, error);
  return request->baseline != NULL;
}

// NULL for --help, --version and --complete.
static int (*const commands[COMMAND_COUNT])(struct request *) = {
    [COMMAND_RUN] = command_run,        [COMMAND_REPORT] = command_report,
    [COMMAND_DIFF] = command_diff,      [COMMAND_DOCTOR] = command_doctor,
    [COMMAND_FLAGS] = command_flags,    [COMMAND_VALIDATE] = command_validate,
    [COMMAND_EXPLAIN] = command_explain};

static int dispatch(struct request *request) {
  const struct options *options = request->options;
  if (!commands[options->command]) return describe_self(options);
  struct error error;
  if (!prepare(request, &error)) return complain(&error);
  return commands[options->command](request);
}

// Earlier summaries must not pass for those of a validation that never started.
static int refuse_usage(const struct options *options, const struct error *error) {
  complain(error);
  if (options->command == COMMAND_VALIDATE) validate_withdraw_summaries(options);
  return EXIT_TROUBLE;
}

// Without its operands, `gputally report --json old.json` was more likely meant to read that file.
static bool was_meant_to_write(const struct options *options) {
  bool needs_operands = options->command == COMMAND_REPORT || options->command == COMMAND_DIFF;
  return commands[options->command] && (options->operands[0] || !needs_operands);
}

int main(int argc, char **argv) {
  files_fill_closed_streams();
  struct options options;
  struct request request = {.options = &options, .outputs.options = &options};
  struct error error;
  bool is_understood = options_parse(&options, argc, argv, &error);
  if (was_meant_to_write(&options)) outputs_clear(&request.outputs);
  // A run and a validation start other programs, and see to signals themselves.
  bool only_reports = options.command != COMMAND_RUN && options.command != COMMAND_VALIDATE;
  if (only_reports) signals_defer_write_failures();
  int status = is_understood ? dispatch(&request) : refuse_usage(&options, &error);
  json_decref(request.baseline);
  suppressions_free(&request.suppressions);
  options_free(&options);
  if (only_reports && signals_pipe_is_broken()) signals_die_by(SIGPIPE);
  return status;
}

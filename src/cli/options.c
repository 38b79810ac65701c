#include "cli/options.h"

#include "cli/option_values.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

const char options_usage[] =
    "usage: gputally [run] [OPTIONS] [--] PROGRAM [ARG...]   run a program, then report\n"
    "       gputally report [OPTIONS] RECORDING...           report again from recordings\n"
    "       gputally diff [OPTIONS] OLD NEW                  compare two recordings or JSON reports\n"
    "       gputally doctor [OPTIONS] [FILE|-]...            say why a GPU program will not start: examine\n"
    "                                                        this machine, programs, libraries or a "
    "cufile.log\n"
    "       gputally validate --output DIR FILE              write a pull request's validation summary\n"
    "\n"
    "Running\n"
    "  -o, --output DIR         keep the recording in DIR\n"
    "  --max-size SIZE          past this, a process's recording holds only a summary; 256M by default\n"
    "  --step GLOB              NVTX ranges of this name mark steps, by which growth is measured\n"
    "  --scope GLOB             NVTX ranges of this name must give back what they take\n"
    "  --pool ALLOC,FREE        follow the blocks of the pool that exports these functions\n"
    "  --kernels                check accesses, initialisation and barriers inside kernels\n"
    "  --kernel-filter GLOB     the same, but only in the kernels of this name\n"
    "  --profile                time calls, kernels and copies, and point out waste\n"
    "  --api-errors driver|all  with all, also catch CUDA runtime errors that never reach the driver\n"
    "  --pretend-device         with no GPU, tell OpenACC and OpenMP programs that there is one\n"
    "  --repair                 unmap stale mappings, so that the program gets past them\n"
    "  --driver VERSION         act as if the driver were that of an older CUDA, such as 11.4\n"
    "  --hide-symbol GLOB       hide these functions of the driver, NVML or cuFile from look-ups\n"
    "\n"
    "Examining\n"
    "  --driver VERSION         compare programs and packages with that driver, not this machine's\n"
    "  --storage PATH           say whether cuFile can read PATH straight into the GPU\n"
    "  --timeout SECONDS        how long the driver may take to start; 30 by default\n"
    "\n"
    "Validating\n"
    "  --init [FILE]            write a validation file to start from; validation.yaml by default\n"
    "  --dry-run                show what would run\n"
    "  --jobs N                 run so many cells at once; one for each GPU by default\n"
    "  --fresh                  start again, where an interrupted validation would be resumed\n"
    "\n"
    "Reporting\n"
    "  --json FILE              also write the report as JSON; - is standard output\n"
    "  --sarif, --junit, --markdown FILE   the same for code scanning, CI dashboards and pull requests\n"
    "  --html FILE              the same for a browser, with memory over time and flame graphs\n"
    "  --trace FILE             also write a timeline for Perfetto\n"
    "  --baseline FILE          fail only for what is new or worse than in this JSON report or recording\n"
    "  --quiet                  write no text report\n"
    "  --show-notes             list notes too, such as what libraries keep for themselves\n"
    "  --wrapper GLOB           blame the callers of the functions of this name\n"
    "  --suppressions FILE      hide the findings that FILE's rules match\n"
    "  --gen-suppressions FILE  add a rule to FILE for each error and warning\n"
    "  --debuginfod             fetch missing debug information from DEBUGINFOD_URLS\n"
    "\n"
    "Exit status\n"
    "  --fail-on WHAT,...       error (the default), warning, never, or kinds of finding\n"
    "  --allow-unchecked        exit 0 although no GPU or offload activity was seen\n"
    "\n"
    "  the program's own if it failed, 23 for findings, 24 if nothing was checked,\n"
    "  125 if gputally could not do its job, 126 or 127 if the program could not be run\n"
    "\n"
    "  -h, --help   --version\n";

enum { DEFAULT_TIMEOUT = 30 };

enum {
  OPTION_API_ERRORS = 256,
  OPTION_KERNELS,
  OPTION_KERNEL_FILTER,
  OPTION_PRETEND_DEVICE,
  OPTION_REPAIR,
  OPTION_DRIVER,
  OPTION_HIDE_SYMBOL,
  OPTION_STEP,
  OPTION_SCOPE,
  OPTION_POOL,
  OPTION_MAX_SIZE,
  OPTION_STORAGE,
  OPTION_TIMEOUT,
  OPTION_JSON,
  OPTION_QUIET,
  OPTION_HTML,
  OPTION_TRACE,
  OPTION_PROFILE,
  OPTION_BASELINE,
  OPTION_SARIF,
  OPTION_JUNIT,
  OPTION_MARKDOWN,
  OPTION_SHOW_NOTES,
  OPTION_WRAPPER,
  OPTION_SUPPRESSIONS,
  OPTION_GEN_SUPPRESSIONS,
  OPTION_DEBUGINFOD,
  OPTION_FAIL_ON,
  OPTION_ALLOW_UNCHECKED,
  OPTION_INIT,
  OPTION_DRY_RUN,
  OPTION_JOBS,
  OPTION_FRESH,
  OPTION_VERSION,
};

static const struct option long_options[] = {
    {"output", required_argument, NULL, 'o'},
    {"api-errors", required_argument, NULL, OPTION_API_ERRORS},
    {"kernels", no_argument, NULL, OPTION_KERNELS},
    {"kernel-filter", required_argument, NULL, OPTION_KERNEL_FILTER},
    {"pretend-device", no_argument, NULL, OPTION_PRETEND_DEVICE},
    {"repair", no_argument, NULL, OPTION_REPAIR},
    {"driver", required_argument, NULL, OPTION_DRIVER},
    {"hide-symbol", required_argument, NULL, OPTION_HIDE_SYMBOL},
    {"step", required_argument, NULL, OPTION_STEP},
    {"scope", required_argument, NULL, OPTION_SCOPE},
    {"pool", required_argument, NULL, OPTION_POOL},
    {"max-size", required_argument, NULL, OPTION_MAX_SIZE},
    {"storage", required_argument, NULL, OPTION_STORAGE},
    {"timeout", required_argument, NULL, OPTION_TIMEOUT},
    {"json", required_argument, NULL, OPTION_JSON},
    {"quiet", no_argument, NULL, OPTION_QUIET},
    {"html", required_argument, NULL, OPTION_HTML},
    {"trace", required_argument, NULL, OPTION_TRACE},
    {"profile", no_argument, NULL, OPTION_PROFILE},
    {"baseline", required_argument, NULL, OPTION_BASELINE},
    {"sarif", required_argument, NULL, OPTION_SARIF},
    {"junit", required_argument, NULL, OPTION_JUNIT},
    {"markdown", required_argument, NULL, OPTION_MARKDOWN},
    {"show-notes", no_argument, NULL, OPTION_SHOW_NOTES},
    {"wrapper", required_argument, NULL, OPTION_WRAPPER},
    {"suppressions", required_argument, NULL, OPTION_SUPPRESSIONS},
    {"gen-suppressions", required_argument, NULL, OPTION_GEN_SUPPRESSIONS},
    {"debuginfod", no_argument, NULL, OPTION_DEBUGINFOD},
    {"fail-on", required_argument, NULL, OPTION_FAIL_ON},
    {"allow-unchecked", no_argument, NULL, OPTION_ALLOW_UNCHECKED},
    {"init", no_argument, NULL, OPTION_INIT},
    {"dry-run", no_argument, NULL, OPTION_DRY_RUN},
    {"jobs", required_argument, NULL, OPTION_JOBS},
    {"fresh", no_argument, NULL, OPTION_FRESH},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, OPTION_VERSION},
    {0},
};

static bool apply(struct options *options, int option, const char *written, struct error *error) {
  switch (option) {
  case 'o': options->output = optarg; break;
  case 'h': options->command = COMMAND_HELP; break;
  case OPTION_VERSION: options->command = COMMAND_VERSION; break;
  case OPTION_API_ERRORS: return parse_api_errors(options, optarg, error);
  case OPTION_KERNELS: options->run_options |= RUN_KERNELS; break;
  case OPTION_KERNEL_FILTER: return parse_kernel_filter(options, optarg, error);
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
  case OPTION_SHOW_NOTES: options->show_notes = true; break;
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
  case ':': return error_set(error, "%s needs a value", written);
  default: return error_set(error, "unknown option %s; gputally --help lists them", written);
  }
  return true;
}

// An abbreviation that works today would become ambiguous when an option is added.
static bool is_abbreviated(const char *written, int index) {
  return index >= 0 && !strncmp(written, "--", 2) &&
         strcspn(written + 2, "=") != strlen(long_options[index].name);
}

// The name of an option that was given and that only a run takes, or NULL.
static const char *run_option(const struct options *options) {
  return options->output                             ? "--output"
         : options->size_limit                       ? "--max-size"
         : options->hidden_symbols                   ? "--hide-symbol"
         : options->steps || options->scopes         ? "--step, --scope"
         : options->pool_functions.count             ? "--pool"
         : options->run_options & RUN_KERNELS        ? "--kernels"
         : options->run_options & RUN_ALL_API_ERRORS ? "--api-errors"
         : options->run_options                      ? "--pretend-device, --repair"
                                                     : NULL;
}

static bool check_diff(const struct options *options, struct error *error) {
  for (enum output_file file = 0; file < FILE_COUNT; file++)
    if (options->files[file] && file != FILE_JSON && file != FILE_MARKDOWN)
      return error_set(
          error, "diff writes --json and --markdown; for the others: gputally report --baseline OLD NEW");
  char *const *operands = options->operands;
  return (operands[0] && operands[1] && !operands[2]) ||
         error_set(error, "diff takes two recordings or JSON reports: the old, then the new");
}

static bool check_validate(const struct options *options, struct error *error) {
  char *const *operands = options->operands;
  if (operands[0] && operands[1])
    return error_set(error, "validate takes one file, not also %s", operands[1]);
  if (options->init) return true;
  if (!operands[0])
    return error_set(error, "no validation file; gputally validate --init writes one to start from");
  return (options->output && *options->output) || options->dry_run ||
         error_set(error, "validate needs a folder for its results: --output DIR");
}

// A validation takes its settings from its file.
static bool suits_command(const struct options *options, int option, const char *written,
                          struct error *error) {
  bool is_its_own = option >= OPTION_INIT && option <= OPTION_FRESH;
  if (options->command != COMMAND_VALIDATE)
    return !is_its_own || error_set(error, "%s applies to gputally validate only", written);
  return is_its_own || option < OPTION_API_ERRORS || option == OPTION_QUIET ||
         option == OPTION_ALLOW_UNCHECKED || option == OPTION_VERSION ||
         error_set(error, "%s does not apply to validate, whose file says what to run and check", written);
}

static bool check_operands(const struct options *options, struct error *error) {
  const char *of_a_run = run_option(options);
  for (enum output_file file = 0; file < FILE_COUNT; file++)
    for (enum output_file earlier = 0; options->files[file] && earlier < file; earlier++)
      if (options->files[earlier] && !strcmp(options->files[earlier], options->files[file]) &&
          strcmp(options->files[file], "/dev/null") != 0)
        return error_set(error, "two reports cannot both be written to %s", options->files[file]);
  if (options->command == COMMAND_RUN && !options->operands[0])
    return error_set(error, "no program to run; try: gputally ./app, or gputally --help");
  if (options->command >= COMMAND_HELP) return true;
  if (options->command == COMMAND_VALIDATE) return check_validate(options, error);
  bool is_report = options->command == COMMAND_REPORT, is_doctor = options->command == COMMAND_DOCTOR;
  const char *name = is_report ? "a report" : is_doctor ? "doctor" : "diff";
  if (!is_doctor && (options->storage.count || options->timeout))
    return error_set(error, "--storage and --timeout apply to gputally doctor only");
  if (options->command == COMMAND_RUN) return true;
  if (of_a_run) return error_set(error, "%s and its like apply to a run, not to %s", of_a_run, name);
  if (!is_report && (options->profile || options->baseline || options->files[FILE_TRACE]))
    return error_set(error, "--profile, --trace and --baseline apply to a run or a report, not to %s", name);
  if (is_doctor) return true;
  if (options->driver) return error_set(error, "--driver applies to a run or to doctor, not to %s", name);
  if (!is_report) return check_diff(options, error);
  return options->operands[0] ||
         error_set(error, "no recording to report on; name the folder that was given to --output");
}

bool options_parse(struct options *options, int argc, char **argv, struct error *error) {
  *options = (struct options){.failing.severities = 1u << SEVERITY_ERROR};
  const char *first = argc > 1 ? argv[1] : "";
  if (!strcmp(first, "validate")) options->command = COMMAND_VALIDATE;
  if (!strcmp(first, "report")) options->command = COMMAND_REPORT;
  if (!strcmp(first, "diff")) options->command = COMMAND_DIFF;
  if (!strcmp(first, "doctor")) options->command = COMMAND_DOCTOR;
  if (options->command != COMMAND_RUN || !strcmp(first, "run")) argc--, argv++;
  // The program's own options must stay its own, but the other commands' may come anywhere.
  const char *short_options = options->command == COMMAND_RUN ? "+:o:h" : ":o:h";
  opterr = optind = 0;
  for (int option, index = -1; (option = getopt_long(argc, argv, short_options, long_options, &index)) != -1;
       index = -1) {
    const char *written = argv[optind - (optarg == argv[optind - 1] ? 2 : 1)];
    char letter[] = {'-', (char)optopt, '\0'};
    if (option == '?' && optopt > 0 && optopt < OPTION_API_ERRORS) written = letter;
    if (is_abbreviated(written, index)) option = '?';
    if (!suits_command(options, option, written, error) || !apply(options, option, written, error))
      return false;
  }
  *LIST_ADD(options->wrappers) = NULL;
  options->operands = argv + optind;
  if (options->command == COMMAND_DOCTOR && !options->timeout) options->timeout = DEFAULT_TIMEOUT;
  options->show_notes |= options->command == COMMAND_DOCTOR;
  return check_operands(options, error);
}

size_t options_count_standard_output(const struct options *options) {
  size_t count = 0;
  for (enum output_file file = 0; file < FILE_COUNT; file++)
    count += options->files[file] && !strcmp(options->files[file], "-");
  return count;
}

void options_free(struct options *options) {
  free(options->steps);
  free(options->scopes);
  free(options->pool_functions.items);
  free(options->suppressions.items);
  free(options->kernel_filter);
  free(options->hidden_symbols);
  free(options->storage.items);
  free(options->wrappers.items);
}

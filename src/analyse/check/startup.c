// missing-symbol, driver-mismatch and setup in a run: which troubles in starting mattered, and how much.
#include "format/startup.h"
#include "analyse/causes/causes.h"
#include "analyse/check/checks.h"
#include "analyse/system/releases.h"
#include "base/text.h"
#include "runtimes/cuda/cuda_symbols.h"
#include "runtimes/statuses.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

// Returns the innermost library on the stack that is worth naming, other than `inner`. If `test` is not NULL,
// the library must pass it too.
static const struct library *library_on(const struct startup *startup, const struct stack *stack,
                                        const struct library *inner, bool (*test)(const struct library *)) {
  for (size_t i = 0; i < stack->depth; i++) {
    const struct module *module = stack->addresses[i]->module;
    if (!owner_is_more_than_plumbing(module)) continue;
    const struct library *library = startup_library(startup, module);
    if (library && library != inner && (!test || test(library))) return library;
  }
  return NULL;
}

// MPI and the offload runtimes try the GPU whether or not the program wants it.
static bool only_tries(const struct site *site) { return site->keeper && owner_only_tries_gpu(site->keeper); }

// Gathers what is known of a trouble in starting: how much it mattered, and which files were involved.
static struct circumstances circumstances_of(const struct findings *findings,
                                             const struct process_history *process,
                                             const struct startup_problem *problem) {
  const struct startup *startup = &process->startup;
  const struct stack *stack = problem->fact->key.stack;
  // It is taken to be fatal if the process failed, and did no more work with the GPU after it.
  bool was_fatal = history_failed(process) && startup->last_work <= problem->at;
  bool is_error = was_fatal && !only_tries(sites_of(&findings->sites, stack));
  struct circumstances at = {.severity = is_error ? SEVERITY_ERROR : SEVERITY_WARNING,
                             .outcome = was_fatal ? OUTCOME_FAILED : OUTCOME_CARRIED_ON,
                             .driver = startup_driver(startup, problem->driver),
                             .asker = startup_library(startup, problem->asker)};
  at.caller = library_on(startup, stack, at.asker, NULL);
  // The user's own program is not worth naming as the caller.
  if (at.caller && !at.caller->package && !strstr(text_file_name(at.caller->path), ".so")) at.caller = NULL;
  return at;
}

static bool lacks(const struct library *library, const char *symbol) {
  struct words missing = {0};
  if (library) words_split(&missing, library->missing, " ");
  bool is_missing = words_has(&missing, symbol);
  words_free(&missing);
  return is_missing;
}

// Makes the finding with `cause`, but as a warning if a script or a framework made the call. Those ask what
// there is and then choose, so that they failed later does not prove that this was why.
static struct finding *with_doubt(struct findings *findings, const struct startup_problem *problem,
                                  struct circumstances *at,
                                  struct finding *(*cause)(struct findings *, const struct circumstances *,
                                                           const struct startup_problem *)) {
  const struct site *site = sites_of(&findings->sites, problem->fact->key.stack);
  bool is_doubtful = at->severity == SEVERITY_ERROR && (site->keeper || site->in_python);
  if (is_doubtful) at->severity = SEVERITY_WARNING;
  struct finding *finding = cause(findings, at, problem);
  if (finding->advice.inference) return finding;
  if (is_doubtful)
    finding->advice.inference =
        text_copy("this is why it failed, unless it can do without; its own message will tell");
  else if (problem->symbol)
    finding->advice.inference =
        text_copy("this is why it failed, as it did nothing with the GPU after this look-up");
  return finding;
}

static struct finding *no_symbol(struct findings *findings, const struct circumstances *at,
                                 const struct startup_problem *problem) {
  return cause_missing_symbol(findings, at, problem->symbol, problem->is_hidden);
}

static struct finding *no_start(struct findings *findings, const struct circumstances *at,
                                const struct startup_problem *problem) {
  if (problem->status) return cause_failed_start(findings, at, problem->status);
  return cause_no_driver(findings, at);
}

static struct finding *judge_last_symbol(struct findings *findings, struct circumstances *at,
                                         const struct startup_problem *problem) {
  // The CUDA runtime asks for every function it knows, and does without those that are too new.
  bool is_routine = sites_of(&findings->sites, problem->fact->key.stack)->through_cudart;
  if (is_routine || at->severity != SEVERITY_ERROR || !lacks(at->asker, problem->symbol)) return NULL;
  if (!owner_is_more_than_plumbing(problem->asker)) at->asker = NULL; // such as ctypes
  return with_doubt(findings, problem, at, no_symbol);
}

// cuInit failed. That there is no GPU is only a note if the program carried on, as many test for one.
static struct finding *judge_init(struct findings *findings, struct circumstances *at,
                                  const struct startup *startup, const struct startup_problem *problem) {
  bool finds_no_gpu = status_of("CUDA", problem->status).class == STATUS_HARMLESS;
  if (finds_no_gpu && at->severity != SEVERITY_ERROR) at->severity = SEVERITY_NOTE;
  struct finding *finding =
      finds_no_gpu ? with_doubt(findings, problem, at, no_start) : no_start(findings, at, problem);
  LIST_EACH (other, startup->drivers)
    if (&other->driver != at->driver && other->driver.path)
      advice_detail(&finding->advice, "another copy is loaded too: %s", other->driver.path);
  return finding;
}

// Returns the one note that cuFile works, but without its direct path.
static struct finding *note_fallback(struct findings *findings) {
  struct finding *finding =
      findings_add_cause(findings, KIND_SETUP, SEVERITY_NOTE, text_copy("cuFile falls back"));
  if (finding->message) return finding;
  finding->message =
      text_copy("cuFile is in compatibility mode: it reads and writes through host memory, with the "
                "same results but more slowly");
  advice_remedy(&finding->advice, text_copy("gputally doctor --storage DATA_FOLDER"),
                "nothing, unless reading files limits your speed; then see what the direct path lacks");
  return finding;
}

static bool has_problem(const struct startup *startup, enum problem_kind kind) {
  LIST_EACH (problem, startup->problems)
    if (problem->kind == kind) return true;
  return false;
}

// Two copies are not reported if the driver failed to start, because that finding names both.
static struct finding *judge_two_drivers(struct findings *findings, struct circumstances *at,
                                         const struct process_history *process) {
  const struct driver *second = at->driver;
  at->driver = startup_driver(&process->startup, NULL);
  at->severity = history_failed(process) ? SEVERITY_ERROR : SEVERITY_WARNING;
  bool differ = second && second->path && at->driver->path && strcmp(second->path, at->driver->path) != 0;
  if (!differ || has_problem(&process->startup, PROBLEM_INIT)) return NULL;
  return cause_two_drivers(findings, at, second);
}

// Whether the asker has a CUDA runtime of a later major release than the driver supports.
static bool has_newer_runtime(const struct circumstances *at) {
  return at->asker && at->driver && at->driver->release && at->asker->runtime > at->driver->release;
}

// Returns the finding for something that got in the way of starting, or NULL if it turned out not to matter.
static struct finding *judge(struct findings *findings, const struct process_history *process,
                             const struct startup_problem *problem) {
  const struct startup *startup = &process->startup;
  struct circumstances at = circumstances_of(findings, process, problem);
  switch (problem->kind) {
  case PROBLEM_SYMBOL: return cause_missing_symbol(findings, &at, problem->symbol, problem->is_hidden);
  case PROBLEM_LAST_SYMBOL:
    if (findings_fatal(findings, process)) return NULL;
    return judge_last_symbol(findings, &at, problem);
  case PROBLEM_INIT: return judge_init(findings, &at, startup, problem);
  case PROBLEM_NEVER_INIT:
    if (!has_newer_runtime(&at)) return NULL;
    return cause_new_runtime(findings, &at, at.asker->runtime);
  case PROBLEM_NO_DRIVER:
    if (at.severity != SEVERITY_ERROR || !at.driver || at.driver->path) return NULL;
    return with_doubt(findings, problem, &at, no_start);
  case PROBLEM_TWO_DRIVERS: return judge_two_drivers(findings, &at, process);
  default: return note_fallback(findings);
  }
}

static bool was_called(const struct history *history, const char *name) {
  LIST_EACH (call, history->calls)
    if (!strcmp((*call)->name, name)) return true;
  return false;
}

// Reports a function that --driver or --hide-symbol should have hidden, but that the library links to. The
// loader has bound it already, so the run does not show what would happen without it.
static void add_linked(struct findings *findings, const struct startup *startup,
                       const struct surveyed_library *surveyed) {
  struct words missing = {0};
  words_split(&missing, surveyed->library.missing, " ");
  const char *called = NULL;
  LIST_EACH (name, missing)
    if (!called && was_called(findings->history, *name)) called = *name;
  bool binds_now = surveyed->flags & LIBRARY_BINDS_NOW;
  struct circumstances at = {.severity = called || binds_now ? SEVERITY_ERROR : SEVERITY_WARNING,
                             .driver = startup_driver(startup, NULL),
                             .asker = &surveyed->library};
  if (missing.count) {
    const char *name = called ? called : missing.items[0];
    bool is_too_new = startup->pretended && cuda_symbol_provider(name) != PROVIDER_CUFILE &&
                      cuda_symbol_release(name) > startup->pretended;
    struct finding *finding = cause_missing_symbol(findings, &at, name, !is_too_new);
    if (!finding->advice.file) finding->advice.file = text_copy(surveyed->library.path);
    advice_detail(
        &finding->advice,
        "it is linked to that function, so this run still had it; without it, the loader ends the program %s",
        binds_now ? "at its start" : "at the first call");
  }
  words_free(&missing);
}

static bool was_asked_for(const struct history *history, const char *glob) {
  LIST_EACH (lookup, history->lookups)
    if (!fnmatch(glob, lookup->symbol, 0)) return true;
  return false;
}

// Lists what --driver and --hide-symbol were asked to simulate and could not.
static void add_simulation_gaps(struct findings *findings, const struct startup *startup) {
  struct phrase wanted = release_name(startup->pretended);
  if (startup->release && startup->release < startup->pretended)
    findings_add_shortfall(findings, SHORTFALL_CHECK, text_format("a driver for CUDA %s", wanted.text),
                           text_format("the one here is for CUDA %s, and --driver cannot make it newer",
                                       release_name(startup->release).text));
  else if (startup->pretended)
    findings_add_unchecked(findings,
                           text_format("what else a driver for CUDA %s does differently", wanted.text),
                           text_copy("--driver changes only its functions and its version; gputally doctor "
                                     "PROGRAM says which driver its PTX needs"));
  struct words globs = {0};
  words_split(&globs, startup->hidden, "\n");
  LIST_EACH (glob, globs)
    if (**glob && !was_asked_for(findings->history, *glob))
      findings_add_shortfall(findings, SHORTFALL_CHECK, text_format("--hide-symbol %s", *glob),
                             text_copy("nothing looked up a function of that name"));
  words_free(&globs);
}

void check_startup(struct findings *findings, const struct process_history *process) {
  const struct startup *startup = &process->startup;
  LIST_EACH (problem, startup->problems) {
    struct finding *finding = judge(findings, process, problem);
    if (finding) findings_attach(findings, finding, problem->fact);
    if (finding && finding->severity == SEVERITY_ERROR && history_failed(process))
      findings_set_fatal(findings, process, finding);
  }
  LIST_EACH (surveyed, startup->libraries)
    if (surveyed->flags & LIBRARY_LINKS_MISSING) add_linked(findings, startup, surveyed);
  add_simulation_gaps(findings, startup);
}

static bool has_kernels(const struct library *library) { return library->gpu_code; }

struct finding *check_unfit_code(struct findings *findings, const struct process_history *process,
                                 const struct fact *fact, bool was_fatal) {
  const struct startup *startup = &process->startup;
  // Code that does not come through the CUDA runtime was made or read as the program ran.
  bool is_built_in = sites_of(&findings->sites, fact->key.stack)->through_cudart;
  struct circumstances at = {.severity = SEVERITY_ERROR,
                             .outcome = was_fatal ? OUTCOME_FAILED : OUTCOME_CARRIED_ON,
                             .driver = startup_driver(startup, NULL),
                             .architecture = (unsigned)fact->details.failure.architecture};
  if (is_built_in) at.asker = library_on(startup, fact->key.stack, NULL, has_kernels);
  const char *model = at.driver && at.driver->gpus ? at.driver->gpus : "this GPU";
  char *gpu = text_copy(model);
  if (at.architecture) text_append(&gpu, " (sm_%u)", at.architecture);
  at.gpu = gpu;
  bool is_ptx = fact->key.result == status_named("CUDA_ERROR_UNSUPPORTED_PTX_VERSION");
  struct finding *finding = is_ptx ? cause_new_ptx(findings, &at) : cause_no_kernel_image(findings, &at);
  findings_attach(findings, finding, fact);
  free(gpu);
  return finding;
}

#include "analyse/collect/survey.h"

#include "analyse/collect/preload.h"
#include "analyse/symbols/owners.h"
#include "analyse/system/driver.h"
#include "analyse/system/library.h"
#include "base/text.h"
#include "format/spool.h"
#include "format/startup.h"
#include "runtimes/cuda/cuda_symbols.h"
#include "runtimes/statuses.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_CALLERS = 4 };

struct survey {
  struct feed *feed;
  const struct startup *startup;
  struct words hidden;
};

// LD_PRELOAD cannot hold a path with a space, so gputally then puts the recorder's folder on the search path.
// This gives the path as the user had it, or NULL for an empty one.
static char *without_recorder_folder(const char *library_path) {
  struct words all = {0};
  struct words others = {0};
  words_split(&all, library_path, ":");
  LIST_EACH (folder, all) {
    char *recorder = text_format("%s/" RECORDER_FILE_NAME, *folder);
    if (!strchr(*folder, ' ') || access(recorder, F_OK)) words_add(&others, text_copy(*folder));
    free(recorder);
  }
  char *joined = others.count ? words_joined(&others, ":") : NULL;
  words_free(&all);
  words_free(&others);
  return joined;
}

// ---- The driver

// Asks the loader again what it would pick for the program, with a library of this name added.
static void resolve_again(const struct startup *startup, struct search_paths paths, const char *name,
                          struct choices *choices) {
  if (!startup->modules.count) return;
  struct binary *program = binary_open(startup->modules.items[0]->path, &(struct error){0});
  if (program) loader_resolve(program, paths, name, choices, &(struct error){0});
  binary_close(program);
}

// The first of the loader's choices that is this file, which shows why it was loaded; or NULL.
static const struct choice *choice_of_file(const struct choices *choices, const char *path) {
  LIST_EACH (choice, choices->all)
    if (choice->path && same_file(choice->path, path)) return choice;
  return NULL;
}

// `module` is NULL if the process loaded no driver.
static void record_driver(struct survey *survey, const struct module *module, const struct driver *driver) {
  const struct startup *startup = survey->startup;
  struct driver_description described = {.release = driver->release,
                                         .gpu_count = driver->gpu_count,
                                         .flags = driver->flags,
                                         .module_path = module ? module->path : NULL,
                                         .path = driver->path,
                                         .reason = driver->reason,
                                         .change = driver->change,
                                         .version = driver->version,
                                         .module_version = driver->module_version,
                                         .device_trouble = driver->device_trouble,
                                         .gpus = driver->gpus};
  // The release that the program was told counts for more than the file's own.
  if (startup->release) described.release = startup->release;
  if (startup->pretended && (!startup->release || startup->release == startup->pretended)) {
    described.release = startup->pretended;
    described.flags |= DRIVER_PRETENDED;
  }
  feed_describe(survey->feed, DESCRIPTION(&described));
}

// Describes the driver that the process had. With no `module`, that is the one that it would have got.
static void survey_driver(struct survey *survey, const struct module *module) {
  char *preload = preload_without_recorder(survey->startup->preload);
  char *library_path = without_recorder_folder(survey->startup->library_path);
  struct search_paths paths = {library_path, preload};
  const char *name = module ? text_file_name(module->path) : "libcuda.so.1";
  struct choices choices = {0};
  resolve_again(survey->startup, paths, name, &choices);

  const struct choice *choice =
      module ? choice_of_file(&choices, module->path) : choices_find(&choices, name);
  struct choice by_path; // if the loader would not pick it, the program gave dlopen its path
  if (module && !choice) {
    by_path = (struct choice){(char *)module->path, (char *)module->path, CHOSEN_BY_NAME, NULL};
    choice = &by_path;
  }
  struct driver driver;
  driver_describe(&driver, choice, paths, NULL);
  record_driver(survey, module, &driver);
  driver_free(&driver);
  choices_free(&choices);
  free(library_path);
  free(preload);
}

// ---- The libraries that use it

// Whether --hide-symbol or --driver keeps the function from the program.
static bool is_taken_away(const struct survey *survey, const char *name) {
  LIST_EACH (glob, survey->hidden)
    if (!fnmatch(*glob, name, 0)) return true;
  return survey->startup->pretended && cuda_symbol_provider(name) != PROVIDER_CUFILE &&
         cuda_symbol_release(name) > survey->startup->pretended;
}

// Adds the functions that the asker looks up along with `symbol`, and will not get. Nothing is missing from a
// provider that is not loaded: the asker only looked to see whether it is.
static void add_missing(const struct survey *survey, const struct binary *asker, const char *symbol,
                        struct words *missing) {
  static const char *const providers[] = {[PROVIDER_NONE] = "/",
                                          [PROVIDER_DRIVER] = "libcuda.so",
                                          [PROVIDER_NVML] = "libnvidia-ml.so",
                                          [PROVIDER_CUFILE] = "libcufile.so"};
  struct binary *provider = NULL;
  LIST_EACH (module, survey->startup->modules)
    if (!provider &&
        text_starts_with(text_file_name((*module)->path), providers[cuda_symbol_provider(symbol)]))
      provider = binary_open((*module)->path, &(struct error){0});
  struct words wanted = {0};
  words_add(&wanted, text_copy(symbol));
  if (asker) library_lookups(asker, symbol, &wanted);
  LIST_EACH (name, wanted)
    if (provider && (is_taken_away(survey, *name) || !binary_exports(provider, *name, NULL)))
      words_add(missing, text_copy(*name));
  words_free(&wanted);
  binary_close(provider);
}

static void record_library(struct survey *survey, const struct module *module, const struct binary *binary,
                           const struct words *missing, unsigned flags) {
  struct library library;
  library_describe(&library, module->path, binary);
  library.missing = words_joined(missing, " ");
  struct library_description described = {.runtime = library.runtime,
                                          .ptx_release = library.ptx_release,
                                          .flags = flags,
                                          .path = library.path,
                                          .version = library.version,
                                          .package = library.package,
                                          .package_version = library.package_version,
                                          .manager = library.manager,
                                          .gpu_code = library.gpu_code,
                                          .missing = library.missing};
  feed_describe(survey->feed, DESCRIPTION(&described));
  library_free(&library);
}

static void survey_library(struct survey *survey, const struct module *module,
                           bool only_if_it_links_missing) {
  if (!module || !*module->path || startup_library(survey->startup, module)) return;
  struct binary *binary = binary_open(module->path, &(struct error){0});
  struct words missing = {0};
  unsigned flags = 0;
  if (binary) {
    LIST_EACH (import, binary->imports)
      if (is_taken_away(survey, import->name)) words_add(&missing, text_copy(import->name));
    if (missing.count) flags |= LIBRARY_LINKS_MISSING;
    if (missing.count && binary->binds_now) flags |= LIBRARY_BINDS_NOW;
  }
  if (flags || !only_if_it_links_missing) {
    LIST_EACH (problem, survey->startup->problems)
      if (problem->symbol && problem->asker == module && !words_has(&missing, problem->symbol))
        add_missing(survey, binary, problem->symbol, &missing);
    record_library(survey, module, binary, &missing, flags);
  }
  words_free(&missing);
  binary_close(binary);
}

// Any of the innermost few libraries in the stack may be the one that was built for another driver or GPU.
static void survey_callers(struct survey *survey, const struct stack *stack) {
  const struct module *last = NULL;
  size_t count = 0;
  for (size_t i = 0; i < stack->depth && count < MOST_CALLERS; i++) {
    const struct module *module = stack->addresses[i]->module;
    if (module == last || !owner_is_more_than_plumbing(module)) continue;
    survey_library(survey, module, false);
    last = module;
    count++;
  }
}

// ---- The process

// Whether the fact is trouble in starting that the files could explain.
static bool needs_survey(const struct process_history *process, const struct fact *fact) {
  if (fact->key.kind == FACT_FAILED)
    return status_of(fact->key.call->runtime, fact->key.result).class == STATUS_UNFIT_CODE;
  if (fact->key.kind != FACT_STARTUP_PROBLEM) return false;
  enum problem_kind kind = process->startup.problems.items[fact->key.variant].kind;
  return kind != PROBLEM_CUFILE_FALLS_BACK && (kind != PROBLEM_NO_DRIVER || history_failed(process));
}

void survey_process(struct feed *feed, const struct process_history *process) {
  const struct startup *startup = &process->startup;
  struct survey survey = {.feed = feed, .startup = startup};
  words_split(&survey.hidden, startup->hidden, "\n");
  bool has_trouble = false;
  LIST_EACH (fact, process->facts.all) {
    if (!needs_survey(process, *fact)) continue;
    has_trouble = true;
    if ((*fact)->key.kind == FACT_STARTUP_PROBLEM)
      survey_library(&survey, startup->problems.items[(*fact)->key.variant].asker, false);
    survey_callers(&survey, (*fact)->key.stack);
  }
  LIST_EACH (module, startup->modules)
    if (startup->pretended || startup->hidden) survey_library(&survey, *module, true);
  has_trouble |= startup->libraries.count > 0;
  LIST_EACH (module, startup->modules)
    if (has_trouble && module_is_driver(*module)) survey_driver(&survey, *module);
  if (has_trouble && !startup->drivers.count) survey_driver(&survey, NULL);
  words_free(&survey.hidden);
}

#include "analyse/collect/survey.h"

#include "analyse/collect/preload.h"
#include "analyse/symbols/owners.h"
#include "base/text.h"
#include "format/spool.h"
#include "format/startup.h"
#include "runtimes/cuda/cuda_symbols.h"
#include "runtimes/cuda/statuses.h"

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

static const char *or_empty(const char *text) { return text ? text : ""; }

// The recorder's folder is on the search path if its name has a space. The result may be NULL.
static char *without_recorder_folder(const char *library_path) {
  struct words all = {0}, others = {0};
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

// Asks the loader again what it would pick for the program. If that is the file, it shows why.
static void survey_driver(struct survey *survey, const struct module *module) {
  const struct startup *startup = survey->startup;
  char *preload = preload_without_recorder(startup->preload);
  char *library_path = without_recorder_folder(startup->library_path);
  struct search_paths search = {library_path, preload};
  struct choices choices = {0};
  struct binary *program =
      startup->modules.count ? binary_open(startup->modules.items[0]->path, &(struct error){0}) : NULL;
  if (program)
    loader_resolve(program, search, module ? text_file_name(module->path) : "libcuda.so.1", &choices,
                   &(struct error){0});
  const struct choice *choice =
      module ? &(struct choice){(char *)module->path, (char *)module->path, CHOSEN_BY_NAME, NULL}
             : choices_find(&choices, "libcuda.so.1");
  for (size_t i = choices.all.count; module && i--;)
    if (choices.all.items[i].path && same_file(choices.all.items[i].path, module->path))
      choice = &choices.all.items[i];

  struct driver driver;
  driver_describe(&driver, choice, search, NULL);
  bool pretends = startup->pretended && (!startup->release || startup->release == startup->pretended);
  if (pretends) driver.flags |= DRIVER_PRETENDED;
  uint64_t numbers[] = {pretends           ? startup->pretended
                        : startup->release ? startup->release
                                           : driver.release,
                        driver.gpu_count, driver.flags};
  feed_describe(survey->feed,
                &(struct description){DESCRIBE_DRIVER,
                                      3,
                                      8,
                                      numbers,
                                      {module ? module->path : "", or_empty(driver.path),
                                       or_empty(driver.reason), or_empty(driver.change),
                                       or_empty(driver.version), or_empty(driver.module_version),
                                       or_empty(driver.device_trouble), or_empty(driver.gpus)}});
  driver_free(&driver);
  choices_free(&choices);
  binary_close(program);
  free(library_path);
  free(preload);
}

static bool is_taken_away(const struct survey *survey, const char *name) {
  LIST_EACH (glob, survey->hidden)
    if (!fnmatch(*glob, name, 0)) return true;
  return survey->startup->pretended && cuda_symbol_provider(name) != PROVIDER_CUFILE &&
         cuda_symbol_release(name) > survey->startup->pretended;
}

// Nothing is missing from a provider that is not loaded: the caller only looked to see whether it is.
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

static void survey_library(struct survey *survey, const struct module *module,
                           bool only_if_it_links_missing) {
  if (!module || !*module->path || startup_library(survey->startup, module)) return;
  struct binary *binary = binary_open(module->path, &(struct error){0});
  struct words missing = {0};
  for (size_t i = 0; binary && i < binary->imports.count; i++)
    if (is_taken_away(survey, binary->imports.items[i].name))
      words_add(&missing, text_copy(binary->imports.items[i].name));
  unsigned flags = !missing.count ? 0 : LIBRARY_LINKS_MISSING | (binary->binds_now ? LIBRARY_BINDS_NOW : 0);
  if (flags || !only_if_it_links_missing) {
    LIST_EACH (setback, survey->startup->setbacks)
      if (setback->symbol && setback->asker == module && !words_has(&missing, setback->symbol))
        add_missing(survey, binary, setback->symbol, &missing);
    struct library library;
    library_describe(&library, module->path, binary);
    library.missing = words_joined(&missing, " ");
    feed_describe(survey->feed,
                  &(struct description){DESCRIBE_LIBRARY,
                                        3,
                                        7,
                                        (uint64_t[]){library.runtime, library.ptx_release, flags},
                                        {library.path, or_empty(library.version), or_empty(library.package),
                                         or_empty(library.package_version), or_empty(library.manager),
                                         or_empty(library.gpu_code), library.missing}});
    library_free(&library);
  }
  words_free(&missing);
  binary_close(binary);
}

static void survey_callers(struct survey *survey, const struct stack *stack) {
  const struct module *last = NULL;
  for (size_t i = 0, count = 0; i < stack->depth && count < MOST_CALLERS; i++) {
    const struct module *module = stack->addresses[i]->module;
    if (module == last || !owner_is_more_than_plumbing(module)) continue;
    survey_library(survey, last = module, false);
    count++;
  }
}

static bool needs_survey(const struct process_history *process, const struct fact *fact) {
  if (fact->key.kind == FACT_FAILED)
    return status_of(fact->key.call->runtime, fact->key.result).class == STATUS_UNFIT_CODE;
  if (fact->key.kind != FACT_SETBACK) return false;
  enum setback_kind kind = process->startup.setbacks.items[fact->key.variant].kind;
  return kind != SETBACK_CUFILE_FALLS_BACK && (kind != SETBACK_NO_DRIVER || history_failed(process));
}

void survey_process(struct feed *feed, const struct process_history *process) {
  const struct startup *startup = &process->startup;
  struct survey survey = {feed, startup, {0}};
  words_split(&survey.hidden, startup->hidden, "\n");
  bool has_trouble = false;
  LIST_EACH (fact, process->facts.all) {
    if (!needs_survey(process, *fact)) continue;
    has_trouble = true;
    if ((*fact)->key.kind == FACT_SETBACK)
      survey_library(&survey, startup->setbacks.items[(*fact)->key.variant].asker, false);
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

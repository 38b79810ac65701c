// A function that the driver, NVML, cuFile or another CUDA library does not have.
#include "analyse/causes/phrases.h"
#include "analyse/system/releases.h"
#include "base/text.h"
#include "runtimes/cuda/cuda_symbols.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_LISTED = 8, OLDEST_CUFILE_WHEEL = 11 };

// cuFile began to use these functions later than the release that brought them. `last_without` is its last
// version that does not need the function.
static const struct {
  const char *symbol, *last_without;
} cufile_adoptions[] = {{"cuStreamWaitValue32_v2", "1.6"}, {"cuStreamWriteValue32_v2", "1.6"}};

// Suggests a libcufile that works with a driver for `release`, by way of whatever installed the present one.
static void remedy_older_cufile(struct advice *advice, const struct library *cufile, const char *symbol,
                                unsigned release) {
  const char *version = release_cufile(release);
  for (size_t i = 0; i < COUNT_OF(cufile_adoptions); i++)
    if (version && !strcmp(symbol, cufile_adoptions[i].symbol)) version = cufile_adoptions[i].last_without;
  if (!version) return;
  // A library that is known by its name alone, as from a log, is taken to be conda's.
  bool from_conda = cufile->manager ? !strcmp(cufile->manager, "conda") : !strchr(cufile->path, '/');
  long minor_version = strtol(version + strlen("1."), NULL, 10);
  char *command;
  if (from_conda)
    command = text_format("conda install -c conda-forge libcufile=%s", version);
  else if (cufile->manager && minor_version >= OLDEST_CUFILE_WHEEL)
    command = text_format("pip install 'nvidia-cufile-cu12==%s.*'", version);
  else
    command = text_format("conda create -p ./cufile -c conda-forge libcufile=%s && export "
                          "LD_PRELOAD=\"$PWD/cufile/lib/libcufile.so.0\"",
                          version);
  advice_remedy(advice, command, "use libcufile %s, which does not need it", version);
}

// Lists the other functions of the same provider that the asker will miss, so that one upgrade mends them
// all. Returns the release that has all that it needs.
static unsigned detail_next_missing(struct advice *advice, const struct library *asker, const char *symbol) {
  struct words names = {0};
  struct words dated = {0};
  if (asker) words_split(&names, asker->missing, " ");
  unsigned newest = cuda_symbol_release(symbol);
  LIST_EACH (name, names) {
    unsigned release = cuda_symbol_release(*name);
    if (!strcmp(*name, symbol) || cuda_symbol_provider(*name) != cuda_symbol_provider(symbol)) continue;
    words_add(&advice->also_missing, text_copy(*name));
    char *entry = text_copy(*name);
    if (release) text_append(&entry, " (CUDA %s)", release_name(release).text);
    words_add(&dated, entry);
    bool is_optional = is_cufile(asker) && cufile_can_do_without(*name);
    if (release > newest && !is_optional) newest = release;
  }
  char *list = words_listed(&dated, MOST_LISTED);
  if (dated.count) advice_detail(advice, "next it will miss %s", list);
  free(list);
  words_free(&dated);
  words_free(&names);
  return newest;
}

// Suggests what to do about a driver that is older than `release`. `why` ends the request for a newer one.
static void remedy_for_driver(struct advice *advice, const struct circumstances *at, const char *symbol,
                              unsigned release, const char *why) {
  // If the driver's own release is not known, the best guess is the one just before that which it lacks.
  unsigned available = release_before(release);
  if (at->driver && at->driver->release) available = at->driver->release;
  if (at->driver && has_own_driver_for(at->driver, release)) {
    advice_remedy(advice, text_copy(at->driver->change), "use the machine's own driver, %s, which has it",
                  at->driver->module_version);
    advice_field(advice, "needs_cuda", release_name(release).text);
    return;
  }
  if (at->asker && is_cufile(at->asker)) {
    remedy_without_cufile(advice, at);
    remedy_older_cufile(advice, at->asker, symbol, available);
  } else {
    remedy_older_build(advice, at->asker, available);
  }
  remedy_newer_driver(advice, at->driver, release, why);
}

static char *missing_message(const struct circumstances *at, const char *symbol, const char *asker) {
  char *message = NULL;
  if (is_cufile(at->asker))
    message = text_format("cuFile %s not start: ", at->outcome == OUTCOME_FORESEEN ? "will" : "could");
  text_append(&message, "%s needs %s", asker, symbol);
  unsigned release = cuda_symbol_release(symbol);
  if (release) text_append(&message, ", which came with CUDA %s", release_name(release).text);
  if (cuda_symbol_provider(symbol) == PROVIDER_CUFILE) {
    text_append(&message, "; this libcufile does not offer it");
    return message;
  }
  if (release && release_driver(release)) text_append(&message, " and driver %u", release_driver(release));
  bool is_older = release && (!at->driver || at->driver->release < release);
  text_append(&message, "; this driver %s", is_older ? "is older" : "does not offer it");
  return message;
}

struct finding *cause_missing_symbol(struct findings *findings, const struct circumstances *at,
                                     const char *symbol, bool is_hidden) {
  struct finding *finding =
      findings_add_cause(findings, KIND_MISSING_SYMBOL, at->severity,
                         text_format("%s %s", symbol, at->asker ? at->asker->path : ""));
  if (finding->message) return finding;
  struct advice *advice = &finding->advice;
  char *asker = phrase_library(at->asker);
  char *why = text_format("%s needs the function %s", asker, symbol);
  unsigned release = cuda_symbol_release(symbol);
  finding->message = missing_message(at, symbol, asker);
  advice_field(advice, "symbol", symbol);
  if (is_cufile(at->asker)) detail_cufile(advice, at);
  detail_asker(advice, at);
  if (cuda_symbol_provider(symbol) != PROVIDER_CUFILE) detail_driver(advice, at->driver);
  if (is_hidden) advice_detail(advice, "--hide-symbol hid it");
  detail_outcome(advice, at);
  unsigned newest = detail_next_missing(advice, at->asker, symbol);
  if (!release && cuda_symbol_provider(symbol) == PROVIDER_CUFILE) {
    advice_remedy(advice, NULL, "use a libcufile that has it");
  } else if (!release) {
    advice_detail(advice,
                  "gputally does not know the release that brought it: it may be very new, or misspelt");
    if (is_cufile(at->asker)) remedy_without_cufile(advice, at);
    advice_remedy(advice, NULL, "use an older build of %s", asker);
    advice->request = text_format("Please install the newest NVIDIA driver. %s.", why);
  } else if (cuda_symbol_provider(symbol) == PROVIDER_CUFILE) {
    const char *version = release_cufile(newest);
    advice_remedy(advice, text_format("conda install -c conda-forge 'libcufile>=%s'", text_or(version, "1")),
                  "use the libcufile of CUDA %s or later", release_name(newest).text);
    advice_field(advice, "needs_cuda", release_name(release).text);
  } else {
    advice_field(advice, "needs_cuda", release_name(release).text);
    remedy_for_driver(advice, at, symbol, newest, why);
  }
  free(why);
  free(asker);
  return finding;
}

// nvJitLink puts its release in its functions' names, as in __nvJitLinkAddData_12_4.
static unsigned release_in_name(const char *symbol) {
  char *dotted = text_copy(symbol);
  char *minor = strrchr(dotted, '_');
  if (minor) *minor = '.';
  const char *major = strrchr(dotted, '_');
  unsigned release = major ? release_read(major + 1, NULL) : 0;
  free(dotted);
  return release;
}

// `release` is 0 if it is not known, or if the package's versions are not CUDA's.
static void remedy_newer_library(struct advice *advice, const struct library *has, unsigned release) {
  char *command = NULL;
  if (has->package) {
    const char *install = !strcmp(has->manager, "conda") ? "conda install" : "pip install --upgrade";
    char *package = text_quoted(has->package);
    command = text_format("%s %s", install, package);
    if (release) text_append(&command, "'>=%s'", release_name(release).text);
    free(package);
  }
  const char *name = text_file_name(has->path);
  if (release)
    advice_remedy(advice, command, "install a newer %s, from CUDA %s", name, release_name(release).text);
  else
    advice_remedy(advice, command, "install a newer %s", name);
}

void cause_old_library(struct finding *finding, const struct circumstances *at, const char *symbol,
                       const struct library *has, const struct library *would_do, char *change) {
  struct advice *advice = &finding->advice;
  char *asker = phrase_library(at->asker);
  char *old = phrase_library(has);
  unsigned release = cuda_symbol_release(symbol);
  if (!release) release = release_in_name(symbol);
  finding->message = text_format("%s needs %s, which the %s that it gets does not have", asker, symbol, old);
  advice_field(advice, "symbol", symbol);
  if (release) advice_field(advice, "needs_cuda", release_name(release).text);
  advice_field(advice, "provider", has->path);
  if (release) advice_detail(advice, "that function came with CUDA %s", release_name(release).text);
  detail_asker(advice, at);
  if (would_do) {
    advice_field(advice, "would_do", would_do->path);
    advice_remedy(advice, change, "have the loader take %s, which has it", would_do->path);
  } else {
    free(change);
    advice_detail(advice, "no other copy in the usual places on this machine has it");
    remedy_newer_library(advice, has, cuda_symbol_provider(symbol) == PROVIDER_CUFILE ? 0 : release);
  }
  free(old);
  free(asker);
}

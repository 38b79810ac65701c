#include "analyse/causes/phrases.h"

#include "analyse/system/releases.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

char *phrase_library(const struct library *library) {
  if (!library) return text_copy("the program");
  if (!library->path) return text_format("%s %s", library->package, library->package_version);
  const char *name = text_file_name(library->path);
  if (!library->version || text_ends_with(name, library->version)) return text_copy(name);
  return text_format("%s (%s)", name, library->version);
}

char *phrase_driver(const struct driver *driver) {
  struct phrase release = release_name(driver->release);
  if (driver->flags & DRIVER_PRETENDED) return text_format("a driver for CUDA %s", release.text);
  if (driver->version && driver->release)
    return text_format("driver %s (CUDA %s)", driver->version, release.text);
  if (driver->version) return text_format("driver %s", driver->version);
  if (driver->release) return text_format("a driver for CUDA %s", release.text);
  return text_copy("a driver of unknown version");
}

bool is_cufile(const struct library *library) {
  return library && library->path && text_starts_with(text_file_name(library->path), "libcufile");
}

void detail_driver(struct advice *advice, const struct driver *driver) {
  if (!driver || !driver->path) return;
  char *name = phrase_driver(driver);
  if (driver->flags & DRIVER_PRETENDED)
    advice_detail(advice, "--driver makes %s pass for %s", driver->path, name);
  else
    advice_detail(advice, "in use is %s: %s", name, driver->path);
  advice_field(advice, "driver", driver->path);
  advice_field(advice, "driver_version", driver->version);
  if (driver->release) advice_field(advice, "driver_cuda", release_name(driver->release).text);
  free(name);
}

// Returns the library's path, with the package that installed it if that is known.
static char *origin_of(const struct library *library) {
  if (!library->package) return text_copy(library->path);
  return text_format("%s, from the %s package %s %s", library->path, library->manager, library->package,
                     library->package_version);
}

void detail_asker(struct advice *advice, const struct circumstances *at) {
  if (at->asker && at->asker->path && strchr(at->asker->path, '/')) {
    char *origin = origin_of(at->asker);
    if (at->asker->package || strstr(text_file_name(at->asker->path), ".so"))
      advice_detail(advice, "the library is %s", origin);
    free(origin);
  }
  if (at->asker) {
    advice_field(advice, "library", at->asker->path);
    advice_field(advice, "library_version", at->asker->version);
    advice_field(advice, "package", at->asker->package);
  }
  if (!at->caller) return;
  char *origin = origin_of(at->caller);
  advice_detail(advice, "it was called by %s", origin);
  advice_field(advice, "caller", at->caller->path);
  advice_field(advice, "caller_package", at->caller->package);
  free(origin);
}

void detail_outcome(struct advice *advice, const struct circumstances *at) {
  static const struct {
    const char *name, *sentence;
  } outcomes[] = {
      [OUTCOME_NOT_LOGGED] = {"unknown",
                              "the log cannot tell whether the program then failed, or fell back to "
                              "ordinary file reads and finished; `gputally PROGRAM` can"},
      [OUTCOME_CARRIED_ON] = {"carried-on", "the program carried on without it"},
      [OUTCOME_FAILED] = {"failed", "the program then failed"},
  };
  if (at->outcome != OUTCOME_FORESEEN) advice_detail(advice, "%s", outcomes[at->outcome].sentence);
  advice_field(advice, "outcome", outcomes[at->outcome].name);
}

#include "tools/doctor/linking.h"

#include "analyse/causes/phrases.h"
#include "analyse/system/copies.h"
#include "analyse/system/releases.h"
#include "base/invariant.h"
#include "base/text.h"
#include "runtimes/cuda/cuda_symbols.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

void linkage_open(struct linkage *linkage, struct doctor *doctor, struct binary *root) {
  *linkage = (struct linkage){0};
  *LIST_ADD(linkage->files) = (struct loaded){root, NULL};
  struct error error;
  linkage->is_resolved = loader_resolve(root, search_here(), NULL, &linkage->choices, &error);
  LIST_EACH (choice, linkage->choices.all) {
    if (!choice->path || !linkage->is_resolved) continue;
    struct binary *binary = binary_open(choice->path, &error);
    if (binary)
      *LIST_ADD(linkage->files) = (struct loaded){binary, choice};
    else
      linkage->is_resolved = false;
  }
  if (linkage->is_resolved) return;
  findings_add_unchecked(doctor->findings, text_format("the libraries of %s", root->path),
                         text_copy(error.message));
  doctor->is_undecided = true;
}

void linkage_close(struct linkage *linkage) {
  LIST_EACH (file, linkage->files) binary_close(file->binary);
  free(linkage->files.items);
  choices_free(&linkage->choices);
}

const struct binary *linkage_root(const struct linkage *linkage) {
  ASSERT(linkage->files.count > 0);
  return linkage->files.items[0].binary;
}

static bool is_from_driver(const char *name) {
  return text_starts_with(name, "libcuda.so") || text_starts_with(name, "libnvidia-");
}

// The first file that names this library among those that it needs; or else the root.
static const struct binary *find_dependent(const struct linkage *linkage, const char *name) {
  LIST_EACH (file, linkage->files)
    LIST_EACH (needed, file->binary->needed)
      if (!strcmp(*needed, name)) return file->binary;
  return linkage_root(linkage);
}

// Says if the machine has a missing library under another version number, which users often take for the
// right one.
static void note_other_releases(struct advice *advice, const struct choice *choice, const char *near) {
  const char *suffix = strstr(choice->name, ".so.");
  if (!suffix) return;
  char *any = text_format("%.*s.so.*", (int)(suffix - choice->name), choice->name);
  struct words copies = {0};
  copies_find(any, search_here(), near, &copies);
  char *list = words_listed(&copies, 3);
  if (copies.count)
    advice_detail(advice, "this machine has it only from other releases, which will not do: %s", list);
  free(list);
  words_free(&copies);
  free(any);
}

// Reports a library that the loader does not find, with a copy that would do if the machine has one.
static void add_not_found(const struct linkage *linkage, struct doctor *doctor, const struct choice *choice) {
  const struct binary *dependent = find_dependent(linkage, choice->name);
  // With --driver, the program is meant for a machine that has the driver's libraries.
  if (doctor->pretended && is_from_driver(choice->name) && !text_ends_with(choice->name, ".so")) return;
  if (text_starts_with(choice->name, "libcuda.so.1")) {
    cause_no_driver(doctor->findings,
                    &(struct circumstances){.severity = SEVERITY_ERROR, .driver = doctor_driver(doctor)});
    return;
  }
  struct finding *finding = findings_add_cause(doctor->findings, KIND_SETUP, SEVERITY_ERROR,
                                               text_format("library %s", choice->name));
  if (finding->message) return;
  struct advice *advice = &finding->advice;
  finding->message = text_format("%s needs %s, which the loader does not find",
                                 text_file_name(dependent->path), choice->name);
  advice->file = text_copy(dependent->path);
  advice_field(advice, "library", choice->name);
  if (!linkage_root(linkage)->has_interpreter)
    advice_detail(advice,
                  "this does no harm if the program has loaded it already, as Python packages often do");
  struct words copies = {0};
  copies_find(choice->name, search_here(), dependent->path, &copies);
  if (copies.count) {
    advice_field(advice, "would_do", copies.items[0]);
    advice_remedy(advice, choice_change(choice, search_here(), copies.items[0]), "have the loader take %s",
                  copies.items[0]);
  } else if (is_from_driver(choice->name)) {
    advice_remedy(advice, NULL, "it comes with NVIDIA's driver: run it on a machine that has one");
  } else {
    note_other_releases(advice, choice, dependent->path);
    advice_remedy(advice, NULL,
                  "install it, or load the module that has it, and name its folder in LD_LIBRARY_PATH");
  }
  words_free(&copies);
}

// Whether the library of this name is the one that should define the import. A versioned import names its
// library. For any other, the symbol's prefix does.
static bool provides(const char *name, const struct import *import) {
  if (import->library) return !strcmp(name, import->library);
  char *glob = text_format("lib%s?(-*|_*).so*", binary_home_of(import->name));
  bool matches = !fnmatch(glob, text_file_name(name), FNM_EXTMATCH);
  free(glob);
  return matches;
}

// The loaded library that should define the import, or NULL.
static const struct loaded *provider_of(const struct linkage *linkage, const struct import *import) {
  LIST_EACH (file, linkage->files)
    if (file->choice && (provides(file->choice->name, import) ||
                         (file->binary->soname && provides(file->binary->soname, import))))
      return file;
  return NULL;
}

static bool is_satisfied(const struct linkage *linkage, const struct import *import) {
  LIST_EACH (file, linkage->files)
    if (binary_exports(file->binary, import->name, import->version)) return true;
  return false;
}

// Whether `copy` defines all that `user` imports from the library of this name.
static bool has_all_imports(const struct binary *copy, const struct binary *user, const char *name) {
  LIST_EACH (import, user->imports)
    if (provides(name, import) && !binary_exports(copy, import->name, import->version)) return false;
  return true;
}

// Opens the first copy of a library on this machine that has all that `user` needs of it; or returns NULL.
static struct binary *copy_that_would_do(const struct binary *user, const struct loaded *provider) {
  const char *name = provider->binary->soname;
  if (!name) name = text_file_name(provider->choice->name);
  struct words copies = {0};
  copies_find(name, search_here(), user->path, &copies);
  struct binary *found = NULL;
  for (size_t i = 0; !found && i < copies.count; i++) {
    struct binary *copy = binary_open(copies.items[i], &(struct error){0});
    if (copy && copy->is_native && has_all_imports(copy, user, name))
      found = copy;
    else
      binary_close(copy);
  }
  words_free(&copies);
  return found;
}

// Reports that the library which the loader picks lacks a symbol. Further symbols that it lacks join the same
// finding.
static void add_too_old(struct doctor *doctor, const struct binary *user, const struct import *import,
                        const struct loaded *provider) {
  struct finding *finding = findings_add_cause(doctor->findings, KIND_MISSING_SYMBOL, SEVERITY_ERROR,
                                               text_format("old %s", provider->binary->path));
  if (finding->message) {
    words_add(&finding->advice.also_missing, text_copy(import->name));
    return;
  }
  struct library asker;
  struct library has;
  library_describe(&asker, user->path, user);
  library_describe(&has, provider->binary->path, provider->binary);
  struct circumstances at = {.asker = &asker};
  struct binary *better = copy_that_would_do(user, provider);
  struct library other = {0};
  if (better) {
    library_describe(&other, better->path, better);
    char *change = choice_change(provider->choice, search_here(), better->path);
    cause_old_library(finding, &at, import->name, &has, &other, change);
  } else {
    cause_old_library(finding, &at, import->name, &has, NULL, NULL);
  }
  char *reason = choice_reason(provider->choice);
  advice_detail(&finding->advice, "it gets %s, because %s", provider->binary->path, reason);
  advice_field(&finding->advice, "chosen_by", reason);
  finding->advice.file = text_copy(user->path);
  free(reason);
  binary_close(better);
  library_free(&asker);
  library_free(&has);
  library_free(&other);
}

// Suggests LD_PRELOAD, if the machine has a copy of lib`provider` that defines the symbol.
static void suggest_preload(struct advice *advice, const struct binary *user, const char *provider,
                            const char *symbol) {
  struct words copies = {0};
  char *name = text_format("lib%s.so.*", provider);
  copies_find(name, search_here(), user->path, &copies);
  LIST_EACH (copy, copies) {
    struct binary *binary = binary_open(*copy, &(struct error){0});
    bool would_do = binary && binary_exports(binary, symbol, NULL);
    binary_close(binary);
    if (!would_do) continue;
    advice_field(advice, "would_do", *copy);
    struct choice preloaded = {.name = "", .chooser = CHOSEN_BY_PRELOAD};
    advice_remedy(advice, choice_change(&preloaded, search_here(), *copy),
                  "without rebuilding, load that library first");
    break;
  }
  free(name);
  words_free(&copies);
}

// Reports a symbol whose library is not on the file's link line at all.
static void add_not_linked(const struct linkage *linkage, struct doctor *doctor, const struct binary *user,
                           const struct import *import) {
  const char *provider = binary_home_of(import->name);
  bool is_program = linkage_root(linkage)->has_interpreter;
  struct finding *finding = findings_add_cause(doctor->findings, KIND_MISSING_SYMBOL, SEVERITY_ERROR,
                                               text_format("unlinked %s %s", provider, user->path));
  struct advice *advice = &finding->advice;
  if (finding->message) {
    words_add(&advice->also_missing, text_copy(import->name));
    return;
  }
  finding->message = text_format("%s uses %s, but is not linked with lib%s", text_file_name(user->path),
                                 import->name, provider);
  advice->file = text_copy(user->path);
  unsigned release = cuda_symbol_release(import->name);
  advice_field(advice, "symbol", import->name);
  advice_field(advice, "needs_cuda", release ? release_name(release).text : NULL);
  advice_field(advice, "library", user->path);
  advice_detail(advice, "the loader will report an undefined symbol%s",
                is_program ? "" : ", unless the program that loads it is itself linked with that library");
  advice_remedy(advice, NULL, "add -l%s to its link line, after its object files", provider);
  suggest_preload(advice, user, provider, import->name);
}

void linkage_check_versions(const struct linkage *linkage, struct doctor *doctor) {
  LIST_EACH (file, linkage->files) {
    LIST_EACH (import, file->binary->imports) {
      if (is_satisfied(linkage, import)) continue;
      const struct loaded *provider = provider_of(linkage, import);
      if (provider && !is_from_driver(text_file_name(provider->choice->name)))
        add_too_old(doctor, file->binary, import, provider);
    }
  }
}

void linkage_check(const struct linkage *linkage, struct doctor *doctor) {
  if (!linkage->is_resolved) return;
  bool has_all = true;
  LIST_EACH (choice, linkage->choices.all) {
    if (choice->path) continue;
    add_not_found(linkage, doctor, choice);
    has_all = false;
  }
  linkage_check_versions(linkage, doctor);
  if (!has_all) return; // a library that is missing may be the one that defines a symbol
  LIST_EACH (file, linkage->files)
    LIST_EACH (import, file->binary->imports) {
      // Any library may give its functions names that start with "cu" and a capital.
      bool is_cuda = strcmp(binary_home_of(import->name), "cuda") != 0 || cuda_symbol_release(import->name);
      if (is_cuda && !is_satisfied(linkage, import) && !provider_of(linkage, import))
        add_not_linked(linkage, doctor, file->binary, import);
    }
}

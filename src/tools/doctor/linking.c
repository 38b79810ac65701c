#include "tools/doctor/linking.h"

#include "analyse/causes/phrases.h"
#include "analyse/system/copies.h"
#include "analyse/system/releases.h"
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
    struct binary *binary = choice->path && linkage->is_resolved ? binary_open(choice->path, &error) : NULL;
    if (binary) *LIST_ADD(linkage->files) = (struct loaded){binary, choice};
    if (choice->path && !binary) linkage->is_resolved = false;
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

static bool is_from_driver(const char *name) {
  return text_starts_with(name, "libcuda.so") || text_starts_with(name, "libnvidia-");
}

static const struct binary *needer_of(const struct linkage *linkage, const char *name) {
  LIST_EACH (file, linkage->files)
    LIST_EACH (needed, file->binary->needed)
      if (!strcmp(*needed, name)) return file->binary;
  return linkage->files.items->binary;
}

static void tell_other_releases(struct advice *advice, const struct choice *choice, const char *near) {
  const char *suffix = strstr(choice->name, ".so.");
  char *any = text_format("%.*s.so.*", (int)(suffix ? suffix - choice->name : 0), choice->name);
  struct words copies = {0};
  if (suffix) copies_find(any, search_here(), near, &copies);
  char *list = words_listed(&copies, 3);
  if (copies.count)
    advice_detail(advice, "this machine has it only from other releases, which will not do: %s", list);
  free(list);
  words_free(&copies);
  free(any);
}

static void add_not_found(const struct linkage *linkage, struct doctor *doctor, const struct choice *choice) {
  const struct binary *needer = needer_of(linkage, choice->name);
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
  finding->message =
      text_format("%s needs %s, which the loader does not find", text_file_name(needer->path), choice->name);
  advice->file = text_copy(needer->path);
  advice_field(advice, "library", choice->name);
  if (!linkage->files.items->binary->has_interpreter)
    advice_detail(advice,
                  "this does no harm if the program has loaded it already, as Python packages often do");
  struct words copies = {0};
  copies_find(choice->name, search_here(), needer->path, &copies);
  if (copies.count) {
    advice_field(advice, "would_do", copies.items[0]);
    advice_remedy(advice, choice_change(choice, search_here(), copies.items[0]), "have the loader take %s",
                  copies.items[0]);
  } else if (is_from_driver(choice->name)) {
    advice_remedy(advice, NULL, "it comes with NVIDIA's driver: run it on a machine that has one");
  } else {
    tell_other_releases(advice, choice, needer->path);
    advice_remedy(advice, NULL,
                  "install it, or load the module that has it, and name its folder in LD_LIBRARY_PATH");
  }
  words_free(&copies);
}

static bool is_home(const char *name, const struct import *import) {
  char *glob = text_format("lib%s?(-*|_*).so*", binary_home_of(import->name));
  bool is =
      import->library ? !strcmp(name, import->library) : !fnmatch(glob, text_file_name(name), FNM_EXTMATCH);
  free(glob);
  return is;
}

static const struct loaded *home_of(const struct linkage *linkage, const struct import *import) {
  LIST_EACH (file, linkage->files)
    if (file->choice && (is_home(file->choice->name, import) ||
                         (file->binary->soname && is_home(file->binary->soname, import))))
      return file;
  return NULL;
}

static bool is_satisfied(const struct linkage *linkage, const struct import *import) {
  LIST_EACH (file, linkage->files)
    if (binary_exports(file->binary, import->name, import->version)) return true;
  return false;
}

// The first copy that has all that `user` wants of the library; or NULL.
static struct binary *copy_that_would_do(const struct binary *user, const struct loaded *home) {
  const char *name = home->binary->soname ? home->binary->soname : text_file_name(home->choice->name);
  struct words copies = {0};
  copies_find(name, search_here(), user->path, &copies);
  struct binary *found = NULL;
  for (size_t i = 0; !found && i < copies.count; i++) {
    bool has_all = (found = binary_open(copies.items[i], &(struct error){0})) && found->is_native;
    LIST_EACH (import, user->imports)
      has_all = has_all && (!is_home(name, import) || binary_exports(found, import->name, import->version));
    if (has_all) break;
    binary_close(found);
    found = NULL;
  }
  words_free(&copies);
  return found;
}

static void add_too_old(struct doctor *doctor, const struct binary *user, const struct import *import,
                        const struct loaded *home) {
  struct finding *finding = findings_add_cause(doctor->findings, KIND_MISSING_SYMBOL, SEVERITY_ERROR,
                                               text_format("old %s", home->binary->path));
  if (finding->message) {
    words_add(&finding->advice.also_missing, text_copy(import->name));
    return;
  }
  struct library asker, has, other = {0};
  struct binary *better = copy_that_would_do(user, home);
  library_describe(&asker, user->path, user);
  library_describe(&has, home->binary->path, home->binary);
  if (better) library_describe(&other, better->path, better);
  cause_old_library(finding, &(struct circumstances){.asker = &asker}, import->name, &has,
                    better ? &other : NULL,
                    better ? choice_change(home->choice, search_here(), better->path) : NULL);
  char *reason = choice_reason(home->choice);
  advice_detail(&finding->advice, "it gets %s, because %s", home->binary->path, reason);
  advice_field(&finding->advice, "chosen_by", reason);
  finding->advice.file = text_copy(user->path);
  free(reason);
  binary_close(better);
  library_free(&asker);
  library_free(&has);
  library_free(&other);
}

static void add_not_linked(const struct linkage *linkage, struct doctor *doctor, const struct binary *user,
                           const struct import *import) {
  const char *home = binary_home_of(import->name);
  bool is_program = linkage->files.items->binary->has_interpreter;
  struct finding *finding = findings_add_cause(doctor->findings, KIND_MISSING_SYMBOL, SEVERITY_ERROR,
                                               text_format("unlinked %s %s", home, user->path));
  struct advice *advice = &finding->advice;
  if (finding->message) {
    words_add(&advice->also_missing, text_copy(import->name));
    return;
  }
  finding->message =
      text_format("%s uses %s, but is not linked with lib%s", text_file_name(user->path), import->name, home);
  advice->file = text_copy(user->path);
  unsigned release = cuda_symbol_release(import->name);
  advice_field(advice, "symbol", import->name);
  advice_field(advice, "needs_cuda", release ? release_name(release).text : NULL);
  advice_field(advice, "library", user->path);
  advice_detail(advice, "the loader will report an undefined symbol%s",
                is_program ? "" : ", unless the program that loads it is itself linked with that library");
  advice_remedy(advice, NULL, "add -l%s to its link line, after its object files", home);
  struct words copies = {0};
  char *name = text_format("lib%s.so.*", home);
  copies_find(name, search_here(), user->path, &copies);
  LIST_EACH (copy, copies) {
    struct binary *binary = binary_open(*copy, &(struct error){0});
    bool would_do = binary && binary_exports(binary, import->name, NULL) && advice->remedies.count == 1;
    binary_close(binary);
    if (!would_do) continue;
    advice_field(advice, "would_do", *copy);
    advice_remedy(
        advice,
        choice_change(&(struct choice){.name = "", .chooser = CHOSEN_BY_PRELOAD}, search_here(), *copy),
        "without rebuilding, load that library first");
  }
  free(name);
  words_free(&copies);
}

void linkage_check_versions(const struct linkage *linkage, struct doctor *doctor) {
  LIST_EACH (file, linkage->files)
    LIST_EACH (import, file->binary->imports) {
      const struct loaded *home = is_satisfied(linkage, import) ? NULL : home_of(linkage, import);
      if (home && !is_from_driver(text_file_name(home->choice->name)))
        add_too_old(doctor, file->binary, import, home);
    }
}

void linkage_check(const struct linkage *linkage, struct doctor *doctor) {
  if (!linkage->is_resolved) return;
  bool has_all = true;
  LIST_EACH (choice, linkage->choices.all) {
    if (!choice->path) add_not_found(linkage, doctor, choice);
    has_all = has_all && choice->path;
  }
  linkage_check_versions(linkage, doctor);
  LIST_EACH (file, linkage->files)
    LIST_EACH (import, file->binary->imports) {
      // Any library may give its functions names that start with "cu" and a capital.
      bool is_cuda = strcmp(binary_home_of(import->name), "cuda") != 0 || cuda_symbol_release(import->name);
      if (has_all && is_cuda && !is_satisfied(linkage, import) && !home_of(linkage, import))
        add_not_linked(linkage, doctor, file->binary, import);
    }
}

#include "analyse/system/loader.h"

#include "analyse/system/child.h"
#include "base/invariant.h"
#include "base/text.h"
#include "processor.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LOADER_SECONDS = 60 };

struct search_paths search_here(void) {
  return (struct search_paths){getenv("LD_LIBRARY_PATH"), getenv("LD_PRELOAD")};
}

bool same_file(const char *a, const char *b) {
  struct stat one, other;
  return !stat(a, &one) && !stat(b, &other) && one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

// Finds the entry for a library's name, or adds one.
static struct choice *choice_named(struct choices *choices, const char *name, size_t length) {
  LIST_EACH (choice, choices->all)
    if (strlen(choice->name) == length && !memcmp(choice->name, name, length)) return choice;
  struct choice *choice = LIST_ADD(choices->all);
  choice->name = text_format("%.*s", (int)length, name);
  return choice;
}

// Returns the file that a line names after `label`, without the closing bracket; NULL if it names none.
static char *file_after(const char *line, const char *label) {
  const char *file = strstr(line, label) + strlen(label);
  if (!*file) return NULL;
  return text_format("%.*s", (int)strlen(file) - 1, file);
}

// Reads a "search" line of LD_DEBUG=libs. Each one replaces the one before, because the last path that the
// loader searched is where it found the file.
static void read_search(struct choice *choice, const char *line) {
  static const char runpath[] = "\t(RUNPATH from file ";
  static const char rpath[] = "\t(RPATH from file ";
  free(choice->holder);
  choice->holder = NULL;
  if (strstr(line, runpath)) {
    choice->chooser = CHOSEN_BY_RUNPATH;
    choice->holder = file_after(line, runpath);
  } else if (strstr(line, rpath)) {
    choice->chooser = CHOSEN_BY_RPATH;
    choice->holder = file_after(line, rpath);
  } else if (strstr(line, "\t(LD_LIBRARY_PATH)")) {
    choice->chooser = CHOSEN_BY_LIBRARY_PATH;
  } else {
    choice->chooser = CHOSEN_BY_SYSTEM;
  }
}

// Reads a line of the loader's final list: "NAME => PATH (0x...)", "NAME => not found" or "PATH (0x...)".
static void read_result(struct choices *choices, char *line, const struct words *preloaded) {
  char *address = strrchr(line, '(');
  const char *arrow = strstr(line, " => ");
  bool found = address && address > line && text_starts_with(address, "(0x");
  if (found) address[-1] = '\0';
  if (!arrow && !strchr(line, '/') && access(line, F_OK)) return; // the vDSO, which is no file

  size_t name_length = strlen(line);
  const char *path = line;
  if (arrow) {
    name_length = (size_t)(arrow - line);
    path = arrow + strlen(" => ");
  }
  struct choice *choice = choice_named(choices, line, name_length);
  if (found && !choice->path) choice->path = text_copy(path);
  if (words_has(preloaded, choice->name)) choice->chooser = CHOSEN_BY_PRELOAD;
}

// Reads all that the loader printed into `choices`. Returns its complaint if it gave up, and otherwise NULL.
static const char *read_trace(char *output, struct choices *choices, const struct words *preloaded) {
  static const char wanted[] = ":\tfind library=";
  static const char fatal[] = "error while loading shared libraries: ";
  const char *complaint = NULL;
  size_t current = 0; // the index of the library that is being searched for
  while (output) {
    char *line = strsep(&output, "\n");
    const char *name = strstr(line, wanted);
    const char *name_end = strrchr(line, '[');
    if (*line == '\t') {
      read_result(choices, line + 1, preloaded);
    } else if (name && name_end > name + strlen(wanted)) {
      name += strlen(wanted);
      const struct choice *choice = choice_named(choices, name, (size_t)(name_end - name) - 1);
      current = (size_t)(choice - choices->all.items);
    } else if (strstr(line, ":\t search ") && choices->all.count) {
      read_search(&choices->all.items[current], line);
    } else if (strstr(line, fatal)) {
      complaint = strstr(line, fatal) + strlen(fatal);
    }
  }
  return complaint;
}

static void explain_failure(const struct child *loader, const char *complaint, struct error *error) {
  if (complaint)
    error_set(error, "the loader says: %s", complaint);
  else if (loader->timed_out)
    error_set(error, "the loader did not answer in time");
  else
    error_set(error, "the loader (" PROCESSOR_LOADER ") failed on it");
}

bool loader_resolve(const struct binary *binary, struct search_paths search, const char *also,
                    struct choices *choices, struct error *error) {
  *choices = (struct choices){0};
  if (binary->has_auditor)
    return error_set(error, "it names an audit library, whose code the loader would run");
  if (!binary->is_dynamic || (!binary->needed.count && !also)) return true;
  // $ORIGIN is the folder of a program's real file, but of the link by which a library was opened.
  char *file = binary->has_interpreter ? realpath(binary->path, NULL) : text_path_in(".", binary->path);
  char *library_path = text_format("LD_LIBRARY_PATH=%s", text_or(search.library_path, ""));
  char *preload = text_format("%s:%s", text_or(search.preload, ""), text_or(also, ""));
  // The system's loader is run, and never the file's own interpreter, which could be any program.
  const char *command[] = {PROCESSOR_LOADER, "--preload", preload, text_or(file, ""), NULL};
  const char *settings[] = {"LD_TRACE_LOADED_OBJECTS=1",
                            "LD_DEBUG=libs",
                            library_path,
                            "LD_PRELOAD",
                            "LD_DEBUG_OUTPUT",
                            "LD_AUDIT",
                            "LD_WARN",
                            "LD_BIND_NOW",
                            "LD_VERBOSE",
                            NULL};
  struct child loader = child_run(command, settings, LOADER_SECONDS);
  struct words preloaded = {0};
  words_split(&preloaded, search.preload, ": ");
  const char *complaint = read_trace(loader.output, choices, &preloaded);
  bool good = !loader.timed_out && !loader.status;
  if (!good) explain_failure(&loader, complaint, error);
  words_free(&preloaded);
  free(loader.output);
  free(preload);
  free(library_path);
  free(file);
  return good;
}

const struct choice *choices_find(const struct choices *choices, const char *glob) {
  LIST_EACH (choice, choices->all)
    if (choice->path && !fnmatch(glob, text_file_name(choice->name), 0)) return choice;
  return NULL;
}

void choices_free(struct choices *choices) {
  LIST_EACH (choice, choices->all) {
    free(choice->name);
    free(choice->path);
    free(choice->holder);
  }
  free(choices->all.items);
  *choices = (struct choices){0};
}

char *choice_setting(const struct choice *choice) {
  static const char *const settings[] = {[CHOSEN_BY_NAME] = "its path was given",
                                         [CHOSEN_BY_LIBRARY_PATH] = "LD_LIBRARY_PATH",
                                         [CHOSEN_BY_PRELOAD] = "LD_PRELOAD",
                                         [CHOSEN_BY_RUNPATH] = "RUNPATH",
                                         [CHOSEN_BY_RPATH] = "RPATH",
                                         [CHOSEN_BY_SYSTEM] = "the system's library path"};
  ASSERT((size_t)choice->chooser < COUNT_OF(settings));
  const char *setting = settings[choice->chooser];
  if (!choice->holder) return text_copy(setting);
  return text_format("the %s built into %s", setting, text_file_name(choice->holder));
}

char *choice_reason(const struct choice *choice) {
  if (choice->chooser == CHOSEN_BY_NAME)
    return text_copy("the program or one of its libraries asked for that file");
  char *folder = text_folder(choice->path);
  char *reason = choice_setting(choice);
  text_append(&reason, " names %s", choice->chooser == CHOSEN_BY_PRELOAD ? "it" : folder);
  free(folder);
  return reason;
}

static bool holds_library(const char *entry, const char *library) {
  char *path = text_format("%s/%s", entry, text_file_name(library));
  bool holds = !access(path, F_OK);
  free(path);
  return holds;
}

// Returns a shell expression for the variable's value without these entries. The value is not spelled out,
// because it may be private and reports get published.
static char *value_without(const char *name, const char *separators, const struct words *dropped) {
  if (!dropped->count) return text_format("\"$%s\"", name);
  char *expression = text_format("\"$(echo \"$%s\" | tr '%s' '\\n\\n' | grep -vxF", name, separators);
  LIST_EACH (entry, *dropped) {
    char *quoted = text_quoted(*entry);
    text_append(&expression, " -e %s", quoted);
    free(quoted);
  }
  text_append(&expression, " | paste -sd:)\"");
  return expression;
}

// Returns a command that computes the variable's new value from its old one. `first` may be NULL.
static char *export_changed(const char *name, const char *separators, const char *first,
                            const struct words *dropped) {
  char *command = text_format("export %s=", name);
  if (first) {
    char *quoted = text_quoted(first);
    text_append(&command, "%s:", quoted);
    free(quoted);
  }
  char *rest = value_without(name, separators, dropped);
  text_append(&command, "%s", rest);
  free(rest);
  return command;
}

// Returns a command that sets the variable to just these entries.
static char *export_listed(const char *name, const struct words *entries) {
  char *joined = words_joined(entries, ":");
  char *quoted = text_quoted(joined);
  char *command = text_format("export %s=%s", name, quoted);
  free(quoted);
  free(joined);
  return command;
}

// The command that takes `unwanted` out of a search variable, and puts `first`, which may be NULL, in front.
// It spells out only the entries that have to do with `library`.
static char *changed_setting(const char *name, const char *value, const char *unwanted, const char *first,
                             const char *library) {
  const char *separators = strcmp(name, "LD_PRELOAD") ? ":;" : ": ";
  struct words old = {0};
  struct words kept = {0};
  struct words dropped = {0};
  words_split(&old, value, separators);
  words_add(&kept, text_copy(first));
  bool keeps_others = false;
  LIST_EACH (entry, old) {
    if (!**entry || (first && !strcmp(*entry, first))) continue;
    bool is_unwanted = !strcmp(*entry, unwanted) || same_file(*entry, unwanted);
    words_add(is_unwanted ? &dropped : &kept, text_copy(*entry));
    keeps_others |= !is_unwanted && !holds_library(*entry, library);
  }
  char *command;
  if (!kept.count) {
    command = text_format("unset %s", name);
  } else if (keeps_others) {
    command = export_changed(name, separators, first, &dropped);
  } else {
    command = export_listed(name, &kept);
  }
  words_free(&dropped);
  words_free(&kept);
  words_free(&old);
  return command;
}

char *choice_change(const struct choice *choice, struct search_paths search, const char *wanted) {
  const char *library = text_or(wanted, choice->path);
  char *folder = text_folder(library);
  char *command = NULL;
  // An RPATH and a full path both win over LD_LIBRARY_PATH. Only a preloaded library comes before them.
  bool needs_preload =
      choice->chooser == CHOSEN_BY_RPATH || (choice->path && choice->chooser == CHOSEN_BY_NAME);
  if (choice->chooser == CHOSEN_BY_PRELOAD)
    command = changed_setting("LD_PRELOAD", search.preload, choice->name, wanted, library);
  else if (!wanted && choice->chooser == CHOSEN_BY_LIBRARY_PATH)
    command = changed_setting("LD_LIBRARY_PATH", search.library_path, folder, NULL, library);
  else if (wanted && needs_preload)
    command = changed_setting("LD_PRELOAD", search.preload, "", wanted, library);
  else if (wanted)
    command = changed_setting("LD_LIBRARY_PATH", search.library_path, "", folder, library);
  free(folder);
  return command;
}

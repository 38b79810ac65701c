#include "analyse/system/loader.h"

#include "analyse/system/child.h"
#include "base/text.h"
#include "processor.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LOADER_SECONDS = 60 };

struct search search_here(void) {
  return (struct search){getenv("LD_LIBRARY_PATH"), getenv("LD_PRELOAD")};
}

bool same_file(const char *a, const char *b) {
  struct stat one, other;
  return !stat(a, &one) && !stat(b, &other) && one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

static struct choice *choice_named(struct choices *choices, const char *name, size_t length) {
  LIST_EACH (choice, choices->all)
    if (strlen(choice->name) == length && !memcmp(choice->name, name, length)) return choice;
  struct choice *choice = LIST_ADD(choices->all);
  choice->name = text_format("%.*s", (int)length, name);
  return choice;
}

// The last place that LD_DEBUG=libs shows it to have searched is where it found the file.
static void read_search(struct choice *choice, const char *line) {
  const char *runpath = strstr(line, "\t(RUNPATH from file "), *rpath = strstr(line, "\t(RPATH from file ");
  choice->chooser = runpath                               ? CHOSEN_BY_RUNPATH
                    : rpath                               ? CHOSEN_BY_RPATH
                    : strstr(line, "\t(LD_LIBRARY_PATH)") ? CHOSEN_BY_LIBRARY_PATH
                                                          : CHOSEN_BY_SYSTEM;
  const char *holder = runpath || rpath ? strstr(runpath ? runpath : rpath, "file ") + strlen("file ") : NULL;
  free(choice->holder);
  choice->holder = holder && *holder ? text_format("%.*s", (int)strlen(holder) - 1, holder) : NULL;
}

// "NAME => PATH (0x...)", "NAME => not found" or "PATH (0x...)".
static void read_result(struct choices *choices, char *line, const struct words *preloaded) {
  char *address = strrchr(line, '('), *arrow = strstr(line, " => ");
  bool found = address && address > line && text_starts_with(address, "(0x");
  if (found) address[-1] = '\0';
  if (!arrow && !strchr(line, '/') && access(line, F_OK)) return; // the kernel's own library
  struct choice *choice = choice_named(choices, line, arrow ? (size_t)(arrow - line) : strlen(line));
  if (found && !choice->path) choice->path = text_copy(arrow ? arrow + strlen(" => ") : line);
  if (words_has(preloaded, choice->name)) choice->chooser = CHOSEN_BY_PRELOAD;
}

// Gives the loader's complaint, if it gave up.
static const char *read_trace(char *output, struct choices *choices, const struct words *preloaded) {
  static const char wanted[] = ":\tfind library=", fatal[] = "error while loading shared libraries: ";
  const char *complaint = NULL;
  size_t current = 0;
  for (char *line; (line = strsep(&output, "\n"));) {
    const char *name = strstr(line, wanted), *name_end = strrchr(line, '[');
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

bool loader_resolve(const struct binary *binary, struct search search, const char *also,
                    struct choices *choices, struct error *error) {
  *choices = (struct choices){0};
  if (binary->has_auditor)
    return error_set(error, "it names an audit library, whose code the loader would run");
  if (!binary->is_dynamic || (!binary->needed.count && !also)) return true;
  // $ORIGIN is the folder of a program's real file, but of the link by which a library was opened.
  char *file = binary->has_interpreter ? realpath(binary->path, NULL) : text_path_in(".", binary->path);
  char *library_path = text_format("LD_LIBRARY_PATH=%s", search.library_path ? search.library_path : "");
  char *preload = text_format("%s:%s", search.preload ? search.preload : "", also ? also : "");
  // Never the file's own interpreter, which could be any program.
  struct child loader =
      child_run((const char *[]){PROCESSOR_LOADER, "--preload", preload, file ? file : "", NULL},
                (const char *[]){"LD_TRACE_LOADED_OBJECTS=1", "LD_DEBUG=libs", library_path, "LD_PRELOAD",
                                 "LD_DEBUG_OUTPUT", "LD_AUDIT", "LD_WARN", "LD_BIND_NOW", "LD_VERBOSE", NULL},
                LOADER_SECONDS);
  struct words preloaded = {0};
  words_split(&preloaded, search.preload, ": ");
  const char *complaint = read_trace(loader.output, choices, &preloaded);
  bool good = !loader.timed_out && !loader.status;
  if (!good)
    error_set(error, "the loader %s%s", complaint ? "says: " : "",
              complaint          ? complaint
              : loader.timed_out ? "did not answer in time"
                                 : "(" PROCESSOR_LOADER ") failed on it");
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
  return choice->holder
             ? text_format("the %s built into %s", settings[choice->chooser], text_file_name(choice->holder))
             : text_copy(settings[choice->chooser]);
}

char *choice_reason(const struct choice *choice) {
  if (choice->chooser == CHOSEN_BY_NAME)
    return text_copy("the program or one of its libraries asked for that file");
  char *folder = text_folder(choice->path), *reason = choice_setting(choice);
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

// A shell expression for the variable's value without these entries. The value itself may be private.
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

// The command that takes `unwanted` out of a search variable, and puts `first`, which may be NULL, in front.
// It spells out only the entries that have to do with `library`.
static char *changed_setting(const char *name, const char *value, const char *unwanted, const char *first,
                             const char *library) {
  const char *separators = strcmp(name, "LD_PRELOAD") ? ":;" : ": ";
  struct words old = {0}, kept = {0}, dropped = {0};
  words_split(&old, value, separators);
  words_add(&kept, text_copy(first));
  bool keeps_others = false;
  LIST_EACH (entry, old) {
    if (!**entry || (first && !strcmp(*entry, first))) continue;
    bool is_unwanted = !strcmp(*entry, unwanted) || same_file(*entry, unwanted);
    words_add(is_unwanted ? &dropped : &kept, text_copy(*entry));
    keeps_others |= !is_unwanted && !holds_library(*entry, library);
  }
  char *joined = words_joined(&kept, ":");
  char *setting = keeps_others ? value_without(name, separators, &dropped) : text_quoted(joined);
  char *front = keeps_others && first ? text_quoted(first) : NULL;
  char *command = kept.count
                      ? text_format("export %s=%s%s%s", name, front ? front : "", front ? ":" : "", setting)
                      : text_format("unset %s", name);
  free(front);
  free(setting);
  free(joined);
  words_free(&dropped);
  words_free(&kept);
  words_free(&old);
  return command;
}

char *choice_change(const struct choice *choice, struct search search, const char *wanted) {
  const char *library = wanted ? wanted : choice->path;
  char *folder = text_folder(library), *command = NULL;
  if (choice->chooser == CHOSEN_BY_PRELOAD)
    command = changed_setting("LD_PRELOAD", search.preload, choice->name, wanted, library);
  else if (!wanted && choice->chooser == CHOSEN_BY_LIBRARY_PATH)
    command = changed_setting("LD_LIBRARY_PATH", search.library_path, folder, NULL, library);
  else if (wanted &&
           (choice->chooser == CHOSEN_BY_RPATH || (choice->path && choice->chooser == CHOSEN_BY_NAME)))
    command = changed_setting("LD_PRELOAD", search.preload, "", wanted, library);
  else if (wanted)
    command = changed_setting("LD_LIBRARY_PATH", search.library_path, "", folder, library);
  free(folder);
  return command;
}

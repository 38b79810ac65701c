// Which files the dynamic loader picks, and why. The system's loader is asked, in a mode that runs no code.
#pragma once

#include "analyse/system/binary.h"
#include "base/words.h"

// The setting that made the loader pick a file.
enum chooser {
  CHOSEN_BY_NAME, // whoever asked gave its path
  CHOSEN_BY_LIBRARY_PATH,
  CHOSEN_BY_PRELOAD,
  CHOSEN_BY_RUNPATH,
  CHOSEN_BY_RPATH, // which comes before LD_LIBRARY_PATH
  CHOSEN_BY_SYSTEM,
};

// One library that was asked for, and the file that the loader picked for it.
struct choice {
  char *name; // as it was asked for
  char *path; // NULL if it was not found
  enum chooser chooser;
  char *holder; // the file with that RUNPATH or RPATH
};

struct choices {
  LIST(struct choice) all;
};

// The values of LD_LIBRARY_PATH and LD_PRELOAD; NULL where unset.
struct search_paths {
  const char *library_path, *preload;
};
struct search_paths search_here(void); // those of this process

// Lists every library that `binary` loads at its start. `also` is NULL, or the name of one more library,
// which is resolved as if `binary` had opened it. `choices` must be freed even if this fails.
bool loader_resolve(const struct binary *binary, struct search_paths search, const char *also,
                    struct choices *choices, struct error *error);

// The first whose file name matches the glob, or NULL.
const struct choice *choices_find(const struct choices *choices, const char *glob);
void choices_free(struct choices *choices);

// These are released with free().
char *choice_setting(const struct choice *choice); // "LD_LIBRARY_PATH"
char *choice_reason(const struct choice *choice);  // "LD_LIBRARY_PATH names /opt/lib"
// A shell command after which the loader picks `wanted` instead. If that is NULL, one that drops the choice
// from the setting that made it. NULL if there is no such command.
char *choice_change(const struct choice *choice, struct search_paths search, const char *wanted);

bool same_file(const char *a, const char *b);

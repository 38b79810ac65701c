// What conda and pip have installed, read from their records.
#pragma once

#include "base/words.h"

struct package {
  char *name; // in lower case, with hyphens
  char *version;
  const char *manager; // "conda" or "pip"
};

// The package that installed this file. False if there is none.
bool package_of_file(const char *path, struct package *package);
void package_free(struct package *package);

struct environment {
  char *prefix;       // NULL if none was found
  const char *source; // what made it the active one
  bool was_read;
  struct words library_folders;
  LIST(struct package) packages;
};

// That of the notebook that started this process; else the activated one; else that of python3 on PATH.
void environment_read_active(struct environment *environment);
const struct package *environment_find(const struct environment *environment, const char *glob);
void environment_free(struct environment *environment);

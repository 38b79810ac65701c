// The private folder that holds one run's control file and spools while the run lasts.
#pragma once

#include "base/error.h"
#include "format/spool.h"

#include <dirent.h>

#define RUN_FOLDER_PREFIX "gputally-live-"

struct run_folder {
  char *path;
  char *output; // where recordings are kept, or NULL
  struct control *control;
};

// With `output`, it is made in there, so that a recording survives gputally being killed.
bool run_folder_create(struct run_folder *folder, const char *output, uint32_t options, struct error *error);
void run_folder_remove(struct run_folder *folder);

// Makes a folder and those above it, as far as it can.
void run_folder_make_all(const char *path);

// Lists a folder, if it is this user's own and no link. Otherwise NULL, with errno set.
DIR *run_folder_list(const char *path);

// Whether any process that has joined the run still lives, whether or not it has recorded anything.
bool run_folder_is_in_use(const struct run_folder *folder);

// Both are released with free(). `live` is a run folder's path.
char *run_folder_spool_path(const char *live, unsigned number);
char *run_folder_archive_path(const char *live, unsigned number);

// Whether this is a spool's file name, and if so its number.
bool run_folder_spool_number(const char *name, unsigned *number);

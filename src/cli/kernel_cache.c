#include "cli/kernel_cache.h"

#include "analyse/collect/run_folder.h"
#include "base/memory.h"
#include "base/text.h"
#include "format/private_folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { KEPT_SECONDS = 30 * 24 * 60 * 60 };

static const char *absolute_in(const char *variable) {
  const char *value = getenv(variable);
  return value && value[0] == '/' ? value : NULL;
}

// The machine code in their usual caches was made from PTX that we never saw.
static const struct {
  const char *variable, *folder;
} compilers[] = {{"CUPY_CACHE_DIR", "cupy"}, {"NUMBA_CACHE_DIR", "numba"}};

enum { DEEPEST_FOLDER = 2 }; // Numba has one for each folder of scripts

static void prune(const char *folder, int depth) {
  DIR *listing = run_folder_list(folder);
  struct stat status;
  for (struct dirent *entry; listing && (entry = readdir(listing));) {
    if (fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW)) continue;
    bool is_old = status.st_mtime < time(NULL) - KEPT_SECONDS;
    if (S_ISREG(status.st_mode) && is_old) unlinkat(dirfd(listing), entry->d_name, 0);
    if (!S_ISDIR(status.st_mode) || entry->d_name[0] == '.' || depth == DEEPEST_FOLDER) continue;
    char *inner = text_format("%s/%s", folder, entry->d_name);
    prune(inner, depth + 1);
    free(inner);
  }
  if (listing) closedir(listing);
}

// What is in it will run on the GPU, so no one else may have put it there. Nor may they read the user's code.
static bool make_private(const char *folder) {
  struct stat status;
  mkdir(folder, 0700);
  int opened = private_folder_open(folder);
  bool is_private = opened >= 0 && !fstat(opened, &status) && !(status.st_mode & (S_IWGRP | S_IWOTH)) &&
                    !fchmod(opened, 0700);
  if (opened >= 0) close(opened);
  return is_private;
}

void kernel_cache_prepare(struct control *control) {
  const char *caches = absolute_in("XDG_CACHE_HOME"), *home = absolute_in("HOME");
  if (!caches && !home) return;
  char *parent = caches ? text_format("%s", caches) : text_format("%s/.cache", home);
  char *folder = text_format("%s/gputally", parent);
  run_folder_make_all(parent);
  if (strlen(folder) < sizeof control->kernel_cache && make_private(folder)) {
    memcpy(control->kernel_cache, folder, strlen(folder) + 1);
    prune(folder, 0);
    for (size_t i = 0; i < COUNT_OF(compilers); i++) {
      char *own = text_format("%s/%s", folder, compilers[i].folder);
      setenv(compilers[i].variable, own, true);
      free(own);
    }
  }
  free(folder);
  free(parent);
}

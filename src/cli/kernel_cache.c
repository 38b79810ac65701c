#include "cli/kernel_cache.h"

#include "analyse/collect/run_folder.h"
#include "base/log.h"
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

// The XDG specification says to ignore a path that is not absolute.
static const char *absolute_in(const char *variable) {
  const char *value = getenv(variable);
  return value && value[0] == '/' ? value : NULL;
}

// These compile kernels at run time. They get caches of their own under --kernels, since the machine code in
// their usual ones was made from PTX that the checker never saw.
static const struct {
  const char *variable, *folder;
} compilers[] = {{"CUPY_CACHE_DIR", "cupy"}, {"NUMBA_CACHE_DIR", "numba"}};

enum { DEEPEST_FOLDER = 2 }; // Numba has one for each folder of scripts

// Removes the files that have not been used for KEPT_SECONDS.
static void prune(const char *folder, int depth) {
  DIR *listing = run_folder_list(folder);
  if (!listing) return;
  for (struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
    struct stat status;
    if (fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW)) continue;
    bool is_old = status.st_mtime < time(NULL) - KEPT_SECONDS;
    if (S_ISREG(status.st_mode) && is_old) unlinkat(dirfd(listing), entry->d_name, 0);
    if (!S_ISDIR(status.st_mode) || entry->d_name[0] == '.' || depth == DEEPEST_FOLDER) continue;
    char *inner = text_format("%s/%s", folder, entry->d_name);
    prune(inner, depth + 1);
    free(inner);
  }
  closedir(listing);
}

// What is in it will run on the GPU, so no one else may have put it there. Nor may they read the user's code.
static bool make_private(const char *folder) {
  int opened = private_folder_make(folder);
  if (opened < 0) return false;
  bool is_private = !fchmod(opened, 0700);
  close(opened);
  return is_private;
}

void kernel_cache_prepare(struct control *control) {
  // The first moves gputally's cache alone, as CI needs. The second would move the program's own caches too.
  const char *caches = text_or(absolute_in("GPUTALLY_CACHE_HOME"), absolute_in("XDG_CACHE_HOME"));
  const char *home = absolute_in("HOME");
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
    setenv("CUPY_CACHE_SAVE_CUDA_SOURCE", "1", true); // findings point into those files
  } else {
    LOG("goes without a cache of rewritten kernels, as no private folder could be made for it");
  }
  free(folder);
  free(parent);
}

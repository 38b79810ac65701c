#include "cli/options_file.h"

#include "analyse/collect/run_folder.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/whole_file.h"
#include "format/private_folder.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static const char SHELL_SYNTAX[] = " \t\n*?[]\\'\"`$&|;<>(){}#";

bool options_file_is_needed_for(const char *text) { return strpbrk(text, SHELL_SYNTAX); }

void options_file_append(char **options, const char *word) {
  for (const char *at = word; *at; at++)
    text_append(options, "%s%c", strchr(SHELL_SYNTAX, *at) ? "\\" : "", *at);
  text_append(options, " ");
}

// The options decide what the compiler runs, so no one else may be able to change them.
static bool make_private(const char *folder) {
  int opened = private_folder_make(folder);
  if (opened < 0) return false;
  close(opened);
  return !access(folder, W_OK);
}

// The space in gputally's path is often in that of the home folder, so the cache will not always do.
static char *find_folder(void) {
  const struct {
    const char *start, *rest;
  } parents[] = {
      {getenv("XDG_CACHE_HOME"), ""}, {getenv("HOME"), "/.cache"}, {getenv("TMPDIR"), ""}, {"/tmp", ""}};
  for (size_t i = 0; i < COUNT_OF(parents); i++) {
    const char *start = parents[i].start;
    if (!start || start[0] != '/' || options_file_is_needed_for(start)) continue;
    char *parent = text_format("%s%s", start, parents[i].rest);
    char *folder = text_format("%s/gputally-flags-%u", parent, geteuid());
    run_folder_make_all(parent);
    free(parent);
    if (make_private(folder)) return folder;
    free(folder);
  }
  return NULL;
}

char *options_file_write(const char *options, struct error *error) {
  char *folder = find_folder();
  if (!folder) {
    error_set(
        error,
        "the options need a file, as gputally's path has a space or a mark in it, and there is no private "
        "folder for that; set XDG_CACHE_HOME to a folder of your own whose path has none");
    return NULL;
  }
  char *path = text_format("%s/%016" PRIx64, folder, (uint64_t)XXH3_64bits(options, strlen(options)));
  free(folder);
  struct whole_file file = whole_file_begin(path);
  if (file.out) fprintf(file.out, "%s\n", options);
  if (whole_file_commit(&file, error)) return path;
  free(path);
  return NULL;
}

#include "tools/validate/run/changed.h"

#include "base/text.h"

#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool is_later(struct timespec a, struct timespec b) {
  if (a.tv_sec != b.tv_sec) return a.tv_sec > b.tv_sec;
  return a.tv_nsec > b.tv_nsec;
}

bool changed_under(const struct matrix *matrix, const char *path, struct timespec since) {
  if (!path || *path != '/') return false;
  FTS *tree = fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
  if (!tree) return false;
  bool changed = false;
  while (!changed) {
    FTSENT *entry = fts_read(tree);
    if (!entry) break;
    bool is_skipped = !strcmp(entry->fts_name, ".git") || !strcmp(entry->fts_path, matrix->output);
    if (entry->fts_info == FTS_D && is_skipped) fts_set(tree, entry, FTS_SKIP);
    if (entry->fts_info == FTS_F || entry->fts_info == FTS_SL)
      changed = is_later(entry->fts_statp->st_ctim, since);
  }
  fts_close(tree);
  return changed;
}

// Adds the words of a script that may name files that it reads. What follows a '>' is written, and so is left
// out.
static void add_script_words(const char *script, arguments *words) {
  static const char breaks[] = " \t\n;&|<>()=\"'";
  for (const char *in = script; *in;) {
    size_t gap = strspn(in, breaks);
    size_t length = strcspn(in + gap, breaks);
    if (length && !memchr(in, '>', gap)) *LIST_ADD(*words) = text_format("%.*s", (int)length, in + gap);
    in += gap + length;
  }
}

bool changed_named_file(const struct matrix *matrix, const struct workflow *workflow,
                        const struct values *values, struct timespec since) {
  arguments words = {0};
  LIST_EACH (step, workflow->steps) {
    LIST_EACH (word, step->command.words) *LIST_ADD(words) = text_copy(*word);
    if (step->command.script) add_script_words(step->command.script, &words);
  }
  bool changed = false;
  char *folder = workflow_folder(workflow, values);
  LIST_EACH (word, words) {
    char *filled = command_fill(*word, values);
    char *path = text_path_in(folder, filled);
    struct stat status;
    changed |= !stat(path, &status) && S_ISREG(status.st_mode) && changed_under(matrix, path, since);
    free(path);
    free(filled);
  }
  free(folder);
  arguments_free(&words);
  return changed;
}

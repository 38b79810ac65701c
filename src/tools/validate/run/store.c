#include "tools/validate/run/store.h"

#include "analyse/collect/run_folder.h"
#include "base/clock.h"
#include "base/json/fields.h"
#include "base/json/values.h"
#include "base/text.h"
#include "format/timing.h"
#include "tools/validate/run/changed.h"
#include "tools/validate/summary/files.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

// This file marks a folder as a validation's. It is empty once the validation has finished.
#define MARKER ".gputally-validation"
#define UNFINISHED "unfinished\n"

enum { LOCK_SECONDS = 12 }; // for the workers of a validation that was killed to clear up

static const char *const folders[] = {"trees", "cells"};

void store_remove(const char *path) {
  FTS *tree = fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
  if (!tree) return;
  // A folder comes twice. Before its contents it is made writable, and after them it is removed.
  for (const FTSENT *entry = fts_read(tree); entry; entry = fts_read(tree)) {
    if (entry->fts_info == FTS_D)
      chmod(entry->fts_path, 0700);
    else
      remove(entry->fts_path);
  }
  fts_close(tree);
}

// Whether one of the validation's own folders may be cleared. A validation makes no links, so a link leads to
// something of the user's.
static bool may_clear(const struct matrix *matrix, const char *path, bool has_marker, struct error *error) {
  struct stat status;
  if (lstat(path, &status)) return true;
  if (plan_has_input_in(matrix->plan, path))
    return error_set(
        error, "%s holds an input of this validation, and would be cleared; choose another --output", path);
  if (matrix->force || (has_marker && S_ISDIR(status.st_mode))) return true;
  return error_set(
      error, "%s is not from a validation, and would be replaced; choose another --output, or give --force",
      path);
}

// Whether all that a validation writes in the output folder may be replaced. It changes nothing.
static bool may_use(const struct matrix *matrix, bool has_marker, struct error *error) {
  bool good = summary_files_check(matrix, error);
  for (size_t i = 0; good && i < COUNT_OF(folders); i++) {
    char *path = matrix_path(matrix, folders[i], "");
    good = may_clear(matrix, path, has_marker, error);
    free(path);
  }
  return good;
}

// False if another validation holds the lock. A filesystem that has no locks goes without.
static bool try_lock(int marker) { return !flock(marker, LOCK_EX | LOCK_NB) || errno != EWOULDBLOCK; }

static bool lock(int marker) {
  double deadline = clock_seconds() + LOCK_SECONDS;
  while (!try_lock(marker)) {
    if (clock_seconds() > deadline) return false;
    usleep(50000);
  }
  return true;
}

// Opens or creates the marker, if the folder may be used. Returns its descriptor, or -1.
static int open_marker(const struct matrix *matrix, struct error *error) {
  char *path = matrix_path(matrix, MARKER, "");
  int marker = -1;
  if (may_use(matrix, !access(path, F_OK), error)) {
    marker = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (marker < 0) error_set(error, "cannot write in %s: %s", matrix->output, strerror(errno));
  }
  free(path);
  return marker;
}

bool store_open(struct store *store, const struct matrix *matrix, bool may_resume, struct error *error) {
  *store = (struct store){.matrix = matrix, .marker = open_marker(matrix, error)};
  if (store->marker < 0) return false;
  if (!lock(store->marker)) return error_set(error, "another validation is at work in %s", matrix->output);
  struct stat status = {0};
  fstat(store->marker, &status);
  store->is_resumed = may_resume && status.st_size;
  store->stopped = status.st_mtim;

  if (!summary_files_withdraw(matrix->output, matrix->plan, error)) return false;
  for (size_t i = 0; i < COUNT_OF(folders); i++) {
    char *path = matrix_path(matrix, folders[i], "");
    bool is_kept = store->is_resumed && !lstat(path, &status) && S_ISDIR(status.st_mode);
    if (!is_kept) store_remove(path);
    free(path);
  }
  // A resumed validation leaves the marker's time until the kept results are judged, in case it is
  // interrupted too.
  if (store->is_resumed) return true;
  if (pwrite(store->marker, UNFINISHED, strlen(UNFINISHED), 0) <= 0)
    return error_set(error, "cannot write in %s: %s", matrix->output, strerror(errno));
  return true;
}

bool store_withdraw(const char *output, const struct plan *plan, struct error *error) {
  char *path = text_path_in(output, MARKER);
  int marker = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
  free(path);
  bool is_busy = marker >= 0 && !try_lock(marker);
  bool good = is_busy || summary_files_withdraw(output, plan, error);
  if (marker >= 0) close(marker);
  return good;
}

void store_note_work(const struct store *store) { futimens(store->marker, NULL); }

void store_close(struct store *store, bool is_finished) {
  if (store->marker < 0) return;
  if (is_finished && ftruncate(store->marker, 0)) store_note_work(store);
  close(store->marker);
}

static json_t *key_json(uint64_t digest) {
  return taken_string(text_format("%016llx", (unsigned long long)digest));
}

// A digest of all the settings that a build's result depends on. A kept result holds only if it has this key.
static json_t *tree_key(const struct matrix *matrix, const struct tree *tree) {
  uint64_t digest = text_digest(matrix->plan->folder, 0);
  digest = text_digest(matrix->version, digest);
  digest = text_digest(tree->path, digest);
  digest = node_digest(tree->build->node, digest);
  LIST_EACH (revision, tree->build->revisions) digest = text_digest(revision->commit, digest);
  return key_json(digest + matrix->show_arguments); // logs and reports depend on it
}

// The same for a cell. It includes when its build was made, so a new build makes its cells run again.
static json_t *cell_key(const struct matrix *matrix, const struct cell *cell) {
  static const char *const common[] = {"env", "launcher", "timeout"};
  uint64_t digest = text_digest(field_text(cell->tree->result, "made"), 0);
  digest = node_digest(cell->dataset->node, digest);
  digest = node_digest(cell->workflow->node, digest);
  for (size_t i = 0; i < COUNT_OF(common); i++)
    digest = node_digest(node_get(&matrix->plan->root, common[i]), digest);
  return key_json(digest);
}

json_t *store_load(const struct matrix *matrix, const char *folder) {
  char *path = matrix_path(matrix, folder, "result.json");
  json_t *result = json_load_file(path, 0, NULL);
  free(path);
  return result;
}

// Whether a signal comes from outside the program, as when a scheduler ends the whole job.
static bool is_from_outside(uint64_t signal) {
  return signal == SIGTERM || signal == SIGKILL || signal == SIGINT || signal == SIGHUP;
}

// Returns the kept result if it still holds, and takes over `key`. One that does not is removed at once,
// because a later run could no longer tell.
static json_t *recall(const struct store *store, const char *folder, json_t *key, bool is_stale) {
  json_t *result = store_load(store->matrix, folder);
  bool is_current = result && !is_stale && json_equal(json_object_get(result, "key"), key);
  bool is_worth_a_retry =
      result_status(result) == STATUS_DID_NOT_RUN || is_from_outside(field_count(result, "signal"));
  json_decref(key);
  if (is_current && !is_worth_a_retry) return result;
  char *path = matrix_path(store->matrix, folder, "result.json");
  unlink(path);
  free(path);
  json_decref(result);
  return NULL;
}

// Cells may write in a build's folder, so only what changed there after the validation stopped counts.
void store_recall_tree(const struct store *store, struct tree *tree) {
  if (!store->is_resumed) return;
  const struct build *build = tree->build;
  // A build from git has its commits in its key. For any other, the files must be looked at.
  const char *sources = NULL;
  if (!build->repository) sources = build->path ? tree->path : store->matrix->plan->folder;
  bool is_stale = changed_under(store->matrix, sources, store->stopped) || access(tree->path, F_OK);
  tree->result = recall(store, tree->folder, tree_key(store->matrix, tree), is_stale);
}

void store_recall_cell(const struct store *store, struct cell *cell) {
  if (!store->is_resumed) return;
  struct values values = cell_values(store->matrix, cell, NULL);
  char *kept = matrix_path(store->matrix, cell->folder, "result.json");
  struct stat finished = {0};
  bool is_stale = stat(kept, &finished) || !cell->tree->result ||
                  changed_under(store->matrix, cell->dataset->value, finished.st_mtim) ||
                  changed_named_file(store->matrix, cell->workflow, &values, finished.st_mtim);
  LIST_EACH (path, cell->workflow->suppressions)
    is_stale |= changed_under(store->matrix, *path, finished.st_mtim);
  free(kept);
  cell->result = recall(store, cell->folder, cell_key(store->matrix, cell), is_stale);
}

bool store_make_empty(const struct matrix *matrix, const char *folder) {
  char *path = matrix_path(matrix, folder, "");
  store_remove(path);
  bool is_gone = access(path, F_OK);
  run_folder_make_all(path);
  bool good = is_gone && !access(path, W_OK);
  free(path);
  return good;
}

// Writes a result with its key, which it takes over. The file is renamed into place, so an interruption never
// leaves half of one.
static bool keep(const struct matrix *matrix, const char *folder, json_t *result, json_t *key) {
  char *path = matrix_path(matrix, folder, "result.json");
  char *partial = text_format("%s.partial", path);
  json_object_set_new(result, "key", key);
  bool good = !json_dump_file(result, partial, JSON_INDENT(1)) && !rename(partial, path);
  free(partial);
  free(path);
  return good;
}

bool store_keep_tree(const struct matrix *matrix, const struct tree *tree, json_t *result) {
  json_object_set_new(result, "made", key_json(timing_now()));
  return keep(matrix, tree->folder, result, tree_key(matrix, tree));
}

bool store_keep_cell(const struct matrix *matrix, const struct cell *cell, json_t *result) {
  return keep(matrix, cell->folder, result, cell_key(matrix, cell));
}

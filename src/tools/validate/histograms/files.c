#include "tools/validate/histograms/files.h"

#include "analyse/system/child.h"
#include "base/table.h"
#include "base/text.h"
#include "base/text_file.h"
#include "tools/validate/histograms/passages.h"
#include "tools/validate/histograms/rows.h"
#include "tools/validate/histograms/uhi.h"

#include <errno.h>
#include <fnmatch.h>
#include <fts.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { LARGEST_FILE = 1000 * 1000 * 1000, ROOT_SECONDS = 1800 };

static const char HISTOGRAM_FILES[] = "*.@(csv|tsv|json|root)";
static const char PICTURES_AND_LOGS[] = "@(.*|*.@(png|jpg|jpeg|gif|svg|pdf|eps|ps|html|md|log|out|err))";

static bool is_named(const char *path, const char *glob) {
  return !fnmatch(glob, text_file_name(path), FNM_EXTMATCH | FNM_CASEFOLD);
}

static bool begins_with(const char *path, const char *magic, size_t bytes) {
  char start[8] = "";
  FILE *file = fopen(path, "rbe");
  bool begins = file && fread(start, 1, bytes, file) == bytes && !memcmp(start, magic, bytes);
  if (file) fclose(file);
  return begins;
}

// The Python package turns it into UHI JSON.
static char *convert_root_file(const char *path, struct error *error) {
  const char *named = getenv("GPUTALLY_PYTHON"), *python = named && *named ? named : "python3";
  int file = memfd_create("histograms", 0);
  if (file < 0) return error_set(error, "cannot make a temporary file: %s", strerror(errno)), NULL;
  char *output = text_format("/proc/self/fd/%d", file), *text = NULL;
  struct child child =
      child_run((const char *[]){"/usr/bin/env", python, "-m", "gputally.root_files", path, output, NULL},
                (const char *[]){NULL}, ROOT_SECONDS);
  for (size_t length = strlen(child.output); length && child.output[--length] == '\n';)
    child.output[length] = '\0';
  const char *last_break = strrchr(child.output, '\n'), *said = last_break ? last_break + 1 : child.output;
  if (child.timed_out)
    error_set(error, "reading it took over %d s", ROOT_SECONDS);
  else if (child.status && (strstr(said, "No module named") || strstr(said, "/usr/bin/env")))
    error_set(error,
              "ROOT files need the Python package with its extra, gputally[root], in %s or in the Python "
              "that GPUTALLY_PYTHON names: %s",
              python, said);
  else if (child.status)
    error_set(error, "%s", *said ? said : "its reader crashed");
  else
    text = text_file_read(output, LARGEST_FILE, error);
  free(child.output);
  free(output);
  close(file);
  return text;
}

static bool read_by_format(const char *path, char mark, struct histograms *histograms, struct error *error) {
  if (begins_with(path, "PK\3\4", 4))
    return error_set(error, "it is a zip archive or a workbook; save it as CSV or UHI JSON");
  char *text = begins_with(path, "root\0", 5) ? convert_root_file(path, error)
                                              : text_file_read(path, LARGEST_FILE, error);
  if (!text) return false;
  bool is_json = text[strspn(text, " \t\n")] == '{' || is_named(path, "*.json");
  bool good = is_json ? uhi_read(text, histograms, error) : rows_read(text, mark, histograms, error);
  free(text);
  return good;
}

static bool add_other_file(const char *path, struct histograms *histograms, struct error *error) {
  FILE *file = fopen(path, "rbe");
  if (!file) return error_set(error, "cannot read it: %s", strerror(errno));
  char chunk[1 << 16];
  unsigned long long digest = 0;
  for (size_t count; (count = fread(chunk, 1, sizeof chunk, file));) digest = XXH64(chunk, count, digest);
  bool good = !ferror(file) || error_set(error, "cannot read it: %s", strerror(errno));
  fclose(file);
  struct histogram *other = passages_begin(histograms, "");
  char *text = text_format("digest %llx", digest);
  other->is_other_file = true;
  passages_add(other, text_copy(""), text, 0);
  free(text);
  return good;
}

struct search {
  size_t folder_length;
  char mark;
  struct table seen; // patterns may overlap; a file's value is `search` if it holds a histogram
  LIST(char *) other_files;
  struct histograms *histograms;
  struct error *error;
  bool has_found;
};

static bool read_file(struct search *search, const char *path, bool is_other) {
  const char *name = path + search->folder_length + 1;
  size_t first = search->histograms->all.count, seen_before = search->seen.count;
  void **seen = table_slot(&search->seen, name, strlen(name));
  struct error cause;
  bool good = true;
  if (search->seen.count > seen_before)
    good = is_other ? add_other_file(path, search->histograms, &cause)
                    : read_by_format(path, search->mark, search->histograms, &cause);
  for (size_t i = first; i < search->histograms->all.count; i++) {
    struct histogram *histogram = &search->histograms->all.items[i];
    histogram->file = text_copy(name);
    if (histogram->content != CONTENT_TEXT) *seen = search;
  }
  search->has_found |= *seen != NULL;
  return good || error_set(search->error, "%s: %s", name, cause.message);
}

static int by_name(const FTSENT **a, const FTSENT **b) { return strverscmp((*a)->fts_name, (*b)->fts_name); }

// In a folder, only the files whose names say so are taken for histograms.
static bool read_tree(struct search *search, char *path) {
  FTS *tree = fts_open((char *[]){path, NULL}, FTS_LOGICAL | FTS_NOCHDIR, by_name);
  bool good = true;
  for (FTSENT *entry; good && tree && (entry = fts_read(tree));) {
    bool is_named_itself = entry->fts_level == FTS_ROOTLEVEL;
    if (!is_named_itself && is_named(entry->fts_name, PICTURES_AND_LOGS) && entry->fts_info != FTS_DNR)
      continue;
    if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS)
      good = error_set(search->error, "cannot read %s: %s", entry->fts_path, strerror(entry->fts_errno));
    else if (entry->fts_info == FTS_SLNONE)
      good = error_set(search->error, "%s is a link to nothing", entry->fts_path + search->folder_length + 1);
    else if (entry->fts_info == FTS_F && (is_named_itself || is_named(entry->fts_name, HISTOGRAM_FILES)))
      good = read_file(search, entry->fts_path, false);
    else if (entry->fts_info == FTS_F)
      *LIST_ADD(search->other_files) = text_copy(entry->fts_path);
  }
  if (tree) fts_close(tree);
  return good;
}

bool histograms_read(const char *folder, const struct words *patterns, char mark,
                     struct histograms *histograms, struct error *error) {
  struct search search = {strlen(folder), mark, .histograms = histograms, .error = error};
  bool good = true;
  for (size_t i = 0; good && i < patterns->count; i++) {
    struct words paths = {0};
    words_glob(&paths, folder, patterns->items[i]);
    search.has_found = false;
    LIST_EACH (path, paths) good = good && read_tree(&search, *path);
    if (good && !search.has_found)
      good = error_set(error,
                       paths.count ? "%s holds no histogram that is a table, UHI JSON or ROOT's"
                                   : "the workflow wrote no %s into {out}",
                       patterns->items[i]);
    words_free(&paths);
  }
  // These come last, as a later pattern may name one of them.
  LIST_EACH (path, search.other_files) {
    good = good && read_file(&search, *path, true);
    free(*path);
  }
  free(search.other_files.items);
  table_free(&search.seen, NULL);
  return good;
}

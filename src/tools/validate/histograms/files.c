#include "tools/validate/histograms/files.h"

#include "analyse/system/child.h"
#include "base/table.h"
#include "base/text.h"
#include "base/text_file.h"
#include "tools/validate/histograms/tables/rows.h"
#include "tools/validate/histograms/text_values.h"
#include "tools/validate/histograms/uhi.h"
#include "tools/validate/lines.h"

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

static bool name_matches(const char *path, const char *glob) {
  return !fnmatch(glob, text_file_name(path), FNM_EXTMATCH | FNM_CASEFOLD);
}

// Whether the file's first bytes are `magic`, which has at most eight.
static bool begins_with(const char *path, const char *magic, size_t bytes) {
  char start[8] = "";
  FILE *file = fopen(path, "rbe");
  bool begins = file && fread(start, 1, bytes, file) == bytes && !memcmp(start, magic, bytes);
  if (file) fclose(file);
  return begins;
}

// Converts a ROOT file to UHI JSON, which it returns. The Python package does that with uproot, and writes
// the result to a file in memory, because its standard output is mixed with warnings.
static char *convert_root_file(const char *path, struct error *error) {
  const char *python = getenv("GPUTALLY_PYTHON");
  if (!python || !*python) python = "python3";
  int file = memfd_create("histograms", 0);
  if (file < 0) {
    error_set(error, "cannot make a temporary file: %s", strerror(errno));
    return NULL;
  }
  char *output = text_format("/proc/self/fd/%d", file);
  const char *argv[] = {"/usr/bin/env", python, "-m", "gputally.root_files", path, output, NULL};
  struct child child = child_run(argv, (const char *[]){NULL}, ROOT_SECONDS);
  lines_trim_end(child.output);
  const char *message = lines_last(child.output);

  char *text = NULL;
  if (child.timed_out)
    error_set(error, "reading it took over %d s", ROOT_SECONDS);
  else if (child.status && (strstr(message, "No module named") || strstr(message, "/usr/bin/env")))
    error_set(error,
              "ROOT files need the Python package with its extra, gputally[root], in %s or in the Python "
              "that GPUTALLY_PYTHON names: %s",
              python, message);
  else if (child.status)
    error_set(error, "%s", *message ? message : "its reader crashed");
  else
    text = text_file_read(output, LARGEST_FILE, error);
  free(child.output);
  free(output);
  close(file);
  return text;
}

// Reads a file as what its content shows it to be, since users name files freely.
static bool read_by_format(const char *path, char decimal_mark, struct histograms *histograms,
                           struct error *error) {
  if (begins_with(path, "PK\3\4", 4))
    return error_set(error, "it is a zip archive or a workbook; save it as CSV or UHI JSON");
  bool is_root = begins_with(path, "root\0", 5);
  char *text = is_root ? convert_root_file(path, error) : text_file_read(path, LARGEST_FILE, error);
  if (!text) return false;
  bool is_json = text[strspn(text, " \t\n")] == '{' || name_matches(path, "*.json");
  bool good;
  if (is_json)
    good = uhi_read(text, histograms, error);
  else
    good = rows_read(text, decimal_mark, histograms, error);
  free(text);
  return good;
}

// Keeps a digest of a file that is not read as histograms, so that a change in it is still noticed.
static bool add_other_file(const char *path, struct histograms *histograms, struct error *error) {
  FILE *file = fopen(path, "rbe");
  if (!file) return error_set(error, "cannot read it: %s", strerror(errno));
  char chunk[1 << 16];
  unsigned long long digest = 0;
  while (true) {
    size_t count = fread(chunk, 1, sizeof chunk, file);
    if (!count) break;
    digest = XXH64(chunk, count, digest);
  }
  bool good = !ferror(file);
  if (!good) error_set(error, "cannot read it: %s", strerror(errno));
  fclose(file);
  struct histogram *other = text_values_begin(histograms, "");
  char *text = text_format("digest %llx", digest);
  other->is_other_file = true;
  text_values_add(other, text_copy(""), text, 0);
  free(text);
  return good;
}

// The state of one call of histograms_read.
struct collector {
  size_t folder_length; // this much of each path is left out of the file's name
  char decimal_mark;
  // The files that have been read, as patterns may overlap. The value is not NULL if the file has a
  // histogram.
  struct table seen;
  LIST(char *) other_files;
  struct histograms *histograms;
  struct error *error;
  bool has_found; // the current pattern has given a histogram
};

// Adds the histograms of one file, unless it has been read already. Of a file that `is_other`, only a digest
// is kept.
static bool read_file(struct collector *collector, const char *path, bool is_other) {
  const char *name = path + collector->folder_length + 1;
  size_t first = collector->histograms->all.count;
  size_t seen_before = collector->seen.count;
  void **seen = table_slot(&collector->seen, name, strlen(name));
  bool is_new = collector->seen.count > seen_before;
  struct error cause;
  bool good = true;
  if (is_new && is_other)
    good = add_other_file(path, collector->histograms, &cause);
  else if (is_new)
    good = read_by_format(path, collector->decimal_mark, collector->histograms, &cause);

  for (size_t i = first; i < collector->histograms->all.count; i++) {
    struct histogram *histogram = &collector->histograms->all.items[i];
    histogram->file = text_copy(name);
    if (histogram->content != CONTENT_TEXT) *seen = collector;
  }
  if (*seen) collector->has_found = true;
  if (!good) return error_set(collector->error, "%s: %s", name, cause.message);
  return true;
}

static int by_name(const FTSENT **a, const FTSENT **b) { return strverscmp((*a)->fts_name, (*b)->fts_name); }

// Reads a file, or the files under a folder. In a folder, only those whose names say so are taken for
// histograms. Pictures and logs are skipped, as they differ from run to run.
static bool read_tree(struct collector *collector, char *path) {
  FTS *tree = fts_open((char *[]){path, NULL}, FTS_LOGICAL | FTS_NOCHDIR, by_name);
  bool good = true;
  while (good && tree) {
    const FTSENT *entry = fts_read(tree);
    if (!entry) break;
    bool is_named_itself = entry->fts_level == FTS_ROOTLEVEL;
    if (!is_named_itself && name_matches(entry->fts_name, PICTURES_AND_LOGS) && entry->fts_info != FTS_DNR)
      continue;
    if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS)
      good = error_set(collector->error, "cannot read %s: %s", entry->fts_path, strerror(entry->fts_errno));
    else if (entry->fts_info == FTS_SLNONE)
      good = error_set(collector->error, "%s is a link to nothing",
                       entry->fts_path + collector->folder_length + 1);
    else if (entry->fts_info == FTS_F && (is_named_itself || name_matches(entry->fts_name, HISTOGRAM_FILES)))
      good = read_file(collector, entry->fts_path, false);
    else if (entry->fts_info == FTS_F)
      *LIST_ADD(collector->other_files) = text_copy(entry->fts_path);
  }
  if (tree) fts_close(tree);
  return good;
}

bool histograms_read(const char *folder, const struct words *patterns, char decimal_mark,
                     struct histograms *histograms, struct error *error) {
  struct collector collector = {.folder_length = strlen(folder),
                                .decimal_mark = decimal_mark,
                                .histograms = histograms,
                                .error = error};
  bool good = true;
  for (size_t i = 0; good && i < patterns->count; i++) {
    struct words paths = {0};
    words_glob(&paths, folder, patterns->items[i]);
    collector.has_found = false;
    LIST_EACH (path, paths) good = good && read_tree(&collector, *path);
    if (good && !paths.count)
      good = error_set(error, "the workflow wrote no %s into {out}", patterns->items[i]);
    else if (good && !collector.has_found)
      good =
          error_set(error, "%s holds no histogram that is a table, UHI JSON or ROOT's", patterns->items[i]);
    words_free(&paths);
  }
  // The other files come last, as a later pattern may name one of them.
  LIST_EACH (path, collector.other_files) {
    good = good && read_file(&collector, *path, true);
    free(*path);
  }
  free(collector.other_files.items);
  table_free(&collector.seen, NULL);
  return good;
}

#include "analyse/collect/kept_runs.h"

#include "analyse/collect/run_folder.h"
#include "base/clock.h"
#include "base/table.h"
#include "base/text.h"
#include "format/archive.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// A run that still has its live folder is going on, or was killed.
static bool has_finished(const char *folder, const char *name) {
  char *live = text_format("%s/" RUN_FOLDER_PREFIX "%s", folder, name);
  bool is_gone = access(live, F_OK) != 0;
  free(live);
  return is_gone;
}

static void add_file(kept_run_list *runs, struct table *numbers, const char *folder, const char *file) {
  char *path = text_path_in(folder, file);
  char *name = text_format("%.*s", (int)strcspn(file, "-"), file);
  struct stat status;
  if (has_finished(folder, name) && !lstat(path, &status) && S_ISREG(status.st_mode)) {
    size_t number = table_number(numbers, name, strlen(name));
    if (number >= runs->count) LIST_ADD(*runs)->name = text_copy(name);
    struct kept_run *run = &runs->items[number];
    *LIST_ADD(run->files) = text_copy(path);
    uint64_t written = clock_nanoseconds_of(status.st_mtim);
    if (written > run->ended) run->ended = written;
  }
  free(name);
  free(path);
}

// A name that begins with a dot is a summary that is still being written.
static int is_recording(const struct dirent *entry) {
  return entry->d_name[0] != '.' && strchr(entry->d_name, '-') &&
         text_ends_with(entry->d_name, ARCHIVE_SUFFIX);
}

static int compare_ends(const void *one, const void *other) {
  uint64_t first = ((const struct kept_run *)one)->ended;
  uint64_t second = ((const struct kept_run *)other)->ended;
  return (first > second) - (first < second);
}

kept_run_list kept_runs_list(const char *folder) {
  kept_run_list runs = {0};
  struct dirent **entries;
  int count = scandir(folder, &entries, is_recording, versionsort);
  if (count < 0) return runs;
  struct table numbers = {0};
  for (int i = 0; i < count; i++) {
    add_file(&runs, &numbers, folder, entries[i]->d_name);
    free(entries[i]);
  }
  free(entries);
  table_free(&numbers, NULL);
  LIST_SORT(runs, compare_ends);
  return runs;
}

void kept_runs_free(kept_run_list *runs) {
  LIST_EACH (run, *runs) {
    free(run->name);
    words_free(&run->files);
  }
  free(runs->items);
}

static struct kept_process find_process(struct record_span records) {
  const struct record_head *record = records.start;
  size_t words_left = records.bytes / RECORD_WORD;
  while (words_left && record->words && record->words <= words_left) {
    union any_description described;
    if (record->type == DESCRIBE_PROCESS && description_decode(record, &described))
      return (struct kept_process){text_copy(described.process.command), (uint32_t)described.process.rank};
    words_left -= record->words;
    record += record->words;
  }
  return (struct kept_process){0};
}

struct kept_process kept_runs_process_of(const char *path) {
  struct archive_reader *archive = archive_open(path, &(struct error){0});
  if (!archive) return (struct kept_process){0};
  struct kept_process process = find_process(archive_next(archive));
  archive_free(archive);
  return process;
}

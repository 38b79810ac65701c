#include "analyse/collect/rank_markers.h"

#include "analyse/collect/run_folder.h"
#include "base/table.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

// False unless the name is that of the marker of a rank that has exited.
static bool read_marker(DIR *folder, const char *name, struct idle_rank *marker) {
  if (sscanf(name, RANK_EXITED_NAME, &marker->rank.number, &marker->rank.count) != 2) return false;
  char text[sizeof marker->program] = "";
  char *after_pid;
  if (readlinkat(dirfd(folder), name, text, sizeof text - 1) < 0) return false;
  marker->pid = strtoull(text, &after_pid, 10);
  if (*after_pid != ' ') return false;
  snprintf(marker->program, sizeof marker->program, "%s", after_pid + 1);
  return true;
}

// A script may run several programs in turn as one rank, and the last may have been killed.
static bool has_unfinished_process(DIR *folder, struct rank rank) {
  char name[64];
  snprintf(name, sizeof name, RANK_RUNNING_NAME, rank.number, rank.count);
  return !fstatat(dirfd(folder), name, &(struct stat){0}, AT_SYMLINK_NOFOLLOW);
}

static int by_rank(const void *left, const void *right) {
  const struct idle_rank *a = left, *b = right;
  return (a->rank.number > b->rank.number) - (a->rank.number < b->rank.number);
}

idle_rank_list rank_markers_find_idle(const char *run_folder, const struct history *history) {
  idle_rank_list idle = {0};
  DIR *folder = run_folder_list(run_folder);
  if (!folder) return idle;

  struct table recorded = {0};
  LIST_EACH (process, history->processes)
    if ((*process)->events || history_ended_normally(*process))
      *table_slot(&recorded, &(*process)->rank, sizeof(struct rank)) = *process;

  for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder)) {
    struct idle_rank marker;
    if (!read_marker(folder, entry->d_name, &marker) || has_unfinished_process(folder, marker.rank)) continue;
    if (!table_get(&recorded, &marker.rank, sizeof marker.rank)) *LIST_ADD(idle) = marker;
  }
  closedir(folder);
  table_free(&recorded, NULL);
  LIST_SORT(idle, by_rank);
  return idle;
}

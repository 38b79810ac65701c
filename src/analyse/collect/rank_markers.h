// Finds the ranks that ran under the recorder but used no GPU, from the markers that format/rank.h describes.
#pragma once

#include "analyse/model/history.h"
#include "base/memory.h"

struct idle_rank {
  struct rank rank;
  uint64_t pid;
  char program[256];
};
typedef LIST(struct idle_rank) idle_rank_list;

// The ranks that exited, by their markers in the run's folder, and have no process in `history`, in order.
// The caller frees the items.
idle_rank_list rank_markers_find_idle(const char *run_folder, const struct history *history);

#include "analyse/collect/gaps.h"

#include "analyse/system/gpu_use.h"
#include "base/text.h"

#include <errno.h>
#include <stdlib.h>

// A copy, since the program can write over the control file.
static char *text_at(const struct control *control, size_t offset) {
  if (offset >= sizeof control->texts) return text_copy("");
  return text_format("%.*s", (int)(sizeof control->texts - offset), control->texts + offset);
}

static bool may_use_gpu(const struct control *control, const struct control_gap *gap) {
  char *what = text_at(control, gap->what);
  char *opener = text_at(control, gap->opener);
  char *library_path = text_at(control, gap->library_path);
  bool may = gap->reason == GAP_PRIVATE_BINDING ? gpu_use_by_library(what, opener, library_path)
                                                : gpu_use_by_program(what, library_path);
  free(library_path);
  free(opener);
  free(what);
  return may;
}

void gaps_examine_new(struct gap_review *review, const struct control *control) {
  for (uint32_t i = 0; i < control->gap_count && i < CONTROL_GAP_LIMIT; i++) {
    const struct control_gap *gap = &control->gaps[i];
    if (review->findings[i] != GAP_UNEXAMINED || !gap->reason || !gap->is_file) continue;
    review->findings[i] = may_use_gpu(control, gap) ? GAP_WITH_GPU_CODE : GAP_WITHOUT_GPU_CODE;
  }
}

void gaps_describe(struct gap_review *review, const struct control *control, struct feed *feed) {
  gaps_examine_new(review, control);
  for (uint32_t i = 0; i < control->gap_count && i < CONTROL_GAP_LIMIT; i++) {
    const struct control_gap *gap = &control->gaps[i];
    if (!gap->reason || review->findings[i] == GAP_WITHOUT_GPU_CODE) continue;
    char *what = text_at(control, gap->what);
    struct gap_description described = {
        .reason = gap->reason, .error = (uint64_t)gap->code, .may_use_gpu = gap->is_file, .what = what};
    feed_describe(feed, DESCRIPTION(&described));
    free(what);
  }
  if (control->gap_count <= CONTROL_GAP_LIMIT) return;

  // Some gaps found no room. If one of those was a process that could not record, that must still be said.
  struct gap_description overflow = {.reason = GAP_TOO_MANY, .may_use_gpu = true};
  feed_describe(feed, DESCRIPTION(&overflow));
  struct gap_description unrecorded = {.reason = GAP_NOT_RECORDED, .error = ENOSPC, .what = UNKNOWN_PROCESS};
  if (control->unrecorded) feed_describe(feed, DESCRIPTION(&unrecorded));
}

#include "inject/kernels/shadow/summary.h"

#include "inject/kernels/shadow/driver.h"

enum { REGION_BYTES = 1 << REGION_SHIFT };
enum { SUMMARY_BYTES = 8 << 20 }; // it covers 512 GiB
enum { THREADS_IN_BLOCK = 32 };
#define FOUR_GIB ((uint64_t)1 << 32)

_Static_assert(STATE_SUMMARY + offsetof(struct summary_place, first) == STATE_SUMMARY_FIRST &&
                   STATE_SUMMARY + offsetof(struct summary_place, count) == STATE_SUMMARY_COUNT,
               "it is laid out as kernels read it");
_Static_assert(sizeof(struct summary_survey) == SUMMARY_SURVEY_BYTES &&
                   MOST_SUMMARY_SURVEYS * SUMMARY_SURVEY_BYTES == ALL_SUMMARY_SURVEYS_BYTES,
               "they are laid out as the kernel reads them");
_Static_assert(SUMMARY_UNKNOWN == FILL_UNUSABLE, "fills of any length can have this value");

// Kernels add to the lower half of the summary's address only.
static struct range larger_part_within_four_gib(struct range range) {
  uint64_t boundary = least_of(round_up(range.start + 1, FOUR_GIB), range.end);
  struct range below = {range.start, boundary};
  struct range above = {boundary, range.end};
  return range_bytes(below) >= range_bytes(above) ? below : above;
}

void summary_start(struct summary *summary, uint64_t middle) {
  if (summary->was_tried) return;
  summary->was_tried = true;
  uint64_t start;
  if (transfers_are_held_up(summary->transfers)) return;
  if (DRIVER_WAITING(cuMemAlloc_v2, WORD(&start), SUMMARY_BYTES)) return;
  struct range bytes = larger_part_within_four_gib((struct range){start, start + SUMMARY_BYTES});
  transfers_fill(summary->transfers, bytes, SUMMARY_UNKNOWN);
  if (transfers_wait(summary->transfers)) return; // no kernel may see it before it is clear

  uint32_t count = (uint32_t)range_bytes(bytes);
  uint64_t first = greatest_of(middle >> REGION_SHIFT, count / 2) - count / 2;
  struct summary_place place = {bytes.start, (uint32_t)least_of(first, UINT32_MAX - count), count};
  if (!transfers_write_before_kernels(summary->transfers, summary->own_state + STATE_SUMMARY, &place,
                                      sizeof place))
    summary->place = place;
}

bool summary_owns(const struct summary *summary, uint64_t address) {
  return address - summary->place.start < summary->place.count;
}

// Those of the regions that have a byte in the summary, as indexes of that.
static struct range indexes_of(const struct summary *summary, struct range regions) {
  uint64_t first = summary->place.first;
  struct range covered = range_overlap(regions, (struct range){first, first + summary->place.count});
  if (range_is_empty(covered)) return (struct range){0};
  return (struct range){covered.start - first, covered.end - first};
}

// The addresses of the bytes that speak of any of the range. That of the region before it is one of them.
static struct range bytes_about(const struct summary *summary, struct range range) {
  if (range_is_empty(range)) return (struct range){0};
  struct range regions = {greatest_of(range.start >> REGION_SHIFT, 1) - 1,
                          ((range.end - 1) >> REGION_SHIFT) + 1};
  struct range indexes = indexes_of(summary, regions);
  return (struct range){summary->place.start + indexes.start, summary->place.start + indexes.end};
}

void summary_lower(const struct summary *summary, struct range range) {
  transfers_fill(summary->transfers, bytes_about(summary, range), SUMMARY_UNKNOWN);
}

void summary_lower_in(const struct summary *summary, uint64_t stream, struct range range) {
  struct range bytes = bytes_about(summary, range);
  if (range_is_empty(bytes)) return;
  if (transfers_fill_in(summary->transfers, stream, bytes, SUMMARY_UNKNOWN)) summary_lower(summary, range);
}

// A block's neighbours may be freed in other streams at any time, so the bytes that they share stay unknown.
void summary_survey(struct summary *summary, uint64_t stream, struct range block) {
  struct range regions = {round_up(block.start, REGION_BYTES) >> REGION_SHIFT,
                          greatest_of(block.end >> REGION_SHIFT, 1) - 1};
  struct range indexes = indexes_of(summary, regions);
  if (range_is_empty(indexes)) return;
  if (summary->survey_count == MOST_SUMMARY_SURVEYS) summary_flush(summary, stream);
  summary->surveys[summary->survey_count++] =
      (struct summary_survey){(uint32_t)indexes.start, summary->thread_block_count};
  summary->thread_block_count += (uint32_t)range_bytes(indexes);
}

// If the launch fails, the summary only says less than it could.
void summary_flush(struct summary *summary, uint64_t stream) {
  if (!summary->survey_count) return;
  void *arguments[] = {summary->surveys, &summary->survey_count};
  DRIVER_WAITING(cuLaunchKernel, summary->kernel, summary->thread_block_count, 1, 1, THREADS_IN_BLOCK, 1, 1,
                 0, stream, WORD(arguments), 0);
  summary->survey_count = summary->thread_block_count = 0;
}

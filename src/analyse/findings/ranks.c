#include "analyse/findings/ranks.h"

#include "base/invariant.h"
#include "base/order.h"
#include "base/text.h"

#include <stdlib.h>

enum { MOST_RANGES = 12, FEWEST_TO_COMPARE = 3, SECOND = 1000 * 1000 * 1000 };

// A process's facts come together, so only the last entry can be its rank's. merge_repeats does the rest.
void ranks_count_occurrences(struct finding *finding, struct rank rank, const struct fact *fact) {
  rank_list *ranks = &finding->ranks;
  if (!ranks->count || ranks->items[ranks->count - 1].rank != rank.number)
    LIST_ADD(*ranks)->rank = rank.number;
  struct rank_share *share = &ranks->items[ranks->count - 1];
  share->count += fact->count;
  share->bytes += fact->bytes;
}

static int by_rank(const void *left, const void *right) {
  const struct rank_share *a = left;
  const struct rank_share *b = right;
  return order_ascending(a->rank, b->rank);
}

static uint64_t sum(uint64_t a, uint64_t b) { return a + b; }
static uint64_t larger(uint64_t a, uint64_t b) { return a > b ? a : b; }

// Sorts the list and leaves one entry for each rank. A rank has several if it ran several processes.
static void merge_repeats(rank_list *ranks, uint64_t (*merge)(uint64_t, uint64_t)) {
  LIST_SORT(*ranks, by_rank);
  size_t kept = 0;
  LIST_EACH (share, *ranks) {
    if (!kept || ranks->items[kept - 1].rank != share->rank) {
      ranks->items[kept++] = *share;
      continue;
    }
    struct rank_share *last = &ranks->items[kept - 1];
    last->count = merge(last->count, share->count);
    last->bytes = merge(last->bytes, share->bytes);
  }
  ranks->count = kept;
}

// Returns "ranks 0-3, 7" or the like. The list must be in order.
static char *listed(const rank_list *ranks) {
  ASSERT(ranks->count);
  char *text = text_copy(ranks->count == 1 ? "rank" : "ranks");
  size_t first = 0;
  for (size_t ranges = 0; first < ranks->count && ranges < MOST_RANGES; ranges++) {
    size_t last = first;
    while (last + 1 < ranks->count && ranks->items[last + 1].rank == ranks->items[last].rank + 1) last++;
    if (ranges) text_append(&text, ",");
    text_append(&text, " %u", ranks->items[first].rank);
    if (last > first) text_append(&text, "-%u", ranks->items[last].rank);
    first = last + 1;
  }
  if (first < ranks->count) text_append(&text, " and %zu more", ranks->count - first);
  return text;
}

static int ascending(const void *left, const void *right) {
  uint64_t a = *(const uint64_t *)left;
  uint64_t b = *(const uint64_t *)right;
  return order_ascending(a, b);
}

// A quantity by which ranks are compared.
struct measure {
  uint64_t (*value)(const struct rank_share *share);
  struct phrase (*phrase)(uint64_t value);
  uint64_t margin; // less than this above the median is no difference
};

static uint64_t bytes_of(const struct rank_share *share) { return share->bytes; }
static uint64_t count_of(const struct rank_share *share) { return share->count; }
static struct phrase times(uint64_t count) { return text_count(count, "time"); }

static const struct measure by_bytes = {.value = bytes_of, .phrase = text_bytes};
static const struct measure by_occurrences = {.value = count_of, .phrase = times};
static const struct measure by_duration = {.value = count_of, .phrase = text_duration, .margin = SECOND};

// Marks the ranks that have at least twice the median. Returns "rank 3 stands out: 4.0 MB, against a median
// of 1.0 MB", or NULL if there are none.
static char *find_outliers(rank_list *ranks, const struct measure *measure) {
  if (ranks->count < FEWEST_TO_COMPARE) return NULL;
  uint64_t *values = memory_zeroed(ranks->count * sizeof *values);
  for (size_t i = 0; i < ranks->count; i++) values[i] = measure->value(&ranks->items[i]);
  qsort(values, ranks->count, sizeof *values, ascending);
  uint64_t median = values[ranks->count / 2];
  uint64_t most = values[ranks->count - 1];
  free(values);
  if (!median) return NULL;

  rank_list outliers = {0};
  LIST_EACH (share, *ranks) {
    uint64_t value = measure->value(share);
    if (value / 2 < median || value - median < measure->margin) continue;
    share->stands_out = true;
    *LIST_ADD(outliers) = *share;
  }
  if (!outliers.count) return NULL;
  char *sentence = listed(&outliers);
  const char *verb = outliers.count > 1 ? "stand out: up to" : "stands out:";
  text_append(&sentence, " %s %s, against a median of %s", verb, measure->phrase(most).text,
              measure->phrase(median).text);
  free(outliers.items);
  return sentence;
}

// Says in words on which of the job's ranks the finding is.
static void explain_where(struct finding *finding, uint32_t rank_count) {
  merge_repeats(&finding->ranks, sum);
  struct phrase all = text_count(rank_count, "rank");
  if (finding->ranks.count == rank_count) {
    finding->where = text_format("on all %s", all.text);
  } else {
    char *list = listed(&finding->ranks);
    finding->where = text_format("only on %s, of %s", list, all.text);
    free(list);
  }
  char *outliers = find_outliers(&finding->ranks, finding->bytes ? &by_bytes : &by_occurrences);
  if (outliers) text_append(&finding->where, "; %s", outliers);
  free(outliers);
}

// `present` must be in order.
static void note_missing(struct findings *findings, const rank_list *present) {
  rank_list missing = {0};
  size_t next = 0;
  for (uint32_t rank = 0; rank < findings->rank_count; rank++) {
    if (next < present->count && present->items[next].rank == rank)
      next++;
    else
      LIST_ADD(missing)->rank = rank;
  }
  findings->missing_ranks = (uint32_t)missing.count;
  if (missing.count)
    findings_add_shortfall(
        findings, SHORTFALL_RANKS, listed(&missing),
        text_copy("no GPU activity of theirs is recorded here; for one report on a whole job, "
                  "run every rank under gputally with the same -o folder"));
  free(missing.items);
}

static void note_outliers(struct findings *findings, rank_list *ranks, const char *subject,
                          const struct measure *measure) {
  char *sentence = find_outliers(ranks, measure);
  if (sentence) words_add(&findings->outliers, text_format("%s, %s", subject, sentence));
  free(sentence);
}

// A process that vanished before its first event says nothing of what its rank would have done.
static bool has_vanished(const struct process_history *process) {
  return !process->events && !history_ended_normally(process) && process->ending != ENDING_SIGNAL;
}

void ranks_conclude(struct findings *findings) {
  rank_list ranks = {0}; // each counts its rank's nanoseconds, and its bytes at the peak
  LIST_EACH (each, findings->history->processes) {
    const struct process_history *process = *each;
    if (process->rank.count > findings->rank_count) findings->rank_count = process->rank.count;
    if (!process->rank.count || has_vanished(process)) continue;
    *LIST_ADD(ranks) = (struct rank_share){
        .rank = process->rank.number, .count = process->elapsed, .bytes = memory_total(&process->peak)};
  }
  merge_repeats(&ranks, larger);
  note_missing(findings, &ranks);
  note_outliers(findings, &ranks, "in peak memory", &by_bytes);
  note_outliers(findings, &ranks, "in time", &by_duration);
  free(ranks.items);
  LIST_EACH (finding, findings->all)
    if ((*finding)->ranks.count) explain_where(*finding, findings->rank_count);
}

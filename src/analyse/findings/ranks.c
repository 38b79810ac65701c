#include "analyse/findings/ranks.h"

#include "base/text.h"

#include <stdlib.h>

enum { MOST_RUNS = 12, FEWEST_TO_COMPARE = 3, SECOND = 1000 * 1000 * 1000 };

void ranks_count_occurrences(struct finding *finding, struct rank rank, const struct fact *fact) {
  rank_list *ranks = &finding->ranks;
  if (!ranks->count || ranks->items[ranks->count - 1].rank != rank.number)
    LIST_ADD(*ranks)->rank = rank.number;
  ranks->items[ranks->count - 1].count += fact->count;
  ranks->items[ranks->count - 1].bytes += fact->bytes;
}

static int by_rank(const void *left, const void *right) {
  const struct rank_share *a = left, *b = right;
  return (a->rank > b->rank) - (a->rank < b->rank);
}

static void join_repeats(rank_list *ranks, bool adds_up) {
  LIST_SORT(*ranks, by_rank);
  size_t kept = 0;
  LIST_EACH (share, *ranks) {
    struct rank_share *last = kept ? &ranks->items[kept - 1] : NULL;
    if (!last || last->rank != share->rank) {
      ranks->items[kept++] = *share;
      continue;
    }
    last->count = adds_up                      ? last->count + share->count
                  : last->count > share->count ? last->count
                                               : share->count;
    last->bytes = adds_up                      ? last->bytes + share->bytes
                  : last->bytes > share->bytes ? last->bytes
                                               : share->bytes;
  }
  ranks->count = kept;
}

// "ranks 0-3, 7"
static char *listed(const rank_list *ranks) {
  char *text = text_copy(ranks->count == 1 ? "rank" : "ranks");
  for (size_t first = 0, last, runs = 0; first < ranks->count; first = last + 1) {
    if (runs++ == MOST_RUNS) {
      text_append(&text, " and %zu more", ranks->count - first);
      break;
    }
    for (last = first; last + 1 < ranks->count && ranks->items[last + 1].rank == ranks->items[last].rank + 1;)
      last++;
    text_append(&text, "%s %u", first ? "," : "", ranks->items[first].rank);
    if (last > first) text_append(&text, "-%u", ranks->items[last].rank);
  }
  return text;
}

static int ascending(const void *left, const void *right) {
  uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
  return (a > b) - (a < b);
}

static struct phrase times(uint64_t count) { return text_count(count, "time"); }

struct measure {
  bool is_in_bytes; // which field of a share has it
  uint64_t margin;  // less than this above the median is no difference
  struct phrase (*phrase)(uint64_t);
};

// "rank 3 stands out: 4.0 MB, against a median of 1.0 MB", or NULL. It marks those with twice the median.
static char *find_outliers(rank_list *ranks, struct measure measure) {
  if (ranks->count < FEWEST_TO_COMPARE) return NULL;
  uint64_t *values = memory_zeroed(ranks->count * sizeof *values);
  for (size_t i = 0; i < ranks->count; i++)
    values[i] = measure.is_in_bytes ? ranks->items[i].bytes : ranks->items[i].count;
  qsort(values, ranks->count, sizeof *values, ascending);
  uint64_t median = values[ranks->count / 2], most = values[ranks->count - 1];
  free(values);
  rank_list outliers = {0};
  LIST_EACH (share, *ranks) {
    uint64_t value = measure.is_in_bytes ? share->bytes : share->count;
    if (!median || value / 2 < median || value - median < measure.margin) continue;
    share->stands_out = true;
    *LIST_ADD(outliers) = *share;
  }
  if (!outliers.count) return NULL;
  char *sentence = listed(&outliers);
  text_append(&sentence, " %s %s, against a median of %s",
              outliers.count > 1 ? "stand out: up to" : "stands out:", measure.phrase(most).text,
              measure.phrase(median).text);
  free(outliers.items);
  return sentence;
}

static void explain(struct finding *finding, uint32_t of) {
  join_repeats(&finding->ranks, true);
  char *list = listed(&finding->ranks);
  finding->where = finding->ranks.count == of
                       ? text_format("on all %s", text_count(of, "rank").text)
                       : text_format("only on %s, of %s", list, text_count(of, "rank").text);
  char *outliers = find_outliers(&finding->ranks,
                                 (struct measure){finding->bytes, 0, finding->bytes ? text_bytes : times});
  if (outliers) text_append(&finding->where, "; %s", outliers);
  free(outliers);
  free(list);
}

static void note_missing(struct findings *findings, const rank_list *present) {
  rank_list missing = {0};
  for (uint32_t rank = 0, next = 0; rank < findings->rank_count; rank++)
    if (next < present->count && present->items[next].rank == rank)
      next++;
    else
      LIST_ADD(missing)->rank = rank;
  findings->missing_ranks = (uint32_t)missing.count;
  if (missing.count)
    findings_add_shortfall(
        findings, SHORTFALL_RANKS, listed(&missing),
        text_copy("no GPU activity of theirs is recorded here; for one report on a whole job, "
                  "run every rank under gputally with the same -o folder"));
  free(missing.items);
}

static void note_outliers(struct findings *findings, rank_list *ranks, const char *subject,
                          struct measure measure) {
  char *sentence = find_outliers(ranks, measure);
  if (sentence) words_add(&findings->outliers, text_format("%s, %s", subject, sentence));
  free(sentence);
}

void ranks_conclude(struct findings *findings) {
  rank_list ranks = {0}; // the count is each one's time, and the bytes its peak
  LIST_EACH (each, findings->history->processes) {
    const struct process_history *process = *each;
    // One that vanished before its first event says nothing of what its rank would have done.
    bool has_vanished =
        !process->events && !history_ended_normally(process) && process->ending != ENDING_SIGNAL;
    if (process->rank.count && !has_vanished)
      *LIST_ADD(ranks) =
          (struct rank_share){process->rank.number, false, process->elapsed, memory_total(&process->peak)};
    if (process->rank.count > findings->rank_count) findings->rank_count = process->rank.count;
  }
  join_repeats(&ranks, false);
  note_missing(findings, &ranks);
  note_outliers(findings, &ranks, "in peak memory", (struct measure){true, 0, text_bytes});
  note_outliers(findings, &ranks, "in time", (struct measure){false, SECOND, text_duration});
  free(ranks.items);
  LIST_EACH (finding, findings->all)
    if ((*finding)->ranks.count) explain(*finding, findings->rank_count);
}

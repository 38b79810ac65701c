#include "analyse/collect/feed.h"

#include "analyse/collect/kept_sources.h"
#include "analyse/collect/kept_symbols.h"
#include "analyse/collect/shared_memory.h"
#include "analyse/collect/summary.h"
#include "analyse/collect/survey.h"
#include "analyse/symbols/owners.h"
#include "analyse/symbols/symbolise.h"

static void pass_on(struct feed *feed, struct record_span records) {
  replay_records(feed->process, records);
  if (feed->archive) archive_add(feed->archive, records);
}

size_t feed_drain(struct feed *feed, bool to_the_end, size_t budget) {
  size_t total = 0;
  for (struct record_span records;
       total < budget && (records = spool_reader_next(feed->spool, to_the_end)).bytes;) {
    pass_on(feed, records);
    total += records.bytes;
    uint64_t position = spool_reader_position(feed->spool);
    if (position % SEGMENT_BYTES && !to_the_end) continue;
    // A segment is given back only when it is safe in the kept recording.
    if (feed->archive) archive_flush(feed->archive, position);
    if (feed->recycling) spool_reader_recycle(feed->spool);
  }
  return total;
}

void feed_describe(struct feed *feed, const struct description *description) {
  struct record_head record[RECORD_MAX_BYTES / RECORD_WORD];
  record[0] = description_encode(description, record);
  pass_on(feed, (struct record_span){record, (size_t)record->words * RECORD_WORD});
}

struct process_end feed_spool_end(const struct feed *feed, bool still_running) {
  const struct spool_header *header = spool_reader_header(feed->spool);
  int loss = spool_reader_loss(feed->spool);
  if (loss) return (struct process_end){ENDING_EVENTS_LOST, loss};
  if (still_running) return (struct process_end){ENDING_STILL_RUNNING, 0};
  return (struct process_end){header->ending < ENDING_LIMIT ? header->ending : ENDING_UNKNOWN,
                              (int)header->code};
}

static void add_counted_launches(struct feed *feed) {
  const struct launch_counter *counters = spool_reader_header(feed->spool)->counters;
  for (size_t i = 0; i < LAUNCH_COUNTER_COUNT; i++)
    for (size_t j = 0; j < COUNTS_IN_A_COUNTER; j++) {
      const struct launch_count *count = &counters[i].counts[j];
      struct event event = {{EVENT_WORK, 0, sizeof event / RECORD_WORD, count->api, 0},
                            .bytes = count->launches};
      if (event.bytes) pass_on(feed, (struct record_span){&event, sizeof event});
    }
}

// Symbols are read as each process ends, since a script may go on to rebuild or remove its files.
bool feed_finish(struct feed *feed, struct process_end end, struct error *error) {
  if (feed->spool && end.ending != ENDING_EVENTS_LOST && end.ending != ENDING_STILL_RUNNING)
    add_counted_launches(feed);
  if (!replay_has_ended(feed->process))
    feed_describe(feed, &(struct description){
                            DESCRIBE_END,
                            4,
                            0,
                            (uint64_t[]){end.ending, (uint64_t)end.code, feed->elapsed, feed->is_program},
                            {0}});
  const struct process_history *outcome = replay_judge(feed->process);
  if (feed->archive || feed->summary || (outcome->facts.all.count && feed->recycling))
    symbolise(&feed->history->code, owner_may_be_user);
  if (feed->recycling) shared_memory_review(feed, outcome); // a later report may lack the source
  if (feed->archive) replay_each_address(feed->process, kept_symbols_add, feed->archive);
  if (feed->summary) summary_write(feed->process, feed->archive = feed->summary);
  if (feed->archive) kept_sources_add(feed->history, outcome, feed->archive);
  if (feed->recycling) survey_process(feed, outcome); // a later report would see other files
  replay_free(feed->process);
  bool kept = !feed->archive ||
              archive_close(feed->archive, feed->spool ? spool_reader_position(feed->spool) : 0, error);
  if (feed->spool) spool_reader_close(feed->spool);
  return kept;
}

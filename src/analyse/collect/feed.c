#include "analyse/collect/feed.h"

#include "analyse/collect/kept_sources.h"
#include "analyse/collect/kept_symbols.h"
#include "analyse/collect/shared_memory.h"
#include "analyse/collect/summary.h"
#include "analyse/collect/survey.h"
#include "analyse/symbols/owners.h"
#include "analyse/symbols/symbolise.h"
#include "base/invariant.h"

static void pass_on(struct feed *feed, struct record_span records) {
  replay_records(feed->process, records);
  if (feed->archive) archive_add(feed->archive, records);
}

size_t feed_drain(struct feed *feed, bool to_the_end, size_t budget) {
  size_t total = 0;
  while (total < budget) {
    struct record_span records = spool_reader_next(feed->spool, to_the_end);
    if (!records.bytes) break;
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
  struct record_buffer buffer;
  pass_on(feed, description_to_record(description, &buffer));
}

struct process_end feed_spool_end(const struct feed *feed, bool still_running) {
  const struct spool_header *header = spool_reader_header(feed->spool);
  int loss = spool_reader_loss(feed->spool);
  if (loss) return (struct process_end){ENDING_EVENTS_LOST, loss};
  if (still_running) return (struct process_end){ENDING_STILL_RUNNING, 0};
  uint32_t ending = header->ending; // read once, since the program can write over it
  if (ending >= ENDING_LIMIT) ending = ENDING_UNKNOWN;
  return (struct process_end){(enum ending)ending, (int)header->code};
}

// The launches that threads had counted in the spool's header, and not yet recorded, when the process ended.
static void add_counted_launches(struct feed *feed) {
  const struct launch_counter *counters = spool_reader_header(feed->spool)->counters;
  for (size_t i = 0; i < LAUNCH_COUNTER_COUNT; i++)
    for (size_t j = 0; j < COUNTS_IN_A_COUNTER; j++) {
      const struct launch_count *count = &counters[i].counts[j];
      struct event event = {
          .head = {.type = EVENT_WORK, .words = sizeof event / RECORD_WORD, .api = count->api},
          .work.launches = count->launches};
      if (event.work.launches) pass_on(feed, (struct record_span){&event, sizeof event});
    }
}

static void record_end(struct feed *feed, struct process_end end) {
  if (feed->spool && end.ending != ENDING_EVENTS_LOST && end.ending != ENDING_STILL_RUNNING)
    add_counted_launches(feed);
  if (replay_has_ended(feed->process)) return;
  struct end_description described = {.ending = end.ending,
                                      .code = (uint64_t)end.code,
                                      .elapsed = feed->elapsed,
                                      .is_program = feed->is_program};
  feed_describe(feed, DESCRIPTION(&described));
}

// Adds all that a later report could not find out: that one may run elsewhere, or after the program's files
// and its source have changed.
static void complete_recording(struct feed *feed, const struct process_history *outcome) {
  if (feed->recycling) shared_memory_review(feed, outcome);
  if (feed->archive) replay_each_address(feed->process, kept_symbols_add, feed->archive);
  if (feed->summary) {
    ASSERT(!feed->archive);
    feed->archive = feed->summary;
    summary_write(feed->process, feed->archive);
  }
  if (feed->archive) kept_sources_add(feed->history, outcome, feed->archive);
  if (feed->recycling) survey_process(feed, outcome);
}

bool feed_finish(struct feed *feed, struct process_end end, struct error *error) {
  record_end(feed, end);
  const struct process_history *outcome = replay_judge(feed->process);
  // Symbols are read as each process ends, since a script may go on to rebuild or remove its files.
  bool is_kept = feed->archive || feed->summary;
  if (is_kept || (feed->recycling && outcome->facts.all.count))
    symbolise(&feed->history->code, owner_may_be_user);
  complete_recording(feed, outcome);
  replay_free(feed->process);

  uint64_t position = 0;
  if (feed->spool) {
    position = spool_reader_position(feed->spool);
    spool_reader_close(feed->spool);
  }
  return !feed->archive || archive_close(feed->archive, position, error);
}

#include "../support/support.h"
#include "analyse/check/checks.h"
#include "analyse/collect/kept.h"
#include "analyse/collect/run_folder.h"
#include "analyse/model/replay.h"
#include "analyse/report/trace.h"
#include "analyse/symbols/owners.h"
#include "analyse/symbols/symbolise.h"
#include "format/migration.h"
#include "readers.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static struct trace *begin(struct history *history) {
  struct trace *trace = trace_begin(nowhere(), 0);
  *history = (struct history){.watcher = trace_watcher(trace)};
  return trace;
}

static void conclude(struct history *history, struct trace *trace, bool is_damaged) {
  struct findings findings;
  struct suppressions none = {0};
  symbolise(&history->code, owner_may_be_user);
  checks_run(&findings, history, (const char *[]){"wrap*", NULL});
  require(!is_damaged || (findings.shortfalls & shortfall_bit(SHORTFALL_EVENTS_LOST)));
  write_every_report(&findings, &none);
  trace_end(trace, &(struct report){&findings, &none, .folder = "/work"});
  findings_free(&findings);
  history_free(history);
}

static void replay(struct record_span records) {
  struct history history;
  struct trace *trace = begin(&history);
  struct process *process = replay_begin(&history);
  bool is_whole = replay_records(process, records);
  replay_judge(process);
  replay_free(process);
  conclude(&history, trace, !is_whole);
}

// The input is read as each version of the format.
void read_records(struct input input) {
  for (uint32_t version = OLDEST_FORMAT_VERSION; version <= FORMAT_VERSION; version++) {
    struct migration migration = {0};
    replay(migration_apply(&migration, version, (struct record_span){input.data, input.bytes}));
    migration_free(&migration);
  }
}

static void read_kept(const char *path) {
  struct history history;
  struct trace *trace = begin(&history);
  kept_read(path, NULL, &(struct reading_progress){0}, &history, &(struct error){0});
  conclude(&history, trace, false);
}

void read_recording(struct input input) { read_kept(save("input.gtr", input)); }

// The input is the one segment. Its last bytes also make the header's numbers, and its first launch counter.
void read_spool(struct input input) {
  static union {
    struct spool_header header;
    uint8_t bytes[SPOOL_HEADER_BYTES + SEGMENT_BYTES];
  } spool;
  uint8_t last[8] = {0};
  if (input.bytes > SEGMENT_BYTES) return;
  if (input.bytes >= sizeof last) memcpy(last, input.data + input.bytes - sizeof last, sizeof last);
  memset(&spool, 0, sizeof spool);
  spool.header = (struct spool_header){SPOOL_MAGIC,
                                       FORMAT_VERSION - last[1] % 2,
                                       .locked = true,
                                       .ending = last[0] ^ ENDING_EXIT,
                                       .code = last[1],
                                       .segments_open = last[2] ^ 1u,
                                       .segments_read = last[3],
                                       .extent = {last[4], last[5]},
                                       .counters = {{{{last[6], last[7]}}}}};
  memcpy(spool.bytes + SPOOL_HEADER_BYTES, input.data, input.bytes);
  mkdir(RUN_FOLDER_PREFIX "killed", 0700);
  save(RUN_FOLDER_PREFIX "killed/0" SPOOL_SUFFIX, (struct input){spool.bytes, sizeof spool});
  read_kept(".");
}

// Its `words` is 0 if there is none.
static struct record_head *any_record(uint8_t *data, size_t bytes, uint64_t *seed) {
  static struct record_head none;
  struct record_head *record = (struct record_head *)data, *end = record + bytes / RECORD_WORD,
                     *picked = &none;
  // Each type is as likely as another, or the many symbols would get all the attention.
  size_t counts[256] = {0}, types = 0;
  for (; record < end && record->words && record->words <= end - record; record += record->words) {
    bool is_first = !counts[record->type]++;
    types += is_first;
    if (is_first ? !random_below(seed, types)
                 : record->type == picked->type && !random_below(seed, counts[record->type]))
      picked = record;
  }
  return picked;
}

static uint64_t any_number(uint64_t old, uint64_t *seed) {
  uint64_t power = (uint64_t)1 << random_below(seed, 64);
  const uint64_t numbers[] = {0,           UINT64_MAX,
                              power,       power - 1,
                              -power,      random_below(seed, 40),
                              old + 1,     old - 1,
                              old ^ power, old ^ (1u << random_below(seed, 16))};
  return numbers[random_below(seed, COUNT_OF(numbers))];
}

size_t mutate_records(uint8_t *data, size_t bytes, size_t room, uint64_t seed) {
  struct record_head *record = any_record(data, bytes, &seed), *other = any_record(data, bytes, &seed);
  if (record->words < 2 || other->words < 2) return LLVMFuzzerMutate(data, bytes, room);
  size_t length = (size_t)record->words * RECORD_WORD, after = bytes - (size_t)((uint8_t *)record - data);
  size_t fields = record->type >= DESCRIBE_PROCESS && record->result && record->result < record->words
                      ? record->result
                      : record->words - 1u;
  uint64_t *field = (uint64_t *)record + 1 + random_below(&seed, fields);
  switch (random_below(&seed, 12)) {
  case 0: memmove(record, (uint8_t *)record + length, after - length); return bytes - length;
  case 1:
  case 2: {
    static uint8_t copy[UINT16_MAX * RECORD_WORD];
    size_t added = (size_t)other->words * RECORD_WORD;
    if (bytes + added > room) return bytes;
    memcpy(copy, other, added);
    memmove((uint8_t *)record + added, record, after);
    memcpy(record, copy, added);
    return bytes + added;
  }
  case 3: record->type = (uint8_t)((record->type & DESCRIBE_PROCESS) + random_below(&seed, 40)); break;
  case 4: record->flags ^= (uint8_t)(1 << random_below(&seed, 8)); break;
  case 5: record->api = other->api; break;
  case 6: record->result = (uint16_t)any_number(record->result, &seed); break;
  case 7: *field = ((uint64_t *)other)[1 + random_below(&seed, other->words - 1u)]; break;
  case 8:
    ((uint8_t *)(record + 1))[random_below(&seed, length - RECORD_WORD)] = (uint8_t)seed % 3 * '<';
    break;
  default: *field = any_number(*field, &seed);
  }
  return bytes;
}

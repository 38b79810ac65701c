// Feeds the model a long run of correct work in streams, and then one race, for bench/streams.py. It prints
// the processor time, the peak memory, and the number of races that were found.
//
// usage: order_load operations|streams COUNT
#include "analyse/model/replay.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

enum { STREAMS = 64, CONTEXT = 0xC0, PIECE_BYTES = 256, PIECES = 1024 };
enum { CALL_WORK = 1, CALL_STREAM };

static const uint64_t weights = 0x10000000, buffers = 0x70000000;

static struct process *process;
static uint64_t operations;

_Noreturn void memory_exhausted(void) { abort(); }

static void feed(const void *record) {
  if (!replay_records(process, (struct record_span){record, record_bytes(record)})) abort();
}

static void describe(const struct description *description) {
  struct record_head record[64];
  record[0] = description_encode(description, record);
  feed(record);
}

static void emit(uint8_t type, uint16_t call, struct event event) {
  event.head = (struct record_head){.type = type, .words = sizeof event / RECORD_WORD, .api = call};
  event.thread = 1;
  feed(&event);
}

static void create_stream(uint64_t stream) {
  emit(EVENT_ACQUIRE, CALL_STREAM, (struct event){.acquire = {.handle = stream, .context = CONTEXT}});
  describe(DESCRIPTION(&(struct stream_description){stream, STREAM_NON_BLOCKING, stream, CONTEXT, 0}));
}

static void copy(uint64_t stream, uint64_t destination, uint64_t source) {
  emit(EVENT_ENQUEUE, CALL_WORK,
       (struct event){.enqueue = {++operations, stream, .kind = OPERATION_TRANSFER}});
  emit(EVENT_TRANSFER, CALL_WORK,
       (struct event){.transfer = {destination, PIECE_BYTES, source, PIECE_BYTES}});
}

static void launch(uint64_t stream, uint64_t updated) {
  emit(EVENT_WORK, CALL_WORK,
       (struct event){.work = {.launches = 1, .operation = ++operations, .stream = (uint32_t)stream}});
  describe(DESCRIPTION(&(struct access_description){operations, ACCESS_READS | ACCESS_WRITES, updated,
                                                    .row_bytes = 4, .rows = PIECE_BYTES / 8, .row_pitch = 8,
                                                    .layers = 1}));
}

static void order(uint64_t first, uint64_t then) {
  emit(EVENT_SIGNAL, CALL_WORK, (struct event){.stream_sync = {first, SYNC_EVENT, .object = 1}});
  emit(EVENT_STREAM_WAIT, CALL_WORK, (struct event){.stream_sync = {then, SYNC_EVENT, .object = 1}});
}

// Each stream copies shared weights into its next piece, and hands that on to a neighbour's kernel. The host
// waits only before the pieces are used again, which is after more operations than the model remembers.
static void many_operations(uint64_t count) {
  for (uint64_t stream = 1; stream <= STREAMS; stream++) create_stream(stream);
  for (uint64_t turn = 0; operations < count; turn++) {
    uint64_t piece = turn % ((uint64_t)STREAMS * PIECES);
    if (!piece)
      emit(EVENT_HOST_WAIT, CALL_WORK,
           (struct event){.host_wait = {.kind = SYNC_CONTEXT, .object = CONTEXT}});
    uint64_t producer = turn % STREAMS + 1;
    uint64_t consumer = (turn + STREAMS - 1) % STREAMS + 1;
    copy(producer, buffers + piece * PIECE_BYTES, weights);
    order(producer, consumer);
    launch(consumer, buffers + piece * PIECE_BYTES);
  }
}

// The host never waits, so no stream is known to be done.
static void many_streams(uint64_t count) {
  for (uint64_t stream = 1; stream <= count; stream++) {
    create_stream(stream);
    copy(stream, buffers + stream * PIECE_BYTES, weights);
    emit(EVENT_SIGNAL, CALL_WORK, (struct event){.stream_sync = {stream, SYNC_EVENT, .object = stream}});
    emit(EVENT_RELEASE, CALL_STREAM, (struct event){.release.handle = stream});
  }
}

static uint64_t races_in(const struct process_history *outcome) {
  uint64_t races = 0;
  LIST_EACH (fact, outcome->facts.all)
    if ((*fact)->key.kind == FACT_STREAM_RACE) races += (*fact)->count;
  return races;
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  static struct history history;
  process = replay_begin(&history);
  describe(DESCRIPTION(&(struct process_description){.flags = PROCESS_CHECKS_KERNELS}));
  describe(DESCRIPTION(&(struct api_description){CALL_WORK, "work", "CUDA", "", ""}));
  describe(DESCRIPTION(&(struct api_description){CALL_STREAM, "stream", "CUDA", "STREAM", ""}));
  uint64_t count = strtoull(argv[2], NULL, 10);
  if (!strcmp(argv[1], "streams"))
    many_streams(count);
  else
    many_operations(count);

  for (uint64_t stream = UINT32_MAX - 1; stream <= UINT32_MAX; stream++) {
    create_stream(stream);
    launch(stream, weights - PIECE_BYTES);
  }
  uint64_t races = races_in(replay_judge(process));
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  printf("seconds %.2f\nmegabytes %.0f\nraces %llu\n", (double)clock() / CLOCKS_PER_SEC,
         (double)usage.ru_maxrss * 1024 / 1e6, (unsigned long long)races);
  return 0;
}

#include "inject/record/cuda/streams.h"

#include "inject/record/core/handlers.h"
#include "inject/record/core/hash.h"
#include "inject/record/core/order.h"
#include "inject/record/core/thread.h"
#include "inject/record/cuda/cuda_driver.h"
#include "inject/record/cuda/host_flags.h"
#include "inject/record/cuda/library_ranges.h"

#include <sched.h>

enum { CREATED_SLOTS = 1 << 16, DEFAULT_SLOTS = 1 << 13, MOST_PROBES = 64 };
#define KEY_OF_DESTROYED UINT64_MAX

// Hash tables. Default streams have one of their own, in which no slot is ever freed: threads may add the
// same default stream at once, and must then meet in the same slot.
struct stream_table {
  struct stream *slots;
  size_t count;
};
static struct stream created_slots[CREATED_SLOTS], default_slots[DEFAULT_SLOTS];
static const struct stream_table created_streams = {created_slots, CREATED_SLOTS};
static const struct stream_table default_streams = {default_slots, DEFAULT_SLOTS};

_Atomic uint32_t streams_turn = 1;
static _Atomic uint64_t first_context, programs_count;
static _Atomic bool has_any, has_several, has_several_contexts, has_given_up;

static struct stream *probe(const struct stream_table *table, uint64_t key, size_t step) {
  return &table->slots[(hash_index(key) + step) & (table->count - 1)];
}

static struct stream *look_up(const struct stream_table *table, uint64_t key) {
  for (size_t step = 0; step < MOST_PROBES; step++) {
    struct stream *slot = probe(table, key, step);
    uint64_t found = slot->key;
    if (found == key) return slot;
    if (!found) break;
  }
  return NULL;
}

static void note_several(void) {
  has_several = true;
  host_flags_seek();
}

static void describe(struct stream *stream, enum stream_kind kind, uint64_t handle, uint64_t context) {
  stream->kind = kind;
  stream->context = context;
  stream->thread = spool_thread_number();
  stream->turn = 0;
  stream->graph = 0;
  uint64_t first = 0;
  if (context && !atomic_compare_exchange_strong(&first_context, &first, context) && first != context)
    has_several_contexts = true;
  if (kind != STREAM_LEGACY || has_several_contexts) note_several();
  has_any = true;
  stream->number =
      order_add_stream((struct stream_description){.kind = kind, .handle = handle, .context = context});
}

// With a stream's order missing, any later finding could be false. So no more work is recorded in streams.
static void give_up(struct call *call) {
  if (atomic_exchange(&has_given_up, true)) return;
  order_host_wait(call, SYNC_UNKNOWN, 0);
  order_note_doubt("the program has more streams at once than gputally keeps track of");
}

static struct stream *add(struct call *call, const struct stream_table *table, uint64_t key,
                          struct stream_description what) {
  for (size_t step = 0; step < MOST_PROBES; step++) {
    struct stream *slot = probe(table, key, step);
    uint64_t found = slot->key;
    bool is_free = !found || found == KEY_OF_DESTROYED;
    if (is_free && atomic_compare_exchange_strong(&slot->key, &found, key)) {
      describe(slot, (enum stream_kind)what.kind, what.handle, what.context);
      if (table == &default_streams || !(call->flags & EVENT_NESTED) || (call->flags & EVENT_FOR_OFFLOAD))
        programs_count++;
      return slot;
    }
    if (found == key) return slot;
  }
  give_up(call);
  return NULL;
}

// A per-thread stream goes by its thread's workspace, so that a new thread takes over an old one's slot.
static struct stream *find_default(struct call *call, uint64_t handle) {
  bool is_per_thread = handle == ABI_STREAM_PER_THREAD;
  struct stream_description what = {.kind = is_per_thread ? STREAM_PER_THREAD : STREAM_LEGACY,
                                    .handle = handle,
                                    .context = cuda_thread_context(call)};
  uint64_t key = what.context | 1;
  if (is_per_thread) key = hash_add_word(hash_add_word(0, key), (uintptr_t)thread_workspace()) << 2 | 2;
  struct stream *stream = look_up(&default_streams, key);
  if (!stream) return add(call, &default_streams, key, what);
  if (is_per_thread && stream->thread != spool_thread_number())
    describe(stream, STREAM_PER_THREAD, handle, what.context);
  return stream;
}

// A stream whose creation was not seen counts as blocking, which is the kind with the most order.
static struct stream *find_created(struct call *call, uint64_t handle) {
  struct stream *stream = look_up(&created_streams, handle);
  if (stream) return stream;
  struct stream_description what = {
      .kind = STREAM_BLOCKING, .handle = handle, .context = cuda_thread_context(call)};
  return add(call, &created_streams, handle, what);
}

struct stream *streams_find(struct call *call, uint64_t handle) {
  if (has_given_up || handle == KEY_OF_DESTROYED) return NULL;
  handle = streams_explicit_handle(call->api, handle);
  struct stream *stream =
      handle <= ABI_STREAM_PER_THREAD ? find_default(call, handle) : find_created(call, handle);
  // Another thread may still be describing it.
  while (stream && !stream->number) {
    if (stream->key == KEY_OF_DESTROYED) return NULL;
    sched_yield();
  }
  return stream;
}

bool streams_take_turn(struct stream *stream) {
  uint32_t turn = streams_turn;
  if (stream->kind != STREAM_NON_BLOCKING && !stream->graph) {
    uint32_t wanted = stream->kind == STREAM_LEGACY;
    while (turn % 2 != wanted)
      if (atomic_compare_exchange_weak(&streams_turn, &turn, turn + 1)) turn++;
  }
  if (stream->turn == turn) return false;
  stream->turn = turn;
  return true;
}

void streams_begin_turn(void) { streams_turn += 2; }

struct stream *streams_use(struct call *call) {
  struct stream *stream = streams_find(call, CALL_OPERAND(call, stream));
  if (stream) streams_take_turn(stream);
  return stream;
}

uint64_t streams_enqueue(struct call *call, struct stream *stream, enum operation_kind kind, unsigned flags) {
  if (!stream) return 0;
  library_ranges_notice_work(stream);
  return order_enqueue(call, stream->number, kind, flags);
}

bool streams_are_used(void) { return has_any && !has_given_up; }
void streams_note_host_access(void) { note_several(); }
bool streams_are_several(void) { return has_several && !has_given_up; }
bool streams_of_program_are_several(void) { return programs_count > 1 && !has_given_up; }
bool streams_have_several_contexts(void) { return has_several_contexts; }

void streams_after_fork(void) { has_given_up = has_any; }

static void forget(uint64_t handle) {
  struct stream *stream = handle ? look_up(&created_streams, handle) : NULL;
  if (!stream) return;
  stream->number = 0;
  stream->key = KEY_OF_DESTROYED;
  streams_begin_turn(); // a thread may remember the handle from its last launch
}

uint64_t on_stream_create(struct call *call) {
  bool is_green = CALL_HAS_OPERAND(call, context);
  uint64_t result = is_green ? on_acquire_without_context(call) : on_acquire(call);
  if (call_status(call, result) || has_given_up) return result;
  uint64_t handle = CALL_OPERAND(call, handle);
  if (handle <= ABI_STREAM_PER_THREAD) return result;
  forget(handle); // a stream also ends with its context
  bool is_non_blocking = CALL_OPERAND(call, flags) & ABI_STREAM_NON_BLOCKING;
  add(call, &created_streams, handle,
      (struct stream_description){.kind = is_non_blocking ? STREAM_NON_BLOCKING : STREAM_BLOCKING,
                                  .handle = handle,
                                  .context = cuda_thread_context(call)});
  if (is_green) has_several_contexts = true;
  return result;
}

uint64_t on_stream_destroy(struct call *call) {
  forget(CALL_OPERAND(call, handle));
  return on_release(call);
}

// A default stream's handle now means another stream.
uint64_t on_context_switch(struct call *call) {
  self.launch_stream = 0;
  return api_has(call->api, CALL_IS_PROBE) ? on_probe(call) : on_call(call);
}

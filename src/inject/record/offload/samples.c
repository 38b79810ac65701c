#include "inject/record/offload/samples.h"

#include "format/description.h"
#include "format/presence.h"
#include "inject/record/core/spool_writer.h"
#include "inject/record/core/thread.h"
#include "inject/record/offload/declared.h"
#include "inject/record/offload/digests.h"

#include <pthread.h>
#include <string.h>
#include <sys/param.h>

enum { MOST_MAPPINGS = 1024, DISCARDED_COUNT = 64 };

// Digests are paid for from a budget, so that a run takes at most some milliseconds longer. It is topped up
// each time that the number of constructs has doubled, to see a little of every phase of a long run.
enum { FIRST_BUDGET = 2000, LATER_BUDGET = 200 };

enum history {
  HISTORY_IGNORED, // the program updates it, or its changes cannot be told apart
  HISTORY_INPUT,   // the device has not been seen to change it
  HISTORY_RESULT,  // the device has changed it, and it was mapped with only a copy in
};

struct sampled_mapping {
  uint64_t start, end;
  struct presence presence;
  enum history history;
  struct clause_position position;
  bool is_openmp, is_only_copied_in, has_digest;
  uint32_t map_stack, unmap_stack;
  uint32_t listing_stack; // of the construct that is running or about to, if that lists it; otherwise 0
  // For an input, the first construct that used it after the host had changed it, or 0. For a result, the
  // construct that changed it last.
  uint32_t construct_stack;
  uint32_t host_changes; // a bit for each piece
  uint64_t digest_time;  // how many constructs had ended when `digest` was taken
  struct digest digest;  // the latest
  struct digest result;  // as the device left it
};

// A program that has more mappings at once is not sampled. Each stays at its place, and `order` sorts them.
struct table {
  struct sampled_mapping places[MOST_MAPPINGS];
  uint16_t
      order[MOST_MAPPINGS]; // the first `count` are in use, by address; those up to `made_count` are free
  struct sampled_mapping discarded[DISCARDED_COUNT]; // the latest results whose mappings ended without a copy
  size_t count, made_count, discarded_count;
  uint64_t device, ended_constructs;
  int64_t budget;
  bool is_in_construct, samples_construct;
};

_Atomic bool samples_have_stopped;
static _Atomic bool only_counts;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct table *table; // NULL until something is mapped

// ---- The table

static struct sampled_mapping *mapping_at(size_t rank) { return &table->places[table->order[rank]]; }

// The rank of the first mapping that ends after the address, or the count if there is none.
static size_t rank_from(uint64_t address) {
  size_t low = 0;
  size_t high = table->count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (mapping_at(middle)->end <= address)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

// NULL if there is none.
static struct sampled_mapping *mapping_holding(uint64_t address) {
  size_t rank = rank_from(address);
  return rank < table->count && mapping_at(rank)->start <= address ? mapping_at(rank) : NULL;
}

static struct sampled_mapping *insert(size_t rank) {
  uint16_t place =
      table->count == table->made_count ? (uint16_t)table->made_count++ : table->order[table->count];
  memmove(&table->order[rank + 1], &table->order[rank], (table->count - rank) * sizeof *table->order);
  table->order[rank] = place;
  table->count++;
  return &table->places[place];
}

static void erase(size_t rank) {
  uint16_t place = table->order[rank];
  table->count--;
  memmove(&table->order[rank], &table->order[rank + 1], (table->count - rank) * sizeof *table->order);
  table->order[table->count] = place;
}

// ---- Suspicions

void samples_stop_judging(void) { only_counts = true; }

static void report(const struct sampled_mapping *mapping, struct conflict_description conflict) {
  if (only_counts) return;
  conflict.kind = CONFLICT_MISSING_UPDATE;
  conflict.flags = CONFLICT_IS_SUSPECTED | (mapping->is_openmp ? CONFLICT_IN_OPENMP : 0);
  conflict.count = 1;
  conflict.address = conflict.mapping_start = mapping->start;
  conflict.bytes = conflict.mapping_bytes = mapping->end - mapping->start;
  conflict.map_stack = mapping->map_stack;
  conflict.position = clause_position_to_number(mapping->position);
  if (!spool_enter()) return;
  spool_add_description(DESCRIPTION(&conflict));
  spool_leave();
}

// For a mapping that will get no more updates.
static void judge_input(const struct sampled_mapping *mapping) {
  if (mapping->history != HISTORY_INPUT || !mapping->construct_stack) return;
  report(mapping,
         (struct conflict_description){.remedy = REMEDY_UPDATE_DEVICE,
                                       .first = {.mode = ACCESS_READS, .stack = mapping->construct_stack}});
}

// Returns the pieces that have changed since the last digest. Memory that cannot be read is ignored.
static uint32_t renew_digest(struct sampled_mapping *mapping) {
  struct digest now;
  table->budget--;
  if (!digests_take(&now, mapping->start, mapping->end - mapping->start)) {
    mapping->history = HISTORY_IGNORED;
    return 0;
  }
  uint32_t changes = mapping->has_digest ? digests_compare(&mapping->digest, &now) : 0;
  mapping->digest = now;
  mapping->has_digest = true;
  mapping->digest_time = table->ended_constructs;
  return changes;
}

// For a new mapping that is filled from the host. Each discarded result is compared only once.
static void judge_copy_in(const struct sampled_mapping *mapping) {
  for (size_t i = 0; i < MIN(table->discarded_count, (size_t)DISCARDED_COUNT); i++) {
    struct sampled_mapping *earlier = &table->discarded[i];
    if (earlier->history != HISTORY_RESULT || earlier->start != mapping->start ||
        earlier->end != mapping->end)
      continue;
    if (earlier->map_stack != mapping->map_stack) {
      renew_digest(earlier);
      if (earlier->history == HISTORY_RESULT && !digests_compare(&earlier->result, &earlier->digest))
        report(earlier, (struct conflict_description){
                            .remedy = REMEDY_UPDATE_HOST,
                            .first = {.mode = ACCESS_READS | ACCESS_BY_HOST, .stack = mapping->map_stack},
                            .second = {.mode = ACCESS_WRITES, .stack = earlier->construct_stack},
                            .unmap_stack = earlier->unmap_stack});
    }
    earlier->history = HISTORY_IGNORED;
  }
}

// ---- Directives

static void add_mapping(size_t rank, const struct construct *construct, const struct event *event) {
  const struct mapping_event *item = &event->mapping;
  if (item->mode & (MAPPING_IF_PRESENT | MAPPING_REQUIRED)) return;
  if (table->count == MOST_MAPPINGS) {
    samples_stop();
    return;
  }
  struct sampled_mapping *mapping = insert(rank);
  *mapping = (struct sampled_mapping){.start = item->address,
                                      .end = item->address + item->bytes,
                                      .presence = presence_begin(event),
                                      .position = item->position,
                                      .is_openmp = construct->call->api->runtime != RUNTIME_OPENACC,
                                      .is_only_copied_in = item->copies == COPIES_TO_DEVICE,
                                      .map_stack = event->stack};
  if (only_counts || (item->mode & (MAPPING_DESCRIPTOR | MAPPING_ASSOCIATED | MAPPING_DECLARED_ARRAY)))
    return;
  if (item->copies & COPIES_TO_DEVICE) judge_copy_in(mapping);
  // The host cannot change what is mapped for only one construct.
  bool is_for_one_construct = item->mode & MAPPING_COMPUTES;
  if ((is_for_one_construct && !mapping->is_only_copied_in) || table->budget <= 0) return;
  if (declared_holds(item->address)) return;
  mapping->history = HISTORY_INPUT;
  if (is_for_one_construct)
    mapping->listing_stack = event->stack;
  else
    renew_digest(mapping);
}

// Another scalar may well have the same address and value, so those are not remembered.
static void end_mapping(size_t rank, const struct event *event) {
  struct sampled_mapping *mapping = mapping_at(rank);
  judge_input(mapping);
  bool is_scalar = mapping->end - mapping->start <= sizeof(uint64_t);
  if (mapping->history == HISTORY_RESULT && !(event->mapping.copies & COPIES_TO_HOST) && !is_scalar) {
    mapping->unmap_stack = event->stack;
    table->discarded[table->discarded_count++ % DISCARDED_COUNT] = *mapping;
  }
  erase(rank);
}

// A mapping has one history, so any update of any part of it ends the sampling of all.
static void apply(const struct construct *construct, enum record_type type, const struct event *event) {
  const struct mapping_event *item = &event->mapping;
  bool is_of_range = type == EVENT_MAP || type == EVENT_UNMAP;
  size_t rank = rank_from(item->address);
  if (rank == table->count ||
      mapping_at(rank)->start >= item->address + (type == EVENT_ATTACH ? 1 : item->bytes)) {
    if (type == EVENT_MAP) add_mapping(rank, construct, event);
    return;
  }
  struct sampled_mapping *mapping = mapping_at(rank);
  if (!is_of_range || (item->copies & COPIES_ALWAYS)) mapping->history = HISTORY_IGNORED;
  if (!is_of_range) return;
  bool fits = mapping->start <= item->address && item->address + item->bytes <= mapping->end;
  if (!fits && !(item->mode & MAPPING_IMPLICIT)) {
    mapping->history = HISTORY_IGNORED; // the model reports this, and a device would go no further
  } else if (type == EVENT_MAP) {
    presence_enter(&mapping->presence, event);
    if (item->mode & MAPPING_COMPUTES) mapping->listing_stack = event->stack;
  } else {
    mapping->listing_stack = 0;
    if (presence_leave(&mapping->presence, event)) end_mapping(rank, event);
  }
}

// Each runtime is asked once, without the lock, since it may make calls that are intercepted.
void samples_check_runtime(const struct call *call) {
  static _Atomic bool is_checked[2]; // OpenMP's and OpenACC's
  _Atomic bool *is_done = &is_checked[call->api->runtime == RUNTIME_OPENACC];
  if (*is_done) return;
  if (!offload_runs_in_host_memory(call)) samples_stop();
  *is_done = true;
}

static void make_table(uint64_t device) {
  table = thread_map_pages(sizeof *table);
  if (!table) return;
  table->device = device;
  table->budget = FIRST_BUDGET;
}

enum sampled_item samples_apply(const struct construct *construct, enum record_type type,
                                const struct event *event) {
  if (event->mapping.mode & MAPPING_PERMANENT) return ITEM_IS_NOT_KNOWN;
  struct event of_thread = *event;
  of_thread.thread = self.id;
  pthread_mutex_lock(&lock);
  if (!table) make_table(construct->device);
  enum sampled_item item = ITEM_IS_NOT_KNOWN;
  if (table && table->device == construct->device) {
    size_t count = table->count;
    apply(construct, type, &of_thread);
    if (mapping_holding(event->mapping.address)) item = ITEM_IS_PRESENT;
    if (table->count != count) item = ITEM_BEGINS_OR_ENDS_MAPPING;
  } else {
    samples_stop();
  }
  pthread_mutex_unlock(&lock);
  return item;
}

void samples_exempt(uint64_t address) {
  pthread_mutex_lock(&lock);
  struct sampled_mapping *mapping = table ? mapping_holding(address) : NULL;
  if (mapping) mapping->history = HISTORY_IGNORED;
  pthread_mutex_unlock(&lock);
}

// A signal handler may call exit while its thread has the lock.
void samples_finish(void) {
  if (!samples_are_taken() || pthread_mutex_trylock(&lock)) return;
  for (size_t rank = 0; table && rank < table->count; rank++) judge_input(mapping_at(rank));
  samples_stop();
  pthread_mutex_unlock(&lock);
}

// ---- Compute constructs

// A construct can reach an input through a pointer, without listing it. Its change would then pass for the
// host's, so all inputs are sampled.
static bool is_sampled(const struct sampled_mapping *mapping) {
  return mapping->history == HISTORY_INPUT || (mapping->history == HISTORY_RESULT && mapping->listing_stack);
}

static void sample_before(struct sampled_mapping *mapping) {
  bool only_host_has_run = mapping->digest_time == table->ended_constructs;
  uint32_t changes = renew_digest(mapping);
  if (mapping->history != HISTORY_INPUT || !changes) return;
  if (only_host_has_run)
    mapping->host_changes |= changes;
  else if (!mapping->construct_stack)
    mapping->history = HISTORY_IGNORED;
}

// A change of less than most of it may be of a part that only the host uses, such as a structure's counter.
static void sample_after(struct sampled_mapping *mapping) {
  uint32_t changes = renew_digest(mapping);
  if (changes) {
    mapping->history =
        mapping->is_only_copied_in && mapping->listing_stack ? HISTORY_RESULT : HISTORY_IGNORED;
    mapping->construct_stack = mapping->listing_stack;
    mapping->result = mapping->digest;
    return;
  }
  bool is_mostly_changed =
      2 * (uint32_t)__builtin_popcount(mapping->host_changes) > mapping->digest.piece_count;
  if (mapping->history == HISTORY_INPUT && is_mostly_changed && !mapping->construct_stack)
    mapping->construct_stack = mapping->listing_stack;
}

static void begin_construct(void) {
  if (table->is_in_construct) samples_stop(); // the changes of two threads' constructs cannot be told apart
  table->is_in_construct = true;
  if (powerof2(table->ended_constructs))
    table->budget = MAX(table->budget, LATER_BUDGET + 4 * (int64_t)table->count);
  table->samples_construct = table->budget > 0;
  if (!table->samples_construct) return;
  table->budget--; // for the walk, which may find nothing to sample
  for (size_t rank = 0; rank < table->count; rank++)
    if (is_sampled(mapping_at(rank))) sample_before(mapping_at(rank));
}

static void end_construct(void) {
  table->is_in_construct = false;
  table->ended_constructs++;
  for (size_t rank = 0; table->samples_construct && rank < table->count; rank++)
    if (is_sampled(mapping_at(rank))) sample_after(mapping_at(rank));
}

void samples_begin_construct(void) {
  pthread_mutex_lock(&lock);
  if (table && !only_counts) begin_construct();
  pthread_mutex_unlock(&lock);
}

void samples_end_construct(void) {
  if (!samples_are_taken()) return; // as in a child that the construct forked
  pthread_mutex_lock(&lock);
  if (table && table->is_in_construct) end_construct();
  pthread_mutex_unlock(&lock);
}

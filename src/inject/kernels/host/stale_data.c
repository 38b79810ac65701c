#include "inject/kernels/host/stale_data.h"

#include "inject/kernels/host/allocations.h"
#include "inject/kernels/host/windows.h"

#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum { WORD_BYTES = 4, PIECE_BYTES = TRANSFER_READ_BYTES };
enum { MOST_SNAPSHOT_BYTES = 1 << 30 };
// The host reads far more slowly than a GPU does, so only so many bytes are compared: a first allowance, and
// some more for each construct. Asking the runtime where a mapping lies costs about as much as a few kB.
#define FIRST_ALLOWANCE (4LL << 30)
enum { ALLOWANCE_OF_A_CONSTRUCT = 256 << 10, COST_OF_A_MAPPING = 4 << 10 };

struct mapping {
  uint64_t host, bytes;
  uint64_t device;   // 0 until it has been compared
  uint8_t *snapshot; // the host's bytes at the last copy or comparison
  uint8_t *stale;    // a bit for each word that has been marked; NULL until one is
  bool is_behind;    // a construct has run without a comparison, and may have written what the host changed
};

static struct rangemap mappings; // by host address
// By an allocation's start: its generation_of, which tells it from a later one there.
static struct rangemap with_stale_data;
static uint64_t snapshot_bytes;
static LIST(struct range) copies; // of host memory, by directives that have not returned yet
static int64_t allowance = FIRST_ALLOWANCE;
static uint64_t launches_when_compared;

enum omission { OMITTED_FOR_SIZE, OMITTED_FOR_TIME, OMITTED_FOR_ORDER };

static void report_omission(enum omission omission) {
  static const char *const reasons[] = {
      [OMITTED_FOR_SIZE] = "only 1 GiB of mapped memory is compared with the device's",
      [OMITTED_FOR_TIME] = "only the first constructs, and a sample of the rest, are checked for them",
      [OMITTED_FOR_ORDER] = "some copies or constructs are asynchronous",
  };
  static bool is_reported[COUNT_OF(reasons)];
  if (!is_reported[omission]) report_unchecked(GAP_IN_KERNELS, "some reads of stale data", reasons[omission]);
  is_reported[omission] = true;
}

// The program may have released memory that is still mapped, so it is read in a way that raises no signal.
static bool read_host(void *to, uint64_t from, size_t bytes) {
  struct iovec own = {to, bytes};
  struct iovec programs = {(void *)from, bytes};
  return process_vm_readv(getpid(), &own, 1, &programs, 1, 0) == (ssize_t)bytes;
}

static void forget(struct mapping *mapping) {
  rangemap_remove(&mappings, mapping->host);
  snapshot_bytes -= mapping->bytes;
  free(mapping->snapshot);
  free(mapping->stale);
  free(mapping);
}

// The first mapping that has any of the range's bytes, or NULL.
static struct mapping *first_within(struct range range) {
  struct mapping *mapping = rangemap_at_or_below(&mappings, range.start).value;
  if (!mapping || mapping->host + mapping->bytes <= range.start)
    mapping = rangemap_at_or_above(&mappings, range.start).value;
  return mapping && mapping->host < range.end ? mapping : NULL;
}

// A snapshot is not needed, so a lack of memory for it must not stop the other checks.
static void add(struct range range) {
  for (struct mapping *old = first_within(range); old; old = first_within(range)) forget(old);
  uint64_t bytes = range.end - range.start;
  if (bytes < WORD_BYTES) return;
  if (allowance < 0) {
    report_omission(OMITTED_FOR_TIME);
    return;
  }
  uint8_t *snapshot = snapshot_bytes + bytes <= MOST_SNAPSHOT_BYTES ? malloc(bytes) : NULL;
  if (!snapshot || !read_host(snapshot, range.start, bytes)) {
    if (!snapshot) report_omission(OMITTED_FOR_SIZE);
    free(snapshot);
    return;
  }
  struct mapping *mapping = NEW(struct mapping);
  *mapping = (struct mapping){.host = range.start, .bytes = bytes, .snapshot = snapshot};
  rangemap_put(&mappings, mapping->host, mapping);
  snapshot_bytes += bytes;
  allowance -= (int64_t)bytes;
}

static void renew_snapshot(struct range copy) {
  struct mapping *mapping = first_within(copy);
  if (!mapping || mapping->is_behind) return;
  uint64_t start = greatest_of(copy.start, mapping->host);
  uint64_t end = least_of(copy.end, mapping->host + mapping->bytes);
  if (!read_host(mapping->snapshot + (start - mapping->host), start, end - start)) mapping->is_behind = true;
}

// What such a mapping has stale stays marked, so its record stays too.
static void give_up(struct range range) {
  for (struct mapping *mapping = first_within(range); mapping; mapping = first_within(range)) {
    report_omission(OMITTED_FOR_ORDER);
    free(mapping->snapshot);
    mapping->snapshot = NULL;
    mapping->is_behind = true;
    range.start = mapping->host + mapping->bytes;
    if (range.start >= range.end) return;
  }
}

void stale_data_note(enum mapping_news news, uint64_t host, uint64_t bytes) {
  struct range range = {host, host + bytes};
  lock_take();
  switch (news) {
  case MAPPED_NEWLY: add(range); break;
  case MAPPED_AND_COPIED: *LIST_ADD(copies) = range; break;
  case MAPPED_AND_COPIED_LATER: give_up(range); break;
  case MAPPED_COPIES_ARE_DONE:
    LIST_EACH (copy, copies) renew_snapshot(*copy);
    copies.count = 0;
    break;
  }
  lock_give();
}

static bool is_stale(const struct mapping *mapping, uint64_t offset) {
  uint64_t word = offset / WORD_BYTES;
  return mapping->stale && (mapping->stale[word / 8] >> word % 8 & 1);
}

static void set_stale(struct mapping *mapping, uint64_t offset, bool stale) {
  uint64_t word = offset / WORD_BYTES;
  if (!mapping->stale) mapping->stale = memory_zeroed(mapping->bytes / WORD_BYTES / 8 + 1);
  if (is_stale(mapping, offset) != stale) mapping->stale[word / 8] ^= 1 << word % 8;
}

// The comparison of one mapping. Neighbouring words that get the same state are gathered into a run.
struct comparison {
  struct mapping *mapping;
  struct allocation *allocation;
  struct range run;
  enum fill_value state_of_run;
  bool may_mark_stale; // it is known that the device has not written what the host changed
  bool has_marked_stale;
};

static void end_run(struct comparison *comparison) {
  if (!range_is_empty(comparison->run))
    allocation_fill(comparison->allocation, IN_OWN_STREAM, comparison->run, comparison->state_of_run);
  comparison->run = (struct range){0};
}

static void mark(struct comparison *comparison, uint64_t offset, enum fill_value state) {
  uint64_t address = comparison->mapping->device + offset;
  if (address != comparison->run.end || state != comparison->state_of_run) {
    end_run(comparison);
    comparison->run.start = address;
    comparison->state_of_run = state;
  }
  comparison->run.end = address + WORD_BYTES;
  set_stale(comparison->mapping, offset, state == FILL_UNWRITTEN);
  if (state == FILL_UNWRITTEN) comparison->has_marked_stale = true;
}

// `host` is what the host now has of the piece at this offset. A word that it has changed back is stale no
// more.
static void compare_piece(struct comparison *comparison, uint64_t offset, const uint8_t *host, size_t bytes) {
  struct mapping *mapping = comparison->mapping;
  const uint8_t *before = mapping->snapshot + offset;
  struct range on_device = {mapping->device + offset, mapping->device + offset + bytes};
  const uint8_t *device = transfers_read(comparison->allocation->context->shadow.transfers, on_device);
  if (!device) return;
  for (size_t at = 0; at + WORD_BYTES <= bytes; at += WORD_BYTES) {
    if (!memcmp(host + at, before + at, WORD_BYTES)) continue;
    if (comparison->may_mark_stale && !memcmp(device + at, before + at, WORD_BYTES))
      mark(comparison, offset + at, FILL_UNWRITTEN);
    else if (is_stale(mapping, offset + at) && !memcmp(device + at, host + at, WORD_BYTES))
      mark(comparison, offset + at, FILL_WRITTEN);
  }
  end_run(comparison);
}

// Never NULL, whatever `made_at` is.
static void *generation_of(const struct allocation *allocation) {
  return (void *)(allocation->made_at | UINT64_C(1) << 63);
}

// Windows and the host's marks take written memory to stay written, so both must start again.
static void make_partly_written(struct allocation *allocation) {
  rangemap_put(&with_stale_data, allocation->start, generation_of(allocation));
  allocation->is_use_judged = true;
  allocation->marked_in_stream = 0;
  rangemap_put(&allocation->context->unwritten, allocation->start, allocation);
  windows_close_allocation(allocation, IN_OWN_STREAM);
  windows_open_allocation(allocation);
}

// This also renews the snapshot. False if the host's memory has gone.
static bool compare(struct mapping *mapping, struct allocation *allocation, bool may_mark_stale) {
  static uint8_t host[PIECE_BYTES];
  struct comparison comparison = {
      .mapping = mapping, .allocation = allocation, .may_mark_stale = may_mark_stale};
  bool is_readable = true;
  context_enter(allocation->context);
  for (uint64_t offset = 0; offset < mapping->bytes && is_readable; offset += PIECE_BYTES) {
    size_t bytes = least_of(PIECE_BYTES, mapping->bytes - offset);
    is_readable = read_host(host, mapping->host + offset, bytes);
    if (!is_readable || !memcmp(host, mapping->snapshot + offset, bytes)) continue;
    if (may_mark_stale || mapping->stale) compare_piece(&comparison, offset, host, bytes);
    memcpy(mapping->snapshot + offset, host, bytes);
  }
  if (comparison.has_marked_stale) make_partly_written(allocation);
  context_leave(allocation->context);
  allowance -= (int64_t)mapping->bytes;
  mapping->is_behind = false;
  return is_readable;
}

// False if the mapping has ended, or does not lie in memory whose writes are followed.
static bool examine(struct mapping *mapping, uint64_t device, bool has_other_launches) {
  struct allocation *allocation = allocations_live_at(device);
  if (!allocation || allocation->shares_shadow || device % WORD_BYTES) return false;
  if (device + mapping->bytes > allocation_range(allocation).end) return false;
  if (mapping->device && mapping->device != device) return false;
  mapping->device = device;
  if (!mapping->snapshot) return true;
  if (!context_is_idle(allocation->context)) { // a running kernel may rightly read the earlier values
    report_omission(OMITTED_FOR_ORDER);
    mapping->is_behind = true;
    return true;
  }
  return compare(mapping, allocation, !mapping->is_behind && !has_other_launches);
}

// Whether any kernel has been launched since the last construct's own, such as a library's on mapped data.
static bool note_launches(void) {
  uint64_t launches = 0;
  LIST_EACH (context, contexts) launches += (*context)->epoch.launches_begun;
  bool has_others = launches > launches_when_compared + 1;
  launches_when_compared = launches;
  return has_others;
}

// After a pause, one pass only renews the snapshots. So that is begun only once the next can follow it.
static bool can_afford_comparison(void) {
  static bool has_paused;
  allowance += ALLOWANCE_OF_A_CONSTRUCT;
  int64_t cost = (int64_t)(snapshot_bytes + mappings.count * COST_OF_A_MAPPING);
  has_paused = allowance < (has_paused ? 2 * cost : cost);
  if (!has_paused) return true;
  if (mappings.count) report_omission(OMITTED_FOR_TIME);
  RANGEMAP_EACH (entry, &mappings) ((struct mapping *)entry.value)->is_behind = true;
  return false;
}

// The runtime is asked without the lock, since another thread may hold the runtime's own and be waiting for
// ours.
void stale_data_compare(device_address_finder *find, const void *data) {
  lock_take();
  bool has_other_launches = note_launches();
  struct mapping *mapping = can_afford_comparison() ? rangemap_at_or_above(&mappings, 0).value : NULL;
  while (mapping) {
    uint64_t host = mapping->host;
    uint64_t bytes = mapping->bytes;
    allowance -= COST_OF_A_MAPPING;
    lock_give();
    uint64_t device = find(data, host, bytes);
    lock_take();
    mapping = rangemap_get(&mappings, host);
    if (mapping && mapping->bytes == bytes && !examine(mapping, device, has_other_launches)) forget(mapping);
    mapping = rangemap_at_or_above(&mappings, host + 1).value;
  }
  lock_give();
}

bool stale_data_explain(struct kernel_fault *fault, uint64_t address) {
  RANGEMAP_EACH (entry, &mappings) {
    const struct mapping *mapping = entry.value;
    uint64_t offset = address - mapping->device;
    if (!mapping->stale || offset >= mapping->bytes) continue;
    for (uint64_t at = offset; at < least_of(offset + fault->bytes, mapping->bytes); at++) {
      if (!is_stale(mapping, at)) continue;
      fault->kind = mapping->is_behind ? 0 : FAULT_STALE;
      fault->offset = offset;
      fault->extent = mapping->bytes;
      return true;
    }
  }
  return false;
}

bool stale_data_is_in(uint64_t address) {
  const struct allocation *allocation = allocations_at(address);
  return allocation && rangemap_get(&with_stale_data, allocation->start) == generation_of(allocation);
}

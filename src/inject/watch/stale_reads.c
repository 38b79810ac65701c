#include "inject/watch/stale_reads.h"

#include "inject/watch/copies.h"
#include "inject/watch/loans.h"
#include "inject/watch/reports.h"
#include "inject/watch/seals.h"
#include "inject/watch/writers.h"

#include <string.h>

// A read, and the two values that it could give.
struct stale_read {
  struct access access;
  uintptr_t host;
  cell state; // of its first cell that is out of date
  uint64_t in_memory, other;
};

static cell stale_flags(void) {
  return this_thread.is_device ? CELL_DEVICE_STALE | CELL_UNSET : CELL_HOST_STALE;
}

// Fills in the state and the values. False if some of the bytes were changed unseen.
static bool read_values(struct stale_read *read) {
  memcpy(&read->in_memory, (const void *)read->access.address, read->access.bytes);
  read->other = read->in_memory;
  for (size_t i = 0; i < read->access.bytes; i++) {
    uintptr_t host = read->host + i;
    cell state = shadow_cell(host);
    if (!(state & stale_flags())) continue;
    bool begins_cell = !i || host % CELL_BYTES == 0;
    if (begins_cell && !seals_fit(host, shadow_cell_start(read->access.address + i))) return false;
    if (!read->state) read->state = state;
    const uint8_t *other = (const uint8_t *)&shadow_chunk(host)->other_values[shadow_index(host)];
    ((uint8_t *)&read->other)[i] = other[host % CELL_BYTES];
  }
  return read->state;
}

// A seal can fit by chance, or because a library wrote the value that was there. It rarely writes just one.
static bool has_changed_neighbour(const struct stale_read *read) {
  enum { REACH = 64, SMALLEST_PAGE = 4096 };
  uintptr_t address = shadow_cell_start(read->access.address);
  for (uintptr_t at = address - REACH; at <= address + REACH; at += CELL_BYTES) {
    uintptr_t host = at - read->access.address + read->host;
    cell state = shadow_cell(host);
    if (at / SMALLEST_PAGE != address / SMALLEST_PAGE || !(state & stale_flags())) continue;
    if (!(state & CELL_UNSEALED) && mappings_host_address(at) == host && !seals_fit(host, at)) return true;
  }
  return false;
}

static bool has_same_cause(const struct stale_read *read, uintptr_t host) {
  cell state = shadow_cell(host);
  return (state & read->state & stale_flags()) && cell_writer(state) == cell_writer(read->state);
}

// Widens the conflict to the elements round the read that the same store left stale.
static void find_extent(struct conflict_description *conflict, const struct stale_read *read,
                        const struct mapping *mapping) {
  size_t step = read->access.bytes;
  uintptr_t start = read->host;
  uintptr_t end = start + step;
  // A cell does not know which of its bytes were written.
  if (mapping && step >= CELL_BYTES) {
    while (start >= mapping->start + step && has_same_cause(read, start - step)) start -= step;
    while (end + step <= mapping->end && has_same_cause(read, end)) end += step;
  }
  conflict->address = read->host;
  conflict->element_bytes = step;
  conflict->stale_start = start;
  conflict->bytes = end - start;
}

// Returns the mapping that the finding is to name. If the copy made this one, that is the earlier one.
static struct mapping add_overwrite(struct conflict_description *conflict, struct mapping mapping) {
  const struct overwrite *overwrite = &mapping.overwrite;
  conflict->copy_stack = overwrite->stack;
  conflict->remedy = overwrite->is_to_device ? REMEDY_UPDATE_HOST : REMEDY_UPDATE_DEVICE;
  conflict->second.mode = overwrite->is_to_device ? ACCESS_WRITES : ACCESS_WRITES | ACCESS_BY_HOST;
  mapping.unmap_stack = overwrite->earlier.unmap_stack;
  if (overwrite->earlier.stack) {
    mapping.stack = overwrite->earlier.stack;
    mapping.position = overwrite->earlier.position;
  }
  return mapping;
}

static void report(const struct stale_read *read) {
  struct conflict_description conflict = {.kind = CONFLICT_MISSING_UPDATE, .first.mode = ACCESS_READS};
  uint32_t copy = this_thread.is_device ? 0 : copies_under_way(read->host);
  if (copy) conflict.kind = CONFLICT_WITH_HOST;
  if (read->state & CELL_UNSET) conflict.kind = CONFLICT_UNSET_READ;
  if (!reports_is_new(read->access, conflict.kind * WRITER_COUNT + cell_writer(read->state))) return;

  const struct mapping *mapping = mappings_find(read->host);
  if (!mapping) mapping = mappings_find_ended(read->host);
  find_extent(&conflict, read, mapping);
  conflict.remedy = this_thread.is_device ? REMEDY_UPDATE_DEVICE : REMEDY_UPDATE_HOST;
  conflict.second.mode = this_thread.is_device ? ACCESS_WRITES | ACCESS_BY_HOST : ACCESS_WRITES;
  uintptr_t writer = writers[cell_writer(read->state)];
  if (copy) {
    conflict.remedy = REMEDY_WAIT;
    conflict.second.stack = copy;
  } else if (writer) {
    conflict.second.stack = recorder->stack_of(writer);
  }
  if (conflict.kind != CONFLICT_UNSET_READ) {
    conflict.flags = CONFLICT_HAS_VALUES;
    conflict.first.value = mappings_have_two_memories() ? read->in_memory : read->other;
    conflict.second.value = mappings_have_two_memories() ? read->other : read->in_memory;
  }
  struct mapping overwritten;
  if (mapping && !copy && cell_is_overwritten(read->state)) {
    overwritten = add_overwrite(&conflict, *mapping);
    mapping = &overwritten;
  }
  reports_add(conflict, read->access, mapping);
}

// In a deep copy by hand, a construct sets a structure's pointer to the device's copy of its target. The two
// sides' pointers are then meant to differ.
static bool is_device_pointer(const struct stale_read *read) {
  if (!mappings_have_two_memories() || read->access.bytes != sizeof(void *) || (read->state & CELL_UNSET))
    return false;
  uint64_t on_device = this_thread.is_device ? read->in_memory : read->other;
  return mappings_host_address(on_device) != on_device;
}

void stale_reads_judge(struct access access, uintptr_t host) {
  struct stale_read read = {.access = access, .host = host};
  if (cell_is_overwritten(shadow_cell(host)) && mappings_accept_overwrite(host)) return;
  if (!read_values(&read)) return;
  // GCC clears small arrays with code that shows no stores, and new memory often holds zeros already.
  bool may_be_cleared = !read.in_memory && !mappings_have_two_memories();
  bool is_wrong = read.state & CELL_UNSET ? !may_be_cleared : read.in_memory != read.other;
  // A host that never gave the bytes a value either has lost nothing.
  if ((read.state & CELL_UNSET) && !this_thread.is_device && mappings_have_two_memories())
    is_wrong = read.other;
  if (may_be_cleared && cell_is_overwritten(read.state)) is_wrong = false;
  if (!is_wrong || has_changed_neighbour(&read) || loans_excuse_read(host)) return;
  watch_lock();
  if (!is_device_pointer(&read)) report(&read);
  // Reading these bytes again is no new fault.
  shadow_change_some(host, host + access.bytes, stale_flags(), CELL_LASTING, 0);
  watch_unlock();
}

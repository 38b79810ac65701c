#include "inject/watch/accesses.h"

#include "inject/watch/mappings.h"
#include "inject/watch/seals.h"
#include "inject/watch/stale_reads.h"
#include "inject/watch/strays.h"
#include "inject/watch/writers.h"

#include <string.h>
#include <sys/param.h>

enum { LARGEST_VALUE = 8 };

// The host's address for the access, or 0 if its cells are not to be used.
static uintptr_t locate(struct access access) {
  if (!watch_is_on()) return 0;
  uintptr_t host = mappings_host_address(access.address);
  if (!this_thread.is_device) return host == access.address ? host : 0;
  cell state = shadow_cell(host);
  if (!(state & CELL_MAPPED)) {
    strays_note_unmapped(access);
    return 0;
  }
  if (mappings_have_two_memories() && host == access.address) return 0;
  if ((state | shadow_cell(host + access.bytes - 1)) & CELL_EDGE) strays_note_edge(access);
  return host;
}

// Judges each element that has one of the flags, and none of those in `excused`.
static void read_elements(struct access access, size_t element_bytes, cell flags, cell excused) {
  uintptr_t host = locate(access);
  if (!host) return;
  for (size_t at = 0; at + element_bytes <= access.bytes; at += element_bytes) {
    cell state = shadow_cell(host + at) | shadow_cell(host + at + element_bytes - 1);
    if ((state & flags) && !(state & excused))
      stale_reads_judge((struct access){access.address + at, element_bytes, access.caller}, host + at);
  }
}

void accesses_read(struct access access) {
  cell flags = this_thread.is_device ? CELL_DEVICE_STALE | CELL_UNSET : CELL_HOST_STALE;
  read_elements(access, MIN(access.bytes, (size_t)LARGEST_VALUE), flags, 0);
}

// Copying bytes that were never set, such as padding, is no fault.
void accesses_read_all(struct access access, size_t element_bytes) {
  if (!access.bytes || (!shadow_chunk(access.address) && !this_thread.is_device)) return;
  if (!element_bytes || element_bytes > LARGEST_VALUE) element_bytes = LARGEST_VALUE;
  while (access.bytes % element_bytes) element_bytes /= 2;
  read_elements(access, element_bytes, this_thread.is_device ? CELL_DEVICE_STALE : CELL_HOST_STALE,
                CELL_UNSET);
}

// A structure is often copied whole for the sake of a few members, so the others may be stale.
void accesses_copy_from(struct access access) {
  enum { LARGEST_STRUCTURE = 512 };
  if (access.bytes <= LARGEST_VALUE || access.bytes > LARGEST_STRUCTURE) accesses_read_all(access, 0);
}

// `is_whole` says whether the store covers all of the cell's bytes.
static void write_cell(uintptr_t host, unsigned writer, bool is_whole) {
  struct chunk *chunk = shadow_chunk(host);
  if (!chunk) return;
  size_t index = shadow_index(host);
  cell state = chunk->cells[index];
  if (!state || (state & CELL_DEVICE_COPY)) return;
  cell mine = this_thread.is_device ? CELL_DEVICE_STALE : CELL_HOST_STALE;
  cell theirs = this_thread.is_device ? CELL_HOST_STALE : CELL_DEVICE_STALE;
  // A cell cannot say that each side has the newer value of some of its bytes.
  bool is_mixed = !is_whole && (state & mine);
  if (!(state & CELL_MAPPED) || (state & CELL_EXEMPT) || is_mixed) {
    chunk->cells[index] = state & CELL_LASTING;
    return;
  }
  if (!this_thread.is_device && (state & CELL_UNSET)) theirs = CELL_UNSET;
  if (!(state & theirs)) memcpy(&chunk->other_values[index], (const void *)host, CELL_BYTES);
  chunk->cells[index] = (state & CELL_LASTING) | theirs | CELL_UNSEALED | writer << CELL_FLAG_BITS;
  seals_request(chunk, host);
}

void accesses_write(struct access access) {
  if (!access.bytes || (!shadow_chunk(access.address) && !this_thread.is_device)) return;
  uintptr_t host = locate(access);
  if (!host) return;
  uintptr_t end = host + access.bytes;
  unsigned writer = 0;
  for (uintptr_t at = shadow_cell_start(host); at < end; at += CELL_BYTES) {
    if (!shadow_cell(at)) continue;
    if (!writer) writer = writers_number(access.caller);
    write_cell(at, writer, at >= host && at + CELL_BYTES <= end);
  }
}

// Bytes that keep their value in a shared memory are not stale. With two memories, they may have differed
// before.
void accesses_receive(struct access access) {
  if (mappings_have_two_memories() && watch_is_on())
    shadow_change_some(access.address, access.address + access.bytes, CELL_HOST_STALE, CELL_LASTING,
                       CELL_EXEMPT);
  accesses_write(access);
}

bool accesses_may_matter(uintptr_t address) { return shadow_cell(address); }

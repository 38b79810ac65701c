#include "inject/kernels/host/stored_pointers.h"

#include "inject/kernels/host/reachable.h"
#include "inject/kernels/host/streams.h"

#include <string.h>

// A larger copy is not searched for addresses, since the host would be held up for too long. One of pageable
// memory holds it up anyway, and cuFFT uploads a large table for its plans.
enum { MOST_PINNED_BYTES_SEARCHED = 4 << 20, MOST_PAGEABLE_BYTES_SEARCHED = 32 << 20 };

static const char HOST_BLOCK_IS_STORED[] = "it may find the address of memory that the host writes";
static const char GRAPH_COPIES[] = "a graph copies from the host";

// The values of these maps mean nothing, and their keys are the starts of blocks.
static struct rangemap stored;
// A program may keep a table on the device for as long as its new blocks get the same addresses.
static struct rangemap ever_uploaded;
// The host can put any address into these at any time.
static struct rangemap stored_host_blocks;

static const char *why_any_is_stored; // NULL unless any address may have been stored
static bool graphs_copy_from_host, host_works_in_streams;

static void store_block(struct allocation *allocation, struct range block, void *is_upload) {
  if (allocation_is_seen_by_host(allocation)) {
    rangemap_put(&stored_host_blocks, allocation->start, &stored);
    // A kernel may copy addresses out of it before it is freed.
    why_any_is_stored = HOST_BLOCK_IS_STORED;
  }
  rangemap_put(&stored, block.start, &stored);
  if (is_upload) rangemap_put(&ever_uploaded, block.start, &stored);
}

void stored_pointers_note_value(uint64_t value) { reachable_visit_near(value, store_block, &ever_uploaded); }

void stored_pointers_note_any(const char *why) { why_any_is_stored = why; }

void stored_pointers_note_block(struct range range) {
  for (;;) {
    struct rangemap_entry earlier = rangemap_at_or_above(&stored, range.start);
    if (!earlier.value || earlier.key >= range.end) break;
    rangemap_remove(&stored, earlier.key);
  }
  if (rangemap_get(&ever_uploaded, range.start)) rangemap_put(&stored, range.start, &stored);
}

// Kernels

static bool has_wide_store(const struct kernel *kernel) {
  LIST_EACH (unit, kernel->image->units) {
    const struct manifest *manifest = &(*unit)->manifest;
    LIST_EACH (site, manifest->sites) {
      bool is_wide = site->bytes >= sizeof(uint64_t) || (site->how & (HOW_BULK | HOW_TENSOR));
      if (!is_wide || !(site->how & HOW_WRITES) || (site->how & (HOW_SHARED | HOW_LOCAL))) continue;
      if (!site->kernel || !strcmp(manifest_text(manifest, site->kernel), kernel->name)) return true;
    }
  }
  return false;
}

// A kernel that never stores eight bytes at once is taken to store no pointer.
static bool may_store_pointers(const struct kernel *kernel) {
  static struct rangemap answers; // by kernel
  static bool yes = true, no = false;
  bool *answer = rangemap_get(&answers, WORD(kernel));
  if (!answer) {
    answer = kernel->launches_kernels || has_wide_store(kernel) ? &yes : &no;
    rangemap_put(&answers, WORD(kernel), answer);
  }
  return *answer;
}

static void store_argument(uint64_t word, bool may_be_whole, void *unused) {
  (void)may_be_whole, (void)unused;
  reachable_visit_near(word, store_block, NULL);
}

void stored_pointers_note_kernel(const struct kernel *kernel, struct launch_arguments arguments) {
  if (may_store_pointers(kernel) && !launch_words_visit(arguments, store_argument, NULL))
    why_any_is_stored = "the arguments of an earlier kernel are not known";
}

// Copies

static void search_row(const char *row, uint64_t bytes, struct range addresses) {
  uint64_t last = 0;
  for (uint64_t at = 0; at + sizeof(uint64_t) <= bytes; at += sizeof(uint32_t)) {
    uint64_t word;
    memcpy(&word, row + at, sizeof word);
    if (word - addresses.start >= range_bytes(addresses) || word == last) continue;
    stored_pointers_note_value(word);
    last = word;
  }
}

static void search(struct box source) {
  struct range addresses = reachable_addresses();
  for (uint64_t slice = 0; slice < source.slices; slice++) {
    struct rows rows = box_slice(source, slice);
    for (uint64_t row = 0; row < rows.count; row++)
      search_row((const char *)(rows.start + row * rows.pitch), rows.width, addresses);
  }
}

enum source_kind { FROM_DEVICE, FROM_UNSEARCHABLE, FROM_PINNED, FROM_PAGEABLE };

// Reading managed memory would move it to the host. Pinned memory that the checker does not follow may be
// write-combined, which is very slow to read, or the registers of another device.
static enum source_kind kind_of_source(uint64_t address) {
  const struct allocation *allocation = allocations_at(address);
  if (allocation && allocation->kind == ALLOCATION_PINNED) return FROM_PINNED;
  if (allocation) return allocation_is_seen_by_host(allocation) ? FROM_UNSEARCHABLE : FROM_DEVICE;
  int type = 0;
  if (DRIVER(cuPointerGetAttribute, WORD(&type), ABI_POINTER_MEMORY_TYPE, address)) return FROM_PAGEABLE;
  return type == ABI_MEMORY_HOST || reachable_is_managed(address) ? FROM_UNSEARCHABLE : FROM_DEVICE;
}

void stored_pointers_note_unknown_copy(void) {
  graphs_copy_from_host = true;
  why_any_is_stored = GRAPH_COPIES;
}

void stored_pointers_note_copy(struct box source, uint64_t stream) {
  if (box_is_empty(source)) return;
  enum source_kind kind = kind_of_source(source.rows.start);
  if (kind == FROM_DEVICE) return;
  if (!stream || stream_is_capturing(stream)) {
    stored_pointers_note_unknown_copy();
    return;
  }
  __uint128_t bytes = (__uint128_t)source.rows.width * source.rows.count * source.slices;
  uint64_t most_bytes = kind == FROM_PINNED ? MOST_PINNED_BYTES_SEARCHED : MOST_PAGEABLE_BYTES_SEARCHED;
  if (kind == FROM_UNSEARCHABLE || bytes > most_bytes) {
    why_any_is_stored = kind == FROM_UNSEARCHABLE ? "there was a copy from memory that is not searched"
                                                  : "a copy from the host was too large to search";
    return;
  }
  if (kind == FROM_PINNED && host_works_in_streams)
    why_any_is_stored = "a host function may have filled the source of a copy";
  search(source);
}

void stored_pointers_note_host_work(void) { host_works_in_streams = true; }

void stored_pointers_note_graph_launch(void) {
  if (graphs_copy_from_host) why_any_is_stored = GRAPH_COPIES;
}

static bool has_live_host_block(void) {
  RANGEMAP_EACH (entry, &stored_host_blocks) {
    const struct allocation *allocation = allocations_live_at(entry.key);
    if (allocation && allocation_is_seen_by_host(allocation)) return true;
    rangemap_remove(&stored_host_blocks, entry.key);
  }
  return false;
}

const char *stored_pointers_take(void (*visit)(uint64_t address, void *data), void *data) {
  const char *why_any = has_live_host_block() ? HOST_BLOCK_IS_STORED : why_any_is_stored;
  why_any_is_stored = NULL;
  RANGEMAP_EACH (entry, &stored) {
    if (!why_any) visit(entry.key, data);
    rangemap_remove(&stored, entry.key);
  }
  return why_any;
}

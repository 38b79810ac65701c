#include "inject/record/cuda/pinned.h"

#include "inject/record/core/handlers.h"
#include "inject/record/core/hash.h"
#include "inject/record/core/order.h"
#include "inject/record/core/process.h"
#include "inject/record/cuda/cuda_driver.h"
#include "inject/record/cuda/host_flags.h"
#include "inject/record/cuda/page_touches.h"
#include "inject/record/cuda/streams.h"

#include <sched.h>
#include <string.h>
#include <sys/param.h>

enum { MOST_BLOCKS = 4096, MOST_WATCHES = 16, SAMPLED_WORDS = 16 };

// Watching a download costs system calls and page faults. So each place's are watched in its first runs and
// then whenever their number has doubled, only at their start, and only over so many waits.
enum { FIRST_RUNS = 4, RUN_COUNTERS = 1024, MOST_WATCHED_BYTES = 16 << 20, MOST_COMPARISONS = 64 };

enum page_kind { PAGES_NOT_EXAMINED, PAGES_SHOW_TOUCHES, PAGES_HIDE_TOUCHES };

struct block {
  uint64_t start, end;
  uint64_t written_start, written_end; // round all that the device may write
  enum page_kind pages;
};

// A copy that may still be under way.
struct watch {
  uint64_t operation; // 0 if the slot is free
  uint64_t start, bytes;
  uint32_t stream;
  bool is_download;
  uint64_t digest;                   // of an upload's source
  uint64_t pages_start, pages_bytes; // the part of a download's destination that is watched
  uint32_t comparisons;
};

static _Atomic bool is_locked;           // guards the blocks and the watches
static struct block blocks[MOST_BLOCKS]; // in order of address
static _Atomic size_t block_count;
static struct watch watches[MOST_WATCHES];
static _Atomic size_t watch_count;
static size_t next_watch;

enum { ANY_WRITER = PINNED_WRITER_KERNEL | PINNED_WRITER_LIKELY };
static _Atomic unsigned writers; // pinned_writer flags
static _Atomic int holds;

static void lock(void) {
  while (atomic_exchange(&is_locked, true)) sched_yield();
}
static void unlock(void) { is_locked = false; }

// ---- Blocks

// The index of the first block that ends after the address.
static size_t index_after(uint64_t address) {
  size_t low = 0, high = block_count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (blocks[middle].end <= address)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

static struct block *block_at(uint64_t address) {
  size_t index = index_after(address);
  return index < block_count && blocks[index].start <= address ? &blocks[index] : NULL;
}

static bool overlaps(const struct watch *watch, uint64_t start, uint64_t bytes) {
  return watch->operation && watch->start < start + bytes && start < watch->start + watch->bytes;
}

static void drop(struct watch *watch) {
  if (watch->operation) watch_count--;
  watch->operation = 0;
}

static void drop_watches_in(uint64_t start, uint64_t bytes) {
  for (struct watch *watch = watches; watch < watches + MOST_WATCHES; watch++)
    if (overlaps(watch, start, bytes)) drop(watch);
}

// Write-combined memory is left out, since reading it is slow.
uint64_t on_pinned_allocation(struct call *call) {
  uint64_t result = on_acquire(call);
  if (call_status(call, result) || (CALL_OPERAND(call, flags) & ABI_PINNED_WRITE_COMBINED)) return result;
  uint64_t start = CALL_OPERAND(call, handle);
  host_flags_seek();
  lock();
  if (start && block_count < MOST_BLOCKS) {
    size_t index = index_after(start);
    memmove(&blocks[index + 1], &blocks[index], (block_count - index) * sizeof *blocks);
    blocks[index] = (struct block){.start = start, .end = start + CALL_OPERAND(call, bytes)};
    block_count++;
  }
  unlock();
  return result;
}

static void forget_block(uint64_t address) {
  if (!block_count) return;
  lock();
  struct block *block = block_at(address);
  if (block) {
    drop_watches_in(block->start, block->end - block->start);
    block_count--;
    memmove(block, block + 1, (size_t)(blocks + block_count - block) * sizeof *blocks);
  }
  unlock();
}

void pinned_before_release(uint64_t address) { forget_block(address); }

// The program means to give this block to kernels.
uint64_t on_pinned_device_pointer(struct call *call) {
  forget_block(CALL_OPERAND(call, handle));
  return on_probe(call);
}

void pinned_forget_all(void) {
  lock();
  drop_watches_in(0, UINT64_MAX);
  block_count = 0;
  unlock();
}

void pinned_after_fork(void) {
  unlock(); // the thread that may have held the lock is gone
  pinned_forget_all();
}

// ---- Watches

// The samples run from the first word to the last.
static uint64_t digest_of(uint64_t start, uint64_t bytes) {
  uint64_t digest = 0;
  if (bytes < sizeof digest) {
    memcpy(&digest, (const void *)start, bytes);
    return digest;
  }
  uint64_t last = bytes - sizeof digest;
  for (uint64_t i = 0; i < SAMPLED_WORDS; i++) {
    uint64_t word;
    memcpy(&word, (const void *)(start + last * i / (SAMPLED_WORDS - 1)), sizeof word);
    digest = hash_add_word(digest, word);
  }
  return digest;
}

// Records an access if the host has made one. `doubts` are the writers that could explain a change of an
// upload's source.
static void compare(struct watch *watch, unsigned doubts) {
  if (!watch->operation) return;
  unsigned mode = 0;
  if (watch->is_download) {
    if (page_touches_find(watch->pages_start, watch->pages_bytes)) mode = ACCESS_READS;
  } else if (digest_of(watch->start, watch->bytes) != watch->digest) {
    mode = writers & doubts ? ACCESS_WRITES | ACCESS_IS_SUSPECTED : ACCESS_WRITES;
  }
  if (mode)
    order_add_access(&(struct access_description){.operation = watch->operation,
                                                  .mode = mode | ACCESS_BY_HOST,
                                                  .start = watch->start,
                                                  .row_bytes = watch->bytes,
                                                  .rows = 1,
                                                  .layers = 1});
  if (mode || (watch->is_download && ++watch->comparisons == MOST_COMPARISONS)) drop(watch);
}

// It takes the place of the oldest.
static void add(struct watch watch) {
  struct watch *slot = &watches[next_watch++ % MOST_WATCHES];
  compare(slot, ANY_WRITER);
  drop(slot);
  *slot = watch;
  watch_count++;
}

static void end_watches_in(uint64_t start, uint64_t bytes, unsigned doubts) {
  for (struct watch *watch = watches; watch < watches + MOST_WATCHES; watch++) {
    if (!overlaps(watch, start, bytes)) continue;
    compare(watch, doubts);
    drop(watch);
  }
}

void pinned_note_device_write(uint64_t start, uint64_t bytes) {
  if (!block_count) return;
  lock();
  struct block *block = block_at(start);
  if (block) {
    if (!block->written_end || start < block->written_start) block->written_start = start;
    if (start + bytes > block->written_end) block->written_end = start + bytes;
    end_watches_in(start, bytes, ANY_WRITER);
  }
  unlock();
}

// A source that has changed and is uploaded again is a staging buffer, which ordinary kernels do not write.
void pinned_before_upload(uint64_t start, uint64_t bytes) {
  if (!watch_count) return;
  lock();
  end_watches_in(start, bytes, PINNED_WRITER_LIKELY);
  unlock();
}

static bool only_host_writes(uint64_t start, uint64_t bytes) {
  const struct block *block = block_at(start);
  if (!block || bytes > block->end - start) return false;
  return start >= block->written_end || start + bytes <= block->written_start;
}

void pinned_watch_upload(uint64_t operation, uint32_t stream, uint64_t start, uint64_t bytes) {
  if (!bytes || !block_count) return;
  lock();
  if (!holds && only_host_writes(start, bytes))
    add((struct watch){operation, start, bytes, stream, .digest = digest_of(start, bytes)});
  unlock();
}

// A GPU that uses the processor's page tables would map the pages itself.
static bool has_own_page_tables(const struct call *call) {
  return cuda_current_attribute(call, ABI_DEVICE_USES_HOST_PAGE_TABLES) == 0;
}

static bool is_sampled(const struct call *call) {
  static _Atomic uint32_t runs[RUN_COUNTERS];
  uint32_t run = runs[call->stack % RUN_COUNTERS]++;
  return run < FIRST_RUNS || powerof2(run);
}

static bool shows_touches(uint64_t start, uint64_t bytes) {
  struct block *block = block_at(start);
  if (!block || bytes > block->end - start) return false;
  if (block->pages == PAGES_NOT_EXAMINED)
    block->pages = page_touches_can_be_seen(block->start, block->end - block->start) ? PAGES_SHOW_TOUCHES
                                                                                     : PAGES_HIDE_TOUCHES;
  return block->pages == PAGES_SHOW_TOUCHES;
}

void pinned_watch_download(const struct call *call, uint64_t operation, uint32_t stream, uint64_t start,
                           uint64_t bytes) {
  uint64_t first = roundup(start, PAGE_TOUCH_BYTES);
  uint64_t end = (start + bytes) / PAGE_TOUCH_BYTES * PAGE_TOUCH_BYTES;
  if (!(process_control()->options & RUN_KERNELS) || first >= end || !block_count) return;
  if (!is_sampled(call) || !has_own_page_tables(call)) return;
  struct watch watch = {operation,
                        start,
                        bytes,
                        stream,
                        .is_download = true,
                        .pages_start = first,
                        .pages_bytes = MIN(end - first, (uint64_t)MOST_WATCHED_BYTES)};
  lock();
  if (!holds && shows_touches(start, bytes) && page_touches_clear(watch.pages_start, watch.pages_bytes))
    add(watch);
  unlock();
}

void pinned_before_wait(enum sync_kind kind, uint64_t object) {
  bool is_for_all = kind == SYNC_CONTEXT && !streams_have_several_contexts();
  if (watch_count) {
    lock();
    for (struct watch *watch = watches; watch < watches + MOST_WATCHES; watch++) {
      compare(watch, ANY_WRITER);
      if (is_for_all || (kind == SYNC_STREAM && object == watch->stream)) drop(watch);
    }
    unlock();
  }
  // The next launch must then be heard of, and not merely counted.
  if (is_for_all && block_count && writers) {
    writers = 0;
    streams_begin_turn();
  }
}

// A signal handler may call exit while its thread has the lock.
void pinned_finish(void) {
  if (atomic_exchange(&is_locked, true)) return;
  end_watches_in(0, UINT64_MAX, ANY_WRITER);
  block_count = 0;
  unlock();
}

void pinned_note_writer(enum pinned_writer writer) {
  if (!(atomic_load_explicit(&writers, memory_order_relaxed) & writer)) writers |= writer;
}

void pinned_count_holds(int change) { holds += change; }

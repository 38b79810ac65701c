#include "inject/record/cuda/pinned.h"

#include "inject/record/core/handlers.h"
#include "inject/record/core/hash.h"
#include "inject/record/core/order.h"
#include "inject/record/cuda/streams.h"

#include <sched.h>
#include <string.h>

enum { MOST_BLOCKS = 4096, MOST_UPLOADS = 16, SAMPLED_WORDS = 16 };

struct block {
  uint64_t start, end;
  uint64_t written_start, written_end; // round all that the device may write
};

struct upload {
  uint64_t operation; // 0 if the slot is free
  uint64_t start, bytes, digest;
  uint32_t stream;
};

static _Atomic bool is_locked;           // guards the blocks and the uploads
static struct block blocks[MOST_BLOCKS]; // in order of address
static _Atomic size_t block_count;
static struct upload uploads[MOST_UPLOADS];
static _Atomic size_t upload_count;
static size_t next_upload;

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

static bool overlaps(const struct upload *upload, uint64_t start, uint64_t bytes) {
  return upload->operation && upload->start < start + bytes && start < upload->start + upload->bytes;
}

static void drop(struct upload *upload) {
  if (upload->operation) upload_count--;
  upload->operation = 0;
}

static void drop_uploads_in(uint64_t start, uint64_t bytes) {
  for (struct upload *upload = uploads; upload < uploads + MOST_UPLOADS; upload++)
    if (overlaps(upload, start, bytes)) drop(upload);
}

// Write-combined memory is left out, since reading it is slow.
uint64_t on_pinned_allocation(struct call *call) {
  uint64_t result = on_acquire(call);
  if (call_status(call, result) || (CALL_OPERAND(call, flags) & ABI_PINNED_WRITE_COMBINED)) return result;
  uint64_t start = CALL_OPERAND(call, handle);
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
    drop_uploads_in(block->start, block->end - block->start);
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

void pinned_note_device_write(uint64_t start, uint64_t bytes) {
  if (!block_count) return;
  lock();
  struct block *block = block_at(start);
  if (block) {
    if (!block->written_end || start < block->written_start) block->written_start = start;
    if (start + bytes > block->written_end) block->written_end = start + bytes;
    drop_uploads_in(start, bytes);
  }
  unlock();
}

void pinned_forget_all(void) {
  lock();
  drop_uploads_in(0, UINT64_MAX);
  block_count = 0;
  unlock();
}

void pinned_after_fork(void) {
  unlock(); // the thread that may have held the lock is gone
  pinned_forget_all();
}

// ---- Uploads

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

// `doubts` are the writers that could explain a change.
static void compare(struct upload *upload, unsigned doubts) {
  if (!upload->operation || digest_of(upload->start, upload->bytes) == upload->digest) return;
  struct access_description access = {.operation = upload->operation,
                                      .mode = ACCESS_BY_HOST | ACCESS_WRITES,
                                      .start = upload->start,
                                      .row_bytes = upload->bytes,
                                      .rows = 1,
                                      .layers = 1};
  if (writers & doubts) access.mode |= ACCESS_IS_SUSPECTED;
  order_add_access(&access);
  drop(upload);
}

// A kernel has no reason to write host memory only to have it uploaded, so here a change is not its work.
void pinned_before_upload(uint64_t start, uint64_t bytes) {
  if (!upload_count) return;
  lock();
  for (struct upload *upload = uploads; upload < uploads + MOST_UPLOADS; upload++) {
    if (!overlaps(upload, start, bytes)) continue;
    compare(upload, PINNED_WRITER_COPIES);
    drop(upload);
  }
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
  if (!holds && only_host_writes(start, bytes)) {
    struct upload *slot = &uploads[next_upload++ % MOST_UPLOADS];
    compare(slot, PINNED_WRITER_KERNEL | PINNED_WRITER_COPIES);
    drop(slot);
    *slot = (struct upload){operation, start, bytes, digest_of(start, bytes), stream};
    upload_count++;
  }
  unlock();
}

void pinned_before_wait(enum sync_kind kind, uint64_t object) {
  bool is_for_all = kind == SYNC_CONTEXT && !streams_have_several_contexts();
  if (upload_count) {
    lock();
    for (struct upload *upload = uploads; upload < uploads + MOST_UPLOADS; upload++) {
      compare(upload, PINNED_WRITER_KERNEL | PINNED_WRITER_COPIES);
      if (is_for_all || (kind == SYNC_STREAM && object == upload->stream)) drop(upload);
    }
    unlock();
  }
  // The next launch must then be heard of, and not merely counted.
  if (is_for_all && block_count && writers) {
    writers = 0;
    streams_begin_turn();
  }
}

void pinned_note_writer(enum pinned_writer writer) {
  if (!(atomic_load_explicit(&writers, memory_order_relaxed) & writer)) writers |= writer;
}

void pinned_count_holds(int change) { holds += change; }

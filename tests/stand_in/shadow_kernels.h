// A STAND-IN for the checker's own kernels (src/inject/kernels/shadow/*.ptx), which does their work on the
// host. It is a part of kernel_driver.c. It follows protocol.h, not the PTX, so it tests the host's half
// only.
#pragma once

#include "../../src/format/kernel_fault.h"
#include "../../src/inject/kernels/shadow/protocol.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { USABLE = 0x01, WRITTEN = 0x10 }; // the bits of the first of a shadow byte's four bytes

static inline uint64_t *word_at(uint64_t address) { return (uint64_t *)address; }
static inline uint32_t *half_word_at(uint64_t address) { return (uint32_t *)address; }

// `state` is the address of a unit's state constant, here and below. NULL if the page is not the checker's.
static inline uint8_t *shadow_byte(uint64_t state, uint64_t address) {
  uint64_t page = address >> PAGE_SHIFT;
  uint64_t index = page & *half_word_at(state + STATE_INDEX_MASK);
  uint64_t entry = word_at(*word_at(state + STATE_TABLE))[index];
  uint64_t tag = entry % SHADOW_PAGE_BYTES;
  if (tag != ((page >> TABLE_BITS) + 1) << TAG_SHIFT) return NULL;
  return (uint8_t *)(entry - tag + (address / 4 & *half_word_at(state + STATE_OFFSET_MASK)));
}

static inline bool has_bit(uint64_t state, uint64_t address, unsigned bit) {
  const uint8_t *shadow = shadow_byte(state, address);
  return !shadow || (*shadow & bit << address % 4);
}

static inline uint64_t window_of(uint64_t state, uint64_t key) {
  uint32_t hash = (uint32_t)key * WINDOW_HASH_LOW + (uint32_t)(key >> 32) * WINDOW_HASH_HIGH;
  uint64_t slot = hash >> *half_word_at(state + STATE_WINDOW_SHIFT);
  return *word_at(state + STATE_WINDOWS) + slot * WINDOW_BYTES;
}

static inline uint32_t key_of(uint64_t state, uint32_t site, uint32_t code) {
  return (*half_word_at(state + STATE_FIRST_SITE) + site) * CODES_OF_A_SITE + code;
}

// The device's clock.
static inline uint64_t tick(void) {
  static uint64_t time = 1000;
  return ++time;
}

// `thread` has the eight numbers from ENTRY_THREAD on.
static inline void write_entry(uint64_t entry, uint32_t key, uint64_t address, uint64_t extent,
                               const uint32_t *thread) {
  *word_at(entry + ENTRY_ADDRESS) = address;
  *word_at(entry + ENTRY_EXTENT) = extent;
  memcpy((void *)(entry + ENTRY_THREAD), thread, ENTRY_TIME - ENTRY_THREAD);
  *word_at(entry + ENTRY_TIME) = tick();
  *half_word_at(entry + ENTRY_EARLY_KEY) = key;
  __atomic_store_n(half_word_at(entry + ENTRY_KEY), key, __ATOMIC_SEQ_CST);
}

// Counts a fault, and logs the first with each key.
static inline void report(uint64_t state, uint32_t key, uint64_t address, uint64_t extent,
                          const uint32_t *thread) {
  uint64_t work = *word_at(state + STATE_WORK);
  uint64_t log = *word_at(state + STATE_LOG);
  uint32_t *keys = half_word_at(work + WORK_KEYS);
  for (uint64_t slot = 0; slot < SLOT_COUNT; slot++) {
    uint64_t span = work + WORK_SPANS + slot * SPAN_BYTES;
    int32_t *lowest = (int32_t *)half_word_at(span + SPAN_LOWEST);
    int32_t *highest = (int32_t *)half_word_at(span + SPAN_HIGHEST);
    if (!keys[slot]) {
      *word_at(span + SPAN_FIRST) = address;
      *lowest = *highest = 0;
      keys[slot] = key;
      write_entry(log + slot * ENTRY_BYTES, key, address, extent, thread);
      __atomic_store_n(half_word_at(log + LOG_HAS_NEWS), 1, __ATOMIC_SEQ_CST);
    }
    if (keys[slot] != key) continue;
    int32_t steps = (int32_t)((int64_t)(address - *word_at(span + SPAN_FIRST)) >> SPAN_STEP_SHIFT);
    if (steps < *lowest) *lowest = steps;
    if (steps > *highest) *highest = steps;
    word_at(work + WORK_COUNTS)[slot]++;
    return;
  }
  *half_word_at(log + LOG_IS_FULL) = 1;
}

struct job {
  uint64_t start, width, pitch, rows, source, source_pitch;
  uint32_t clear, set, site;
};

static inline struct job job_of(void **arguments) {
  uint64_t words[6];
  uint32_t halves[3];
  for (size_t i = 0; i < 6; i++) words[i] = *(uint64_t *)arguments[i];
  for (size_t i = 0; i < 3; i++) halves[i] = *(uint32_t *)arguments[6 + i];
  return (struct job){words[0], words[1],  words[2],  words[3], words[4],
                      words[5], halves[0], halves[1], halves[2]};
}

// Paints the `count` bytes from `address` on, which share a shadow byte. With a site it only counts.
static inline void paint_bytes(uint64_t state, const struct job *job, uint64_t address, unsigned count) {
  uint8_t *shadow = shadow_byte(state, address);
  if (!shadow) return;
  unsigned mask = (((1u << count) - 1) << address % 4) * (USABLE | WRITTEN);
  if (job->site)
    *word_at(*word_at(state + STATE_WORK) + WORK_SUM) += __builtin_popcount(job->set & mask & ~*shadow);
  else
    *shadow = (uint8_t)((*shadow & ~(job->clear & mask)) | (job->set & mask));
}

static inline void paint(uint64_t state, struct job job) {
  for (uint64_t row = 0; row < job.rows; row++) {
    uint64_t start = job.start + row * job.pitch;
    uint64_t source = job.source + row * job.source_pitch;
    for (uint64_t at = 0; at < job.width;) {
      bool takes_four = !job.source && (start + at) % 4 == 0 && at + 4 <= job.width;
      unsigned count = takes_four ? 4 : 1;
      if (!job.source || has_bit(state, source + at, WRITTEN)) paint_bytes(state, &job, start + at, count);
      at += count;
    }
  }
}

static inline void find_unwritten(uint64_t state, struct job job) {
  static const uint32_t first_thread[8];
  for (uint64_t row = 0; row < job.rows; row++) {
    uint64_t start = job.start + row * job.pitch;
    uint64_t run = 0;
    for (uint64_t address = start; address < start + job.width; address++) {
      run = has_bit(state, address, WRITTEN) ? 0 : run + 1;
      if (run != job.set) continue;
      report(state, key_of(state, job.site, FAULT_CODE_UNWRITTEN), address + 1 - run, job.width,
             first_thread);
    }
  }
}

static inline bool is_factor_zero(uint64_t operand) {
  const uint8_t *factor = (const uint8_t *)*word_at(operand + OPERAND_FACTOR);
  for (uint32_t i = 0; factor && i < *half_word_at(operand + OPERAND_FACTOR_BYTES); i++)
    if (factor[i]) return false;
  return factor;
}

static inline void check_element(uint64_t state, uint64_t operand, uint64_t matrix, uint64_t start,
                                 uint64_t end) {
  static const uint32_t first_thread[8];
  uint32_t how = *half_word_at(operand + OPERAND_HOW);
  uint32_t site = *half_word_at(operand + OPERAND_SITE);
  bool is_unwritten = (how & OPERAND_MUST_BE_WRITTEN) && !is_factor_zero(operand);
  for (uint64_t at = start; at < end; at++) {
    if (!has_bit(state, at, USABLE) || has_bit(state, at, WRITTEN)) is_unwritten = false;
    if (!has_bit(state, at, USABLE) && (how & OPERAND_MUST_BE_USABLE))
      report(state, key_of(state, site, FAULT_CODE_OUTSIDE_BLOCK), at, matrix, first_thread);
  }
  if (is_unwritten) report(state, key_of(state, site, FAULT_CODE_UNWRITTEN), start, matrix, first_thread);
  for (uint64_t at = start; at < end && (is_unwritten || (how & OPERAND_IS_MARKED)); at++)
    if (has_bit(state, at, USABLE)) paint_bytes(state, &(struct job){.set = WRITTEN_BITS}, at, 1);
}

static inline void check_operand(uint64_t state, uint64_t operand) {
  int64_t step = *half_word_at(operand + OPERAND_ELEMENT_BYTES) ?: 1;
  for (uint64_t batch = 0; batch < *word_at(operand + OPERAND_BATCHES); batch++) {
    uint64_t matrix = *word_at(operand + OPERAND_START) + batch * *word_at(operand + OPERAND_BATCH_STRIDE);
    if (*half_word_at(operand + OPERAND_HOW) & OPERAND_IS_POINTER_ARRAY) matrix = *word_at(matrix);
    for (uint64_t column = 0; column < *word_at(operand + OPERAND_COLUMNS); column++) {
      uint64_t start = matrix + column * *word_at(operand + OPERAND_PITCH);
      uint64_t shift = column * *word_at(operand + OPERAND_SLOPE);
      for (int64_t at = 0; at < (int64_t)*word_at(operand + OPERAND_COLUMN_BYTES); at += step)
        if (at >= (int64_t)(*word_at(operand + OPERAND_TOP) + shift) &&
            at < (int64_t)(*word_at(operand + OPERAND_BOTTOM) + shift))
          check_element(state, operand, matrix, start + at, start + at + step);
    }
  }
}

// For the four bytes at `address`, which share a shadow byte.
static inline void update_byte(uint8_t *shadow, uint64_t update, uint64_t address) {
  uint32_t kind = *half_word_at(update + UPDATE_KIND);
  uint64_t usable_end = *word_at(update + UPDATE_USABLE_END);
  unsigned bits = 0;
  for (unsigned i = 0; i < 4; i++)
    if (address + i >= *word_at(update + UPDATE_START) && address + i < usable_end) bits |= 1u << i;
  if (kind == UPDATE_MARK)
    *shadow |= bits * (USABLE | WRITTEN);
  else if (address / 16 * 16 >= usable_end)
    *shadow = (uint8_t)POOLS_FREE_WORD;
  else
    *shadow = (uint8_t)(bits * (kind == UPDATE_WRITTEN ? USABLE | WRITTEN : USABLE));
}

// It keeps no summary.
static inline void make_update(uint64_t state, uint64_t update) {
  uint64_t start = *word_at(update + UPDATE_START);
  if (*half_word_at(update + UPDATE_KIND) == UPDATE_WINDOW) *word_at(start + WINDOW_READY_END) = 0;
  for (uint64_t address = start / 4 * 4; address < *word_at(update + UPDATE_END); address += 4) {
    uint8_t *shadow = shadow_byte(state, address);
    uint64_t page = (uint64_t)shadow / SHADOW_PAGE_BYTES * SHADOW_PAGE_BYTES;
    bool is_shared =
        page == *word_at(state + STATE_UNKNOWN_PAGE) || page == *word_at(state + STATE_FOREIGN_PAGE);
    if (shadow && !is_shared) update_byte(shadow, update, address);
  }
}

// The arguments of gputally_update.
struct update_launch {
  uint64_t updates[ALL_UPDATES_BYTES / 8];
  uint32_t count, time_slot;
};

static inline struct update_launch update_launch_of(void **arguments) {
  struct update_launch launch = {.count = *(uint32_t *)arguments[1], .time_slot = *(uint32_t *)arguments[2]};
  memcpy(launch.updates, arguments[0], ALL_UPDATES_BYTES);
  return launch;
}

// The updates of one launch are made in no order, so here the last comes first.
static inline void make_updates(uint64_t state, const struct update_launch *launch) {
  word_at(*word_at(state + STATE_LOG) + LOG_UPDATE_TIMES)[launch->time_slot] = tick();
  for (uint64_t i = launch->count; i > 0; i--)
    make_update(state, (uint64_t)launch->updates + (i - 1) * UPDATE_BYTES);
}

static inline void survey(uint64_t state, void **arguments) {
  uint64_t window = *(uint64_t *)arguments[0];
  uint64_t base = *(uint64_t *)arguments[1] / SURVEY_STEP_BYTES * SURVEY_STEP_BYTES;
  uint64_t limit = *(uint64_t *)arguments[2];
  uint64_t ticket = *(uint32_t *)arguments[3];
  uint64_t end = (limit + SURVEY_STEP_BYTES - 1) / SURVEY_STEP_BYTES * SURVEY_STEP_BYTES;
  uint64_t gap = base;
  while (gap < end && (has_bit(state, gap, WRITTEN) || !has_bit(state, gap, USABLE))) gap++;
  uint32_t steps = (uint32_t)((gap - base) / SURVEY_STEP_BYTES);
  *word_at(window + WINDOW_SURVEY) = ticket << 32 | (uint32_t)~steps;
}

static inline uint64_t larger(uint64_t a, uint64_t b) { return a > b ? a : b; }

// How far memory is written from the key on, by all that the change, the window and its allocation's know.
static inline uint64_t written_end_after(uint64_t change) {
  uint64_t window = *word_at(change + CHANGE_WINDOW);
  uint64_t key = *word_at(change + CHANGE_KEY);
  uint64_t whole = *word_at(change + CHANGE_BLOCK_WINDOW);
  uint64_t end = *word_at(change + CHANGE_WRITTEN_END);
  if (*word_at(whole + WINDOW_KEY) == *word_at(change + CHANGE_BLOCK_START))
    end = larger(end, *word_at(whole + WINDOW_WRITTEN_END));
  bool learns = *word_at(change + CHANGE_BLOCK_START) != (uint64_t)CHANGE_LEARNS_NOTHING;
  if (learns && *word_at(window + WINDOW_KEY) == key)
    end = larger(end, *word_at(window + WINDOW_WRITTEN_END));
  uint64_t found = *word_at(window + WINDOW_SURVEY);
  uint32_t ticket = *half_word_at(change + CHANGE_TICKET);
  if (!ticket || ticket != found >> 32) return end;
  return larger(end, (key / SURVEY_STEP_BYTES + (uint32_t)~found) * SURVEY_STEP_BYTES);
}

static inline void change_window(uint64_t change) {
  uint64_t window = *word_at(change + CHANGE_WINDOW);
  uint64_t key = *word_at(change + CHANGE_KEY);
  uint64_t limit = *word_at(change + CHANGE_LIMIT);
  if (!*word_at(change + CHANGE_SERIAL)) {
    if (*word_at(window + WINDOW_KEY) == key) memset((void *)window, 0, WINDOW_SURVEY);
    return;
  }
  uint64_t written_end = written_end_after(change);
  *word_at(window + WINDOW_KEY) = key;
  *word_at(window + WINDOW_READY_END) = written_end < limit ? written_end : limit;
  *word_at(window + WINDOW_START) = *word_at(change + CHANGE_START);
  *word_at(window + WINDOW_END) = *word_at(change + CHANGE_END);
  *word_at(window + WINDOW_SERIAL) = *word_at(change + CHANGE_SERIAL);
  *word_at(window + WINDOW_IS_LASTING) = *half_word_at(change + CHANGE_IS_LASTING);
  *word_at(window + WINDOW_WRITTEN_END) = written_end;
}

#include "inject/record/core/address_set.h"

#include "inject/record/core/thread.h"
#include "processor.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/param.h>

// The set is a bitmap with two levels, in these units of the address space:
//
//   grain    8 bytes     one bit of `grains`
//   line     64 grains   one word of `grains`, and one bit of `lines` that says whether to look at that word
//   span     64 lines    one word of `lines`
//   region   1 GiB       one struct region, mapped when its first address is added
//
// The upper level keeps a search through a large allocation short. Pages that are never written cost nothing.
enum { GRAIN_SHIFT = 3, LINE_SHIFT = 9, SPAN_SHIFT = 15, REGION_SHIFT = 30 };
enum { ADDRESS_BITS = PROCESSOR_ADDRESS_BITS };

struct region {
  _Atomic uint64_t lines[1 << (REGION_SHIFT - SPAN_SHIFT)];
  _Atomic uint64_t grains[1 << (REGION_SHIFT - LINE_SHIFT)];
};

static _Atomic(struct region *) regions[1 << (ADDRESS_BITS - REGION_SHIFT)];

#define REGION_MASK (((uintptr_t)1 << REGION_SHIFT) - 1)

// It looks first, so that a bit that is set already does not take the cache line from other threads.
static void set_bit(_Atomic uint64_t *words, uintptr_t bit) {
  uint64_t mask = (uint64_t)1 << bit % 64;
  if (!(atomic_load_explicit(&words[bit / 64], memory_order_relaxed) & mask)) words[bit / 64] |= mask;
}

bool address_set_add(uintptr_t address) {
  if (address >> ADDRESS_BITS) return false;
  _Atomic(struct region *) *entry = &regions[address >> REGION_SHIFT];
  if (!*entry) {
    struct region *region = thread_map_pages(sizeof *region);
    struct region *none = NULL;
    if (!region) return false;
    if (!atomic_compare_exchange_strong(entry, &none, region)) munmap(region, sizeof *region);
  }
  set_bit((*entry)->grains, (address & REGION_MASK) >> GRAIN_SHIFT);
  set_bit((*entry)->lines, (address & REGION_MASK) >> LINE_SHIFT);
  return true;
}

// In the word that holds this bit of an array: that bit and the higher ones, or that bit and the lower ones.
static uint64_t bits_from(uintptr_t bit) { return UINT64_MAX << bit % 64; }
static uint64_t bits_through(uintptr_t bit) { return UINT64_MAX >> (63 - bit % 64); }

// The bits of word number `word` that lie from bit `first` to bit `last` of the whole array.
static uint64_t bits_between(uintptr_t word, uintptr_t first, uintptr_t last) {
  uint64_t bits = UINT64_MAX;
  if (word == first / 64) bits &= bits_from(first);
  if (word == last / 64) bits &= bits_through(last);
  return bits;
}

// `first` and `last` are the offsets in the region of the range's first and last bytes.
static bool find_in_region(struct region *region, uintptr_t first, uintptr_t last, bool remove) {
  bool found = false;
  for (uintptr_t span = first >> SPAN_SHIFT; span <= last >> SPAN_SHIFT; span++) {
    uint64_t lines = atomic_load_explicit(&region->lines[span], memory_order_relaxed);
    if (lines) lines &= bits_between(span, first >> LINE_SHIFT, last >> LINE_SHIFT);
    for (; lines; lines &= lines - 1) { // each set bit in turn, from the lowest
      uintptr_t line = span * 64 + (uintptr_t)__builtin_ctzll(lines);
      uint64_t grains = bits_between(line, first >> GRAIN_SHIFT, last >> GRAIN_SHIFT);
      if (!(atomic_load_explicit(&region->grains[line], memory_order_relaxed) & grains)) continue;
      if (!remove) return true;
      found = true;
      region->grains[line] &= ~grains;
    }
  }
  return found;
}

static uint64_t line_of(const struct region *region, uintptr_t address) {
  return atomic_load_explicit(&region->grains[(address & REGION_MASK) >> LINE_SHIFT], memory_order_relaxed);
}

// This runs in every free. Most allocations are small and lie within one line or two, and only those get an
// answer.
bool address_set_may_hold(uintptr_t start, size_t bytes) {
  uintptr_t last = start + bytes - 1;
  if (bytes - 1 >= 1 << LINE_SHIFT) return true;
  if ((start ^ last) >> REGION_SHIFT || last >> ADDRESS_BITS) return true; // it is not within one region
  const struct region *region = atomic_load_explicit(&regions[start >> REGION_SHIFT], memory_order_acquire);
  if (!region) return false;
  uint64_t from_start = line_of(region, start) & bits_from(start >> GRAIN_SHIFT);
  uint64_t through_last = bits_through(last >> GRAIN_SHIFT);
  bool has_two_lines = (start ^ last) >> LINE_SHIFT;
  if (has_two_lines) return from_start || (line_of(region, last) & through_last);
  return from_start & through_last;
}

bool address_set_find(uintptr_t start, size_t bytes, bool remove) {
  uintptr_t last = start + bytes - 1;
  if (!bytes || last < start || last >> ADDRESS_BITS) return false;
  bool found = false;
  for (uintptr_t at = start; at <= last; at = (at | REGION_MASK) + 1) {
    struct region *region = atomic_load_explicit(&regions[at >> REGION_SHIFT], memory_order_acquire);
    uintptr_t end = MIN(last, at | REGION_MASK);
    if (region) found |= find_in_region(region, at & REGION_MASK, end & REGION_MASK, remove);
  }
  return found;
}

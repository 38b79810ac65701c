#include "inject/watch/loans.h"

#include "inject/watch/mappings.h"

enum { MOST_LOANS = 64 }; // of one thread; any more are exempt at once
static _Thread_local struct loan {
  uintptr_t address;
  uint32_t depth;
} loans[MOST_LOANS];
static _Thread_local size_t own_count;
static _Atomic size_t total_count;

void loans_begin(uint64_t address, uint32_t depth) {
  if (!watch_is_on()) return;
  if (own_count == MOST_LOANS) {
    mappings_exempt_whole(address);
    return;
  }
  watch_lock();
  struct mapping *mapping = mappings_find_to_change(address);
  if (mapping) {
    if (!mapping->loan_count) mapping->loan_is_followed = false;
    mapping->loan_count++;
    loans[own_count++] = (struct loan){address, depth};
    total_count++;
  }
  watch_unlock();
}

void loans_end(uint32_t depth) {
  while (own_count && loans[own_count - 1].depth > depth && watch_is_on()) {
    uintptr_t address = loans[--own_count].address;
    watch_lock();
    struct mapping *mapping = mappings_find_to_change(address);
    bool is_followed = mapping && mapping->loan_is_followed;
    if (mapping && mapping->loan_count) mapping->loan_count--;
    total_count--;
    watch_unlock();
    if (!is_followed) mappings_exempt_whole(address);
  }
}

// For a use of the address. True if its mapping is lent.
static bool use(uintptr_t address, bool is_followed) {
  if (!total_count) return false;
  watch_lock();
  struct mapping *mapping = mappings_find_to_change(address);
  bool is_lent = mapping && mapping->loan_count;
  if (is_lent) mapping->loan_is_followed = true;
  watch_unlock();
  if (is_lent && !is_followed) mappings_exempt_whole(address);
  return is_lent;
}

bool loans_give_to_mpi(uintptr_t address, bool is_followed) { return use(address, is_followed); }

bool loans_excuse_read(uintptr_t host) { return !this_thread.is_device && use(host, false); }

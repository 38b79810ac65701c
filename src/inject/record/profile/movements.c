#include "inject/record/profile/movements.h"

#include "inject/record/offload/tree.h"
#include "inject/record/profile/same_data.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { RANGES_REMEMBERED = 1 << 16 };

// A list of copies, in the order of their items.
struct awaited_copies {
  struct awaited_copies *next;
  struct awaited_copies *last; // of the list; only its first entry has this
  struct mapping_event item;
  uint32_t stack;
};

// Keeps the digest as that of the range's latest copy. Returns whether the copy before it, in either
// direction, was of the same range and content. A digest of 0 equals none.
static bool repeats_last_copy(const struct mapping_event *item, uint64_t digest) {
  static struct tree copied = TREE_INITIALIZER;
  static size_t range_count;
  struct tree_key key = {item->device, item->address, item->address + item->bytes};
  tree_lock(&copied);
  struct tree_entry *entry = tree_find(&copied, key);
  if (!entry || entry->key.start != key.start || entry->key.end != key.end) {
    for (; entry; entry = tree_find(&copied, key)) {
      tree_remove(&copied, entry);
      range_count--;
    }
    if (range_count == RANGES_REMEMBERED) {
      tree_clear(&copied);
      range_count = 0;
    }
    entry = tree_add(&copied, key);
    if (entry) range_count++;
  }
  bool repeats = entry && digest && entry->digest == digest;
  if (entry) entry->digest = digest;
  tree_unlock(&copied);
  return repeats;
}

static void record_copy(const struct mapping_event *item, uint32_t stack, enum item_copies direction,
                        uint64_t digest) {
  bool is_unchanged = repeats_last_copy(item, digest);
  struct movement_description movement = {.stack = stack,
                                          .direction = direction,
                                          .count = 1,
                                          .bytes = item->bytes,
                                          .unchanged = is_unchanged,
                                          .unchanged_bytes = is_unchanged ? item->bytes : 0,
                                          .uncompared = !digest,
                                          .position = clause_position_to_number(item->position),
                                          .name_number = item->name,
                                          .address = item->address};
  if (!spool_enter()) return;
  spool_add_description(DESCRIPTION(&movement));
  spool_leave();
}

// False if there is no memory for it.
static bool await_copy(struct stopwatch *watch, const struct mapping_event *item, uint32_t stack) {
  int saved = errno;
  struct awaited_copies *copy = malloc(sizeof *copy);
  errno = saved;
  if (!copy) return false;
  *copy = (struct awaited_copies){.item = *item, .stack = stack};
  if (watch->awaited)
    watch->awaited->last->next = copy;
  else
    watch->awaited = copy;
  watch->awaited->last = copy;
  return true;
}

// OpenACC's routines and LLVM's calls say in their names that they only queue their copies.
static bool only_queues(const struct construct *construct) {
  const char *name = construct->call->api->name;
  return construct->is_async || strstr(name, "_async") || strstr(name, "_nowait");
}

void movements_add(const struct construct *construct, enum record_type type,
                   const struct mapping_event *item) {
  uint32_t stack = construct->start ? construct->start : construct->call->stack;
  if (type != EVENT_UNMAP && (item->copies & COPIES_TO_DEVICE))
    record_copy(item, stack, COPIES_TO_DEVICE, same_data_digest(item->address, item->bytes));
  if (type == EVENT_MAP || !(item->copies & COPIES_TO_HOST)) return;
  // The data of a queued copy arrives at a time that we do not see, so it cannot be compared.
  if (only_queues(construct) || !await_copy(construct->call->stopwatch, item, stack))
    record_copy(item, stack, COPIES_TO_HOST, 0);
}

void movements_finish(struct awaited_copies *awaited) {
  int saved = errno;
  while (awaited) {
    struct awaited_copies *copy = awaited;
    awaited = copy->next;
    record_copy(&copy->item, copy->stack, COPIES_TO_HOST,
                same_data_digest(copy->item.address, copy->item.bytes));
    free(copy);
  }
  errno = saved;
}

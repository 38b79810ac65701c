// A real device keeps a stale mapping, so this table does too. The model is what finds faults.
#include "format/presence.h"
#include "inject/record/core/thread.h"
#include "inject/record/offload/pretend.h"
#include "inject/record/offload/tree.h"

enum { EVERY_DEVICE = -1 };
static struct tree mappings = TREE_INITIALIZER;
static struct tree declared = TREE_INITIALIZER; // globals, which are on every device for good

static bool holds(const struct tree_entry *entry, struct tree_key key) {
  return entry && entry->key.start <= key.start && key.end <= entry->key.end;
}

static bool is_in(struct tree *tree, struct tree_key key) {
  tree_lock(tree);
  bool found = holds(tree_find(tree, key), key);
  tree_unlock(tree);
  return found;
}

static bool is_declared(struct tree_key key) {
  return is_in(&declared, (struct tree_key){EVERY_DEVICE, key.start, key.end});
}

// Applies a map or an unmap to the entry that it overlaps. An implicit mapping needs only to overlap it.
// Returns whether the item's construct makes or removes the mapping.
static bool change(struct tree *tree, struct tree_key key, enum record_type type, const struct event *event) {
  unsigned mode = event->mapping.mode;
  bool is_first_or_last = false;
  tree_lock(tree);
  struct tree_entry *entry = tree_find(tree, key);
  if (!entry) {
    bool creates = type == EVENT_MAP && !(mode & (MAPPING_IF_PRESENT | MAPPING_REQUIRED));
    if (creates) entry = tree_add(tree, key);
    if (entry) {
      entry->presence = presence_begin(event);
      entry->made_by = entry->presence.construct;
      is_first_or_last = true;
    }
  } else if (holds(entry, key) || (mode & MAPPING_IMPLICIT)) {
    if (type == EVENT_MAP) {
      presence_enter(&entry->presence, event);
      is_first_or_last = entry->made_by == entry->presence.construct;
    } else if (presence_leave(&entry->presence, event)) {
      tree_remove(tree, entry);
      is_first_or_last = true;
    } else {
      // A member comes before its structure, whose own item will drop the last reference.
      is_first_or_last =
          (mode & MAPPING_UNCOUNTED) && entry->presence.dynamic + entry->presence.structured == 1;
    }
  }
  tree_unlock(tree);
  return is_first_or_last;
}

void pretend_shut_down(void) {
  tree_lock(&mappings);
  tree_clear(&mappings);
  tree_unlock(&mappings);
}

bool pretend_apply(enum record_type type, struct event *event) {
  event->thread = self.id;
  struct tree_key key = {.device = (int64_t)event->mapping.device,
                         .start = event->mapping.address,
                         .end = event->mapping.address + event->mapping.bytes};
  if (type == EVENT_REQUIRE)
    return !(event->mapping.mode & MAPPING_IF_PRESENT) || is_in(&mappings, key) || is_declared(key);
  if (type != EVENT_MAP && type != EVENT_UNMAP) return false;
  if (event->mapping.mode & MAPPING_PERMANENT) {
    change(&declared, (struct tree_key){EVERY_DEVICE, key.start, key.end}, type, event);
    return false;
  }
  bool always = event->mapping.copies & COPIES_ALWAYS;
  if (is_declared(key)) return always;
  return change(&mappings, key, type, event) || (always && is_in(&mappings, key));
}

bool pretend_is_present(uint32_t device, uint64_t address, uint64_t bytes) {
  struct tree_key key = {device, address, address + bytes};
  return is_in(&mappings, key) || is_declared(key);
}

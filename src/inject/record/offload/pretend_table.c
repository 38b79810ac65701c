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
static void change(struct tree *tree, struct tree_key key, enum record_type type, const struct event *event) {
  unsigned mode = event->mapping.mode;
  tree_lock(tree);
  struct tree_entry *entry = tree_find(tree, key);
  if (!entry) {
    bool creates = type == EVENT_MAP && !(mode & (MAPPING_IF_PRESENT | MAPPING_REQUIRED));
    if (creates) entry = tree_add(tree, key);
    if (entry) entry->presence = presence_begin(event);
  } else if (holds(entry, key) || (mode & MAPPING_IMPLICIT)) {
    if (type == EVENT_MAP)
      presence_enter(&entry->presence, event);
    else if (presence_leave(&entry->presence, event))
      tree_remove(tree, entry);
  }
  tree_unlock(tree);
}

void pretend_shut_down(void) {
  tree_lock(&mappings);
  tree_clear(&mappings);
  tree_unlock(&mappings);
}

void pretend_apply(enum record_type type, struct event *event) {
  event->thread = self.id;
  if (type != EVENT_MAP && type != EVENT_UNMAP) return;
  struct tree_key key = {.device = (int64_t)event->mapping.device,
                         .start = event->mapping.address,
                         .end = event->mapping.address + event->mapping.bytes};
  if (event->mapping.mode & MAPPING_PERMANENT)
    change(&declared, (struct tree_key){EVERY_DEVICE, key.start, key.end}, type, event);
  else if (!is_declared(key))
    change(&mappings, key, type, event);
}

bool pretend_is_present(uint32_t device, uint64_t address, uint64_t bytes) {
  struct tree_key key = {device, address, address + bytes};
  return is_in(&mappings, key) || is_declared(key);
}

// A real device keeps a stale mapping, so this table does too. The model is what finds faults.
#include "format/presence.h"
#include "inject/record/core/thread.h"
#include "inject/record/offload/pretend.h"
#include "inject/record/offload/tree.h"

enum { EVERY_DEVICE = -1 };
static struct tree mappings = TREE_INITIALIZER, declared = TREE_INITIALIZER;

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

static void change(struct tree *tree, struct tree_key key, enum record_type type, const struct event *event) {
  tree_lock(tree);
  struct tree_entry *entry = tree_find(tree, key);
  bool applies = holds(entry, key) || (entry && (event->mapping.mode & MAPPING_IMPLICIT));
  if (type == EVENT_SHUTDOWN) {
    tree_clear(tree);
  } else if (type == EVENT_MAP && !entry &&
             !(event->mapping.mode & (MAPPING_IF_PRESENT | MAPPING_REQUIRED))) {
    entry = tree_add(tree, key);
    if (entry) entry->presence = presence_begin(event);
  } else if (type == EVENT_MAP && applies) {
    presence_enter(&entry->presence, event);
  } else if (type == EVENT_UNMAP && applies && presence_leave(&entry->presence, event)) {
    tree_remove(tree, entry);
  }
  tree_unlock(tree);
}

void pretend_apply(enum record_type type, struct event *event) {
  struct tree_key key = {(int64_t)event->mapping.device, event->mapping.address,
                         event->mapping.address + event->mapping.bytes};
  event->thread = self.id;
  if (type != EVENT_MAP && type != EVENT_UNMAP && type != EVENT_SHUTDOWN) return;
  if (event->mapping.mode & MAPPING_PERMANENT)
    change(&declared, (struct tree_key){EVERY_DEVICE, key.start, key.end}, type, event);
  else if (!is_declared(key))
    change(&mappings, key, type, event);
}

bool pretend_is_present(uint32_t device, uint64_t address, uint64_t bytes) {
  struct tree_key key = {device, address, address + bytes};
  return is_in(&mappings, key) || is_declared(key);
}

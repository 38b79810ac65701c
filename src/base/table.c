#include "base/table.h"

#include "base/memory.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct table_entry {
  void *value;
  uint64_t hash;
  size_t bytes;
  char key[];
};

static uint64_t hash_of(const char *key, size_t bytes) {
  uint64_t hash = bytes;
  for (size_t at = 0; at < bytes; at += sizeof hash) {
    uint64_t word = 0;
    memcpy(&word, key + at, MIN(bytes - at, sizeof word));
    hash = (hash ^ word) * 0x9E3779B97F4A7C15u;
    hash ^= hash >> 32;
  }
  return hash;
}

// The slot that has this key, or the empty one where it would go. The table is never more than half full.
static struct table_entry **find(const struct table *table, const void *key, size_t bytes, uint64_t hash) {
  for (uint64_t index = hash;; index++) {
    struct table_entry **slot = &table->slots[index & (table->capacity - 1)];
    const struct table_entry *entry = *slot;
    if (!entry || (entry->hash == hash && entry->bytes == bytes && !memcmp(entry->key, key, bytes)))
      return slot;
  }
}

static void grow(struct table *table) {
  struct table old = *table;
  table->capacity = old.capacity ? old.capacity * 2 : 16;
  table->slots = memory_zeroed(table->capacity * sizeof(struct table_entry *));
  for (size_t i = 0; i < old.capacity; i++) {
    struct table_entry *entry = old.slots[i];
    if (entry) *find(table, entry->key, entry->bytes, entry->hash) = entry;
  }
  free(old.slots);
}

static struct table_entry *add(struct table *table, const void *key, size_t bytes) {
  if (table->count * 2 >= table->capacity) grow(table);
  uint64_t hash = hash_of(key, bytes);
  struct table_entry **slot = find(table, key, bytes, hash);
  if (!*slot) {
    *slot = memory_zeroed(sizeof **slot + bytes);
    (*slot)->hash = hash;
    (*slot)->bytes = bytes;
    memcpy((*slot)->key, key, bytes);
    table->count++;
  }
  return *slot;
}

void **table_slot(struct table *table, const void *key, size_t bytes) {
  return &add(table, key, bytes)->value;
}

void *table_get(const struct table *table, const void *key, size_t bytes) {
  if (!table->capacity) return NULL;
  const struct table_entry *entry = *find(table, key, bytes, hash_of(key, bytes));
  return entry ? entry->value : NULL;
}

// The value holds the number plus one, so that it is not NULL.
size_t table_number(struct table *table, const void *key, size_t bytes) {
  void **slot = table_slot(table, key, bytes);
  if (!*slot) *slot = (void *)table->count;
  return (size_t)*slot - 1;
}

size_t table_count_of(const struct table *table, const void *key, size_t bytes) {
  return (size_t)table_get(table, key, bytes);
}

// The count is kept in the place of the value, which saves an allocation for each key.
size_t table_count_up(struct table *table, const void *key, size_t bytes) {
  void **slot = table_slot(table, key, bytes);
  size_t count = (size_t)*slot + 1;
  *slot = (void *)count;
  return count;
}

const char *table_text(struct table *table, const char *text) {
  return add(table, text, strlen(text) + 1)->key;
}

void table_free(struct table *table, void (*release)(void *)) {
  for (size_t i = 0; i < table->capacity; i++) {
    if (table->slots[i] && table->slots[i]->value && release) release(table->slots[i]->value);
    free(table->slots[i]);
  }
  free(table->slots);
  *table = (struct table){0};
}

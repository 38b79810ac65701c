#include "analyse/collect/shared_memory.h"

#include "analyse/symbols/requirements.h"
#include "base/text.h"

#include <string.h>

// The source file of the directive that a fact is about, if GCC compiled it. Otherwise NULL.
static const char *gcc_directive_file(const struct fact *fact) {
  const struct fact_key *key = &fact->key;
  if (!key->call || !text_starts_with(key->call->name, "GOMP_target") || !key->stack->depth) return NULL;
  const struct address *call = key->stack->addresses[0];
  return call->frames.count ? call->frames.items[0].file : NULL;
}

void shared_memory_review(struct feed *feed, const struct process_history *process) {
  struct table tried = {0};
  const char *found = NULL;
  LIST_EACH (fact, process->facts.all) {
    const char *file = gcc_directive_file(*fact);
    if (!file || table_get(&tried, file, strlen(file))) continue;
    *table_slot(&tried, file, strlen(file)) = &tried;
    if (!source_requires_shared_memory(file)) continue;
    found = file;
    break;
  }
  table_free(&tried, NULL);
  if (!found) return;
  struct gap_description gap = {.reason = GAP_SHARED_MEMORY, .what = found};
  feed_describe(feed, DESCRIPTION(&gap));
}

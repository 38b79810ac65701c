#include "analyse/collect/shared_memory.h"

#include "analyse/symbols/requirements.h"
#include "base/text.h"

#include <string.h>

// The stack of GCC's directive that a fact is about, or NULL. A missing update comes from no call, so it has
// that of its mapping.
static const struct stack *gcc_directive(const struct fact *fact) {
  const struct fact_key *key = &fact->key;
  if (key->call) return text_starts_with(key->call->name, "GOMP_target") ? key->stack : NULL;
  if (key->type != &handle_types[TYPE_OMP_MAPPING]) return NULL;
  LIST_EACH (remark, fact->remarks)
    if (remark->role == ROLE_ACCESSED_MAPPING || remark->role == ROLE_MAPPED) return remark->stack;
  return key->stack;
}

// The source file of that directive, or NULL.
static const char *gcc_directive_file(const struct fact *fact) {
  const struct stack *stack = gcc_directive(fact);
  if (!stack || !stack->depth) return NULL;
  const struct address *call = stack->addresses[0];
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

#include "analyse/check/singletons.h"

#include "format/variable_find.h"

#include <stdlib.h>

// A static CUDA runtime has its data among the program's, and remembers handles such as the last stream.
static bool has_linked_in_runtime(const struct site *site, const struct module *module) {
  if (!site->through_cudart || !site->frames.count) return false;
  return site->frames.items[0]->address->module == module;
}

// Whether a variable that holds a handle is the user's. One without a name is, unless it may be a static CUDA
// runtime's.
static bool is_users_variable(const struct site *site, const struct address *variable, unsigned flags) {
  if (!variable || !owner_may_be_user(variable->module)) return false;
  const char *name = address_variable_name(variable);
  if (name) return !owner_of_variable(name);
  return (flags & FOUND_WHERE_STORED) || !has_linked_in_runtime(site, variable->module);
}

// For a thread-local variable, once means once by each thread.
static bool is_made_once(const struct fact *found) {
  uint64_t made = found->details.in_variable.times_acquired;
  return made == 1 || ((found->key.variant & FOUND_IN_THREAD_LOCAL) && made == found->count);
}

// Returns the user's variable that held a leaked resource at exit, or NULL. It is also NULL if the leak's
// call was made more than once.
static const struct address *variable_holding(const struct findings *findings, const struct fact *leak) {
  if (leak->key.kind != FACT_LEAKED) return NULL;
  const struct site *site = sites_of(&findings->sites, leak->key.stack);
  // Each combination of flags has a fact of its own. The highest are tried first, so that the variable in
  // which
  // the call stored the handle is preferred to a copy.
  for (int combination = FOUND_FLAG_COMBINATIONS - 1; combination >= 0; combination--) {
    uint8_t flags = (uint8_t)combination;
    struct fact_key key = {.stack = leak->key.stack,
                           .call = leak->key.call,
                           .type = leak->key.type,
                           .kind = FACT_IN_VARIABLE,
                           .variant = flags};
    const struct fact *found = table_get(&findings->process->facts.by_key, &key, sizeof key);
    if (!found || !is_made_once(found)) continue;
    LIST_EACH (variable, found->variables)
      if (is_users_variable(site, variable->symbol, flags)) return variable->symbol;
  }
  return NULL;
}

struct location_key {
  struct line_key line;
  const struct handle_type *type;
};

static struct location_key location_of(const struct findings *findings, const struct fact *leak) {
  return (struct location_key){site_line_key(sites_of(&findings->sites, leak->key.stack)), leak->key.type};
}

// The compiler may unroll a loop into calls that have different stacks but the same source lines.
static bool is_first_of_its_path(struct singletons *singletons, const struct site *site,
                                 const struct fact *leak) {
  LIST(struct line_key) path = {0};
  *LIST_ADD(path) = (struct line_key){leak->key.type, 0};
  LIST_EACH (frame, site->user) *LIST_ADD(path) = frame_line_key(*frame);
  size_t count = table_count_up(&singletons->by_path, path.items, path.count * sizeof *path.items);
  free(path.items);
  return count == 1;
}

void singletons_add_leak(struct singletons *singletons, const struct findings *findings,
                         const struct fact *leak) {
  const struct site *site = sites_of(&findings->sites, leak->key.stack);
  const struct address *variable = variable_holding(findings, leak);
  if (variable && (address_is_thread_local(variable) || is_first_of_its_path(singletons, site, leak))) return;
  struct location_key key = location_of(findings, leak);
  *table_slot(&singletons->lost_at, &key, sizeof key) = (void *)leak;
}

const struct address *singletons_variable(const struct singletons *singletons,
                                          const struct findings *findings, const struct fact *leak) {
  struct location_key key = location_of(findings, leak);
  if (table_get(&singletons->lost_at, &key, sizeof key)) return NULL;
  return variable_holding(findings, leak);
}

void singletons_free(struct singletons *singletons) {
  table_free(&singletons->by_path, NULL);
  table_free(&singletons->lost_at, NULL);
}

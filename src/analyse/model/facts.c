#include "analyse/model/facts.h"

#include "base/invariant.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_REMARKS = 64, MOST_VARIABLES = 8 };

const char *const fact_kind_names[FACT_KIND_COUNT] = {
#define FACT(name, traits) #name,
#include "analyse/model/fact_kinds.def"
#undef FACT
};

bool fact_kind_has(enum fact_kind kind, unsigned traits) {
  enum {
    HELD_AT_END = FACT_TRAIT_HELD_AT_END,
    HELD_IN_SCOPE = FACT_TRAIT_HELD_IN_SCOPE,
    BAD_RELEASE = FACT_TRAIT_BAD_RELEASE,
    STOPS_RUNTIME = FACT_TRAIT_STOPS_RUNTIME,
  };
  static const unsigned traits_of[FACT_KIND_COUNT] = {
#define FACT(name, kind_traits) kind_traits,
#include "analyse/model/fact_kinds.def"
#undef FACT
  };
  return traits_of[kind] & traits;
}

uint64_t fact_mapping_mode(const struct fact *fact) {
  bool keeps_mode = fact->key.kind == FACT_STALE || fact_kind_has(fact->key.kind, FACT_TRAIT_HELD_AT_END);
  return keeps_mode ? fact->details.mapping.mode : 0;
}

const char *const role_names[ROLE_COUNT] = {
#define ROLE(id, ...) #id,
#include "analyse/model/roles.def"
#undef ROLE
};

// It gives `count` if the name is not among them.
static size_t index_of(const char *name, const char *const *names, size_t count) {
  size_t index = 0;
  while (index < count && strcmp(name, names[index]) != 0) index++;
  return index;
}

enum fact_kind fact_kind_named(const char *name) {
  return (enum fact_kind)index_of(name, fact_kind_names, FACT_KIND_COUNT);
}
enum role role_named(const char *name) { return (enum role)index_of(name, role_names, ROLE_COUNT); }

struct fact *facts_add(struct facts *facts, struct fact_key key, uint64_t bytes) {
  ASSERT(key.stack && key.kind < FACT_KIND_COUNT);
  void **slot = table_slot(&facts->by_key, &key, sizeof key);
  struct fact *fact = *slot;
  if (!fact) {
    fact = NEW(struct fact);
    *slot = fact;
    *LIST_ADD(facts->all) = fact;
    fact->key = key;
    fact->time = facts->time;
  }
  fact->clock = facts->clock;
  fact->count++;
  fact->bytes += bytes;
  return fact;
}

void facts_withdraw(struct facts *facts, const struct handle_type *type) {
  size_t kept = 0;
  LIST_EACH (fact, facts->all)
    if ((*fact)->key.type != type) facts->all.items[kept++] = *fact;
  facts->all.count = kept;
}

static void free_fact(void *each) {
  struct fact *fact = each;
  free(fact->remarks.items);
  free(fact->in_kernel);
  free(fact->variables.items);
  free(fact);
}

void facts_free(struct facts *facts) {
  free(facts->all.items);
  table_free(&facts->by_key, free_fact);
}

void fact_name(struct fact *fact, struct variable variable) {
  uint64_t position = clause_position_to_number(variable.position);
  LIST_EACH (earlier, fact->variables)
    if (earlier->name == variable.name && earlier->symbol == variable.symbol &&
        clause_position_to_number(earlier->position) == position)
      return;
  if ((variable.name || variable.symbol || variable.position.number) &&
      fact->variables.count < MOST_VARIABLES)
    *LIST_ADD(fact->variables) = variable;
}

void remarks_add(remark_list *remarks, struct remark remark) {
  size_t of_this_role = 0;
  LIST_EACH (earlier, *remarks) {
    if (earlier->role != remark.role) continue;
    of_this_role++;
    if (earlier->stack == remark.stack) {
      earlier->count += remark.count;
      earlier->bytes += remark.bytes;
      return;
    }
  }
  if (of_this_role < MOST_REMARKS) *LIST_ADD(*remarks) = remark;
}

// Divides a function's sites into runs, which each get a trampoline, and into the groups that share a quick
// test. checks.h says what those are for.
#pragma once

#include "inject/kernels/machine/patch/sites.h"

// Sites `first_site` up to `end_site`, and all instructions between them. It lies in one basic block.
struct run {
  size_t first_site, end_site;
};

struct group {
  struct access_group accesses;
  size_t first_site, last_site;
};

struct grouping {
  LIST(struct run) runs;
  LIST(struct group) groups; // in the order of their first sites
  size_t *group_of;          // for each site
  const struct checked_access **members;
};

struct grouping grouping_make(const struct code *code, const uint16_t *notes, const site_list *sites);
void grouping_free(struct grouping *grouping);

// The registers that make up an address.
void add_address_registers(struct register_set *set, const struct memory_address *address);
void add_predicate(struct register_set *set, struct predicate predicate);

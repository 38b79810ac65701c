// Leaves the target unwritten where a kernel only copies an unwritten value, as ptx/tag_memory.h does.
//
// The load of such a copy passes its quick test only on written memory, so the quick way knows nothing of
// this. On the exact way, each thread has a word below its stack with a bit for each store that is about to
// copy unwritten memory. The load and its stores are kept in one stretch, and every way into that clears the
// word.
#pragma once

#include "inject/kernels/machine/patch/scratch.h"
#include "inject/kernels/machine/patch/sites.h"

// Links the last site, a store, to the site of the load at this instruction, if they can be followed.
void unwritten_copies_link(site_list *sites, uint32_t load_index);

// The stores before `end_site` that copy what a site loads: their bits, and the end of their sites.
struct copying_stores {
  uint32_t bits;
  size_t end_site;
};
struct copying_stores unwritten_copies_from(const site_list *sites, size_t load, size_t end_site);

// For a way into the exact copy, before the instruction at `index`.
void emit_no_unwritten_copies(const struct lender *lender, uint32_t index);

// In the others, the loan's second predicate holds in the threads that are about to make the access.

// It follows the load's verdict.
void emit_search_for_unwritten_source(const struct check_target *target, const struct site *load,
                                      const struct loan *loan, struct copying_stores stores);
// These go round the store's verdict. The first judges the threads that copy unwritten memory, and takes them
// out of the predicate. The second puts them back, unless their store is dropped.
void emit_verdict_on_unwritten_copies(const struct check_target *target, const struct site *store,
                                      const struct loan *loan);
void emit_return_of_unwritten_copies(const struct check_target *target, const struct site *store,
                                     const struct loan *loan);

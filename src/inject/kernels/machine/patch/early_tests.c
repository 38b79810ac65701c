#include "inject/kernels/machine/patch/early_tests.h"

#include "inject/kernels/machine/patch/global_checks.h"

enum { MOST_SITES_BACK = 16 };

static uint8_t scoreboards_of_recent_loads(const site_list *sites, struct run run, size_t site) {
  uint8_t scoreboards = 0;
  for (size_t back = 1; back <= MOST_SITES_BACK && back <= site - run.first_site; back++) {
    const struct site *earlier = &sites->items[site - back];
    unsigned scoreboard = schedule_of(earlier->checked.instruction->bits).write_scoreboard;
    if (earlier->checker == &global_checker && scoreboard < SCOREBOARD_COUNT) scoreboards |= 1U << scoreboard;
  }
  return scoreboards;
}

uint32_t test_index_of(const struct code *code, const site_list *sites, struct run run, size_t site) {
  const struct checked_access *access = &sites->items[site].checked;
  uint32_t own_index = sites->items[site].index;
  // The emitter does not know every latency of a uniform register, and relies on the compiler's distance.
  if (site == run.first_site || sites->items[site].checker != &global_checker ||
      access->access.shape != SHAPE_PLAIN || access->side.address.uniform != URZ)
    return own_index;

  struct register_set needed = {0};
  add_address_registers(&needed, &access->side.address);
  add_predicate(&needed, access->instruction->guard);
  add_predicate(&needed, access->access.condition);
  uint8_t loads = scoreboards_of_recent_loads(sites, run, site);
  uint32_t best = own_index;
  for (uint32_t index = own_index - 1; index > sites->items[site - 1].index; index--) {
    struct register_set writes = instruction_writes(&code->instructions[index]);
    if (register_sets_overlap(&writes, &needed)) break;
    if (schedule_of(code->instructions[index].bits).wait_mask & loads) best = index;
  }
  return best;
}

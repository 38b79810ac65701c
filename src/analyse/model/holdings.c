#include "analyse/model/holdings.h"

#include "analyse/model/process.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum { HIGHS_BEFORE_A_TREND = 3, SMALLEST_SHARE_OF_THE_RUN = 5, FEWEST_STEPS = 12, MANY_HELD = 100 };
static const unsigned fewest_rises[CLOCK_COUNT] = {[CLOCK_LAUNCHES] = 12, [CLOCK_STEPS] = 5};

const char *pool_name(unsigned pool) {
  return handle_types[TYPE_TORCH_BLOCK + pool].noun + strlen("memory from ");
}

uint64_t memory_cached(const struct memory_use *use, unsigned pool) {
  return use->reserved[pool] > use->in_use[pool] ? use->reserved[pool] - use->in_use[pool] : 0;
}

uint64_t memory_total(const struct memory_use *use) {
  uint64_t total = use->outside;
  for (unsigned pool = 0; pool < POOL_COUNT; pool++) total += use->in_use[pool] + memory_cached(use, pool);
  return total;
}

// PyTorch's expandable segments are virtual memory, which holds no block that could show whose it is.
static uint8_t pool_fed_from(const struct fact_key *key) {
  for (size_t i = 0; key->type == &handle_types[TYPE_PHYSICAL_MEMORY] && i < key->stack->depth; i++)
    if (text_ends_with(key->stack->addresses[i]->module->path, "/libc10_cuda.so"))
      return (uint8_t)pool_of(&handle_types[TYPE_TORCH_BLOCK]);
  return NO_POOL;
}

static struct usage *usage_of(struct holdings *holdings, struct fact_key key, uint8_t flags) {
  while (holdings->by_stack.count <= key.stack->number) (void)LIST_ADD(holdings->by_stack);
  struct usage **link = &holdings->by_stack.items[key.stack->number];
  while (*link && (*link)->key.type != key.type) link = &(*link)->next;
  if (*link) return *link;
  *link = NEW(struct usage);
  bool is_memory = handle_has(key.type, TRAIT_OFFLOAD) ||
                   (handle_has(key.type, TRAIT_ON_DEVICE) && !(flags & EVENT_FOR_OFFLOAD));
  **link = (struct usage){holdings, key, .is_memory = is_memory, .pool = (uint8_t)pool_of(key.type),
                          .feeds = pool_fed_from(&key)};
  return *link;
}

static __attribute__((noinline)) void catch_up(struct usage *usage) {
  usage->caught_up = usage->holdings->work[CLOCK_LAUNCHES] + usage->holdings->work[CLOCK_STEPS];
  for (enum clock clock = 0; usage->highs >= HIGHS_BEFORE_A_TREND && clock < CLOCK_COUNT; clock++) {
    uint64_t work = usage->holdings->work[clock];
    if (!usage->trends[clock] && work) {
      usage->trends[clock] = NEW(struct trend);
      usage->trends[clock]->start = usage->trends[clock]->end = usage->since[clock];
    }
    if (usage->trends[clock]) trend_advance(usage->trends[clock], work, usage->level);
  }
}

// `sign` is 1 or -1, in both.
static inline __attribute__((always_inline)) void change_level(const struct holding *holding, uint64_t sign) {
  struct usage *usage = holding->usage;
  if (holding->standing == STANDING_KEPT) return;
  const uint64_t *work = usage->holdings->work;
  if (usage->caught_up != work[CLOCK_LAUNCHES] + work[CLOCK_STEPS]) catch_up(usage);
  usage->level.count += sign;
  usage->level.bytes += sign * holding->bytes;
  if (usage->level.count <= usage->highest.count && usage->level.bytes <= usage->highest.bytes) return;
  usage->highest = usage->level;
  if (usage->highs == HIGHS_BEFORE_A_TREND) return;
  usage->highs++;
  for (enum clock clock = 0; clock < CLOCK_COUNT; clock++) usage->since[clock] = usage->holdings->work[clock];
}

static inline __attribute__((always_inline)) void change_memory(const struct holding *holding,
                                                                uint64_t sign) {
  struct holdings *holdings = holding->usage->holdings;
  unsigned pool = holding->usage->pool;
  if (pool == NO_POOL && !holding->usage->is_memory) return;
  if (!holdings->is_judged) holders_tick(&holdings->holders, holdings->process->outcome->last_time);
  *(pool != NO_POOL             ? &holdings->now.in_use[pool]
    : holding->feeds != NO_POOL ? &holdings->now.reserved[holding->feeds]
                                : &holdings->now.outside) += sign * holding->bytes;
  holdings->has_fed_a_pool |= holding->feeds != NO_POOL;
  if (holding->feeds != NO_POOL) return;
  holdings->needed += sign * holding->bytes;
  holders_change(&holdings->holders, &holding->usage->account, holding->usage->key.stack,
                 sign * holding->bytes);
}

static inline __attribute__((always_inline)) void note_total(const struct usage *usage) {
  struct holdings *holdings = usage->holdings;
  if (usage->pool == NO_POOL && !usage->is_memory) return;
  uint64_t total =
      holdings->pools || holdings->has_fed_a_pool ? memory_total(&holdings->now) : holdings->needed;
  holders_note_total(&holdings->holders, total, total - holdings->needed);
  const struct watcher *watcher = holdings->process->history->watcher;
  if (watcher && !holdings->is_judged && holdings->process->outcome->last_time)
    watcher->on_memory(watcher->context, holdings->process->outcome, &holdings->now);
}

static void set_peak(struct holdings *holdings) {
  holdings->peak = holdings->now;
  if (holdings->holders.total > holdings->peak_total) holdings->peak_total = holdings->holders.total;
  holdings->peak_needed = holdings->needed;
  holders_note_peak(&holdings->holders);
}

// Of the moments within 1% of the most memory, the one at which most of it was needed. A pool's new memory is
// taken for memory outside it until its first block, so that correction always counts.
static void note_peak(struct holdings *holdings, bool is_correction) {
  uint64_t total = holdings->holders.total, margin = holdings->peak_total / 100;
  bool is_level = total + margin >= holdings->peak_total &&
                  (holdings->needed > holdings->peak_needed ||
                   (is_correction && (total >= holdings->peak_total || !holdings->pools)));
  if (total > holdings->peak_total + margin || is_level) set_peak(holdings);
}

void holdings_add(struct process *process, struct holding *holding, struct fact_key key, uint64_t bytes,
                  uint8_t flags, uint32_t thread) {
  struct holdings *holdings = &process->holdings;
  struct usage *usage = usage_of(holdings, key, flags);
  *holding = (struct holding){usage, .bytes = bytes, .feeds = usage->feeds};
  usage->made++;
  change_level(holding, 1);
  change_memory(holding, 1);
  if (usage->pool != NO_POOL) holdings->pools |= 1u << usage->pool;
  note_total(usage);
  if (holdings->pools)
    note_peak(holdings, false);
  else if (holdings->holders.total > holdings->peak_total)
    set_peak(holdings);
  if (process->scopes.open.count) scopes_adopt(process, holding, thread);
}

void holdings_remove(struct holding *holding) {
  if (!holding->usage) return;
  change_level(holding, (uint64_t)-1);
  change_memory(holding, (uint64_t)-1);
  note_total(holding->usage);
  holding->usage->returned.count++;
  holding->usage->returned.bytes += holding->bytes;
  if (holding->scope) scopes_release(holding);
  holding->usage = NULL;
}

void holdings_sweep(struct holding *holding) {
  struct usage *usage = holding->usage;
  uint64_t before = usage ? usage->account.bytes : 0;
  holdings_remove(holding);
  if (usage) usage->account.swept += before - usage->account.bytes;
}

void holdings_give_to_pool(struct process *process, struct holding *holding, unsigned pool) {
  if (!holding->usage || holding->feeds != NO_POOL) return;
  change_memory(holding, (uint64_t)-1);
  holding->feeds = (uint8_t)pool;
  holding->usage->has_fed_a_pool = true;
  change_memory(holding, 1);
  note_total(holding->usage);
  note_peak(&process->holdings, true);
  process->scopes.pending_need = 0;
}

void holdings_keep(struct holding *holding) {
  if (!holding->usage) return;
  change_level(holding, (uint64_t)-1);
  scopes_release(holding);
  holding->standing = STANDING_KEPT;
}

uint64_t holdings_made_by(const struct holdings *holdings, const struct stack *stack,
                          const struct handle_type *type) {
  if (stack->number >= holdings->by_stack.count) return 0;
  for (const struct usage *usage = holdings->by_stack.items[stack->number]; usage; usage = usage->next)
    if (usage->key.type == type) return usage->made;
  return 0;
}

void holdings_count_step(struct process *process, const struct step *step) {
  (void)step;
  process->holdings.work[CLOCK_STEPS]++;
  process->holdings.launches_at_last_step = process->holdings.work[CLOCK_LAUNCHES];
}

static struct fact *judge_usage(struct process *process, struct usage *usage, enum clock clock) {
  catch_up(usage);
  const struct trend *trend = usage->trends[clock];
  if (!trend || (usage->key.flags & EVENT_NESTED) ||
      (trend->end - trend->start) < trend->end / SMALLEST_SHARE_OF_THE_RUN)
    return NULL;
  struct rise rise = trend_judge(trend, fewest_rises[clock]);
  if (!rise.over) return NULL;
  struct fact_key key = usage->key;
  key.kind = FACT_GROWTH;
  struct level top =
      rise.by.count ? usage->highest : rise.to; // a block and its replacement overlap for a moment
  struct fact *fact = facts_add(&process->outcome->facts, key, top.bytes);
  fact->count = top.count ? top.count : 1;
  fact->numbers[0] = rise.by.count;
  fact->numbers[1] = rise.by.bytes;
  fact->numbers[2] = rise.over;
  fact->numbers[3] = clock;
  return fact;
}

// Steps speak for the run unless most of its launches came after the last of them.
static bool grows(struct process *process, struct usage *usage) {
  const struct holdings *holdings = &process->holdings;
  bool has_steps = holdings->work[CLOCK_STEPS] >= FEWEST_STEPS;
  if (!has_steps && !holdings->work[CLOCK_LAUNCHES] && usage->highest.count >= MANY_HELD)
    history_add_gap(process->history,
                    (struct gap){GAP_NO_WORK, .what = "whether what it holds keeps growing"});
  if (has_steps && judge_usage(process, usage, CLOCK_STEPS)) return true;
  return (!has_steps || holdings->launches_at_last_step < holdings->work[CLOCK_LAUNCHES] / 2) &&
         judge_usage(process, usage, CLOCK_LAUNCHES);
}

// A pool's own memory grows if its blocks do, and that is no second cause.
void holdings_judge(struct process *process) {
  struct holdings *holdings = &process->holdings;
  bool blocks_grow = false;
  for (int pass = 0; pass < 2 && !(pass && blocks_grow); pass++)
    LIST_EACH (first, holdings->by_stack)
      for (struct usage *usage = *first; usage; usage = usage->next)
        if ((usage->has_fed_a_pool || usage->feeds != NO_POOL) == pass && grows(process, usage))
          blocks_grow |= !pass && pool_of(usage->key.type) != NO_POOL;
  if (process->outcome->is_summary) return;
  LIST_EACH (first, holdings->by_stack)
    for (const struct usage *usage = *first; usage; usage = usage->next)
      if (!(usage->key.flags & EVENT_NESTED))
        costs_note_allocations(&process->costs, usage->key.stack, usage->key.type, usage->returned.count,
                               usage->returned.bytes, usage->highest.count);
  memory_story_free(process->outcome->story); // a damaged recording may hold a part of a summary
  process->outcome->story = holders_finish(&holdings->holders, process->outcome->last_time);
  holdings->is_judged = true;
  process->outcome->pools = holdings->pools;
  process->outcome->peak = holdings->peak;
  process->outcome->last = holdings->now;
  process->outcome->tally.steps = holdings->work[CLOCK_STEPS];
}

void holdings_free(struct holdings *holdings) {
  LIST_EACH (first, holdings->by_stack)
    for (struct usage *usage = *first, *next; usage; usage = next) {
      next = usage->next;
      for (enum clock clock = 0; clock < CLOCK_COUNT; clock++) free(usage->trends[clock]);
      free(usage);
    }
  free(holdings->by_stack.items);
  holders_free(&holdings->holders);
}

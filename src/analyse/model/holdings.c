#include "analyse/model/holdings.h"

#include "analyse/model/process.h"
#include "base/invariant.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

// Following a trend takes memory, so that begins only when a level has reached this many new highs.
enum { HIGHS_BEFORE_A_TREND = 3 };
// A trend must cover at least this fraction, one fifth, of the run's work.
enum { SMALLEST_SHARE_OF_THE_RUN = 5 };
// With fewer steps than this, growth is measured against launches.
enum { FEWEST_STEPS = 12 };
// With no work to measure against, holding this many from one stack is worth saying that growth was not
// checked.
enum { MANY_HELD = 100 };
static const unsigned fewest_rises[CLOCK_COUNT] = {[CLOCK_LAUNCHES] = 12, [CLOCK_STEPS] = 5};

// ---- Pools

const enum handle_type_id pool_block_types[POOL_COUNT] = {TYPE_TORCH_BLOCK, TYPE_CUPY_BLOCK,
                                                          TYPE_ANNOUNCED_BLOCK, TYPE_NAMED_BLOCK};

unsigned pool_of(const struct handle_type *type) {
  for (unsigned pool = 0; pool < POOL_COUNT; pool++)
    if (type == &handle_types[pool_block_types[pool]]) return pool;
  ASSERT(!handle_has(type, TRAIT_POOLED));
  return NO_POOL;
}

const char *pool_name(unsigned pool) {
  return handle_types[pool_block_types[pool]].noun + strlen("memory from ");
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
  if (key->type != &handle_types[TYPE_PHYSICAL_MEMORY]) return NO_POOL;
  for (size_t i = 0; i < key->stack->depth; i++)
    if (text_ends_with(key->stack->addresses[i]->module->path, "/libc10_cuda.so"))
      return (uint8_t)pool_of(&handle_types[TYPE_TORCH_BLOCK]);
  return NO_POOL;
}

// ---- Following what is held

// The usage of the key's stack and type, which is made if there is none. `flags` are the event's.
static struct usage *usage_of(struct holdings *holdings, struct fact_key key, uint8_t flags) {
  while (holdings->by_stack.count <= key.stack->number) (void)LIST_ADD(holdings->by_stack);
  struct usage **link = &holdings->by_stack.items[key.stack->number];
  while (*link && (*link)->key.type != key.type) link = &(*link)->next;
  if (*link) return *link;
  *link = NEW(struct usage);
  // What an offload runtime takes from CUDA is counted already, as its own allocation or mapping.
  bool is_memory = handle_has(key.type, TRAIT_OFFLOAD) ||
                   (handle_has(key.type, TRAIT_ON_DEVICE) && !(flags & EVENT_FOR_OFFLOAD));
  **link = (struct usage){.holdings = holdings,
                          .key = key,
                          .is_memory = is_memory,
                          .pool = (uint8_t)pool_of(key.type),
                          .feeds = pool_fed_from(&key)};
  return *link;
}

static uint64_t all_work(const struct holdings *holdings) {
  return holdings->work[CLOCK_LAUNCHES] + holdings->work[CLOCK_STEPS];
}

// Tells the usage's trends that its level has stood through the work that was done since they were last told.
static __attribute__((noinline)) void catch_up(struct usage *usage) {
  usage->caught_up = all_work(usage->holdings);
  if (usage->highs < HIGHS_BEFORE_A_TREND) return;
  for (enum clock clock = 0; clock < CLOCK_COUNT; clock++) {
    uint64_t work = usage->holdings->work[clock];
    if (!usage->trends[clock] && work) {
      usage->trends[clock] = NEW(struct trend);
      usage->trends[clock]->start = usage->since[clock];
      usage->trends[clock]->end = usage->since[clock];
    }
    if (usage->trends[clock]) trend_advance(usage->trends[clock], work, usage->level);
  }
}

// The next three run for every acquisition and release, so they are always inlined. Multiplying by a `sign`
// lets unsigned arithmetic both add and subtract.
#define PLUS UINT64_C(1)
#define MINUS UINT64_MAX

// Changes the level that growth is judged by, which leaves out what is kept on purpose.
static inline __attribute__((always_inline)) void change_level(const struct holding *holding, uint64_t sign) {
  struct usage *usage = holding->usage;
  if (holding->standing == STANDING_KEPT) return;
  if (usage->caught_up != all_work(usage->holdings)) catch_up(usage);
  usage->level.count += sign;
  usage->level.bytes += sign * holding->bytes;
  if (usage->level.count <= usage->highest.count && usage->level.bytes <= usage->highest.bytes) return;
  usage->highest = usage->level;
  if (usage->highs == HIGHS_BEFORE_A_TREND) return;
  usage->highs++;
  for (enum clock clock = 0; clock < CLOCK_COUNT; clock++) usage->since[clock] = usage->holdings->work[clock];
}

// Changes the amounts of device memory, if the holding is some.
static inline __attribute__((always_inline)) void change_memory(const struct holding *holding,
                                                                uint64_t sign) {
  struct usage *usage = holding->usage;
  struct holdings *holdings = usage->holdings;
  if (usage->pool == NO_POOL && !usage->is_memory) return;
  if (!holdings->is_judged) holders_tick(&holdings->holders, holdings->process->outcome->last_time);

  uint64_t difference = sign * holding->bytes;
  if (usage->pool != NO_POOL)
    holdings->now.in_use[usage->pool] += difference;
  else if (holding->feeds != NO_POOL)
    holdings->now.reserved[holding->feeds] += difference;
  else
    holdings->now.outside += difference;

  if (holding->feeds != NO_POOL) {
    holdings->has_fed_a_pool = true;
    return;
  }
  holdings->needed += difference;
  holders_change(&holdings->holders, &usage->account, usage->key.stack, difference);
}

// Passes the new total on to the timeline, and to any trace.
static inline __attribute__((always_inline)) void note_total(const struct usage *usage) {
  struct holdings *holdings = usage->holdings;
  if (usage->pool == NO_POOL && !usage->is_memory) return;
  bool has_pools = holdings->pools || holdings->has_fed_a_pool;
  uint64_t total = has_pools ? memory_total(&holdings->now) : holdings->needed;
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

// With pools, the total hardly moves. So the peak is, of the moments within 1% of the most memory, the one at
// which most of it was needed. A pool's new memory looks like memory outside it until its first block is
// handed out, and the correction that follows always counts.
static void note_peak(struct holdings *holdings, bool is_correction) {
  uint64_t total = holdings->holders.total;
  uint64_t margin = holdings->peak_total / 100;
  bool is_higher = total > holdings->peak_total + margin;
  bool is_as_high = total + margin >= holdings->peak_total;
  bool needs_more = holdings->needed > holdings->peak_needed;
  bool corrects_peak = is_correction && (total >= holdings->peak_total || !holdings->pools);
  if (is_higher || (is_as_high && (needs_more || corrects_peak))) set_peak(holdings);
}

void holdings_add(struct process *process, struct holding *holding, struct fact_key key, uint64_t bytes,
                  uint8_t flags, uint32_t thread) {
  struct holdings *holdings = &process->holdings;
  struct usage *usage = usage_of(holdings, key, flags);
  *holding = (struct holding){.usage = usage, .bytes = bytes, .feeds = usage->feeds};
  usage->made++;
  change_level(holding, PLUS);
  change_memory(holding, PLUS);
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
  change_level(holding, MINUS);
  change_memory(holding, MINUS);
  note_total(holding->usage);
  holding->usage->returned.count++;
  holding->usage->returned.bytes += holding->bytes;
  if (holding->scope) scopes_release(holding);
  holding->usage = NULL;
}

void holdings_end_with_context(struct holding *holding) {
  struct usage *usage = holding->usage;
  if (!usage) return;
  uint64_t before = usage->account.bytes;
  holdings_remove(holding);
  usage->account.ended_with_context += before - usage->account.bytes;
}

void holdings_give_to_pool(struct process *process, struct holding *holding, unsigned pool) {
  if (!holding->usage || holding->feeds != NO_POOL) return;
  change_memory(holding, MINUS);
  holding->feeds = (uint8_t)pool;
  holding->usage->has_fed_a_pool = true;
  change_memory(holding, PLUS);
  note_total(holding->usage);
  note_peak(&process->holdings, true);
  process->scopes.pending_need = (struct memory_need){0};
}

void holdings_keep(struct holding *holding) {
  if (!holding->usage) return;
  change_level(holding, MINUS);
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

uint64_t holdings_position(const struct process *process) {
  uint64_t time = process->outcome->last_time;
  return time ? time : process->holdings.holders.changes;
}

void holdings_count_step(struct process *process, const struct action *action) {
  (void)action;
  process->holdings.work[CLOCK_STEPS]++;
  process->holdings.launches_at_last_step = process->holdings.work[CLOCK_LAUNCHES];
}

// ---- Growth

// Makes a fact if the usage grows against this clock, and says whether it does.
static bool grows_against(struct process *process, struct usage *usage, enum clock clock) {
  catch_up(usage);
  const struct trend *trend = usage->trends[clock];
  if (!trend || (usage->key.flags & EVENT_NESTED)) return false;
  if (trend->end - trend->start < trend->end / SMALLEST_SHARE_OF_THE_RUN) return false;
  struct rise rise = trend_judge(trend, fewest_rises[clock]);
  if (!rise.over) return false;

  // Where one allocation is replaced by ever larger ones, the highest level has both the old and the new.
  struct level top = rise.by.count ? usage->highest : rise.to;
  struct fact_key key = usage->key;
  key.kind = FACT_GROWTH;
  struct fact *fact = facts_add(&process->outcome->facts, key, top.bytes);
  fact->count = top.count ? top.count : 1;
  fact->details.growth = (struct growth_details){
      .count = rise.by.count, .bytes = rise.by.bytes, .work = rise.over, .clock = clock};
  return true;
}

// Steps speak for the run, unless most of its launches came after the last of them.
static bool grows(struct process *process, struct usage *usage) {
  const struct holdings *holdings = &process->holdings;
  uint64_t launches = holdings->work[CLOCK_LAUNCHES];
  if (holdings->work[CLOCK_STEPS] >= FEWEST_STEPS) {
    if (grows_against(process, usage, CLOCK_STEPS)) return true;
    if (holdings->launches_at_last_step >= launches / 2) return false;
  } else if (!launches && usage->highest.count >= MANY_HELD) {
    history_add_gap(process->history,
                    (struct gap){.reason = GAP_NO_WORK, .what = "whether what it holds keeps growing"});
  }
  return grows_against(process, usage, CLOCK_LAUNCHES);
}

// Judges either the usages that are pools' own memory, or all the others. True if a pool's blocks grow.
static bool judge_growth(struct process *process, bool of_pool_memory) {
  bool blocks_grow = false;
  LIST_EACH (first, process->holdings.by_stack)
    for (struct usage *usage = *first; usage; usage = usage->next) {
      bool is_pool_memory = usage->has_fed_a_pool || usage->feeds != NO_POOL;
      if (is_pool_memory != of_pool_memory) continue;
      if (grows(process, usage) && usage->pool != NO_POOL) blocks_grow = true;
    }
  return blocks_grow;
}

// ---- The end of the process

void holdings_judge(struct process *process) {
  struct holdings *holdings = &process->holdings;
  // A pool's own memory grows if its blocks do, and that is no second cause.
  bool blocks_grow = judge_growth(process, false);
  if (!blocks_grow) judge_growth(process, true);
  if (process->outcome->is_summary) return;

  LIST_EACH (first, holdings->by_stack)
    for (const struct usage *usage = *first; usage; usage = usage->next)
      if (!(usage->key.flags & EVENT_NESTED))
        costs_note_allocations(&process->costs, usage->key.stack, usage->key.type, usage->returned.count,
                               usage->returned.bytes, usage->highest.count);
  memory_breakdown_free(process->outcome->breakdown); // a damaged recording may hold a part of a summary
  process->outcome->breakdown = holders_finish(&holdings->holders, process->outcome->last_time);
  holdings->is_judged = true;
  process->outcome->pools = holdings->pools;
  process->outcome->peak = holdings->peak;
  process->outcome->last = holdings->now;
  process->outcome->tally.steps = holdings->work[CLOCK_STEPS];
}

void holdings_free(struct holdings *holdings) {
  LIST_EACH (first, holdings->by_stack)
    while (*first) {
      struct usage *usage = *first;
      *first = usage->next;
      for (enum clock clock = 0; clock < CLOCK_COUNT; clock++) free(usage->trends[clock]);
      free(usage);
    }
  free(holdings->by_stack.items);
  holders_free(&holdings->holders);
}

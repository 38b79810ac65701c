// Seeded synthetic runs with noise, replayed by the model: half of them grow, and half only look as if they
// do. GROWTH_RUNS sets how many there are.
#include "../support/support.h"

#include "analyse/model/replay.h"

#include <stdio.h>
#include <stdlib.h>

enum { ALLOC = 1, FREE, LAUNCH, MARK };
enum { SUBJECT = 1, SCRATCH, QUEUE, SITES = QUEUE, CODE_BASE = 0x400000 };

enum pattern {
  STEADY_LEAK,
  CHANCE_LEAK,
  LATE_LEAK,
  LEAK_AMONG_CHURN,
  LEAK_UNDER_TEETH,
  SWELLING_BLOCK,
  GROWING_PATTERNS,
  BURST = GROWING_PATTERNS,
  FILLING_CACHE,
  RANDOM_CACHE,
  TEETH,
  WANDERING_QUEUE,
  LARGEST_SO_FAR,
  PATTERN_COUNT
};

typedef LIST(uint64_t) block_list;

struct run {
  struct process *process;
  uint64_t seed, next_address;
  block_list kept, passing, queue;
};

static uint64_t below(struct run *run, uint64_t limit) {
  run->seed = run->seed * 6364136223846793005u + 1442695040888963407u;
  return (run->seed >> 33) % limit;
}

static void emit(struct run *run, uint8_t type, uint16_t api, struct event event) {
  event.head = (struct record_head){.type = type, .words = sizeof event / RECORD_WORD, .api = api};
  assert_true(replay_records(run->process, (struct record_span){&event, sizeof event}));
}

static void describe(struct run *run, const struct description *description) {
  struct record_head record[64];
  record[0] = description_encode(description, record);
  assert_true(
      replay_records(run->process, (struct record_span){record, (size_t)record->words * RECORD_WORD}));
}

static void take(struct run *run, block_list *list, uint32_t site, uint64_t bytes) {
  run->next_address += 1ull << 32;
  *LIST_ADD(*list) = run->next_address;
  emit(run, EVENT_ACQUIRE, ALLOC,
       (struct event){.stack = site, .acquire = {.handle = run->next_address, .bytes = bytes}});
}

static void shrink_to(struct run *run, block_list *list, size_t count) {
  while (list->count > count)
    emit(run, EVENT_RELEASE, FREE, (struct event){.release.handle = list->items[--list->count]});
}

// A queue whose length wanders between 0 and `most`.
static void wander(struct run *run, block_list *list, uint32_t site, uint64_t most) {
  if (below(run, 2) && list->count < most)
    take(run, list, site, 1 + below(run, 10000));
  else if (list->count)
    shrink_to(run, list, list->count - 1);
}

struct plan {
  enum pattern pattern;
  uint64_t steps, period, turn, epoch, size, largest;
};

static void follow_pattern(struct run *run, struct plan *plan, uint64_t step) {
  bool keeps = false;
  switch (plan->pattern) {
  case STEADY_LEAK: keeps = step % plan->period == 0; break;
  case CHANCE_LEAK: keeps = !below(run, plan->period); break;
  case LATE_LEAK: keeps = step >= plan->turn && step % plan->period == 0; break;
  case LEAK_AMONG_CHURN:
    shrink_to(run, &run->passing, 0);
    for (uint64_t count = below(run, 6); count--;) take(run, &run->passing, SUBJECT, 1 + below(run, 100000));
    keeps = !below(run, plan->period);
    break;
  case LEAK_UNDER_TEETH: keeps = step % plan->period == 0; // fall through
  case TEETH:
    if (step % plan->epoch == 0) shrink_to(run, &run->passing, 0);
    if (below(run, 4)) take(run, &run->passing, SUBJECT, plan->size);
    break;
  case BURST: keeps = step < plan->turn && below(run, 4); break;
  case FILLING_CACHE: keeps = run->kept.count < plan->turn; break;
  case RANDOM_CACHE: keeps = below(run, 8 + plan->turn / 4) >= run->kept.count; break;
  case WANDERING_QUEUE: wander(run, &run->passing, SUBJECT, 4 + plan->period * 3); break;
  default:;
    uint64_t size = plan->pattern == SWELLING_BLOCK ? (step + 1) * plan->size : 1 + below(run, 1 << 20);
    if (size <= plan->largest) break;
    shrink_to(run, &run->passing, 0);
    take(run, &run->passing, SUBJECT, plan->largest = size);
  }
  if (keeps) take(run, &run->kept, SUBJECT, plan->size + below(run, plan->size));
}

static void begin(struct run *run) {
  static const char *const apis[][3] = {{"alloc", "CUDA", "DEVICE_BLOCK"},
                                        {"free", "CUDA", "DEVICE_BLOCK"},
                                        {"launch", "CUDA", ""},
                                        {"mark", "POOL", ""}};
  for (uint64_t api = ALLOC; api <= MARK; api++)
    describe(run, DESCRIPTION(&(struct api_description){.number = api,
                                                        .name = apis[api - 1][0],
                                                        .runtime = apis[api - 1][1],
                                                        .handle_type = apis[api - 1][2]}));
  for (uint64_t site = 1; site <= SITES; site++)
    describe(run, DESCRIPTION(&(struct stack_description){site, {&(uint64_t){CODE_BASE + site + 1}, 1}}));
}

// A bit for each site that is found to grow.
static unsigned simulate(uint64_t seed, enum pattern pattern) {
  struct history history = {0};
  struct run run = {replay_begin(&history), .seed = seed * 7919 + 1};
  begin(&run);
  uint64_t steps = 300 + below(&run, 3000), most_launches = 1 + below(&run, 30);
  struct plan plan = {pattern,
                      steps,
                      1 + below(&run, 10),
                      1 + steps * (1 + below(&run, 50)) / 100,
                      steps / (pattern == TEETH ? 2 + below(&run, 30) : 6 + below(&run, 26)) + below(&run, 3),
                      16 + below(&run, 1 << 16),
                      0};
  bool marks_steps = !below(&run, 3);
  block_list scratch = {0};
  for (uint64_t step = 0; step < steps; step++) {
    if (marks_steps) emit(&run, EVENT_STEP, MARK, (struct event){0});
    take(&run, &scratch, SCRATCH, 1 + below(&run, 1 << 24));
    wander(&run, &run.queue, QUEUE, 12);
    follow_pattern(&run, &plan, step);
    emit(&run, EVENT_WORK, LAUNCH,
         (struct event){.work.launches =
                            1 + below(&run, most_launches) + (below(&run, 200) ? 0 : 10 * most_launches)});
    shrink_to(&run, &scratch, 0);
  }
  block_list *lists[] = {&run.kept, &run.passing, &run.queue, &scratch};
  for (size_t i = 0; i < COUNT_OF(lists); i++) {
    shrink_to(&run, lists[i], 0);
    free(lists[i]->items);
  }
  describe(&run, DESCRIPTION(&(struct end_description){.ending = ENDING_EXIT}));
  const struct process_history *outcome = replay_judge(run.process);
  unsigned growing = 0;
  LIST_EACH (fact, outcome->facts.all) {
    assert_int_equal((*fact)->key.kind, FACT_GROWTH);
    growing |= 1u << ((*fact)->key.stack->addresses[0]->offset - CODE_BASE);
  }
  replay_free(run.process);
  history_free(&history);
  return growing;
}

static void growth_is_told_from_its_look_alikes(void **state) {
  (void)state;
  const char *wanted = getenv("GROWTH_RUNS");
  unsigned runs = wanted ? (unsigned)strtoul(wanted, NULL, 10) : 480;
  unsigned wrong[PATTERN_COUNT] = {0}, missed = 0, alarms = 0;
  for (unsigned seed = 0; seed < runs; seed++) {
    enum pattern pattern = seed % PATTERN_COUNT;
    bool grows = pattern < GROWING_PATTERNS,
         is_wrong = simulate(seed, pattern) != (grows ? 1u << SUBJECT : 0);
    wrong[pattern] += is_wrong;
    *(grows ? &missed : &alarms) += is_wrong;
  }
  printf("of %u runs of each sort, growth was missed in %u and wrongly found in %u; by pattern:", runs / 2,
         missed, alarms);
  for (size_t i = 0; i < PATTERN_COUNT; i++) printf(" %u%s", wrong[i], i + 1 < PATTERN_COUNT ? "" : "\n");
  assert_true(missed * 100 <= 5 * (runs / 2));
  assert_true(alarms * 100 <= 1 * (runs / 2));
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(growth_is_told_from_its_look_alikes)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}

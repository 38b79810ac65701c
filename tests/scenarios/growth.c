// build: gcc -g -O1 -fopenacc -foffload=disable -pthread
// Things that grow, and things that only look as if they do.
#include "../../include/gputally.h"
#include "case.h"

#include <openacc.h>
#include <pthread.h>

enum { STEPS = 400 };
static void *kept[2 * STEPS];

NOINLINE static void compute(void) {
  double v[8];
#pragma acc parallel loop copyout(v)
  for (int i = 0; i < 8; i++) v[i] = i;
}

static void release_all(void) {
  for (int i = 0; i < 2 * STEPS; i++)
    if (kept[i]) acc_free(kept[i]), kept[i] = NULL;
}

CASE(each_launch) {
  for (int i = 0; i < STEPS; i++) {
    kept[i] = acc_malloc(4096); // expect(each_launch): growth severity=warning count=400 message~+1
    compute();
  }
  release_all();
}
CASE(by_the_step) {
  for (int i = 0; i < 30; i++) {
    gputally_step();
    for (int j = 0; j < 2; j++) kept[2 * i + j] = acc_malloc(100); // expect(by_the_step): growth severity=warning growth~2.0 message~step
  }
  release_all();
}
CASE(under_churn) {
  for (int i = 0; i < STEPS; i++) {
    void *scratch = acc_malloc(1 << (10 + i % 12));
    if (i % 10 == 0) kept[i] = acc_malloc(64); // expect(under_churn): growth severity=warning message~every
    compute();
    acc_free(scratch);
  }
  release_all();
}
CASE(one_block_ever_larger) {
  for (int i = 1; i < STEPS; i++) {
    void *larger = acc_malloc(1000UL * i); // expect(one_block_ever_larger): growth severity=warning count=1 message~+1,000
    release_all();
    kept[0] = larger;
    compute();
  }
  release_all();
}
CASE(mappings) {
  static double rows[STEPS][4];
  for (int i = 0; i < STEPS; i++) {
    acc_copyin(rows[i], sizeof *rows); // expect(mappings): growth severity=warning resource=mapping
    compute();
  }
  for (int i = 0; i < STEPS; i++) acc_delete(rows[i], sizeof *rows);
}
CASE(leak_that_grows) {
  for (int i = 0; i < STEPS; i++) {
    acc_malloc(16); // expect(leak_that_grows): leak message~grows
    compute();
  }
  acc_malloc(1 << 20); // expect(leak_that_grows): leak growth=None
}
CASE(work_after_clearing_up) {
  for (int i = 0; i < 100; i++) kept[i] = acc_malloc(8), compute(); // expect(work_after_clearing_up): growth severity=warning count=100
  release_all();
  for (int i = 0; i < 4; i++) compute();
}
CASE(after_the_last_step) {
  for (int i = 0; i < 20; i++) gputally_step(), compute();
  for (int i = 0; i < STEPS; i++) kept[i] = acc_malloc(8), compute(); // expect(after_the_last_step): growth severity=warning message~launch
  release_all();
}
CASE(nothing_to_measure_by) {
  for (int i = 0; i < STEPS; i++) kept[i] = acc_malloc(8); // unchecked(nothing_to_measure_by): keeps growing
  release_all();
}
CASE(burst_at_set_up) {
  for (int i = 0; i < STEPS; i++) kept[i] = acc_malloc(4096), compute();
  for (int i = 0; i < STEPS; i++) compute();
  release_all();
}
CASE(cache_that_levels) {
  for (int i = 0; i < STEPS; i++) {
    if (kept[i % 60]) acc_free(kept[i % 60]);
    kept[i % 60] = acc_malloc(4096);
    compute();
  }
  release_all();
}
CASE(emptied_each_epoch) {
  for (int epoch = 0; epoch < 3; epoch++, release_all())
    for (int i = 0; i < STEPS; i++) kept[i] = acc_malloc(64), compute();
}
CASE(meant_to_grow) {
  for (int i = 0; i < STEPS; i++) {
    gputally_keep(acc_malloc(64)); // expect(meant_to_grow): retained severity=note message~purpose
    compute();
  }
}

static void *model(int leaks) {
  void *state = acc_malloc(64), *scratch = acc_malloc(32); // expect(model_run_twice): leak count=2 message~"run"
  compute();
  acc_free(state);
  if (!leaks) acc_free(scratch);
  return leaks ? scratch : NULL;
}
CASE(model_run_twice) {
  for (int i = 0; i < 2; i++) {
    gputally_scope_begin("run");
    kept[i] = model(1);
    gputally_scope_end(); // relate(model_run_twice): scope-ended
  }
  acc_free(kept[0]);
}
CASE(tidy_model_run_twice) {
  kept[0] = acc_malloc(8);
  for (int i = 0; i < 2; i++) {
    gputally_scope_begin("run");
    model(0);
    gputally_scope_end();
  }
  release_all();
}
CASE(nested_scopes) {
  gputally_scope_begin("outer");
  kept[0] = acc_malloc(8);
  gputally_scope_begin("inner");
  kept[1] = acc_malloc(8); // expect(nested_scopes): leak count=1 message~"inner"
  gputally_scope_end();
  acc_free(kept[0]);
  gputally_scope_end();
}
CASE(mapping_in_a_scope) {
  static double table[8];
  gputally_scope_begin("run");
  acc_copyin(table, sizeof table); // expect(mapping_in_a_scope): leak resource=mapping
  gputally_scope_end();
}
CASE(kept_in_a_scope) {
  static double table[8];
  gputally_scope_begin("run");
  acc_copyin(table, sizeof table);
  gputally_keep(&table[3]);
  gputally_keep_begin();
  acc_malloc(8);
  gputally_keep_end();
  gputally_scope_end();
}
static void *helper(void *slot) {
  return *(void **)slot = acc_malloc(8); // expect(helper_thread): leak message~scope
}
CASE(helper_thread) {
  pthread_t thread;
  compute();
  gputally_scope_begin("run");
  pthread_create(&thread, NULL, helper, kept);
  pthread_join(thread, NULL);
  gputally_scope_end();
  release_all();
}
static pthread_barrier_t turn;
static void *own_scope(void *unused) {
  gputally_scope_begin("other");
  void *block = acc_malloc(8);
  pthread_barrier_wait(&turn);
  pthread_barrier_wait(&turn);
  acc_free(block);
  gputally_scope_end();
  return unused;
}
CASE(scopes_of_two_threads) {
  pthread_t thread;
  pthread_barrier_init(&turn, NULL, 2);
  gputally_scope_begin("run");
  pthread_create(&thread, NULL, own_scope, NULL);
  pthread_barrier_wait(&turn);
  gputally_scope_end();
  pthread_barrier_wait(&turn);
  pthread_join(thread, NULL);
}
CASE(beginning_without_an_end) { // no-pass(beginning_without_an_end)
  gputally_scope_begin("run"); // unchecked(beginning_without_an_end): never ended
  compute();
}
CASE(end_without_a_beginning) { // no-pass(end_without_a_beginning)
  compute();
  gputally_scope_end(); // unchecked(end_without_a_beginning): had not begun
}

static char *arena;
static size_t used;
NOINLINE static void *carve(size_t bytes) {
  void *block = (arena ? arena : (arena = acc_malloc(1 << 20))) + used;
  used += bytes;
  gputally_pool_alloc(block, bytes);
  return block;
}
NOINLINE static void give_back(void *block) { gputally_pool_free(block); }
CASE(pool_block_leaked) {
  give_back(carve(100));
  carve(200); // expect(pool_block_leaked): leak resource=pool-block bytes=200
  acc_free(arena);
}
CASE(pool_block_freed_twice) {
  void *block = carve(100);
  give_back(block);
  give_back(block); // expect(pool_block_freed_twice): bad-release message~second
  acc_free(arena);
}
CASE(pool_grows) {
  for (int i = 0; i < STEPS; i++) carve(100), compute(); // expect(pool_grows): growth severity=warning resource=pool-block
  gputally_pool_clear(arena, used);
  acc_free(arena);
}
CASE(pool_set_up_in_a_scope) {
  gputally_scope_begin("run");
  give_back(carve(100));
  gputally_scope_end();
  acc_free(arena);
}
CASE(pool_inside_a_pool) {
  char *inner = carve(1000);
  for (int round = 0; round < 2; round++) {
    gputally_pool_alloc(inner, 10);
    gputally_pool_alloc(inner + 10, 10);
    if (round) gputally_pool_clear(inner, 1000);
    else gputally_pool_free(inner), gputally_pool_free(inner + 10);
  }
  give_back(inner);
  acc_free(arena);
}

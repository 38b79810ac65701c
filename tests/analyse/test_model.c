// Seeded random programs, replayed by the model and by a naive one that keeps a flag for every byte and
// block. Both must find the same faults at the same places. Random damage must never crash the model.
#include "../support/support.h"

#include "analyse/model/replay.h"

#include <stdlib.h>
#include <string.h>

enum { SEEDS = 400, STEPS = 400, SITES = 6, BLOCKS = 12, STRIDE = 4096, HOST_BYTES = 160, KINDS = 64 };
enum { DEVICE_BASE = 0x70000000, HOST_BASE = 0x50000000, CODE_BASE = 0x400000, CONTEXT = 0xC0, REFUSED = 1 };
enum { ALLOC = 1, FREE, FILL, RETAIN_CONTEXT, RESET, COPYIN, DELETE, UPDATE, API_END };

struct program {
  uint64_t seed;
  LIST(struct record_head) records;
  uint64_t expected[KINDS][SITES + 1]; // occurrences, by kind of fact and by site
  struct block {
    enum { UNUSED, LIVE, FREED, SWEPT } state;
    uint32_t site;
    uint64_t bytes;
    bool excused;
  } blocks[BLOCKS];
  struct byte {
    int start, end, references; // of its mapping; the count is kept at the first byte
    uint32_t site;
    bool troubled; // a fault was reported here, and what follows from it must not be
  } host[HOST_BYTES];
  struct byte sections[HOST_BYTES]; // that have been mapped, by start
};

static void append(struct program *program, const void *record) {
  const struct record_head *words = record;
  for (size_t i = 0; i < words->words; i++) *LIST_ADD(program->records) = words[i];
}

static void describe(struct program *program, const struct description *description) {
  struct record_head record[64];
  record[0] = description_encode(description, record);
  append(program, record);
}

static void emit(struct program *program, uint8_t type, uint16_t api, uint16_t result, struct event event) {
  event.head =
      (struct record_head){.type = type, .words = sizeof event / RECORD_WORD, .api = api, .result = result};
  append(program, &event);
}

static void begin(struct program *program) {
  static const char *const apis[API_END][3] = {[ALLOC] = {"alloc", "CUDA", "DEVICE_BLOCK"},
                                               [FREE] = {"free", "CUDA", "DEVICE_BLOCK"},
                                               [FILL] = {"fill", "CUDA", ""},
                                               [RETAIN_CONTEXT] = {"retain", "CUDA", "PRIMARY_CONTEXT"},
                                               [RESET] = {"reset", "CUDA", "PRIMARY_CONTEXT"},
                                               [COPYIN] = {"copyin", "OPENACC", "ACC_MAPPING"},
                                               [DELETE] = {"delete", "OPENACC", "ACC_MAPPING"},
                                               [UPDATE] = {"update", "OPENACC", "ACC_MAPPING"}};
  for (uint64_t api = 1; api < API_END; api++)
    describe(program,
             DESCRIPTION(&(struct api_description){
                 .number = api, .name = apis[api][0], .runtime = apis[api][1], .handle_type = apis[api][2]}));
  describe(program, DESCRIPTION(&(struct module_description){
                        .start = CODE_BASE, .end = CODE_BASE + 64, .load_bias = CODE_BASE, .path = "app"}));
  for (uint64_t site = 1; site <= SITES; site++)
    describe(program, DESCRIPTION(&(struct stack_description){site, {&(uint64_t){CODE_BASE + site + 1}, 1}}));
  emit(program, EVENT_ACQUIRE, RETAIN_CONTEXT, 0, (struct event){.acquire.context = CONTEXT});
}

static void count_if_leaked(struct program *program, const struct block *block) {
  if ((block->state == LIVE || block->state == SWEPT) && !block->excused)
    program->expected[FACT_LEAKED][block->site]++;
}

static void device_step(struct program *program, uint32_t site) {
  uint64_t index = random_below(&program->seed, BLOCKS), choice = random_below(&program->seed, 100);
  struct block *block = &program->blocks[index];
  uint64_t address = DEVICE_BASE + index * STRIDE;
  struct event event = {.stack = site};
  if (choice < 40 && block->state != LIVE) {
    count_if_leaked(program, block);
    *block = (struct block){LIVE, site, 2 + random_below(&program->seed, 100), false};
    event.acquire = (struct acquire_event){.handle = address, .bytes = block->bytes, .context = CONTEXT};
    emit(program, EVENT_ACQUIRE, ALLOC, 0, event);
  } else if (choice < 45 && block->state == LIVE) {
    event.release.handle = address + 1;
    program->expected[FACT_INTERIOR_POINTER][site]++;
    block->excused = true;
    emit(program, EVENT_RELEASE, FREE, REFUSED, event);
  } else if (choice < 75) {
    static const enum fact_kind faults[] = {
        [UNUSED] = FACT_NEVER_ACQUIRED, [FREED] = FACT_RELEASED_TWICE, [SWEPT] = FACT_DEAD_CONTEXT};
    if (block->state != LIVE) program->expected[faults[block->state]][site]++;
    event.release.handle = address;
    emit(program, EVENT_RELEASE, FREE, block->state == LIVE ? 0 : REFUSED, event);
    if (block->state != UNUSED) block->state = FREED;
  } else if (choice < 98 && block->state != UNUSED) {
    uint64_t offset = random_below(&program->seed, block->bytes);
    uint64_t bytes = 1 + random_below(&program->seed, block->bytes);
    event.transfer = (struct transfer_event){.destination = address + offset, .bytes_written = bytes};
    if (block->state != LIVE) program->expected[FACT_USED_AFTER_FREE][site]++;
    if (block->state == LIVE && offset + bytes > block->bytes) program->expected[FACT_OVERRUN][site]++;
    emit(program, EVENT_TRANSFER, FILL, block->state == LIVE ? 0 : REFUSED, event);
  } else if (choice == 99) {
    for (block = program->blocks; block < program->blocks + BLOCKS; block++)
      if (block->state == LIVE) block->state = SWEPT;
    emit(program, EVENT_RESET, RESET, 0, (struct event){.stack = site});
  }
}

static void unmap(struct program *program, struct byte mapping, bool troubled) {
  for (int at = mapping.start; at < mapping.end; at++)
    program->host[at] = (struct byte){.troubled = troubled || program->host[at].troubled};
}

// Of two sections of which one holds the other, only the outer is remembered.
static void remember_section(struct program *program, int start, int end, uint32_t site) {
  for (int at = 0; at <= start; at++)
    if (program->sections[at].end >= end) return;
  for (int at = start; at < end; at++)
    if (program->sections[at].end <= end) program->sections[at].end = 0;
  program->sections[start] = (struct byte){.start = start, .end = end, .site = site};
}

// A free of one byte stands for an allocation of unknown size.
static void free_host(struct program *program, int start, int end) {
  bool knows_size = end - start > 1;
  for (int at = 0; at < end; at++) {
    struct byte *section = &program->sections[at];
    if (section->end <= start) continue;
    if (knows_size && (at < start || section->end > end))
      program->expected[FACT_PAST_HOST_ALLOCATION][section->site]++;
    section->end = 0;
  }
  for (int at = start; at < end; at++) {
    struct byte mapping = program->host[at];
    if (!mapping.end || (knows_size && mapping.start < start)) continue;
    program->expected[FACT_STALE][mapping.site]++;
    unmap(program, mapping, true);
  }
}

static void host_step(struct program *program, uint32_t site) {
  int start = (int)random_below(&program->seed, HOST_BYTES - 8),
      end = start + 1 + (int)random_below(&program->seed, 8);
  uint64_t choice = random_below(&program->seed, 100);
  struct byte *host = program->host;
  if (host[start].end && random_below(&program->seed, 4)) end = host[start].end, start = host[start].start;
  bool any = false, troubled = false, whole = host[start].end >= end;
  for (int at = start; at < end; at++) any |= host[at].end != 0, troubled |= host[at].troubled;
  struct byte *first = &host[host[start].start];
  struct event event = {
      .stack = site, .mapping = {.address = HOST_BASE + (uint64_t)start, .bytes = (uint64_t)(end - start)}};
  if (choice < 40) {
    if (whole) first->references++;
    if (!whole) remember_section(program, start, end, site);
    if (any && !whole) program->expected[FACT_PARTIAL][site]++;
    for (int at = start; at < end && !whole; at++)
      if (any)
        host[at].troubled = true;
      else
        host[at] = (struct byte){start, end, 1, site, host[at].troubled};
    emit(program, EVENT_MAP, COPYIN, 0, event);
  } else if (choice < 75 && (whole || (!any && !troubled))) {
    event.mapping.mode = choice < 50 ? MAPPING_FINALIZE : 0;
    if (!whole) program->expected[FACT_NOTHING_TO_UNMAP][site]++;
    if (whole && (event.mapping.mode || !--first->references)) unmap(program, *first, false);
    emit(program, EVENT_UNMAP, DELETE, 0, event);
  } else if (choice >= 75 && choice < 95 && (whole || !troubled)) {
    if (!whole) program->expected[FACT_ABSENT][site]++;
    emit(program, EVENT_REQUIRE, UPDATE, 0, event);
  } else if (choice >= 95) {
    free_host(program, start, end);
    struct host_free_event freed = {.address = event.mapping.address, .bytes = event.mapping.bytes};
    emit(program, EVENT_HOST_FREE, 0, 0, (struct event){.stack = site, .host_free = freed});
  }
}

static struct program *generate(uint64_t seed) {
  struct program *program = NEW(struct program);
  program->seed = seed;
  begin(program);
  for (int step = 0; step < STEPS; step++)
    (random_below(&program->seed, 2) ? device_step
                                     : host_step)(program, 1 + (uint32_t)random_below(&program->seed, SITES));
  for (int i = 0; i < BLOCKS; i++) count_if_leaked(program, &program->blocks[i]);
  for (int at = 0; at < HOST_BYTES; at++)
    if (program->host[at].end && program->host[at].start == at)
      program->expected[FACT_LEAKED][program->host[at].site]++;
  describe(program, DESCRIPTION(&(struct end_description){.ending = ENDING_EXIT}));
  return program;
}

static const struct process_history *replay(const struct program *program, struct history *history) {
  struct process *process = replay_begin(history);
  replay_records(process, (struct record_span){program->records.items, program->records.count * RECORD_WORD});
  const struct process_history *outcome = replay_judge(process);
  replay_free(process);
  return outcome;
}

static void release(struct program *program, struct history *history) {
  history_free(history);
  free(program->records.items);
  free(program);
}

TEST(model_agrees_with_a_naive_one) {
  bool seen[KINDS] = {0};
  for (uint64_t seed = 1; seed <= SEEDS; seed++) {
    struct program *program = generate(seed);
    struct history history = {0};
    const struct process_history *outcome = replay(program, &history);
    assert_int_equal(outcome->ending, ENDING_EXIT);
    uint64_t found[KINDS][SITES + 1] = {{0}};
    LIST_EACH (fact, outcome->facts.all)
      if ((*fact)->key.stack->depth)
        found[(*fact)->key.kind][(*fact)->key.stack->addresses[0]->offset] += (*fact)->count;
    for (int kind = 0; kind < KINDS; kind++)
      for (int site = 1; site <= SITES; site++) {
        seen[kind] |= found[kind][site] > 0;
        if (found[kind][site] != program->expected[kind][site])
          fail_msg("seed %d, kind %d, site %d: found %d, expected %d", (int)seed, kind, site,
                   (int)found[kind][site], (int)program->expected[kind][site]);
      }
    release(program, &history);
  }
  size_t kinds_seen = 0;
  for (int kind = 0; kind < KINDS; kind++) kinds_seen += seen[kind];
  assert_int_equal(kinds_seen, 12); // every kind that the generator can plant
}

TEST(damage_is_survived_and_often_noticed) {
  size_t noticed = 0;
  for (uint64_t seed = 1; seed <= (uint64_t)5 * SEEDS; seed++) {
    struct program *program = generate(seed);
    struct history history = {0};
    for (int i = 0; i < 4; i++)
      ((uint8_t *)
           program->records.items)[random_below(&program->seed, program->records.count * RECORD_WORD)] =
          (uint8_t)random_below(&program->seed, i % 2 ? EVENT_TYPE_LIMIT : 256);
    noticed += replay(program, &history)->ending == ENDING_EVENTS_LOST;
    release(program, &history);
  }
  assert_true(noticed > SEEDS);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(model_agrees_with_a_naive_one),
                                     cmocka_unit_test(damage_is_survived_and_often_noticed)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}

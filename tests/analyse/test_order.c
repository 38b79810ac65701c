// The overlap of regions, against a flag for every byte; and records of order that make no sense, which must
// never crash the model.
#include "../support/support.h"

#include "analyse/model/order/regions.h"
#include "analyse/model/replay.h"

#include <string.h>

enum { SPACE = 1024, PAIRS = 100000, SEEDS = 200, RECORDS = 1500 };

static struct access_description random_access(uint64_t *seed) {
  return (struct access_description){.start = random_below(seed, 100),
                                     .row_bytes = 1 + random_below(seed, 1 + random_below(seed, 8)),
                                     .rows = 1 + random_below(seed, 12),
                                     .row_pitch = random_below(seed, 30),
                                     .layers = 1 + random_below(seed, 1 + random_below(seed, 5)),
                                     .layer_pitch = random_below(seed, 90)};
}

static void mark(const struct access_description *access, uint8_t *bytes, uint8_t bit) {
  for (uint64_t layer = 0; layer < access->layers; layer++)
    for (uint64_t row = 0; row < access->rows; row++)
      for (uint64_t byte = 0; byte < access->row_bytes; byte++)
        bytes[access->start + layer * access->layer_pitch + row * access->row_pitch + byte] |= bit;
}

TEST(overlap_is_exact) {
  uint64_t seed = 1;
  for (int pair = 0; pair < PAIRS; pair++) {
    uint8_t bytes[SPACE] = {0};
    struct region regions[2];
    for (int side = 0; side < 2; side++) {
      struct access_description access = random_access(&seed);
      mark(&access, bytes, (uint8_t)(1 << side));
      assert_true(region_of_access(&access, &regions[side]));
    }
    struct byte_run common;
    enum region_relation relation = region_compare(&regions[0], &regions[1], &common);
    assert_int_equal(relation, memchr(bytes, 3, SPACE) ? REGIONS_OVERLAP : REGIONS_ARE_APART);
    if (relation != REGIONS_OVERLAP) continue;
    assert_true(common.start < common.end);
    for (uint64_t byte = common.start; byte < common.end; byte++) assert_int_equal(bytes[byte], 3);
  }
}

TEST(huge_regions) {
  struct access_description access = {.row_bytes = 4, .rows = 1ull << 40, .row_pitch = 8, .layers = 1};
  struct region even, odd;
  assert_true(region_of_access(&access, &even));
  access.start = 4;
  assert_true(region_of_access(&access, &odd));
  assert_int_equal(region_compare(&even, &odd, &(struct byte_run){0}), REGIONS_ARE_APART);
  access.rows = 1ull << 62;
  assert_false(region_of_access(&access, &odd));
}

static void describe(struct process *process, const struct description *description) {
  struct record_head record[64];
  record[0] = description_encode(description, record);
  assert_true(replay_records(process, (struct record_span){record, record_bytes(record)}));
}

// Small numbers make the records refer to each other.
static void add_random_record(struct process *process, uint64_t *seed, uint16_t calls) {
  static const uint8_t types[] = {EVENT_ACQUIRE,     EVENT_RELEASE,   EVENT_TRANSFER,      EVENT_WORK,
                                  EVENT_PLAN_COPY,   EVENT_HOST_FREE, EVENT_ENQUEUE,       EVENT_SIGNAL,
                                  EVENT_STREAM_WAIT, EVENT_HOST_WAIT, EVENT_HOST_FUNCTION, EVENT_CAPTURE,
                                  DESCRIBE_STREAM,   DESCRIBE_ACCESS, DESCRIBE_ACCESS};
  struct event event = {.head = {.type = types[random_below(seed, sizeof types)],
                                 .words = sizeof event / RECORD_WORD,
                                 .api = (uint16_t)(1 + random_below(seed, calls))}};
  uint64_t *words = event.body.words;
  for (int i = 0; i < 4; i++) words[i] = random_below(seed, 1 + random_below(seed, 11));
  if (event.head.type == EVENT_HOST_FREE) event.host_free.how = FREED_BY_FREE;

  if (event.head.type == DESCRIBE_STREAM) {
    describe(process,
             DESCRIPTION(&(struct stream_description){1 + words[0], 1 + words[1], words[2], words[3], 0}));
  } else if (event.head.type == DESCRIBE_ACCESS) {
    struct access_description access = random_access(seed);
    access.operation = words[0];
    access.mode = words[1];
    describe(process, DESCRIPTION(&access));
  } else {
    assert_true(replay_records(process, (struct record_span){&event, sizeof event}));
  }
}

TEST(senseless_order) {
  static const char *const types[] = {"POOL_BLOCK", "PINNED_BLOCK", "STREAM", "EVENT", "GRAPH"};
  for (uint64_t first_seed = 1; first_seed <= SEEDS; first_seed++) {
    uint64_t seed = first_seed;
    struct history history = {0};
    struct process *process = replay_begin(&history);
    for (size_t i = 0; i < COUNT_OF(types); i++)
      describe(process, DESCRIPTION(&(struct api_description){i + 1, types[i], "CUDA", types[i], ""}));
    for (int i = 0; i < RECORDS; i++) add_random_record(process, &seed, COUNT_OF(types));
    replay_judge(process);
    replay_free(process);
    history_free(&history);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(overlap_is_exact), cmocka_unit_test(huge_regions),
                                     cmocka_unit_test(senseless_order)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}

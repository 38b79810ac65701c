// The records of format version 2, on their way from a spool through a kept recording to their reader. Each
// is compared with the words that docs/recording-format.md gives it, so a field that moves fails here.
#include "../support/support.h"

#include "base/memory.h"
#include "format/archive.h"
#include "format/spool_reader.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char folder[] = "/tmp/gputally-test-XXXXXX";
static struct record_buffer result;

static void write_spool(const char *path, struct record_span records) {
  char *spool = memory_zeroed(SPOOL_HEADER_BYTES + SEGMENT_BYTES);
  struct spool_header *header = (struct spool_header *)spool;
  memcpy(header->magic, SPOOL_MAGIC, MAGIC_BYTES);
  header->version = FORMAT_VERSION;
  header->segments_open = 1;
  memcpy(spool + SPOOL_HEADER_BYTES, records.start, records.bytes);
  FILE *file = fopen(path, "wb");
  assert_non_null(file);
  assert_int_equal(fwrite(spool, SPOOL_HEADER_BYTES + SEGMENT_BYTES, 1, file), 1);
  assert_int_equal(fclose(file), 0);
  free(spool);
}

// The record as it comes out of a kept recording that was made from a spool. It lasts until the next call.
static const struct record_head *after_keeping(struct record_span record) {
  struct error error;
  write_spool("spool", record);
  struct spool_reader *spool = spool_reader_open("spool", 0, true, &error);
  struct archive_writer *writer = archive_create("archive", &error);
  assert_true(spool && writer);
  archive_add(writer, spool_reader_next(spool, false));
  assert_true(archive_close(writer, spool_reader_position(spool), &error));
  spool_reader_close(spool);

  struct archive_reader *reader = archive_open("archive", &error);
  assert_non_null(reader);
  struct record_span read = archive_next(reader);
  assert_int_equal(read.bytes, record.bytes);
  memcpy(&result, read.start, read.bytes);
  archive_free(reader);
  unlink("spool");
  unlink("archive");
  return result.words;
}

static union any_description decoded(const struct record_head *record) {
  union any_description description;
  memset(&description, 0xFF, sizeof description);
  assert_true(description_decode(record, &description));
  return description;
}

// The record's numbers must count up from 1.
static union any_description kept_in_order(const struct description *description, uint8_t type,
                                           size_t numbers) {
  struct record_buffer buffer;
  const struct record_head *record = after_keeping(description_to_record(description, &buffer));
  assert_int_equal(record->type, type);
  assert_int_equal(record->number_count, numbers);
  for (size_t i = 1; i <= numbers; i++) assert_int_equal(((const uint64_t *)record)[i], i);
  return decoded(record);
}

TEST(events_of_streams_are_stored_as_documented) {
  static const struct {
    struct event event;
    uint8_t type;
    uint64_t words[4];
  } cases[] = {
      {{.head.type = EVENT_WORK,
        .work = {.graph = 1, .launches = 2, .operation = 3, .stream = 4, .kernel_name = 5}},
       6,
       {1, 2, 3, 0x500000004}},
      {{.head.type = EVENT_ENQUEUE,
        .enqueue = {.operation = 7, .stream = 8, .kind = OPERATION_HOST_FUNCTION}},
       31,
       {7, 8, 5, 0}},
      {{.head.type = EVENT_SIGNAL, .stream_sync = {.stream = 8, .kind = SYNC_EVENT, .object = 0xE0}},
       32,
       {8, 1, 0xE0, 0}},
      {{.head.type = EVENT_STREAM_WAIT,
        .stream_sync = {.stream = 9, .kind = SYNC_MEMORY, .object = 0xA0, .value = 6}},
       33,
       {9, 5, 0xA0, 6}},
      {{.head.type = EVENT_HOST_WAIT, .host_wait = {.kind = SYNC_STREAM, .object = 9, .is_query = true}},
       34,
       {2, 9, 1, 0}},
      {{.head.type = EVENT_HOST_FUNCTION, .host_function = {.operation = 7, .has_returned = true}},
       35,
       {7, 1, 0, 0}},
      {{.head.type = EVENT_CAPTURE, .capture = {.stream = 8, .graph = 0xC0, .step = CAPTURE_ENDS}},
       36,
       {8, 0xC0, 1, 0}},
  };
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    struct event event = cases[i].event;
    event.head.words = 6;
    event.head.flags = RECORD_SKIPPABLE;
    event.stack = 77;
    const struct event *kept =
        (const struct event *)after_keeping((struct record_span){&event, sizeof event});
    assert_int_equal(kept->head.type, cases[i].type);
    assert_int_equal(kept->head.flags, 128);
    assert_int_equal(kept->stack, 77);
    assert_memory_equal(kept->body.words, cases[i].words, sizeof cases[i].words);
  }
}

TEST(a_mapping_packs_its_last_word_as_documented) {
  struct event event = {.mapping = {.mode = 0x1234, .construct = 0xABCDEF, .name = 0x987654}};
  assert_int_equal(event.body.words[3], 0x987654ABCDEF1234);
}

TEST(a_stream_and_a_strided_range_are_stored_as_documented) {
  struct stream_description stream = {
      .number = 1, .kind = STREAM_PER_THREAD, .handle = 3, .context = 4, .thread = 5};
  union any_description kept = kept_in_order(DESCRIPTION(&stream), 159, 5);
  assert_memory_equal(&kept.stream, &stream, sizeof stream);

  struct access_description access = {.operation = 1,
                                      .mode = ACCESS_WRITES,
                                      .start = 3,
                                      .row_bytes = 4,
                                      .rows = 5,
                                      .row_pitch = 6,
                                      .layers = 7,
                                      .layer_pitch = 8};
  kept = kept_in_order(DESCRIPTION(&access), 160, 8);
  assert_memory_equal(&kept.access, &access, sizeof access);
}

TEST(a_conflict_keeps_both_accesses) {
  struct conflict_description conflict = {.kind = CONFLICT_RACE,
                                          .flags = CONFLICT_HAS_VALUES,
                                          .remedy = REMEDY_WAIT,
                                          .count = 4,
                                          .address = 5,
                                          .bytes = 6,
                                          .element_bytes = 7,
                                          .first = {.mode = 8,
                                                    .stack = 9,
                                                    .site = 10,
                                                    .thread = {11, 12, 13},
                                                    .thread_block = {14, 15, 16},
                                                    .value = 17},
                                          .second = {.mode = 18,
                                                     .stack = 19,
                                                     .site = 20,
                                                     .thread = {21, 22, 23},
                                                     .thread_block = {24, 25, 26},
                                                     .value = 27},
                                          .mapping_start = 28,
                                          .mapping_bytes = 29,
                                          .stale_start = 30,
                                          .map_stack = 31,
                                          .unmap_stack = 32,
                                          .position = 33,
                                          .copy_stack = 34,
                                          .module_path = "/app",
                                          .kernel = "reduce",
                                          .variable = "tile"};
  union any_description kept = kept_in_order(DESCRIPTION(&conflict), 161, 34);
  assert_memory_equal(&kept.conflict, &conflict, offsetof(struct conflict_description, module_path));
  assert_string_equal(kept.conflict.module_path, "/app");
  assert_string_equal(kept.conflict.module_id, "");
  assert_string_equal(kept.conflict.kernel, "reduce");
  assert_string_equal(kept.conflict.variable, "tile");
}

// A gap with this many numbers, which count up from 1, and with these texts.
static const struct record_head *gap_with(uint16_t number_count, const char texts[RECORD_WORD]) {
  uint64_t *words = (uint64_t *)result.words;
  for (size_t i = 1; i <= number_count; i++) words[i] = i;
  memcpy(&words[1 + number_count], texts, RECORD_WORD);
  result.words[0] =
      (struct record_head){.type = DESCRIBE_GAP, .words = number_count + 2, .number_count = number_count};
  return result.words;
}

TEST(what_an_older_record_lacks_reads_as_zero) {
  struct gap_description gap = decoded(gap_with(2, "abcdefg")).gap;
  assert_int_equal(gap.error, 2);
  assert_int_equal(gap.may_use_gpu, 0);
  assert_int_equal(gap.launch_stack, 0);
  assert_string_equal(gap.what, "abcdefg");
  assert_string_equal(gap.why, "");
}

TEST(what_a_newer_record_adds_is_skipped) {
  struct gap_description gap = decoded(gap_with(9, "a\0b\0c\0d")).gap;
  assert_int_equal(gap.launch_stack, 4);
  assert_string_equal(gap.what, "a");
  assert_string_equal(gap.why, "b");
}

TEST(a_record_with_too_few_numbers_or_an_unended_text_is_malformed) {
  union any_description description;
  assert_false(description_decode(gap_with(1, "abcdefg"), &description));
  assert_false(description_decode(gap_with(2, "abcdefgh"), &description));
}

TEST(the_longest_texts_fit_in_a_record) {
  char *text = memory_zeroed(RECORD_MAX_BYTES);
  memset(text, 'x', RECORD_MAX_BYTES - 1);
  struct driver_description driver = {1, 2, 3, text, text, text, text, text, text, text, text};
  assert_true(description_size(DESCRIPTION(&driver)) <= RECORD_MAX_BYTES);
  assert_int_equal(strlen(kept_in_order(DESCRIPTION(&driver), 142, 3).driver.gpus), 3800);
  free(text);
}

int main(void) {
  if (!mkdtemp(folder) || chdir(folder)) return EXIT_FAILURE;
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(events_of_streams_are_stored_as_documented),
      cmocka_unit_test(a_mapping_packs_its_last_word_as_documented),
      cmocka_unit_test(a_stream_and_a_strided_range_are_stored_as_documented),
      cmocka_unit_test(a_conflict_keeps_both_accesses),
      cmocka_unit_test(what_an_older_record_lacks_reads_as_zero),
      cmocka_unit_test(what_a_newer_record_adds_is_skipped),
      cmocka_unit_test(a_record_with_too_few_numbers_or_an_unended_text_is_malformed),
      cmocka_unit_test(the_longest_texts_fit_in_a_record)};
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  rmdir(folder);
  return failures;
}

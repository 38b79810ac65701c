#include "inject/kernels/host/sampled_ranges.h"

#include "inject/kernels/host/recorder.h"

// An irregular pattern would take a thousand ranges, which the analysis has to keep.
enum { MOST_RANGES_OF_A_KIND = 16 };

static const uint64_t MODES[SAMPLE_KIND_COUNT] = {
    [SAMPLE_KIND_READ] = ACCESS_READS,
    [SAMPLE_KIND_WRITTEN] = ACCESS_WRITES,
    [SAMPLE_KIND_ATOMIC] = ACCESS_WRITES | ACCESS_IS_ATOMIC,
};

// Lines at equal distances, in which the same bytes were accessed.
struct like_lines {
  uint64_t first, pitch, count;
  uint32_t mask;
};

struct range_writer {
  uint64_t operation, mode;
  size_t range_count;
};

static void write_run(struct range_writer *writer, struct like_lines lines, unsigned offset, unsigned bytes) {
  if (writer->range_count == MOST_RANGES_OF_A_KIND) return;
  writer->range_count++;
  struct access_description access = {.operation = writer->operation,
                                      .mode = writer->mode,
                                      .start = lines.first + offset,
                                      .row_bytes = bytes,
                                      .rows = lines.count,
                                      .row_pitch = lines.pitch,
                                      .layers = 1};
  if (bytes == lines.pitch) { // the rows touch
    access.row_bytes *= lines.count;
    access.rows = 1;
    access.row_pitch = 0;
  }
  recorder->describe(DESCRIPTION(&access));
}

static void write_lines(struct range_writer *writer, struct like_lines lines) {
  uint64_t left = lines.mask;
  while (left) {
    unsigned offset = (unsigned)__builtin_ctzll(left);
    unsigned bytes = (unsigned)__builtin_ctzll(~(left >> offset));
    write_run(writer, lines, offset, bytes);
    left &= UINT64_MAX << (offset + bytes);
  }
}

static uint32_t mask_of_block(struct range block, uint64_t line) {
  struct range inside = range_overlap(block, (struct range){line, line + LINE_BYTES});
  if (range_is_empty(inside)) return 0;
  return (uint32_t)(((UINT64_C(1) << range_bytes(inside)) - 1) << (inside.start - line));
}

// False if the line does not continue them.
static bool extend(struct like_lines *lines, uint64_t line, uint32_t mask) {
  if (mask != lines->mask) return false;
  if (lines->count == 1) lines->pitch = line - lines->first;
  if (line != lines->first + lines->count * lines->pitch) return false;
  lines->count++;
  return true;
}

void sampled_ranges_record(uint64_t operation, const struct watch *watch, struct range block,
                           const volatile struct sample samples[SAMPLES_OF_A_WATCH]) {
  for (enum sample_kind kind = 0; kind < SAMPLE_KIND_COUNT; kind++) {
    struct range_writer writer = {.operation = operation, .mode = MODES[kind]};
    struct like_lines lines = {0};
    for (size_t place = 0; place < SAMPLES_OF_A_WATCH; place++) {
      uint64_t line = watch_line_at(watch, place);
      uint32_t mask = samples[place].masks[kind] & mask_of_block(block, line);
      if (!mask || extend(&lines, line, mask)) continue;
      write_lines(&writer, lines);
      lines = (struct like_lines){.first = line, .count = 1, .mask = mask};
    }
    write_lines(&writer, lines);
  }
}

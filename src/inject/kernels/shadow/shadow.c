#include "inject/kernels/shadow/shadow.h"

#include "inject/kernels/shadow/driver.h"
#include "inject/kernels/shadow/embedded.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define TEXT(word) #word
#define TEXT_OF(macro) TEXT(macro)

// A thread block is one warp, so it fits wherever the kernel that follows it would.
enum { THREADS_IN_BLOCK = 32, MOST_THREAD_BLOCKS = 16384 };
enum { BYTES_OF_A_SHADOW_WORD = 16 }; // the bytes of memory that one word of the shadow describes

struct unit_state {
  uint64_t table;
  uint32_t index_mask, offset_mask;
  uint64_t log, work, unknown_page, foreign_page;
  uint32_t first_site, window_shift;
  uint64_t windows;
  struct summary_place summary;
  uint64_t true_table, true_summary_count;
};
_Static_assert(offsetof(struct unit_state, offset_mask) == STATE_OFFSET_MASK &&
                   offsetof(struct unit_state, work) == STATE_WORK &&
                   offsetof(struct unit_state, first_site) == STATE_FIRST_SITE &&
                   offsetof(struct unit_state, windows) == STATE_WINDOWS &&
                   offsetof(struct unit_state, summary) == STATE_SUMMARY &&
                   offsetof(struct unit_state, true_table) == STATE_TRUE_TABLE &&
                   sizeof(struct unit_state) == STATE_WORDS * sizeof(uint64_t),
               "it is laid out as kernels read it");

// While kernels may not run, changes to windows are written at once. So any that are gathered can be
// launched.
uint64_t shadow_stream(struct shadow *shadow) {
  uint64_t stream = transfers_stream(shadow->transfers);
  if (shadow_may_launch(shadow)) window_table_flush(&shadow->windows, stream);
  return stream;
}

uint32_t shadow_wait(struct shadow *shadow) {
  shadow_stream(shadow);
  return transfers_wait(shadow->transfers);
}

void shadow_catch_up(struct shadow *shadow) {
  if (shadow->transfers->is_behind || shadow->windows.change_count) shadow_wait(shadow);
}

void shadow_allow_launches(struct shadow *shadow, bool are_allowed) {
  if (!are_allowed) shadow_catch_up(shadow);
  transfers_allow_launches(shadow->transfers, are_allowed);
}

void shadow_commit(struct shadow *shadow) {
  if (!shadow_may_launch(shadow)) shadow_catch_up(shadow);
}

bool shadow_keeps_up(struct shadow *shadow, bool is_much_work) {
  if (transfers_are_held_up(shadow->transfers)) return false;
  if (!is_much_work || shadow_may_launch(shadow)) return true;
  uint64_t sink = shadow->work + WORK_SINK;
  transfers_fill(shadow->transfers, (struct range){sink, sink + 1}, 0);
  return shadow_wait(shadow) != CUDA_ERROR_NOT_READY;
}

uint32_t shadow_arm(const struct shadow *shadow, uint64_t state, uint32_t first_site) {
  struct unit_state content = {
      .table = shadow->pages.table,
      .index_mask = (1 << TABLE_BITS) - 1,
      .offset_mask = SHADOW_PAGE_BYTES - 1,
      .log = shadow->log_on_device,
      .work = shadow->work,
      .unknown_page = shadow->pages.zeros,
      .foreign_page = shadow->pages.ones,
      .first_site = first_site,
      .window_shift = 32 - WINDOW_BITS,
      .windows = shadow->windows.start,
      .summary = shadow->pages.summary.place,
      .true_table = shadow->pages.table,
      .true_summary_count = shadow->pages.summary.place.count,
  };
  return transfers_write_before_kernels(shadow->transfers, state, &content, sizeof content);
}

static uint32_t map_log(struct shadow *shadow) {
  void *log = NULL;
  uint32_t result = transfers_map_pinned(&log, LOG_BYTES);
  shadow->log = log;
  if (result) return result;
  return DRIVER(cuMemHostGetDevicePointer_v2, WORD(&shadow->log_on_device), WORD(log), 0);
}

static uint32_t load_module(struct shadow *shadow) {
  uint64_t module;
  uint32_t result = DRIVER(cuModuleLoadDataEx, WORD(&module), WORD(embedded_shadow_module), 0, 0, 0);
  if (result) return result;

  const struct {
    uint64_t *handle;
    const char *name;
  } kernels[] = {
      {&shadow->paint_kernel, "gputally_paint"},
      {&shadow->find_unwritten_kernel, "gputally_find_unwritten"},
      {&shadow->operands_kernel, "gputally_check_operands"},
      {&shadow->update_kernel, "gputally_update"},
      {&shadow->close_pages_kernel, "gputally_close_pages"},
      {&shadow->switch_kernel, "gputally_switch"},
      {&shadow->windows.change_kernel, "gputally_change_windows"},
      {&shadow->windows.survey_kernel, "gputally_survey"},
      {&shadow->pages.summary.kernel, "gputally_summarise"},
  };
  for (size_t i = 0; i < COUNT_OF(kernels); i++) {
    result = DRIVER(cuModuleGetFunction, WORD(kernels[i].handle), module, WORD(kernels[i].name));
    if (result) return result;
  }

  uint64_t state;
  result = DRIVER(cuModuleGetGlobal_v2, WORD(&state), 0, module, WORD(TEXT_OF(STATE_NAME)));
  if (result) return result;
  shadow->pages.summary.own_state = state;
  return shadow_arm(shadow, state, 0);
}

uint32_t shadow_set_up(struct shadow *shadow) {
  shadow->transfers = NEW(struct transfers);
  uint32_t result = transfers_set_up(shadow->transfers);
  if (result) return result;
  transfers_allow_launches(shadow->transfers, true); // the program has launched nothing yet
  result = map_log(shadow);
  if (result) return result;
  result = pages_set_up(&shadow->pages, shadow->transfers, &shadow->work);
  if (result) return result;
  shadow->windows.start = shadow->work + WORK_WINDOWS;
  transfers_fill(shadow->transfers, (struct range){shadow->work, shadow->work + WORK_BYTES}, 0);
  return load_module(shadow);
}

void shadow_free(struct shadow *shadow) {
  if (shadow->log) munmap(shadow->log, LOG_BYTES);
  pages_free(&shadow->pages);
  transfers_free(shadow->transfers);
  free(shadow->transfers);
}

static void lower_summary(const struct shadow *shadow, uint64_t stream, struct range range) {
  if (stream == IN_OWN_STREAM)
    summary_lower(&shadow->pages.summary, range);
  else
    summary_lower_in(&shadow->pages.summary, stream, range);
}

void shadow_fill(const struct shadow *shadow, uint64_t stream, struct range range, uint8_t value) {
  PAGES_EACH_RUN(run, &shadow->pages, range) {
    // The program's stream may be one that the driver refuses. A fill that comes too early only hides a
    // fault.
    bool is_queued =
        stream != IN_OWN_STREAM && !transfers_fill_in(shadow->transfers, stream, run.shadow, value);
    if (!is_queued) transfers_fill(shadow->transfers, run.shadow, value);
  }
  if (value != FILL_WRITTEN) lower_summary(shadow, stream, range);
}

// The parameters that both kernels of shadow.ptx take. Each reads the last two in its own way.
struct job {
  struct rows rows;
  uint64_t source, source_pitch;
  uint32_t clear;
  union {
    uint32_t set;       // for gputally_paint
    uint32_t least_run; // for gputally_find_unwritten
  };
  union {
    uint32_t only_counts; // gputally_paint then adds up the bits that it would set
    uint32_t site;        // for gputally_find_unwritten
  };
};

// The kernels loop, so the size of the grid matters only for speed.
static uint32_t launch(uint64_t kernel, uint64_t stream, struct job job, uint64_t bytes_for_a_thread) {
  if (!job.rows.width || !job.rows.count) return 0;
  uint64_t threads_for_a_row = job.rows.width / bytes_for_a_thread + 2;
  uint64_t grid_width =
      least_of(threads_for_a_row * job.rows.count / THREADS_IN_BLOCK + 1, MOST_THREAD_BLOCKS);
  void *arguments[] = {&job.rows.start,   &job.rows.width, &job.rows.pitch, &job.rows.count, &job.source,
                       &job.source_pitch, &job.clear,      &job.set,        &job.site};
  return DRIVER_WAITING(cuLaunchKernel, kernel, grid_width, 1, 1, THREADS_IN_BLOCK, 1, 1, 0, stream,
                        WORD(arguments), 0);
}

uint32_t shadow_paint(const struct shadow *shadow, uint64_t stream, struct rows rows, uint32_t clear,
                      uint32_t set) {
  struct job job = {.rows = rows, .clear = clear, .set = set};
  return launch(shadow->paint_kernel, stream, job, BYTES_OF_A_SHADOW_WORD);
}

// The kernel finds the shadows by itself, so runs that touch in memory share a launch.
void shadow_forbid(const struct shadow *shadow, uint64_t stream, struct range range) {
  struct range joined = {range.start, range.start};
  PAGES_EACH_RUN(run, &shadow->pages, range) {
    if (run.memory.start != joined.end) {
      shadow_paint(shadow, stream, rows_of_range(joined), USABLE_BITS, 0);
      joined.start = run.memory.start;
    }
    joined.end = run.memory.end;
  }
  shadow_paint(shadow, stream, rows_of_range(joined), USABLE_BITS, 0);
  lower_summary(shadow, stream, range);
}

uint32_t shadow_follow_copy(const struct shadow *shadow, uint64_t stream, struct rows to, struct rows from) {
  struct job job = {.rows = to, .source = from.start, .source_pitch = from.pitch, .set = WRITTEN_BITS};
  return launch(shadow->paint_kernel, stream, job, BYTES_OF_A_SHADOW_WORD);
}

uint32_t shadow_find_unwritten(const struct shadow *shadow, uint64_t stream, struct rows rows,
                               uint32_t least_run, uint32_t site) {
  struct job job = {.rows = rows, .least_run = least_run, .site = site};
  return launch(shadow->find_unwritten_kernel, stream, job, least_run);
}

static uint64_t count_on_device(struct shadow *shadow, struct range range) {
  uint64_t sum = 0;
  struct range sum_on_device = {shadow->work + WORK_SUM, shadow->work + WORK_SUM + sizeof sum};
  struct job job = {.rows = rows_of_range(range), .set = WRITTEN_BITS, .only_counts = true};
  transfers_fill(shadow->transfers, sum_on_device, 0);
  if (launch(shadow->paint_kernel, shadow_stream(shadow), job, BYTES_OF_A_SHADOW_WORD)) return 0;
  const uint8_t *bytes = transfers_read(shadow->transfers, sum_on_device);
  if (bytes) memcpy(&sum, bytes, sizeof sum);
  return sum;
}

// The run starts at a byte of the shadow, but may end within one.
static uint64_t count_on_host(const struct shadow *shadow, struct shadowed_run run) {
  static const uint8_t written_count[16] = {0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4};
  uint64_t left = range_bytes(run.memory);
  uint64_t unwritten = 0;
  struct range piece = {.end = run.shadow.start};
  while (left) {
    piece.start = piece.end;
    piece.end = least_of(round_up(piece.start + 1, TRANSFER_READ_BYTES), run.shadow.end);
    const uint8_t *bytes = transfers_read_ahead(shadow->transfers, piece);
    if (!bytes) return 0;
    for (uint64_t i = 0; i < range_bytes(piece); i++) {
      uint64_t described = least_of(left, BYTES_OF_A_SHADOW_BYTE);
      unwritten += described - written_count[bytes[i] >> BYTES_OF_A_SHADOW_BYTE & ((1u << described) - 1)];
      left -= described;
    }
  }
  return unwritten;
}

uint64_t shadow_count_unwritten(struct shadow *shadow, struct range range) {
  if (shadow_may_launch(shadow) && range_bytes(range) > TRANSFER_READ_BYTES)
    return count_on_device(shadow, range);
  uint64_t unwritten = 0;
  PAGES_EACH_RUN(run, &shadow->pages, range) unwritten += count_on_host(shadow, run);
  return unwritten;
}

void shadow_take_counts(const struct shadow *shadow, uint64_t counts[SLOT_COUNT]) {
  uint64_t start = shadow->work + WORK_COUNTS;
  size_t bytes = SLOT_COUNT * sizeof *counts;
  const uint8_t *found = transfers_read(shadow->transfers, (struct range){start, start + bytes});
  if (found) memcpy(counts, found, bytes);
  // The counts and their keys are all that lies before WORK_ZEROS.
  transfers_fill(shadow->transfers, (struct range){shadow->work, shadow->work + WORK_ZEROS}, 0);
}

#include "inject/kernels/shadow/shadow.h"

#include "inject/kernels/shadow/driver.h"
#include "inject/kernels/shadow/embedded.h"

#include <sys/mman.h>

#define TEXT(word) #word
#define TEXT_OF(macro) TEXT(macro)

enum { THREADS_IN_BLOCK = 256, MOST_THREAD_BLOCKS = 4096 };
enum { BYTES_OF_A_SHADOW_WORD = 16 }; // the bytes of memory that one word of the shadow describes

struct unit_state {
  uint64_t table;
  uint32_t index_mask, offset_mask;
  uint64_t log, work, unknown_page, foreign_page;
  uint32_t first_site, window_shift;
  uint64_t windows;
};
_Static_assert(offsetof(struct unit_state, offset_mask) == STATE_OFFSET_MASK &&
                   offsetof(struct unit_state, work) == STATE_WORK &&
                   offsetof(struct unit_state, first_site) == STATE_FIRST_SITE &&
                   offsetof(struct unit_state, windows) == STATE_WINDOWS &&
                   sizeof(struct unit_state) == STATE_WORDS * sizeof(uint64_t),
               "it is laid out as kernels read it");

uint32_t shadow_wait(const struct shadow *shadow) {
  return DRIVER_WAITING(cuStreamSynchronize, shadow->stream);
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
  };
  uint32_t result = DRIVER(cuMemcpyHtoDAsync_v2, state, WORD(&content), sizeof content, shadow->stream);
  if (result) return result;
  return shadow_wait(shadow);
}

// The stream has the highest priority, so that our small kernels do not queue behind the program's.
static uint32_t create_stream(struct shadow *shadow) {
  int least, greatest;
  uint32_t result = DRIVER(cuCtxGetStreamPriorityRange, WORD(&least), WORD(&greatest));
  if (result) return result;
  return DRIVER(cuStreamCreateWithPriority, WORD(&shadow->stream), ABI_STREAM_NON_BLOCKING,
                (uint64_t)greatest);
}

// The log is our own mapping, so it stays readable whatever becomes of the context.
static uint32_t map_log(struct shadow *shadow) {
  void *log =
      mmap(NULL, LOG_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (log == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  shadow->log = log;
  // After a fork, copy-on-write could give us other pages than the ones that the GPU writes.
  madvise(log, LOG_BYTES, MADV_DONTFORK);
  uint32_t result = DRIVER(cuMemHostRegister_v2, WORD(log), LOG_BYTES, ABI_REGISTER_FOR_DEVICE);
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
      {&shadow->windows.change_kernel, "gputally_change_windows"},
      {&shadow->windows.survey_kernel, "gputally_survey"},
  };
  for (size_t i = 0; i < COUNT_OF(kernels); i++) {
    result = DRIVER(cuModuleGetFunction, WORD(kernels[i].handle), module, WORD(kernels[i].name));
    if (result) return result;
  }

  uint64_t state;
  result = DRIVER(cuModuleGetGlobal_v2, WORD(&state), 0, module, WORD(TEXT_OF(STATE_NAME)));
  if (result) return result;
  return shadow_arm(shadow, state, 0);
}

uint32_t shadow_set_up(struct shadow *shadow) {
  uint32_t result = create_stream(shadow);
  if (result) return result;
  result = map_log(shadow);
  if (result) return result;
  result = pages_set_up(&shadow->pages, shadow->stream, &shadow->work);
  if (result) return result;
  shadow->windows.start = shadow->work + WORK_WINDOWS;
  result = DRIVER(cuMemsetD8Async, shadow->work, 0, WORK_BYTES, shadow->stream);
  if (result) return result;
  return load_module(shadow);
}

void shadow_free(struct shadow *shadow) {
  if (shadow->log) munmap(shadow->log, LOG_BYTES);
  pages_free(&shadow->pages);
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

uint32_t shadow_follow_copy(const struct shadow *shadow, uint64_t stream, struct rows to, struct rows from) {
  struct job job = {.rows = to, .source = from.start, .source_pitch = from.pitch, .set = WRITTEN_BITS};
  return launch(shadow->paint_kernel, stream, job, BYTES_OF_A_SHADOW_WORD);
}

uint32_t shadow_find_unwritten(const struct shadow *shadow, uint64_t stream, struct rows rows,
                               uint32_t least_run, uint32_t site) {
  struct job job = {.rows = rows, .least_run = least_run, .site = site};
  return launch(shadow->find_unwritten_kernel, stream, job, least_run);
}

uint64_t shadow_count_unwritten(const struct shadow *shadow, struct range range) {
  uint64_t sum = 0;
  uint64_t sum_on_device = shadow->work + WORK_SUM;
  struct job job = {.rows = rows_of_range(range), .set = WRITTEN_BITS, .only_counts = true};
  if (DRIVER(cuMemsetD8Async, sum_on_device, 0, sizeof sum, shadow->stream)) return 0;
  if (launch(shadow->paint_kernel, shadow->stream, job, BYTES_OF_A_SHADOW_WORD)) return 0;
  if (DRIVER_WAITING(cuMemcpyDtoHAsync_v2, WORD(&sum), sum_on_device, sizeof sum, shadow->stream)) return 0;
  if (shadow_wait(shadow)) return 0;
  return sum;
}

void shadow_take_counts(const struct shadow *shadow, uint64_t counts[SLOT_COUNT]) {
  DRIVER_WAITING(cuMemcpyDtoHAsync_v2, WORD(counts), shadow->work + WORK_COUNTS, SLOT_COUNT * sizeof *counts,
                 shadow->stream);
  // The counts and their keys are all that lies before WORK_ZEROS.
  DRIVER(cuMemsetD8Async, shadow->work, 0, WORK_ZEROS, shadow->stream);
}

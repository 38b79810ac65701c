#include "inject/kernels/shadow/shadow.h"

enum { THREADS = 256, MOST_BLOCKS = 4096, WORD_COVERS_BYTES = 16 };

struct shadow_job {
  struct rows rows;
  uint64_t source, source_pitch;
  uint32_t clear, set, site;
};

static uint32_t launch(uint64_t kernel, uint64_t stream, struct shadow_job job, uint64_t bytes_for_a_thread) {
  if (!job.rows.width || !job.rows.count) return 0;
  uint64_t blocks = (job.rows.width / bytes_for_a_thread + 2) * job.rows.count / THREADS + 1;
  void *arguments[] = {&job.rows.start,   &job.rows.width, &job.rows.pitch, &job.rows.count, &job.source,
                       &job.source_pitch, &job.clear,      &job.set,        &job.site};
  return DRIVER_WAITING(cuLaunchKernel, kernel, blocks < MOST_BLOCKS ? blocks : MOST_BLOCKS, 1, 1, THREADS, 1,
                        1, 0, stream, WORD(arguments), 0);
}

uint32_t shadow_paint(const struct context *context, uint64_t stream, struct rows rows, uint32_t clear,
                      uint32_t set) {
  return launch(context->paint, stream, (struct shadow_job){rows, .clear = clear, .set = set},
                WORD_COVERS_BYTES);
}

uint32_t shadow_follow_copy(const struct context *context, uint64_t stream, struct rows to,
                            struct rows from) {
  struct shadow_job job = {to, from.start, from.pitch, .set = WRITTEN_BITS};
  return launch(context->paint, stream, job, WORD_COVERS_BYTES);
}

uint32_t shadow_find_unwritten(const struct context *context, uint64_t stream, struct rows rows,
                               uint32_t least, uint32_t site) {
  return launch(context->find_unwritten, stream, (struct shadow_job){rows, .set = least, .site = site},
                least);
}

uint64_t shadow_count_unwritten(const struct context *context, struct range range) {
  uint64_t sum = 0, counter = context->work + WORK_SUM;
  struct shadow_job job = {rows_of_range(range), .set = WRITTEN_BITS, .site = true};
  bool failed = DRIVER(cuMemsetD8Async, counter, 0, sizeof sum, context->stream) ||
                launch(context->paint, context->stream, job, WORD_COVERS_BYTES) ||
                DRIVER_WAITING(cuMemcpyDtoHAsync_v2, WORD(&sum), counter, sizeof sum, context->stream) ||
                DRIVER_WAITING(cuStreamSynchronize, context->stream);
  return failed ? 0 : sum;
}

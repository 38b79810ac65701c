#include "runtimes/describers.h"

#include "runtimes/cuda/cuda_abi.h"

#include <string.h>

// Columns that touch become one, and so do the matrices of a batch. Those that coincide count once.
static void simplify(struct access *access) {
  if (!access->is_pointer_array && !access->batch_stride) access->batches = 1;
  if (access->slope) return;
  if (!access->pitch) access->columns = 1;
  if (access->pitch == access->column_bytes) {
    access->column_bytes = access_product(access->column_bytes, access->columns);
    access->columns = 1;
  }
  if (access->columns == 1 && (uint64_t)access->batch_stride == access->column_bytes) {
    access->column_bytes = access_product(access->column_bytes, access->batches);
    access->batches = 1;
  }
}

// A count beyond MOST_ACCESSES says that some were left out.
void library_work_add(struct library_work *work, struct access access, unsigned effects) {
  if (!effects || !access.batches || !access_matrix_span(&access).end) return;
  if (access.is_pointer_array) {
    struct access array = access_of_buffer(access.argument, access.start, sizeof(uint64_t), access.batches);
    library_work_add(work, array, EFFECT_READS | EFFECT_USES);
  }
  access.effects = effects;
  simplify(&access);
  if (work->count < MOST_ACCESSES) work->accesses[work->count] = access;
  work->count++;
}

static bool is_of_sane_size(const struct access *access) {
  uint64_t stride =
      access->batch_stride < 0 ? -(uint64_t)access->batch_stride : (uint64_t)access->batch_stride;
  return access_matrix_span(access).end < MOST_ACCESS_BYTES &&
         access_product(access->batches - 1, stride) < MOST_ACCESS_BYTES;
}

static bool is_same_memory(const struct access *a, const struct access *b) {
  return a->start == b->start && a->column_bytes == b->column_bytes && a->columns == b->columns &&
         a->pitch == b->pitch && a->slope == b->slope && a->top == b->top && a->bottom == b->bottom &&
         a->batches == b->batches && a->batch_stride == b->batch_stride &&
         a->is_pointer_array == b->is_pointer_array;
}

// A call that works in place names the same bytes twice. They become one access, which reads before it
// writes.
static void join_in_place(struct library_work *work) {
  for (size_t out = work->count; out-- > 0;) {
    struct access *output = &work->accesses[out];
    if (output->effects != EFFECT_WRITES) continue;
    for (size_t in = 0; in < out; in++) {
      if (!is_same_memory(&work->accesses[in], output)) continue;
      work->accesses[in].effects |= EFFECT_WRITES;
      memmove(output, output + 1, (--work->count - out) * sizeof *output);
      break;
    }
  }
}

// Memory that a library is lent, to write whenever it likes.
static bool loan_describe(const struct library_call *call, struct library_work *work) {
  uint64_t start = LIBRARY_OPERAND(call, to);
  uint64_t bytes = start ? LIBRARY_OPERAND(call, bytes) : 0;
  if (call->api->runtime == RUNTIME_NCCL)
    library_work_add(work, access_of_buffer("buff", start, 1, bytes), EFFECT_WRITES | EFFECT_IS_OPTIONAL);
  else
    library_work_add(work, access_of_buffer("workspace", start, 1, bytes), EFFECT_OF_WORKSPACE);
  return true;
}

bool library_work_describe(const struct library_call *call, struct library_work *work) {
  static bool (*const describers[])(const struct library_call *, struct library_work *) = {
      [WORK_OF_BLAS] = blas_describe,
      [WORK_OF_MATMUL] = matmul_describe,
      [WORK_OF_COLLECTIVE] = collective_describe,
      [WORK_OF_LOAN] = loan_describe,
  };
  work->stream = 0;
  work->count = 0;
  if (!describers[LIBRARY_OPERAND(call, work)](call, work) || work->count > MOST_ACCESSES) return false;
  for (size_t i = 0; i < work->count; i++)
    if (!is_of_sane_size(&work->accesses[i])) return false;
  join_in_place(work);
  return true;
}

bool library_work_was_accepted(const struct api *api, uint32_t status) {
  return !status || (api->runtime == RUNTIME_NCCL && status == ABI_NCCL_IN_PROGRESS);
}

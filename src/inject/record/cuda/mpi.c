// A buffer that the program gives to MPI is read at once, by the host or the network, outside every stream.
#include "inject/record/core/handlers.h"
#include "inject/record/core/order.h"
#include "inject/record/core/process.h"
#include "inject/record/cuda/libraries.h"
#include "inject/record/cuda/memory_kinds.h"
#include "inject/record/cuda/streams.h"

#include <errno.h>

// Fortran passes every argument by its address.
static int integer(const struct call *call, uint64_t argument) {
  if (!api_has(call->api, CALL_IS_FORTRAN)) return (int)argument;
  return argument ? *(const int *)argument : 0;
}

struct question {
  const char *in_c, *in_fortran;
};
static const struct question type_size = {"PMPI_Type_size", "pmpi_type_size_"};
static const struct question type_extent = {"PMPI_Type_get_extent", "pmpi_type_get_extent_"};
static const struct question true_extent = {"PMPI_Type_get_true_extent", "pmpi_type_get_true_extent_"};
static const struct question is_between_groups = {"PMPI_Comm_test_inter", "pmpi_comm_test_inter_"};

// `second` is NULL for a question with one answer. False if the routine is missing.
static bool ask(const struct call *call, const struct question *question, uint64_t handle, void *first,
                void *second) {
  const char *name = api_has(call->api, CALL_IS_FORTRAN) ? question->in_fortran : question->in_c;
  int (*routine)(uint64_t, void *, void *, void *) = libraries_sibling(call->real, name);
  int status; // only Fortran's routines take it, after their answers
  if (routine) routine(handle, first, second ? second : &status, &status);
  return routine;
}

// The bytes of one element; or 0 if its type has gaps, since those are not read.
static uint64_t element_bytes(const struct call *call) {
  uint64_t type = CALL_OPERAND(call, unit);
  int size = 0;
  ptrdiff_t start = 0, extent = 0, lower_bound = 0, stride = 0;
  bool is_known = ask(call, &type_size, type, &size, NULL) &&
                  ask(call, &true_extent, type, &start, &extent) &&
                  ask(call, &type_extent, type, &lower_bound, &stride);
  return is_known && size > 0 && !start && extent == size && stride == size ? (uint64_t)size : 0;
}

// A negative rank is MPI_PROC_NULL. Between two groups, a collective reads only some ranks' buffers.
static bool reads_buffer(const struct call *call) {
  if (CALL_HAS_OPERAND(call, device)) return integer(call, CALL_OPERAND(call, device)) >= 0;
  int is_between = 0;
  return ask(call, &is_between_groups, CALL_OPERAND(call, handle), &is_between, NULL) && !is_between;
}

// In C, MPI_IN_PLACE is 1 in Open MPI and -1 in MPICH.
static uint64_t sent_buffer(const struct call *call) {
  uint64_t sent = CALL_OPERAND(call, from);
  return sent == 1 || sent == UINT64_MAX ? CALL_OPERAND(call, to) : sent;
}

static void record_read(struct call *call) {
  uint64_t start = sent_buffer(call);
  int count = integer(call, CALL_OPERAND(call, count));
  if (!start || count <= 0 || memory_kind_of(call, start) == MEMORY_PAGEABLE || !reads_buffer(call)) return;
  uint64_t bytes = (uint64_t)count * element_bytes(call);
  if (!bytes) return;
  streams_note_host_access();
  uint64_t operation = order_enqueue(call, 0, OPERATION_HOST_ACCESS, ENQUEUE_HAS_NO_EVENTS);
  order_add_access(&(struct access_description){.operation = operation,
                                                .mode = ACCESS_BY_HOST | ACCESS_READS,
                                                .start = start,
                                                .row_bytes = bytes,
                                                .rows = 1,
                                                .layers = 1});
}

// The kernel checker must know from the first launch on that one stream can race. Otherwise that is noted
// only once MPI is given memory of the GPU's, since the libraries' calls cost more from then on.
uint64_t on_mpi_init(struct call *call) {
  const struct control *control = process_control();
  if (control && (control->options & RUN_KERNELS)) streams_note_host_access();
  return call_real(call);
}

uint64_t on_mpi_send(struct call *call) {
  if (streams_are_used()) {
    int saved = errno;
    record_read(call);
    errno = saved;
  }
  return call_real(call);
}

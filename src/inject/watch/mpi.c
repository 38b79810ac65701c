// MPI's calls that send or receive one buffer, in C and in Fortran's mpif.h and `use mpi`. `gputally flags`
// has the linker send the program's calls here (wrapped.options). Handles are pointers or integers, depending
// on the MPI, so all arguments are passed on as words.
#include "inject/watch/accesses.h"
#include "inject/watch/interposing.h"

#include <errno.h>

typedef uintptr_t word;

// The bytes of one element of the type; or 0 if it has gaps, since those are neither read nor written.
static size_t element_bytes(word type, bool is_fortran, uintptr_t caller) {
  static _Atomic(void *) size_caches[2], extent_caches[2];
  int (*get_size)(word, int *, int *) = interposing_seen_by(
      &size_caches[is_fortran], caller, is_fortran ? "pmpi_type_size_" : "PMPI_Type_size");
  int (*get_extent)(word, ptrdiff_t *, ptrdiff_t *, int *) =
      interposing_seen_by(&extent_caches[is_fortran], caller,
                          is_fortran ? "pmpi_type_get_true_extent_" : "PMPI_Type_get_true_extent");
  static _Atomic(void *) stride_caches[2];
  int (*get_stride)(word, ptrdiff_t *, ptrdiff_t *, int *) = interposing_seen_by(
      &stride_caches[is_fortran], caller, is_fortran ? "pmpi_type_get_extent_" : "PMPI_Type_get_extent");
  if (!get_size || !get_extent || !get_stride) return 0;
  int size = 0;
  int status; // only Fortran's routines take it
  ptrdiff_t start = 0, extent = 0, lower_bound = 0, stride = 0;
  get_size(type, &size, &status);
  get_extent(type, &start, &extent, &status);
  get_stride(type, &lower_bound, &stride, &status);
  return size > 0 && !start && extent == size && stride == size ? (size_t)size : 0;
}

// `arguments` are a buffer, a count, a type and a rank. Fortran passes all by address.
static void note(const word *arguments, bool is_sent, bool is_fortran, uintptr_t caller) {
  if (!watch_is_on() || !accesses_may_matter(arguments[0])) return;
  int count = is_fortran ? *(const int *)arguments[1] : (int)arguments[1];
  int peer = is_fortran ? *(const int *)arguments[3] : (int)arguments[3];
  bool goes_nowhere = is_sent && peer < 0; // as to MPI_PROC_NULL, at the edge of a grid
  if (count <= 0 || goes_nowhere) return;
  int saved = errno;
  size_t size = element_bytes(arguments[2], is_fortran, caller);
  errno = saved;
  struct access access = {arguments[0], (size_t)count * size, caller};
  if (is_sent)
    accesses_read_all(access, size);
  else
    accesses_receive(access);
}

// No call here has more than 13 arguments. Reading words that a caller did not pass does no harm.
#define PARAMETERS                                                                                           \
  word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k, word l, word m
#define ARGUMENTS a, b, c, d, e, f, g, h, i, j, k, l, m
enum { NO_BUFFER = -1 };

// `sent` and `received` are the places of the buffers among the arguments.
#define DEFINE_CALL(name, is_fortran, sent, received)                                                        \
  EXPORTED int __wrap_##name(PARAMETERS) {                                                                   \
    static _Atomic(void *) cache;                                                                            \
    const word arguments[] = {ARGUMENTS};                                                                    \
    note_buffers(arguments, sent, received, is_fortran, CALLER);                                             \
    return ((int (*)(PARAMETERS))interposing_seen_by(&cache, CALLER, #name))(ARGUMENTS);                     \
  }

static void note_buffers(const word *arguments, int sent, int received, bool is_fortran, uintptr_t caller) {
  if (sent != NO_BUFFER) note(arguments + sent, true, is_fortran, caller);
  if (received != NO_BUFFER) note(arguments + received, false, is_fortran, caller);
}

#define DEFINE_CALLS(c_name, fortran_name, sent, received)                                                   \
  DEFINE_CALL(c_name, false, sent, received)                                                                 \
  DEFINE_CALL(fortran_name, true, sent, received)

DEFINE_CALLS(MPI_Send, mpi_send_, 0, NO_BUFFER)
DEFINE_CALLS(MPI_Ssend, mpi_ssend_, 0, NO_BUFFER)
DEFINE_CALLS(MPI_Isend, mpi_isend_, 0, NO_BUFFER)
DEFINE_CALLS(MPI_Recv, mpi_recv_, NO_BUFFER, 0)
DEFINE_CALLS(MPI_Irecv, mpi_irecv_, NO_BUFFER, 0)
DEFINE_CALLS(MPI_Sendrecv, mpi_sendrecv_, 0, 5)

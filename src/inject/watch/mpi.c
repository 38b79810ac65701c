// MPI's calls that read or write the program's buffers: in C, in Fortran's mpif.h and `use mpi`, and in Open
// MPI's `use mpi_f08`. `gputally flags` has the linker send the program's calls here (wrapped.options).
// Handles are pointers or integers, depending on the MPI, so all arguments are passed on as words.
#include "inject/watch/accesses.h"
#include "inject/watch/interposing.h"
#include "inject/watch/loans.h"

#include <errno.h>

typedef uintptr_t word;

// ---- Where a call has its buffers

// The place of an argument. 0 stands for one that the call does not have.
typedef uint8_t place;
#define AT(index) ((index) + 1)

enum layout {
  ONE_PART,
  EQUAL_PARTS,  // `count` elements for each rank
  LISTED_PARTS, // `count` is an array with a number for each rank, and the next argument has their offsets
};
enum users { ALL_RANKS, ONLY_ROOT, ALL_BUT_ROOT };

struct buffer {
  place address, count, type;
  enum layout layout;
  enum users users;
};

// Each of these takes the indexes of the address, the count and the type.
#define BUFFER(start, size, handle, ...)                                                                     \
  { .address = AT(start), .count = AT(size), .type = AT(handle), __VA_ARGS__ }
#define EQUAL(start, size, handle, ...) BUFFER(start, size, handle, .layout = EQUAL_PARTS, __VA_ARGS__)
#define LISTED(start, size, handle, ...) BUFFER(start, size, handle, .layout = LISTED_PARTS, __VA_ARGS__)

struct pattern {
  struct buffer sent, received;
  place destination, root, communicator;
  bool sends_own_part; // with MPI_IN_PLACE, it sends only this rank's part of `received`
};

// clang-format off
static const struct pattern
  SENDS              = {BUFFER(0, 1, 2), .destination = AT(3)},
  RECEIVES           = {.received = BUFFER(0, 1, 2)},
  SENDS_AND_RECEIVES = {BUFFER(0, 1, 2), BUFFER(5, 6, 7), .destination = AT(3)},
  REPLACES           = {BUFFER(0, 1, 2), BUFFER(0, 1, 2), .destination = AT(3)},
  BROADCASTS         = {BUFFER(0, 1, 2, .users = ONLY_ROOT), BUFFER(0, 1, 2, .users = ALL_BUT_ROOT),
                        .root = AT(3), .communicator = AT(4)},
  REDUCES            = {BUFFER(0, 2, 3), BUFFER(1, 2, 3, .users = ONLY_ROOT), .root = AT(5), .communicator = AT(6)},
  REDUCES_FOR_ALL    = {BUFFER(0, 2, 3), BUFFER(1, 2, 3), .communicator = AT(5)},
  GATHERS            = {BUFFER(0, 1, 2), EQUAL(3, 4, 5, .users = ONLY_ROOT),
                        .root = AT(6), .communicator = AT(7), .sends_own_part = true},
  GATHERS_LISTED     = {BUFFER(0, 1, 2), LISTED(3, 4, 6, .users = ONLY_ROOT),
                        .root = AT(7), .communicator = AT(8), .sends_own_part = true},
  GATHERS_FOR_ALL    = {BUFFER(0, 1, 2), EQUAL(3, 4, 5), .communicator = AT(6), .sends_own_part = true},
  GATHERS_LISTED_FOR_ALL = {BUFFER(0, 1, 2), LISTED(3, 4, 6), .communicator = AT(7), .sends_own_part = true},
  SCATTERS           = {EQUAL(0, 1, 2, .users = ONLY_ROOT), BUFFER(3, 4, 5), .root = AT(6), .communicator = AT(7)},
  SCATTERS_LISTED    = {LISTED(0, 1, 3, .users = ONLY_ROOT), BUFFER(4, 5, 6), .root = AT(7), .communicator = AT(8)},
  EXCHANGES          = {EQUAL(0, 1, 2), EQUAL(3, 4, 5), .communicator = AT(6)},
  EXCHANGES_LISTED   = {LISTED(0, 1, 3), LISTED(4, 5, 7), .communicator = AT(8)};
// clang-format on

// ---- Asking MPI

// One call that the program is making.
struct call {
  const struct pattern *pattern;
  const word *arguments;
  bool is_fortran;
  uintptr_t caller;
  int rank, rank_count; // in a collective's communicator
};

static word argument(const struct call *call, place at) { return call->arguments[at - 1]; }

// Fortran passes all by address.
static int integer(const struct call *call, place at) {
  return call->is_fortran ? *(const int *)argument(call, at) : (int)argument(call, at);
}

enum query { TYPE_SIZE, TYPE_TRUE_EXTENT, TYPE_EXTENT, IS_BETWEEN_GROUPS, OWN_RANK, RANK_COUNT, QUERY_COUNT };

// `second` is NULL for a query with one result. A handle of mpi_f08 holds only the older interfaces' integer,
// so their routines serve for it too. False if the routine is missing.
static bool ask(const struct call *call, enum query query, word handle, void *first, void *second) {
  static const char *const names[QUERY_COUNT][2] = {
      [TYPE_SIZE] = {"PMPI_Type_size", "pmpi_type_size_"},
      [TYPE_TRUE_EXTENT] = {"PMPI_Type_get_true_extent", "pmpi_type_get_true_extent_"},
      [TYPE_EXTENT] = {"PMPI_Type_get_extent", "pmpi_type_get_extent_"},
      [IS_BETWEEN_GROUPS] = {"PMPI_Comm_test_inter", "pmpi_comm_test_inter_"},
      [OWN_RANK] = {"PMPI_Comm_rank", "pmpi_comm_rank_"},
      [RANK_COUNT] = {"PMPI_Comm_size", "pmpi_comm_size_"}};
  static _Atomic(void *) caches[QUERY_COUNT][2];
  int (*routine)(word, void *, void *, void *) =
      interposing_seen_by(&caches[query][call->is_fortran], call->caller, names[query][call->is_fortran]);
  int status; // only Fortran's routines take it, after their results
  if (routine) routine(handle, first, second ? second : &status, &status);
  return routine;
}

// The bytes of one element of the buffer's type; or 0 if it has gaps, since those are neither read nor
// written.
static size_t element_bytes(const struct call *call, const struct buffer *buffer) {
  word type = argument(call, buffer->type);
  int size = 0;
  ptrdiff_t start = 0, extent = 0, lower_bound = 0, stride = 0;
  bool is_known = ask(call, TYPE_SIZE, type, &size, NULL) &&
                  ask(call, TYPE_TRUE_EXTENT, type, &start, &extent) &&
                  ask(call, TYPE_EXTENT, type, &lower_bound, &stride);
  return is_known && size > 0 && !start && extent == size && stride == size ? (size_t)size : 0;
}

// False for a collective between two groups, whose ranks and roots mean something else.
static bool find_ranks(struct call *call) {
  if (!call->pattern->communicator) return true;
  word communicator = argument(call, call->pattern->communicator);
  int is_between_groups = 0;
  return ask(call, IS_BETWEEN_GROUPS, communicator, &is_between_groups, NULL) && !is_between_groups &&
         ask(call, OWN_RANK, communicator, &call->rank, NULL) &&
         ask(call, RANK_COUNT, communicator, &call->rank_count, NULL);
}

// In C, MPI_IN_PLACE is 1 in Open MPI and -1 in MPICH. In Open MPI's Fortran it is a variable.
static bool is_in_place(const struct call *call) {
  static _Atomic(void *) cache;
  if (!call->pattern->communicator) return false;
  word sent = argument(call, call->pattern->sent.address);
  if (!call->is_fortran) return sent == 1 || sent == UINTPTR_MAX;
  return sent && sent == (word)interposing_seen_by(&cache, call->caller, "mpi_fortran_in_place_");
}

// ---- Noting the accesses

static bool may_matter(const struct call *call, const struct buffer *buffer) {
  return buffer->address && accesses_may_matter(argument(call, buffer->address));
}

static bool is_used_here(const struct call *call, const struct buffer *buffer) {
  if (buffer->users == ALL_RANKS) return true;
  bool is_root = integer(call, call->pattern->root) == call->rank;
  return is_root == (buffer->users == ONLY_ROOT);
}

// In elements.
struct part {
  ptrdiff_t offset, count;
};

static struct part part_for(const struct call *call, const struct buffer *buffer, int rank) {
  if (buffer->layout == LISTED_PARTS) {
    const int *counts = (const int *)argument(call, buffer->count);
    const int *offsets = (const int *)argument(call, buffer->count + 1);
    return (struct part){offsets[rank], counts[rank]};
  }
  ptrdiff_t count = integer(call, buffer->count);
  return (struct part){rank * count, count};
}

enum use { IS_RECEIVED, IS_SENT, OWN_PART_IS_SENT };

static void note_part(struct access access, size_t element_size, enum use use) {
  bool was_device = this_thread.is_device;
  if (loans_give_to_mpi(access.address, true)) watch_set_side(true);
  if (use == IS_RECEIVED)
    accesses_receive(access);
  else
    accesses_read_all(access, element_size);
  if (this_thread.is_device != was_device) watch_set_side(was_device);
}

static void note_buffer(const struct call *call, const struct buffer *buffer, enum use use) {
  if (!may_matter(call, buffer) || !is_used_here(call, buffer)) return;
  uintptr_t address = argument(call, buffer->address);
  int part_count = buffer->layout == ONE_PART ? 1 : call->rank_count;
  size_t size = 0;
  for (int rank = 0; rank < part_count; rank++) {
    struct part part = part_for(call, buffer, rank);
    if (part.count <= 0 || (use == OWN_PART_IS_SENT && rank != call->rank)) continue;
    if (!size) size = element_bytes(call, buffer); // the type of an empty buffer need not be valid
    if (!size) {
      loans_give_to_mpi(address, false);
      return;
    }
    note_part(
        (struct access){address + (uintptr_t)part.offset * size, (size_t)part.count * size, call->caller},
        size, use);
  }
}

static void note_buffers(struct call *call) {
  const struct pattern *pattern = call->pattern;
  if (!find_ranks(call)) return;
  // A negative destination is MPI_PROC_NULL, as at the edge of a grid.
  bool goes_nowhere = pattern->destination && integer(call, pattern->destination) < 0;
  if (is_in_place(call))
    note_buffer(call, &pattern->received, pattern->sends_own_part ? OWN_PART_IS_SENT : IS_SENT);
  else if (!goes_nowhere)
    note_buffer(call, &pattern->sent, IS_SENT);
  note_buffer(call, &pattern->received, IS_RECEIVED);
}

static void note_call(struct call call) {
  if (!watch_is_on() ||
      (!may_matter(&call, &call.pattern->sent) && !may_matter(&call, &call.pattern->received)))
    return;
  int saved = errno;
  note_buffers(&call);
  errno = saved;
}

// No call here has more than 13 arguments. Reading words that a caller did not pass does no harm.
#define PARAMETERS                                                                                           \
  word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k, word l, word m
#define ARGUMENTS a, b, c, d, e, f, g, h, i, j, k, l, m

#define DEFINE_CALL(name, shape, in_fortran)                                                                 \
  EXPORTED int __wrap_##name(PARAMETERS) {                                                                   \
    static _Atomic(void *) cache;                                                                            \
    const word words[] = {ARGUMENTS};                                                                        \
    note_call((struct call){                                                                                 \
        .pattern = &(shape), .arguments = words, .is_fortran = (in_fortran), .caller = CALLER});             \
    return ((int (*)(PARAMETERS))interposing_seen_by(&cache, CALLER, #name))(ARGUMENTS);                     \
  }

#define CALL(c_name, fortran_name, shape)                                                                    \
  DEFINE_CALL(c_name, shape, false)                                                                          \
  DEFINE_CALL(fortran_name##_, shape, true)                                                                  \
  DEFINE_CALL(fortran_name##_f08_, shape, true)
#include "inject/watch/mpi_calls.def"

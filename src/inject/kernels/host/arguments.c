#include "inject/kernels/host/arguments.h"

#include "inject/kernels/host/graph_blocks.h"
#include "inject/kernels/host/mappings.h"
#include "inject/kernels/host/quarantine.h"
#include "inject/kernels/host/summary_surveys.h"
#include "inject/kernels/host/tensor_maps.h"
#include "inject/kernels/host/windows.h"

#include <string.h>

// A pointer for one-based indexing lies before its array, by a few elements or by a row. It may lie this many
// bytes before, or this fraction of the array's size.
enum { LEAST_SHIFT_BYTES = 64, SHIFT_FRACTION = 8 };

static uint64_t pointer_of(const struct context *context, void *const *values,
                           const struct manifest_root *root) {
  const char *value = (const char *)values[root->parameter] + root->offset;
  if (root->is_tensor_map) return tensor_maps_base(context, value);
  uint64_t pointer;
  memcpy(&pointer, value, sizeof pointer);
  return pointer;
}

static bool may_be_shifted_from(uint64_t pointer, struct range array) {
  uint64_t shift = array.start - pointer;
  return shift <= LEAST_SHIFT_BYTES || shift <= (array.end - array.start) / SHIFT_FRACTION;
}

// A shifted pointer lies in whatever comes before its array. So it may reach what follows it too, and it does
// not matter if the memory that it lies in has been released.
static void allow_for_shift(struct reach *reach, uint64_t pointer) {
  const struct suballocation *next_in_pool = suballocations_after(pointer);
  if (next_in_pool && !next_in_pool->released_at &&
      may_be_shifted_from(pointer, suballocation_range(next_in_pool))) {
    reach->bounds.end = greatest_of(reach->bounds.end, suballocation_range(next_in_pool).end);
    reach->target.released_at = 0;
  }
  const struct allocation *next = allocations_after(pointer);
  if (next && !next->is_freed && may_be_shifted_from(pointer, allocation_range(next))) {
    reach->bounds.end = greatest_of(reach->bounds.end, allocation_range(next).end);
    reach->target.released_at = 0;
  }
}

// Suballocations touch, so the start of one is also the end of another, which a reverse iterator holds.
static void allow_for_end_pointer(struct reach *reach, uint64_t pointer) {
  const struct suballocation *before = suballocations_at(pointer - 1);
  if (before && !before->released_at) reach->bounds.start = before->start;
}

static void open_window(struct context *context, uint64_t stream, uint64_t pointer) {
  if (pointer < NULL_PAGE_BYTES) return;
  quarantine_note_argument(context, stream, pointer);
  struct allocation *allocation = allocations_live_at(pointer);
  if (!allocation || allocation->context != context) return;

  const struct suballocation *suballocation = NULL;
  if (allocation->has_suballocations) suballocation = suballocations_at(pointer);
  struct reach reach = {.allocation = allocation};
  reach.target = suballocation ? *suballocation : suballocation_of_whole(allocation);
  if (!suballocation && allocation->kind == ALLOCATION_IN_GRAPH)
    reach.target = graph_blocks_target(allocation, stream);
  reach.bounds = suballocation_range(&reach.target);
  if (!suballocation && allocation->kind == ALLOCATION_RESERVED)
    reach.bounds = mappings_joined_reservations(allocation);
  if (pointer != reach.target.start)
    allow_for_shift(&reach, pointer);
  else if (suballocation)
    allow_for_end_pointer(&reach, pointer);
  windows_open(context, stream, pointer, &reach);
}

void arguments_prepare_unknown(struct context *context, uint64_t stream) {
  windows_widen_suballocations(context, stream);
  windows_sweep(context, stream);
  windows_flush(context, stream);
}

// The host never sees the arguments of the kernels that a kernel launches.
static bool are_all_pointers_known(const struct kernel *kernel, void *const *values) {
  if (kernel->launches_kernels) return false;
  LIST_EACH (root, kernel->pointer_arguments)
    if (!values || !values[root->parameter]) return false;
  return true;
}

struct context *arguments_await_frees(struct context *context, uint64_t stream, const struct kernel *kernel,
                                      void *const *values) {
  if (!kernel->is_checked || !are_all_pointers_known(kernel, values)) return context;
  LIST_EACH (root, kernel->pointer_arguments)
    if (context) context = quarantine_await_free(context, stream, pointer_of(context, values, root));
  return context;
}

void arguments_prepare(struct context *context, uint64_t stream, const struct kernel *kernel,
                       void *const *values) {
  if (!are_all_pointers_known(kernel, values)) {
    arguments_prepare_unknown(context, stream);
    return;
  }
  if (kernel->has_other_pointers) windows_sweep(context, stream);
  LIST_EACH (root, kernel->pointer_arguments) open_window(context, stream, pointer_of(context, values, root));
  windows_flush(context, stream);
}

static void note_word(struct context *context, uint64_t stream, struct call_site *call_site, uint64_t word) {
  if (word < NULL_PAGE_BYTES || !allocations_at(word)) return;
  if (stream) {
    quarantine_note_argument(context, stream, word);
    summary_surveys_note_argument(context, stream, word);
  }
  const struct suballocation *suballocation = suballocations_at(word);
  call_site_note_pointer(call_site,
                         (struct given_pointer){word, suballocation ? suballocation->acquired_at : 0});
}

// Nothing says which words are pointers, so all are tried.
void arguments_note_words(struct context *context, uint64_t stream, struct call_site *call_site,
                          uint64_t function, void *const *values) {
  if (!values) return;
  size_t count;
  const size_t *sizes = kernels_parameter_sizes(function, &count);
  for (size_t i = 0; i < count; i++) {
    const char *value = values[i];
    for (size_t at = 0; value && at + sizeof(uint64_t) <= sizes[i]; at += sizeof(uint64_t)) {
      uint64_t word;
      memcpy(&word, value + at, sizeof word);
      note_word(context, stream, call_site, word);
    }
  }
  if (stream) summary_flush(&context->shadow.pages.summary, stream);
}

// GCC's directives. Each passes libgomp three arrays: addresses, sizes and kinds.
#include "base/invariant.h"
#include "inject/record/core/handlers.h"
#include "inject/record/core/thread.h"
#include "inject/record/offload/construct_writes.h"
#include "inject/record/offload/declared.h"
#include "inject/record/offload/gomp_clauses.h"
#include "inject/record/offload/gomp_positions.h"
#include "inject/record/offload/queues.h"
#include "inject/record/offload/regions.h"
#include "inject/record/offload/repair.h"
#include "inject/record/offload/stale_data.h"
#include "inject/record/offload/tasks.h"
#include "inject/record/offload/watcher.h"

enum {
  OPENACC_IF_FALSE = 1, // either of these flags runs an OpenACC construct on the host
  OPENACC_SELF = 2,
  OPENMP_NOWAIT = 1,
  OPENMP_EXIT_DATA = 2,
};

// From GCC 16, the size of an item that has an iterator. Its address is then that of a table.
#define SIZE_OF_ITERATED UINT64_MAX
struct iterations {
  uint64_t count;
  struct {
    uint64_t address, size;
  } each[];
};

// What a directive does with its clauses. A region maps them, and unmaps them again at its end.
enum phase { PHASE_ENTER, PHASE_REGION, PHASE_EXIT, PHASE_UPDATE };

// Translates one of GCC's items into a range and a mapping mode.
static struct item item_at(const struct clauses *clauses, size_t i, enum phase phase) {
  unsigned kind = kind_at(clauses, i);
  struct item item = {
      .address = clauses->addresses[i], .bytes = clauses->sizes[i], .copies = copies_of(kind)};
  bool is_empty = kind == KIND_EMPTY_SECTION || kind == KIND_DELETE_EMPTY_SECTION;
  if (is_empty || kind == KIND_USE_DEVICE) item.bytes = 1;
  if (is_empty || kind == KIND_NO_CREATE) item.mode |= MAPPING_IF_PRESENT;
  if (kind == KIND_USE_DEVICE && clauses->is_openmp) item.mode |= MAPPING_IF_PRESENT;
  if (kind == KIND_PRESENT || (kind & FLAGS_PRESENT) == FLAGS_PRESENT) item.mode |= MAPPING_REQUIRED;
  bool is_implicit = kind != (clauses->kinds[i] & (unsigned)KIND_MASK);
  if (is_implicit || (clauses->is_openmp && phase == PHASE_EXIT)) item.mode |= MAPPING_IMPLICIT;
  if (only_leads_to_array(clauses, i)) item.mode |= MAPPING_DESCRIPTOR;
  if (kind_at(clauses, i + 1) == KIND_DESCRIPTOR && declared_holds(clauses->addresses[i + 1]))
    item.mode |= MAPPING_DECLARED_ARRAY;
  bool deletes = kind == KIND_DELETE || kind == KIND_DELETE_EMPTY_SECTION || kind == KIND_FINALIZE_FROM;
  if (phase == PHASE_EXIT && deletes) item.mode |= MAPPING_FINALIZE;
  if (phase == PHASE_UPDATE && !(kind & FLAG_FORCE)) item.mode |= MAPPING_IF_PRESENT;
  return item;
}

// One item that spans the members of the structure at `i`, whose size is the number of members that follow
// it. In OpenMP the members that are mapped together share one count.
static struct item members_at(const struct clauses *clauses, size_t i) {
  struct item all = {.address = UINT64_MAX, .mode = MAPPING_DESCRIPTOR};
  uint64_t end = 0;
  for (size_t j = i + 1; j <= i + clauses->sizes[i] && j < clauses->count; j++) {
    if (clauses->addresses[j] < all.address) all.address = clauses->addresses[j];
    if (clauses->addresses[j] + clauses->sizes[j] > end) end = clauses->addresses[j] + clauses->sizes[j];
    if (!only_leads_to_array(clauses, j)) all.mode = 0;
    all.copies |= copies_of(kind_at(clauses, j));
  }
  if (end > all.address) all.bytes = end - all.address;
  return all;
}

// The size of such an item is the distance from the pointer's value to the array section that is mapped.
static void add_attachments(const struct clauses *clauses, enum phase phase) {
  for (size_t i = 0; i < clauses->count; i++) {
    unsigned kind = kind_at(clauses, i);
    const uint64_t *pointer = (const uint64_t *)clauses->addresses[i];
    if (!is_attachment(kind) || !pointer) continue;
    struct item item = {.address = (uintptr_t)pointer, .bytes = sizeof *pointer};
    if (clauses->is_openmp) item.mode |= MAPPING_IF_PRESENT;
    if (kind == KIND_FINALIZE_DETACH) item.mode |= MAPPING_FINALIZE;
    if (phase == PHASE_EXIT) {
      offload_add(&clauses->construct, EVENT_DETACH, item);
      continue;
    }
    if (phase == PHASE_REGION) regions_add(EVENT_DETACH, item);
    item.target = *pointer ? *pointer + clauses->sizes[i] : 0;
    offload_add(&clauses->construct, EVENT_ATTACH, item);
  }
}

// Records the items that map, unmap or update a range of memory.
static void add_ranges(const struct clauses *clauses, enum phase phase) {
  struct numbering numbering = gomp_positions_begin(clauses);
  for (size_t i = 0; i < clauses->count; i++) {
    unsigned kind = kind_at(clauses, i);
    bool whole_struct = is_struct(kind) && clauses->is_openmp && phase != PHASE_EXIT;
    struct item item;
    if (whole_struct) {
      item = members_at(clauses, i);
      i += clauses->sizes[i];
    } else if (names_no_range(kind)) {
      continue;
    } else {
      item = item_at(clauses, i, phase);
    }
    if (!(item.mode & MAPPING_DESCRIPTOR)) item.position = gomp_positions_next(&numbering, clauses, i);
    if (kind == KIND_USE_DEVICE || phase == PHASE_UPDATE) {
      if (!(item.mode & MAPPING_DESCRIPTOR)) offload_add(&clauses->construct, EVENT_REQUIRE, item);
      continue;
    }
    offload_add(&clauses->construct, phase == PHASE_EXIT ? EVENT_UNMAP : EVENT_MAP, item);
    if (phase == PHASE_REGION) regions_add(EVENT_UNMAP, item);
  }
}

// NULL unless the item has an iterator. A value, or a pointer's bias, may be anything at all.
static const struct iterations *iterations_at(const struct clauses *clauses, size_t i) {
  unsigned kind = kind_at(clauses, i);
  bool is_iterated = clauses->is_openmp && clauses->sizes[i] == SIZE_OF_ITERATED &&
                     kind != KIND_FIRSTPRIVATE_VALUE && kind != KIND_POINTER;
  if (!is_iterated) return NULL;
  // For the base pointer of x[i][0:n] in a target region, GCC 16 passes the variable in place of a table.
  // What would be the count is then an address, and no program lies as low as this.
  enum { LOWEST_ADDRESS = 0x200000 };
  static const struct iterations none;
  const struct iterations *iterations = (const struct iterations *)clauses->addresses[i];
  return iterations && iterations->count < LOWEST_ADDRESS ? iterations : &none;
}

// Whether two items have no iterator, or have iterators of the same length.
static bool repeat_alike(const struct iterations *a, const struct iterations *b) {
  if (!a || !b) return a == b;
  return a->count == b->count;
}

typedef void add_function(const struct clauses *clauses, enum phase phase);

// One clause gives several items that belong together, such as an array and its pointer. They stay together
// in each iteration.
enum { MOST_ITERATED_ITEMS = 16 };
static void add_iterations(const struct clauses *items, enum phase phase, add_function *add) {
  ASSERT_OR_RETURN(items->count <= MOST_ITERATED_ITEMS);
  uint64_t addresses[MOST_ITERATED_ITEMS];
  uint64_t sizes[MOST_ITERATED_ITEMS];
  struct clauses iteration = *items;
  iteration.addresses = addresses;
  iteration.sizes = sizes;
  for (size_t n = 0; n < iterations_at(items, 0)->count; n++) {
    for (size_t i = 0; i < items->count; i++) {
      addresses[i] = iterations_at(items, i)->each[n].address;
      sizes[i] = iterations_at(items, i)->each[n].size;
    }
    add(&iteration, phase);
  }
}

// The end of the run of items, from `first`, that repeat alike.
static size_t end_of_run(const struct clauses *clauses, size_t first) {
  const struct iterations *iterations = iterations_at(clauses, first);
  size_t end = first + 1;
  while (end < clauses->count && repeat_alike(iterations, iterations_at(clauses, end))) {
    if (iterations && end - first == MOST_ITERATED_ITEMS) break;
    end++;
  }
  return end;
}

// Gives `add` the items as if every iterator had been written out.
static void add_expanded(const struct clauses *clauses, enum phase phase, add_function *add) {
  size_t first = 0;
  while (first < clauses->count) {
    struct clauses items = *clauses;
    items.count = end_of_run(clauses, first) - first;
    items.has_iterator = items.count < clauses->count || iterations_at(clauses, first);
    items.addresses += first;
    items.sizes += first;
    items.kinds += first;
    if (iterations_at(clauses, first))
      add_iterations(&items, phase, add);
    else
      add(&items, phase);
    first += items.count;
  }
}

// Tells the watcher of the bytes whose copies do not follow from the mappings.
static void add_exemptions(const struct clauses *clauses, enum phase phase) {
  (void)phase;
  for (size_t i = 0; i < clauses->count; i++) {
    uint64_t address = clauses->addresses[i];
    switch (kind_at(clauses, i)) {
    case KIND_POINTER:
    case KIND_ALWAYS_POINTER:
    case KIND_POINTER_TO_EMPTY: watcher_exempt(address, sizeof(void *)); break;
    case KIND_DESCRIPTOR:
    case KIND_FIRSTPRIVATE: watcher_exempt(address, clauses->sizes[i]); break;
    case KIND_USE_DEVICE:
    case KIND_USE_DEVICE_IF_PRESENT: watcher_begin_loan(address, self.region_steps); break;
    default: break;
    }
  }
}

// A pointer is attached after its target has been mapped, and detached before that is unmapped.
static void add_clauses(const struct clauses *clauses, enum phase phase) {
  bool maps = phase == PHASE_ENTER || phase == PHASE_REGION;
  if (maps) repair_before_mapping(&clauses->construct);
  if (phase == PHASE_EXIT) add_expanded(clauses, phase, add_attachments);
  add_expanded(clauses, phase, add_ranges);
  if (maps) add_expanded(clauses, phase, add_attachments);
  if (watcher_is_wanted() && clauses->construct.device != OFFLOAD_HOST)
    add_expanded(clauses, phase, add_exemptions);
}

// OpenACC's flags are passed inverted.
static uint32_t openacc_device(int32_t flags) {
  return ~flags & (OPENACC_IF_FALSE | OPENACC_SELF) ? OFFLOAD_HOST : offload_openacc_device();
}

// The first argument is OpenMP's device or OpenACC's flags. The three arrays follow the count.
static struct clauses read_clauses(struct call *call, uint32_t mode) {
  bool is_openmp = call->api->runtime == RUNTIME_OPENMP;
  int32_t first = (int32_t)call_argument(call, 0);
  size_t at = (size_t)call->api->operands.count.value;
  uint32_t device = is_openmp ? offload_openmp_device(call, first) : openacc_device(first);
  if (is_openmp) mode |= MAPPING_ONCE;
  if (!is_openmp && (mode & MAPPING_SCOPED)) mode |= MAPPING_STRUCTURED;
  // These may run the program's own code: its tasks, or the region itself.
  if (is_openmp || (mode & MAPPING_COMPUTES)) self.outer.runtime = RUNTIME_OFFLOAD_REGION;
  return (struct clauses){.construct = offload_begin(call, device, mode),
                          .is_openmp = is_openmp,
                          .count = call_argument(call, at),
                          .addresses = (const uint64_t *)call_argument(call, at + 1),
                          .sizes = (const uint64_t *)call_argument(call, at + 2),
                          .kinds = (const uint16_t *)call_argument(call, at + 3)};
}

enum { FIXED_ARGUMENTS = 6 }; // a call of OpenACC's with more than these has a list of any length

// The argument after the three arrays is OpenMP's flags, or OpenACC's queue. `declare` has neither.
static bool data_directive_is_async(const struct call *call) {
  if (call->api->words <= FIXED_ARGUMENTS) return false;
  int32_t argument = (int32_t)call_argument(call, FIXED_ARGUMENTS - 1);
  if (call->api->runtime == RUNTIME_OPENMP) return argument & OPENMP_NOWAIT;
  return argument != QUEUE_SYNCHRONOUS;
}

// OpenACC's data directives end with a count of queues to wait for, and then the queues.
static uint64_t run_data_directive(struct call *call, enum phase phase) {
  struct clauses clauses = read_clauses(call, 0);
  if (!clauses.is_openmp && call->words > FIXED_ARGUMENTS) {
    size_t wait_count = (uint32_t)call_argument(call, call->words - 1);
    clauses.construct.queue = (int32_t)call_argument(call, FIXED_ARGUMENTS - 1);
    if (queues_are_followed(call, clauses.construct.queue))
      queues_wait_for_list(call, clauses.construct.queue, call->words, wait_count);
    call->words += wait_count;
  }
  clauses.construct.is_async = data_directive_is_async(call);
  clauses.construct.has_dependences = clauses.is_openmp && call_argument(call, FIXED_ARGUMENTS);
  add_clauses(&clauses, phase);
  return offload_call(&clauses.construct, false);
}

uint64_t on_gomp_enter(struct call *call) { return run_data_directive(call, PHASE_ENTER); }
uint64_t on_gomp_exit(struct call *call) { return run_data_directive(call, PHASE_EXIT); }
uint64_t on_gomp_update(struct call *call) { return run_data_directive(call, PHASE_UPDATE); }

uint64_t on_gomp_target_enter_or_exit(struct call *call) {
  if (CALL_OPERAND(call, flags) & OPENMP_EXIT_DATA) return on_gomp_exit(call);
  return on_gomp_enter(call);
}

// Before GCC 12, `enter data` and `exit data` were one call, which only the kinds tell apart. So are the two
// ends of a function's `declare`.
uint64_t on_gomp_enter_or_exit(struct call *call) {
  const uint16_t *kinds = (const uint16_t *)call_argument(call, 4);
  for (size_t i = 0; i < call_argument(call, 1); i++) {
    unsigned kind = kinds[i] & KIND_MASK;
    if (kind == KIND_RELEASE || kind == KIND_DELETE || kind == KIND_FROM || kind == KIND_FINALIZE_FROM ||
        kind == KIND_DETACH || kind == KIND_FINALIZE_DETACH)
      return on_gomp_exit(call);
  }
  return on_gomp_enter(call);
}

// `declare present` only requires its data, so it adds no reference.
uint64_t on_gomp_declare(struct call *call) {
  const uint16_t *kinds = (const uint16_t *)call_argument(call, 4);
  bool only_requires = call_argument(call, 1) && (kinds[0] & KIND_MASK) == KIND_PRESENT;
  if (!only_requires) return on_gomp_enter_or_exit(call);
  struct clauses clauses = read_clauses(call, MAPPING_UNCOUNTED);
  add_clauses(&clauses, PHASE_ENTER);
  return offload_call(&clauses.construct, false);
}

static struct clauses open_region(struct call *call, uint32_t mode) {
  struct clauses clauses = read_clauses(call, MAPPING_SCOPED | mode);
  regions_open(&clauses.construct);
  add_clauses(&clauses, PHASE_REGION);
  return clauses;
}

uint64_t on_gomp_region_start(struct call *call) {
  struct clauses clauses = open_region(call, 0);
  return offload_call(&clauses.construct, false);
}

uint64_t on_gomp_region_end(struct call *call) {
  regions_close(call, false);
  watcher_end_loans(self.region_steps);
  return call_real(call);
}

// What an OpenACC compute construct's further arguments say.
struct launch_arguments {
  size_t words; // of the whole call
  bool is_async;
  int32_t queue;
  size_t first_wait, wait_count; // the arguments that are queues to wait for
};

// They are tags, each followed by its values, up to a zero.
static struct launch_arguments read_launch_arguments(const struct call *call) {
  enum { TAG_DIMENSIONS = 1, TAG_ASYNC = 2, TAG_WAIT = 3, TAG_SHIFT = 28, OPERAND_MASK = 0xffff };
  struct launch_arguments launch = {.queue = QUEUE_SYNCHRONOUS};
  size_t at = FIXED_ARGUMENTS;
  for (;;) {
    uint32_t tag = (uint32_t)call_argument(call, at++);
    if (!tag) break;
    uint32_t operand = tag & OPERAND_MASK;
    switch (tag >> TAG_SHIFT) {
    case TAG_DIMENSIONS: at += (size_t)__builtin_popcount(operand); break; // a word for each dimension given
    case TAG_WAIT:
      launch.first_wait = at;
      launch.wait_count = operand;
      at += operand;
      break;
    case TAG_ASYNC:
      launch.is_async = true;
      launch.queue = (int32_t)operand;
      if (operand == OPERAND_MASK)
        launch.queue = (int32_t)call_argument(call, at++); // it did not fit in the tag
      break;
    default: break;
    }
  }
  launch.words = at;
  return launch;
}

static void sample_arrays(struct construct_writes *writes, const struct clauses *clauses) {
  for (size_t i = 0; i < clauses->count; i++) {
    if (names_no_range(kind_at(clauses, i)) || only_leads_to_array(clauses, i)) continue;
    if (clauses->sizes[i] != SIZE_OF_ITERATED)
      construct_writes_add_array(writes, clauses->addresses[i], clauses->sizes[i]);
  }
}

// For OpenACC. Its frame is large, so it is kept out of the constructs that are not sampled.
static __attribute__((noinline)) uint64_t run_sampled(const struct clauses *clauses, int32_t queue) {
  struct construct_writes writes = {0};
  sample_arrays(&writes, clauses);
  uint64_t result = offload_call(&clauses->construct, true);
  struct queued_access changes[MOST_SAMPLED_CHANGES];
  queues_add_work(clauses->construct.call, queue, changes, construct_writes_find(&writes, changes));
  return result;
}

uint64_t on_gomp_compute(struct call *call) {
  bool is_openmp = call->api->runtime == RUNTIME_OPENMP;
  struct launch_arguments launch = {.words = call->words};
  if (is_openmp)
    launch.is_async = call_argument(call, FIXED_ARGUMENTS) & OPENMP_NOWAIT;
  else
    launch = read_launch_arguments(call);
  call->words = launch.words;
  bool has_dependences = is_openmp && call_argument(call, FIXED_ARGUMENTS + 1);
  if (has_dependences || (is_openmp && launch.is_async)) {
    stale_data_stop();
    samples_stop_judging();
    if (watcher) watcher_stop("with `nowait` or `depend`, GCC runs a target region among the host's tasks");
  }
  struct clauses clauses = open_region(call, MAPPING_COMPUTES);
  clauses.construct.has_dependences = has_dependences;
  if (is_openmp && launch.is_async && clauses.construct.device != OFFLOAD_HOST) {
    struct construct_writes *writes = tasks_defer(&clauses.construct);
    if (writes) sample_arrays(writes, &clauses);
  }
  if (queues_are_followed(call, launch.queue))
    queues_wait_for_list(call, launch.queue, launch.first_wait, launch.wait_count);
  bool is_sampled =
      clauses.construct.device != OFFLOAD_HOST && construct_writes_are_wanted(call, launch.queue);
  uint64_t result = is_sampled ? run_sampled(&clauses, launch.queue) : offload_call(&clauses.construct, true);
  regions_close(call, launch.is_async);
  watcher_end_loans(self.region_steps);
  return result;
}

// From GCC 13, the device code that a program registers begins with what its `requires` directives ask for.
uint64_t on_gomp_register(struct call *call) {
  enum { LIBRARY_VERSION_SHIFT = 16, FIRST_WITH_REQUIREMENTS = 2 };
  enum { REQUIRES_SHARED_MEMORY = 0x20, REQUIRES_SELF_MAPS = 0x400 };
  const uint64_t *requirements = CALL_POINTER(call, description);
  if (CALL_OPERAND(call, flags) >> LIBRARY_VERSION_SHIFT >= FIRST_WITH_REQUIREMENTS &&
      (*requirements & (REQUIRES_SHARED_MEMORY | REQUIRES_SELF_MAPS)))
    offload_share_memory();
  return call_real(call);
}

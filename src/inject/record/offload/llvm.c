// LLVM's directives. Each passes libomptarget arrays of bases, addresses, sizes, types, names and mappers.
#include "inject/record/core/handlers.h"
#include "inject/record/core/hash.h"
#include "inject/record/core/thread.h"
#include "inject/record/offload/declared.h"
#include "inject/record/offload/offload.h"
#include "inject/record/offload/repair.h"
#include "inject/record/offload/tasks.h"
#include "inject/record/offload/watcher.h"

#include <errno.h>

// The bits of an item's map type.
enum {
  TYPE_TO = 0x1,
  TYPE_FROM = 0x2,
  TYPE_COPIES = TYPE_TO | TYPE_FROM,
  TYPE_ALWAYS = 0x4,
  TYPE_DELETE = 0x8,
  TYPE_POINTER_AND_TARGET = 0x10,
  TYPE_RETURNS_ADDRESS = 0x40,
  TYPE_PRIVATE = 0x80,
  TYPE_LITERAL = 0x100,
  TYPE_IMPLICIT = 0x200,
  TYPE_PRESENT = 0x1000,
  TYPE_HOLD = 0x2000,
  TYPE_ATTACH = 0x4000, // from LLVM 22, which attaches when all else is mapped
};
#define TYPE_STRIDED 0x100000000000u
#define TYPE_MEMBER_OF 0xffff000000000000u

typedef void mapper_function(void *collector, uint64_t base, uint64_t address, uint64_t bytes, uint64_t type,
                             const char *name);

// One item of a directive, or one that a mapper makes of it.
struct component {
  uint64_t base, address, bytes, type;
  const char *name;
};

// The layout of a kernel's arguments, after their version. Data directives pass the same as arguments.
struct clauses {
  uint32_t version, count;
  const uint64_t *bases, *addresses, *sizes, *types;
  const char *const *names;
  mapper_function *const *mappers;
};

static void attach(const struct construct *construct, uint64_t pointer, uint64_t target) {
  offload_add(construct, EVENT_ATTACH,
              (struct item){.address = pointer, .target = target, .mode = MAPPING_IF_PRESENT});
}

static uint8_t copies_of(struct component part) {
  uint8_t copies = 0;
  if (!part.bytes) return copies;
  if (part.type & TYPE_TO) copies |= COPIES_TO_DEVICE;
  if (part.type & TYPE_FROM) copies |= COPIES_TO_HOST;
  if (part.type & TYPE_ALWAYS) copies |= COPIES_ALWAYS;
  return copies;
}

// Translates one of LLVM's items into a range and a mapping mode, and records it.
static void add_component(const struct construct *construct, enum record_type type, struct component part,
                          bool is_descriptor) {
  if (part.type & TYPE_STRIDED) watcher_stop("an update has a strided array section");
  if (part.type & TYPE_RETURNS_ADDRESS) watcher_exempt_mapping(part.address);
  if (part.type & (TYPE_LITERAL | TYPE_PRIVATE | TYPE_STRIDED | TYPE_ATTACH)) return;
  if (type == EVENT_REQUIRE && !(part.type & TYPE_COPIES)) return; // the extent of the members that follow
  struct item item = {
      .address = part.address, .bytes = part.bytes, .copies = copies_of(part), .name = part.name};
  if (!item.bytes) item.bytes = 1; // an empty section stands for whatever is mapped at its address
  if (is_descriptor) item.mode |= MAPPING_DESCRIPTOR;
  bool is_member = (part.type & TYPE_MEMBER_OF) && !(part.type & TYPE_POINTER_AND_TARGET);
  if (is_member) item.mode |= MAPPING_UNCOUNTED;
  if (part.type & TYPE_IMPLICIT) item.mode |= MAPPING_IMPLICIT;
  if (part.type & TYPE_HOLD) item.mode |= MAPPING_STRUCTURED;
  if (part.type & TYPE_DELETE) item.mode |= MAPPING_FINALIZE;
  bool is_kernels_end = type == EVENT_UNMAP && (construct->mode & MAPPING_COMPUTES);
  if ((part.type & TYPE_PRESENT) && !is_kernels_end)
    item.mode |= MAPPING_REQUIRED;
  else if (!part.bytes || type != EVENT_MAP)
    item.mode |= MAPPING_IF_PRESENT;
  offload_add(construct, type, item);
  if (type == EVENT_MAP && (part.type & TYPE_POINTER_AND_TARGET)) attach(construct, part.base, part.address);
}

// A mapper is compiled code that pushes its components back to the runtime. We run it for ourselves first.
struct collector {
  uint64_t count;
  struct component *parts;
};
enum { COMPONENT_LIMIT = 1 << 22 };
static _Thread_local struct collector *collecting __attribute__((tls_model("initial-exec")));

// Whether a mapper is calling back with our collector, and not with the runtime's own.
static bool is_for_collector(const struct call *call) {
  return collecting && call_argument(call, 0) == (uintptr_t)collecting;
}

uint64_t on_llvm_count_components(struct call *call) {
  if (!is_for_collector(call)) return call_real(call);
  return collecting->count;
}

uint64_t on_llvm_push_component(struct call *call) {
  if (!is_for_collector(call)) return call_real(call);
  if (collecting->count == COMPONENT_LIMIT) {
    spool_stop(ENOMEM);
    return 0;
  }
  collecting->parts[collecting->count++] = (struct component){.base = call_argument(call, 1),
                                                              .address = call_argument(call, 2),
                                                              .bytes = call_argument(call, 3),
                                                              .type = call_argument(call, 4),
                                                              .name = (const char *)call_argument(call, 5)};
  return 0;
}

// The index of the nth item to be dealt with. The runtime unmaps in reverse order.
static size_t in_order(enum record_type type, size_t n, size_t count) {
  return type == EVENT_UNMAP ? count - 1 - n : n;
}

// Runs an item's mapper, and records the components that it gives. LLVM 19 never counts a mapper's first
// component, and so leaves it mapped. That is not the program's fault, so here it counts as the specification
// says.
static void add_mapped(const struct construct *construct, enum record_type type, struct component whole,
                       mapper_function *mapper) {
  struct workspace *workspace = thread_workspace();
  if (workspace && !workspace->components)
    workspace->components = thread_map_pages(COMPONENT_LIMIT * sizeof whole);
  if (!workspace || !workspace->components) {
    spool_stop(ENOMEM);
    return;
  }
  struct collector collector = {.parts = workspace->components};
  collecting = &collector;
  mapper(&collector, whole.base, whole.address, whole.bytes, whole.type, whole.name);
  collecting = NULL;

  for (size_t n = 0; n < collector.count; n++)
    add_component(construct, type, collector.parts[in_order(type, n, collector.count)], false);
  if (type != EVENT_MAP) return;
  for (const struct component *part = collector.parts; part < collector.parts + collector.count; part++)
    if (part->type & TYPE_ATTACH) attach(construct, part->base, part->address);
}

// Whether the item is a pointer that is mapped only to reach the array in the next item.
static bool only_leads_to_array(const struct clauses *clauses, size_t i) {
  if (clauses->sizes[i] != sizeof(void *) || i + 1 == clauses->count) return false;
  return clauses->bases[i + 1] == clauses->addresses[i] && (clauses->types[i + 1] & TYPE_POINTER_AND_TARGET);
}

static void add_clauses(const struct construct *construct, enum record_type type,
                        const struct clauses *clauses) {
  if (offload_memory_is_shared(construct->call)) return;
  if (type == EVENT_MAP) repair_before_mapping(construct);
  for (size_t n = 0; n < clauses->count; n++) {
    size_t i = in_order(type, n, clauses->count);
    struct component part = {.base = clauses->bases[i],
                             .address = clauses->addresses[i],
                             .bytes = clauses->sizes[i],
                             .type = clauses->types[i]};
    if (clauses->names) part.name = clauses->names[i];
    bool has_mapper = clauses->mappers && clauses->mappers[i];
    if (has_mapper && !(part.type & (TYPE_LITERAL | TYPE_PRIVATE)))
      add_mapped(construct, type, part, clauses->mappers[i]);
    else
      add_component(construct, type, part, only_leads_to_array(clauses, i));
  }
  if (type != EVENT_MAP) return;
  for (size_t i = 0; i < clauses->count; i++)
    if (clauses->types[i] & TYPE_ATTACH) attach(construct, clauses->bases[i], clauses->addresses[i]);
}

// Every directive's first two arguments are its position in the source and its device.
static struct construct begin(struct call *call, uint32_t mode) {
  const struct {
    uint32_t flags[4];
    const char *position;
  } *source = (const void *)call_argument(call, 0);
  struct construct construct =
      offload_begin(call, offload_openmp_device(call, (int32_t)call_argument(call, 1)), mode);
  if (api_has(call->api, CALL_IS_NOWAIT) && construct.device != OFFLOAD_HOST) tasks_note_unfollowed();
  if (source) offload_state_line(&construct, source->position);
  return construct;
}

// Reads clauses that are passed as arguments, of which number `first` is their count.
static struct clauses clauses_from(const struct call *call, size_t first) {
  return (struct clauses){.count = (uint32_t)call_argument(call, first),
                          .bases = (const void *)call_argument(call, first + 1),
                          .addresses = (const void *)call_argument(call, first + 2),
                          .sizes = (const void *)call_argument(call, first + 3),
                          .types = (const void *)call_argument(call, first + 4),
                          .names = (const void *)call_argument(call, first + 5),
                          .mappers = (const void *)call_argument(call, first + 6)};
}

// The call at the end of a data region has no line. It is passed the same array of names as the one at the
// start, and so under --profile that array leads to the directive's stack.
static void find_start_of_region(struct construct *construct, enum record_type type,
                                 const struct clauses *clauses) {
  enum { STARTS_REMEMBERED = 1024 };
  static struct region_start {
    _Atomic(const void *) names;
    _Atomic uint32_t stack;
  } starts[STARTS_REMEMBERED];
  if (!construct->call->stopwatch || !clauses->names) return;
  struct region_start *start = &starts[hash_index((uintptr_t)clauses->names) % STARTS_REMEMBERED];
  if (type == EVENT_MAP) {
    call_take_stack(construct->call);
    start->names = clauses->names;
    start->stack = construct->call->stack;
  } else if (type == EVENT_UNMAP && start->names == clauses->names) {
    construct->start = start->stack;
  }
}

uint64_t on_llvm_data(struct call *call) {
  struct construct construct = begin(call, 0);
  struct clauses clauses = clauses_from(call, 2);
  enum record_type type = EVENT_REQUIRE;
  if (api_has(call->api, CALL_MAPS)) type = EVENT_MAP;
  if (api_has(call->api, CALL_UNMAPS)) type = EVENT_UNMAP;
  find_start_of_region(&construct, type, &clauses);
  add_clauses(&construct, type, &clauses);
  return offload_call(&construct, false);
}

// The end is recorded before the kernel runs too: afterwards a mapper might see data that has changed.
static uint64_t run_kernel(struct call *call, const struct clauses *clauses) {
  struct construct construct = begin(call, MAPPING_SCOPED | MAPPING_COMPUTES);
  add_clauses(&construct, EVENT_MAP, clauses);
  add_clauses(&construct, EVENT_UNMAP, clauses);
  return offload_call(&construct, true);
}

// From their second version, a kernel's arguments go on with a count of iterations and with flags.
static bool is_nowait(const struct clauses *clauses) {
  enum { FIRST_WITH_FLAGS = 2, FLAG_NOWAIT = 1 };
  const struct {
    struct clauses clauses;
    uint64_t iterations, flags;
  } *arguments = (const void *)clauses;
  return clauses->version >= FIRST_WITH_FLAGS && (arguments->flags & FLAG_NOWAIT);
}

uint64_t on_llvm_kernel(struct call *call) {
  const struct clauses *clauses = CALL_POINTER(call, description);
  if (clauses && is_nowait(clauses)) tasks_note_unfollowed();
  return clauses ? run_kernel(call, clauses) : call_real(call);
}

uint64_t on_llvm_kernel_before_15(struct call *call) {
  struct clauses clauses = clauses_from(call, 3);
  return run_kernel(call, &clauses);
}

// An image's entries are its kernels, its `declare target` variables and its requirements.
struct entry_before_20 {
  uint64_t address, name, bytes;
  uint32_t flags, data;
};
struct entry {
  uint64_t zero;
  uint16_t version, language;
  uint32_t flags;
  uint64_t address, name, bytes, data, spare;
};
struct image {
  uint64_t device_count, devices;
  const char *entries, *end;
};

enum { REQUIRES_SHARED_MEMORY = 0x8 };

// Older releases, such as LLVM 14, pass what `requires` asks for in a call. Newer ones have an entry for it.
uint64_t on_llvm_requires(struct call *call) {
  if (CALL_OPERAND(call, flags) & REQUIRES_SHARED_MEMORY) offload_share_memory();
  return call_real(call);
}

static void add_entry(struct call *call, struct entry entry) {
  enum { FLAG_REQUIRES = 0x10 };
  if ((entry.flags & FLAG_REQUIRES) && (entry.data & REQUIRES_SHARED_MEMORY)) offload_share_memory();
  if (entry.flags || !entry.bytes) return;
  declared_add(call, entry.address, entry.bytes);
  watcher_declare(entry.address, entry.bytes);
}

uint64_t on_llvm_register(struct call *call) {
  const struct image *image = CALL_POINTER(call, description);
  const char *at = image->entries;
  while (at < image->end) {
    // An entry of LLVM 20 or later begins with a zero, where an older one has its address.
    const struct entry *entry = (const void *)at;
    if (!entry->zero && entry->version == 1) {
      add_entry(call, *entry);
      at += sizeof *entry;
    } else {
      const struct entry_before_20 *old = (const void *)at;
      add_entry(call,
                (struct entry){
                    .flags = old->flags, .address = old->address, .bytes = old->bytes, .data = old->data});
      at += sizeof *old;
    }
  }
  return call_real(call);
}

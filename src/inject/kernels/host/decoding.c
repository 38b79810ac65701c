#include "inject/kernels/host/decoding.h"

#include "inject/kernels/host/call_sites.h"
#include "inject/kernels/host/copied_values.h"
#include "inject/kernels/host/device_stacks.h"
#include "inject/kernels/host/library_faults.h"
#include "inject/kernels/host/mappings.h"
#include "inject/kernels/host/stale_data.h"
#include "inject/kernels/host/tensors.h"
#include "inject/kernels/host/windows.h"

// The kind that each code stands for, before the host has looked closer. It is 0 for evidence.
static enum kernel_fault_kind kind_of_code(uint32_t code) {
  static const struct {
    uint32_t code;
    enum kernel_fault_kind kind;
  } rows[] = {
#define FAULT(id, ...) {FAULT_CODE_##id, FAULT_##id},
#define EVIDENCE(id, code)
#include "format/faults.def"
  };
  for (size_t i = 0; i < COUNT_OF(rows); i++)
    if (code && rows[i].code == code) return rows[i].kind;
  return 0;
}

// Turns the fault's address into an offset from the allocation, if there is one.
static void locate_in(struct kernel_fault *fault, const struct allocation *allocation) {
  if (!allocation) return;
  fault->block = allocation->start;
  fault->offset -= allocation->start;
  fault->extent = allocation->bytes;
}

static void locate_in_target(struct kernel_fault *fault, const struct suballocation *target) {
  fault->block = target->start;
  fault->offset -= target->start;
  fault->extent = target->bytes;
  fault->acquired_at = target->acquired_at;
  fault->released_at = target->released_at;
}

static bool is_reserved(const struct allocation *allocation) {
  return allocation && allocation->kind == ALLOCATION_RESERVED;
}

static void decode_unmapped(struct kernel_fault *fault) {
  struct suballocation meant = mappings_meant_by(fault->offset);
  locate_in_target(fault, &meant);
  if (!meant.start) fault->kind = FAULT_NO_BLOCK;
  if (meant.released_at) fault->kind = FAULT_FREED_BLOCK;
}

// The shadow said that the bytes are not usable.
static void decode_unusable(struct kernel_fault *fault) {
  const struct allocation *allocation = allocations_near(fault->offset);
  if (is_reserved(allocation)) {
    decode_unmapped(fault);
    return;
  }
  locate_in(fault, allocation);
  if (!allocation)
    fault->kind = FAULT_NO_BLOCK;
  else if (allocation->is_freed && fault->offset < allocation->bytes)
    fault->kind = FAULT_FREED_BLOCK;
  else
    fault->kind = FAULT_OUTSIDE_BLOCK;
}

// The suballocation or plain allocation that holds the address. Its start is 0 if there is none.
static struct suballocation owner_of(uint64_t address) {
  const struct suballocation *suballocation = suballocations_at(address);
  if (suballocation && !suballocation->released_at) return *suballocation;
  const struct allocation *allocation = allocations_at(address);
  if (allocation && !allocation->has_suballocations && address < allocation_range(allocation).end)
    return suballocation_of_whole(allocation);
  return (struct suballocation){0};
}

// The address is nobody's, so the allocation that was meant is the one that the pointer stands for.
static void decode_wild(const struct context *context, struct kernel_fault *fault, uint64_t serial) {
  const struct suballocation *target = windows_target_of(context, serial);
  if (!target) {
    decode_unusable(fault);
  } else if (!target->acquired_at && is_reserved(allocations_at(target->start))) {
    decode_unmapped(fault);
  } else {
    if (target->released_at && fault->offset - target->start < target->bytes) fault->kind = FAULT_FREED_BLOCK;
    locate_in_target(fault, target);
  }
}

// The kernel found that the bytes may not be used. `detail` is the entry's extent.
static void decode_outside_block(const struct context *context, struct kernel_fault *fault, uint64_t detail) {
  fault->extent = 0;
  switch (detail) {
  case HEAP_ELSEWHERE: decode_unusable(fault); break;
  case HEAP_OUTSIDE_BLOCKS: fault->kind = FAULT_OUTSIDE_HEAP_BLOCK; break;
  case HEAP_IN_FREED_BLOCK: fault->kind = FAULT_FREED_HEAP_BLOCK; break;
  case HEAP_NOT_A_BLOCK: fault->kind = FAULT_BAD_FREE; break;
  case HEAP_FREED_AGAIN: fault->kind = FAULT_SECOND_FREE; break;
  default: decode_wild(context, fault, detail);
  }
}

// Whether the address is in another reservation that continues the pointer's own. One array may span both.
static bool is_in_joined_reservation(uint64_t pointer, uint64_t address) {
  const struct allocation *own = allocations_at(pointer);
  if (!is_reserved(own) || allocations_at(address) == own) return false;
  struct range joined = mappings_joined_reservations(own);
  return address >= joined.start && address < joined.end;
}

// The bytes are usable, but the pointer through which they were reached stands for other memory.
static void decode_outside_window(const struct context *context, struct kernel_fault *fault,
                                  uint64_t serial) {
  const struct suballocation *target = windows_target_of(context, serial);
  if (!target) {
    report_unchecked(GAP_IN_KERNELS, "an access outside a block",
                     "the block was forgotten before it was read");
    return;
  }
  uint64_t address = fault->offset;
  if (is_in_joined_reservation(target->start, address)) return;
  struct suballocation other = owner_of(address);
  locate_in_target(fault, target);

  if (target->released_at) {
    // A pointer to released memory may also be the end of what lies before it, so other accesses pass.
    if (fault->offset < target->bytes) fault->kind = FAULT_FREED_BLOCK;
  } else if (other.start && other.start != target->start) {
    fault->kind = FAULT_OTHER_BLOCK;
    fault->other = other.start;
    fault->other_extent = other.bytes;
    fault->other_acquired_at = other.acquired_at;
    fault->flags |= FAULT_MAY_BE_SHIFTED;
    const struct allocation *arena = allocations_at(address);
    if (arena && arena->start == target->start) fault->flags |= FAULT_AT_ARENAS_START;
  } else {
    fault->kind = FAULT_OUTSIDE_BLOCK;
    if (!allocations_at(address))
      fault->flags |= FAULT_MAY_BE_SHIFTED; // it may be memory that we do not follow
  }
}

// A deferred test covers a span of several accesses, and the entry has the offset of the first. Unless that
// one is misaligned or before the start, it is the last that is at fault.
static void decode_deferred(struct kernel_fault *fault, const struct manifest_site *site) {
  if (site->extent) fault->extent = site->extent;
  uint64_t alignment = (site->how & HOW_ALIGNMENT) + 1;
  if (fault->offset % alignment) {
    fault->kind = FAULT_MISALIGNED;
    return;
  }
  fault->kind = site->variable ? FAULT_OUTSIDE_VARIABLE : FAULT_OUTSIDE_SHARED;
  if ((int64_t)fault->offset >= 0) fault->offset += site->span - site->bytes;
}

static void decode_unwritten(struct kernel_fault *fault, const struct manifest_site *site, uint64_t address) {
  if (stale_data_explain(fault, address)) return;
  if (site->how & HOW_IF_STALE)
    fault->kind = 0;
  else
    copied_values_explain_read(fault);
}

static uint64_t flags_of(const struct manifest_site *site) {
  uint64_t flags = 0;
  if (site->how & HOW_WRITES) flags |= FAULT_WRITES;
  if (!(site->how & HOW_WRITES) || (site->how & HOW_USES)) flags |= FAULT_READS;
  if (site->how & HOW_SHARED) flags |= FAULT_IN_SHARED;
  if (site->how & HOW_UNSURE) flags |= FAULT_IS_UNSURE;
  if (site->how & HOW_LOCAL) flags |= FAULT_IN_LOCAL;
  if (site->how & HOW_CONSTANT) flags |= FAULT_IN_CONSTANT;
  if (site->how & HOW_IN_ARGUMENT) flags |= FAULT_IN_ARGUMENT;
  if (site->how & HOW_MATRIX) flags |= FAULT_OF_MATRIX;
  if (site->how & HOW_BULK) flags |= FAULT_OF_BULK_COPY;
  if (site->how & HOW_TENSOR) flags |= FAULT_OF_TENSOR_COPY;
  return flags;
}

static struct kernel_fault decode_access(const struct context *context, const struct log_entry *entry,
                                         const struct manifest_site *site) {
  uint32_t code = log_key_code(entry->key);
  struct kernel_fault fault = {
      .kind = kind_of_code(code),
      .flags = flags_of(site),
      .bytes = site->bytes,
      .offset = entry->address,
      .extent = entry->extent,
  };
  for (size_t axis = 0; axis < 3; axis++) {
    fault.thread[axis] = entry->thread[axis];
    fault.thread_block[axis] = entry->thread_block[axis];
  }

  bool is_end_of_copy = site->how & (HOW_BULK | HOW_TENSOR);
  if (is_end_of_copy && code == FAULT_CODE_MISALIGNED) fault.bytes = (site->how & HOW_ALIGNMENT) + 1;
  bool has_address = !site->variable && !(site->how & HOW_SHARED);
  switch (code) {
  case FAULT_CODE_MISALIGNED:
  case FAULT_CODE_UNWRITTEN:
    if (has_address) locate_in(&fault, allocations_at(entry->address));
    if (code == FAULT_CODE_UNWRITTEN) decode_unwritten(&fault, site, entry->address);
    break;
  case FAULT_CODE_OUTSIDE_BLOCK: decode_outside_block(context, &fault, entry->extent); break;
  case FAULT_CODE_OUTSIDE_WINDOW: decode_outside_window(context, &fault, entry->extent); break;
  case FAULT_CODE_DEFERRED: decode_deferred(&fault, site); break;
  default: break;
  }
  return fault;
}

static struct kernel_fault decode_copy(const struct context *context, const struct log_entry *entry,
                                       const struct call_site *copy) {
  struct kernel_fault fault = {
      .kind = FAULT_UNWRITTEN_COPY,
      .flags = FAULT_READS,
      .bytes = entry->extent,
      .offset = entry->address,
      .launches = {copy->number},
  };
  locate_in(&fault, allocations_at(entry->address));
  copied_values_excuse_copy(&fault);
  if (stale_data_is_in(fault.block)) fault.kind = 0; // the device's old values may rightly be fetched
  tensors_explain_fault(context, entry, NULL, &fault);
  return fault;
}

struct kernel_fault_description decode_fault(const struct context *context, const struct log_entry *entry) {
  struct kernel_fault_description of_argument;
  if (library_faults_decode(context, entry, &of_argument)) return of_argument;
  uint32_t number = log_key_site(entry->key);
  const struct call_site *copy = call_sites_copy_at(number);
  if (copy) return (struct kernel_fault_description){.fault = decode_copy(context, entry, copy)};
  struct checked_site found = images_find_site(number);
  if (!found.site) return (struct kernel_fault_description){0};

  const struct manifest *manifest = &found.unit->manifest;
  struct kernel_fault_description description = {
      .fault = decode_access(context, entry, found.site),
      .module_path = found.unit->file,
      .module_id = found.unit->id.text,
      .variable = manifest_text(manifest, found.site->variable),
  };
  if (found.unit->is_machine_code) {
    description.fault.flags |= FAULT_IN_MACHINE_CODE;
    description.fault.code_offset = found.site->code_offset;
  }
  if (found.site->kernel) description.kernel = manifest_text(manifest, found.site->kernel);

  struct fault_origin origin = {
      .unit = found.unit,
      .kernel = description.kernel,
      .shape = {entry->threads_in_block, entry->grid_width},
  };
  const struct call_site *launch = call_sites_match(context, origin, &description.fault);
  if (!description.kernel && launch) description.kernel = launch->kernel->name;
  // Which tensor was meant depends on the kernel, and which launch it was then depends on the tensor.
  if (!found.site->variable && !(found.site->how & HOW_SHARED) &&
      tensors_explain_fault(context, entry, launch ? launch->kernel : NULL, &description.fault))
    call_sites_match(context, origin, &description.fault);
  description.fault.site = device_stacks_record(context, entry, found);
  return description;
}

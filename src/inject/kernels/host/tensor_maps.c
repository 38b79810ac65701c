#include "inject/kernels/host/tensor_maps.h"

#include "inject/kernels/host/hooks.h"
#include "inject/kernels/host/suballocations.h"

#include <string.h>

enum { MOST_DIMENSIONS = 5, SLOTS = 1 << TENSOR_SLOT_BITS };

struct tensor_dimension {
  uint64_t stride; // in bytes
  uint32_t last_index;
  uint32_t box_length;
};

struct tensor {
  uint64_t box_bytes;
  uint64_t base;
  uint64_t last_byte;
  struct tensor_dimension dimensions[MOST_DIMENSIONS];
};

struct tensor_entry {
  _Alignas(TENSOR_ENTRY_BYTES) _Atomic uint64_t hash; // stored last; 0 in an empty slot
  struct tensor tensor;
};
_Static_assert(sizeof(struct tensor_entry) == TENSOR_ENTRY_BYTES &&
                   offsetof(struct tensor_entry, tensor.box_bytes) == TENSOR_BOX_BYTES &&
                   offsetof(struct tensor_entry, tensor.base) == TENSOR_BASE &&
                   offsetof(struct tensor_entry, tensor.last_byte) == TENSOR_LAST_BYTE &&
                   offsetof(struct tensor_entry, tensor.dimensions) == TENSOR_DIMENSIONS &&
                   sizeof(struct tensor_dimension) == TENSOR_DIMENSION_BYTES &&
                   LOG_TENSORS + SLOTS * TENSOR_ENTRY_BYTES <= LOG_BYTES,
               "it is laid out as kernels read it");

// Kernels compute the same, in shadow/tensors.ptx.
static uint64_t hash_of(const void *map) {
  uint64_t words[TENSOR_MAP_BYTES / sizeof(uint64_t)];
  memcpy(words, map, sizeof words);
  uint64_t hash = 0;
  for (size_t i = 0; i < COUNT_OF(words); i++) {
    hash = (hash ^ words[i]) * TENSOR_HASH_FACTOR;
    hash ^= hash >> 32;
  }
  return hash | 1;
}

// The entry with this hash, or else the empty one in which it belongs. NULL if the table has no room for it.
static struct tensor_entry *slot_for(const struct context *context, uint64_t hash) {
  struct tensor_entry *table = (void *)((char *)context->shadow.log + LOG_TENSORS);
  for (size_t i = 0; i < TENSOR_MOST_PROBES; i++) {
    struct tensor_entry *entry = &table[((hash >> (64 - TENSOR_SLOT_BITS)) + i) % SLOTS];
    if (!entry->hash || entry->hash == hash) return entry;
  }
  return NULL;
}

static const struct tensor *tensor_of(const struct context *context, uint64_t hash) {
  const struct tensor_entry *entry = slot_for(context, hash);
  return entry && entry->hash ? &entry->tensor : NULL;
}

// The address of the tensor's last byte, or 0 unless all of it lies in one allocation or suballocation.
static uint64_t last_byte_of(const struct tensor *tensor) {
  uint64_t last = tensor->base + tensor->dimensions[0].stride - 1;
  for (size_t i = 0; i < MOST_DIMENSIONS; i++) {
    uint64_t reach;
    if (__builtin_mul_overflow(tensor->dimensions[i].stride, tensor->dimensions[i].last_index, &reach) ||
        __builtin_add_overflow(last, reach, &last))
      return 0;
  }
  const struct suballocation *suballocation = suballocations_at(tensor->base);
  const struct allocation *allocation = allocations_at(tensor->base);
  uint64_t end = 0;
  if (suballocation)
    end = suballocation_range(suballocation).end;
  else if (allocation)
    end = allocation_range(allocation).end;
  return last < end ? last : 0;
}

// A kernel may be reading any entry, so none is ever replaced.
static void remember(const struct context *context, const void *map, struct tensor tensor) {
  uint64_t hash = hash_of(map);
  struct tensor_entry *entry = slot_for(context, hash);
  if (!entry || entry->hash) return;
  entry->tensor = tensor;
  entry->tensor.last_byte = last_byte_of(&tensor);
  entry->hash = hash;
}

uint64_t tensor_maps_base(const struct context *context, const void *map) {
  const struct tensor *tensor = tensor_of(context, hash_of(map));
  return tensor ? tensor->base : 0;
}

// By CUtensorMapDataType. The later types pack several elements into a byte, and give 0.
static uint64_t element_bytes_of(uint32_t type) {
  static const uint8_t bytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};
  return type < COUNT_OF(bytes) ? bytes[type] : 0;
}

// Reads the arguments of a cuTensorMapEncodeTiled that has succeeded. False for a tensor whose elements are
// packed, interleaved or stepped over, since its box is not a plain one.
static bool describe_tiled(const struct checked_call *call, struct tensor *tensor) {
  uint64_t element_bytes = element_bytes_of((uint32_t)call->arguments[1]);
  uint32_t rank = (uint32_t)call->arguments[2];
  const uint64_t *lengths = (const void *)call->arguments[4];
  const uint64_t *strides = (const void *)call->arguments[5];
  const uint32_t *box_lengths = (const void *)call->arguments[6];
  const uint32_t *steps = (const void *)call->arguments[7];
  bool is_interleaved = (uint32_t)call->arguments[8] != 0;
  if (!element_bytes || is_interleaved || rank > MOST_DIMENSIONS) return false;

  *tensor = (struct tensor){.box_bytes = element_bytes, .base = call->arguments[3]};
  for (uint32_t i = 0; i < MOST_DIMENSIONS; i++) tensor->dimensions[i].box_length = 1;
  for (uint32_t i = 0; i < rank; i++) {
    if (steps[i] != 1) return false;
    tensor->dimensions[i] = (struct tensor_dimension){.stride = i ? strides[i - 1] : element_bytes,
                                                      .last_index = (uint32_t)(lengths[i] - 1),
                                                      .box_length = box_lengths[i]};
    tensor->box_bytes *= box_lengths[i];
  }
  return true;
}

uint32_t hook_encode_tensor_map(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  struct tensor tensor;
  if (result || !describe_tiled(call, &tensor)) return result;
  lock_take();
  const struct context *context = contexts_current();
  if (context) remember(context, (const void *)call->arguments[0], tensor);
  lock_give();
  return 0;
}

uint32_t hook_move_tensor_map(struct checked_call *call) {
  const void *map = (const void *)call->arguments[0];
  if (!map) return hook_forward(call);
  uint64_t old_hash = hash_of(map);
  uint32_t result = hook_forward(call);
  if (result) return result;
  lock_take();
  const struct context *context = contexts_current();
  const struct tensor *old = context ? tensor_of(context, old_hash) : NULL;
  if (old) {
    struct tensor moved = *old;
    moved.base = call->arguments[1];
    remember(context, map, moved);
  }
  lock_give();
  return 0;
}

#include "inject/kernels/machine/isa/memory_access.h"

#include "inject/kernels/machine/isa/operands.h"

enum size_rule {
  SIZE_NONE,
  SIZE_PLAIN,
  SIZE_ATOMIC,
  SIZE_SHARED_ATOMIC,
  SIZE_FLOAT_ATOMIC,
  SIZE_COUNTER,
  SIZE_MATRIX_ROW,
  SIZE_MBARRIER,
};

struct layout {
  uint8_t space, operation, shape;
  uint8_t size_rule;
  // These apply with BIT_HAS_UNIFORM: where the uniform register is, the bit that makes it a descriptor, and
  // the bit that makes the base a pair. The last two are 0 if there is no such bit.
  uint8_t uniform_at, descriptor_bit, pair_bit;
  bool has_scale, has_condition;
};

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
static const struct layout LAYOUTS[LAYOUT_COUNT] = {
    [LAYOUT_LD] = {MEMORY_GENERIC, MEMORY_LOAD, SHAPE_PLAIN, SIZE_PLAIN, 32, 76, 90, .has_condition = true},
    [LAYOUT_LDG] = {MEMORY_GLOBAL, MEMORY_LOAD, SHAPE_PLAIN, SIZE_PLAIN, 32, 76, 90, .has_condition = true},
    [LAYOUT_LDL] = {MEMORY_LOCAL, MEMORY_LOAD, SHAPE_PLAIN, SIZE_PLAIN, 32, 76},
    [LAYOUT_LDS] = {MEMORY_SHARED, MEMORY_LOAD, SHAPE_PLAIN, SIZE_PLAIN, 32, .has_scale = true},
    [LAYOUT_LDC] = {MEMORY_CONSTANT, MEMORY_LOAD, SHAPE_PLAIN, SIZE_PLAIN},
    [LAYOUT_ST] = {MEMORY_GENERIC, MEMORY_STORE, SHAPE_PLAIN, SIZE_PLAIN, 64, 76, 90},
    [LAYOUT_STG] = {MEMORY_GLOBAL, MEMORY_STORE, SHAPE_PLAIN, SIZE_PLAIN, 64, 76, 90},
    [LAYOUT_STL] = {MEMORY_LOCAL, MEMORY_STORE, SHAPE_PLAIN, SIZE_PLAIN, 64, 76},
    [LAYOUT_STS] = {MEMORY_SHARED, MEMORY_STORE, SHAPE_PLAIN, SIZE_PLAIN, 64, .has_scale = true},
    [LAYOUT_ATOM] = {MEMORY_GENERIC, MEMORY_ATOMIC, SHAPE_PLAIN, SIZE_ATOMIC, 64, 71, 70},
    [LAYOUT_ATOM_FLOAT] = {MEMORY_GENERIC, MEMORY_ATOMIC, SHAPE_PLAIN, SIZE_FLOAT_ATOMIC, 64, 71, 70},
    [LAYOUT_ATOMG] = {MEMORY_GLOBAL, MEMORY_ATOMIC, SHAPE_PLAIN, SIZE_ATOMIC, 64, 71, 70},
    [LAYOUT_ATOMG_FLOAT] = {MEMORY_GLOBAL, MEMORY_ATOMIC, SHAPE_PLAIN, SIZE_FLOAT_ATOMIC, 64, 71, 70},
    [LAYOUT_ATOMS] = {MEMORY_SHARED, MEMORY_ATOMIC, SHAPE_PLAIN, SIZE_SHARED_ATOMIC, 64, .has_scale = true},
    [LAYOUT_ATOMS_COUNT] = {MEMORY_SHARED, MEMORY_ATOMIC, SHAPE_PLAIN, SIZE_COUNTER, 64, .has_scale = true},
    [LAYOUT_RED] = {MEMORY_GLOBAL, MEMORY_ATOMIC, SHAPE_PLAIN, SIZE_ATOMIC, 64, 71, 90},
    [LAYOUT_RED_FLOAT] = {MEMORY_GLOBAL, MEMORY_ATOMIC, SHAPE_PLAIN, SIZE_FLOAT_ATOMIC, 64, 71, 90},
    [LAYOUT_MULTIMEM] = {MEMORY_GLOBAL, MEMORY_LOAD, SHAPE_OPAQUE, SIZE_ATOMIC, 64, 71, 70},
    [LAYOUT_MULTIMEM_FLOAT] = {MEMORY_GLOBAL, MEMORY_LOAD, SHAPE_OPAQUE, SIZE_FLOAT_ATOMIC, 64, 71, 70},
    [LAYOUT_LDGSTS] = {MEMORY_GLOBAL, MEMORY_LOAD, SHAPE_ASYNC_COPY, SIZE_PLAIN, 64, 76, 70},
    [LAYOUT_LDSM] = {MEMORY_SHARED, MEMORY_LOAD, SHAPE_MATRIX, SIZE_MATRIX_ROW, 32},
    [LAYOUT_STSM] = {MEMORY_SHARED, MEMORY_STORE, SHAPE_MATRIX, SIZE_MATRIX_ROW, 64},
    [LAYOUT_MBARRIER_TEST] = {MEMORY_SHARED, MEMORY_LOAD, SHAPE_MBARRIER, SIZE_MBARRIER, 64},
    [LAYOUT_MBARRIER_UPDATE] = {MEMORY_SHARED, MEMORY_ATOMIC, SHAPE_MBARRIER, SIZE_MBARRIER, 64},
    [LAYOUT_MBARRIER_INIT] = {MEMORY_SHARED, MEMORY_STORE, SHAPE_MBARRIER, SIZE_MBARRIER, 24},
    [LAYOUT_STAS] = {MEMORY_SHARED, MEMORY_STORE, SHAPE_REMOTE, SIZE_PLAIN, 64},
    [LAYOUT_REDAS] = {MEMORY_SHARED, MEMORY_ATOMIC, SHAPE_REMOTE, SIZE_ATOMIC, 64},
    [LAYOUT_BULK] = {.shape = SHAPE_BULK},
    [LAYOUT_TENSOR] = {.shape = SHAPE_TENSOR},
    [LAYOUT_SURFACE_LOAD] = {MEMORY_GLOBAL, MEMORY_LOAD, SHAPE_OPAQUE, SIZE_PLAIN},
    [LAYOUT_SURFACE_STORE] = {MEMORY_GLOBAL, MEMORY_STORE, SHAPE_OPAQUE},
    [LAYOUT_TEXTURE] = {MEMORY_GLOBAL, MEMORY_LOAD, SHAPE_OPAQUE},
};

enum { BIT_WIDE_ADDRESS = 72, BIT_OFFSET = 40 };

static const struct memory_address NO_ADDRESS = {.base = RZ, .scale = 1, .uniform = URZ, .descriptor = URZ};

// 0 if the bits give no size that we know.
static unsigned size_of(const struct architecture *architecture, enum size_rule rule, encoding bits) {
  static const uint8_t INTEGERS[8] = {4, 4, 8, 8, 16};
  static const uint8_t AMPERE_ATOMICS[16] = {4, 4, 8, 4, 4, 8, 8};
  static const uint8_t FLOATS[16] = {4, 8, 16, 4, 8, 16, 0, 0, 0, 4, 8, 16, 4, 8, 16, 8};
  switch (rule) {
  case SIZE_PLAIN: return plain_access_size(bits);
  case SIZE_ATOMIC:
    if (!architecture->has_hopper_encodings) return AMPERE_ATOMICS[encoding_field(bits, 73, 4)];
    return INTEGERS[encoding_field(bits, 73, 3)];
  case SIZE_SHARED_ATOMIC:
    return INTEGERS[encoding_field(bits, 73, architecture->has_hopper_encodings ? 3 : 2)];
  case SIZE_FLOAT_ATOMIC: return FLOATS[encoding_field(bits, 73, 4)];
  case SIZE_COUNTER: return bit_is_set(bits, 74) ? 8 : 4;
  case SIZE_MATRIX_ROW: return 16;
  case SIZE_MBARRIER: return 8;
  case SIZE_NONE: break;
  }
  return 0;
}

static uint8_t uniform_at(encoding bits, unsigned at) { return (uint8_t)encoding_field(bits, at, 6); }

static struct memory_address address_of(const struct layout *layout, encoding bits) {
  struct memory_address address = NO_ADDRESS;
  address.base = (uint8_t)encoding_field(bits, BIT_RA, 8);
  address.offset = (int32_t)encoding_signed_field(bits, BIT_OFFSET, 24);
  address.is_wide = layout->space == MEMORY_GLOBAL || layout->space == MEMORY_GENERIC;
  address.base_is_pair = address.is_wide;
  if (layout->has_scale) {
    static const uint8_t SCALES[] = {1, 4, 8, 16};
    address.scale = SCALES[encoding_field(bits, 78, 2)];
  }
  if (!bit_is_set(bits, BIT_HAS_UNIFORM)) return address;
  if (layout->descriptor_bit && bit_is_set(bits, layout->descriptor_bit))
    address.descriptor = uniform_at(bits, layout->uniform_at);
  else
    address.uniform = uniform_at(bits, layout->uniform_at);
  if (layout->pair_bit) address.base_is_pair = bit_is_set(bits, layout->pair_bit);
  return address;
}

// LDGSTS has a global address at BIT_RA and a shared one at BIT_RD, which share the bits for offsets. In its
// second form the uniform register belongs to the shared address, and the global one takes the next.
static void decode_async_copy(encoding bits, struct memory_access *access) {
  struct memory_address *source = &access->sides[0].address;
  struct memory_address target = NO_ADDRESS;
  source->offset = (int32_t)encoding_signed_field(bits, 32, 12);
  target.base = (uint8_t)encoding_field(bits, BIT_RD, 8);
  target.offset = (int32_t)encoding_signed_field(bits, 44, 20);
  if (form_of(bits) == FORM_UNIFORM_B) {
    target.uniform = uniform_at(bits, 64);
    if (source->descriptor != URZ) source->descriptor++;
    source->uniform = URZ;
  }
  access->sides[access->side_count++] = (struct memory_side){MEMORY_SHARED, MEMORY_STORE, target};
  access->condition = (struct predicate){.number = (uint8_t)encoding_field(bits, BIT_PREDICATE_IN, 3),
                                         .is_negated = bit_is_set(bits, BIT_PREDICATE_IN + 3)};
  access->fills_with_zeros = bit_is_set(bits, 82);
}

static struct memory_side bulk_side(bool is_shared, enum memory_operation operation, uint8_t uniform) {
  struct memory_side side = {is_shared ? MEMORY_SHARED : MEMORY_GLOBAL, (uint8_t)operation, NO_ADDRESS};
  side.address.uniform = uniform;
  side.address.is_wide = !is_shared;
  return side;
}

// A shared target is followed by the address of the mbarrier that the copy completes on.
static void decode_bulk_copy(const struct instruction *instruction, struct memory_access *access) {
  encoding bits = instruction->bits;
  bool is_to_shared = bit_is_set(bits, 73);
  uint8_t target = uniform_at(bits, BIT_RB);
  access->side_count = 2;
  access->sides[0] = bulk_side(bit_is_set(bits, 74), MEMORY_LOAD, uniform_at(bits, BIT_RA));
  access->sides[1] =
      bulk_side(is_to_shared, instruction->mnemonic == OP_UBLKRED ? MEMORY_ATOMIC : MEMORY_STORE, target);
  access->bulk.length = uniform_at(bits, BIT_RC);
  access->bulk.is_multicast = instruction->mnemonic == OP_UBLKCP && bit_is_set(bits, 75);
  if (is_to_shared && target != URZ) access->bulk.mbarrier = target + 1;
}

// One run of registers holds the shared address, the mbarrier of a load, and the coordinates.
static bool decode_tensor_copy(const struct instruction *instruction, struct memory_access *access) {
  encoding bits = instruction->bits;
  bool is_load = instruction->mnemonic == OP_UTMALDG;
  uint8_t next = uniform_at(bits, BIT_RB);
  access->side_count = 2;
  if (is_load) {
    access->sides[0] = bulk_side(false, MEMORY_LOAD, URZ);
    access->sides[1] = bulk_side(true, MEMORY_STORE, next++);
    access->bulk.mbarrier = next++;
  } else {
    access->sides[0] = bulk_side(true, MEMORY_LOAD, next++);
    access->sides[1] =
        bulk_side(false, instruction->mnemonic == OP_UTMAREDG ? MEMORY_ATOMIC : MEMORY_STORE, URZ);
  }
  access->bulk.coordinates = next;
  access->bulk.dimensions = (uint8_t)(encoding_field(bits, 79, 3) + 1);
  access->bulk.tensor_map = uniform_at(bits, BIT_RA);
  access->bulk.is_im2col = bit_is_set(bits, 82);
  access->bulk.is_multicast = is_load && form_of(bits) == FORM_REGISTERS && bit_is_set(bits, 75);
  if (access->bulk.is_multicast) access->bulk.receivers = uniform_at(bits, BIT_RC);
  return access->bulk.dimensions <= 5 && next + access->bulk.dimensions <= URZ;
}

static bool is_strong(const struct layout *layout, encoding bits) {
  // The other values of the field are for weak accesses and for the read-only cache.
  enum { STRONG_ORDERS = 1 << 5 | 1 << 6 | 1 << 7 | 1 << 8 | 1 << 10 | 1 << 12 };
  if (layout->operation == MEMORY_ATOMIC) return true;
  return layout->pair_bit && STRONG_ORDERS >> encoding_field(bits, 77, 4) & 1;
}

// The accesses that have an address of the usual kind, and what sets each apart.
static bool decode_addressed(const struct instruction *instruction, enum access_layout kind,
                             struct memory_access *access) {
  const struct layout *layout = &LAYOUTS[kind];
  encoding bits = instruction->bits;
  struct memory_address *address = &access->sides[0].address;
  *address = address_of(layout, bits);
  access->is_strong = is_strong(layout, bits);
  if (layout->has_condition) // its number is stored inverted
    access->condition = (struct predicate){.number = (uint8_t)(PT - encoding_field(bits, 64, 3)),
                                           .is_negated = bit_is_set(bits, 67)};
  switch (kind) {
  case LAYOUT_LDGSTS:
    decode_async_copy(bits, access);
    return form_of(bits) == FORM_UNIFORM_C || bit_is_set(bits, layout->descriptor_bit);
  case LAYOUT_LD:
  case LAYOUT_ST:
    if (!bit_is_set(bits, BIT_HAS_UNIFORM)) address->offset = (int32_t)encoding_signed_field(bits, 32, 32);
    break;
  case LAYOUT_LDC: address->offset = (int32_t)encoding_signed_field(bits, 38, 16); break;
  case LAYOUT_LDSM:
  case LAYOUT_STSM:
    access->matrix_count = (uint8_t)(1 << encoding_field(bits, 72, 2));
    return access->matrix_count <= 4;
  case LAYOUT_MBARRIER_INIT: address->base = RZ; break;
  case LAYOUT_MBARRIER_UPDATE: return bit_is_set(bits, BIT_HAS_UNIFORM);
  case LAYOUT_STAS: return bit_is_set(bits, 90) && address->uniform == URZ;
  case LAYOUT_REDAS: return bit_is_set(bits, 72) && address->uniform == URZ;
  default: break;
  }
  // Global addresses of 32 bits are no longer generated.
  return !address->is_wide || bit_is_set(bits, BIT_WIDE_ADDRESS);
}

// All but what is read from the operands. False if the form is unknown.
static bool decode_access(const struct architecture *architecture, const struct instruction *instruction,
                          enum access_layout kind, struct memory_access *access) {
  const struct layout *layout = &LAYOUTS[kind];
  *access = (struct memory_access){
      .shape = layout->shape,
      .size = (uint8_t)size_of(architecture, layout->size_rule, instruction->bits),
      .side_count = 1,
      .sides = {{layout->space, layout->operation, NO_ADDRESS}},
      .condition = {.number = PT},
      .result = RZ,
      .data = RZ,
      .bulk = {.length = URZ, .mbarrier = URZ, .tensor_map = URZ, .coordinates = URZ, .receivers = URZ}};
  if (layout->size_rule != SIZE_NONE && access->size == 0) return false;
  switch (kind) {
  case LAYOUT_BULK: decode_bulk_copy(instruction, access); return true;
  case LAYOUT_TENSOR: return decode_tensor_copy(instruction, access);
  case LAYOUT_SURFACE_LOAD:
  case LAYOUT_SURFACE_STORE:
  case LAYOUT_TEXTURE: return true;
  default: return decode_addressed(instruction, kind, access);
  }
}

bool operands_add_access(struct instruction *instruction, const struct architecture *architecture,
                         const struct opcode *opcode, unsigned *access_width) {
  struct memory_access access;
  if (!decode_access(architecture, instruction, opcode->layout, &access)) return false;
  *access_width = access.shape == SHAPE_MATRIX ? access.matrix_count : (access.size + 3U) / 4;
  for (unsigned i = 0; i < access.side_count; i++) {
    const struct memory_address *address = &access.sides[i].address;
    bool has_pair = address->base_is_pair || access.shape == SHAPE_REMOTE;
    operands_add(instruction, FILE_GENERAL, ROLE_ADDRESS, address->base, has_pair ? 2 : 1);
    operands_add(instruction, FILE_UNIFORM, ROLE_ADDRESS, address->uniform, address->is_wide ? 2 : 1);
    operands_add(instruction, FILE_UNIFORM, ROLE_ADDRESS, address->descriptor, 2);
  }
  operands_add(instruction, FILE_PREDICATE, ROLE_CONDITION, access.condition.number, 1);
  operands_add(instruction, FILE_UNIFORM, ROLE_OTHER, access.bulk.length, 1);
  operands_add(instruction, FILE_UNIFORM, ROLE_ADDRESS, access.bulk.mbarrier, 1);
  operands_add(instruction, FILE_UNIFORM, ROLE_ADDRESS, access.bulk.tensor_map, 2);
  operands_add(instruction, FILE_UNIFORM, ROLE_OTHER, access.bulk.coordinates, access.bulk.dimensions);
  return true;
}

bool memory_access_of(const struct architecture *architecture, const struct instruction *instruction,
                      struct memory_access *access) {
  if (!(instruction->traits & TRAIT_ACCESSES_MEMORY)) return false;
  const struct opcode *opcode = opcode_find(architecture, instruction->bits);
  decode_access(architecture, instruction, opcode->layout, access);
  LIST_EACH (operand, operands_of(instruction)) {
    if (operand->file == FILE_GENERAL && operand->role == ROLE_RESULT && access->result == RZ)
      access->result = operand->first;
    if (operand->file == FILE_GENERAL && operand->role == ROLE_DATA) access->data = operand->first;
  }
  for (unsigned i = 0; i < MAX_OPERAND_FIELDS; i++)
    if (opcode->fields[i].role == ROLE_OTHER && opcode->fields[i].width == WIDTH_OF_ACCESS)
      access->is_compare_and_swap = true;
  if (access->shape == SHAPE_OPAQUE) {
    access->size = 0;
    access->sides[0].address = NO_ADDRESS;
  }
  return true;
}

bool memory_access_is_exchange(const struct instruction *instruction, const struct memory_access *access) {
  enum { BIT_ATOMIC_OPERATION = 87, ATOMIC_EXCHANGE = 8 };
  bool may_exchange = instruction->mnemonic == OP_ATOM || instruction->mnemonic == OP_ATOMG;
  return may_exchange && !access->is_compare_and_swap &&
         encoding_field(instruction->bits, BIT_ATOMIC_OPERATION, 4) == ATOMIC_EXCHANGE;
}

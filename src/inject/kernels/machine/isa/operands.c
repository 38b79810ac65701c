#include "inject/kernels/machine/isa/operands.h"

#include "base/invariant.h"

static const struct {
  uint8_t field_bits;
  uint8_t count; // which is also the number of RZ, URZ or PT
} FILES[] = {
    [FILE_GENERAL] = {8, RZ},           [FILE_UNIFORM] = {6, URZ}, [FILE_PREDICATE] = {3, PT},
    [FILE_UNIFORM_PREDICATE] = {3, PT}, [FILE_BARRIER] = {4, 16},
};

void operands_add(struct instruction *instruction, enum register_file file, enum operand_role role,
                  unsigned first, unsigned count) {
  if (count == 0 || first >= FILES[file].count) return;
  if (first + count > FILES[file].count) count = FILES[file].count - first;
  ASSERT(instruction->operand_count < MAX_OPERANDS);
  instruction->operands[instruction->operand_count++] =
      (struct operand){(uint8_t)file, (uint8_t)role, (uint8_t)first, (uint8_t)count};
}

// An instruction of the uniform datapath has uniform registers where others have each thread's own.
static enum register_file file_in(const struct instruction *instruction, enum register_file file) {
  if (instruction->traits & TRAIT_UNIFORM && file == FILE_GENERAL) return FILE_UNIFORM;
  if (instruction->traits & TRAIT_UNIFORM && file == FILE_PREDICATE) return FILE_UNIFORM_PREDICATE;
  return file;
}

static void add_field(struct instruction *instruction, enum register_file file, enum operand_role role,
                      unsigned at, unsigned count) {
  file = file_in(instruction, file);
  operands_add(instruction, file, role, encoding_field(instruction->bits, at, FILES[file].field_bits), count);
}

// Bits 32 to 63 hold a register, an immediate, a constant or a uniform register.
static void add_varying_source(struct instruction *instruction, enum operand_role role, unsigned width) {
  switch (form_of(instruction->bits)) {
  case FORM_REGISTERS: add_field(instruction, FILE_GENERAL, role, BIT_RB, width); break;
  case FORM_UNIFORM_B:
  case FORM_UNIFORM_C: add_field(instruction, FILE_UNIFORM, role, BIT_RB, width); break;
  case FORM_CONSTANT_B:
  case FORM_CONSTANT_C:
    // A pair of uniform registers may name the bank.
    if (bit_is_set(instruction->bits, BIT_HAS_UNIFORM))
      add_field(instruction, FILE_UNIFORM, ROLE_ADDRESS, BIT_RB, 2);
    break;
  default: break;
  }
}

unsigned operand_field_width(const struct operand_field *field, encoding bits, unsigned access_width) {
  if (field->test_bits && encoding_field(bits, field->test_at, field->test_bits) != field->test_value)
    return field->other_width;
  return field->width == WIDTH_OF_ACCESS ? access_width : field->width;
}

void operands_add_fields(struct instruction *instruction, const struct opcode *opcode,
                         unsigned access_width) {
  enum source_form form = form_of(instruction->bits);
  bool c_varies = form == FORM_IMMEDIATE_C || form == FORM_CONSTANT_C || form == FORM_UNIFORM_C;
  unsigned varying_source = c_varies ? AT_SOURCE_C : AT_SOURCE_B;
  for (unsigned i = 0; i < MAX_OPERAND_FIELDS && opcode->fields[i].at; i++) {
    const struct operand_field *field = &opcode->fields[i];
    unsigned width = operand_field_width(field, instruction->bits, access_width);
    if (field->at < AT_SOURCE_B)
      add_field(instruction, field->file, field->role, field->at, width);
    else if (field->at == varying_source || field->at == AT_LAST_SOURCE)
      add_varying_source(instruction, field->role, width);
    else
      add_field(instruction, FILE_GENERAL, field->role, BIT_RC, width);
  }
}

// P2R and R2P move the predicates in a mask. Each is listed alone, since the mask may have gaps.
static void add_masked_predicates(struct instruction *instruction) {
  bool writes = instruction->mnemonic == OP_R2P || instruction->mnemonic == OP_UR2UP;
  for (unsigned number = 0; number < PT; number++)
    if (bit_is_set(instruction->bits, BIT_RB + number))
      operands_add(instruction, file_in(instruction, FILE_PREDICATE), writes ? ROLE_RESULT : ROLE_CONDITION,
                   number, 1);
}

// BMOV also reaches other state of the warp, with numbers from 16 up, which we do not know.
static bool add_moved_barrier(struct instruction *instruction, const struct opcode *opcode) {
  unsigned barrier = encoding_field(instruction->bits, BIT_RA, 6);
  bool reads = opcode->fields[0].role == ROLE_RESULT;
  bool clears = bit_is_set(instruction->bits, 84);
  if (reads) operands_add(instruction, FILE_BARRIER, ROLE_OTHER, barrier, 1);
  if (!reads || clears) operands_add(instruction, FILE_BARRIER, ROLE_RESULT, barrier, 1);
  return barrier < FILES[FILE_BARRIER].count;
}

// D = A * B + C, where A is m by k and B is k by 8.
struct matrix_shape {
  unsigned m, k; // k is 0 if the shape is unknown
  unsigned element_bits, sum_bits;
  bool is_sparse; // A then has half as many elements
};

static struct matrix_shape matrix_shape_of(const struct architecture *architecture,
                                           const struct instruction *instruction) {
  encoding bits = instruction->bits;
  switch (instruction->mnemonic) {
  case OP_HMMA: {
    static const uint8_t K[] = {8, 16, 4, 32};
    return (struct matrix_shape){16, K[bit_is_set(bits, 75) + 2 * bit_is_set(bits, 78)],
                                 bit_is_set(bits, 83) ? 32 : 16, bit_is_set(bits, 76) ? 32 : 16,
                                 bit_is_set(bits, 73)};
  }
  case OP_IMMA: {
    static const uint8_t K[] = {16, 0, 32, 0, 16, 32, 64, 128};
    return (struct matrix_shape){bit_is_set(bits, 86) ? 16 : 8,
                                 K[bit_is_set(bits, 75) + 2 * encoding_field(bits, 85, 2)],
                                 bit_is_set(bits, 83) ? 4 : 8, 32, bit_is_set(bits, 72)};
  }
  case OP_BMMA: {
    static const uint16_t K[] = {128, 128, 256, 0};
    unsigned shape = encoding_field(bits, 75, 2);
    return (struct matrix_shape){shape ? 16 : 8, K[shape], 1, 32, false};
  }
  case OP_DMMA: {
    static const uint8_t K[] = {4, 4, 8, 16};
    unsigned shape = architecture->has_hopper_encodings ? encoding_field(bits, 76, 2) : 0;
    return (struct matrix_shape){shape ? 16 : 8, K[shape], 64, 64, false};
  }
  default: {
    static const uint8_t K[] = {16, 32, 64, 0};
    return (struct matrix_shape){16, K[encoding_field(bits, 75, 2)], 8, bit_is_set(bits, 77) ? 32 : 16,
                                 bit_is_set(bits, 80)};
  }
  }
}

// A uniform predicate says whether C is added. Its number is stored inverted.
static void add_accumulation_condition(struct instruction *instruction) {
  operands_add(instruction, FILE_UNIFORM_PREDICATE, ROLE_CONDITION,
               PT - encoding_field(instruction->bits, BIT_PREDICATE_IN, 3), 1);
}

enum { BIT_SPARSITY_REGISTER = 40, WARP_REGISTER_BITS = 32 * 32 };

static bool add_matrix_fragments(struct instruction *instruction, const struct architecture *architecture) {
  struct matrix_shape shape = matrix_shape_of(architecture, instruction);
  unsigned sums = shape.m * 8 * shape.sum_bits / WARP_REGISTER_BITS;
  unsigned a = shape.m * shape.k * shape.element_bits / WARP_REGISTER_BITS / (shape.is_sparse ? 2 : 1);
  unsigned b = shape.k * 8 * shape.element_bits / WARP_REGISTER_BITS;
  add_field(instruction, FILE_GENERAL, ROLE_RESULT, BIT_RD, sums);
  add_field(instruction, FILE_GENERAL, ROLE_SOURCE_A, BIT_RA, a);
  add_field(instruction, FILE_GENERAL, ROLE_SOURCE_B, BIT_RB, b);
  add_field(instruction, FILE_GENERAL, ROLE_SOURCE_C, BIT_RC, sums);
  add_field(instruction, FILE_GENERAL, ROLE_OTHER, BIT_SPARSITY_REGISTER, shape.is_sparse);
  add_accumulation_condition(instruction);
  return a >= (shape.is_sparse ? 2U : 1U) && b > 0;
}

// The registers that hold a thread's share of wgmma's result, which is 64 by n.
static unsigned warpgroup_accumulators(const struct instruction *instruction) {
  encoding bits = instruction->bits;
  if (instruction->mnemonic == OP_HGMMA || instruction->mnemonic == OP_QGMMA) {
    unsigned n = 8 * (encoding_field(bits, 53, 5) + 1);
    return bit_is_set(bits, 75) ? n / 2 : n / 4;
  }
  // For integers n goes up in steps of 8 to 32, and then in steps of 16. IGMMA has three codes for each.
  unsigned step = encoding_field(bits, 53, 6) / (instruction->mnemonic == OP_IGMMA ? 3 : 1);
  unsigned n = step < 4 ? 8 * (step + 1) : 16 * (step - 1);
  return n / 2;
}

static bool add_warpgroup_fragments(struct instruction *instruction) {
  unsigned sums = warpgroup_accumulators(instruction);
  bool a_is_in_registers = form_of(instruction->bits) == FORM_UNIFORM_B;
  bool is_sparse = instruction->mnemonic != OP_BGMMA && bit_is_set(instruction->bits, 73);
  add_field(instruction, FILE_GENERAL, ROLE_RESULT, BIT_RD, sums);
  add_field(instruction, FILE_GENERAL, ROLE_SOURCE_A, BIT_RA, a_is_in_registers ? 4 : 0);
  add_field(instruction, FILE_UNIFORM, ROLE_ADDRESS, a_is_in_registers ? BIT_RB : BIT_RA, 4);
  add_field(instruction, FILE_GENERAL, ROLE_SOURCE_C, BIT_RC, sums);
  add_field(instruction, FILE_GENERAL, ROLE_OTHER, BIT_SPARSITY_REGISTER, is_sparse);
  add_accumulation_condition(instruction);
  // TF32 has no sums of 16 bits.
  return instruction->mnemonic != OP_HGMMA || !bit_is_set(instruction->bits, 77) ||
         bit_is_set(instruction->bits, 75);
}

// The first two channels that are asked for go to one place, and the others to a second.
static void add_texture_operands(struct instruction *instruction) {
  encoding bits = instruction->bits;
  unsigned channels = (unsigned)__builtin_popcountll(encoding_field(bits, 72, 4));
  unsigned first = channels < 2 ? channels : 2;
  unsigned second = channels - first;
  if (instruction->mnemonic != OP_TXQ && encoding_field(bits, 79, 2) != 0) {
    // Two halves share a register.
    first = (first + 1) / 2;
    second = (second + 1) / 2;
  }
  add_field(instruction, FILE_GENERAL, ROLE_RESULT, BIT_RD, first);
  add_field(instruction, FILE_GENERAL, ROLE_RESULT, BIT_RC, second);
  if (bit_is_set(bits, BIT_HAS_UNIFORM)) add_field(instruction, FILE_UNIFORM, ROLE_ADDRESS, 40, 2);
}

bool operands_add_special(struct instruction *instruction, const struct architecture *architecture,
                          const struct opcode *opcode) {
  switch ((enum special_operands)opcode->special) {
  case SPECIAL_PREDICATE_MASK: add_masked_predicates(instruction); return true;
  case SPECIAL_PREDICATE_LOGIC:
    add_field(instruction, bit_is_set(instruction->bits, 67) ? FILE_UNIFORM_PREDICATE : FILE_PREDICATE,
              ROLE_CONDITION, 68, 1);
    return true;
  case SPECIAL_BARRIER_MOVE: return add_moved_barrier(instruction, opcode);
  case SPECIAL_MATRIX_PRODUCT: return add_matrix_fragments(instruction, architecture);
  case SPECIAL_WARPGROUP_PRODUCT: return add_warpgroup_fragments(instruction);
  case SPECIAL_TEXTURE: add_texture_operands(instruction); return true;
  case SPECIAL_CONSTANT_LOAD: return plain_access_size(instruction->bits) != 0;
  case SPECIAL_NONE: break;
  }
  return true;
}

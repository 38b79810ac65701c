#include "inject/kernels/ptx/matrices.h"

#include "inject/kernels/ptx/opcodes.h"

#include <sys/param.h>

enum { WIDEST_ACCESS_BYTES = 16, ROWS_OF_AN_8X8_MATRIX = 8 };

// A is M by K, B is K by N, and C and D are M by N.
static const struct wmma_shape {
  const char *name;
  uint32_t m, n, k;
} WMMA_SHAPES[] = {
    {"m16n16k16", 16, 16, 16}, {"m8n32k16", 8, 32, 16}, {"m32n8k16", 32, 8, 16}, {"m16n16k8", 16, 16, 8},
    {"m8n8k4", 8, 8, 4},       {"m8n8k32", 8, 8, 32},   {"m8n8k128", 8, 8, 128},
};

static const char WMMA_QUALIFIERS[] =
    "load store a b c d sync aligned row col global shared shared::cta tf32 s4 u4 b1 "
    "m16n16k16 m8n32k16 m32n8k16 m16n16k8 m8n8k4 m8n8k32 m8n8k128";
static const char BY_LANE_QUALIFIERS[] =
    "sync aligned trans shared shared::cta x1 x2 x4 m8n8 m16n8 m8n16 m16n16 b8x16 b6x16_p32 b4x16_p64";

static const struct wmma_shape *wmma_shape_of(struct slice opcode) {
  for (size_t i = 0; i < COUNT_OF(WMMA_SHAPES); i++)
    if (slice_has(opcode, WMMA_SHAPES[i].name)) return &WMMA_SHAPES[i];
  return NULL;
}

static uint32_t element_bits_of(struct slice opcode) {
  if (slice_has(opcode, "tf32")) return 32;
  if (slice_has(opcode, "s4 u4")) return 4;
  if (slice_has(opcode, "b1")) return 1;
  return slice_type_bits(opcode);
}

// The ISA asks that rows be aligned to the size of a lane's fragment. CUDA's own samples settle for 16 bytes,
// which is all that the hardware can need.
static uint32_t wmma_alignment(const struct unit *unit, const struct statement *statement,
                               const struct matrix *matrix) {
  const struct ptx_operand *fragment = unit_operand(unit, statement, matrix->is_store ? 1 : 0);
  uint32_t registers = 0;
  while (unit_element(unit, fragment, registers).text.length) registers++;
  uint32_t fragment_bytes = registers * (matrix->element_bits == 64 ? 8 : 4);
  return MIN(MIN(fragment_bytes, matrix->row_bytes), WIDEST_ACCESS_BYTES);
}

// The forms are `wmma.load fragment, [address][, stride]` and `wmma.store [address], fragment[, stride]`.
static bool decode_wmma(const struct unit *unit, const struct statement *statement, struct matrix *matrix) {
  struct slice opcode = statement->word;
  const struct wmma_shape *shape = wmma_shape_of(opcode);
  if (!shape || !opcodes_has_only(statement, WMMA_QUALIFIERS)) return false;
  uint32_t height = slice_has(opcode, "b") ? shape->k : shape->m;
  uint32_t width = slice_has(opcode, "a") ? shape->k : shape->n;
  bool is_row_major = slice_has(opcode, "row");
  matrix->element_bits = element_bits_of(opcode);
  matrix->rows = is_row_major ? height : width;
  matrix->row_bytes = (is_row_major ? width : height) * matrix->element_bits / 8;
  matrix->alignment = wmma_alignment(unit, statement, matrix);
  if (statement->operand_count > 2) matrix->stride = unit_operand(unit, statement, 2);
  return matrix->rows <= 32 && matrix->alignment && (!matrix->stride || matrix->stride->is_simple);
}

// Whatever the shape and the type, each address is that of 16 bytes.
static bool decode_by_lane(const struct statement *statement, struct matrix *matrix) {
  struct slice count = slice_qualifier(statement->word, "x1 x2 x4");
  if (!count.length || !opcodes_has_only(statement, BY_LANE_QUALIFIERS)) return false;
  matrix->rows = ROWS_OF_AN_8X8_MATRIX * (uint32_t)(count.text[1] - '0');
  if (slice_has(statement->word, "m16n16")) matrix->rows *= 2;
  matrix->row_bytes = WIDEST_ACCESS_BYTES;
  matrix->alignment = WIDEST_ACCESS_BYTES;
  matrix->lanes_give_rows = true;
  return true;
}

bool matrices_decode(const struct unit *unit, const struct statement *statement, struct matrix *matrix) {
  bool is_store = statement_is(statement, "stmatrix") || slice_has(statement->word, "store");
  *matrix = (struct matrix){.is_store = is_store, .address = is_store ? 0 : 1};
  if (statement_is(statement, "wmma")) return decode_wmma(unit, statement, matrix);
  return decode_by_lane(statement, matrix);
}

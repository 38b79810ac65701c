#include "grow.h"

#include <stdlib.h>
#include <string.h>

typedef unsigned __int128 instruction;

enum { MOST_REGISTERS = 255, UNNAMED_REGISTERS = 2, STACK_POINTER = 1, RZ = 255, ALWAYS = 7 };
enum { MOV_IMMEDIATE = 0x802, IMAD_IMMEDIATE = 0x424, LDC = 0xb82, STL = 0x387, LDL = 0x983, BRA = 0x947 };
enum { CONTROL_SHIFT = 105, REUSE_SHIFT = 122, NO_SCOREBOARD = 7 };

static uint64_t bits_of(instruction code, int first, int count) {
  return (uint64_t)(code >> first) & ((1ULL << count) - 1);
}

static instruction with_bits(instruction code, int first, int count, uint64_t value) {
  instruction mask = (((instruction)1 << count) - 1) << first;
  return (code & ~mask) | ((instruction)value << first & mask);
}

// It waits for every scoreboard and stalls for as long as it can, so it is safe anywhere.
static instruction slow(uint64_t low, uint64_t high, unsigned write_scoreboard, unsigned read_scoreboard) {
  enum { LONGEST_STALL = 15, ALL_SCOREBOARDS = 0x3f };
  uint64_t control = LONGEST_STALL | write_scoreboard << 5 | read_scoreboard << 8 | ALL_SCOREBOARDS << 11;
  return (instruction)control << CONTROL_SHIFT | (instruction)high << 64 | low | ALWAYS << 12;
}

// The places count instructions.
static instruction branch(const struct cubin *cubin, size_t from, size_t to) {
  instruction code = slow(BRA, 0x03800000, NO_SCOREBOARD, NO_SCOREBOARD);
  int64_t words = ((int64_t)to - (int64_t)from - 1) * 4;
  if (cubin->architecture < 90) return with_bits(code, 34, 48, (uint64_t)words);
  return with_bits(with_bits(code, 16, 8, (uint64_t)words), 34, 48, (uint64_t)(words >> 8));
}

static bool is_control_flow(instruction code) { return (bits_of(code, 0, 9) & 0x1e0) == 0x140; }

static bool loads_placeholder(instruction code) {
  uint64_t opcode = bits_of(code, 0, 12);
  return (opcode == MOV_IMMEDIATE || opcode == IMAD_IMMEDIATE) && bits_of(code, 32, 32) == GROWN_PLACEHOLDER;
}

static bool has_mark_or_relocation(const struct cubin_function *function, size_t offset) {
  LIST_EACH (mark, function->marks)
    if (mark->offset == offset) return true;
  LIST_EACH (relocation, function->relocations)
    if (relocation->offset == offset) return true;
  return false;
}

typedef LIST(instruction) instruction_list;

static void load_constant(instruction_list *text, struct cubin_constant constant, uint64_t new_register,
                          uint64_t destination) {
  uint64_t slot = (uint64_t)STACK_POINTER << 24 | (uint64_t)-GROWN_STACK_BYTES << 40;
  uint64_t source = (uint64_t)RZ << 24 | (uint64_t)constant.offset << 38 | (uint64_t)constant.bank << 54;
  *LIST_ADD(*text) = slow(LDC | new_register << 16 | source, 0x800, 0, NO_SCOREBOARD);
  *LIST_ADD(*text) = slow(STL | slot | new_register << 32, 0x100800, NO_SCOREBOARD, 0);
  *LIST_ADD(*text) = slow(LDL | destination << 16 | slot, 0x100800, 0, NO_SCOREBOARD);
}

static void grow_function(struct cubin_rewrite *rewrite, const struct cubin *cubin,
                          const struct cubin_function *function, struct cubin_constant constant) {
  size_t count = function->text.length / sizeof(instruction);
  instruction_list text = {0};
  for (size_t i = 0; i < count; i++) {
    instruction code;
    memcpy(&code, function->text.text + i * sizeof code, sizeof code);
    *LIST_ADD(text) = with_bits(code, REUSE_SHIFT, 4, 0);
  }
  uint32_t registers = function->registers_with_callers + GROWN_REGISTERS;
  if (registers > MOST_REGISTERS) registers = function->registers;

  for (size_t i = 0; i < count; i++) {
    instruction code = text.items[i];
    size_t trampoline = text.count;
    if (loads_placeholder(code)) {
      load_constant(&text, constant, (uint8_t)(registers - UNNAMED_REGISTERS - 1), bits_of(code, 16, 8));
    } else if (!is_control_flow(code) && has_mark_or_relocation(function, i * sizeof code)) {
      *LIST_ADD(text) = code;
      cubin_move_instruction(rewrite, function, (uint32_t)(i * sizeof code),
                             (uint32_t)(trampoline * sizeof code));
    } else {
      continue;
    }
    text.items[i] = branch(cubin, i, trampoline);
    instruction back = branch(cubin, text.count, i + 1);
    *LIST_ADD(text) = back;
  }
  while (text.count < 2 * count) {
    instruction last = text.items[count - 1];
    *LIST_ADD(text) = last;
  }

  cubin_replace_text(rewrite, function, (struct slice){(char *)text.items, text.count * sizeof(instruction)});
  cubin_raise_registers(rewrite, function, registers);
  cubin_reserve_stack(rewrite, function, GROWN_STACK_BYTES);
  free(text.items);
}

bool grow(struct cubin_rewrite *rewrite, const struct cubin *cubin, struct error *error) {
  const uint32_t content[16] = {GROWN_FIRST_VALUE};
  struct cubin_constant constant;
  if (!cubin_add_constant(rewrite, GROWN_CONSTANT, (struct slice){(const char *)content, sizeof content},
                          &constant, error))
    return false;
  LIST_EACH (function, cubin->functions)
    if (!function->unpatchable && function->text.length) grow_function(rewrite, cubin, function, constant);
  return true;
}

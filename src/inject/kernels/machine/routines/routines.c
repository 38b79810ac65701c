#include "inject/kernels/machine/routines/routines.h"

#include "inject/kernels/machine/isa/code.h"
#include "inject/kernels/machine/isa/memory_access.h"
#include "inject/kernels/machine/isa/opcodes.h"
#include "inject/kernels/machine/patch/encoders.h"
#include "inject/kernels/machine/routines/embedded.h"
#include "inject/kernels/machine/routines/routine.h"
#include "inject/kernels/machine/routines/stub_encoders.h"
#include "inject/kernels/shadow/protocol.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_GPU_WITH_ALL_ROUTINES = 90 };
enum { VARIABLES_BANK = 3 };
enum { BIT_CONSTANT_OFFSET = 38, BIT_CONSTANT_BANK = 54 };
enum { STACK_ALIGNMENT = 8 }; // all that a function's frame is sure to have

static bool has_copy(const struct cubin_function *function, const struct architecture *architecture) {
  for (size_t i = 0; i < function->text.length / INSTRUCTION_BYTES; i++) {
    const struct opcode *opcode = opcode_find(architecture, encoding_load(function->text.text, i));
    if (opcode && (opcode->layout == LAYOUT_BULK || opcode->layout == LAYOUT_TENSOR)) return true;
  }
  return false;
}

bool routines_need_copies(struct slice image, const struct architecture *architecture) {
  struct error error;
  struct cubin *cubin = cubin_open(image, &error);
  if (!cubin) return false;
  bool are_needed = false;
  LIST_EACH (function, cubin->functions) are_needed = are_needed || has_copy(function, architecture);
  cubin_close(cubin);
  return are_needed;
}

struct slice routines_source(const struct architecture *architecture, bool with_copies) {
  const char *text = embedded_routines_sm_80;
  if (architecture->sm >= FIRST_GPU_WITH_ALL_ROUTINES)
    text = with_copies ? embedded_routines_with_copies : embedded_routines_sm_90;
  return (struct slice){text, strlen(text)};
}

// These only matter where lanes can part.
static bool manages_divergence(const struct instruction *instruction) {
  switch (instruction->mnemonic) {
  case OP_BSSY:
  case OP_BSYNC:
  case OP_BREAK:
  case OP_YIELD: return true;
  default: return false;
  }
}

static bool writes_stack_pointer(const struct instruction *instruction) {
  struct register_set written = instruction_writes(instruction);
  return register_set_has(&written, FILE_GENERAL, STACK_POINTER);
}

static bool makes_frame(const struct instruction *instruction, uint32_t frame_bytes) {
  unsigned opcode = (unsigned)encoding_field(instruction->bits, BIT_OPCODE, 12);
  bool has_third_term = opcode == OPCODE_ADD_IMMEDIATE && encoding_field(instruction->bits, BIT_RC, 8) != RZ;
  return (opcode == OPCODE_ADD_IMMEDIATE || opcode == OPCODE_VIADD_IMMEDIATE) && !has_third_term &&
         predicate_is_always_true(instruction->guard) &&
         encoding_field(instruction->bits, BIT_RA, 8) == STACK_POINTER &&
         encoding_signed_field(instruction->bits, BIT_RB, 32) == -(int64_t)frame_bytes;
}

// The stack pointer must be loaded first, lowered once before any branch, and then left alone.
static bool has_plain_frame(const struct code *code, const struct cubin_function *function) {
  if (!code->count || !loads_stack_pointer(&code->instructions[0])) return false;
  if (function->frame_bytes % STACK_ALIGNMENT) return false;
  unsigned changes = 0;
  for (uint32_t i = 1; i < code->count; i++) {
    if (!writes_stack_pointer(&code->instructions[i])) continue;
    if (code->block_of[i] != 0 || !makes_frame(&code->instructions[i], function->frame_bytes)) return false;
    changes++;
  }
  return changes == (function->frame_bytes ? 1 : 0);
}

static bool reads_foreign_constant(const struct instruction *instruction,
                                   const struct cubin_function *function) {
  struct constant_operand constant;
  if (!instruction_constant(instruction, &constant)) return false;
  if (constant.is_indexed || constant.offset < 0) return true;
  uint32_t end = (uint32_t)constant.offset + constant.size;
  if (constant.bank == VARIABLES_BANK) return end > STATE_WORDS * sizeof(uint64_t);
  return constant.bank != DRIVER_BANK || (function->parameters_offset && end > function->parameters_offset);
}

static bool needs_aligned_stack(const struct architecture *architecture,
                                const struct instruction *instruction) {
  struct memory_access access;
  return memory_access_of(architecture, instruction, &access) && access.sides[0].space == MEMORY_LOCAL &&
         access.size > STACK_ALIGNMENT;
}

// A wait for a count of zero is an ordinary wait for that scoreboard, which CUDA 12's compiler may write so.
static bool counts_on_scoreboard(const struct instruction *instruction) {
  enum { BIT_COUNT = 38, COUNT_BITS = 6 };
  return instruction->mnemonic == OP_DEPBAR && encoding_field(instruction->bits, BIT_COUNT, COUNT_BITS) != 0;
}

// Why the instruction cannot run inside another kernel, in words that follow its name, or NULL.
static const char *objection_to(const struct code *code, const struct instruction *instruction,
                                const struct cubin_function *function) {
  if (manages_divergence(instruction)) return NULL;
  struct register_set named = instruction_reads(instruction);
  struct register_set written = instruction_writes(instruction);
  register_set_add_all(&named, &written);
  for (unsigned number = ROUTINE_NAMED_REGISTERS; number < RZ; number++)
    if (register_set_has(&named, FILE_GENERAL, number)) return "uses a register that is not saved";
  if (register_set_barriers(&named)) return "uses a convergence barrier";
  if (instruction->traits & TRAIT_SYNCHRONISES) return "waits for other threads";
  if (counts_on_scoreboard(instruction)) return "counts on a scoreboard";
  if (instruction->control == CONTROL_OUTSIDE_CALL || instruction->control == CONTROL_INDIRECT_BRANCH)
    return "leads to an address that is not known";
  if (instruction->mnemonic == OP_LEPC) return "takes its own address";
  if (instruction->control == CONTROL_EXIT && instruction->mnemonic != OP_EXIT) return "traps";
  if (reads_foreign_constant(instruction, function)) return "reads a constant that other kernels lack";
  if (needs_aligned_stack(code->architecture, instruction)) return "needs a stack that is aligned further";
  return NULL;
}

// It still waits for what the instruction waited for, and at least as long.
static encoding nothing_in_place_of(encoding bits) {
  return scheduled(opcode_bits(OPCODE_NOP), LONGEST_STALL, schedule_of(bits).wait_mask);
}

// EXIT keeps its conditions in the same fields as a branch.
static encoding branch_in_place_of_exit(const struct code *code, uint32_t index) {
  encoding bits = encoding_with_field(code->instructions[index].bits, BIT_OPCODE, 12, OPCODE_BRANCH);
  return instruction_retarget(code->architecture, bits, (uint64_t)index * INSTRUCTION_BYTES,
                              (uint64_t)code->count * INSTRUCTION_BYTES);
}

// A kernel may end while its accesses still read or write registers, but a routine's caller goes on to use
// those.
static encoding with_scoreboards(const struct instruction *instruction) {
  enum { ANY_SCOREBOARD = SCOREBOARD_COUNT - 1 };
  encoding bits = instruction->bits;
  if (!instruction_takes_scoreboards(instruction)) return bits;
  struct schedule schedule = schedule_of(bits);
  if (schedule.write_scoreboard != NO_SCOREBOARD) return bits;
  struct register_set written = instruction_writes(instruction);
  if (register_sets_overlap(&written, &written))
    return encoding_with_field(bits, BIT_WRITE_SCOREBOARD, 3, ANY_SCOREBOARD);
  if (schedule.read_scoreboard != NO_SCOREBOARD || !(instruction->traits & TRAIT_ACCESSES_MEMORY))
    return bits;
  return encoding_with_field(bits, BIT_READ_SCOREBOARD, 3, ANY_SCOREBOARD);
}

static encoding adapted(const struct code *code, uint32_t index) {
  const struct instruction *instruction = &code->instructions[index];
  if (index == 0 || manages_divergence(instruction)) return nothing_in_place_of(instruction->bits);
  if (instruction->mnemonic == OP_EXIT) return branch_in_place_of_exit(code, index);
  return with_scoreboards(instruction);
}

static bool adapt(struct routine *routine, const struct code *code, const struct cubin_function *function,
                  struct error *error) {
  if (function->relocations.count) return error_set(error, "the routine %s has relocations", function->name);
  if (!has_plain_frame(code, function))
    return error_set(error, "the routine %s moves the stack pointer in an unknown way", function->name);
  routine->frame_bytes = function->frame_bytes;
  for (uint32_t i = 0; i < code->count; i++) {
    const struct instruction *instruction = &code->instructions[i];
    const char *objection = objection_to(code, instruction, function);
    if (objection)
      return error_set(error, "in the routine %s, %s at 0x%x %s", function->name,
                       mnemonic_name(instruction->mnemonic), i * INSTRUCTION_BYTES, objection);
    *LIST_ADD(routine->text) = adapted(code, i);
    struct register_set written = instruction_writes(instruction);
    register_set_add_all(&routine->written, &written);
    struct constant_operand constant;
    if (instruction_constant(instruction, &constant) && constant.bank == VARIABLES_BANK)
      *LIST_ADD(routine->state_reads) = i;
  }
  return true;
}

static bool read_routine(struct routine *routine, const struct cubin *cubin, const char *name,
                         const struct architecture *architecture, struct error *error) {
  const struct cubin_function *function = cubin_find_function(cubin, name);
  if (!function) return error_set(error, "the routine %s is missing", name);
  struct code_source source = {
      .architecture = architecture, .text = function->text.text, .size = function->text.length};
  struct code code;
  bool is_read = code_decode(&source, &code, error) && adapt(routine, &code, function, error);
  code_free(&code);
  return is_read;
}

static bool read_routines(struct routines *routines, const struct cubin *cubin,
                          const struct architecture *architecture, struct error *error) {
  // Code for one architecture runs on the later ones of the same major version.
  if (cubin->architecture / 10 != architecture->sm / 10)
    return error_set(error, "the routines are for sm_%u, not for %s", cubin->architecture,
                     architecture->name);
  static const char *const NAMES[] = {
      [ROUTINE_ACCESS] = "check_access", [ROUTINE_COPY] = "check_copy", [ROUTINE_CALLER] = "note_caller"};
  size_t count = architecture->sm < FIRST_GPU_WITH_ALL_ROUTINES ? ROUTINE_ACCESS + 1 : ROUTINE_COUNT;
  for (size_t kind = 0; kind < count; kind++) {
    if (kind == ROUTINE_COPY && !cubin_find_function(cubin, NAMES[kind])) continue;
    if (!read_routine(&routines->of_kind[kind], cubin, NAMES[kind], architecture, error)) return false;
  }
  return true;
}

struct routines *routines_open(struct slice image, const struct architecture *architecture,
                               struct error *error) {
  struct cubin *cubin = cubin_open(image, error);
  if (!cubin) return NULL;
  struct routines *routines = NEW(struct routines);
  bool is_read = read_routines(routines, cubin, architecture, error);
  cubin_close(cubin);
  if (is_read) return routines;
  routines_close(routines);
  return NULL;
}

void routines_close(struct routines *routines) {
  if (!routines) return;
  for (size_t kind = 0; kind < ROUTINE_COUNT; kind++) {
    free(routines->of_kind[kind].text.items);
    free(routines->of_kind[kind].state_reads.items);
  }
  free(routines);
}

// Branches, calls and returns are all relative, so only the constants need to change.
encoding *routine_relocate(const struct routine *routine, struct cubin_constant state) {
  size_t bytes = routine->text.count * sizeof(encoding);
  encoding *text = memcpy(memory_zeroed(bytes), routine->text.items, bytes);
  LIST_EACH (index, routine->state_reads) {
    uint64_t offset = encoding_field(text[*index], BIT_CONSTANT_OFFSET, 16) + state.offset;
    text[*index] = encoding_with_field(text[*index], BIT_CONSTANT_OFFSET, 16, offset);
    text[*index] = encoding_with_field(text[*index], BIT_CONSTANT_BANK, 5, state.bank);
  }
  return text;
}

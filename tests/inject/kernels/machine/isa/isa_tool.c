// Shows how gputally reads machine code. The result goes to standard output, one JSON object on each line.
//
//   isa_tool decode SM FILE   each instruction of a file of bare instructions
//   isa_tool analyse FILE     each instruction of a cubin, with its live registers and the use of its load
//   isa_tool count FILE...    how many functions of the cubins decode wholly, and how long the analyses take
#include "../read_file.h"
#include "inject/kernels/machine/cubin/cubin.h"
#include "inject/kernels/machine/isa/liveness.h"
#include "inject/kernels/machine/isa/load_uses.h"
#include "inject/kernels/machine/isa/memory_access.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

void memory_exhausted(void) { abort(); }

static _Noreturn void fail(const char *subject, const char *message) {
  fprintf(stderr, "%s: %s\n", subject, message);
  exit(1);
}

static void print_registers(const char *key, struct register_set set) {
  static const struct {
    const char *prefix;
    unsigned count;
  } FILES[] = {{"R", RZ}, {"UR", URZ}, {"P", PT}, {"UP", PT}, {"B", 16}};
  printf("\"%s\": \"", key);
  for (unsigned file = 0; file < COUNT_OF(FILES); file++)
    for (unsigned number = 0; number < FILES[file].count; number++)
      if (register_set_has(&set, file, number)) printf("%s%u ", FILES[file].prefix, number);
  printf("\", ");
}

#define PRINT_NUMBER(record, field) printf("\"" #field "\": %ld, ", (long)(record).field)

static void print_predicate(const char *key, struct predicate predicate) {
  printf("\"%s\": \"%s%sP%c\", ", key, predicate.is_negated ? "!" : "", predicate.is_uniform ? "U" : "",
         "0123456T"[predicate.number]);
}

static void print_side(const struct memory_side *side) {
  static const char *const SPACES[] = {"global", "generic", "shared", "local", "constant"};
  static const char *const OPERATIONS[] = {"load", "store", "atomic"};
  printf("{");
  PRINT_NUMBER(side->address, base);
  PRINT_NUMBER(side->address, base_is_pair);
  PRINT_NUMBER(side->address, scale);
  PRINT_NUMBER(side->address, uniform);
  PRINT_NUMBER(side->address, descriptor);
  PRINT_NUMBER(side->address, offset);
  printf("\"kind\": \"%s %s\"}", SPACES[side->space], OPERATIONS[side->operation]);
}

static void print_access(const struct memory_access *access) {
  printf("\"access\": {");
  PRINT_NUMBER(*access, size);
  PRINT_NUMBER(*access, fills_with_zeros);
  PRINT_NUMBER(*access, is_compare_and_swap);
  PRINT_NUMBER(*access, matrix_count);
  PRINT_NUMBER(access->bulk, dimensions);
  PRINT_NUMBER(access->bulk, is_multicast);
  print_predicate("condition", access->condition);
  printf("\"is_opaque\": %d, \"sides\": [", access->shape == SHAPE_OPAQUE);
  for (unsigned i = 0; i < access->side_count; i++) {
    printf("%s", i ? ", " : "");
    print_side(&access->sides[i]);
  }
  printf("]}, ");
}

// Leaves the object open.
static void print_instruction(const struct architecture *architecture, const struct instruction *instruction,
                              uint64_t offset) {
  static const char *const CONTROLS[] = {"next", "branch", "indirect", "call", "outside", "return", "exit"};
  printf("{\"control\": \"%s\", ", CONTROLS[instruction->control]);
  print_predicate("guard", instruction->guard);
  print_registers("reads", instruction_reads(instruction));
  print_registers("writes", instruction_writes(instruction));
  printf("\"may_read_fewer\": %d, ", (instruction->traits & TRAIT_MAY_READ_FEWER) != 0);
  printf("\"is_conditional\": %d, ", (instruction->traits & TRAIT_CONDITIONAL) != 0);
  printf("\"has_variable_latency\": %d, ", (instruction->traits & TRAIT_VARIABLE_LATENCY) != 0);
  printf("\"takes_scoreboards\": %d, ", instruction_takes_scoreboards(instruction));
  if (instruction->traits & TRAIT_HAS_TARGET) {
    // The target is read back after a move, so that this also shows whether the move kept it.
    enum { FAR = 0x123450 };
    struct instruction moved;
    encoding bits = instruction_retarget(architecture, instruction->bits, offset + FAR, instruction->target);
    instruction_decode(architecture, bits, offset + FAR, &moved);
    PRINT_NUMBER(moved, target);
  }
  struct constant_operand constant;
  if (instruction_constant(instruction, &constant) && !constant.is_indexed)
    printf("\"constant\": [%u, %d], ", constant.bank, constant.offset);
  struct memory_access access;
  if (memory_access_of(architecture, instruction, &access)) print_access(&access);
  printf("\"name\": \"%s\"", mnemonic_name(instruction->mnemonic));
}

static const struct architecture *architecture_of(unsigned sm) {
  const struct architecture *architecture = architecture_find(sm);
  if (!architecture) fail("the architecture", "is unknown");
  return architecture;
}

static void decode(const struct architecture *architecture, struct slice text) {
  for (size_t index = 0; index < text.length / INSTRUCTION_BYTES; index++) {
    struct instruction instruction;
    instruction_decode(architecture, encoding_load(text.text, index), index * INSTRUCTION_BYTES,
                       &instruction);
    print_instruction(architecture, &instruction, index * INSTRUCTION_BYTES);
    printf("}\n");
  }
}

static void analyse(const struct cubin *cubin, const struct cubin_function *function) {
  struct code code;
  struct error error;
  if (!code_decode_function(architecture_of(cubin->architecture), function, &code, &error))
    fail(function->name, error.message);
  struct liveness *liveness = liveness_analyse(&code, function->is_kernel);
  struct load_use *uses = load_uses_find(&code, function->is_kernel);
  for (uint32_t index = 0; index < code.count; index++) {
    struct register_use use = liveness_before(liveness, index);
    print_instruction(code.architecture, &code.instructions[index], (uint64_t)index * INSTRUCTION_BYTES);
    printf(", ");
    print_registers("live", use.live);
    print_registers("busy", use.busy);
    print_registers("awaiting_without_scoreboard", use.awaiting_without_scoreboard);
    PRINT_NUMBER(use, pending_scoreboards);
    struct register_set sources = instruction_reads(&code.instructions[index]);
    printf("\"scoreboards_for_sources\": %u, ", liveness_scoreboards_for(liveness, index, &sources));
    PRINT_NUMBER(uses[index], mattering_registers);
    printf("\"is_copy\": %d, ", uses[index].copied_load != NO_LOAD);
    printf("\"function\": \"%s\", \"offset\": %u}\n", function->name, index * INSTRUCTION_BYTES);
  }
  free(uses);
  liveness_free(liveness);
  code_free(&code);
}

struct totals {
  long functions, known_functions, instructions, global_loads, mattering_loads;
  long decoding_ticks, liveness_ticks, load_ticks;
};

static void count(const struct cubin *cubin, const struct cubin_function *function, struct totals *totals) {
  struct code code;
  struct error error;
  clock_t start = clock();
  totals->functions++;
  if (!code_decode_function(architecture_of(cubin->architecture), function, &code, &error)) {
    fprintf(stderr, "%s: %s\n", function->name, error.message);
    code_free(&code);
    return;
  }
  clock_t decoded = clock();
  liveness_free(liveness_analyse(&code, function->is_kernel));
  clock_t analysed = clock();
  struct load_use *uses = load_uses_find(&code, function->is_kernel);
  totals->load_ticks += clock() - analysed;
  totals->liveness_ticks += analysed - decoded;
  totals->decoding_ticks += decoded - start;
  totals->known_functions++;
  totals->instructions += code.count;
  for (uint32_t index = 0; index < code.count; index++) {
    bool is_global_load = code.instructions[index].mnemonic == OP_LDG;
    totals->global_loads += is_global_load;
    totals->mattering_loads += is_global_load && uses[index].mattering_registers;
  }
  free(uses);
  code_free(&code);
}

static void print_totals(const struct totals *totals) {
  printf("{");
  PRINT_NUMBER(*totals, functions);
  PRINT_NUMBER(*totals, known_functions);
  PRINT_NUMBER(*totals, instructions);
  PRINT_NUMBER(*totals, global_loads);
  PRINT_NUMBER(*totals, mattering_loads);
  printf("\"seconds\": {\"decoding\": %.2f, \"liveness\": %.2f, \"loads\": %.2f}}\n",
         (double)totals->decoding_ticks / CLOCKS_PER_SEC, (double)totals->liveness_ticks / CLOCKS_PER_SEC,
         (double)totals->load_ticks / CLOCKS_PER_SEC);
}

int main(int argument_count, char **arguments) {
  if (argument_count == 4 && strcmp(arguments[1], "decode") == 0) {
    struct unit_code file = read_file(arguments[3]);
    struct slice text = {file.bytes, file.length};
    decode(architecture_of((unsigned)strtoul(arguments[2], NULL, 10)), text);
    free(file.bytes);
    return 0;
  }
  bool is_counting = argument_count > 2 && strcmp(arguments[1], "count") == 0;
  if (!is_counting && (argument_count != 3 || strcmp(arguments[1], "analyse") != 0))
    fail("usage", "see the head of isa_tool.c");
  struct totals totals = {0};
  for (int i = 2; i < argument_count; i++) {
    struct unit_code file = read_file(arguments[i]);
    struct slice image = {file.bytes, file.length};
    struct error error;
    struct cubin *cubin = cubin_open(image, &error);
    if (!cubin) fail(arguments[i], error.message);
    LIST_EACH (function, cubin->functions) {
      if (is_counting)
        count(cubin, function, &totals);
      else
        analyse(cubin, function);
    }
    cubin_close(cubin);
    free(file.bytes);
  }
  if (is_counting) print_totals(&totals);
  return 0;
}

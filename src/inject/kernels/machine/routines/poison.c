#include "inject/kernels/machine/routines/poison.h"

#include "inject/kernels/machine/cubin/lines.h"
#include "inject/kernels/machine/routines/arguments.h"
#include "inject/kernels/machine/routines/shared_layout.h"
#include "inject/kernels/machine/routines/stub_encoders.h"
#include "inject/kernels/shadow/library_code.h"
#include "inject/kernels/shadow/protocol.h"

// The limit is the dynamic size, less one step for each load that is left to look at. A step is larger than
// any shared memory.
enum { LOADS_OF_A_WARP = 32, STEP = 1 << 24 };
enum { FILL_BYTES = 16, MOST_FILLED_BY_A_THREAD = 1024 };
enum { AXES = 3, RANK_SHIFT = 24 };
enum { BIT_ATOMIC_OPERATION = 87, ATOMIC_EXCHANGE = 8 };

// Such writes are not ordered after the fill by its barrier.
static bool has_writes_from_elsewhere(const struct cubin_function *function, const struct code *code) {
  for (uint32_t i = 0; i < code->count; i++)
    if (code->instructions[i].mnemonic == OP_SYNCS) return true;
  return function->uses_clusters;
}

struct poison_plan poison_plan_make(const struct cubin_function *function, const struct code *code) {
  struct poison_plan plan = {.code = code, .limit = URZ};
  // Any other callee may overwrite the limit's register.
  if (!function->is_kernel || !function->barriers || !cubin_calls_only_what_never_returns(function))
    return plan;
  if (!code->count || !loads_stack_pointer(&code->instructions[0]) || code->blocks[0].is_joined ||
      has_writes_from_elsewhere(function, code) || !shared_layout_of(function, code).is_end_known)
    return plan;
  if (!register_set_has(&code->used, FILE_UNIFORM, URZ - 1)) plan.limit = URZ - 1;
  return plan;
}

// What is compiled from Python, as by Triton, uses shared memory in the compiler's own ways.
static bool is_users_file(struct slice path) {
  static const char python[] = ".py";
  size_t length = sizeof python - 1;
  bool is_python = path.length >= length && !memcmp(path.text + path.length - length, python, length);
  return !is_python && !is_library_header(path);
}

static bool replaces_what_it_finds(const struct checked_access *access) {
  if (access->side.operation != MEMORY_ATOMIC) return false;
  return access->access.is_compare_and_swap ||
         encoding_field(access->instruction->bits, BIT_ATOMIC_OPERATION, 4) == ATOMIC_EXCHANGE;
}

bool poison_plan_add(struct poison_plan *plan, const struct check_target *target,
                     const struct checked_access *access) {
  if (plan->limit == URZ || access->access.shape != SHAPE_PLAIN || !(access->how & HOW_USES) ||
      replaces_what_it_finds(access))
    return false;
  uint32_t offset = (uint32_t)(access->instruction - plan->code->instructions) * INSTRUCTION_BYTES;
  // Without a line, the user's code cannot be told from a library's that was inlined into it.
  if (!cubin_lines_all_pass(target->lines, target->function, offset, is_users_file)) return false;
  plan->is_needed = true;
  return true;
}

void emit_poison_test(struct emitter *emitter, const struct poison_plan *plan,
                      const struct memory_address *address, const struct scratch *scratch, unsigned allowed) {
  unsigned flag = scratch->flag;
  unsigned word = scratch->pairs[0];
  unsigned limit = word + 1;
  unsigned is_faulty = scratch->pairs[1];
  struct label done = emitter_new_label(emitter);
  emit_select(emitter, is_faulty, RZ, immediate(1), negation_of(if_set(flag)));
  emit_move(emitter, word, immediate(0));
  emit_move(emitter, limit, in_uniform(plan->limit));
  emit_compare_and(emitter, flag, limit, COMPARE_AT_LEAST | COMPARE_SIGNED, immediate(0), ALWAYS);
  emit_branch(emitter, if_set(flag), done);

  emit_add(emitter, limit, limit, immediate(STEP));
  emit_move_to_uniform(emitter, plan->limit, limit);
  emit_address(emitter, limit, address, flag);
  emit_and(emitter, limit, limit, immediate(~(uint32_t)(sizeof(uint32_t) - 1)));
  emit_compare_and(emitter, flag, is_faulty, COMPARE_EQUAL, immediate(0), if_set(allowed));
  emitter_guard_next(emitter, if_set(flag));
  emit_load_shared_word(emitter, word, limit);

  emitter_place_label(emitter, done);
  emit_and(emitter, word, word, immediate(~(uint32_t)(EVEN_POISON ^ ODD_POISON)));
  emit_compare_and(emitter, flag, is_faulty, COMPARE_UNEQUAL, immediate(0), ALWAYS);
  emit_compare_or(emitter, flag, word, COMPARE_EQUAL, immediate(EVEN_POISON), if_set(flag));
}

// As a kernel starts, all its registers and predicates are free.
enum { AT = 2, END = 3, POISON = 4, PLACE = 8, THREADS = 11, SPARE = 12, FLAG = 0, IS_LAST = 1 };

static void emit_branch_unless_first_or_last_block(struct emitter *emitter, struct label target) {
  for (unsigned axis = 0; axis < AXES; axis++) emit_read_special(emitter, PLACE + axis, SPECIAL_BLOCK + axis);
  for (unsigned axis = 0; axis < AXES; axis++) {
    emit_add(emitter, SPARE + axis, PLACE + axis, immediate(1));
    emit_compare_and(emitter, IS_LAST, SPARE + axis, COMPARE_EQUAL,
                     in_constant(DRIVER_BANK, DRIVER_GRID_SIZE + axis * sizeof(uint32_t)),
                     axis ? if_set(IS_LAST) : ALWAYS);
  }
  emit_logic(emitter, SPARE, PLACE, in_register(PLACE + 1), PLACE + 2, TABLE_A | TABLE_B | TABLE_C);
  emit_compare_or(emitter, FLAG, SPARE, COMPARE_EQUAL, immediate(0), if_set(IS_LAST));
  emit_branch(emitter, negation_of(if_set(FLAG)), target);
}

// Sets AT to the thread's number in its block, and THREADS to their count.
static void emit_thread_number(struct emitter *emitter) {
  emit_move(emitter, AT, immediate(0));
  emit_move(emitter, THREADS, immediate(1));
  for (unsigned axis = 0; axis < AXES; axis++)
    emit_read_special(emitter, PLACE + axis, SPECIAL_THREAD + axis);
  for (unsigned axis = 0; axis < AXES; axis++) {
    emit_multiply_add(emitter, AT, PLACE + axis, in_register(THREADS), AT);
    emit_multiply_add(emitter, THREADS, THREADS,
                      in_constant(DRIVER_BANK, DRIVER_BLOCK_SIZE + axis * sizeof(uint32_t)), RZ);
  }
}

// It goes on to the end of what the hardware has given, so that a lone variable has poison beside it.
static void emit_fill(struct emitter *emitter, uint32_t start) {
  emit_thread_number(emitter);
  emit_shift_left_add(emitter, AT, AT, (unsigned)__builtin_ctz(FILL_BYTES), start);
  emit_shift_left_add(emitter, SPARE, THREADS, (unsigned)__builtin_ctz(MOST_FILLED_BY_A_THREAD), start);
  emit_read_special(emitter, END, SPECIAL_SHARED_BYTES);
  if (!start) emit_add(emitter, END, END, immediate((uint32_t)-SHARED_RESERVED_BYTES));
  emit_minimum(emitter, END, END, in_register(SPARE));
  if (emitter_architecture(emitter)->has_hopper_encodings) {
    emit_read_special(emitter, SPARE, SPECIAL_RANK_IN_CLUSTER);
    emit_multiply_add(emitter, AT, SPARE, immediate(1 << RANK_SHIFT), AT);
    emit_multiply_add(emitter, END, SPARE, immediate(1 << RANK_SHIFT), END);
  }
  for (unsigned word = 0; word < FILL_BYTES / sizeof(uint32_t); word++)
    emit_move(emitter, POISON + word, immediate(word % 2 ? ODD_POISON : EVEN_POISON));

  struct label next = emitter_new_label(emitter);
  emitter_place_label(emitter, next);
  emit_compare_and(emitter, FLAG, AT, COMPARE_LESS, in_register(END), ALWAYS);
  emitter_guard_next(emitter, if_set(FLAG));
  emit_store_shared_vector(emitter, AT, POISON);
  emit_multiply_add(emitter, AT, THREADS, immediate(FILL_BYTES), AT);
  emit_branch_if_any(emitter, if_set(FLAG), FLAG, next);
  emit_block_barrier(emitter);
}

void emit_poisoning(struct emitter *emitter, const struct poison_plan *plan) {
  if (!plan->is_needed) return;
  struct label start = emitter_new_label(emitter);
  struct label done = emitter_new_label(emitter);
  emitter_place_label(emitter, start);
  emitter_divert(emitter, 0, start);
  emit_move(emitter, 0, in_constant(DRIVER_BANK, DRIVER_DYNAMIC_SHARED_BYTES));
  emit_branch_unless_first_or_last_block(emitter, done);
  emit_fill(emitter, reserved_bytes_at_start(plan->code->architecture));
  emit_add(emitter, 0, 0, immediate((uint32_t)(-LOADS_OF_A_WARP * STEP)));
  emitter_place_label(emitter, done);
  emit_move_to_uniform(emitter, plan->limit, 0);
  emit_scheduled(emitter, plan->code->instructions[0].bits);
  emit_branch(emitter, ALWAYS, emitter_label_at(emitter, INSTRUCTION_BYTES));
}

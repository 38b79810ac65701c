#include "inject/kernels/machine/routines/callers.h"

#include "inject/kernels/machine/cubin/lines.h"
#include "inject/kernels/machine/routines/calls.h"
#include "inject/kernels/machine/routines/stub_encoders.h"
#include "inject/kernels/shadow/protocol.h"

enum { TRAIL_LEVEL = URZ - 1, TRAIL_FIRST_TRACE = URZ - 2 };
// A stack pointer has 24 bits. A trail has this mark above them, since a kernel starts with whatever the last
// one left in the register.
enum { TRAIL_MARK = 0x6B000000 };
enum { RETURN_PAIR = 20, FLAG = 0, SAVED_FLAG = -4 };

// Only sm_90 can put another place's absolute address in a register with one instruction.
static bool can_keep_trail(const struct check_target *target, const struct code *code) {
  return target->architecture->has_hopper_encodings && cubin_lines_exist(target->lines) &&
         !register_set_has(&code->used, FILE_UNIFORM, TRAIL_LEVEL) &&
         !register_set_has(&code->used, FILE_UNIFORM, TRAIL_FIRST_TRACE);
}

bool callers_are_traced(const struct check_target *target, const struct code *code) {
  return !target->function->is_kernel && can_keep_trail(target, code);
}

static const struct cubin_relocation *relocation_at(const struct cubin_function *function, uint32_t index) {
  LIST_EACH (relocation, function->relocations)
    if (relocation->offset == index * INSTRUCTION_BYTES) return relocation;
  return NULL;
}

// Whether the usual pair has been given the address of the instruction after the call.
static bool returns_through_usual_pair(const struct cubin_function *function, const struct code *code,
                                       uint32_t call) {
  uint32_t return_offset = (call + 1) * INSTRUCTION_BYTES;
  for (uint32_t index = call; index-- > code->blocks[code->block_of[call]].first;) {
    const struct instruction *instruction = &code->instructions[index];
    struct register_set written = instruction_writes(instruction);
    if (!register_set_has(&written, FILE_GENERAL, RETURN_PAIR)) continue;
    if (instruction->mnemonic == OP_LEPC) return instruction->target == return_offset;
    const struct cubin_relocation *relocation = relocation_at(function, index);
    return relocation && relocation->function == function && relocation->function_offset == return_offset;
  }
  return false;
}

// The compiler makes that call a relative one, though it returns as any other does.
static bool calls_itself(const struct instruction *call) {
  return call->control == CONTROL_CALL && call->target == 0;
}

static bool is_followed(const struct cubin_function *function, const struct code *code, uint32_t index) {
  const struct instruction *call = &code->instructions[index];
  bool is_absolute = call->control == CONTROL_OUTSIDE_CALL && !(call->traits & TRAIT_POSITION_DEPENDENT);
  if (!(is_absolute || calls_itself(call)) || !predicate_is_always_true(call->guard) ||
      call->traits & (TRAIT_SYSTEM_CALL | TRAIT_CONDITIONAL))
    return false;
  const struct cubin_relocation *callee = relocation_at(function, index);
  struct register_set read = instruction_reads(call);
  return (!callee || callee->function) && !register_set_has(&read, FILE_GENERAL, RETURN_PAIR) &&
         returns_through_usual_pair(function, code, index);
}

call_list callers_find(const struct check_target *target, const struct code *code) {
  call_list calls = {0};
  bool has_calls = target->function->callees.count || target->function->may_recurse;
  if (!has_calls || !can_keep_trail(target, code)) return calls;
  for (uint32_t index = 0; index + 1 < code->count; index++)
    if (is_followed(target->function, code, index)) *LIST_ADD(calls) = index;
  return calls;
}

// A function that has no frame shares its caller's stack pointer. A kernel has no callers, so its trail ends.
static void emit_own_level(const struct check_target *target, unsigned result) {
  if (target->function->is_kernel)
    emit_move(target->emitter, result, immediate(0));
  else
    emit_add(target->emitter, result, STACK_POINTER,
             immediate(TRAIL_MARK + (target->function->frame_bytes != 0)));
}

// The lines of a function that is called from one place only have that call among them already.
static bool needs_note(const struct check_target *target, uint32_t index) {
  const struct cubin_relocation *callee = relocation_at(target->function, index);
  return !callee || !cubin_counts_as_inlined(target->lines, callee->function);
}

static void emit_note(const struct check_target *target, uint32_t site) {
  struct emitter *emitter = target->emitter;
  emit_store_stack(emitter, SAVED_FLAG, RETURN_PAIR + 1, sizeof(uint32_t));
  emit_move(emitter, RETURN_PAIR, in_uniform(TRAIL_FIRST_TRACE));
  struct routine_check check = {
      .site = site, .address = RETURN_PAIR, .scratch = RETURN_PAIR, .predicate = FLAG};
  routine_calls_note_caller(target->calls, &check);
  emit_load_stack(emitter, RETURN_PAIR + 1, sizeof(uint32_t), SAVED_FLAG);
}

// After the call, the pair that held its return address is free.
static void emit_call_and_test(const struct check_target *target, const struct code *code, uint32_t index,
                               uint32_t site, instruction_copies *copies) {
  struct emitter *emitter = target->emitter;
  encoding call = code->instructions[index].bits;
  struct label start = emitter_new_label(emitter);
  struct label returned = emitter_new_label(emitter);
  struct label done = emitter_new_label(emitter);
  emitter_place_label(emitter, start);
  emitter_divert(emitter, index, start);
  emitter_wait_for(emitter, schedule_of(call).wait_mask);
  emit_absolute_address(emitter, RETURN_PAIR, returned);
  if (calls_itself(&code->instructions[index]))
    emit_encoded_to(emitter, call, emitter_label_at(emitter, 0));
  else
    emit_scheduled(emitter, call);
  *LIST_ADD(*copies) =
      (struct instruction_copy){index * INSTRUCTION_BYTES, emitter_offset(emitter) - INSTRUCTION_BYTES};
  emitter_place_label(emitter, returned);

  emitter_wait_for(emitter, ALL_SCOREBOARDS);
  emit_save_predicates(emitter, RETURN_PAIR + 1, 1 << FLAG);
  emit_move(emitter, RETURN_PAIR, in_uniform(TRAIL_LEVEL));
  emit_add(emitter, RETURN_PAIR, RETURN_PAIR, immediate((uint32_t)-TRAIL_MARK));
  emit_compare_and(emitter, FLAG, RETURN_PAIR, COMPARE_AT_MOST, in_register(STACK_POINTER), ALWAYS);
  emit_branch_if_none(emitter, if_set(FLAG), FLAG, done);
  if (needs_note(target, index)) emit_note(target, site);
  emit_own_level(target, RETURN_PAIR);
  emit_move_to_uniform(emitter, TRAIL_LEVEL, RETURN_PAIR);
  emitter_place_label(emitter, done);
  emit_restore_predicates(emitter, RETURN_PAIR + 1, 1 << FLAG);
  emit_branch(emitter, ALWAYS, emitter_label_at(emitter, (index + 1) * INSTRUCTION_BYTES));
}

void callers_emit(const struct check_target *target, const struct code *code, const call_list *calls,
                  uint32_t first_site, instruction_copies *copies) {
  for (uint32_t i = 0; i < calls->count; i++)
    emit_call_and_test(target, code, calls->items[i], first_site + i, copies);
}

// Until the host has filled in the state there is no counter, and the result is 0.
static void emit_count_of_traces(const struct check_target *target, unsigned result, unsigned pair,
                                 unsigned predicate) {
  struct emitter *emitter = target->emitter;
  struct value low = state_word(target, STATE_WORK);
  struct value high = state_word(target, STATE_WORK + sizeof(uint32_t));
  emit_move(emitter, pair, immediate(WORK_TRACE_COUNT));
  emit_add_setting_carry(emitter, pair, predicate, pair, low);
  emit_add_with_carry(emitter, pair + 1, RZ, high, predicate);
  emit_compare_and(emitter, predicate, RZ, COMPARE_UNEQUAL, low, ALWAYS);
  emit_compare_or(emitter, predicate, RZ, COMPARE_UNEQUAL, high, if_set(predicate));
  emit_move(emitter, result, immediate(0));
  emitter_guard_next(emitter, if_set(predicate));
  emit_load_global(emitter, result, sizeof(uint32_t), pair, 0, FRESH);
}

void emit_before_faults(const struct check_target *target, int32_t saved_count, unsigned first,
                        unsigned predicate) {
  emit_count_of_traces(target, first + 2, first, predicate);
  emit_store_stack(target->emitter, saved_count, first + 2, sizeof(uint32_t));
}

// Another thread may have logged the new faults, which the routine finds out.
void emit_after_faults(const struct check_target *target, int32_t saved_count, unsigned first,
                       unsigned predicate) {
  struct emitter *emitter = target->emitter;
  unsigned level = first;
  unsigned before = first + 2;
  unsigned after = first + 3;
  struct label done = emitter_new_label(emitter);
  emit_count_of_traces(target, after, first, predicate);
  emit_load_stack(emitter, before, sizeof(uint32_t), saved_count);
  emit_compare_and(emitter, predicate, before, COMPARE_UNEQUAL, in_register(after), ALWAYS);
  emit_branch_if_none(emitter, if_set(predicate), predicate, done);
  // An earlier fault of this same call has the same callers, so its trace stays on the trail.
  emit_own_level(target, level);
  emit_compare_and(emitter, predicate, level, COMPARE_UNEQUAL, in_uniform(TRAIL_LEVEL), ALWAYS);
  emit_select(emitter, before, before, in_uniform(TRAIL_FIRST_TRACE), if_set(predicate));
  emit_move_to_uniform(emitter, TRAIL_FIRST_TRACE, before);
  emit_move_to_uniform(emitter, TRAIL_LEVEL, level);
  emitter_place_label(emitter, done);
}

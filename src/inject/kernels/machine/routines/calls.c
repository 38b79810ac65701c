// A call takes three steps. The site stores its arguments, and calls an adapter, of which there is one for
// each choice of scratch pair and predicate. That calls the routine's stub, which saves the rest and runs the
// routine for each lane in turn.
#include "inject/kernels/machine/routines/calls.h"

#include "base/invariant.h"
#include "inject/kernels/machine/routines/arguments.h"
#include "inject/kernels/machine/routines/callers.h"
#include "inject/kernels/machine/routines/routine.h"
#include "inject/kernels/machine/routines/stub_encoders.h"

#include <stdlib.h>

enum { WORD = 4, PAIR = 8 };
enum { ALL_PREDICATES = 0x7F, LAST_BARRIER = 15, MEMO_COUNT = 8 };

// Where things are saved, as offsets from the program's stack pointer. Below them come the routine's uniform
// registers, its frame and its arguments.
enum {
  SAVED_SITE_RETURN = -PATCHER_STACK_BYTES - PAIR,
  SAVED_ADAPTER_RETURN = SAVED_SITE_RETURN - PAIR,
  SAVED_REGISTERS = SAVED_ADAPTER_RETURN - ROUTINE_NAMED_REGISTERS * WORD,
  SAVED_PREDICATES = SAVED_REGISTERS + STACK_POINTER * WORD, // the stack pointer itself needs no place
  SAVED_TRACE_COUNT = SAVED_REGISTERS - PAIR,
  SAVED_BARRIER = SAVED_TRACE_COUNT - WORD,
  SAVED_UNIFORM_PREDICATES = SAVED_BARRIER - WORD,
};

// The stub's registers. The adapter saves the first pair, in which it gives the stub its return address.
enum { LINK_PAIR = 2, WORK_PAIR = 4, STUB_PREDICATE = 0, ELECTED = 1 };

struct adapter {
  struct label label;
  enum routine_kind kind;
  unsigned pair, predicate;
};

struct routine_calls {
  const struct routines *routines;
  const struct code *code;
  const struct check_target *target;
  struct emitter *emitter;
  struct shared_layout shared;
  struct poison_plan poison;
  uint32_t most_threads;
  struct shared_offsets *offsets; // NULL until they are first asked for
  bool saves_barrier;             // it may be in use
  LIST(struct adapter) adapters;
};

static int32_t saved_bytes(const struct routine *routine) {
  int32_t uniforms = __builtin_popcountll(register_set_uniforms(&routine->written));
  return -SAVED_UNIFORM_PREDICATES + (uniforms * WORD + PAIR - 1) / PAIR * PAIR;
}

static int32_t argument_offset(const struct routine_calls *calls, enum routine_kind kind, int32_t argument) {
  const struct routine *routine = &calls->routines->of_kind[kind];
  return -saved_bytes(routine) - (int32_t)routine->frame_bytes - ACCESS_ARGUMENT_BYTES + argument;
}

// The memos lie below all that the routines for copies and accesses need.
static int32_t end_of_memos(const struct routine_calls *calls) {
  int32_t of_copy = argument_offset(calls, ROUTINE_COPY, -COPY_ARGUMENT_BYTES);
  int32_t of_access = argument_offset(calls, ROUTINE_ACCESS, 0);
  return of_copy < of_access ? of_copy : of_access;
}

// wgmma works on its registers in the background, so they can be neither saved nor restored.
static bool has_wgmma_in_routines_registers(const struct code *code) {
  for (uint32_t i = 0; i < code->count; i++) {
    const struct instruction *instruction = &code->instructions[i];
    if (!(instruction->traits & TRAIT_WARPGROUP_MMA)) continue;
    for (size_t n = 0; n < instruction->operand_count; n++) {
      const struct operand *operand = &instruction->operands[n];
      if (operand->file == FILE_GENERAL && operand->first < ROUTINE_NAMED_REGISTERS) return true;
    }
  }
  return false;
}

static uint32_t most_threads_of(const struct cubin_function *function) {
  enum { MOST_THREADS = 1024 };
  uint32_t stated = function->required_threads ? function->required_threads : function->max_threads;
  return stated && stated < MOST_THREADS ? stated : MOST_THREADS;
}

struct routine_calls *routine_calls_begin(const struct routines *routines, const struct check_target *target,
                                          const struct code *code, struct error *error) {
  if (has_wgmma_in_routines_registers(code)) {
    error_set(error, "its wgmma uses registers below R%d", ROUTINE_NAMED_REGISTERS);
    return NULL;
  }
  struct routine_calls *calls = NEW(struct routine_calls);
  calls->routines = routines;
  calls->code = code;
  calls->emitter = target->emitter;
  calls->target = target;
  calls->shared = shared_layout_of(target->function, code);
  calls->most_threads = most_threads_of(target->function);
  calls->poison = poison_plan_make(target->function, code);
  // The compiler hands barriers out from the first on. Those of a function's callers are not known.
  calls->saves_barrier =
      !target->function->is_kernel || register_set_has(&code->used, FILE_BARRIER, LAST_BARRIER);
  return calls;
}

const struct shared_layout *routine_calls_shared_layout(const struct routine_calls *calls) {
  return &calls->shared;
}

struct poison_plan *routine_calls_poison_plan(struct routine_calls *calls) {
  return &calls->poison;
}

struct shared_offsets routine_calls_shared_offsets(struct routine_calls *calls,
                                                   const struct instruction *access) {
  if (!calls->offsets) calls->offsets = shared_offsets_find(calls->code, calls->most_threads);
  return calls->offsets[access - calls->code->instructions];
}

static struct label adapter_for(struct routine_calls *calls, enum routine_kind kind,
                                const struct routine_check *check) {
  LIST_EACH (adapter, calls->adapters)
    if (adapter->kind == kind && adapter->pair == check->scratch && adapter->predicate == check->predicate)
      return adapter->label;
  struct adapter *adapter = LIST_ADD(calls->adapters);
  *adapter = (struct adapter){emitter_new_label(calls->emitter), kind, check->scratch, check->predicate};
  return adapter->label;
}

static void emit_site(struct routine_calls *calls, enum routine_kind kind,
                      const struct routine_check *check) {
  struct emitter *emitter = calls->emitter;
  ASSERT(calls->routines->of_kind[kind].text.count && check->site >> SITE_BITS == 0);
  emit_store_stack(emitter, argument_offset(calls, kind, ARGUMENT_ADDRESS), check->address, PAIR);
  emit_move_site(emitter, check->scratch, check->site | check->bytes << SITE_BITS);
  emit_move(emitter, check->scratch + 1, immediate(check->how));
  emit_store_stack(emitter, argument_offset(calls, kind, ARGUMENT_SITE), check->scratch, PAIR);
  emit_call(emitter, adapter_for(calls, kind, check), check->scratch);
}

void routine_calls_check(struct routine_calls *calls, const struct routine_check *check) {
  emit_site(calls, ROUTINE_ACCESS, check);
}

bool routine_calls_can_check_copies(const struct routine_calls *calls) {
  return calls->routines->of_kind[ROUTINE_COPY].text.count != 0;
}

// Loads that are near each other get different places.
int32_t routine_calls_memo(const struct routine_calls *calls, const struct instruction *load) {
  int32_t earlier_loads = 0;
  for (const struct instruction *each = calls->code->instructions; each < load; each++)
    earlier_loads += each->mnemonic == OP_UTMALDG;
  return end_of_memos(calls) - (earlier_loads % MEMO_COUNT + 1) * MEMO_BYTES;
}

void routine_calls_pass(struct routine_calls *calls, int32_t argument, unsigned source) {
  emit_store_stack(calls->emitter, argument_offset(calls, ROUTINE_COPY, argument), source, WORD);
}

void routine_calls_check_copy(struct routine_calls *calls, const struct routine_check *check) {
  emit_site(calls, ROUTINE_COPY, check);
}

void routine_calls_note_caller(struct routine_calls *calls, const struct routine_check *check) {
  emit_site(calls, ROUTINE_CALLER, check);
}

static void emit_adapter(const struct routine_calls *calls, const struct adapter *adapter,
                         struct label stub) {
  struct emitter *emitter = calls->emitter;
  emitter_place_label(emitter, adapter->label);
  emit_drain(emitter);
  emit_store_stack(emitter, SAVED_SITE_RETURN, adapter->pair, PAIR);
  emit_select(emitter, adapter->pair, RZ, immediate(1), negation_of(if_set(adapter->predicate)));
  emit_move(emitter, adapter->pair + 1, immediate(0)); // ARGUMENT_DROPS
  emit_store_stack(emitter, argument_offset(calls, adapter->kind, ARGUMENT_IS_WANTED), adapter->pair, PAIR);

  emit_store_stack(emitter, SAVED_REGISTERS + LINK_PAIR * WORD, LINK_PAIR, PAIR);
  emit_call(emitter, stub, LINK_PAIR);
  emit_load_stack(emitter, LINK_PAIR, PAIR, SAVED_REGISTERS + LINK_PAIR * WORD);

  emit_load_stack(emitter, adapter->pair, WORD, argument_offset(calls, adapter->kind, ARGUMENT_DROPS));
  emit_compare_and(emitter, adapter->predicate, adapter->pair, COMPARE_UNEQUAL, immediate(0), ALWAYS);
  emit_load_stack(emitter, adapter->pair, PAIR, SAVED_SITE_RETURN);
  emit_return(emitter, adapter->pair);
}

static void emit_save_lanes_state(const struct routine_calls *calls) {
  struct emitter *emitter = calls->emitter;
  emit_store_stack(emitter, SAVED_ADAPTER_RETURN, LINK_PAIR, PAIR);
  emit_store_stack(emitter, SAVED_REGISTERS, 0, WORD);
  for (unsigned pair = WORK_PAIR; pair < ROUTINE_NAMED_REGISTERS; pair += 2)
    emit_store_stack(emitter, SAVED_REGISTERS + (int32_t)pair * WORD, pair, PAIR);
  emit_save_predicates(emitter, 0, ALL_PREDICATES);
  emit_store_stack(emitter, SAVED_PREDICATES, 0, WORD);
  if (!calls->saves_barrier) return;
  emit_save_barrier(emitter, WORK_PAIR, LAST_BARRIER);
  emit_store_stack(emitter, SAVED_BARRIER, WORK_PAIR, WORD);
}

static void emit_restore_lanes_state(const struct routine_calls *calls) {
  struct emitter *emitter = calls->emitter;
  if (calls->saves_barrier) {
    emit_load_stack(emitter, WORK_PAIR, WORD, SAVED_BARRIER);
    emit_restore_barrier(emitter, LAST_BARRIER, WORK_PAIR);
  }
  emit_load_stack(emitter, 0, WORD, SAVED_PREDICATES);
  emit_restore_predicates(emitter, 0, ALL_PREDICATES);
  emit_load_stack(emitter, 0, WORD, SAVED_REGISTERS);
  for (unsigned pair = WORK_PAIR; pair < ROUTINE_NAMED_REGISTERS; pair += 2)
    emit_load_stack(emitter, pair, PAIR, SAVED_REGISTERS + (int32_t)pair * WORD);
  emit_load_stack(emitter, LINK_PAIR, PAIR, SAVED_ADAPTER_RETURN);
}

static void emit_functions_arguments(const struct routine_calls *calls, enum routine_kind kind) {
  struct emitter *emitter = calls->emitter;
  const struct shared_layout *shared = &calls->shared;
  emit_move(emitter, WORK_PAIR, immediate(shared->start));
  emit_move(emitter, WORK_PAIR + 1,
            immediate(shared->is_end_known ? shared->static_end : STATIC_SHARED_UNKNOWN));
  emit_store_stack(emitter, argument_offset(calls, kind, ARGUMENT_SHARED_START), WORK_PAIR, PAIR);
  emit_move(emitter, LINK_PAIR, in_register(STACK_POINTER));
  emit_move(emitter, LINK_PAIR + 1, in_constant(DRIVER_BANK, DRIVER_STACK_TOP));
  emit_store_stack(emitter, argument_offset(calls, kind, ARGUMENT_STACK_POINTER), LINK_PAIR, PAIR);
}

// The Nth uniform register that is saved goes through a general register of its own, so that they overlap.
static unsigned carrier_of(unsigned count) {
  return LINK_PAIR + count % (ROUTINE_NAMED_REGISTERS - LINK_PAIR);
}

static int32_t saved_uniform(unsigned count) {
  return SAVED_UNIFORM_PREDICATES - (int32_t)(count + 1) * WORD;
}

static void emit_save_warps_state(struct emitter *emitter, const struct routine *routine) {
  unsigned count = 0;
  for (unsigned uniform = 0; uniform < URZ; uniform++) {
    if (!register_set_has(&routine->written, FILE_UNIFORM, uniform)) continue;
    emit_move(emitter, carrier_of(count), in_uniform(uniform));
    emit_store_stack(emitter, saved_uniform(count), carrier_of(count), WORD);
    count++;
  }
  uint8_t predicates = register_set_uniform_predicates(&routine->written);
  if (!predicates) return;
  for (unsigned number = 0; number < PT; number++)
    if (predicates >> number & 1)
      emit_set_predicate(emitter, number, (struct predicate){.number = (uint8_t)number, .is_uniform = true});
  emit_save_predicates(emitter, 0, predicates);
  emit_store_stack(emitter, SAVED_UNIFORM_PREDICATES, 0, WORD);
}

static void emit_restore_warps_state(struct emitter *emitter, const struct routine *routine) {
  unsigned count = 0;
  for (unsigned uniform = 0; uniform < URZ; uniform++) {
    if (!register_set_has(&routine->written, FILE_UNIFORM, uniform)) continue;
    emit_load_stack(emitter, carrier_of(count), WORD, saved_uniform(count));
    emit_move_to_uniform(emitter, uniform, carrier_of(count));
    count++;
  }
  uint8_t predicates = register_set_uniform_predicates(&routine->written);
  if (!predicates) return;
  emit_load_stack(emitter, 0, WORD, SAVED_UNIFORM_PREDICATES);
  emit_restore_predicates(emitter, 0, predicates);
  for (unsigned number = 0; number < PT; number++)
    if (predicates >> number & 1) emit_move_to_uniform_predicate(emitter, number, number);
}

// Uniform registers belong to the whole warp. They hold the routine's values only within this stretch, in
// which the one lane never gives way to another.
static void emit_run_for_one_lane(const struct routine_calls *calls, enum routine_kind kind) {
  struct emitter *emitter = calls->emitter;
  const struct routine *routine = &calls->routines->of_kind[kind];
  emit_store_stack(emitter, argument_offset(calls, kind, ARGUMENT_IS_WANTED), RZ, WORD);
  emit_save_warps_state(emitter, routine);
  emit_add(emitter, STACK_POINTER, STACK_POINTER, immediate((uint32_t)-saved_bytes(routine)));
  emit_drain(emitter);
  encoding *text = routine_relocate(routine, calls->target->state);
  emit_scheduled_text(emitter, (struct slice){(const char *)text, routine->text.count * sizeof *text});
  free(text);
  emit_drain(emitter);
  emit_add(emitter, STACK_POINTER, STACK_POINTER,
           immediate((uint32_t)saved_bytes(routine) + routine->frame_bytes));
  emit_restore_warps_state(emitter, routine);
}

static void emit_stub(const struct routine_calls *calls, enum routine_kind kind, struct label stub) {
  struct emitter *emitter = calls->emitter;
  struct label next_lane = emitter_new_label(emitter);
  struct label lane_is_done = emitter_new_label(emitter);
  struct label rejoined = emitter_new_label(emitter);
  struct label all_are_done = emitter_new_label(emitter);
  emitter_place_label(emitter, stub);
  emit_save_lanes_state(calls);
  emit_functions_arguments(calls, kind);
  bool leaves_trail = kind != ROUTINE_CALLER && callers_are_traced(calls->target, calls->code);
  if (leaves_trail) emit_before_faults(calls->target, SAVED_TRACE_COUNT, WORK_PAIR, STUB_PREDICATE);

  emitter_place_label(emitter, next_lane);
  emit_load_stack(emitter, WORK_PAIR, WORD, argument_offset(calls, kind, ARGUMENT_IS_WANTED));
  emit_compare_and(emitter, STUB_PREDICATE, WORK_PAIR, COMPARE_UNEQUAL, immediate(0), ALWAYS);
  emit_elect(emitter, ELECTED, if_set(STUB_PREDICATE), WORK_PAIR);
  emit_branch_if_none(emitter, if_set(STUB_PREDICATE), STUB_PREDICATE, all_are_done);
  emit_prepare_rejoin(emitter, LAST_BARRIER, rejoined);
  emit_branch(emitter, negation_of(if_set(ELECTED)), lane_is_done);
  emit_run_for_one_lane(calls, kind);
  emitter_place_label(emitter, lane_is_done);
  emit_rejoin(emitter, LAST_BARRIER);
  emitter_place_label(emitter, rejoined);
  emit_branch(emitter, ALWAYS, next_lane);

  emitter_place_label(emitter, all_are_done);
  if (leaves_trail) emit_after_faults(calls->target, SAVED_TRACE_COUNT, WORK_PAIR, STUB_PREDICATE);
  emit_restore_lanes_state(calls);
  emit_return(emitter, LINK_PAIR);
}

// Gives the bytes of stack that the routine's calls need, or 0 if there are none.
static uint32_t emit_routine(const struct routine_calls *calls, enum routine_kind kind) {
  bool is_called = false;
  LIST_EACH (adapter, calls->adapters) is_called |= adapter->kind == kind;
  if (!is_called) return 0;
  struct label stub = emitter_new_label(calls->emitter);
  LIST_EACH (adapter, calls->adapters)
    if (adapter->kind == kind) emit_adapter(calls, adapter, stub);
  emit_stub(calls, kind, stub);
  if (kind == ROUTINE_COPY) return (uint32_t)(-end_of_memos(calls) + MEMO_COUNT * MEMO_BYTES);
  return (uint32_t)-argument_offset(calls, kind, 0);
}

uint32_t routine_calls_end(struct routine_calls *calls) {
  emit_poisoning(calls->emitter, &calls->poison);
  uint32_t stack_bytes = 0;
  for (enum routine_kind kind = 0; kind < ROUTINE_COUNT; kind++) {
    uint32_t needed = emit_routine(calls, kind);
    if (needed > stack_bytes) stack_bytes = needed;
  }
  free(calls->adapters.items);
  free(calls->offsets);
  free(calls);
  return stack_bytes;
}

// Puts a call of the routine before nearly every instruction of a cubin, to show that calls disturb nothing.
// Some lanes have an access to the null page judged, and the kernel traps unless just those are told to drop
// it.
//
//   call_everywhere CUBIN ROUTINES   the result goes to standard output
#include "../read_file.h"
#include "inject/kernels/machine/routines/calls.h"
#include "inject/kernels/machine/routines/stub_encoders.h"
#include "inject/kernels/shadow/protocol.h"

#include <stdio.h>
#include <stdlib.h>

enum { SITE_COUNT = 64, FLAG = 3, SPARE_REGISTERS = 6, UNNAMED_REGISTERS = 2 };

void memory_exhausted(void) { abort(); }

// The calls are to be tried with their scratch both among the registers that they save, and above those.
static void emit_trial(const struct check_target *target, uint32_t index, unsigned spare) {
  struct emitter *emitter = target->emitter;
  unsigned saved_flag = spare + 2;
  unsigned choice = spare + 3;
  unsigned pair = index % 2 ? spare : 2 + index % 8;
  emit_drain(emitter);
  emit_store_stack(emitter, -8, pair, 8);
  emit_save_predicates(emitter, saved_flag, 1 << FLAG);
  emit_read_special(emitter, choice, SPECIAL_LANE);
  emit_add(emitter, choice, choice, immediate(index));
  emit_and(emitter, choice, choice, immediate(index % 7 ? 0xD : 0));
  emit_compare_and(emitter, FLAG, choice, COMPARE_EQUAL, immediate(0), ALWAYS);
  emit_move(emitter, pair, immediate(16));
  emit_move(emitter, pair + 1, immediate(0));
  routine_calls_check(target->calls, &(struct routine_check){index % SITE_COUNT, 3, 4, pair, pair, FLAG});

  emit_select(emitter, pair, RZ, immediate(1), if_set(FLAG));
  emit_minimum(emitter, choice, choice, immediate(1));
  emit_compare_and(emitter, FLAG, choice, COMPARE_UNEQUAL, in_register(pair), ALWAYS);
  emit_move(emitter, pair + 1, immediate(0));
  emitter_guard_next(emitter, if_set(FLAG));
  emit_store_global(emitter, pair, 0, RZ, 1);
  emit_restore_predicates(emitter, saved_flag, 1 << FLAG);
  emit_load_stack(emitter, pair, 8, -8);
}

// As the patcher does, so that a wait for all scoreboards leaves nothing in flight.
static encoding with_scoreboard(const struct instruction *instruction) {
  struct schedule schedule = schedule_of(instruction->bits);
  struct register_set written = instruction_writes(instruction);
  bool has_results = register_sets_overlap(&written, &written);
  if (!instruction_takes_scoreboards(instruction) || instruction->mnemonic == OP_BMOV ||
      schedule.write_scoreboard != NO_SCOREBOARD ||
      (!has_results && schedule.read_scoreboard != NO_SCOREBOARD))
    return instruction->bits;
  return encoding_with_field(instruction->bits, has_results ? BIT_WRITE_SCOREBOARD : BIT_READ_SCOREBOARD, 3,
                             4);
}

static void add_trials(struct cubin_rewrite *rewrite, const struct check_target *target,
                       const struct code *code, unsigned spare) {
  struct emitter *emitter = target->emitter;
  bool is_in_collective = false;
  for (uint32_t i = 0; i < code->count; i++)
    emitter_replace(emitter, i, with_scoreboard(&code->instructions[i]));
  for (uint32_t i = 1; i + 1 < code->count; i++) {
    const struct instruction *instruction = &code->instructions[i];
    if (instruction->mnemonic == OP_WARPSYNC && (instruction->traits & TRAIT_HAS_TARGET))
      is_in_collective = true;
    if (instruction->mnemonic == OP_ENDCOLLECTIVE) is_in_collective = false;
    if (is_in_collective || instruction->control != CONTROL_NEXT || instruction->mnemonic == OP_NOP ||
        (instruction->traits & (TRAIT_HAS_TARGET | TRAIT_POSITION_DEPENDENT | TRAIT_SYNCHRONISES)))
      continue;
    struct label trial = emitter_new_label(emitter);
    emitter_divert(emitter, i, trial);
    emitter_place_label(emitter, trial);
    emit_trial(target, i, spare);
    emit_drain(emitter);
    cubin_move_instruction(rewrite, target->function, i * INSTRUCTION_BYTES, emitter_offset(emitter));
    emit_scheduled(emitter, with_scoreboard(instruction));
    emit_branch(emitter, ALWAYS, emitter_label_at(emitter, (i + 1) * INSTRUCTION_BYTES));
  }
}

static bool patch(struct cubin_rewrite *rewrite, struct check_target *target, const struct routines *routines,
                  const struct code *code, struct error *error) {
  target->calls = routine_calls_begin(routines, target, code, error);
  if (!target->calls) return false;
  unsigned spare = (target->function->registers_with_callers + 1) / 2 * 2;
  if (spare < ROUTINE_REGISTERS) spare = ROUTINE_REGISTERS;
  add_trials(rewrite, target, code, spare);
  cubin_reserve_stack(rewrite, target->function, routine_calls_end(target->calls));
  cubin_raise_registers(rewrite, target->function, spare + SPARE_REGISTERS + UNNAMED_REGISTERS);
  struct slice text = emitter_finish(target->emitter, error);
  if (text.length) cubin_replace_text(rewrite, target->function, text);
  return text.length != 0;
}

static bool patch_all(struct cubin_rewrite *rewrite, struct check_target target,
                      const struct routines *routines, struct error *error) {
  static const uint64_t idle_state[STATE_WORDS];
  struct slice state = {(const char *)idle_state, sizeof idle_state};
  bool is_patched = cubin_add_constant(rewrite, "state", state, &target.state, error);
  LIST_EACH (function, target.cubin->functions) {
    if (!is_patched) break;
    struct code_source source = {
        .architecture = target.architecture, .text = function->text.text, .size = function->text.length};
    struct code code;
    target.function = function;
    target.emitter = emitter_begin(target.architecture, function->text);
    is_patched = code_decode(&source, &code, error) && patch(rewrite, &target, routines, &code, error);
    code_free(&code);
    emitter_free(target.emitter);
  }
  return is_patched;
}

static bool print_patched(const struct cubin *cubin, struct slice routines_image, struct error *error) {
  struct check_target target = {.cubin = cubin, .architecture = architecture_find(cubin->architecture)};
  struct routines *routines = routines_open(routines_image, target.architecture, error);
  if (!routines) return false;
  struct cubin_rewrite *rewrite = cubin_rewrite_begin(cubin);
  bool is_patched = patch_all(rewrite, target, routines, error);
  if (is_patched) {
    struct unit_code image = cubin_rewrite_finish(rewrite, NULL);
    fwrite(image.bytes, 1, image.length, stdout);
    free(image.bytes);
  }
  cubin_rewrite_free(rewrite);
  routines_close(routines);
  return is_patched;
}

int main(int count, char **arguments) {
  if (count != 3) return 2;
  struct error error = {0};
  struct unit_code file = read_file(arguments[1]);
  struct unit_code routines = read_file(arguments[2]);
  struct cubin *cubin = cubin_open((struct slice){file.bytes, file.length}, &error);
  bool is_patched = cubin && print_patched(cubin, (struct slice){routines.bytes, routines.length}, &error);
  if (!is_patched) fprintf(stderr, "%s\n", error.message);
  cubin_close(cubin);
  free(file.bytes);
  free(routines.bytes);
  return is_patched ? 0 : 1;
}

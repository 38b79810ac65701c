#include "inject/kernels/machine/patch/sites.h"

#include "inject/kernels/machine/isa/load_uses.h"
#include "inject/kernels/machine/patch/flag_uses.h"
#include "inject/kernels/machine/patch/global_checks.h"
#include "inject/kernels/machine/patch/narrow_atomics.h"
#include "inject/kernels/machine/patch/unwritten_copies.h"
#include "inject/kernels/machine/routines/checkers.h"
#include "inject/kernels/shadow/protocol.h"

#include <stdlib.h>

struct finder {
  const struct check_target *target;
  const struct code *code;
  uint16_t *notes;
  struct load_use *load_uses;
  bool swaps_words;
  site_list sites;
  struct code_gaps *gaps;
};

void code_gaps_add(struct code_gaps *sum, struct code_gaps more) {
  if (more.writes_unseen || !sum->instruction) sum->instruction = more.instruction;
  sum->writes_unseen |= more.writes_unseen;
  sum->flag_uses |= more.flag_uses;
}

uint16_t *instruction_notes(const struct cubin_function *function) {
  uint16_t *notes = memory_zeroed((function->text.length / INSTRUCTION_BYTES + 1) * sizeof *notes);
  LIST_EACH (mark, function->marks) notes[mark->offset / INSTRUCTION_BYTES] |= note_of_mark(mark->kind);
  LIST_EACH (relocation, function->relocations)
    notes[relocation->offset / INSTRUCTION_BYTES] |= NOTE_RELOCATED;
  return notes;
}

static bool may_be_global(const struct memory_side *side) {
  return side->space == MEMORY_GLOBAL || side->space == MEMORY_GENERIC;
}

// Constants, textures and surfaces are bounded by the hardware, and have no shadow.
static bool has_nothing_to_check(const struct instruction *instruction, const struct memory_side *side) {
  switch (instruction->mnemonic) {
  case OP_TEX:
  case OP_TLD:
  case OP_TLD4:
  case OP_TXD:
  case OP_SULD:
  case OP_SUST:
  case OP_SURED: return true;
  default: return side->space == MEMORY_CONSTANT;
  }
}

static const struct access_checker *checker_for(const struct memory_access *access,
                                                const struct memory_side *side) {
  bool is_by_thread = access->shape == SHAPE_PLAIN || access->shape == SHAPE_ASYNC_COPY;
  return is_by_thread && may_be_global(side) ? &global_checker : routines_checker_for(access, side);
}

// An exchange only stores, unless what it found then matters.
static bool computes_with_old_value(const struct instruction *instruction,
                                    const struct memory_access *access) {
  return access->sides[0].operation == MEMORY_ATOMIC && !memory_access_is_exchange(instruction, access);
}

// HOW_USES and HOW_PARTLY, for an access to global memory.
static uint32_t meaning_of(const struct finder *finder, uint32_t index, const struct memory_access *access) {
  enum memory_operation operation = access->sides[0].operation;
  if (access->shape != SHAPE_PLAIN || operation == MEMORY_STORE) return 0;
  bool is_marked_narrow = finder->notes[index] & note_of_mark(MARK_NARROW_ATOMIC);
  bool may_be_narrow = operation == MEMORY_ATOMIC || finder->swaps_words;
  if (is_marked_narrow || (may_be_narrow && is_to_enclosing_word(finder->code, index, access)))
    return HOW_PARTLY;

  uint32_t how = 0;
  if (computes_with_old_value(&finder->code->instructions[index], access) ||
      finder->load_uses[index].mattering_registers)
    how |= HOW_USES;
  // A rounded address can be hard to see. This way, an overrun is missed only within the last word.
  if (access->size == sizeof(uint32_t) && finder->swaps_words &&
      (operation == MEMORY_LOAD || access->is_compare_and_swap))
    how |= HOW_PARTLY;
  // The compiler has widened the load beyond what the program asked for.
  if (finder->notes[index] & note_of_mark(MARK_UNUSED_LOAD_BYTES)) how |= HOW_PARTLY;
  return how;
}

static void add_side(struct finder *finder, uint32_t index, const struct memory_access *access,
                     unsigned which) {
  const struct instruction *instruction = &finder->code->instructions[index];
  const struct memory_side *side = &access->sides[which];
  if (has_nothing_to_check(instruction, side)) return;
  struct site site = {
      .checked = {.instruction = instruction,
                  .access = *access,
                  .side = *side,
                  .is_first_side = which == 0,
                  .site = (uint32_t)finder->sites.count},
      .checker = checker_for(access, side),
      .index = index,
  };
  if (site.checker == &global_checker) site.checked.how = meaning_of(finder, index, access);
  if (site.checker == &shared_checker) site.checked.how = meaning_of(finder, index, access) & HOW_USES;
  // The driver has yet to fill in the offset of a relocated access.
  bool is_known = site.checker && !(finder->notes[index] & NOTE_RELOCATED);
  if (!is_known || !site.checker->describe(finder->target, &site.checked)) {
    bool writes_unseen = side->operation != MEMORY_LOAD && may_be_global(side);
    code_gaps_add(finder->gaps, (struct code_gaps){.instruction = mnemonic_name(instruction->mnemonic),
                                                   .writes_unseen = writes_unseen});
  } else if (site.checked.bytes) {
    *LIST_ADD(finder->sites) = site;
    uint32_t copied_load = finder->load_uses[index].copied_load;
    if (copied_load != NO_LOAD) unwritten_copies_link(&finder->sites, copied_load);
  }
}

site_list sites_find(const struct check_target *target, const struct code *code, struct code_gaps *gaps) {
  struct finder finder = {
      .target = target,
      .code = code,
      .notes = instruction_notes(target->function),
      .load_uses = load_uses_find(code, target->function->is_kernel),
      .swaps_words = swaps_words(code),
      .gaps = gaps,
  };
  for (uint32_t index = 0; index < code->count; index++) {
    const struct instruction *instruction = &code->instructions[index];
    if (predicate_is_never_true(instruction->guard)) continue;
    if (instruction->traits & TRAIT_WARPGROUP_MMA)
      code_gaps_add(gaps, (struct code_gaps){.instruction = "wgmma"});
    struct memory_access access;
    if (!(instruction->traits & TRAIT_ACCESSES_MEMORY) ||
        !memory_access_of(code->architecture, instruction, &access))
      continue;
    for (unsigned which = 0; which < access.side_count; which++) add_side(&finder, index, &access, which);
  }
  gaps->flag_uses |= flag_uses_in_code(code, target->function->is_kernel);
  free(finder.notes);
  free(finder.load_uses);
  return finder.sites;
}

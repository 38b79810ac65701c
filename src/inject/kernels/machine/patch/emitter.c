// The latencies are those that ptxas leaves between such instructions, rounded up to the longest of any
// architecture in the table.
#include "inject/kernels/machine/patch/emitter.h"

#include "base/memory.h"

#include <stdlib.h>

enum {
  ARITHMETIC_CYCLES = 5,  // until our arithmetic's result can be used by ours
  WIDE_RESULT_CYCLES = 6, // the same for a pair
  HANDOVER_CYCLES = 2,    // more, until any instruction of the program's can use it
  LONGEST_CYCLES = 13,   // for any other fixed latency but a matrix product's, and for a predicate as a guard
  SOURCE_CYCLES = 2,     // until an instruction of fixed latency has read its sources
  SCOREBOARD_CYCLES = 2, // until a scoreboard shows that it is busy
  BRANCH_CYCLES = 5,
  MOST_STALL = 15,
  LEAST_YIELDING_STALL = 3, // a warp that will be idle for this long lets the others run
};

enum { REUSE_REACH = 2 }; // how many instructions back an operand may have been kept for reuse
#define UNPLACED UINT32_MAX

#define NOP_BITS ((encoding)0x7918)
#define BRANCH_BITS ((encoding)0x03800000 << 64 | 0x7947)

// An instruction that is completed once its label has a place.
struct label_use {
  uint32_t index, label;
  bool is_immediate; // otherwise the label is its target
};

struct emitter {
  const struct architecture *architecture;
  LIST(encoding) text;
  uint32_t original_count;
  LIST(uint32_t) label_offsets;
  LIST(struct label_use) label_uses;
  LIST(uint32_t) site_uses;
  bool has_failed;
  unsigned refused_opcode;

  // Times are cycles along the text, as if no branch were taken.
  uint32_t now;                       // when the next instruction can start
  uint32_t ready[REGISTER_SLOTS];     // when each result can be used by our arithmetic
  uint32_t predicate_ready[PT];       // when each predicate can be used by anything
  uint32_t all_ready;                 // when all our results can be used by anything
  uint32_t program_ready;             // when all the program's results of fixed latency are there
  uint32_t unknown_ready;             // the same for those whose registers we were not told
  uint32_t scoreboard_ready;          // when the latest scoreboard can be waited for
  bool last_is_ours, last_is_program; // neither, after a label

  unsigned scoreboard;
  uint8_t busy_scoreboards;
  struct register_set being_written, being_read;

  uint8_t next_wait_mask;
  struct predicate next_guard;
};

struct emitter *emitter_begin(const struct architecture *architecture, struct slice original) {
  struct emitter *emitter = NEW(struct emitter);
  emitter->architecture = architecture;
  emitter->original_count = (uint32_t)(original.length / INSTRUCTION_BYTES);
  emitter->next_guard.number = PT;
  emitter->text.count = emitter->text.capacity = emitter->original_count;
  emitter->text.items = memory_resize(NULL, original.length);
  memcpy(emitter->text.items, original.text, original.length);
  return emitter;
}

void emitter_free(struct emitter *emitter) {
  if (!emitter) return;
  free(emitter->text.items);
  free(emitter->label_offsets.items);
  free(emitter->label_uses.items);
  free(emitter->site_uses.items);
  free(emitter);
}

const struct architecture *emitter_architecture(const struct emitter *emitter) {
  return emitter->architecture;
}

uint32_t emitter_offset(const struct emitter *emitter) {
  return (uint32_t)emitter->text.count * INSTRUCTION_BYTES;
}

void emitter_use_scoreboard(struct emitter *emitter, unsigned scoreboard) {
  emitter->scoreboard = scoreboard;
}

void emitter_wait_for(struct emitter *emitter, uint8_t scoreboards) {
  emitter->next_wait_mask |= scoreboards;
}

void emitter_guard_next(struct emitter *emitter, struct predicate guard) { emitter->next_guard = guard; }

static uint32_t later_of(uint32_t a, uint32_t b) { return a > b ? a : b; }

static encoding with_stall(encoding bits, unsigned stall) {
  bits = encoding_with_field(bits, BIT_STALL, 4, stall);
  return encoding_with_field(bits, BIT_NO_YIELD, 1, stall < LEAST_YIELDING_STALL);
}

static encoding with_no_scoreboards(encoding bits) {
  bits = encoding_with_field(bits, BIT_WRITE_SCOREBOARD, 3, NO_SCOREBOARD);
  return encoding_with_field(bits, BIT_READ_SCOREBOARD, 3, NO_SCOREBOARD);
}

// The operand cache does not survive a branch or an instruction that the compiler did not expect.
static void clear_reuse_before(struct emitter *emitter, size_t index) {
  for (size_t back = 1; back <= REUSE_REACH && back <= index; back++) {
    encoding *bits = &emitter->text.items[index - back];
    *bits = encoding_with_field(*bits, BIT_REUSE, 4, 0);
  }
}

static void append_ours(struct emitter *emitter, encoding bits) {
  if (emitter->last_is_program) clear_reuse_before(emitter, emitter->text.count);
  *LIST_ADD(emitter->text) = bits;
  emitter->now += schedule_of(bits).stall;
  emitter->last_is_ours = true;
  emitter->last_is_program = false;
}

// Whether the instruction before this point can be made to stall for longer. A stall of 0 has a meaning of
// its own.
static bool can_lengthen_last(const struct emitter *emitter) {
  if (!emitter->last_is_ours && !emitter->last_is_program) return false;
  unsigned stall = schedule_of(emitter->text.items[emitter->text.count - 1]).stall;
  return stall > 0 && stall < MOST_STALL;
}

static void delay_until(struct emitter *emitter, uint32_t time) {
  while (emitter->now < time) {
    if (!can_lengthen_last(emitter)) {
      append_ours(emitter, with_stall(with_no_scoreboards(NOP_BITS), 1));
      continue;
    }
    if (emitter->last_is_program) clear_reuse_before(emitter, emitter->text.count);
    encoding *last = &emitter->text.items[emitter->text.count - 1];
    unsigned stall = schedule_of(*last).stall;
    unsigned added = time - emitter->now;
    if (added > MOST_STALL - stall) added = MOST_STALL - stall;
    *last = with_stall(*last, stall + added);
    emitter->now += added;
  }
}

void emitter_pause(struct emitter *emitter, unsigned cycles) { delay_until(emitter, emitter->now + cycles); }

// Gives the wait mask for the next instruction, which must follow at once.
static uint8_t take_wait_mask(struct emitter *emitter, bool awaits_our_work) {
  uint8_t mask = emitter->next_wait_mask;
  if (awaits_our_work) mask |= emitter->busy_scoreboards;
  if (mask) delay_until(emitter, emitter->scoreboard_ready);
  emitter->next_wait_mask = 0;
  if (emitter->busy_scoreboards && !(emitter->busy_scoreboards & ~mask)) {
    emitter->busy_scoreboards = 0;
    emitter->being_written = emitter->being_read = (struct register_set){0};
  }
  return mask;
}

struct label emitter_new_label(struct emitter *emitter) {
  *LIST_ADD(emitter->label_offsets) = UNPLACED;
  return (struct label){(uint32_t)emitter->label_offsets.count - 1};
}

struct label emitter_label_at(struct emitter *emitter, uint32_t offset) {
  struct label label = emitter_new_label(emitter);
  emitter->label_offsets.items[label.number] = offset;
  return label;
}

void emitter_place_label(struct emitter *emitter, struct label label) {
  if (emitter->busy_scoreboards || emitter->next_wait_mask) {
    uint8_t mask = take_wait_mask(emitter, true);
    encoding wait = encoding_with_field(with_no_scoreboards(NOP_BITS), BIT_WAIT_MASK, 6, mask);
    append_ours(emitter, with_stall(wait, 1));
  }
  delay_until(emitter, emitter->all_ready);
  if (emitter->last_is_program) clear_reuse_before(emitter, emitter->text.count);
  emitter->label_offsets.items[label.number] = emitter_offset(emitter);
  emitter->last_is_ours = emitter->last_is_program = false;
}

// These run in the pipes for integers, whose latency is the shortest and which take predicates late.
static bool is_simple_arithmetic(enum mnemonic mnemonic) {
  switch (mnemonic) {
  case OP_MOV:
  case OP_IADD3:
  case OP_IMAD:
  case OP_IMNMX:
  case OP_VIMNMX:
  case OP_SEL:
  case OP_LOP3:
  case OP_SHF:
  case OP_PRMT:
  case OP_LEA:
  case OP_ISETP:
  case OP_PLOP3: return true;
  default: return false;
  }
}

static uint32_t when_operands_are_ready(const struct emitter *emitter,
                                        const struct instruction *instruction) {
  struct predicate guard = instruction->guard;
  if (!instruction->operand_count && guard.number == PT) return 0;
  uint32_t time = emitter->unknown_ready;
  if (guard.is_uniform)
    time = later_of(time, emitter->ready[register_slot(FILE_UNIFORM_PREDICATE, guard.number)]);
  else if (guard.number != PT)
    time = later_of(time, emitter->predicate_ready[guard.number]);
  bool is_simple = is_simple_arithmetic(instruction->mnemonic);
  for (unsigned i = 0; i < instruction->operand_count; i++) {
    const struct operand *operand = &instruction->operands[i];
    for (unsigned number = operand->first; number < operand->first + operand->count; number++) {
      time = later_of(time, emitter->ready[register_slot(operand->file, number)]);
      if (operand->file == FILE_PREDICATE && !is_simple)
        time = later_of(time, emitter->predicate_ready[number]);
    }
  }
  return time;
}

static void note_fixed_latency_results(struct emitter *emitter, const struct instruction *instruction) {
  for (unsigned i = 0; i < instruction->operand_count; i++) {
    const struct operand *operand = &instruction->operands[i];
    if (operand->role != ROLE_RESULT) continue;
    unsigned cycles = LONGEST_CYCLES;
    if (is_simple_arithmetic(instruction->mnemonic))
      cycles = operand->count > 1 ? WIDE_RESULT_CYCLES : ARITHMETIC_CYCLES;
    for (unsigned number = operand->first; number < operand->first + operand->count; number++) {
      emitter->ready[register_slot(operand->file, number)] = emitter->now + cycles;
      if (operand->file == FILE_PREDICATE) emitter->predicate_ready[number] = emitter->now + LONGEST_CYCLES;
    }
    unsigned for_anything = operand->file == FILE_GENERAL ? cycles + HANDOVER_CYCLES : LONGEST_CYCLES;
    emitter->all_ready = later_of(emitter->all_ready, emitter->now + for_anything);
  }
}

// An instruction whose results have arrived has read its sources too, so it needs one scoreboard only.
static encoding note_variable_latency(struct emitter *emitter, encoding bits,
                                      const struct register_set *reads, const struct register_set *writes) {
  register_set_add_all(&emitter->being_read, reads);
  register_set_add_all(&emitter->being_written, writes);
  emitter->busy_scoreboards |= (uint8_t)(1 << emitter->scoreboard);
  emitter->scoreboard_ready = emitter->now + SCOREBOARD_CYCLES;
  bool has_results = register_sets_overlap(writes, writes);
  return encoding_with_field(bits, has_results ? BIT_WRITE_SCOREBOARD : BIT_READ_SCOREBOARD, 3,
                             emitter->scoreboard);
}

static bool clashes_with_our_work(const struct emitter *emitter, const struct instruction *instruction) {
  if (!emitter->busy_scoreboards) return false;
  struct register_set reads = instruction_reads(instruction);
  struct register_set writes = instruction_writes(instruction);
  return register_sets_overlap(&reads, &emitter->being_written) ||
         register_sets_overlap(&writes, &emitter->being_written) ||
         register_sets_overlap(&writes, &emitter->being_read);
}

// The program's own code needs no pause after the program's instructions, but ours does.
static void emit_ours(struct emitter *emitter, encoding bits, bool leads_to_original) {
  struct predicate guard = emitter->next_guard;
  emitter->next_guard = (struct predicate){.number = PT};
  bits = with_no_scoreboards((bits << (128 - BIT_STALL)) >> (128 - BIT_STALL));
  bits = encoding_with_field(bits, BIT_GUARD, 4, guard.number | (unsigned)guard.is_negated << 3);
  struct instruction instruction;
  if (!instruction_decode(emitter->architecture, bits, 0, &instruction) ||
      (guard.is_uniform && !instruction.guard.is_uniform)) {
    emitter->has_failed = true;
    emitter->refused_opcode = (unsigned)encoding_field(bits, BIT_OPCODE, 12);
    append_ours(emitter, with_stall(with_no_scoreboards(NOP_BITS), 1));
    return;
  }

  bool transfers_control = instruction.control != CONTROL_NEXT || (instruction.traits & TRAIT_SYNCHRONISES);
  delay_until(emitter, when_operands_are_ready(emitter, &instruction));
  if (transfers_control) delay_until(emitter, emitter->all_ready);
  if (transfers_control && !leads_to_original) delay_until(emitter, emitter->program_ready);
  uint8_t mask = take_wait_mask(emitter, transfers_control || clashes_with_our_work(emitter, &instruction));
  bits = encoding_with_field(bits, BIT_WAIT_MASK, 6, mask);

  if (instruction_takes_scoreboards(&instruction)) {
    struct register_set reads = instruction_reads(&instruction);
    struct register_set writes = instruction_writes(&instruction);
    bits = note_variable_latency(emitter, bits, &reads, &writes);
  } else {
    note_fixed_latency_results(emitter, &instruction);
  }
  bool is_long = transfers_control || (instruction.traits & TRAIT_HAS_TARGET);
  append_ours(emitter, with_stall(bits, is_long ? BRANCH_CYCLES : 1));
}

void emit_encoded(struct emitter *emitter, encoding bits) { emit_ours(emitter, bits, false); }

static void note_label_use(struct emitter *emitter, size_t index, struct label label, bool is_immediate) {
  *LIST_ADD(emitter->label_uses) = (struct label_use){(uint32_t)index, label.number, is_immediate};
}

void emit_encoded_to(struct emitter *emitter, encoding bits, struct label target) {
  uint32_t offset = emitter->label_offsets.items[target.number];
  emit_ours(emitter, bits, offset / INSTRUCTION_BYTES < emitter->original_count);
  note_label_use(emitter, emitter->text.count - 1, target, false);
}

void emit_encoded_with_offset(struct emitter *emitter, encoding bits, struct label label) {
  emit_encoded(emitter, bits);
  note_label_use(emitter, emitter->text.count - 1, label, true);
}

void emitter_note_site(struct emitter *emitter) {
  *LIST_ADD(emitter->site_uses) = (uint32_t)emitter->text.count - 1;
}

void emitter_renumber_sites(struct emitter *emitter, uint32_t first_site) {
  LIST_EACH (index, emitter->site_uses) {
    encoding *bits = &emitter->text.items[*index];
    *bits = encoding_with_field(*bits, BIT_RB, 32, encoding_field(*bits, BIT_RB, 32) + first_site);
  }
}

void emit_scheduled(struct emitter *emitter, encoding bits) {
  delay_until(emitter, emitter->all_ready);
  struct schedule schedule = schedule_of(bits);
  uint8_t added_waits = take_wait_mask(emitter, true);
  *LIST_ADD(emitter->text) = encoding_with_field(bits, BIT_WAIT_MASK, 6, schedule.wait_mask | added_waits);
  emitter->program_ready = emitter->unknown_ready = emitter->now + LONGEST_CYCLES;
  emitter->scoreboard_ready = emitter->now + SCOREBOARD_CYCLES;
  emitter->now += later_of(schedule.stall, 1);
  emitter->last_is_ours = false;
  emitter->last_is_program = true;
}

void emit_program(struct emitter *emitter, const struct instruction *instruction, encoding bits) {
  uint32_t unknown_ready = emitter->unknown_ready;
  emit_scheduled(emitter, bits);
  uint32_t start = emitter->program_ready - LONGEST_CYCLES;
  emitter->unknown_ready = later_of(unknown_ready, start + SOURCE_CYCLES);
  if (instruction->traits & TRAIT_VARIABLE_LATENCY) return;
  bool is_simple = is_simple_arithmetic(instruction->mnemonic);
  for (unsigned i = 0; i < instruction->operand_count; i++) {
    const struct operand *operand = &instruction->operands[i];
    if (operand->role != ROLE_RESULT) continue;
    unsigned cycles = is_simple && operand->file == FILE_GENERAL ? WIDE_RESULT_CYCLES : LONGEST_CYCLES;
    for (unsigned number = operand->first; number < operand->first + operand->count; number++) {
      uint32_t *ready = &emitter->ready[register_slot(operand->file, number)];
      *ready = later_of(*ready, start + cycles);
      if (operand->file == FILE_PREDICATE) emitter->predicate_ready[number] = start + LONGEST_CYCLES;
    }
  }
}

void emit_scheduled_text(struct emitter *emitter, struct slice text) {
  for (size_t i = 0; i < text.length / INSTRUCTION_BYTES; i++)
    emit_scheduled(emitter, encoding_load(text.text, i));
}

void emitter_align(struct emitter *emitter, uint32_t bytes) {
  emitter_place_label(emitter, emitter_new_label(emitter));
  while (emitter_offset(emitter) % bytes) emit_encoded(emitter, NOP_BITS);
}

// The branch stalls until the results of the instructions before it are there, as the code at a label
// expects.
void emitter_divert(struct emitter *emitter, uint32_t index, struct label target) {
  clear_reuse_before(emitter, index);
  emitter->text.items[index] = with_stall(with_no_scoreboards(BRANCH_BITS), LONGEST_CYCLES - 2);
  note_label_use(emitter, index, target, false);
}

void emitter_replace(struct emitter *emitter, uint32_t index, encoding bits) {
  emitter->text.items[index] = bits;
}

struct slice emitter_finish(struct emitter *emitter, struct error *error) {
  // Instructions are fetched ahead, so the text ends as the compiler's does.
  enum { FETCH_BYTES = 128 };
  for (unsigned i = 0; i < FETCH_BYTES / INSTRUCTION_BYTES; i++) emit_encoded(emitter, NOP_BITS);
  emitter_align(emitter, FETCH_BYTES);
  if (emitter->has_failed) {
    error_set(error, "gputally could not encode a check for it (opcode 0x%03x)", emitter->refused_opcode);
    return (struct slice){0};
  }
  LIST_EACH (use, emitter->label_uses) {
    uint32_t target = emitter->label_offsets.items[use->label];
    if (target == UNPLACED) {
      error_set(error, "a check that gputally made for it leads nowhere");
      return (struct slice){0};
    }
    encoding *bits = &emitter->text.items[use->index];
    if (use->is_immediate)
      *bits = encoding_with_field(*bits, BIT_RB, 32, target);
    else
      *bits = instruction_retarget(emitter->architecture, *bits, (uint64_t)use->index * INSTRUCTION_BYTES,
                                   target);
  }
  return (struct slice){(const char *)emitter->text.items, emitter_offset(emitter)};
}

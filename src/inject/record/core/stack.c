#include "inject/record/core/stack.h"

#include "base/invariant.h"
#include "inject/record/core/hash.h"
#include "inject/record/core/spool_writer.h"
#include "inject/record/core/thread.h"
#include "inject/record/loader/modules.h"
#include "inject/record/loader/objects.h"
#include "inject/record/python/stacks.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unwind.h>

enum { FIRST_CAPACITY = 4096, LAST_CAPACITY = 1 << 20, STEPS_PER_BRANCH = 8 };

// The known stacks form a tree, whose pieces lie one after another in `steps`. Each piece, a path, has three
// parts:
//
//   1. Its steps: words of the stack, each with the value that it must have. A frame gives a step for its
//   frame
//      pointer, if it keeps one, and a step for its return address.
//   2. An end mark, whose slot is NULL and whose value holds the stack's depth and id.
//   3. All the stack's frames, for those who need them once it is recognised.
//
// When a step does not match, `branches` says which path goes on from there with the value that was found.
enum { LONGEST_PATH = 3 * STACK_MAX_DEPTH + 1, DEPTH_SHIFT = 32 };

// Where a path leaves the others: at `from` (a step that did not match, or the innermost slot itself) the
// stack held `found`, and the rest of the path starts at `rest`.
struct stack_branch {
  const void *from;
  uint64_t found;
  const struct stack_frame *rest;
};

uint32_t stack_new_id(void) {
  static _Atomic uint32_t count;
  return ++count;
}

// The hash table of branches is never more than half full.
static size_t branch_slots(size_t capacity) { return capacity / STEPS_PER_BRANCH * 2; }
static size_t memory_bytes(size_t capacity) {
  return capacity * sizeof(struct stack_frame) + branch_slots(capacity) * sizeof(struct stack_branch);
}

// The matching branch, or the empty one where it would go.
static struct stack_branch *find_branch(const struct stack_memory *memory, const void *from, uint64_t found) {
  size_t mask = branch_slots(memory->capacity) - 1;
  for (size_t index = hash_index((uintptr_t)from * 31 + found);; index++) {
    struct stack_branch *branch = &memory->branches[index & mask];
    if (!branch->from || (branch->from == from && branch->found == found)) return branch;
  }
}

// Forgets all paths, and makes room for `capacity` steps. If there is no memory, every stack is unwound.
static void start_afresh(struct stack_memory *memory, size_t capacity) {
  if (memory->steps) munmap(memory->steps, memory_bytes(memory->capacity));
  memory->steps = thread_map_pages(memory_bytes(capacity));
  memory->branches = memory->steps ? (struct stack_branch *)(memory->steps + capacity) : NULL;
  memory->capacity = capacity;
  memory->step_count = 0;
  memory->branch_count = 0;
}

static struct stack_frame word_at(const uint64_t *slot) {
  return (struct stack_frame){.slot = slot, .return_address = return_address_in(slot)};
}

// What the frame pointer's register held when the program called the recorder. The recorder's frames end
// below `slot`, and each of them has saved its caller's frame pointer, so this follows their chain.
static uint64_t frame_pointer_at_entry(const uint64_t *slot) {
  const uint64_t *frame = __builtin_frame_address(0);
  while (*frame > (uintptr_t)frame && *frame < (uintptr_t)slot && *frame % sizeof *frame == 0)
    frame = (const uint64_t *)*frame;
  return *frame;
}

struct unwinding {
  struct stack_memory *memory;
  const uint64_t *first_slot;
  bool regular;                   // every return address is in its slot, which a signal frame's is not
  const uint64_t *saved_register; // where the frame pointer's register of the next frame is saved
};

// Where the pointer of the frame that ends with `frame` is saved. NULL if the register holds something else:
// a frame pointer points into its frame, just below a copy of the return address.
static const uint64_t *find_frame_pointer(struct unwinding *unwinding, struct stack_frame frame) {
  struct stack_memory *memory = unwinding->memory;
  const uint64_t *saved = unwinding->saved_register;
  if (!memory->depth || !unwinding->regular) return NULL;
  bool is_saved_on_stack = (uintptr_t)saved > (uintptr_t)__builtin_frame_address(0) && saved < frame.slot;
  if (!is_saved_on_stack) return NULL;
  const uint64_t *pointer = (const uint64_t *)*saved;
  bool points_into_frame = pointer > memory->frames[memory->depth - 1].slot && pointer < frame.slot;
  bool is_aligned = *saved % sizeof *saved == 0;
  if (!points_into_frame || !is_aligned || return_address_in(pointer + 1) != frame.return_address)
    return NULL;
  if (saved > unwinding->first_slot) return saved;
  // One of the recorder's own frames saved it. Those differ from call to call, so the step compares a copy.
  if (*saved != memory->entry_frame_pointer) unwinding->regular = false;
  return &memory->entry_frame_pointer;
}

// The unwinder calls this for each frame, from the innermost.
static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument) {
  struct unwinding *unwinding = argument;
  struct stack_memory *memory = unwinding->memory;
  int interrupted = 0;
  uint64_t address = _Unwind_GetIPInfo(context, &interrupted);
  struct stack_frame frame = stack_frame_unwound(context, (const uint64_t *)_Unwind_GetCFA(context), address);
  if (!memory->depth && frame.slot != unwinding->first_slot) return _URC_NO_REASON; // still our own frames
  if (!frame.return_address) return _URC_END_OF_STACK;
  if (interrupted || return_address_in(frame.slot) != frame.return_address) unwinding->regular = false;
  // Lines are looked up one byte before a return address, but a signal's frame has the instruction itself.
  if (interrupted) frame.return_address++;
  memory->frame_pointers[memory->depth] = find_frame_pointer(unwinding, frame);
  // libgcc's context begins with the places where the registers are saved.
  unwinding->saved_register = ((const uint64_t *const *)context)[FRAME_POINTER_REGISTER];
  memory->unwound[memory->depth++] = frame;
  return memory->depth < STACK_MAX_DEPTH ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void describe(const struct stack_memory *memory) {
  uint64_t frames[STACK_MAX_DEPTH];
  for (size_t i = 0; i < memory->depth; i++) frames[i] = memory->frames[i].return_address;
  struct stack_description stack = {.number = memory->id, .frames = {frames, memory->depth}};
  spool_add_description(DESCRIPTION(&stack));
}

static bool has_room(const struct stack_memory *memory) {
  return memory->step_count + LONGEST_PATH <= memory->capacity &&
         memory->branch_count < memory->capacity / STEPS_PER_BRANCH;
}

// Adds the stack that was just unwound as a path that branches off at `from`, where it had `mismatch`.
static void remember(struct stack_memory *memory, const void *from, struct stack_frame mismatch) {
  ASSERT_OR_RETURN(has_room(memory));
  struct stack_frame *first = memory->steps + memory->step_count;
  struct stack_frame *step = first;
  bool is_past_mismatch = false;
  for (size_t i = 0; i < memory->depth; i++) {
    const uint64_t *words[] = {memory->frame_pointers[i], memory->unwound[i].slot};
    for (size_t j = 0; j < sizeof words / sizeof *words; j++) {
      if (is_past_mismatch && words[j]) *step++ = word_at(words[j]);
      if (words[j] == mismatch.slot) is_past_mismatch = true;
    }
  }
  if (!is_past_mismatch) return;
  memory->id = stack_new_id();
  *step++ = (struct stack_frame){.return_address = (uint64_t)memory->depth << DEPTH_SHIFT | memory->id};
  for (size_t i = 0; i < memory->depth; i++) *step++ = memory->unwound[i];
  *find_branch(memory, from, mismatch.return_address) =
      (struct stack_branch){from, mismatch.return_address, first};
  memory->step_count = (size_t)(step - memory->steps);
  memory->branch_count++;
  if (has_room(memory)) return;
  start_afresh(memory, MIN(4 * memory->capacity, (size_t)LAST_CAPACITY));
}

// Unwinds a stack that left the known paths at `mismatch`.
static __attribute__((noinline)) void learn(struct stack_memory *memory, const uint64_t *slot,
                                            const void *from, struct stack_frame mismatch) {
  int saved = errno;
  struct unwinding unwinding = {.memory = memory, .first_slot = slot, .regular = true};
  memory->frames = memory->unwound;
  memory->depth = 0;
  memory->frame_pointers[0] = NULL;
  objects_hold_off_fork();
  _Unwind_Backtrace(add_frame, &unwinding);
  objects_allow_fork();
  if (!memory->depth) { // the unwinder got nowhere, but the caller is known in any case
    memory->unwound[0] = word_at(slot);
    memory->depth = 1;
  }
  modules_describe_new();

  if (!memory->scratch_id) memory->scratch_id = stack_new_id();
  memory->id = memory->scratch_id;
  if (memory->steps && unwinding.regular) remember(memory, from, mismatch);
  describe(memory);
  errno = saved;
}

uint64_t stack_validity(void) { return (uint64_t)spool_generation() << 32 | objects_unload_count(); }

// Follows the known paths as far as they match the stack, and unwinds it only if none matches to its end.
static void take_native(struct stack_memory *memory, const uint64_t *slot) {
  uint64_t validity = stack_validity();
  if (memory->validity != validity) {
    memory->validity = validity;
    start_afresh(memory, FIRST_CAPACITY);
  }

  memory->entry_frame_pointer = frame_pointer_at_entry(slot);
  const void *from = slot;
  struct stack_frame mismatch = word_at(slot);
  while (memory->steps) {
    const struct stack_frame *step = find_branch(memory, from, mismatch.return_address)->rest;
    if (!step) break;
    // A slot is read only after all those inside it matched, so it lies in a live frame.
    while (step->slot && return_address_in(step->slot) == step->return_address) step++;
    if (!step->slot) {
      memory->depth = (uint32_t)(step->return_address >> DEPTH_SHIFT);
      memory->id = (uint32_t)step->return_address;
      memory->frames = step + 1;
      return;
    }
    from = step;
    mismatch = word_at(step->slot);
  }
  learn(memory, slot, from, mismatch);
}

uint32_t stack_take(const uint64_t *slot) {
  struct workspace *workspace = thread_workspace();
  if (!workspace) return 0;
  take_native(&workspace->stacks, slot);
  return python_merge_stack(&workspace->merged_stacks, &workspace->stacks);
}

#include "inject/record/marks/named_pools.h"

#include "inject/record/core/process.h"
#include "inject/record/core/thread.h"
#include "inject/record/marks/marks.h"

#include <errno.h>
#include <fnmatch.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
  GUESSED_ARGUMENTS = 3,
  REMEMBERED_BLOCKS = 1 << 14,
  LEAST_ADDRESS = 4096,
  LARGEST_FRAME = 1 << 20,
  RESULT_IN_MEMORY = POOL_RESULT - 1,
  ROW = API_gputally_named_block
};

// Where the user has not said which argument is what, the first calls show it.
static struct function {
  _Atomic(void *) real;
  struct pool_function *named;
  _Atomic int size, block;
} functions[ENTRY_POOL_COUNT];
static _Atomic uint32_t function_count;
static _Atomic uint64_t handed_out[REMEMBERED_BLOCKS];

static struct pool_function *named(const char *symbol) {
  struct control *control = process_control();
  for (uint32_t i = 0; control && i < control->pool_function_count && i < POOL_FUNCTION_LIMIT; i++) {
    struct pool_function *function = &control->pool_functions[i];
    if (!fnmatch(function->glob, symbol, FNM_EXTMATCH)) return function;
  }
  return NULL;
}

bool named_pools_want(const char *symbol) { return named(symbol); }

void *named_pools_hook(const char *symbol, void *real) {
  uint32_t index = 0;
  while (index < function_count && index < ENTRY_POOL_COUNT && functions[index].real != real) index++;
  if (index == function_count && (index = function_count++) < ENTRY_POOL_COUNT) {
    functions[index].named = named(symbol);
    functions[index].size = functions[index].named->size;
    functions[index].block = functions[index].named->block;
    functions[index].named->was_found = true;
    functions[index].real = real;
  }
  return index < ENTRY_POOL_COUNT ? (void *)(entry_pools + (size_t)index * ENTRY_HANDOUT_BYTES) : real;
}

static _Atomic uint64_t *memory_of(uint64_t block) {
  return &handed_out[(block * 0x9E3779B97F4A7C15u >> 40) % REMEMBERED_BLOCKS];
}

static bool is_address(uint64_t word) {
  return !mincore((void *)(word & -(uint64_t)getpagesize()), 1, &(unsigned char){0});
}

// 0 if it cannot be read.
static uint64_t word_at(uint64_t address) {
  uint64_t word = 0;
  process_vm_readv(getpid(), &(struct iovec){&word, sizeof word}, 1,
                   &(struct iovec){(void *)address, sizeof word}, 1, 0);
  return word;
}

// The block is what the call returns, or else what it stores through an argument; the pool itself comes
// first.
static int guess_block(const uint64_t *arguments, const uint64_t *before, uint64_t result) {
  for (int i = 1; i < GUESSED_ARGUMENTS; i++)
    if (word_at(arguments[i]) != before[i] && word_at(arguments[i]) >= LEAST_ADDRESS && !is_address(result))
      return i;
  bool first_changed = word_at(arguments[0]) != before[0];
  if (result == arguments[0] && first_changed) return 0; // a structure, returned through it
  if ((uint32_t)result >= LEAST_ADDRESS || (result >> 32 && is_address(result))) return POOL_RESULT;
  return first_changed ? 0 : POOL_UNKNOWN;
}

// Where the caller wants a structure returned, if the processor has a register for that and it may be in use.
static uint64_t result_place(const struct call_frame *frame) {
  uint64_t place = result_address_of(frame->registers);
  for (int i = 0; i < GUESSED_ARGUMENTS; i++)
    if (place == frame->registers[i]) return 0;
  return place && place - (uintptr_t)frame->stacked < LARGEST_FRAME ? place : 0;
}

static uint64_t allocate(struct function *function, struct call_frame *frame) {
  const uint64_t *arguments = frame->registers;
  uint64_t before[REGISTER_ARGUMENTS] = {0};
  int saved = errno, where = function->block;
  for (int i = 0; i < GUESSED_ARGUMENTS; i++) {
    if (function->size == POOL_UNKNOWN && arguments[i] && !is_address(arguments[i])) function->size = i;
    if (where == POOL_UNKNOWN) before[i] = word_at(arguments[i]);
  }
  if (where >= 0 && arguments[where]) before[where] = *(const uint64_t *)arguments[where];
  uint64_t place = where == POOL_UNKNOWN ? result_place(frame) : 0, in_place = place ? word_at(place) : 0;
  errno = saved;
  uint64_t result = entry_forward_whole(frame, function->real), block = 0;
  saved = errno;
  if (place && word_at(place) != in_place && word_at(place) >= LEAST_ADDRESS)
    function->block = where = RESULT_IN_MEMORY;
  if (where == POOL_UNKNOWN) function->block = where = guess_block(arguments, before, result);
  if (where == POOL_RESULT) block = result;
  if (where == RESULT_IN_MEMORY) block = word_at(result_address_of(arguments));
  if (where >= 0 && arguments[where]) block = *(const uint64_t *)arguments[where];
  if (where >= 0 && block == before[where] && result != arguments[where] && (uint32_t)result > 1)
    block = 0; // it failed
  if (block) *memory_of(block) = block;
  if (block) function->named->was_followed = true;
  int size = function->size;
  mark_block(&frame->return_address, ROW, EVENT_ACQUIRE, block, size >= 0 ? arguments[size] : 0);
  errno = saved;
  return result;
}

static bool was_handed_out(uint64_t block) { return block && *memory_of(block) == block; }

static uint64_t release(struct function *function, struct call_frame *frame) {
  const uint64_t *arguments = frame->registers;
  for (int i = 0; function->block == POOL_UNKNOWN && i < GUESSED_ARGUMENTS; i++)
    if (was_handed_out(arguments[i])) function->block = i;
  int where = function->block;
  uint64_t block = where >= 0 ? arguments[where] : 0;
  if (block && function->named->is_indirect) block = *(const uint64_t *)block;
  function->named->was_called = true;
  if (was_handed_out(block)) function->named->was_followed = true;
  mark_block(&frame->return_address, ROW, EVENT_RELEASE, block, 0);
  return entry_forward_whole(frame, function->real);
}

uint64_t named_pools_intercept(struct call_frame *frame, uint32_t index) {
  struct function *function = &functions[index];
  if (call_in_progress(&frame->return_address) && self.outer.runtime == RUNTIME_POOL)
    return entry_forward_whole(frame, function->real); // one form of the function calls another
  struct outer_call outer = self.outer;
  self.outer = (struct outer_call){&frame->return_address, frame->return_address, RUNTIME_POOL};
  uint64_t result = (function->named->allocates ? allocate : release)(function, frame);
  self.outer = outer;
  return result;
}

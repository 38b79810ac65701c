#include "record/marks/named_pools.h"

#include "record/marks/marks.h"
#include "record/process.h"
#include "record/thread.h"

#include <errno.h>
#include <fnmatch.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
  GUESSED_ARGUMENTS = 3,
  REMEMBERED_BLOCKS = 1 << 14,
  PAGE_BYTES = 4096,
  ROW = API_gputally_named_block
};

// Where the user has not said which argument is what, the first calls show it.
static struct function {
  _Atomic(void *) real;
  struct pool_function *named;
  _Atomic int8_t size, block;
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
    functions[index].real = real;
  }
  return index < ENTRY_POOL_COUNT ? (void *)(entry_pools + (size_t)index * ENTRY_HANDOUT_BYTES) : real;
}

static _Atomic uint64_t *memory_of(uint64_t block) {
  return &handed_out[(block * 0x9E3779B97F4A7C15u >> 40) % REMEMBERED_BLOCKS];
}

static bool is_address(uint64_t word) {
  return !mincore((void *)(word & -(uint64_t)PAGE_BYTES), 1, &(unsigned char){0});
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
static int8_t guess_block(const uint64_t *arguments, const uint64_t *before, uint64_t result) {
  if (result == arguments[0] && word_at(result) != before[0]) return 0; // a structure, returned through it
  if ((uint32_t)result >= PAGE_BYTES || (result >> 32 && is_address(result))) return POOL_RESULT;
  for (int8_t i = 1; i <= GUESSED_ARGUMENTS; i++)
    if (word_at(arguments[i % GUESSED_ARGUMENTS]) != before[i % GUESSED_ARGUMENTS])
      return (int8_t)(i % GUESSED_ARGUMENTS);
  return POOL_UNKNOWN;
}

static uint64_t allocate(struct function *function, struct call_frame *frame) {
  const uint64_t *arguments = frame->registers;
  uint64_t before[GUESSED_ARGUMENTS] = {0};
  int saved = errno;
  for (int8_t i = 0; i < GUESSED_ARGUMENTS; i++) {
    if (function->size == POOL_UNKNOWN && arguments[i] && !is_address(arguments[i])) function->size = i;
    if (function->block == POOL_UNKNOWN) before[i] = word_at(arguments[i]);
  }
  bool is_guessing = function->block == POOL_UNKNOWN;
  errno = saved;
  uint64_t result = entry_forward_whole(frame, function->real);
  saved = errno;
  if (is_guessing && function->block == POOL_UNKNOWN)
    function->block = guess_block(arguments, before, result);
  int8_t size = function->size, where = function->block;
  bool failed = where >= 0 && (!arguments[where] || (result != arguments[where] && (uint32_t)result > 1));
  uint64_t block = where == POOL_RESULT              ? result
                   : where == POOL_UNKNOWN || failed ? 0
                                                     : *(const uint64_t *)arguments[where];
  if (block) *memory_of(block) = block;
  if (block) function->named->was_followed = true;
  mark_block(&frame->return_address, ROW, EVENT_ACQUIRE, block, size >= 0 ? arguments[size] : 0);
  errno = saved;
  return result;
}

static uint64_t release(struct function *function, struct call_frame *frame) {
  const uint64_t *arguments = frame->registers;
  for (int8_t i = 0; function->block == POOL_UNKNOWN && i < GUESSED_ARGUMENTS; i++)
    if (arguments[i] && *memory_of(arguments[i]) == arguments[i]) function->block = i;
  int8_t where = function->block;
  if (where >= 0) function->named->was_followed = true;
  if (where >= 0) mark_block(&frame->return_address, ROW, EVENT_RELEASE, arguments[where], 0);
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

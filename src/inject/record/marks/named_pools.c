#include "inject/record/marks/named_pools.h"

#include "base/invariant.h"
#include "inject/record/core/process.h"
#include "inject/record/core/thread.h"
#include "inject/record/marks/marks.h"

#include <errno.h>
#include <fnmatch.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
  GUESSED_ARGUMENTS = 3, // only the first few are candidates for the size and the block
  REMEMBERED_BLOCKS = 1 << 14,
  LEAST_ADDRESS = 4096,
  LARGEST_FRAME = 1 << 20,
  RESULT_IN_MEMORY = POOL_RESULT - 1, // the block is the first word of a structure that the call returns
};

// A function that --pool names. `size` and `block` are the numbers of those arguments, or one of the negative
// constants. Where the user has not given them, they are guessed from the first calls.
static struct function {
  _Atomic(void *) real;
  struct pool_function *named;
  _Atomic int size, block;
} functions[ENTRY_POOL_COUNT];
static _Atomic uint32_t function_count;

// Blocks that were allocated lately, by a hash. A release function's block is the argument that is one of
// them.
static _Atomic uint64_t recent_blocks[REMEMBERED_BLOCKS];

static struct pool_function *find_named(const char *symbol) {
  struct control *control = process_control();
  if (!control) return NULL;
  for (uint32_t i = 0; i < control->pool_function_count && i < POOL_FUNCTION_LIMIT; i++) {
    struct pool_function *function = &control->pool_functions[i];
    if (!fnmatch(function->glob, symbol, FNM_EXTMATCH)) return function;
  }
  return NULL;
}

bool named_pools_want(const char *symbol) { return find_named(symbol); }

// Gives the function a number. One that is ENTRY_POOL_COUNT or more means that there was no room.
static uint32_t add_function(const char *symbol, void *real) {
  struct pool_function *named = find_named(symbol);
  ASSERT_OR_RETURN(named, ENTRY_POOL_COUNT);
  uint32_t index = function_count++;
  if (index >= ENTRY_POOL_COUNT) return index;
  functions[index].named = named;
  functions[index].size = named->size;
  functions[index].block = named->block;
  named->was_found = true;
  functions[index].real = real; // last, since other threads search by it
  return index;
}

void *named_pools_hook(const char *symbol, void *real) {
  uint32_t index = 0;
  while (index < function_count && index < ENTRY_POOL_COUNT && functions[index].real != real) index++;
  if (index == function_count) index = add_function(symbol, real);
  if (index >= ENTRY_POOL_COUNT) return real;
  return (void *)(entry_pools + (size_t)index * ENTRY_HANDOUT_BYTES);
}

static _Atomic uint64_t *recent_slot(uint64_t block) {
  return &recent_blocks[(block * 0x9E3779B97F4A7C15u >> 40) % REMEMBERED_BLOCKS];
}

static bool is_recent_block(uint64_t block) { return block && *recent_slot(block) == block; }

// Whether the word lies in a mapped page. mincore fails for any other.
static bool is_address(uint64_t word) {
  uint64_t page = word & -(uint64_t)getpagesize();
  unsigned char is_resident = 0;
  return !mincore((void *)page, 1, &is_resident);
}

// Reads through the kernel, so that a bad address gives 0 and no signal.
static uint64_t word_at(uint64_t address) {
  uint64_t word = 0;
  struct iovec to = {&word, sizeof word};
  struct iovec from = {(void *)address, sizeof word};
  process_vm_readv(getpid(), &to, 1, &from, 1, 0);
  return word;
}

static bool now_holds_new_address(uint64_t address, uint64_t word_before) {
  uint64_t word = word_at(address);
  return word != word_before && word >= LEAST_ADDRESS;
}

// What the memory held before an allocation, wherever the call might store its block.
struct snapshot {
  uint64_t at_argument[REGISTER_ARGUMENTS];
  uint64_t result_address; // of a structure that may be returned in memory, or 0
  uint64_t at_result;
};

// Where the caller wants a structure returned, if the processor has a register for that and it may be in use.
static uint64_t plausible_result_address(const struct call_frame *frame) {
  uint64_t address = result_address_of(frame->registers);
  for (int i = 0; i < GUESSED_ARGUMENTS; i++)
    if (address == frame->registers[i]) return 0;
  bool is_in_callers_frame = address - (uintptr_t)frame->stacked < LARGEST_FRAME;
  return is_in_callers_frame ? address : 0;
}

static struct snapshot take_snapshot(const struct call_frame *frame, int block_source) {
  const uint64_t *arguments = frame->registers;
  struct snapshot before = {0};
  if (block_source == POOL_UNKNOWN) {
    for (int i = 0; i < GUESSED_ARGUMENTS; i++) before.at_argument[i] = word_at(arguments[i]);
    before.result_address = plausible_result_address(frame);
    if (before.result_address) before.at_result = word_at(before.result_address);
  } else if (block_source >= 0 && arguments[block_source]) {
    before.at_argument[block_source] = *(const uint64_t *)arguments[block_source];
  }
  return before;
}

// The size is the first argument that is neither 0 nor an address.
static void guess_size(struct function *function, const uint64_t *arguments) {
  for (int i = 0; i < GUESSED_ARGUMENTS && function->size == POOL_UNKNOWN; i++)
    if (arguments[i] && !is_address(arguments[i])) function->size = i;
}

// The block is what the call returns, or else what it stores through an argument. The first argument is tried
// last, since it is usually the pool itself.
static int guess_block_source(const uint64_t *arguments, const struct snapshot *before, uint64_t result) {
  if (before->result_address && now_holds_new_address(before->result_address, before->at_result))
    return RESULT_IN_MEMORY;
  for (int i = 1; i < GUESSED_ARGUMENTS; i++)
    if (now_holds_new_address(arguments[i], before->at_argument[i]) && !is_address(result)) return i;
  bool first_changed = word_at(arguments[0]) != before->at_argument[0];
  if (result == arguments[0] && first_changed) return 0; // a structure, returned through it
  if ((uint32_t)result >= LEAST_ADDRESS || (result >> 32 && is_address(result))) return POOL_RESULT;
  return first_changed ? 0 : POOL_UNKNOWN;
}

// The block that an allocation gave out, or 0.
static uint64_t allocated_block(int source, const uint64_t *arguments, const struct snapshot *before,
                                uint64_t result) {
  if (source == POOL_RESULT) return result;
  if (source == RESULT_IN_MEMORY) return word_at(result_address_of(arguments));
  if (source < 0 || !arguments[source]) return 0;
  uint64_t block = *(const uint64_t *)arguments[source];
  // A call that stored nothing new, and returned what looks like an error code, has failed.
  bool returned_error = result != arguments[source] && (uint32_t)result > 1;
  if (block == before->at_argument[source] && returned_error) return 0;
  return block;
}

static uint64_t allocate(struct function *function, struct call_frame *frame) {
  const uint64_t *arguments = frame->registers;
  int source = function->block;
  int saved = errno;
  guess_size(function, arguments);
  struct snapshot before = take_snapshot(frame, source);
  errno = saved;

  uint64_t result = entry_forward_whole(frame, function->real);

  saved = errno;
  if (source == POOL_UNKNOWN) {
    source = guess_block_source(arguments, &before, result);
    function->block = source;
  }
  uint64_t block = allocated_block(source, arguments, &before, result);
  if (block) {
    *recent_slot(block) = block;
    function->named->was_followed = true;
  }
  int size = function->size;
  uint64_t bytes = size >= 0 ? arguments[size] : 0;
  mark_block(&frame->return_address, API_gputally_named_block, EVENT_ACQUIRE, block, bytes);
  errno = saved;
  return result;
}

static uint64_t release(struct function *function, struct call_frame *frame) {
  const uint64_t *arguments = frame->registers;
  for (int i = 0; function->block == POOL_UNKNOWN && i < GUESSED_ARGUMENTS; i++)
    if (is_recent_block(arguments[i])) function->block = i;
  int source = function->block;
  uint64_t block = source >= 0 ? arguments[source] : 0;
  if (block && function->named->is_indirect) block = *(const uint64_t *)block;
  function->named->was_called = true;
  if (is_recent_block(block)) function->named->was_followed = true;
  mark_block(&frame->return_address, API_gputally_named_block, EVENT_RELEASE, block, 0);
  return entry_forward_whole(frame, function->real);
}

uint64_t named_pools_intercept(struct call_frame *frame, uint32_t index) {
  struct function *function = &functions[index];
  if (call_in_progress(&frame->return_address) && self.outer.runtime == RUNTIME_POOL)
    return entry_forward_whole(frame, function->real); // one form of the function calls another
  struct outer_call outer = self.outer;
  self.outer = (struct outer_call){&frame->return_address, frame->return_address, RUNTIME_POOL};
  uint64_t result = function->named->allocates ? allocate(function, frame) : release(function, frame);
  self.outer = outer;
  return result;
}

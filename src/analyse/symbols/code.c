#include "analyse/symbols/code.h"

#include "base/invariant.h"
#include "base/text.h"
#include "format/spool.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

static bool is_python(const char *path) {
  return !fnmatch("@(python?(+([0-9.]))?([dt])|libpython*)", text_file_name(path), FNM_EXTMATCH);
}

struct module *code_module(struct code *code, const char *path, const char *build_id) {
  path = table_text(&code->texts, path);
  build_id = table_text(&code->texts, build_id);
  const char *key[] = {path, build_id};
  void **slot = table_slot(&code->modules_by_file, key, sizeof key);
  if (*slot) return *slot;

  struct module *module = NEW(struct module);
  *module = (struct module){.path = path, .build_id = build_id, .is_interpreter = is_python(path)};
  *LIST_ADD(code->modules) = module;
  *slot = module;
  return module;
}

// Returns the one shared copy of an address, which is made if it is new.
static struct address *intern_address(struct code *code, struct address wanted) {
  uint64_t key[] = {(uintptr_t)wanted.module, wanted.offset, wanted.is_variable, wanted.depth};
  void **slot = table_slot(&code->addresses_by_offset, key, sizeof key);
  if (!*slot) {
    struct address *address = NEW(struct address);
    *slot = address;
    *address = wanted;
    *LIST_ADD(code->addresses) = address;
  }
  return *slot;
}

struct address *code_address(struct code *code, struct module *module, uint64_t offset) {
  return intern_address(code, (struct address){.module = module, .offset = offset});
}

struct address *code_variable(struct code *code, struct module *module, uint64_t offset, uint64_t depth) {
  return intern_address(
      code, (struct address){.module = module, .offset = offset, .is_variable = true, .depth = depth});
}

struct address *code_script_address(struct code *code, const char *file, const char *function,
                                    uint32_t line) {
  struct module *module = code_module(code, file, "script");
  module->is_script = true;
  // One line may hold several functions, so the function's name is made part of the address's key.
  uint64_t name = (uintptr_t)table_text(&code->texts, function);
  struct address *address =
      intern_address(code, (struct address){.module = module, .depth = name, .offset = line});
  if (!address->frames.count) code_add_frame(code, address, function, file, line, 0);
  return address;
}

// Returns the one shared copy of a stack, which is made if it is new.
static struct stack *intern_stack(struct code *code, struct address *const *addresses, size_t depth) {
  ASSERT(depth <= MERGED_STACK_MAX_DEPTH);
  size_t bytes = depth * sizeof(struct address *);
  void **slot = table_slot(&code->stacks_by_addresses, addresses, bytes);
  if (!*slot) {
    struct stack *stack = memory_zeroed(sizeof *stack + bytes);
    *slot = stack;
    stack->number = code->stacks.count;
    stack->depth = depth;
    memcpy(stack->addresses, addresses, bytes);
    *LIST_ADD(code->stacks) = stack;
  }
  return *slot;
}

static bool is_recorder(const struct address *address) {
  return !strcmp(text_file_name(address->module->path), RECORDER_FILE_NAME);
}

// The recorder's own frames are left out. One in the middle of a stack means that a runtime made this call
// inside another recorded call, whose stack is all that lies beyond that frame.
struct stack *code_stack(struct code *code, struct address *const *addresses, size_t depth) {
  struct address *kept[MERGED_STACK_MAX_DEPTH] = {0};
  size_t count = 0;
  size_t outer_start = 0;
  for (size_t i = 0; i < depth && count < MERGED_STACK_MAX_DEPTH; i++) {
    if (is_recorder(addresses[i]))
      outer_start = count;
    else
      kept[count++] = addresses[i];
  }
  struct stack *stack = intern_stack(code, kept, count);
  if (outer_start) stack->outer = intern_stack(code, kept + outer_start, count - outer_start);
  return stack;
}

static const char *intern_unless_empty(struct code *code, const char *text) {
  if (!text || !*text) return NULL;
  return table_text(&code->texts, text);
}

void code_add_frame(struct code *code, struct address *address, const char *function, const char *file,
                    uint32_t line, uint32_t shape) {
  struct frame frame = {
      .address = address, .function = intern_unless_empty(code, function), .line = line, .shape = shape};
  if (line) frame.file = intern_unless_empty(code, file);
  *LIST_ADD(address->frames) = frame;
}

void code_add_tail_call(struct code *code, struct address *caller, const char *callee, uint64_t offset) {
  struct tail_call call = {table_text(&code->texts, callee), code_address(code, caller->module, offset)};
  LIST_EACH (earlier, caller->tail_calls)
    if (earlier->address == call.address) return;
  *LIST_ADD(caller->tail_calls) = call;
}

void code_free(struct code *code) {
  LIST_EACH (address, code->addresses) {
    free((*address)->frames.items);
    free((*address)->tail_calls.items);
  }
  free(code->addresses.items);
  free(code->stacks.items);
  free(code->modules.items);
  table_free(&code->stacks_by_addresses, free);
  table_free(&code->addresses_by_offset, free);
  table_free(&code->modules_by_file, free);
  table_free(&code->texts, NULL);
}

// Works out what each function may call, and from that the kernels under which it may run.
#include "inject/kernels/machine/cubin/cubin_file.h"

#include "base/order.h"

#include <stdlib.h>
#include <string.h>

// The section .nv.callgraph is pairs of numbers in four parts. Each part starts with a pair of 0 and its
// code.
struct graph_entry {
  uint32_t symbol;
  int32_t other;
};
enum graph_part {
  PART_CALLS = -1,          // a caller and its callee
  PART_ADDRESS_TAKEN = -2,  // a function and its prototype
  PART_INDIRECT_CALLS = -3, // a caller and the prototype that it calls
  PART_REFERENCES = -4,     // a function and one whose address it has
};

// A kernel is launched and never called, so it has a stack and registers of its own.
static void add_callee(const struct cubin *cubin, struct cubin_function *caller,
                       const struct cubin_function *callee) {
  if (callee && !callee->is_kernel) *LIST_ADD(caller->callees) = (uint32_t)cubin_index_of(cubin, callee);
}

static void read_graph(struct cubin *cubin, struct slice graph, bool *calls_pointers) {
  enum graph_part part = PART_CALLS;
  struct graph_entry entry;
  for (size_t at = 0; elf_read_at(graph, at, &entry, sizeof entry); at += sizeof entry) {
    if (!entry.symbol) part = entry.other;
    struct cubin_function *function = cubin_function_around_symbol(cubin, entry.symbol);
    if (!function) continue;
    if (part == PART_CALLS)
      add_callee(cubin, function, cubin_function_of_symbol(cubin, (uint32_t)entry.other));
    if (part == PART_ADDRESS_TAKEN && cubin_function_of_symbol(cubin, entry.symbol))
      function->is_address_taken = true;
    if (part == PART_INDIRECT_CALLS) calls_pointers[cubin_index_of(cubin, function)] = true;
  }
}

static int by_index(const void *a, const void *b) {
  return order_ascending(*(const uint32_t *)a, *(const uint32_t *)b);
}

static void drop_repeated_callees(struct cubin_function *function) {
  LIST_SORT(function->callees, by_index);
  size_t kept = 0;
  LIST_EACH (callee, function->callees)
    if (!kept || function->callees.items[kept - 1] != *callee) function->callees.items[kept++] = *callee;
  function->callees.count = kept;
}

// A call through a pointer may reach any function whose address is taken, whatever its prototype, since
// programs cast such pointers. Without a call graph, any function may make such a call.
static void list_callees(struct cubin *cubin) {
  bool *calls_pointers = memory_zeroed(cubin->functions.count + 1);
  bool has_graph = false;
  LIST_EACH (section, cubin->file->elf.sections) {
    if (section->header.sh_type != SECTION_CALL_GRAPH) continue;
    read_graph(cubin, section->content, calls_pointers);
    has_graph = true;
  }
  LIST_EACH (function, cubin->functions) {
    LIST_EACH (relocation, function->relocations)
      if (!relocation->function_offset) add_callee(cubin, function, relocation->function);
    if (!has_graph || calls_pointers[cubin_index_of(cubin, function)]) {
      LIST_EACH (callee, cubin->functions)
        if (callee->is_address_taken) add_callee(cubin, function, callee);
    }
    drop_repeated_callees(function);
  }
  free(calls_pointers);
}

// Kernels are followed one after the other, so a function that this one has reached lists it last.
static bool is_reached(const struct cubin_function *function, uint32_t kernel) {
  return function->kernels.count && function->kernels.items[function->kernels.count - 1] == kernel;
}

// `reached` is room for as many indexes as there are functions.
static void follow_kernel(struct cubin *cubin, uint32_t kernel, uint32_t *reached) {
  struct cubin_function *functions = cubin->functions.items;
  size_t count = 0;
  reached[count++] = kernel;
  *LIST_ADD(functions[kernel].kernels) = kernel;
  uint32_t most_registers = 0;
  for (size_t i = 0; i < count; i++) {
    const struct cubin_function *function = &functions[reached[i]];
    if (function->registers > most_registers) most_registers = function->registers;
    LIST_EACH (callee, function->callees) {
      if (is_reached(&functions[*callee], kernel)) continue;
      *LIST_ADD(functions[*callee].kernels) = kernel;
      reached[count++] = *callee;
    }
  }
  for (size_t i = 0; i < count; i++) {
    struct cubin_function *function = &functions[reached[i]];
    if (most_registers > function->registers_with_callers) function->registers_with_callers = most_registers;
    if (functions[kernel].stack_bytes == CUBIN_UNBOUNDED) function->may_recurse = true;
  }
}

void cubin_follow_calls(struct cubin *cubin) {
  list_callees(cubin);
  LIST_EACH (function, cubin->functions) function->registers_with_callers = function->registers;
  uint32_t *reached = memory_zeroed((cubin->functions.count + 1) * sizeof *reached);
  for (uint32_t i = 0; i < cubin->functions.count; i++)
    if (cubin->functions.items[i].is_kernel) follow_kernel(cubin, i, reached);
  free(reached);
}

bool cubin_calls_only_what_never_returns(const struct cubin_function *function) {
  LIST_EACH (callee, function->external_callees)
    if (strcmp(*callee, "__assertfail") != 0) return false;
  return !function->callees.count;
}

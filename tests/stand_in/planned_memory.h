// The part of kernel_driver.c for virtual memory, for the memory of graphs, and for calls that are newer than
// the checker. These only give addresses and handles: no memory lies behind them.
#pragma once

enum { FIRST_GRAPH = 0x500 };
enum { ALLOCATION_NODE_BYTES = 13, ALLOCATION_NODE_ADDRESS }; // words of CUDA_MEM_ALLOC_NODE_PARAMS

uint64_t stand_in_graph_address = (uint64_t)1 << 42; // what a graph's next allocation gets

// clang-format off
SUCCEEDS(cuMemMap) SUCCEEDS(cuMemUnmap) SUCCEEDS(cuMemAddressFree)
SUCCEEDS(cuGraphDestroy) SUCCEEDS(cuGraphExecDestroy) SUCCEEDS(cuGraphAddMemFreeNode)
SUCCEEDS(cuGraphAddNode_v3) SUCCEEDS(cuGraphNodeSetParams_v2)
SUCCEEDS(cuMemcpyWithAttributesAsync) SUCCEEDS(cuMemcpy3DWithAttributesAsync)
SUCCEEDS(cuMemTeleportAsync) SUCCEEDS(cuMemGetTeleportRange) // no driver has these two
GIVES(cuGraphCreate, uint64_t, FIRST_GRAPH) GIVES(cuGraphInstantiateWithFlags, uint64_t, FIRST_GRAPH + 1)
    // clang-format on

    int cuMemAddressReserve(uint64_t *start, size_t bytes, size_t alignment, uint64_t wanted) {
  (void)bytes, (void)alignment;
  *start = wanted;
  return 0;
}

int cuGraphAddMemAllocNode(uint64_t *node, uint64_t graph, void *dependencies, size_t count,
                           uint64_t *words) {
  (void)dependencies, (void)count;
  *node = graph;
  words[ALLOCATION_NODE_ADDRESS] = stand_in_graph_address;
  return note("plan %lu", words[ALLOCATION_NODE_BYTES]);
}

int cuGetProcAddress(const char *name, void **function) {
  *function = strcmp(name, "cuMemTeleportAsync") ? NULL : (void *)cuMemTeleportAsync;
  return *function ? 0 : NOT_FOUND;
}

// Asks as a kernel would whether the address is anybody's, and waits for the answer.
uint32_t stand_in_ask(uint32_t index, uint64_t address) {
  uint64_t log = *word_at((uint64_t)checkers_module->state + STATE_LOG);
  uint64_t question = log + LOG_QUESTIONS + (uint64_t)index * QUESTION_BYTES;
  __atomic_store_n(word_at(question + QUESTION_ADDRESS), address, __ATOMIC_SEQ_CST);
  while (!__atomic_load_n(half_word_at(question + QUESTION_ANSWER), __ATOMIC_SEQ_CST)) usleep(1000);
  return *half_word_at(question + QUESTION_ANSWER);
}

// Waits as a kernel would until the host has recorded the log's first entry.
void stand_in_await_receipt(void) {
  uint64_t log = *word_at((uint64_t)checkers_module->state + STATE_LOG);
  while (__atomic_load_n(half_word_at(log + ENTRY_EARLY_KEY), __ATOMIC_SEQ_CST)) usleep(1000);
}

// How many pages of the device's heap kernels have been given room for.
uint64_t stand_in_heap_pages(void) {
  return word_at(*word_at((uint64_t)checkers_module->state + STATE_WORK) + WORK_HEAP)[1];
}

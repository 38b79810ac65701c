// The part of kernel_driver.c for virtual memory, for the memory of graphs, and for calls that are newer than
// the checker. No memory lies behind the addresses that a test chooses.
#pragma once

enum { FIRST_GRAPH = 0x500 };
enum { ALLOCATION_NODE_BYTES = 13, ALLOCATION_NODE_ADDRESS }; // words of CUDA_MEM_ALLOC_NODE_PARAMS

uint64_t stand_in_graph_address = (uint64_t)1 << 42; // what a graph's next allocation gets

// clang-format off
SUCCEEDS(cuMemMap) SUCCEEDS(cuMemUnmap) SUCCEEDS(cuMemAddressFree) SUCCEEDS(cuMemSetAccess)
SUCCEEDS(cuGraphDestroy) SUCCEEDS(cuGraphExecDestroy) SUCCEEDS(cuGraphAddMemFreeNode)
SUCCEEDS(cuGraphAddNode_v3) SUCCEEDS(cuGraphNodeSetParams_v2)
SUCCEEDS(cuMemcpyWithAttributesAsync) SUCCEEDS(cuMemcpy3DWithAttributesAsync)
SUCCEEDS(cuMemTeleportAsync) SUCCEEDS(cuMemGetTeleportRange) // no driver has these two
GIVES(cuGraphCreate, uint64_t, FIRST_GRAPH) GIVES(cuGraphInstantiateWithFlags, uint64_t, FIRST_GRAPH + 1)
    // clang-format on

    int cuMemAddressReserve(uint64_t *start, size_t bytes, size_t alignment, uint64_t wanted) {
  (void)alignment;
  *start = wanted;
  if (wanted) return 0;
  void *mapped = mmap(NULL, bytes + PAGE_BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  *start = (uint64_t)mapped + -(uint64_t)mapped % PAGE_BYTES;
  return 0;
}

// A handle points to how much of the device's memory it takes.
int cuMemCreate(size_t **handle, size_t bytes, const int *properties) {
  enum { LOCATION_TYPE = 2, ON_DEVICE = 1 };
  bool is_on_device = properties[LOCATION_TYPE] == ON_DEVICE;
  if (is_on_device && bytes > *available) return OUT_OF_MEMORY;
  *handle = malloc(sizeof **handle);
  **handle = is_on_device ? bytes : 0;
  *available -= **handle;
  return note("create %s %zu", is_on_device ? "device" : "host", bytes);
}

int cuMemRelease(size_t *handle) {
  *available += *handle;
  free(handle);
  return note("release");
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

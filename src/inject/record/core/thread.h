// What the recorder keeps for each thread. Only that thread touches it.
#pragma once

#include "format/record.h"
#include "inject/record/core/stack.h"
#include "inject/record/loader/binding.h"
#include "inject/record/offload/frame_watch.h"
#include "inject/record/singletons/storage.h"

// The innermost intercepted call in progress.
struct outer_call {
  const uint64_t *slot; // where its return address is on the stack; NULL if there is no such call
  uint64_t return_address;
  uint8_t runtime;
};

// A variable's name, or a source position, that the spool already has.
enum { KNOWN_NAME_COUNT = 509 };
struct known_name {
  const char *name;
  uint64_t validity;
  uint32_t number;
};

// A thread's large tables. Static thread-local storage would take them out of each thread's stack. When a
// thread ends, the next new thread takes its workspace over.
struct workspace {
  _Atomic bool taken;
  struct workspace *next;
  struct stack_memory stacks;
  struct frame_watch frames;
  struct thread_storage thread_locals;
  struct local_binding bindings[LOCAL_BINDING_COUNT];
  struct known_name names[KNOWN_NAME_COUNT];
  char loader_error[1024];             // what dlerror would have said, had we not used the loader
  struct region_step *regions;         // mapped when first needed
  struct component *components;        // likewise
  struct merged_stacks *merged_stacks; // likewise
  struct held_range *held_ranges;      // likewise
};

struct thread {
  struct workspace *workspace;
  struct outer_call outer;
  struct launch_counter *counter; // NULL if there is none to spare
  uint64_t launch_stream;         // the handle that its last launch went to, or 0
  uint32_t launch_turn;           // the streams_turn of that launch
  uint32_t counter_generation;    // the spool_generation that `counter` belongs to
  uint32_t id;                    // from 1, given at its first event
  uint32_t failures;              // how many intercepted calls have failed
  uint32_t device;                // the selected OpenACC device plus 1, or 0 until it is first needed
  uint32_t constructs, region_steps;
  uint32_t library_groups;   // how many NCCL groups it has open
  uint32_t held_range_count; // cuda/library_ranges.h
  bool is_in_library_work;
  uint32_t bytes_for_gap;  // by how much the pool's next block is larger than the program would have got
  bool has_request;        // marks/tensor_requests.c keeps these two
  bool holds_loader_error; // dlerror has yet to return the workspace's `loader_error`
  bool is_in_dlclose;
  bool busy; // inside the recorder, whose own calls must not be recorded
};

extern _Thread_local struct thread self __attribute__((tls_model("initial-exec")));

// The slow part of thread_workspace.
struct workspace *thread_claim_workspace(void);

// The first in the list of all threads' workspaces, which may be walked without a lock.
struct workspace *thread_workspaces(void);

// NULL if there is no memory for one.
static inline struct workspace *thread_workspace(void) {
  return self.workspace ? self.workspace : thread_claim_workspace();
}

// Zeroed pages that never pass through the program's allocator. NULL on failure; errno is kept.
void *thread_map_pages(size_t bytes);

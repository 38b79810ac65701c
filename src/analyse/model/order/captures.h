// What streams have captured into graphs: the accesses that each launch repeats, the races between a graph's
// branches, and the host memory that its copies need.
#pragma once

#include "analyse/model/order/schedule.h"

struct action;
struct process;

// The variant of a FACT_GRAPH_USES_FREED. Summaries store it.
enum freed_memory { FREED_PAGEABLE_MEMORY, FREED_PINNED_MEMORY };

// One side of a captured copy that is not in device memory.
struct host_operand {
  struct operation_label copy;
  struct byte_run bytes;
  bool is_written;
  enum freed_memory memory;     // these two are set once it has been freed
  const struct stack *freed_at; // or NULL
};

// It is shared by the streams that capture, the graph, and the executable graphs that are made from that.
struct capture {
  size_t references;
  size_t open_streams; // that are still capturing
  bool is_outdated;    // the graph was edited during the capture
  struct schedule schedule;
  LIST(struct access) accesses;
  LIST(struct host_operand) host_operands;
  LIST(struct race) races;      // that wait for a launch
  const struct stack *launched; // where it was first launched, or NULL
};

// It starts zeroed.
struct captures {
  struct rangemap by_graph; // or by executable graph
  struct rangemap all;      // by their own addresses
};

// A stream begins or joins the graph's capture, which it must leave with captures_end.
struct capture *captures_begin(struct process *process, uint64_t graph);
void captures_end(struct captures *captures, struct capture *capture);

// From now on, `graph` does what `source` does.
void captures_copy(struct captures *captures, uint64_t graph, uint64_t source);
// What the graph does is no longer known. A graph of 0 stands for all.
void captures_forget(struct captures *captures, uint64_t graph);

// These two are for an operation that was captured.
void captures_add_access(struct process *process, struct operation *operation, const struct access *access);
void captures_add_copy(struct process *process, const struct operation *operation,
                       const struct transfer_event *transfer);

void captures_lose_host_memory(struct captures *captures, struct byte_run bytes, enum freed_memory memory,
                               const struct stack *stack);

// Makes facts of what is wrong with the graph itself. It gives the graph's capture, or NULL if there is none.
const struct capture *captures_launch(struct process *process, const struct action *launch);

// No stream may be capturing.
void captures_free(struct captures *captures);

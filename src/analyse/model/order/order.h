// The order of a process's work in streams, and the races that it leaves open. This is what the rest of the
// model sees of this folder:
//
//   streams.c   the streams, and which schedule each puts its work into
//   waits.c     signals and waits           work.c     operations and their accesses
//   schedule.c  recent operations, with     clocks.c   their order, and   uses.c  their accesses by address
//   captures.c  graphs                      races.c    facts              regions.c  overlap
#pragma once

#include "analyse/model/order/captures.h"
#include "analyse/model/order/races.h"

struct resource;

struct order {
  uint64_t now;               // the time of the latest step
  struct rangemap streams;    // by number
  struct rangemap by_handle;  // the streams that the program can destroy
  struct rangemap operations; // by number
  struct rangemap enqueued;   // by thread: what its latest EVENT_ENQUEUE began
  struct schedule running;
  struct lane host; // for calls that use device memory in no stream
  struct captures captures;
  struct races races;

  uint32_t first_busy_stream; // the number of the first that had work
  bool has_several_busy_streams, has_launches;
  bool checks_kernels;
  bool has_skipped_gated_work;
};

// `order` must be zeroed, and stay at its address.
void order_begin(struct order *order);

// These take in records. Each of the first group comes after the event's other effects on the model.
void order_launch(struct process *process, const struct action *action);
void order_acquire(struct process *process, const struct action *action);
void order_copy_graph(struct process *process, const struct action *action);
void order_transfer(struct process *process, const struct action *action);
void order_free_host_memory(struct process *process, const struct action *action);

void order_release(struct process *process, const struct action *action); // while the resource is still live
void order_enqueue(struct process *process, const struct action *action);
void order_signal(struct process *process, const struct action *action);
void order_stream_wait(struct process *process, const struct action *action);
void order_host_wait(struct process *process, const struct action *action);
void order_host_function(struct process *process, const struct action *action);
void order_capture(struct process *process, const struct action *action);
bool order_learn_stream(struct process *process, const struct stream_description *described);
bool order_learn_access(struct process *process, const struct access_description *described);

// A resource of any type begins or ends.
void order_note_resource(struct process *process, const struct resource *resource);
void order_forget_resource(struct process *process, const struct resource *resource,
                           const struct stack *stack);
// A new mapping gets new memory on the device, whatever was mapped at its address before.
void order_note_mapping(struct process *process, const struct action *action);
// A context has ended, and its work with it.
void order_end_context(struct process *process);

// Notes the gaps in what was checked.
void order_finish(struct process *process);
void order_free(struct order *order);

// Turns a kernel's checks on before it runs, and allows for the kernels that have none.
#include "inject/kernels/host/arguments.h"
#include "inject/kernels/host/call_sites.h"
#include "inject/kernels/host/flag_order.h"
#include "inject/kernels/host/footprints.h"
#include "inject/kernels/host/graph_blocks.h"
#include "inject/kernels/host/graph_hooks.h"
#include "inject/kernels/host/guards.h"
#include "inject/kernels/host/heap.h"
#include "inject/kernels/host/hooks.h"
#include "inject/kernels/host/library_calls.h"
#include "inject/kernels/host/reachable.h"
#include "inject/kernels/host/stacks.h"
#include "inject/kernels/host/stored_pointers.h"
#include "inject/kernels/host/streams.h"
#include "inject/kernels/host/tensors.h"
#include "inject/kernels/host/unknown_work.h"
#include "inject/kernels/host/waits.h"
#include "inject/kernels/host/writes.h"

// We do not follow which graph holds which kernel, so what is true of one graph is taken to be true of all.
static bool graphs_have_unchecked_kernels;
static bool graphs_have_machine_code;
static bool graphs_write_unseen;    // some of their writes leave no mark
static bool graphs_follow_pointers; // those may go through pointers that are stored in memory
static bool graphs_write_anywhere;  // or it is not known where they go

struct launch {
  uint64_t function;
  uint64_t stream; // 0 for a node of a graph
  struct launch_shape shape;
  void *const *arguments; // NULL if they are not known, or are among the extras
  void *const *extras;
};

static struct launch_arguments arguments_of(struct launch launch) {
  return (struct launch_arguments){launch.function, launch.arguments, launch.extras};
}

static struct launch_shape shape_of(const uint32_t grid_then_block[6]) {
  const uint32_t *thread_block = grid_then_block + 3;
  return (struct launch_shape){
      .threads_in_block = thread_block[0] * thread_block[1] * thread_block[2],
      .grid_width = grid_then_block[0],
  };
}

struct exposure {
  struct context *context;
  const struct call_site *launch;
};

// A broken guard is blamed on the unchecked launches that were given a pointer into its allocation.
static void expose(uint64_t pointer, bool may_be_whole, void *data) {
  (void)may_be_whole;
  const struct exposure *exposure = data;
  struct allocation *allocation = allocations_at(pointer);
  if (!allocation || allocation->context != exposure->context || allocation->is_freed) return;
  if (!allocation->is_exposed) *LIST_ADD(exposure->context->exposed) = allocation->start;
  allocation->is_exposed = true;
  guards_suspect(allocation, exposure->launch->number);
}

// What is known of the writes that a launch makes without marking them.
enum unseen_writes { NO_UNSEEN_WRITES, UNSEEN_WRITES_ARE_MARKED, UNSEEN_WRITES_GO_ANYWHERE };

// Marks what the kernel may write unseen. A library's call whose arguments tell that has its own marks.
static enum unseen_writes mark_unseen_writes(struct context *context, struct launch launch,
                                             const struct kernel *kernel) {
  if (!kernel->writes_unseen) {
    stored_pointers_note_kernel(kernel, arguments_of(launch));
    return NO_UNSEEN_WRITES;
  }
  if (library_calls_know_writes() || reachable_mark(context, launch.stream, kernel, arguments_of(launch)))
    return UNSEEN_WRITES_ARE_MARKED;
  return UNSEEN_WRITES_GO_ANYWHERE;
}

// Whatever is queued in the stream after this finds the shadow up to date.
static void prepare_shadow(struct context *context, uint64_t stream, enum unseen_writes unseen) {
  graph_blocks_forget_orphans(); // code that is loaded late may be given their addresses
  waits_prepare_launch(context, stream);
  if (unseen != NO_UNSEEN_WRITES) {
    context->unchecked_launches++;
    guards_fill_waiting(context, stream);
  }
  if (unseen == UNSEEN_WRITES_GO_ANYWHERE) writes_mark_everything(context, stream);
  shadow_catch_up(&context->shadow);
  tensors_flush(context, stream);
}

// The updates of the tensors that are made in a capture become nodes before the kernel's.
static void prepare_captured_shadow(struct context *context, uint64_t stream, enum unseen_writes unseen) {
  if (!stream_capturing_graph(stream)) return; // the capture has gone wrong, so the launch fails
  if (unseen == UNSEEN_WRITES_GO_ANYWHERE) writes_mark_everything(context, stream);
  tensors_flush(context, stream);
}

// For a launch, or a kernel that is put into a graph. Only the second can do without a context.
static const struct call_site *prepare(const struct checked_call *call, struct context *context,
                                       struct launch launch) {
  const struct kernel *kernel = kernels_prepare(launch.function, context);
  struct call_site *call_site = call_sites_of(call, kernel);
  bool runs_now = launch.stream && !stream_is_capturing(launch.stream);
  enum unseen_writes unseen = mark_unseen_writes(context, launch, kernel);
  if (!runs_now) {
    call_site->is_in_graph = true;
    flag_order_note_graph_kernel(kernel, arguments_of(launch));
    if (!kernel->is_checked) graphs_have_unchecked_kernels = true;
    if (kernel->is_machine_code) graphs_have_machine_code = true;
    if (unseen != NO_UNSEEN_WRITES) graphs_write_unseen = true;
    if (unseen == UNSEEN_WRITES_GO_ANYWHERE) graphs_write_anywhere = true;
    if (kernel->writes_unseen && !library_calls_know_writes()) graphs_follow_pointers = true;
  }
  if (!context) return call_site;

  stacks_make_room(context, kernel->image);
  stacks_catch_up(context);
  heap_prepare(context, kernel);
  if (launch.stream) {
    tensors_note_launch(context, launch.stream, kernel, arguments_of(launch));
    library_calls_mark_tensors(context, launch.stream);
    if (runs_now)
      prepare_shadow(context, launch.stream, unseen);
    else
      prepare_captured_shadow(context, launch.stream, unseen);
    library_calls_before_launch(context, launch.stream);
  }
  if (runs_now && kernel->is_checked && !kernel->is_machine_code)
    arguments_prepare(context, launch.stream, kernel, launch.arguments);
  if (kernel->writes_unseen)
    launch_words_visit(arguments_of(launch), expose, &(struct exposure){context, call_site});
  call_site_note_launch(call_site, context, launch.shape);
  if (kernel->is_machine_code)
    arguments_note_words(context, runs_now ? launch.stream : 0, call_site, launch.function, launch.arguments);
  return call_site;
}

static struct call_site_event counts_of_launch(bool is_checked, bool is_machine_code) {
  return (struct call_site_event){.checked_launches = is_checked,
                                  .machine_code_launches = is_checked && is_machine_code};
}

// Makes the program's launch, and gives up the lock. The context may be NULL.
static uint32_t forward_launch(struct checked_call *call, struct context *context,
                               struct queued_launch launch, struct call_site_event counts) {
  uint64_t serial = 0;
  uint32_t flag_uses = 0;
  struct trace *trace = NULL;
  if (context && !stream_is_capturing(launch.stream)) {
    serial = context->serial;
    waits_begin_launch(context, launch.stream);
    flag_uses = flag_order_of_launch(launch.call_site ? launch.call_site->kernel : NULL, launch.arguments);
    trace = footprints_before_launch(context, launch);
  }
  lock_give();
  if (flag_uses & FLAG_MAY_WAIT) recorder->note_flag_use(call, true);
  uint32_t result = hook_forward(call);
  lock_take();
  waits_end_launch(serial);
  context = trace ? contexts_find_serial(serial) : NULL;
  if (context) counts.traced_launches = footprints_after_launch(context, call, trace, !result);
  lock_give();
  if (!result && (flag_uses & FLAG_MAY_SIGNAL)) recorder->note_flag_use(call, false);
  if (!result && counts.checked_launches)
    recorder->record_call_site(call, &(struct event){.call_site = counts});
  return result;
}

static uint32_t launch_kernel(struct checked_call *call, struct launch launch) {
  lock_take();
  struct context *context = contexts_current();
  if (context && context->quarantine.pending.count && launch.function && !stream_is_capturing(launch.stream))
    context = arguments_await_frees(context, launch.stream, kernels_prepare(launch.function, context),
                                    launch.arguments);
  // Without a context the launch fails, and cudart then makes one and launches again.
  struct queued_launch queued = {.stream = launch.stream, .arguments = arguments_of(launch)};
  if (!context || !launch.function)
    return forward_launch(call, context, queued, counts_of_launch(false, false));
  queued.call_site = prepare(call, context, launch);
  const struct kernel *kernel = queued.call_site->kernel;
  return forward_launch(call, context, queued, counts_of_launch(kernel->is_checked, kernel->is_machine_code));
}

uint32_t hook_launch(struct checked_call *call) {
  uint32_t grid_then_block[6];
  for (size_t i = 0; i < COUNT_OF(grid_then_block); i++)
    grid_then_block[i] = (uint32_t)call->arguments[1 + i];
  struct launch launch = {
      .function = call->arguments[0],
      .stream = hook_stream(call),
      .shape = shape_of(grid_then_block),
      .arguments = (void *)HOOK_OPERAND(call, parameters),
      .extras = (void *)HOOK_OPERAND(call, description),
  };
  return launch_kernel(call, launch);
}

uint32_t hook_launch_ex(struct checked_call *call) {
  const struct abi_launch *configuration = (const void *)call->arguments[0];
  if (!configuration) return hook_forward(call);
  struct launch launch = {
      .function = call->arguments[1],
      .stream = hook_explicit_stream(call, configuration->stream),
      .shape = shape_of(configuration->grid_then_block),
      .arguments = (void *)call->arguments[2],
      .extras = (void *)call->arguments[3],
  };
  return launch_kernel(call, launch);
}

// The oldest calls set a launch's shape and arguments beforehand, and those are not followed.
uint32_t hook_launch_legacy(struct checked_call *call) {
  struct launch launch = {.function = call->arguments[0], .stream = hook_stream(call)};
  return launch_kernel(call, launch);
}

static enum unseen_writes mark_for_graph(struct context *context, uint64_t stream) {
  stored_pointers_note_graph_launch();
  if (graphs_write_anywhere || unknown_work_is_in_graphs()) return UNSEEN_WRITES_GO_ANYWHERE;
  if (graphs_follow_pointers && !reachable_mark_for_graph(context, stream)) return UNSEEN_WRITES_GO_ANYWHERE;
  return graphs_write_unseen ? UNSEEN_WRITES_ARE_MARKED : NO_UNSEEN_WRITES;
}

uint32_t hook_launch_graph(struct checked_call *call) {
  uint64_t stream = hook_stream(call);
  struct queued_launch queued = {.stream = stream};
  lock_take();
  struct context *context = contexts_current();
  if (!context) return forward_launch(call, NULL, queued, counts_of_launch(false, false));
  stacks_catch_up(context);
  tensors_note_launch(context, stream, NULL, (struct launch_arguments){0});
  if (stream_is_capturing(stream)) {
    prepare_captured_shadow(context, stream, UNSEEN_WRITES_GO_ANYWHERE);
  } else {
    prepare_shadow(context, stream, mark_for_graph(context, stream));
    graph_blocks_note_launch(context);
    arguments_prepare_unknown(context, stream);
  }
  return forward_launch(call, context, queued,
                        counts_of_launch(!graphs_have_unchecked_kernels, graphs_have_machine_code));
}

// The first version of the node's structure has no `kernel`.
static void prepare_node(const struct checked_call *call, const struct abi_kernel_node *node,
                         bool may_name_kernel) {
  struct launch launch = {
      .function = node->function,
      .shape = shape_of(node->grid_then_block),
      .arguments = node->arguments,
      .extras = node->extra,
  };
  if (!launch.function && may_name_kernel) launch.function = node->kernel;
  if (launch.function) prepare(call, contexts_current(), launch);
}

uint32_t hook_kernel_node(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  const struct abi_kernel_node *node = (const void *)HOOK_OPERAND(call, description);
  if (result || !node) return result;
  lock_take();
  prepare_node(call, node, api_has(call->api, CALL_MAY_NAME_KERNEL));
  lock_give();
  return 0;
}

static void mark_copy_batch(const struct abi_copy_batch_node *batch) {
  for (size_t i = 0; i < batch->count; i++) writes_mark_box(box_of_bytes(batch->to[i], batch->bytes[i]));
  stored_pointers_note_unknown_copy();
}

uint32_t hook_any_node(struct checked_call *call) {
  struct abi_node *node = (void *)HOOK_OPERAND(call, description);
  if (!node) return hook_forward(call);
  uint32_t result = graph_hooks_add_node(call, node);
  if (result) return result;
  lock_take();
  switch (node->type) {
  case ABI_NODE_KERNEL: prepare_node(call, &node->kernel, true); break;
  case ABI_NODE_COPY: writes_mark_copy_node(&node->copy.copy); break;
  case ABI_NODE_FILL: writes_mark_fill_node(&node->fill); break;
  case ABI_NODE_MEMORY_OPERATIONS: graphs_write_anywhere = true; break;
  case ABI_NODE_COPY_BATCH: mark_copy_batch(&node->copy_batch); break;
  default: unknown_work_note_node(node->type);
  }
  lock_give();
  return 0;
}

#include "analyse/collect/kept_sources.h"

#include "analyse/symbols/owners.h"

struct keeper {
  struct sources *sources;
  struct archive_writer *archive;
  struct table done; // stacks, frames and lines
};

static bool is_first_time(struct keeper *keeper, const void *what, uint64_t line) {
  void **slot = table_slot(&keeper->done, (uint64_t[]){(uintptr_t)what, line}, 2 * sizeof(uint64_t));
  bool is_first = !*slot;
  *slot = keeper;
  return is_first;
}

static void keep_frame(struct keeper *keeper, const struct frame *frame) {
  if (!frame->file || !is_first_time(keeper, frame, 0) || owner_of_frame(frame)) return;
  uint64_t line = frame->line > EXCERPT_MARGIN ? frame->line - EXCERPT_MARGIN : 1;
  for (; line <= (uint64_t)frame->line + EXCERPT_MARGIN; line++) {
    const char *text = sources_line(keeper->sources, frame->file, line);
    if (text && is_first_time(keeper, frame->file, line))
      archive_describe(keeper->archive,
                       &(struct description){DESCRIBE_SOURCE, 1, 2, &line, {frame->file, text}});
  }
}

static void keep_stack(struct keeper *keeper, const struct stack *stack) {
  for (size_t i = 0, depth = is_first_time(keeper, stack, 0) ? stack->depth : 0; i < depth; i++) {
    LIST_EACH (frame, stack->addresses[i]->frames) keep_frame(keeper, frame);
    LIST_EACH (call, stack->addresses[i]->tail_calls)
      LIST_EACH (frame, call->address->frames) keep_frame(keeper, frame);
  }
}

void kept_sources_add(struct history *history, const struct process_history *process,
                      struct archive_writer *archive) {
  struct keeper keeper = {history->sources, archive, {0}};
  LIST_EACH (fact, process->facts.all) {
    keep_stack(&keeper, (*fact)->key.stack);
    LIST_EACH (remark, (*fact)->remarks) keep_stack(&keeper, remark->stack);
  }
  table_free(&keeper.done, NULL);
}

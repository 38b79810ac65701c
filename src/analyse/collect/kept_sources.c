#include "analyse/collect/kept_sources.h"

#include "analyse/symbols/directives.h"
#include "analyse/symbols/owners.h"

#include <string.h>

struct keeper {
  struct sources *sources;
  struct archive_writer *archive;
  struct table done; // stacks, frames and lines
};

// `what` is a stack or a frame, with a line of 0, or else a file's name.
static bool is_first_time(struct keeper *keeper, const void *what, uint64_t line) {
  void **slot = table_slot(&keeper->done, (uint64_t[]){(uintptr_t)what, line}, 2 * sizeof(uint64_t));
  bool is_first = !*slot;
  *slot = keeper;
  return is_first;
}

static void keep_lines(struct keeper *keeper, const char *file, uint64_t first, uint64_t last) {
  for (uint64_t line = first; line <= last; line++) {
    const char *text = sources_line(keeper->sources, file, line);
    if (!text || !is_first_time(keeper, file, line)) continue;
    struct source_description source = {.line = line, .file = file, .text = text};
    archive_describe(keeper->archive, DESCRIPTION(&source));
  }
}

// Only the user's own code is kept, and not that of libraries.
static void keep_frame(struct keeper *keeper, const struct frame *frame) {
  if (!frame->file || !is_first_time(keeper, frame, 0) || owner_of_frame(frame)) return;
  struct line_range lines = directive_lines(keeper->sources, frame->file, frame->line);
  uint64_t first = lines.first > EXCERPT_MARGIN ? lines.first - EXCERPT_MARGIN : 1;
  keep_lines(keeper, frame->file, first, lines.last + EXCERPT_MARGIN);
}

static void keep_stack(struct keeper *keeper, const struct stack *stack) {
  if (!is_first_time(keeper, stack, 0)) return;
  for (size_t i = 0; i < stack->depth; i++) {
    LIST_EACH (frame, stack->addresses[i]->frames) keep_frame(keeper, frame);
    LIST_EACH (call, stack->addresses[i]->tail_calls)
      LIST_EACH (frame, call->address->frames) keep_frame(keeper, frame);
  }
}

// Whether a stale read is reported can depend on which variables the program's updates name.
static void keep_updates(struct keeper *keeper, const struct history *history) {
  LIST_EACH (stack, history->code.stacks)
    if (history_is_openacc_update(history, *stack)) keep_stack(keeper, *stack);
}

// A stale read at a Fortran directive is reported at the line of its construct that uses the variable.
static void keep_constructs(struct keeper *keeper, const struct stack *stack) {
  if (!stack->depth) return;
  LIST_EACH (frame, stack->addresses[0]->frames) {
    const char *text = frame->file ? sources_line(keeper->sources, frame->file, frame->line) : NULL;
    if (!text || !strcasestr(text, "$acc")) continue;
    uint64_t last = directive_lines(keeper->sources, frame->file, frame->line).last;
    keep_lines(keeper, frame->file, last + 1, last + LONGEST_CONSTRUCT);
  }
}

void kept_sources_add(struct history *history, const struct process_history *process,
                      struct archive_writer *archive) {
  struct keeper keeper = {.sources = history->sources, .archive = archive};
  LIST_EACH (fact, process->facts.all) {
    keep_stack(&keeper, (*fact)->key.stack);
    if (process->tally.watched_processes) keep_constructs(&keeper, (*fact)->key.stack);
    LIST_EACH (remark, (*fact)->remarks) keep_stack(&keeper, remark->stack);
  }
  LIST_EACH (movement, process->movements.all) keep_stack(&keeper, movement->stack);
  if (process->tally.watched_processes) keep_updates(&keeper, history);
  table_free(&keeper.done, NULL);
}

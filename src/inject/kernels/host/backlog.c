#include "inject/kernels/host/backlog.h"

#include "inject/kernels/host/streams.h"
#include "inject/kernels/host/tensors.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_CHORES = 1024 };

enum chore_kind { CHORE_MARK, CHORE_SEARCH };

struct chore {
  enum chore_kind kind;
  uint64_t stream; // its identity
  struct allocation *allocation;
  struct box box;

  struct allocation *source; // for a mark of only what is written there, or NULL
  struct box source_box;
  uint32_t least_run, site; // for a search
};

void backlog_free(struct backlog *backlog) {
  free(backlog->waiting.items);
  free(backlog->queued_marks.items);
}

static void add(chore_list *list, struct chore chore) {
  *LIST_ADD(*list) = chore;
  chore.allocation->chore_count++;
  if (chore.source) chore.source->chore_count++;
}

static void drop(const struct chore *chore) {
  chore->allocation->chore_count--;
  if (chore->source) chore->source->chore_count--;
}

static void run(const struct chore *chore, uint64_t stream) {
  struct context *context = chore->allocation->context;
  if (chore->kind == CHORE_MARK) {
    writes_paint(context, stream, chore->box, chore->source ? &chore->source_box : NULL);
    return;
  }
  for (uint64_t slice = 0; slice < chore->box.slices; slice++)
    shadow_find_unwritten(&context->shadow, stream, box_slice(chore->box, slice), chore->least_run,
                          chore->site);
  context->backlog.has_searched = true;
}

// Makes all marks at once, which needs no kernel. It may hide a fault of a kernel that is still queued.
static void hasten_marks(struct context *context) {
  struct backlog *backlog = &context->backlog;
  LIST_EACH (chore, backlog->queued_marks) {
    if (!chore->allocation->is_freed) writes_mark_at_once(chore->allocation, chore->box, NULL);
    drop(chore);
  }
  backlog->queued_marks.count = 0;

  size_t kept = 0;
  LIST_EACH (chore, backlog->waiting) {
    if (chore->kind == CHORE_SEARCH) {
      backlog->waiting.items[kept++] = *chore;
      continue;
    }
    writes_mark_at_once(chore->allocation, chore->box, NULL);
    drop(chore);
  }
  backlog->waiting.count = kept;
  backlog->stream_of_marks = 0;
}

// A loop that copies the same bytes again and again adds nothing.
static bool is_listed(const chore_list *list, const struct chore *chore) {
  LIST_EACH (other, *list) {
    if (other->kind != chore->kind || other->allocation != chore->allocation) continue;
    if (other->stream != chore->stream || other->site != chore->site) continue;
    if (!memcmp(&other->box, &chore->box, sizeof chore->box)) return true;
  }
  return false;
}

void backlog_add_mark(struct allocation *allocation, uint64_t stream, struct box box,
                      const struct box *source) {
  struct backlog *backlog = &allocation->context->backlog;
  struct chore chore = {
      .kind = CHORE_MARK, .stream = stream_identity(stream), .allocation = allocation, .box = box};
  if (source) {
    chore.source = allocations_at(source->rows.start);
    chore.source_box = *source;
  }
  if (backlog->waiting.count + backlog->queued_marks.count >= MOST_CHORES) hasten_marks(allocation->context);
  backlog->stream_of_marks = chore.stream;
  add(&backlog->waiting, chore);
}

void backlog_add_search(struct allocation *allocation, uint64_t stream, struct box box, uint32_t least_run,
                        uint32_t site) {
  if (allocation->pool) {
    tensors_search(allocation, stream, box, least_run, site);
    return;
  }
  struct context *context = allocation->context;
  struct backlog *backlog = &context->backlog;
  struct chore chore = {
      .kind = CHORE_SEARCH,
      .stream = stream_identity(stream),
      .allocation = allocation,
      .box = box,
      .least_run = least_run,
      .site = site,
  };
  if (shadow_may_launch(&context->shadow)) {
    run(&chore, shadow_stream(&context->shadow));
    return;
  }
  if (allocation->chore_count && is_listed(&backlog->waiting, &chore)) return;
  if (backlog->waiting.count < MOST_CHORES)
    add(&backlog->waiting, chore);
  else
    allocations_report_loss(context, LOSS_OF_SEARCHES);
}

// A kernel in another stream may follow a copy by an event, and then overtake a mark that is queued behind
// it.
void backlog_before_launch(struct context *context, uint64_t stream) {
  struct backlog *backlog = &context->backlog;
  uint64_t identity = stream_identity(stream);
  if (backlog->stream_of_marks && backlog->stream_of_marks != identity) {
    hasten_marks(context);
    shadow_catch_up(&context->shadow); // the searches below must find them too
  }

  size_t kept = 0;
  LIST_EACH (chore, backlog->waiting) {
    if (chore->stream != identity) {
      backlog->waiting.items[kept++] = *chore;
      continue;
    }
    run(chore, stream);
    if (chore->kind == CHORE_MARK && !is_listed(&backlog->queued_marks, chore))
      add(&backlog->queued_marks, *chore);
    drop(chore);
  }
  backlog->waiting.count = kept;
}

void backlog_settle(struct context *context) {
  struct backlog *backlog = &context->backlog;
  LIST_EACH (chore, backlog->queued_marks) drop(chore);
  backlog->queued_marks.count = 0;
  LIST_EACH (chore, backlog->waiting) {
    if (chore->kind == CHORE_MARK)
      writes_mark_at_once(chore->allocation, chore->box, chore->source ? &chore->source_box : NULL);
    else if (shadow_may_launch(&context->shadow))
      run(chore, shadow_stream(&context->shadow));
    drop(chore);
  }
  backlog->waiting.count = 0;
  backlog->stream_of_marks = 0;
}

// A mark that was to follow its bytes then covers all of its box.
static void forget_in(chore_list *list, const struct allocation *allocation) {
  size_t kept = 0;
  LIST_EACH (chore, *list) {
    if (chore->allocation == allocation) {
      drop(chore);
      continue;
    }
    if (chore->source == allocation) chore->source = NULL;
    list->items[kept++] = *chore;
  }
  list->count = kept;
}

void backlog_forget(const struct allocation *allocation) {
  if (!allocation->chore_count) return;
  forget_in(&allocation->context->backlog.waiting, allocation);
  forget_in(&allocation->context->backlog.queued_marks, allocation);
}

#include "inject/kernels/host/update_queues.h"

#include <stdlib.h>

enum { MOST_STEPS = 1024 };

// Half of the log's times are for batches that run once, and half for those of graphs, which have odd
// numbers. Each half is a ring.
enum { BATCH_NUMBER_STEP = 2, LONG_AGO = 1 };

enum step_kind { STEP_BATCH, STEP_PAINT, STEP_SEARCH };

struct queued_step {
  enum step_kind kind;
  uint64_t batch;
  update_list updates;

  struct box box;
  struct box source;        // for a paint of only what is written there; otherwise empty
  uint32_t least_run, site; // for a search
};

bool update_queue_is_full(const struct update_queue *queue) { return queue->steps.count >= MOST_STEPS; }

static uint32_t time_slot_of(uint64_t batch) { return batch % UPDATE_TIME_COUNT; }

static uint64_t open_batch(struct update_queue *queue) {
  if (queue->open_batch) return queue->open_batch;
  uint64_t count = ++queue->context->update_batches[queue->is_captured];
  queue->open_batch = count * BATCH_NUMBER_STEP + queue->is_captured;
  *updates_time_slot(&queue->context->shadow, time_slot_of(queue->open_batch)) = 0;
  return queue->open_batch;
}

uint64_t update_batch_time(const struct context *context, uint64_t batch) {
  if (!batch) return 0;
  uint64_t later_batches = context->update_batches[batch % BATCH_NUMBER_STEP] - batch / BATCH_NUMBER_STEP;
  if (later_batches >= UPDATE_TIME_COUNT / BATCH_NUMBER_STEP) return LONG_AGO;
  return *updates_time_slot(&context->shadow, time_slot_of(batch));
}

static struct update *last_overlapping(const struct update_queue *queue, struct range range) {
  struct update *update = rangemap_at_or_below(&queue->open_updates, range.end - 1).value;
  return update && update->end > range.start ? update : NULL;
}

static void put_update(struct update_queue *queue, struct update update) {
  struct update *copy = NEW(struct update);
  *copy = update;
  rangemap_put(&queue->open_updates, update.start, copy);
}

// Takes the range out of the open batch's updates.
static void cut_out(struct update_queue *queue, struct range range) {
  for (struct update *each = last_overlapping(queue, range); each; each = last_overlapping(queue, range)) {
    if (each->end > range.end) {
      struct update rest = *each;
      rest.start = range.end;
      put_update(queue, rest);
    }
    if (each->start < range.start) {
      each->end = range.start;
      each->usable_end = least_of(each->usable_end, range.start);
    } else {
      free(rangemap_remove(&queue->open_updates, each->start));
    }
  }
}

// Makes the first update do the work of the second too, if it can. Those that may yet have to be forgotten
// take on only free memory.
static bool join(struct update *first, const struct update *second, bool is_captured) {
  if (first->end != second->start || first->kind == UPDATE_MARK || second->kind == UPDATE_MARK) return false;
  bool is_free = second->usable_end <= second->start;
  bool continues = is_captured && first->usable_end == first->end && first->kind == second->kind;
  if (!is_free && !continues) return false;
  if (!is_free) first->usable_end = second->usable_end;
  first->end = second->end;
  return true;
}

// Ends the open batch, for work that has to follow it.
static void close_batch(struct update_queue *queue) {
  if (!queue->open_batch) return;
  struct queued_step step = {
      .kind = STEP_BATCH, .batch = queue->open_batch, .updates = queue->open_window_updates};
  RANGEMAP_EACH (entry, &queue->open_updates) {
    struct update *update = entry.value;
    struct update *last = step.updates.count ? &step.updates.items[step.updates.count - 1] : NULL;
    if (!last || !join(last, update, queue->is_captured)) *LIST_ADD(step.updates) = *update;
    free(rangemap_remove(&queue->open_updates, entry.key));
  }
  queue->open_window_updates = (update_list){0};
  queue->open_batch = 0;
  *LIST_ADD(queue->steps) = step;
}

uint64_t update_queue_add(struct update_queue *queue, struct update update) {
  if (update.kind == UPDATE_WINDOW) {
    *LIST_ADD(queue->open_window_updates) = update;
    return open_batch(queue);
  }
  struct range range = {update.start, update.end};
  // A mark may share a word of the shadow with what it overlaps, so it cannot just replace that.
  if (update.kind == UPDATE_MARK && last_overlapping(queue, range)) close_batch(queue);
  cut_out(queue, range);
  put_update(queue, update);
  return open_batch(queue);
}

static bool starts_in(struct range range, uint64_t start) {
  return start >= range.start && start < range.end;
}

// An update may go on into the next segment. Only free memory is ever joined like that, so its end can go.
static void forget_in_batch(update_list *updates, struct range range) {
  size_t kept = 0;
  LIST_EACH (update, *updates) {
    if (starts_in(range, update->start)) continue;
    if (update->start < range.start) update->end = least_of(update->end, range.start);
    updates->items[kept++] = *update;
  }
  updates->count = kept;
}

void update_queue_forget(struct update_queue *queue, struct range range) {
  cut_out(queue, range);
  LIST_EACH (step, queue->steps) {
    forget_in_batch(&step->updates, range);
    if (starts_in(range, step->box.rows.start)) step->box.slices = 0;
    if (starts_in(range, step->source.rows.start)) step->source = (struct box){0};
  }
}

static bool add_step(struct update_queue *queue, struct queued_step step) {
  if (update_queue_is_full(queue)) return false;
  close_batch(queue);
  *LIST_ADD(queue->steps) = step;
  return true;
}

bool update_queue_add_paint(struct update_queue *queue, struct box box, const struct box *source) {
  struct queued_step step = {.kind = STEP_PAINT, .box = box};
  if (source) step.source = *source;
  return add_step(queue, step);
}

bool update_queue_add_search(struct update_queue *queue, struct box box, uint32_t least_run, uint32_t site) {
  return add_step(
      queue, (struct queued_step){.kind = STEP_SEARCH, .box = box, .least_run = least_run, .site = site});
}

static void run_step(struct context *context, const struct queued_step *step, uint64_t stream) {
  switch (step->kind) {
  case STEP_BATCH:
    updates_launch(&context->shadow, stream, step->updates.items, step->updates.count,
                   time_slot_of(step->batch));
    break;
  case STEP_PAINT:
    writes_paint(context, stream, step->box, box_is_empty(step->source) ? NULL : &step->source);
    break;
  case STEP_SEARCH:
    for (uint64_t slice = 0; slice < step->box.slices; slice++)
      shadow_find_unwritten(&context->shadow, stream, box_slice(step->box, slice), step->least_run,
                            step->site);
    context->backlog.has_searched = true;
    break;
  }
}

void update_queue_flush(struct update_queue *queue, uint64_t stream) {
  close_batch(queue);
  LIST_EACH (step, queue->steps) {
    run_step(queue->context, step, stream);
    free(step->updates.items);
  }
  queue->steps.count = 0;
}

void update_queue_free(void *data) {
  struct update_queue *queue = data;
  LIST_EACH (step, queue->steps) free(step->updates.items);
  free(queue->steps.items);
  rangemap_free(&queue->open_updates, free);
  free(queue->open_window_updates.items);
  free(queue);
}

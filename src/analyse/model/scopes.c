#include "analyse/model/scopes.h"

#include "analyse/model/process.h"
#include "base/invariant.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_OPEN = 1024 };

static void note_unmatched(struct process *process, const char *what) {
  history_add_gap(process->history, (struct gap){.reason = GAP_UNMATCHED_MARK, .what = what});
}

static struct scope *latest_scope(const struct scopes *scopes) {
  return scopes->open.count ? scopes->open.items[scopes->open.count - 1] : NULL;
}

static void raise_need(struct scope *scope, struct memory_need need) {
  if (need.bytes > scope->most_needed.bytes) scope->most_needed = need;
}

// The last acquisition did not turn out to be a pool's new memory, so what it needed counts.
static void settle_need(struct scopes *scopes) {
  struct scope *latest = latest_scope(scopes);
  if (latest) raise_need(latest, scopes->pending_need);
  scopes->pending_need = (struct memory_need){0};
}

// ---- What a scope holds

// The scope that the thread's acquisitions count towards, or NULL. If a worker thread has never had a scope
// of its own judged, that is the scope that was opened most recently.
static struct scope *scope_of_thread(const struct scopes *scopes, uint32_t thread) {
  for (size_t i = scopes->open.count; i--;)
    if (scopes->open.items[i]->thread == thread) return scopes->open.items[i];
  return rangemap_get(&scopes->threads, thread) ? NULL : latest_scope(scopes);
}

void scopes_adopt(struct process *process, struct holding *holding, uint32_t thread) {
  ASSERT(!holding->scope);
  struct scopes *scopes = &process->scopes;
  settle_need(scopes);
  scopes->pending_need = (struct memory_need){process->holdings.needed, holding->usage->key.stack};
  struct scope *scope = scope_of_thread(scopes, thread);
  if (!scope) return;
  holding->scope = scope;
  holding->next = scope->newest;
  if (scope->newest) scope->newest->previous = holding;
  scope->newest = holding;
}

void scopes_release(struct holding *holding) {
  if (!holding->scope) return;
  if (holding->previous)
    holding->previous->next = holding->next;
  else
    holding->scope->newest = holding->next;
  if (holding->next) holding->next->previous = holding->previous;
  holding->scope = NULL;
  holding->previous = NULL;
  holding->next = NULL;
}

// A pool's own memory is nobody's leak while the pool lives.
static bool is_answerable(const struct holding *holding) { return holding->feeds == NO_POOL; }

// The device memory that the program needs for this holding.
static uint64_t bytes_needed(const struct holding *holding) {
  bool is_memory = holding->usage->is_memory || holding->usage->pool != NO_POOL;
  return is_memory && is_answerable(holding) ? holding->bytes : 0;
}

// ---- Beginning and ending

static void close_scope(struct scopes *scopes, size_t index, bool is_ignored) {
  ASSERT(index < scopes->open.count);
  struct scope *scope = scopes->open.items[index];
  uint64_t bytes_left = 0;
  while (scope->newest) {
    bytes_left += bytes_needed(scope->newest);
    scopes_release(scope->newest);
  }
  if (index > 0) {
    struct scope *outer = scopes->open.items[index - 1];
    // What an ignored scope set up, such as a shared fixture, is not needed by the one around it.
    if (is_ignored)
      outer->needed_at_start += bytes_left;
    else
      raise_need(outer, scope->most_needed);
  }
  scopes->open.count--;
  memmove(scopes->open.items + index, scopes->open.items + index + 1,
          (scopes->open.count - index) * sizeof(struct scope *));
  free(scope);
}

void scopes_begin(struct process *process, const struct action *action) {
  struct scopes *scopes = &process->scopes;
  const struct event *event = action->event;
  settle_need(scopes);
  if (scopes->open.count == MOST_OPEN) {
    note_unmatched(process, "more than 1,024 were open at once");
    close_scope(scopes, 0, false);
  }
  process->outcome->facts.clock++;
  struct scope *scope = NEW(struct scope);
  *scope = (struct scope){.name = rangemap_get(&process->names, event->scope_begin.name),
                          .token = event->scope_begin.token,
                          .clock = process->outcome->facts.clock,
                          .thread = event->thread,
                          .needed_at_start = process->holdings.needed,
                          .most_needed.bytes = process->holdings.needed};
  *LIST_ADD(scopes->open) = scope;
}

// Adds an occurrence of a fact that the scope ended with this holding.
static struct fact *add_left(struct facts *facts, const struct scope *scope, const struct holding *holding,
                             enum fact_kind kind) {
  struct fact_key key = holding->usage->key;
  key.kind = kind;
  struct fact *fact = facts_add(facts, key, holding->bytes);
  if (!fact->name) fact->name = scope->name;
  return fact;
}

// Answers a process that waits to hear the findings of the scope that it is ending.
static void answer(struct process *process, const struct scope *scope, const struct scope_end_event *end) {
  struct history *history = process->history;
  if (!end->question || !history->answer) return;
  struct process_history view = {
      .pid = process->outcome->pid, .command = "", .ending = ENDING_EXIT, .used_gpu = true};
  struct question question = {.number = (uint32_t)end->question, .scope = &view};
  if (scope->most_needed.bytes > scope->needed_at_start) {
    question.peak = scope->most_needed.bytes - scope->needed_at_start;
    question.peak_stack = scope->most_needed.stack;
  }

  enum fact_kind kind = end->how == SCOPE_JUDGES ? FACT_LEFT_IN_SCOPE : FACT_SHOWN_IN_SCOPE;
  for (const struct holding *holding = scope->newest; holding; holding = holding->next) {
    if (!is_answerable(holding)) continue;
    add_left(&view.facts, scope, holding, kind);
    question.left += bytes_needed(holding);
  }
  // The view borrows the process's facts from the time of the scope, and frees only its own.
  LIST_EACH (fact, process->outcome->facts.all)
    if ((*fact)->clock >= scope->clock && (*fact)->key.kind != FACT_STARTUP_PROBLEM)
      *LIST_ADD(view.facts.all) = *fact;
  history->answer(history, &question, history->answer_context);
  facts_free(&view.facts);
}

// Makes facts of what the scope still holds.
static void judge(struct process *process, const struct scope *scope, const struct action *action) {
  rangemap_put(&process->scopes.threads, scope->thread, process); // any pointer marks a member
  process->outcome->tally.scopes++;
  for (struct holding *holding = scope->newest; holding; holding = holding->next) {
    if (!is_answerable(holding)) continue;
    struct fact *fact = add_left(&process->outcome->facts, scope, holding, FACT_LEFT_IN_SCOPE);
    // A scope that ends with a question is ended by a test runner, whose stack would tell the user nothing.
    if (!action->event->scope_end.question)
      fact_remark(fact, ROLE_SCOPE_ENDED, action->stack, holding->bytes);
    holding->standing = STANDING_LEFT_IN_SCOPE;
  }
}

// Finds the latest open scope with the event's token. Without a token, it must be the event's own thread's.
static bool find_ended(const struct scopes *scopes, const struct event *event, size_t *index) {
  uint64_t token = event->scope_end.token;
  for (size_t i = scopes->open.count; i--;) {
    const struct scope *scope = scopes->open.items[i];
    if (scope->token != token || (!token && scope->thread != event->thread)) continue;
    *index = i;
    return true;
  }
  return false;
}

void scopes_end(struct process *process, const struct action *action) {
  struct scopes *scopes = &process->scopes;
  const struct scope_end_event *end = &action->event->scope_end;
  settle_need(scopes);
  size_t index;
  if (!find_ended(scopes, action->event, &index)) {
    answer(process, &(struct scope){.clock = UINT64_MAX}, end); // it must not be left waiting
    if (!process->inherits) note_unmatched(process, "one was ended that its thread had not begun");
    return;
  }

  struct scope *scope = scopes->open.items[index];
  for (size_t later = index + 1; later < scopes->open.count; later++)
    raise_need(scope, scopes->open.items[later]->most_needed);
  answer(process, scope, end);
  switch (end->how) {
  case SCOPE_JUDGES: judge(process, scope, action); break;
  case SCOPE_KEEPS:
    while (scope->newest) holdings_keep(scope->newest);
    break;
  case SCOPE_OVERLAPS: note_unmatched(process, "it overlapped another task's in the same thread"); break;
  default: break;
  }
  close_scope(scopes, index, end->how == SCOPE_IGNORES);
}

// Pinned memory may also be mapped, and it is then the mapping that the program means.
void scopes_keep(struct process *process, const struct action *action) {
  uint64_t handle = action->event->keep.handle;
  struct holding *holding = mappings_holding_at(process, handle);
  if (!holding) holding = resources_holding_at(&process->resources, handle);
  if (holding) holdings_keep(holding);
}

void scopes_judge(struct process *process) {
  if (process->scopes.open.count && history_ended_normally(process->outcome))
    note_unmatched(process, "one was begun and never ended");
}

void scopes_free(struct scopes *scopes) {
  LIST_EACH (scope, scopes->open) free(*scope);
  free(scopes->open.items);
  rangemap_free(&scopes->threads, NULL);
}

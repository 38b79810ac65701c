#include "analyse/model/scopes.h"

#include "analyse/model/process.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_OPEN = 1024 };

static void settle_need(struct scopes *scopes) {
  struct scope *latest = scopes->open.count ? scopes->open.items[scopes->open.count - 1] : NULL;
  if (latest && scopes->pending_need > latest->most_needed) latest->most_needed = scopes->pending_need;
  scopes->pending_need = 0;
}

// A thread that is in no scope, and has never had one judged, works for whichever began last.
static struct scope *scope_of_thread(const struct scopes *scopes, uint32_t thread) {
  for (size_t i = scopes->open.count; i--;)
    if (scopes->open.items[i]->thread == thread) return scopes->open.items[i];
  return rangemap_get(&scopes->threads, thread) ? NULL : scopes->open.items[scopes->open.count - 1];
}

void scopes_adopt(struct process *process, struct holding *holding, uint32_t thread) {
  struct scopes *scopes = &process->scopes;
  settle_need(scopes);
  scopes->pending_need = process->holdings.needed;
  struct scope *scope = holding->scope = scope_of_thread(scopes, thread);
  if (!scope) return;
  holding->next = scope->newest;
  if (scope->newest) scope->newest->previous = holding;
  scope->newest = holding;
}

void scopes_release(struct holding *holding) {
  if (!holding->scope) return;
  *(holding->previous ? &holding->previous->next : &holding->scope->newest) = holding->next;
  if (holding->next) holding->next->previous = holding->previous;
  holding->scope = NULL;
  holding->previous = holding->next = NULL;
}

static uint64_t bytes_needed(const struct holding *holding) {
  bool is_memory = holding->usage->is_memory || pool_of(holding->usage->key.type) != NO_POOL;
  return is_memory && holding->feeds == NO_POOL ? holding->bytes : 0;
}

static void close_scope(struct scopes *scopes, size_t index, bool is_ignored) {
  struct scope *scope = scopes->open.items[index], *outer = index ? scopes->open.items[index - 1] : NULL;
  uint64_t apart = 0;
  for (; scope->newest; scopes_release(scope->newest)) apart += bytes_needed(scope->newest);
  // What an ignored scope set up, such as a shared fixture, is not needed by the one around it.
  if (outer && is_ignored) outer->needed_at_start += apart;
  if (outer && !is_ignored && scope->most_needed > outer->most_needed)
    outer->most_needed = scope->most_needed;
  memmove(scopes->open.items + index, scopes->open.items + index + 1,
          (--scopes->open.count - index) * sizeof(struct scope *));
  free(scope);
}

void scopes_begin(struct process *process, const struct step *step) {
  struct scopes *scopes = &process->scopes;
  settle_need(scopes);
  if (scopes->open.count == MOST_OPEN) {
    history_add_gap(process->history,
                    (struct gap){GAP_UNMATCHED_MARK, .what = "more than 1,024 were open at once"});
    close_scope(scopes, 0, false);
  }
  struct scope *scope = *LIST_ADD(scopes->open) = NEW(struct scope);
  *scope = (struct scope){rangemap_get(&process->names, step->event->detail),
                          step->event->handle,
                          ++process->outcome->facts.clock,
                          step->event->thread,
                          process->holdings.needed,
                          process->holdings.needed,
                          NULL};
}

// A pool's own memory is nobody's leak while the pool lives.
static bool is_answerable(const struct holding *holding) { return holding->feeds == NO_POOL; }

static void add_left(struct facts *facts, const struct scope *scope, const struct holding *holding,
                     enum fact_kind kind, const struct stack *end) {
  struct fact_key key = holding->usage->key;
  key.kind = kind;
  struct fact *fact = facts_add(facts, key, holding->bytes);
  if (!fact->name) fact->name = scope->name;
  if (end) fact_remark(fact, ROLE_SCOPE_ENDED, end, holding->bytes);
}

static void ask(struct process *process, const struct scope *scope, const struct step *step) {
  struct process_history view = {
      .pid = process->outcome->pid, .command = "", .ending = ENDING_EXIT, .used_gpu = true};
  struct question question = {
      (uint32_t)step->event->detail, &view,
      scope->most_needed > scope->needed_at_start ? scope->most_needed - scope->needed_at_start : 0, 0};
  for (const struct holding *holding = scope->newest; holding; holding = holding->next) {
    if (!is_answerable(holding)) continue;
    add_left(&view.facts, scope, holding,
             step->event->bytes == SCOPE_JUDGES ? FACT_LEFT_IN_SCOPE : FACT_SHOWN_IN_SCOPE, NULL);
    question.left += bytes_needed(holding);
  }
  size_t own = view.facts.all.count;
  LIST_EACH (fact, process->outcome->facts.all)
    if ((*fact)->clock >= scope->clock && (*fact)->key.kind != FACT_SETBACK)
      *LIST_ADD(view.facts.all) = *fact;
  process->history->answer(process->history, &question, process->history->answer_context);
  view.facts.all.count = own;
  facts_free(&view.facts);
}

void scopes_end(struct process *process, const struct step *step) {
  struct scopes *scopes = &process->scopes;
  const struct event *event = step->event;
  settle_need(scopes);
  size_t index = scopes->open.count;
  while (index && (scopes->open.items[index - 1]->token != event->handle ||
                   (!event->handle && scopes->open.items[index - 1]->thread != event->thread)))
    index--;
  struct scope none = {.clock = UINT64_MAX}, *scope = index ? scopes->open.items[index - 1] : &none;
  for (size_t later = index; index && later < scopes->open.count; later++)
    if (scopes->open.items[later]->most_needed > scope->most_needed)
      scope->most_needed = scopes->open.items[later]->most_needed;
  if (event->detail && process->history->answer) ask(process, scope, step);
  if (!index && !process->inherits)
    history_add_gap(process->history,
                    (struct gap){GAP_UNMATCHED_MARK, .what = "one was ended that its thread had not begun"});
  if (!index) return;
  if (event->bytes == SCOPE_JUDGES) rangemap_put(&scopes->threads, scope->thread, scopes);
  if (event->bytes == SCOPE_OVERLAPS)
    history_add_gap(
        process->history,
        (struct gap){GAP_UNMATCHED_MARK, .what = "it overlapped another task's in the same thread"});
  process->outcome->tally.scopes += event->bytes == SCOPE_JUDGES;
  while (event->bytes == SCOPE_KEEPS && scope->newest) holdings_keep(scope->newest);
  for (struct holding *holding = scope->newest; event->bytes == SCOPE_JUDGES && holding;
       holding = holding->next) {
    if (!is_answerable(holding)) continue;
    add_left(&process->outcome->facts, scope, holding, FACT_LEFT_IN_SCOPE,
             event->detail ? NULL : step->stack);
    holding->standing = STANDING_LEFT_IN_SCOPE;
  }
  close_scope(scopes, index - 1, event->bytes == SCOPE_IGNORES);
}

void scopes_keep(struct process *process, const struct step *step) {
  struct holding *holding = resources_holding_at(&process->resources, step->event->handle);
  struct holding *mapping = mappings_holding_at(process, step->event->handle);
  if (mapping) holdings_keep(mapping);
  if (holding && !mapping) holdings_keep(holding);
}

void scopes_judge(struct process *process) {
  if (process->scopes.open.count && history_ended_normally(process->outcome))
    history_add_gap(process->history,
                    (struct gap){GAP_UNMATCHED_MARK, .what = "one was begun and never ended"});
}

void scopes_free(struct scopes *scopes) {
  LIST_EACH (scope, scopes->open) free(*scope);
  free(scopes->open.items);
  rangemap_free(&scopes->threads, NULL);
}

#include "inject/kernels/ptx/tag_plan.h"

#include "inject/kernels/ptx/calls.h"
#include "inject/kernels/ptx/deferred.h"
#include "inject/kernels/ptx/payloads.h"
#include "inject/kernels/ptx/poison.h"
#include "inject/kernels/shadow/protocol.h"

#include <stdlib.h>
#include <string.h>

// A tag takes a register, and a kernel gets no more of those than it had. Beyond this many at once, its own
// values would be spilled.
enum { MOST_LIVE_TAGS = 32 };
// The poison can turn up in any load, so its tags are worked out on the usual way too. That is affordable
// only in a short run of code with few such loads.
enum { MOST_POISON_TESTS_IN_A_RUN = 8, MOST_INSTRUCTIONS_IN_A_RUN = 48 };

static const struct access *first_access(const struct writer *writer, const struct statement *statement) {
  struct accesses accesses = accesses_of(writer->analysis, statement);
  return accesses.count ? &accesses.items[0] : NULL;
}

static bool any_result_matters(const struct writer *writer, const struct statement *load) {
  struct references results = unit_results(writer->unit, load);
  for (size_t i = 0; i < results.count; i++)
    if (effects_is_sure_to_matter(writer->analysis, results.items[i])) return true;
  return false;
}

uint32_t tag_plan_how(const struct writer *writer, const struct access *access) {
  bool is_load = access->method == BY_SHADOW && statement_is(access->statement, "ld ldu");
  if (!is_load || (access->how & HOW_PARTLY) || writer->analysis->is_offload) return access->how;
  enum following following = writer->tags.following;
  if (!(access->how & HOW_USES))
    return following == FOLLOW_NOTHING ? access->how : access->how | HOW_FOLLOWED;
  if (any_result_matters(writer, access->statement)) return access->how;
  if (following == FOLLOW_ALL) return (access->how & ~HOW_USES) | HOW_FOLLOWED;
  return access->how | HOW_UNSURE;
}

static bool is_undecided(const struct writer *writer, const struct access *access, struct element element) {
  return element.name && statement_is(access->statement, "ld") &&
         writer->analysis->values.is_used[element.name] &&
         !effects_is_sure_to_matter(writer->analysis, element.name);
}

static size_t place_in_function(const struct writer *writer, const struct statement *statement) {
  return unit_index_of(writer->unit, statement) - writer->function->header;
}

bool tag_plan_follows_poison(const struct writer *writer, const struct access *access,
                             struct element element) {
  const struct tag_state *tags = &writer->tags;
  return tags->following == FOLLOW_ALL &&
         tags->may_follow_poison[place_in_function(writer, access->statement)] &&
         is_undecided(writer, access, element);
}

bool tag_plan_looks_in_shared(const struct writer *writer, const struct access *access) {
  return writer->tags.spreads_in_shared && (access->how & HOW_SHARED) && !(access->how & HOW_PARTLY) &&
         statement_is(access->statement, "ld atom") && payloads_loaded(writer->unit, access->statement).count;
}

// The table has a tag for each word.
static bool stores_words_in_shared(const struct writer *writer, const struct access *access) {
  return (access->how & HOW_SHARED) && statement_is(access->statement, "st") &&
         payloads_stored(writer->unit, access->statement).bits >= 32;
}

bool tag_plan_leaves_in_shared(const struct writer *writer, const struct access *access) {
  return writer->tags.spreads_in_shared && stores_words_in_shared(writer, access);
}

static size_t count_undecided(const struct writer *writer, const struct statement *statement) {
  const struct access *access = first_access(writer, statement);
  if (!access || !poison_plan_can_test(writer, access)) return 0;
  struct payload payload = payloads_loaded(writer->unit, statement);
  size_t count = 0;
  for (size_t i = 0; i < payload.count; i++) count += is_undecided(writer, access, payload.elements[i]);
  return count;
}

static bool ends_run(const struct statement *statement) {
  if (statement->kind == STATEMENT_LABEL || statement->kind == STATEMENT_BRACE) return true;
  return statement_is(statement, "bra ret exit bar barrier shfl call") ||
         slice_has(statement->word, "volatile");
}

static void find_affordable_poison_tests(struct writer *writer) {
  const struct statement *start = unit_statement(writer->unit, writer->function->header);
  size_t tests = 0;
  size_t instructions = 0;
  STATEMENT_EACH (statement, writer->unit, writer->function) {
    tests += count_undecided(writer, statement);
    instructions += statement->kind == STATEMENT_INSTRUCTION;
    if (!ends_run(statement)) continue;
    bool is_affordable = tests <= MOST_POISON_TESTS_IN_A_RUN && instructions <= MOST_INSTRUCTIONS_IN_A_RUN;
    for (; start <= statement; start++)
      writer->tags.may_follow_poison[place_in_function(writer, start)] =
          is_affordable && count_undecided(writer, start);
    tests = 0;
    instructions = 0;
  }
}

// A tag that is left in shared memory must go when the word is stored again, so every such store must be
// seen.
static bool can_spread_in_shared(const struct writer *writer) {
  if (!writer->function->is_kernel || deferred_applies(writer)) return false;
  STATEMENT_EACH (statement, writer->unit, writer->function)
    if (writer->analysis->functions_store_to_shared && calls_may_run_user_code(writer->unit, statement))
      return false;
  return !payloads_has_hidden_store(writer->analysis, writer->function);
}

// Returns whether it is new.
static bool give_tag(struct writer *writer, uint32_t name) {
  struct tag_state *tags = &writer->tags;
  if (!name_range_has(tags->names, name) || tag_plan_has_tag(writer, name)) return false;
  tags->has_tag[name - tags->names.first] = true;
  return true;
}

// The elements of a vector register, such as v.x, have no names of their own, and so can have no tags.
static bool tag_targets(struct writer *writer, const struct statement *statement) {
  if (slice_contains(unit_operand(writer->unit, statement, 0)->text, ".")) return false;
  struct references targets = flows_targets(writer->unit, statement);
  bool changed = false;
  for (size_t i = 0; i < targets.count; i++) changed |= give_tag(writer, targets.items[i]);
  return changed;
}

static bool tag_loaded(struct writer *writer, const struct access *access) {
  if (tag_plan_how(writer, access) & HOW_FOLLOWED) return tag_targets(writer, access->statement);
  if (!(access->how & HOW_SHARED) || !statement_is(access->statement, "ld")) return false;
  bool looks = tag_plan_looks_in_shared(writer, access);
  struct payload payload = payloads_loaded(writer->unit, access->statement);
  bool changed = false;
  for (size_t i = 0; i < payload.count; i++) {
    struct element element = payload.elements[i];
    bool may_find_tag = looks && !effects_is_sure_to_matter(writer->analysis, element.name);
    if (may_find_tag || tag_plan_follows_poison(writer, access, element))
      changed |= give_tag(writer, element.name);
  }
  return changed;
}

// Gives tags to the registers that the statement may set to an unwritten value. Returns whether any is new.
static bool tag_results(struct writer *writer, const struct statement *statement, bool can_spread) {
  struct tag_state *tags = &writer->tags;
  const struct access *access = first_access(writer, statement);
  bool changed = access && tag_loaded(writer, access);
  flows_of(writer->analysis, writer->function, statement, &tags->flows);
  LIST_EACH (flow, tags->flows) {
    if (!tag_plan_has_tag(writer, flow->name)) continue;
    if (flow_reaches_results(flow->kind)) changed |= tag_targets(writer, statement);
    if (flow->kind != FLOW_TO_SHARED || !can_spread || tags->spreads_in_shared) continue;
    tags->spreads_in_shared = access && stores_words_in_shared(writer, access);
    changed |= tags->spreads_in_shared;
  }
  return changed;
}

// The statements at which a name is first and last mentioned, counting from the function's header.
struct lifetime_span {
  size_t first, last;
};

static void widen_spans(const struct writer *writer, struct lifetime_span *spans, struct references names,
                        size_t place) {
  for (size_t i = 0; i < names.count; i++) {
    if (!tag_plan_has_tag(writer, names.items[i])) continue;
    struct lifetime_span *span = &spans[names.items[i] - writer->tags.names.first];
    if (!span->first) span->first = place;
    span->last = place;
  }
}

// An estimate, which takes a tag to live from its first mention to its last.
static int most_live_tags(const struct writer *writer) {
  size_t length = writer->function->end - writer->function->header;
  struct lifetime_span *spans = memory_zeroed((writer->tags.names.count + 1) * sizeof *spans);
  STATEMENT_EACH (statement, writer->unit, writer->function) {
    widen_spans(writer, spans, unit_results(writer->unit, statement), place_in_function(writer, statement));
    widen_spans(writer, spans, unit_sources(writer->unit, statement), place_in_function(writer, statement));
  }
  int *changes = memory_zeroed(length * sizeof *changes);
  for (size_t i = 0; i < writer->tags.names.count; i++) {
    changes[spans[i].first]++;
    changes[spans[i].last]--;
  }
  int live = 0;
  int most = 0;
  for (size_t place = 0; place < length; place++) {
    live += changes[place];
    if (live > most) most = live;
  }
  free(changes);
  free(spans);
  return most;
}

// False if that would take too many tags.
static bool try_to_follow(struct writer *writer, enum following following, bool can_spread) {
  struct tag_state *tags = &writer->tags;
  tags->following = following;
  tags->spreads_in_shared = false;
  memset(tags->has_tag, false, tags->names.count);
  for (bool changed = true; changed;) {
    changed = false;
    STATEMENT_EACH (statement, writer->unit, writer->function)
      changed |= tag_results(writer, statement, can_spread);
  }
  return most_live_tags(writer) <= MOST_LIVE_TAGS;
}

static void plan(struct writer *writer) {
  struct tag_state *tags = &writer->tags;
  if (writer->analysis->is_offload) return;
  tags->names = flows_names_of(writer->unit, writer->function);
  tags->has_tag = memory_zeroed(tags->names.count + 1);
  tags->may_follow_poison = memory_zeroed(writer->function->end - writer->function->header);
  if (poison_plan_is_possible(writer)) find_affordable_poison_tests(writer);

  bool can_spread = can_spread_in_shared(writer);
  bool fits = try_to_follow(writer, FOLLOW_ALL, can_spread) ||
              (can_spread && try_to_follow(writer, FOLLOW_ALL, false)) ||
              try_to_follow(writer, FOLLOW_COPIES, false);
  if (!fits) tags->following = FOLLOW_NOTHING;
  if (!fits || !memchr(tags->has_tag, true, tags->names.count)) {
    free(tags->has_tag);
    tags->has_tag = NULL;
    tags->spreads_in_shared = false;
    tags->following = FOLLOW_NOTHING;
  }
}

static void forget_plan(struct writer *writer) {
  free(writer->tags.has_tag);
  free(writer->tags.may_follow_poison);
  free(writer->tags.flows.items);
  free(writer->tags.stores.items);
  writer->tags = (struct tag_state){0};
}

const struct pass tag_plan_pass = {.begin_function = plan, .end_function = forget_plan};

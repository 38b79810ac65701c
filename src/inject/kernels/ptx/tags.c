#include "inject/kernels/ptx/tags.h"

#include "inject/kernels/ptx/calls.h"
#include "inject/kernels/ptx/payloads.h"
#include "inject/kernels/ptx/sites.h"
#include "inject/kernels/ptx/spreading.h"
#include "inject/kernels/ptx/stretches.h"
#include "inject/kernels/ptx/tag_memory.h"
#include "inject/kernels/ptx/tag_plan.h"
#include "inject/kernels/shadow/protocol.h"

// A stretch that sets this many tags is better written twice than slowed down.
enum { LEAST_TAGS_OF_A_LONG_STRETCH = 8 };

static bool is_on(const struct writer *writer) { return writer->tags.has_tag; }

// #tag gathers the tag of an instruction's results, and #one is that of one operand. #has_tags is whether any
// tag of the thread may be other than 0.
static void declare_registers(struct writer *writer) {
  if (!is_on(writer)) return;
  writer_put(writer, ".reg .b32 #t<%u>, #tag, #one, #verdict; .reg .pred #has_tags, #passes;",
             writer->tags.names.count);
  tag_memory_declare(writer);
}

// A compiler may read a register that it has not set on that way, so each tag needs a first value.
static void put_start(struct writer *writer, const struct statement *first) {
  (void)first;
  if (!is_on(writer)) return;
  writer_put(writer, "mov.b32 #verdict, 0; mov.pred #has_tags, 0;");
  for (uint32_t number = 0; number < writer->tags.names.count; number++)
    if (writer->tags.has_tag[number]) writer_append(writer, " mov.b32 #t%u, 0;", number);
}

static void put_report(struct writer *writer, const struct statement *leaving) {
  if (!is_on(writer)) return;
  writer_put(writer, "setp.ne.u32 #p, #verdict, 0;");
  writer_put_guard(writer, leaving, "p");
  writer_put(writer, "@#p call __gputally_report_tag, (#verdict);");
}

// Whether the statement ends the kernel by a trap, or opens the block in which a failed assertion does.
static bool is_about_to_trap(const struct unit *unit, const struct statement *statement) {
  if (statement->kind != STATEMENT_BRACE || !slice_is(statement->word, "{"))
    return statement_is(statement, "trap");
  for (const struct statement *later = statement + 1; later->kind != STATEMENT_BRACE; later++)
    if (calls_name_contains(unit, later, "__assertfail")) return true;
  return false;
}

// Sets #passes to whether the flow's `other` register lets the value through.
static void put_condition(struct writer *writer, struct flow flow) {
  const struct name *other = unit_name(writer->unit, flow.other);
  bool wants_true = flow.condition == FLOW_IF_TRUE || flow.condition == FLOW_UNLESS_ZERO;
  if (other->bits == 1)
    writer_put(writer, "%s.pred #passes, %.*s;", wants_true ? "mov" : "not", SLICE_FORMAT(other->text));
  else
    writer_put(writer, "setp.ne.b%u #passes, %.*s, %d;", other->bits, SLICE_FORMAT(other->text),
               wants_true ? 0 : -1);
  bool must_be_written = flow.condition == FLOW_UNLESS_ZERO || flow.condition == FLOW_UNLESS_ONES;
  if (must_be_written && tag_plan_has_tag(writer, flow.other))
    writer_put(writer, "setp.ne.or.u32 #passes, #t%u, 0, #passes;", tags_number(writer, flow.other));
}

static void put_kind(struct writer *writer, enum flow_kind kind) {
  if (kind == FLOW_IN_PART) writer_put(writer, "and.b32 #one, #one, %u;", ~(uint32_t)TAG_IS_WHOLE);
  if (kind == FLOW_COMPUTED) writer_put(writer, "and.b32 #one, #one, %u;", ~(uint32_t)TAG_IS_COPY);
}

// Each flow of a merge stands for the same value, which is the least of their tags.
static bool put_merged(struct writer *writer) {
  LIST_EACH (flow, writer->tags.flows)
    if (flow->condition == FLOW_IF_ALL && !tag_plan_has_tag(writer, flow->name)) return false;
  writer_put(writer, "mov.b32 #one, -1;");
  LIST_EACH (flow, writer->tags.flows)
    if (flow->condition == FLOW_IF_ALL)
      writer_put(writer, "min.u32 #one, #one, #t%u;", tags_number(writer, flow->name));
  return true;
}

// Sets #one to the tag that the flow brings to the results. False if it brings none.
static bool put_flow(struct writer *writer, const struct flow *flow) {
  if (!flow_reaches_results(flow->kind) || !tag_plan_has_tag(writer, flow->name)) return false;
  uint32_t number = tags_number(writer, flow->name);
  switch (flow->condition) {
  case FLOW_TO_OTHER_LANE: return false; // put_shuffle follows it
  case FLOW_ALWAYS: writer_put(writer, "mov.b32 #one, #t%u;", number); break;
  case FLOW_IF_ALL:
    if (flow != writer->tags.flows.items || !put_merged(writer)) return false;
    break;
  default: put_condition(writer, *flow); writer_put(writer, "selp.b32 #one, #t%u, 0, #passes;", number);
  }
  put_kind(writer, flow->kind);
  return true;
}

// Starts a line that has the statement's guard.
static void put_guarded(struct writer *writer, const struct statement *statement) {
  if (statement->guard)
    writer_put(writer, "@%.*s ", SLICE_FORMAT(statement->guard_text));
  else
    writer_put(writer, "%s", "");
}

static bool sets_tags(const struct writer *writer, const struct statement *statement) {
  struct references targets = flows_targets(writer->unit, statement);
  for (size_t i = 0; i < targets.count; i++)
    if (tag_plan_has_tag(writer, targets.items[i])) return true;
  return false;
}

static void put_to_targets(struct writer *writer, const struct statement *statement, const char *value) {
  struct references targets = flows_targets(writer->unit, statement);
  for (size_t i = 0; i < targets.count; i++) {
    if (!tag_plan_has_tag(writer, targets.items[i])) continue;
    if (writer->tags.are_all_zero)
      writer_put(writer, "%s", "");
    else
      put_guarded(writer, statement);
    writer_append(writer, "mov.b32 #t%u, %s;", tags_number(writer, targets.items[i]), value);
  }
}

// Makes the tag the thread's verdict, if #passes. One that is sure displaces one that is not.
static void put_verdict(struct writer *writer, uint32_t number, bool is_sure) {
  if (is_sure)
    writer_put(writer, "@#passes or.b32 #verdict, #t%u, %u;", number, VERDICT_IS_SURE);
  else
    writer_put(writer, "and.b32 #one, #t%u, %u; @#passes max.u32 #verdict, #verdict, #one;", number,
               ~(uint32_t)VERDICT_IS_SURE);
}

// A computed value's tag is positive as a signed number.
static void put_sink_test(struct writer *writer, const struct statement *statement, struct flow flow) {
  bool needs_computed = flow.kind != FLOW_DECIDES && flow.kind != FLOW_LOST;
  writer_put(writer, "setp.%s.s32 #passes, #t%u, 0;", needs_computed ? "gt" : "ne",
             tags_number(writer, flow.name));
  if (flow.name != statement->guard) writer_put_guard(writer, statement, "passes");
}

// A generic address gives a result only if it turns out to be global.
static void put_generic_verdict(struct writer *writer, const struct statement *store, uint32_t number) {
  const struct name *base =
      unit_name(writer->unit, unit_name_in(writer->unit, unit_operand(writer->unit, store, 0)));
  put_verdict(writer, number, false);
  if (base->space != SPACE_REGISTER || base->bits != 64) return;
  writer_put(writer, "isspacep.global #q, %.*s; and.pred #passes, #passes, #q;", SLICE_FORMAT(base->text));
  put_verdict(writer, number, true);
}

static void put_sink(struct writer *writer, const struct statement *statement, struct flow flow) {
  struct accesses accesses = accesses_of(writer->analysis, statement);
  if (flow.kind == FLOW_TO_SHARED && accesses.count && tag_plan_leaves_in_shared(writer, &accesses.items[0]))
    return;
  put_sink_test(writer, statement, flow);
  uint32_t number = tags_number(writer, flow.name);
  if (flow.kind == FLOW_TO_ANY_SPACE)
    put_generic_verdict(writer, statement, number);
  else
    put_verdict(writer, number, flow.kind == FLOW_DECIDES || flow.kind == FLOW_TO_GLOBAL);
}

static const struct flow *shuffled_flow(const struct writer *writer) {
  LIST_EACH (flow, writer->tags.flows)
    if (flow->condition == FLOW_TO_OTHER_LANE && tag_plan_has_tag(writer, flow->name)) return flow;
  return NULL;
}

// This comes before the instruction, which may overwrite the operands that the conditions read.
static void put_flows(struct writer *writer, const struct statement *statement) {
  flows_of(writer->analysis, writer->function, statement, &writer->tags.flows);
  LIST_EACH (flow, writer->tags.flows)
    if (!flow_reaches_results(flow->kind) && tag_plan_has_tag(writer, flow->name))
      put_sink(writer, statement, *flow);
  if (!sets_tags(writer, statement) || shuffled_flow(writer)) return;
  writer_put(writer, "mov.b32 #tag, 0;");
  LIST_EACH (flow, writer->tags.flows)
    if (put_flow(writer, flow)) writer_put(writer, "max.u32 #tag, #tag, #one;");
  put_to_targets(writer, statement, "%gt_tag");
}

// Where all tags are 0, they are set all the same, since that ends their earlier lives for the assembler.
static void put_before_statement(struct writer *writer, const struct statement *statement) {
  if (!is_on(writer)) return;
  if (is_about_to_trap(writer->unit, statement)) put_report(writer, statement);
  if (writer->tags.are_all_zero)
    put_to_targets(writer, statement, "0");
  else
    put_flows(writer, statement);
}

// The lanes shuffle their tags as they did their values, but only if any of them has one. This comes after
// the instruction, so that the checks of its mask come first.
static void put_shuffle(struct writer *writer, const struct statement *shuffle) {
  if (!is_on(writer) || !statement_is(shuffle, "shfl")) return;
  flows_of(writer->analysis, writer->function, shuffle, &writer->tags.flows);
  const struct flow *flow = shuffled_flow(writer);
  uint32_t result = unit_name_in(writer->unit, unit_operand(writer->unit, shuffle, 0));
  if (!flow || !tag_plan_has_tag(writer, result)) return;
  const struct ptx_operand *lane = unit_operand(writer->unit, shuffle, 2);
  const struct ptx_operand *last = unit_operand(writer->unit, shuffle, shuffle->operand_count - 1);
  uint32_t source = tags_number(writer, flow->name);

  writer_put(writer, "mov.b32 #tag, 0; setp.ne.u32 #q, #t%u, 0; mov.pred #passes, 0;", source);
  put_guarded(writer, shuffle);
  if (slice_has(shuffle->word, "sync"))
    writer_append(writer, "vote.sync.any.pred #passes, #q, %.*s;", SLICE_FORMAT(last->text));
  else
    writer_append(writer, "vote.any.pred #passes, #q;");
  writer_put(writer, "@#passes %.*s #tag, #t%u, %.*s;", SLICE_FORMAT(shuffle->word), source,
             SLICE_FORMAT(slice_between(lane->text.text, slice_end(last->text))));
  writer_put(writer, "setp.ne.or.u32 #has_tags, #tag, 0, #has_tags;");
  put_guarded(writer, shuffle);
  writer_append(writer, "mov.b32 #t%u, #tag;", tags_number(writer, result));
}

const struct pass tags_pass = {
    .begin_function = declare_registers,
    .before_code = put_start,
    .before_statement = put_before_statement,
    .after_statement = put_shuffle,
    .before_access = tag_memory_put_before_access,
    .end_stretch = tag_memory_end_stretch,
    .before_exit = put_report,
};

uint32_t tags_add_sites(struct writer *writer, const struct access *load) {
  struct manifest_site description = sites_describe(writer, load);
  description.how |= HOW_USES | HOW_FOLLOWED;
  uint32_t site = sites_add(writer, load->statement, description);
  description.how |= HOW_UNSURE;
  sites_add(writer, load->statement, description);
  return site;
}

// A tag from the table of shared memory says more of the value's origin, so it stays.
void tags_put_poison_found(struct writer *writer, const struct access *load, struct element element,
                           uint32_t site) {
  if (site >= TAG_SITE_MASK || !tag_plan_has_tag(writer, element.name)) return;
  uint32_t number = tags_number(writer, element.name);
  writer_put_guard(writer, load->statement, "q");
  if (writer->tags.has_looked_in_shared) writer_put(writer, "setp.eq.and.u32 #q, #t%u, 0, #q;", number);
  writer_put(writer, "@#q mov.b32 #t%u, %u; or.pred #has_tags, #has_tags, #q;", number,
             TAG_IS_COPY | TAG_IS_POISON | (site + 1) << TAG_SITE_SHIFT);
}

static bool follows_poison(const struct writer *writer, const struct statement *statement) {
  struct accesses accesses = accesses_of(writer->analysis, statement);
  if (!accesses.count || !statement_is(statement, "ld")) return false;
  struct payload payload = payloads_loaded(writer->unit, statement);
  for (size_t i = 0; i < payload.count; i++)
    if (tag_plan_follows_poison(writer, &accesses.items[0], payload.elements[i])) return true;
  return false;
}

// Whether the usual way through the stretch is only for threads without tags.
static bool skips_tags(const struct writer *writer, const struct stretch *stretch) {
  size_t count = 0;
  for (size_t at = 0; at < stretch->length; at++) {
    const struct statement *statement = stretch->first + at;
    if (follows_poison(writer, statement)) return false;
    count += stretch->movements[at] != MOVEMENT_MOVES && sets_tags(writer, statement);
  }
  return count >= LEAST_TAGS_OF_A_LONG_STRETCH;
}

bool tags_want_detour(struct writer *writer, const struct stretch *stretch) {
  return is_on(writer) && (skips_tags(writer, stretch) || tag_memory_uses_shared(writer, stretch));
}

void tags_begin_usual_way(struct writer *writer, const struct stretch *stretch) {
  if (!is_on(writer)) return;
  writer->tags.are_all_zero = skips_tags(writer, stretch);
  if (writer->tags.are_all_zero) writer_put(writer, "or.pred #bad, #bad, #has_tags;");
  if (!tag_memory_uses_shared(writer, stretch)) return;
  spreading_put_test(writer);
  writer_put(writer, "or.pred #bad, #bad, #spreading;");
}

void tags_begin_thorough_way(struct writer *writer, const struct stretch *stretch) {
  if (is_on(writer)) tag_memory_begin_thorough_way(writer, stretch);
}

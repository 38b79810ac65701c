#include "inject/kernels/ptx/flows.h"

#include "inject/kernels/ptx/analysis.h"
#include "inject/kernels/ptx/calls.h"

static const char FLOATING_TYPES[] = "f16 bf16 f32 f64 f16x2 bf16x2";
static const char ARITHMETIC_OPCODES[] =
    "add sub mul mad fma setp set div rem neg abs min max not xor cnot rcp sqrt rsqrt sin cos ex2 lg2 tanh "
    "copysign testp popc clz brev bfind addc subc madc mul24 mad24 sad dp2a dp4a";

// The examination of one instruction.
struct examination {
  const struct analysis *analysis;
  const struct unit *unit;
  const struct function *function;
  const struct statement *statement;
  flow_list *flows;
};

static const struct ptx_operand *operand_at(const struct examination *examination, size_t index) {
  return unit_operand(examination->unit, examination->statement, index);
}

// The register that an operand consists of, or 0.
static uint32_t register_at(const struct examination *examination, size_t index) {
  const struct ptx_operand *operand = operand_at(examination, index);
  uint32_t name = unit_name_in(examination->unit, operand);
  if (!operand->is_simple || unit_name(examination->unit, name)->space != SPACE_REGISTER) return 0;
  return name;
}

// Adds this flow for each name in an operand.
static void add_operand(struct examination *examination, size_t index, struct flow flow) {
  struct references names = unit_names_in(examination->unit, operand_at(examination, index));
  for (size_t i = 0; i < names.count; i++) {
    flow.name = names.items[i];
    *LIST_ADD(*examination->flows) = flow;
  }
}

static void add_operands_from(struct examination *examination, size_t first, struct flow flow) {
  for (size_t index = first; index < examination->statement->operand_count; index++)
    add_operand(examination, index, flow);
}

static bool accesses_parameter(const struct statement *statement) {
  return slice_has(statement->word, "param param::func param::entry");
}

// A structure is passed as an array of bytes. Any one member would make the whole count as unwritten.
static bool is_one_value(const struct unit *unit, uint32_t parameter) {
  const struct name *name = unit_name(unit, parameter);
  return name->space == SPACE_PRIVATE && name->bits > 8;
}

static uint32_t parameter_set_by(const struct unit *unit, const struct statement *statement) {
  if (!statement_is(statement, "st") || !accesses_parameter(statement)) return 0;
  uint32_t parameter = unit_name_in(unit, unit_operand(unit, statement, 0));
  return is_one_value(unit, parameter) ? parameter : 0;
}

// A function's result is declared before its parameters.
bool flows_sets_return_value(const struct unit *unit, const struct function *function,
                             const struct statement *statement) {
  uint32_t parameter = parameter_set_by(unit, statement);
  return parameter && parameter < function->first_parameter;
}

struct references flows_targets(const struct unit *unit, const struct statement *statement) {
  if (parameter_set_by(unit, statement)) return unit_names_in(unit, unit_operand(unit, statement, 0));
  return unit_results(unit, statement);
}

struct name_range flows_names_of(const struct unit *unit, const struct function *function) {
  struct name_range range = {function->first_parameter, function->parameter_count};
  STATEMENT_EACH (statement, unit, function) {
    struct references targets = flows_targets(unit, statement);
    for (size_t i = 0; i < targets.count; i++)
      if (targets.items[i] >= range.first + range.count) range.count = targets.items[i] + 1 - range.first;
  }
  return range;
}

// What is loaded from an unwritten address is itself unwritten, and may yet be thrown away.
static void examine_load(struct examination *examination) {
  uint32_t base = unit_name_in(examination->unit, operand_at(examination, 1));
  bool is_parameter = accesses_parameter(examination->statement);
  if (is_parameter && is_one_value(examination->unit, base))
    add_operand(examination, 1, (struct flow){.kind = FLOW_COPIED});
  else if (!is_parameter)
    add_operand(examination, 1, (struct flow){.kind = FLOW_COMPUTED});
}

static enum flow_kind flow_of_stored_value(const struct examination *examination) {
  const struct unit *unit = examination->unit;
  const struct statement *store = examination->statement;
  if (flows_sets_return_value(unit, examination->function, store))
    return effects_flow_of_return(examination->analysis, examination->function);
  if (parameter_set_by(unit, store)) return FLOW_COPIED;
  if (accesses_parameter(store)) return FLOW_LOST_IF_COMPUTED;

  uint32_t base = unit_name_in(unit, operand_at(examination, 0));
  enum space space = unit_name(unit, regions_of(examination->analysis, base).variable)->space;
  if (slice_has(store->word, "global")) return FLOW_TO_GLOBAL;
  if (slice_has(store->word, "shared shared::cta shared::cluster")) return FLOW_TO_SHARED;
  if (slice_has(store->word, "local") || space == SPACE_LOCAL) return FLOW_LOST_IF_COMPUTED;
  if (space == SPACE_SHARED) return FLOW_TO_SHARED;
  if (space == SPACE_GLOBAL || !operand_at(examination, 0)->is_simple) return FLOW_TO_GLOBAL;

  // A kernel's arguments can point only to global memory.
  struct root_pair roots = roots_of(examination->analysis, base);
  bool is_argument = roots.first && !roots.second &&
                     roots_argument(examination->analysis, examination->function, roots.first).is_known;
  return is_argument ? FLOW_TO_GLOBAL : FLOW_TO_ANY_SPACE;
}

static void examine_store(struct examination *examination) {
  if (!accesses_parameter(examination->statement))
    add_operand(examination, 0, (struct flow){.kind = FLOW_DECIDES});
  add_operand(examination, 1, (struct flow){.kind = flow_of_stored_value(examination)});
}

static void examine_atomic(struct examination *examination) {
  size_t address = unit_first_source(examination->unit, examination->statement);
  bool only_swaps = slice_has(examination->statement->word, "exch cas");
  add_operand(examination, address, (struct flow){.kind = FLOW_DECIDES});
  add_operands_from(examination, address + 1,
                    (struct flow){.kind = only_swaps ? FLOW_TO_GLOBAL : FLOW_DECIDES});
}

static void examine_call(struct examination *examination) {
  const struct function *callee = calls_definition(examination->unit, examination->statement);
  struct references sources = unit_sources(examination->unit, examination->statement); // callee, arguments
  bool is_known = callee && sources.count == callee->parameter_count + 1;
  for (uint32_t i = 0; i < sources.count; i++) {
    struct flow flow = {.name = sources.items[i], .kind = FLOW_LOST};
    if (i == 0)
      flow.kind = FLOW_DECIDES;
    else if (is_known)
      flow.kind = effects_flow_of_parameter(examination->analysis, callee->first_parameter + i - 1);
    *LIST_ADD(*examination->flows) = flow;
  }
}

static void examine_selection(struct examination *examination) {
  uint32_t predicate = register_at(examination, 3);
  if (!predicate) return;
  add_operand(examination, 1,
              (struct flow){.kind = FLOW_COPIED, .condition = FLOW_IF_TRUE, .other = predicate});
  add_operand(examination, 2,
              (struct flow){.kind = FLOW_COPIED, .condition = FLOW_IF_FALSE, .other = predicate});
  add_operand(examination, 3, (struct flow){.kind = FLOW_COMPUTED});
}

// The instruction that alone sets a register, or an empty statement.
static const struct statement *definition_of(const struct examination *examination, uint32_t name) {
  static const struct statement none = {.word = {"", 0}};
  const struct statement *definition = examination->analysis->values.definitions[name];
  return definition ? definition : &none;
}

// What is left of a word once a bit-field has been cut out of it. With the new field, it is partly written.
static bool may_be_rest_of_word(const struct examination *examination, uint32_t name) {
  return statement_is(definition_of(examination, name), "and or shl shr cvt bfe bfi prmt");
}

static void examine_and_or(struct examination *examination) {
  bool is_or = statement_is(examination->statement, "or");
  bool is_logic = slice_has(examination->statement->word, "pred");
  for (size_t index = 1; index <= 2; index++) {
    if (is_or && !is_logic && may_be_rest_of_word(examination, register_at(examination, index))) continue;
    struct flow flow = {.kind = is_logic ? FLOW_COMPUTED : FLOW_IN_PART,
                        .other = register_at(examination, 3 - index)};
    if (flow.other) flow.condition = is_or ? FLOW_UNLESS_ONES : FLOW_UNLESS_ZERO;
    add_operand(examination, index, flow);
  }
}

// Any integer may be a mask. A floating-point number is taken for one only if it was chosen, converted or
// given as an argument. A program that trusts in other zeros fails whenever the unwritten bits make a NaN.
static bool may_be_mask(const struct examination *examination, uint32_t factor) {
  if (!slice_has(examination->statement->word, FLOATING_TYPES)) return true;
  const struct statement *definition = definition_of(examination, factor);
  if (statement_is(definition, "mov")) return unit_sources(examination->unit, definition).count > 0;
  if (statement_is(definition, "ld")) return accesses_parameter(definition);
  return statement_is(definition, "selp cvt set");
}

static void examine_product(struct examination *examination) {
  for (size_t index = 1; index <= 2; index++) {
    struct flow flow = {.kind = FLOW_COMPUTED, .other = register_at(examination, 3 - index)};
    bool is_square = flow.other == register_at(examination, index);
    if (flow.other && !is_square && may_be_mask(examination, flow.other)) flow.condition = FLOW_UNLESS_ZERO;
    add_operand(examination, index, flow);
  }
  add_operands_from(examination, 3, (struct flow){.kind = FLOW_COMPUTED});
}

static void examine_merge(struct examination *examination, enum flow_kind kind) {
  struct flow flow = {.kind = kind};
  if (unit_sources(examination->unit, examination->statement).count > 1) flow.condition = FLOW_IF_ALL;
  add_operands_from(examination, 1, flow);
}

// Shifts by whole bytes are how compilers take a structure apart.
static void examine_shift(struct examination *examination) {
  const struct ptx_operand *distance = operand_at(examination, 2);
  bool only_moves = operand_is_number(distance) && distance->number % 8 == 0;
  add_operands_from(examination, 1, (struct flow){.kind = only_moves ? FLOW_IN_PART : FLOW_COMPUTED});
}

// The shuffle of the tag comes after that of the value, which must therefore not have replaced the lane.
static void examine_shuffle(struct examination *examination) {
  uint32_t result = unit_name_in(examination->unit, operand_at(examination, 0));
  struct flow flow = {.kind = FLOW_COPIED, .condition = FLOW_TO_OTHER_LANE};
  for (size_t index = 2; index < examination->statement->operand_count; index++)
    if (unit_name_in(examination->unit, operand_at(examination, index)) == result)
      flow = (struct flow){.kind = FLOW_LOST_IF_COMPUTED};
  add_operand(examination, 1, flow);
  add_operands_from(examination, 2, (struct flow){.kind = FLOW_LOST});
}

static void examine_operands(struct examination *examination) {
  const struct statement *statement = examination->statement;
  bool converts_number = statement_is(statement, "cvt") && slice_has(statement->word, FLOATING_TYPES);
  if (statement_is(statement, "ld ldu"))
    examine_load(examination);
  else if (statement_is(statement, "mul mad fma"))
    examine_product(examination);
  else if (statement_is(statement, "mov cvta"))
    examine_merge(examination, FLOW_COPIED);
  else if (statement_is(statement, ARITHMETIC_OPCODES))
    add_operands_from(examination, 1, (struct flow){.kind = FLOW_COMPUTED});
  else if (statement_is(statement, "st"))
    examine_store(examination);
  else if (converts_number || statement_is(statement, "lop3 slct"))
    examine_merge(examination, FLOW_COMPUTED);
  else if (statement_is(statement, "cvt prmt bfi bfe shf"))
    examine_merge(examination, FLOW_IN_PART);
  else if (statement_is(statement, "and or"))
    examine_and_or(examination);
  else if (statement_is(statement, "shl shr"))
    examine_shift(examination);
  else if (statement_is(statement, "selp"))
    examine_selection(examination);
  else if (statement_is(statement, "shfl"))
    examine_shuffle(examination);
  else if (statement_is(statement, "atom red"))
    examine_atomic(examination);
  else if (statement_is(statement, "call"))
    examine_call(examination);
  else if (statement_is(statement, "brx"))
    add_operand(examination, 0, (struct flow){.kind = FLOW_DECIDES});
  else if (!statement_is(statement, "prefetch prefetchu"))
    add_operands_from(examination, unit_first_source(examination->unit, statement),
                      (struct flow){.kind = FLOW_LOST});
}

// A guard on an instruction that only sets registers selects their values, as selp does.
static void examine_guard(struct examination *examination) {
  const struct statement *statement = examination->statement;
  if (!statement->guard) return;
  bool only_sets = unit_results(examination->unit, statement).count && !statement_is(statement, "atom call");
  *LIST_ADD(*examination->flows) =
      (struct flow){.name = statement->guard, .kind = only_sets ? FLOW_COMPUTED : FLOW_DECIDES};
}

void flows_of(const struct analysis *analysis, const struct function *function,
              const struct statement *statement, flow_list *flows) {
  flows->count = 0;
  if (statement->kind != STATEMENT_INSTRUCTION) return;
  struct examination examination = {.analysis = analysis,
                                    .unit = analysis->unit,
                                    .function = function,
                                    .statement = statement,
                                    .flows = flows};
  examine_operands(&examination);
  examine_guard(&examination);
}

#include "inject/kernels/ptx/accesses.h"

#include "base/invariant.h"
#include "inject/kernels/ptx/analysis.h"
#include "inject/kernels/ptx/bulk_copies.h"
#include "inject/kernels/ptx/calls.h"
#include "inject/kernels/ptx/matrices.h"
#include "inject/kernels/ptx/opcodes.h"
#include "inject/kernels/ptx/uses.h"
#include "inject/kernels/shadow/protocol.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_ACCESS_BYTES = 16 };
enum { FIRST_GPU_THAT_RESERVES_SHARED = 80, FIRST_GPU_THAT_RESERVES_THE_START = 90 };

struct access_entry {
  uint32_t first; // an index into the table's list
  uint8_t count;
  bool is_incomplete;
  bool writes_unseen;
};

// The examination of one instruction.
struct finder {
  struct analysis *analysis;
  const struct unit *unit;
  const struct statement *statement;
  struct access_entry *entry;
  bool shared_is_from_zero;
  bool builds_tensor_maps; // its function does, so the host knows nothing of the maps that it uses
};

static enum space space_of(struct slice opcode) {
  if (slice_has(opcode, "global")) return SPACE_GLOBAL;
  if (slice_has(opcode, "shared shared::cta shared::cluster")) return SPACE_SHARED;
  if (slice_has(opcode, "local")) return SPACE_LOCAL;
  if (slice_has(opcode, "const")) return SPACE_CONSTANT;
  if (slice_has(opcode, "param param::entry param::func")) return SPACE_PRIVATE;
  return SPACE_GENERIC;
}

static void note_unchecked(struct finder *finder, enum space space, uint32_t how) {
  finder->entry->is_incomplete = true;
  if ((how & HOW_WRITES) && space != SPACE_SHARED) finder->entry->writes_unseen = true;
}

// Whether the checks can compute the access's address, and handle its size.
static bool is_understood(const struct unit *unit, const struct access *access) {
  const struct name *base = unit_name(unit, access->base);
  bool base_fits = base->space != SPACE_REGISTER || base->bits == 64 ||
                   (base->bits == 32 && access->space == SPACE_SHARED);
  bool expects_brackets = !access->is_call_argument;
  bool form_fits = access->address->is_simple && access->address->is_address == expects_brackets;
  bool size_fits = __builtin_popcount(access->bytes) == 1 && access->bytes <= MOST_ACCESS_BYTES;
  return base_fits && form_fits && size_fits;
}

static uint32_t needed_bytes_of(const struct access *access) {
  if (access->shape == SHAPE_BULK) return 1;
  if (!statement_is(access->statement, "ld ldu")) return access->bytes;
  uint32_t asked = statement_bytes_before_widening(access->statement);
  return asked && asked < access->bytes ? asked : access->bytes;
}

// Whether it is a load of more than the program uses. A vector's result need not say so by a byte mask.
static bool may_skip_bytes(const struct analysis *analysis, const struct access *access) {
  if (!statement_is(access->statement, "ld ldu")) return false;
  if (statement_bytes_before_widening(access->statement)) return true;
  struct references results = unit_results(analysis->unit, access->statement);
  size_t used = 0;
  for (size_t i = 0; i < results.count; i++) used += analysis->values.is_used[results.items[i]];
  return used && used < results.count;
}

// Whether the access is to the word round a narrower value, which is how that is updated atomically.
static bool is_to_enclosing_word(const struct analysis *analysis, const struct access *access) {
  return access->shape == SHAPE_PLAIN && access->bytes == 4 && !access->address->number &&
         analysis->values.roundings[access->base] == ROUNDING_DOWN;
}

// The test against a region needs its size, which must fit a signed 32-bit number, and an access of a
// fixed length.
static bool can_be_bounded_by(const struct unit *unit, const struct access *access, struct region region) {
  if (!region.variable || access->source_size) return false;
  const struct name *variable = unit_name(unit, region.variable);
  bool can_reach = access->space == variable->space || access->space == SPACE_GENERIC;
  bool has_size = variable->is_dynamic || (region.bytes && region.bytes <= INT32_MAX);
  return can_reach && has_size;
}

// An offset below the region wraps round to a large number, and so fails too.
static bool is_always_inside_region(const struct analysis *analysis, const struct access *access) {
  struct fixed_address fixed = analysis->values.fixed[access->base];
  if (fixed.variable != access->region.variable) return false;
  uint64_t in_variable = (uint64_t)fixed.offset + (uint64_t)access->address->number;
  uint64_t in_region = in_variable - (uint64_t)access->region.offset;
  return in_variable % access->bytes == 0 && in_region < access->region.bytes &&
         in_region + access->needed_bytes <= access->region.bytes;
}

// A test against a variable is preferred, since it needs no load. It also tells which space a generic
// access is to.
static void choose_method(const struct analysis *analysis, struct access *access, struct region region) {
  enum space space = access->space;
  if (can_be_bounded_by(analysis->unit, access, region)) {
    access->method = BY_VARIABLE;
    access->region = region;
    access->is_proven = access->shape == SHAPE_PLAIN && is_always_inside_region(analysis, access);
    space = unit_name(analysis->unit, region.variable)->space;
  } else if (space == SPACE_SHARED) {
    access->method = BY_SIZE;
  } else {
    access->method = BY_SHADOW;
    access->roots = roots_of(analysis, access->base);
  }
  if (space == SPACE_SHARED) access->how |= HOW_SHARED;
  if (space == SPACE_LOCAL) access->how |= HOW_LOCAL;
  if (space == SPACE_CONSTANT) access->how |= HOW_CONSTANT;
  if (space == SPACE_ARGUMENT) access->how |= HOW_IN_ARGUMENT;
}

// An instruction for shared or local memory cannot reach the harmless addresses, which are global. So its
// store is skipped, and its load of local memory is diverted to the array's start. A load of shared memory is
// made all the same, since a way round it would slow down the right ones. The helpers divert a load of a
// constant or an argument as they do a local one.
static enum containment containment_of(const struct access *access) {
  if (access->is_proven || access->shape != SHAPE_PLAIN) return CONTAIN_NOTHING;
  if (access->space != SPACE_SHARED && access->space != SPACE_LOCAL) return CONTAIN_BY_DIVERTING;
  if (access->how & HOW_WRITES) return CONTAIN_BY_SKIPPING;
  if (access->space == SPACE_LOCAL) return CONTAIN_BY_DIVERTING;
  return CONTAIN_NOTHING;
}

// These spaces have no shadow, so only an access to a known array can be tested.
static bool has_only_arrays(enum space space) {
  return space == SPACE_LOCAL || space == SPACE_CONSTANT || space == SPACE_ARGUMENT;
}

// The address of such an access is checked as the same place in the thread block's own shared memory.
static bool is_in_cluster(const struct finder *finder, const struct access *access, struct region region) {
  if (access->space == SPACE_GENERIC) return region.is_in_cluster;
  if (access->space != SPACE_SHARED) return false;
  return region.is_in_cluster || slice_has(finder->statement->word, "shared::cluster");
}

// Completes an access, of which the caller knows the space, the size and the direction, and adds it if it can
// be checked. `operand` is the index of its address.
static void add_access(struct finder *finder, size_t operand, struct access access) {
  const struct unit *unit = finder->unit;
  access.statement = finder->statement;
  access.address = unit_operand(unit, finder->statement, operand);
  access.base = unit_name_in(unit, access.address);

  struct region region = regions_of(finder->analysis, access.base);
  enum space variable_space = unit_name(unit, region.variable)->space;
  if (access.space == SPACE_PRIVATE && variable_space == SPACE_ARGUMENT) access.space = SPACE_ARGUMENT;
  access.is_in_cluster = is_in_cluster(finder, &access, region);
  access.is_generic_in_cluster = access.is_in_cluster && access.space == SPACE_GENERIC;
  if (access.is_in_cluster) access.space = SPACE_SHARED;
  enum space space = access.space == SPACE_GENERIC ? variable_space : access.space;
  if (space == SPACE_PRIVATE) return;
  // Only an index can leave an argument: the compiler has settled the fixed offsets.
  if (space == SPACE_ARGUMENT && finder->analysis->values.fixed[access.base].variable) return;
  if (!is_understood(unit, &access)) {
    if (!has_only_arrays(space)) note_unchecked(finder, access.space, access.how);
    return;
  }

  ASSERT(access.bytes - 1 <= HOW_ALIGNMENT);
  access.how |= access.bytes - 1;
  if (access.space == SPACE_GENERIC) access.how |= HOW_GENERIC;
  bool may_be_shared = access.space == SPACE_GENERIC || access.space == SPACE_SHARED;
  if (may_be_shared && finder->shared_is_from_zero) access.how |= HOW_SHARED_FROM_ZERO;
  if (is_to_enclosing_word(finder->analysis, &access)) access.how = (access.how & ~HOW_USES) | HOW_PARTLY;
  access.needed_bytes = needed_bytes_of(&access);
  if (may_skip_bytes(finder->analysis, &access)) access.how |= HOW_WIDENED;
  choose_method(finder->analysis, &access, region);
  if (has_only_arrays(space) && (access.method != BY_VARIABLE || access.is_proven)) return;
  access.containment = containment_of(&access);
  *LIST_ADD(finder->analysis->accesses.all) = access;
  finder->entry->count++;
}

// Adds the access of a load, a store or an atomic update.
static void add_plain_access(struct finder *finder, size_t operand, uint32_t how) {
  struct slice opcode = finder->statement->word;
  if (!opcodes_is_plain(finder->statement)) {
    note_unchecked(finder, space_of(opcode), how);
    return;
  }
  struct access access = {.space = space_of(opcode), .bytes = slice_type_bits(opcode) / 8, .how = how};
  add_access(finder, operand, access);
}

// The form is: cp.async to, from, bytes[, how much to read][, cache policy]
static void add_small_copy(struct finder *finder) {
  const struct statement *copy = finder->statement;
  uint32_t bytes = (uint32_t)unit_operand(finder->unit, copy, 2)->number;
  uint32_t other_operands = slice_has(copy->word, "L2::cache_hint") ? 4 : 3;
  struct access source = {.space = SPACE_GLOBAL, .bytes = bytes};
  if (copy->operand_count > other_operands) source.source_size = unit_operand(finder->unit, copy, 3);
  add_access(finder, 1, source);
  add_access(finder, 0, (struct access){.space = SPACE_SHARED, .bytes = bytes, .how = HOW_WRITES});
}

static void add_side_of_bulk_copy(struct finder *finder, const struct bulk_copy *copy, size_t operand) {
  bool is_target = operand == 0;
  struct access side = {.shape = SHAPE_BULK,
                        .space = is_target ? copy->to : copy->from,
                        .bytes = BULK_ALIGNMENT,
                        .how = HOW_BULK};
  if (copy->dimensions && side.space == SPACE_GLOBAL) return; // the tensor map has its address
  if (copy->dimensions) side.how = HOW_TENSOR | (TENSOR_BOX_ALIGNMENT - 1);
  if (is_target) side.how |= HOW_WRITES;
  if (is_target && copy->reduces) side.how |= HOW_USES;
  add_access(finder, operand, side);
}

// Both sides are checked, or neither.
static void add_bulk_copy(struct finder *finder) {
  struct bulk_copy copy;
  bool is_known = bulk_copies_decode(finder->unit, finder->statement, &copy);
  if (is_known && !(copy.dimensions && finder->builds_tensor_maps)) {
    add_side_of_bulk_copy(finder, &copy, 1);
    add_side_of_bulk_copy(finder, &copy, 0);
  }
  if (finder->entry->count && !finder->entry->is_incomplete) return;
  finder->entry->count = 0;
  note_unchecked(finder, copy.to, HOW_WRITES);
}

static void add_matrix(struct finder *finder, uint32_t uses) {
  struct matrix matrix;
  bool is_known = matrices_decode(finder->unit, finder->statement, &matrix);
  struct access access = {.shape = SHAPE_MATRIX,
                          .space = space_of(finder->statement->word),
                          .bytes = matrix.alignment,
                          .how = HOW_MATRIX | (matrix.is_store ? HOW_WRITES : uses)};
  if (is_known)
    add_access(finder, matrix.address, access);
  else
    note_unchecked(finder, statement_is(finder->statement, "wmma") ? access.space : SPACE_SHARED, access.how);
}

// The size of T, if this is the mangled name of one of CUDA's functions like atomicAdd(T *, T); otherwise 0.
static uint32_t bytes_of_atomic_function(struct slice name) {
  static const char *const functions[] = {"9atomicAdd", "9atomicSub", "9atomicMin",  "9atomicMax",
                                          "9atomicAnd", "8atomicOr",  "9atomicXor",  "9atomicInc",
                                          "9atomicDec", "9atomicCAS", "10atomicExch"};
  if (!slice_contains(name, "_INTERNAL_")) return 0;
  const char *end = name.text + name.length;
  for (size_t i = 0; i < COUNT_OF(functions); i++) {
    const char *found = memmem(name.text, name.length, functions[i], strlen(functions[i]));
    if (!found) continue;
    const char *parameters = found + strlen(functions[i]); // "EPii" for (int *, int)
    if (end - parameters < 4 || memcmp(parameters, "EP", 2) != 0 || parameters[2] != parameters[3]) continue;
    if (strchr("ijf", parameters[2])) return 4;
    if (strchr("xyd", parameters[2])) return 8;
    return 0;
  }
  return 0;
}

// -G makes even atomicAdd a call, whose own access has a line in a header. To find the user's line, the
// access is also checked where its address is passed.
static void add_argument_of_atomic_function(struct finder *finder) {
  if (!slice_is(unit_operand(finder->unit, finder->statement, 0)->text, "[param0+0]")) return;
  const struct statement *call = finder->statement;
  while (call->kind != STATEMENT_BRACE && !statement_is(call, "call")) call++;
  const struct name *callee = calls_callee(finder->unit, call);
  if (!callee) return;
  struct access access = {
      .bytes = bytes_of_atomic_function(callee->text), .how = HOW_WRITES, .is_call_argument = true};
  if (!access.bytes) return;
  bool only_swaps = slice_contains(callee->text, "atomicExch") || slice_contains(callee->text, "atomicCAS");
  if (!only_swaps) access.how |= HOW_USES;
  add_access(finder, 1, access);
}

static void examine(struct finder *finder) {
  const struct statement *statement = finder->statement;
  struct slice opcode = statement->word;
  if (statement->kind != STATEMENT_INSTRUCTION || opcodes_needs_no_check(statement)) return;
  uint32_t uses = uses_result_is_used(finder->analysis, statement) ? HOW_USES : 0;
  if (statement_is(statement, "ld ldu"))
    add_plain_access(finder, 1, uses);
  else if (statement_is(statement, "st") && slice_has(opcode, "param"))
    add_argument_of_atomic_function(finder);
  else if (statement_is(statement, "st"))
    add_plain_access(finder, 0, HOW_WRITES);
  else if (statement_is(statement, "atom") && slice_has(opcode, "exch"))
    add_plain_access(finder, 1, HOW_WRITES | uses);
  else if (statement_is(statement, "atom"))
    add_plain_access(finder, 1, HOW_WRITES | HOW_USES);
  else if (statement_is(statement, "red"))
    add_plain_access(finder, 0, HOW_WRITES | HOW_USES);
  else if (bulk_copies_is_copy(statement))
    add_bulk_copy(finder);
  else if (statement_is(statement, "cp") && opcodes_is_plain(statement))
    add_small_copy(finder);
  else if (matrices_is_access(statement))
    add_matrix(finder, uses);
  else if (opcodes_uses_descriptors(statement))
    note_unchecked(finder, SPACE_SHARED, HOW_WRITES);
  else // it is new to us, so the space that it names need not be the only one that it writes
    note_unchecked(finder, SPACE_GENERIC, HOW_WRITES);
}

static bool builds_tensor_maps(const struct unit *unit, const struct function *function) {
  STATEMENT_EACH (statement, unit, function)
    if (statement_is(statement, "tensormap")) return true;
  return false;
}

// Cooperative groups keep their scratch space in the reserved part.
static bool may_use_reserved_shared(const struct analysis *analysis) {
  const struct unit *unit = analysis->unit;
  if (unit->gpu < FIRST_GPU_THAT_RESERVES_SHARED) return false;
  if (analysis->is_linked) return true;
  LIST_EACH (operand, unit->operands)
    if (slice_starts_with(operand->text, "%reserved_smem_offset")) return true;
  return false;
}

static bool shared_is_from_zero(const struct analysis *analysis) {
  unsigned gpu = analysis->unit->gpu;
  return gpu && gpu < FIRST_GPU_THAT_RESERVES_THE_START && !may_use_reserved_shared(analysis);
}

void accesses_find(struct analysis *analysis) {
  const struct unit *unit = analysis->unit;
  struct access_table *table = &analysis->accesses;
  table->by_statement = memory_zeroed(unit->statements.count * sizeof *table->by_statement);
  struct finder finder = {
      .analysis = analysis, .unit = unit, .shared_is_from_zero = shared_is_from_zero(analysis)};
  LIST_EACH (function, unit->functions) {
    finder.builds_tensor_maps = builds_tensor_maps(unit, function);
    STATEMENT_EACH (statement, unit, function) {
      finder.statement = statement;
      finder.entry = &table->by_statement[unit_index_of(unit, statement)];
      finder.entry->first = (uint32_t)table->all.count;
      examine(&finder);
    }
  }
}

void accesses_free(struct access_table *table) {
  free(table->all.items);
  free(table->by_statement);
}

struct accesses accesses_of(const struct analysis *analysis, const struct statement *statement) {
  const struct access_table *table = &analysis->accesses;
  struct access_entry entry = table->by_statement[unit_index_of(analysis->unit, statement)];
  struct accesses accesses = {
      .count = entry.count, .is_incomplete = entry.is_incomplete, .writes_unseen = entry.writes_unseen};
  if (entry.count) accesses.items = &table->all.items[entry.first];
  return accesses;
}

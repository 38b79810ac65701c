#include "inject/kernels/ptx/access_checks.h"

#include "base/invariant.h"
#include "inject/kernels/ptx/addresses.h"
#include "inject/kernels/ptx/blame.h"
#include "inject/kernels/ptx/lookups.h"
#include "inject/kernels/ptx/sites.h"
#include "inject/kernels/ptx/tag_plan.h"
#include "inject/kernels/ptx/tags.h"
#include "inject/kernels/shadow/protocol.h"

// Slot N is three registers. #aN is the address at which the access is to be made, and #sN that of its
// shadow. #vN is the shadow's value, or else whether a store that could be skipped is to be made. Once a
// followed load has been checked, it is that load's tag (tags.h). The other
// registers are scratch, which any check may overwrite.
static void declare_registers(struct writer *writer) {
  writer_put(writer, ".reg .b64 #a<%d>, #s<%d>, #x, #y, #z, #use, #table;", MOST_SLOTS, MOST_SLOTS);
  writer_put(writer, ".reg .b32 #v<%d>, #i, #j, #k, #low, #high, #pages, #offsets;", MOST_SLOTS);
  writer_put(writer, ".reg .pred #p, #q, #bad, #neither;");
}

const struct pass access_checks_pass = {.begin_function = declare_registers};

// A byte of shadow describes four of memory.
static uint32_t shadow_bytes(const struct access *access) { return (access->bytes + 3) / 4; }

uint32_t access_checks_usable_bits(const struct access *access) {
  if (access->bytes < 4) return (1u << access->bytes) - 1;
  return (uint32_t)USABLE_BITS >> (32 - 8 * shadow_bytes(access));
}

// The bits that say that they have been written.
static uint32_t written_bits(const struct access *access) { return access_checks_usable_bits(access) << 4; }

// Loads the shadow of #x into the check's slot.
// The loads are safe whatever the address, so they need no guard.
static void put_shadow_load(struct writer *writer, const struct check *check) {
  const struct access *access = check->access;
  unsigned slot = check->slot;
  // This is the entry of the address's page in the table.
  writer_put(writer, "shr.u64 #y, #x, %d;", PAGE_SHIFT);
  writer_put(writer, "cvt.u32.u64 #i, #y;");
  writer_put(writer, "and.b32 #i, #i, #pages;");
  writer_put(writer, "mad.wide.u32 #y, #i, 8, #table;");
  writer_put(writer, "ld.global%s.v2.u32 {#j, #high}, [#y];", writer_read_only(writer));
  // The offset within the page's shadow, aligned for the load, takes the place of the entry's tag.
  writer_put(writer, "and.b32 #k, #offsets, %d;", -(int)shadow_bytes(access));
  writer_put(writer, "shr.u32 #i, #low, 2;");
  writer_put(writer, "xor.b32 #i, #i, #j;");
  writer_put(writer, "and.b32 #i, #i, #k;");
  writer_put(writer, "xor.b32 #j, #j, #i;");
  writer_put(writer, "mov.b64 #s%u, {#j, #high};", slot);
  writer_put(writer, "ld.global.u%u #v%u, [#s%u];", 8 * shadow_bytes(access), slot, slot);
  if (access->bytes >= 4) return;
  // The bits of a narrow access are brought down to the lowest place.
  writer_put(writer, "and.b32 #i, #low, 3;");
  writer_put(writer, "shr.u32 #v%u, #v%u, #i;", slot, slot);
}

// A generic address that is not global passes the test of the shadow. If it is in shared memory, it is tested
// against the size of that instead.
static void put_generic_test(struct writer *writer, const struct check *check) {
  writer_put(writer, "isspacep.global #q, #x;");
  writer_put(writer, "selp.b32 #v%u, #v%u, -1, #q;", check->slot, check->slot);
  writer_put(writer, "isspacep.shared #q, #x;");
  writer_put(writer, "cvta.to.shared.u64 #y, #x;");
  writer_put(writer, "cvt.u32.u64 #j, #y;");
  writer_put(writer, "and.b32 #j, #j, %d;", SHARED_OFFSET_MASK);
  addresses_put_bounds(writer, check->access);
  writer_put(writer, "setp.ge.and.u32 #q, #j, #i, #q;");
  writer_put(writer, "or.pred #p, #p, #q;");
}

// Stale data is marked a word at a time (host/stale_data.h), and the host may change only one word of a
// double.
static bool may_be_partly_stale(const struct writer *writer, const struct access *access) {
  return writer->analysis->is_offload && access->method == BY_SHADOW && (access->how & HOW_USES) &&
         access->needed_bytes > 4;
}

// Adds to #p whether any of the bytes may not be used, or whether their value is used and none was written.
static void put_shadow_test(struct writer *writer, const struct check *check) {
  const struct access *access = check->access;
  unsigned slot = check->slot;
  put_shadow_load(writer, check);
  struct slice guard = access->statement->guard_text;
  if (guard.length) // an access that is not made counts as written already, so that it marks nothing
    writer_put(writer, "selp.b32 #v%u, #v%u, -1, %.*s;", slot, slot, SLICE_FORMAT(guard));
  if (access->space == SPACE_GENERIC) put_generic_test(writer, check);
  writer_put(writer, "and.b32 #i, #v%u, %u;", slot, access_checks_usable_bits(access));
  writer_put(writer, "setp.ne.or.u32 #p, #i, %u, #p;", access_checks_usable_bits(access));
  if (!(tag_plan_how(writer, access) & (HOW_USES | HOW_FOLLOWED))) return;
  writer_put(writer, "and.b32 #i, #v%u, %u;", slot, written_bits(access));
  if (may_be_partly_stale(writer, access))
    writer_put(writer, "setp.ne.or.u32 #p, #i, %u, #p;", written_bits(access));
  else
    writer_put(writer, "setp.eq.or.u32 #p, #i, 0, #p;");
}

// Adds to #p whether the access leaves the window from #start to #end.
static void put_window_test(struct writer *writer, const struct access *access) {
  writer_put(writer, "setp.lt.or.u64 #p, #x, #start, #p;");
  writer_put(writer, "add.u64 #y, #x, %u;", access->needed_bytes);
  writer_put(writer, "setp.gt.or.u64 #p, #y, #end, #p;");
}

// Adds to #bad whether the span may be faulty, and fills the check's slot as for a right access.
static void put_test(struct writer *writer, const struct check *check, struct span span) {
  const struct access *access = check->access;
  addresses_put(writer, access, span.first);
  addresses_put_misalignment(writer, access, span.first);
  writer_put(writer, "setp.ne.u32 #p, #i, 0;");
  if (blame_root_of(writer->analysis, access)) put_window_test(writer, access);
  if (access->method == BY_SHADOW)
    put_shadow_test(writer, check);
  else
    addresses_put_bounds_test(writer, access, span.bytes, "p");
  writer_put_guard(writer, access->statement, "p");
  writer_put(writer, "or.pred #bad, #bad, #p;");
  if (access->containment == CONTAIN_BY_DIVERTING) writer_put(writer, "mov.b64 #a%u, #x;", check->slot);
  if (access->containment == CONTAIN_BY_SKIPPING) writer_put(writer, "mov.b32 #v%u, 1;", check->slot);
}

static void put_tests(struct writer *writer, struct batch batch) {
  writer_put(writer, "ld.const.u64 #table, [%s + %d];", writer->state_name, STATE_TABLE);
  writer_put(writer, "ld.const.u32 #pages, [%s + %d];", writer->state_name, STATE_INDEX_MASK);
  writer_put(writer, "ld.const.u32 #offsets, [%s + %d];", writer->state_name, STATE_OFFSET_MASK);
  writer_put(writer, "mov.pred #bad, 0;");
  uint32_t current_root = 0; // the one whose bounds are in #start and #end
  for (size_t i = 0; i < batch.count; i++) {
    const struct check *check = &batch.checks[i];
    uint32_t root = blame_root_of(writer->analysis, check->access);
    if (root && root != current_root) {
      lookups_put_bounds(writer, root);
      current_root = root;
    }
    struct span span = batches_span(batch, check, SHARE_UNLESS_SLOTTED);
    if (span.bytes) put_test(writer, check, span);
  }
}

// Sets #k to how many bytes are really accessed.
static void put_bytes(struct writer *writer, const struct access *access) {
  const struct ptx_operand *size = access->source_size;
  if (!size) {
    writer_put(writer, "mov.u32 #k, %u;", access->needed_bytes);
    return;
  }
  bool is_predicate = unit_name(writer->unit, unit_name_in(writer->unit, size))->bits == 1;
  if (is_predicate)
    writer_put(writer, "selp.u32 #k, 0, %u, %.*s;", access->bytes, SLICE_FORMAT(size->text));
  else
    writer_put(writer, "min.u32 #k, %.*s, %u;", SLICE_FORMAT(size->text), access->bytes);
}

// Starts the line of a call that has the access's guard. If the call is not made, the address stays as it is.
static void put_call_start(struct writer *writer, const struct access *access) {
  struct slice guard = access->statement->guard_text;
  if (guard.length) {
    writer_put(writer, "mov.b64 #use, #x;");
    writer_put(writer, "@%.*s call (#use), ", SLICE_FORMAT(guard));
  } else {
    writer_put(writer, " call (#use), ");
  }
}

uint32_t access_checks_put_target(struct writer *writer, const struct access *access) {
  if (access->method != BY_SHADOW) {
    addresses_put_bounds(writer, access);
    writer_put(writer, "cvt.u64.u32 #z, #i;");
    return access->how;
  }
  if (access->shape != SHAPE_PLAIN) writer_put(writer, "mov.b64 #z, %d;", NO_EXTENT);
  uint32_t root = blame_root_of(writer->analysis, access);
  if (!root) {
    writer_put(writer, "mov.b64 #y, 0;");
    return tag_plan_how(writer, access);
  }
  writer_put(writer, "mov.b64 #y, %.*s;", SLICE_FORMAT(unit_name(writer->unit, root)->text));
  bool is_argument = roots_argument(writer->analysis, writer->function, root).is_known;
  return tag_plan_how(writer, access) | (is_argument ? HOW_FROM_ARGUMENT : 0);
}

// A load from an unwritten address has an unwritten result, which is reported if it matters. So if that
// address is outside its root's window, zeros are loaded in its place, with no check.
static void put_unwritten_address_call(struct writer *writer, const struct access *load, uint32_t how) {
  writer_put(writer, "call (#z), __gputally_avoid, (#t%u, %u, #k, #x, #y);", tags_number(writer, load->base),
             how);
  writer_put(writer, "setp.ne.u64 #p, #z, #x; @#p mov.b32 #k, 0; mov.b64 #x, #z;");
}

// The helper also tests the access against its root's window, unless the root that it is given is 0.
static void put_shadow_call(struct writer *writer, const struct access *access, uint32_t site) {
  uint32_t how = access_checks_put_target(writer, access);
  bool may_be_unwritten = tag_plan_has_tag(writer, access->base) && blame_root_of(writer->analysis, access);
  if (may_be_unwritten && statement_is(access->statement, "ld ldu"))
    put_unwritten_address_call(writer, access, how);
  put_call_start(writer, access);
  writer_append(writer, "__gputally_check, (%u, %u, #k, #x, #y);", site, how);
}

static void put_bounds_call(struct writer *writer, const struct access *access, uint32_t site) {
  uint32_t how = access_checks_put_target(writer, access);
  put_call_start(writer, access);
  writer_append(writer, "__gputally_check_within, (%u, %u, #k, #x, #y, #z);", site, how);
}

// This comes in the order of the accesses, so it sees what the earlier stores of the batch have marked.
static void put_tag_call(struct writer *writer, const struct check *check) {
  const struct access *access = check->access;
  struct slice guard = access->statement->guard_text;
  if (guard.length) writer_put(writer, "selp.b64 #use, #use, -1, %.*s;", SLICE_FORMAT(guard));
  writer_put(writer, "call (#v%u), __gputally_tag_load, (%u, %u, #use);", check->slot,
             tags_add_sites(writer, access), access->needed_bytes);
}

static void put_partly_written_call(struct writer *writer, const struct access *access) {
  struct manifest_site description = sites_describe(writer, access);
  description.how |= HOW_IF_STALE;
  uint32_t site = sites_add(writer, access->statement, description);
  struct slice guard = access->statement->guard_text;
  if (guard.length) writer_put(writer, "selp.b64 #use, #use, -1, %.*s;", SLICE_FORMAT(guard));
  writer_put(writer, "call __gputally_check_partly_written, (%u, %u, #use);", site, access->needed_bytes);
}

// The helper gives back, in #use, the address at which the access is to be made.
static void put_call(struct writer *writer, const struct check *check) {
  const struct access *access = check->access;
  uint32_t site = sites_add(writer, access->statement, sites_describe(writer, access));
  addresses_put(writer, access, access->address->number);
  put_bytes(writer, access);
  if (access->method == BY_SHADOW)
    put_shadow_call(writer, access, site);
  else
    put_bounds_call(writer, access, site);
  if (access->containment == CONTAIN_BY_DIVERTING) writer_put(writer, "mov.b64 #a%u, #use;", check->slot);
  if (access->containment == CONTAIN_BY_SKIPPING)
    writer_put(writer, "set.eq.u32.u64 #v%u, #use, #x;", check->slot);
  if (tag_plan_how(writer, access) & HOW_FOLLOWED) put_tag_call(writer, check);
  if (may_be_partly_stale(writer, access)) put_partly_written_call(writer, access);
}

static void put_calls(struct writer *writer, struct batch batch) {
  for (size_t i = 0; i < batch.count; i++)
    if (!batch.checks[i].access->is_proven) put_call(writer, &batch.checks[i]);
}

// Marks the bytes of a store as written, unless they are so already. A followed load has found its own
// written.
static void put_mark(struct writer *writer, const struct check *check) {
  const struct access *access = check->access;
  if (tag_plan_how(writer, access) & HOW_FOLLOWED) writer_put(writer, "mov.b32 #v%u, 0;", check->slot);
  if (access->method != BY_SHADOW || !(access->how & HOW_WRITES)) return;
  unsigned slot = check->slot;
  uint32_t written = written_bits(access);
  writer_put(writer, "and.b32 #i, #v%u, %u;", slot, written);
  writer_put(writer, "setp.ne.u32 #p, #i, %u;", written);
  if (access->bytes >= 4) {
    writer_put(writer, "mov.b32 #i, -1;");
    writer_put(writer, "@#p st.global.u%u [#s%u], #i;", 8 * shadow_bytes(access), slot);
    return;
  }
  // Neighbouring threads that write less than four bytes each share a byte of shadow. So the bits are moved
  // to their place in the shadow's word, and set atomically.
  writer_put(writer, "cvt.u32.u64 #low, #a%u;", slot);
  writer_put(writer, "and.b32 #i, #low, 12;");
  writer_put(writer, "and.b32 #j, #low, 3;");
  writer_put(writer, "mad.lo.u32 #i, #i, 2, #j;");
  writer_put(writer, "shl.b32 #i, %u, #i;", written);
  writer_put(writer, "and.b64 #y, #s%u, -4;", slot);
  writer_put(writer, "@#p red.global.or.b32 [#y], #i;");
}

// If no test fails, the stores are marked here.
// Otherwise the helpers mark them, as they decide on each access.
static void put_checks(struct writer *writer, struct batch batch, enum frequency frequency) {
  const struct statement *near = batch.checks[0].access->statement;
  uint32_t label = writer_new_label(writer);
  put_tests(writer, batch);
  writer_put(writer, "@!#bad bra $gt_right%u;", label);
  writer_put_frequency(writer, near, FREQUENCY_ON_FAULT);
  put_calls(writer, batch);
  writer_put(writer, "bra $gt_checked%u;", label);
  writer_put(writer, "$gt_right%u:", label);
  writer_put_frequency(writer, near, frequency);
  for (size_t i = 0; i < batch.count; i++) put_mark(writer, &batch.checks[i]);
  writer_put(writer, "$gt_checked%u:", label);
  writer_put_frequency(writer, near, frequency);
}

void access_checks_write(struct writer *writer, struct batch batch) {
  ASSERT_OR_RETURN(batch.count > 0);
  put_checks(writer, batch, FREQUENCY_USUAL);
}

static bool needs_shadow(struct batch batch) {
  for (size_t i = 0; i < batch.count; i++)
    if (batch.checks[i].access->method == BY_SHADOW) return true;
  return false;
}

// A right access may fail the quick test against a window, but never that against a variable.
void access_checks_write_detour(struct writer *writer, struct batch batch) {
  ASSERT_OR_RETURN(batch.count > 0);
  const struct statement *near = batch.checks[0].access->statement;
  if (needs_shadow(batch)) {
    writer_put_frequency(writer, near, FREQUENCY_ON_DETOUR);
    put_checks(writer, batch, FREQUENCY_ON_DETOUR);
  } else {
    writer_put_frequency(writer, near, FREQUENCY_ON_FAULT);
    put_calls(writer, batch);
  }
}

static const struct check *find_contained(struct batch batch, enum containment containment) {
  for (size_t i = 0; i < batch.count; i++)
    if (batch.checks[i].access->containment == containment) return &batch.checks[i];
  return NULL;
}

// An instruction has at most one access of each containment: a copy diverts its source, and skips its target.
void access_checks_write_contained(struct writer *writer, struct batch batch) {
  struct statement instruction = *batch.checks[0].access->statement;
  const struct check *skipped = find_contained(batch, CONTAIN_BY_SKIPPING);
  if (skipped) {
    writer_put(writer, "setp.ne.u32 #p, #v%u, 0;", skipped->slot);
    instruction = writer_put_condition(writer, &instruction, "p");
  }
  const struct check *diverted = find_contained(batch, CONTAIN_BY_DIVERTING);
  if (!diverted) {
    writer_copy(writer, &instruction);
    return;
  }
  char address[32];
  if (diverted->access->is_call_argument)
    snprintf(address, sizeof address, "%%gt_a%u", diverted->slot);
  else
    snprintf(address, sizeof address, "[%%gt_a%u]", diverted->slot);
  writer_copy_with(writer, &instruction, diverted->access->address->text, address);
}

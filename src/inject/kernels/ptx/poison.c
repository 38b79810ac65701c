#include "inject/kernels/ptx/poison.h"

#include "inject/kernels/ptx/barriers.h"
#include "inject/kernels/ptx/fates.h"
#include "inject/kernels/ptx/lanes.h"
#include "inject/kernels/shadow/protocol.h"

#include <inttypes.h>
#include <stdlib.h>

struct poison {
  bool functions_hide; // they may store what cannot be tested
  bool judges_loads, follows_stores;
  bool *matters; // by name (fates.h); NULL until the kernel has a load that can be judged
  uint32_t line,
      site; // of the loads that #seen stands for; the site counts from 1, and is 0 if there are none
};

// Code that was written for speed may load what it will throw away.
static bool is_users_line(const struct unit *unit, uint32_t line) {
  static const char *const libraries[] = {"/cub/",     "/thrust/", "/include/cuda/",     "/cccl/",
                                          "/cutlass/", "/cute/",   "/cooperative_groups"};
  struct slice path = {0};
  for (; line; line = unit->lines.all.items[line].inlined_at) { // an intrinsic counts as its caller's
    path = lines_path(&unit->lines, &unit->lines.all.items[line]);
    if (!slice_contains(path, "_functions.h") && !slice_contains(path, "_intrinsics.h")) break;
  }
  for (size_t i = 0; path.length && i < COUNT_OF(libraries); i++)
    if (slice_contains(path, libraries[i])) return false;
  return path.length;
}

// A compiler may make a load from a fixed place before the test that guards it. Triton's use of its one
// variable is the compiler's own.
static bool can_be_judged(const struct writer *writer, const struct access *access) {
  const struct unit *unit = writer->unit;
  bool is_fixed = writer->values.fixed[access->base].variable;
  return (access->how & HOW_SHARED) && !(access->how & HOW_PARTLY) &&
         (statement_is(access->statement, "atom") || (statement_is(access->statement, "ld") && !is_fixed)) &&
         !slice_is(unit->names.items[access->region.variable].text, "global_smem") &&
         is_users_line(unit, access->statement->line) && lanes_loaded(unit, access->statement).count;
}

// An atomic update computes with what it finds, whatever becomes of its result.
static bool lane_matters(const struct writer *writer, const struct statement *load, struct element lane) {
  return lane.name && (writer->poison->matters[lane.name] ||
                       (statement_is(load, "atom") && !slice_has(load->word, "exch")));
}

static bool is_judged(const struct writer *writer, const struct access *access) {
  if (!can_be_judged(writer, access)) return false;
  if (!writer->poison->matters)
    writer->poison->matters = fates_find(writer->unit, &writer->values, writer->function);
  struct lanes lanes = lanes_loaded(writer->unit, access->statement);
  for (size_t i = 0; i < lanes.count; i++)
    if (lane_matters(writer, access->statement, lanes.items[i])) return true;
  return false;
}

static bool hides_stores(const struct writer *writer, const struct function *function) {
  for (size_t at = function->header; at < function->end; at++)
    if (lanes_are_hidden(writer->unit, &writer->values, &writer->unit->statements.items[at])) return true;
  return false;
}

void poison_begin(struct writer *writer, bool linked) {
  writer->poison = NEW(struct poison);
  writer->poison->functions_hide = linked;
  LIST_EACH (function, writer->unit->functions)
    writer->poison->functions_hide |= !function->is_kernel && hides_stores(writer, function);
}

void poison_end(struct writer *writer) {
  free(writer->poison->matters);
  free(writer->poison);
}

void poison_begin_function(struct writer *writer) {
  struct poison *poison = writer->poison;
  const struct function *function = writer->function;
  bool loads = false, stores = false, calls = false;
  free(poison->matters);
  poison->matters = NULL;
  for (size_t at = function->header; at < function->end; at++) {
    const struct statement *statement = &writer->unit->statements.items[at];
    struct accesses accesses = accesses_of(writer->unit, &writer->values, statement);
    calls |= statement_is(statement, "call") && !barriers_is_system_call(writer->unit, statement);
    if (!accesses.count) continue;
    loads |= function->is_kernel && is_judged(writer, accesses.items);
    stores |= (accesses.items->how & HOW_WRITES) && lanes_may_be_shared(writer->unit, accesses.items);
  }
  poison->judges_loads =
      loads && !writer->is_offload && !(calls && poison->functions_hide) && !hides_stores(writer, function);
  poison->follows_stores = poison->judges_loads ||
                           (!function->is_kernel && stores && !poison->functions_hide && !writer->is_offload);
  if (poison->follows_stores) writer_put(writer, ".reg .b32 #poison; .reg .b16 #half; .reg .pred #seen;");
}

// #k is the thread's first offset in any variable, and #high the step to its next.
static void fill_variable(struct writer *writer, const struct name *variable) {
  uint32_t label = writer->labels++;
  writer_put(writer, "mov.u32 #i, %.*s;", SLICE_FORMAT(variable->text));
  if (variable->is_dynamic)
    writer_put(writer, "mov.u32 #j, %%dynamic_smem_size;");
  else
    writer_put(writer, "mov.u32 #j, %" PRIu64 ";", variable->bytes);
  writer_put(writer, "add.u32 #j, #j, #i; and.b32 #j, #j, -4;");
  writer_put(writer, "add.u32 #i, #i, 3; and.b32 #i, #i, -4; add.u32 #i, #i, #k;");
  writer_put(writer, "$gt_fill%u: .pragma \"nounroll\";", label);
  writer_put(writer, "setp.lt.u32 #p, #i, #j; @#p st.shared.u32 [#i], %u;", POISON_WORD);
  writer_put(writer, "add.u32 #i, #i, #high; setp.lt.u32 #p, #i, #j; @#p bra $gt_fill%u;", label);
}

static void fill_variables(struct writer *writer, const struct statement *first) {
  const struct unit *unit = writer->unit;
  bool *is_filled = memory_zeroed(unit->names.count);
  for (const struct statement *at = first; at < unit->statements.items + writer->function->end; at++) {
    struct references sources = unit_sources(unit, at);
    for (const uint32_t *source = sources.items; source < sources.items + sources.count; source++) {
      const struct name *name = &unit->names.items[*source];
      if (name->space != SPACE_SHARED || is_filled[*source] || name->text.text > first->text.text) continue;
      is_filled[*source] = true;
      if (name->is_dynamic || name->bytes) fill_variable(writer, name);
    }
  }
  free(is_filled);
}

void poison_write_fill(struct writer *writer, const struct statement *first) {
  if (writer->poison->follows_stores) writer_put(writer, "mov.b32 #poison, %u;", POISON_NOT_MET);
  if (!writer->poison->judges_loads) return;
  writer_put(writer,
             "mov.u32 #k, %%tid.z; mov.u32 #i, %%ntid.y; mov.u32 #j, %%tid.y; mad.lo.u32 #k, #k, #i, #j;");
  writer_put(writer, "mov.u32 #high, %%ntid.x; mov.u32 #j, %%tid.x; mad.lo.u32 #k, #k, #high, #j;");
  writer_put(writer, "mov.u32 #j, %%ntid.z; mul.lo.u32 #i, #i, #j; mul.lo.u32 #high, #high, #i;");
  writer_put(writer, "shl.b32 #k, #k, 2; shl.b32 #high, #high, 2;");
  fill_variables(writer, first);
  writer_put(writer, "bar.sync 0;");
}

void poison_write_at_exit(struct writer *writer, const struct statement *statement) {
  if (!writer->poison->follows_stores) return;
  writer_put(writer, "setp.ne.u32 #p, #poison, %u;", POISON_NOT_MET);
  writer_put_guard(writer, statement, "p");
  writer_put(writer, "@#p call __gputally_report_poison, (%u, #poison);",
             writer_add_site(writer, statement, (struct manifest_site){0}));
}

void poison_end_stretch(struct writer *writer) {
  if (writer->poison->site) writer_put(writer, "@#seen min.u32 #poison, #poison, %u;", writer->poison->site);
  writer->poison->site = 0;
}

// Adds to #q whether a 32-bit load could find the poison in what this register stores.
static void put_stored_test(struct writer *writer, struct slice text, uint32_t register_bits, uint32_t bits) {
  uint32_t mask = bits < 32 ? (1u << bits) - 1 : UINT32_MAX;
  if (register_bits == 16)
    writer_put(writer, "mov.b16 #half, %.*s; cvt.u32.u16 #i, #half;", SLICE_FORMAT(text));
  if (register_bits == 32) writer_put(writer, "mov.b32 #i, %.*s;", SLICE_FORMAT(text));
  if (register_bits == 64) writer_put(writer, "mov.b64 {#i, #j}, %.*s;", SLICE_FORMAT(text));
  if (bits < 32) writer_put(writer, "and.b32 #i, #i, %u;", mask);
  writer_put(writer, "setp.eq.or.u32 #q, #i, %u, #q;", POISON_WORD & mask);
  if (bits == 64) writer_put(writer, "setp.eq.or.u32 #q, #j, %u, #q;", POISON_WORD);
}

// Sets #k or #y to what an atomic update left, where that is neither its result nor its operand.
static bool put_updated(struct writer *writer, const struct statement *update, struct lanes operand) {
  struct slice operation = slice_qualifier(update->word, "add and or xor inc dec");
  struct slice type = slice_qualifier(update->word, "u32 s32 f32 b32 u64 s64 f64 b64");
  struct slice old = unit_operand(writer->unit, update, 0)->text;
  if (slice_is_among(operation, "inc dec"))
    writer_put(writer, "add.s32 #k, %.*s, %d;", SLICE_FORMAT(old), slice_is(operation, "inc") ? 1 : -1);
  else if (operation.length)
    writer_put(writer, "%.*s.%.*s #%s, %.*s, %.*s;", SLICE_FORMAT(operation), SLICE_FORMAT(type),
               operand.bits == 64 ? "y" : "k", SLICE_FORMAT(old), SLICE_FORMAT(operand.items[0].text));
  return operation.length;
}

static void follow_store(struct writer *writer, const struct statement *statement) {
  struct lanes lanes = lanes_stored(writer->unit, statement);
  poison_end_stretch(writer);
  writer_put(writer, "mov.pred #q, 0;");
  for (const struct element *lane = lanes.items; lane < lanes.items + lanes.count; lane++)
    if (lane->name)
      put_stored_test(writer, lane->text, writer->unit->names.items[lane->name].bits, lanes.bits);
  if (statement_is(statement, "atom") && put_updated(writer, statement, lanes))
    put_stored_test(writer, (struct slice){lanes.bits == 64 ? "%gt_y" : "%gt_k", 5}, lanes.bits, lanes.bits);
  writer_put_guard(writer, statement, "q");
  writer_put(writer, "@#q and.b32 #poison, #poison, %u;", POISON_NOT_MET - 1);
}

// The loads of one line share a site, which names their variable if they have only one.
static void note_load(struct writer *writer, const struct access *access) {
  struct poison *poison = writer->poison;
  uint32_t variable =
      manifest_add_text(&writer->manifest, writer->unit->names.items[access->region.variable].text);
  writer_put_guard(writer, access->statement, "q");
  if (poison->site && poison->line == access->statement->line) {
    struct manifest_site *site = &writer->manifest.sites.items[poison->site - 1];
    if (site->variable != variable) site->variable = 0;
    writer_put(writer, "or.pred #seen, #seen, #q;");
    return;
  }
  poison_end_stretch(writer);
  poison->line = access->statement->line;
  poison->site =
      1 + writer_add_site(writer, access->statement,
                          (struct manifest_site){
                              .variable = variable, .bytes = access->needed_bytes, .how = access->how});
  writer_put(writer, "mov.pred #seen, #q;");
}

// Any byte may rightly be the poison's, so a narrow load is judged by the whole word round it.
static void judge_word(struct writer *writer, const struct access *access) {
  addresses_put(writer, access, access->address->number);
  writer_put(writer, "mov.pred #p, 0;");
  addresses_put_bounds_test(writer, access, access->needed_bytes, "p");
  writer_put(writer, "and.b64 #x, #x, -4; mov.b32 #i, 0;");
  writer_put(writer, "@!#p ld%s.u32 #i, [#x];", access->space == SPACE_SHARED ? ".shared" : "");
  writer_put(writer, "setp.eq.u32 #q, #i, %u;", POISON_WORD);
  note_load(writer, access);
}

static void judge_lanes(struct writer *writer, const struct access *access, struct lanes lanes) {
  writer_put(writer, "mov.pred #q, 0;");
  for (size_t i = 0; i < lanes.count && i * lanes.bits / 8 < access->needed_bytes; i++) {
    struct element lane = lanes.items[i];
    uint32_t bits = writer->unit->names.items[lane.name].bits;
    if (!lane_matters(writer, access->statement, lane)) continue;
    if (lanes.bits == 64)
      writer_put(writer, "setp.eq.or.b64 #q, %.*s, 0x%X%X, #q;", SLICE_FORMAT(lane.text), POISON_WORD,
                 POISON_WORD);
    else
      put_stored_test(writer, lane.text, bits, lanes.bits);
  }
  note_load(writer, access);
}

void poison_write_before(struct writer *writer, const struct access *access) {
  if (writer->poison->judges_loads && is_judged(writer, access) &&
      lanes_loaded(writer->unit, access->statement).bits < 32)
    judge_word(writer, access);
}

void poison_write_after(struct writer *writer, const struct access *access) {
  if (!writer->poison->follows_stores) return;
  struct lanes loaded = writer->poison->judges_loads && is_judged(writer, access)
                            ? lanes_loaded(writer->unit, access->statement)
                            : (struct lanes){0};
  if (loaded.bits >= 32) judge_lanes(writer, access, loaded);
  if ((access->how & HOW_WRITES) && lanes_may_be_shared(writer->unit, access))
    follow_store(writer, access->statement);
}

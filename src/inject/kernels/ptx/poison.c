#include "inject/kernels/ptx/poison.h"

#include "inject/kernels/ptx/addresses.h"
#include "inject/kernels/ptx/payloads.h"
#include "inject/kernels/ptx/sites.h"
#include "inject/kernels/ptx/tag_plan.h"
#include "inject/kernels/ptx/tags.h"
#include "inject/kernels/shadow/protocol.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// The threads fill a variable together, a word at a time. This sets #k to the thread's first offset, from its
// index in the thread block, and #high to the step to its next, from the block's size.
static void put_fill_steps(struct writer *writer) {
  writer_put(writer,
             "mov.u32 #k, %%tid.z; mov.u32 #i, %%ntid.y; mov.u32 #j, %%tid.y; mad.lo.u32 #k, #k, #i, #j;");
  writer_put(writer, "mov.u32 #high, %%ntid.x; mov.u32 #j, %%tid.x; mad.lo.u32 #k, #k, #high, #j;");
  writer_put(writer, "mov.u32 #j, %%ntid.z; mul.lo.u32 #i, #i, #j; mul.lo.u32 #high, #high, #i;");
  writer_put(writer, "shl.b32 #k, #k, 2; shl.b32 #high, #high, 2;");
}

// #i runs over the whole words of the variable, which end at #j.
static void put_fill_loop(struct writer *writer, const struct name *variable) {
  uint32_t label = writer_new_label(writer);
  writer_put(writer, "mov.u32 #i, %.*s;", SLICE_FORMAT(variable->text));
  if (variable->is_dynamic)
    writer_put(writer, "mov.u32 #j, %%dynamic_smem_size;");
  else
    writer_put(writer, "mov.u32 #j, %" PRIu64 ";", variable->bytes);
  writer_put(writer, "add.u32 #j, #j, #i;");
  bool is_whole_words = variable->alignment >= 4 && !variable->is_dynamic && variable->bytes % 4 == 0;
  if (!is_whole_words) writer_put(writer, "and.b32 #j, #j, -4; add.u32 #i, #i, 3; and.b32 #i, #i, -4;");
  writer_put(writer, "add.u32 #i, #i, #k;");
  writer_put(writer, "$gt_fill%u: .pragma \"nounroll\";", label);
  writer_put(writer, "setp.lt.u32 #p, #i, #j; @#p st.shared.u32 [#i], %u;", POISON_WORD);
  writer_put(writer, "add.u32 #i, #i, #high; setp.lt.u32 #p, #i, #j; @#p bra $gt_fill%u;", label);
}

// A variable that is declared after the code has begun is out of sight where the fill is written.
static bool can_be_filled(const struct name *name, const struct statement *first) {
  bool is_in_sight = name->text.text <= first->text.text;
  return name->space == SPACE_SHARED && is_in_sight && (name->is_dynamic || name->bytes);
}

// Fills each shared variable that the kernel mentions.
static void put_fill(struct writer *writer, const struct statement *first) {
  const struct unit *unit = writer->unit;
  bool *is_filled = memory_zeroed(unit->names.count);
  put_fill_steps(writer);
  STATEMENT_EACH (statement, unit, writer->function) {
    struct references sources = unit_sources(unit, statement);
    for (size_t i = 0; i < sources.count; i++) {
      uint32_t name = sources.items[i];
      if (is_filled[name] || !can_be_filled(unit_name(unit, name), first)) continue;
      put_fill_loop(writer, unit_name(unit, name));
      is_filled[name] = true;
    }
  }
  writer_put(writer, "bar.sync 0;");
  free(is_filled);
}

static void put_start(struct writer *writer, const struct statement *first) {
  if (writer->poison.tests_stores) writer_put(writer, "mov.b32 #poison, %u;", POISON_NOT_MET);
  if (writer->poison.tests_loads) put_fill(writer, first);
}

// The site of the exit is reported only by a thread that stored the poison. One that loaded it reports the
// site of its load.
static void put_report(struct writer *writer, const struct statement *leaving) {
  if (!writer->poison.tests_stores) return;
  uint32_t site = sites_add(writer, leaving, (struct manifest_site){0});
  writer_put(writer, "setp.ne.u32 #p, #poison, %u;", POISON_NOT_MET);
  writer_put_guard(writer, leaving, "p");
  writer_put(writer, "@#p call __gputally_report_poison, (%u, #poison);", site);
}

// Takes what the latest loads have found into #poison. The lowest site stays, and so does a 0 from a store.
static void close_site(struct writer *writer) {
  struct poison_state *poison = &writer->poison;
  uint32_t note = poison->open_is_sure ? poison->open_site : poison->open_site + POISON_IS_UNSURE;
  if (poison->open_site) writer_put(writer, "@#seen min.u32 #poison, #poison, %u;", note);
  poison->open_site = 0;
}

// Adds to #q whether the low `bits` of a register are those of the poison. Of 64 bits, either half counts.
static void put_value_test(struct writer *writer, struct slice value, uint32_t register_bits, uint32_t bits) {
  if (register_bits == 16)
    writer_put(writer, "mov.b16 #half, %.*s; cvt.u32.u16 #i, #half;", SLICE_FORMAT(value));
  if (register_bits == 32) writer_put(writer, "mov.b32 #i, %.*s;", SLICE_FORMAT(value));
  if (register_bits == 64) writer_put(writer, "mov.b64 {#i, #j}, %.*s;", SLICE_FORMAT(value));
  uint32_t mask = payloads_mask(bits);
  if (bits < 32) writer_put(writer, "and.b32 #i, #i, %u;", mask);
  writer_put(writer, "setp.eq.or.u32 #q, #i, %u, #q;", POISON_WORD & mask);
  if (bits == 64) writer_put(writer, "setp.eq.or.u32 #q, #j, %u, #q;", POISON_WORD);
}

static void put_element_test(struct writer *writer, struct element element, uint32_t bits) {
  put_value_test(writer, element.text, unit_name(writer->unit, element.name)->bits, bits);
}

// Works out and tests what an atomic update has left. Operations such as min and exch leave either the old
// value or their operand, and both of those are tested anyway.
static void put_update_test(struct writer *writer, const struct statement *update, struct payload operand) {
  struct slice operation = slice_qualifier(update->word, "add and or xor inc dec");
  if (!operation.length) return;
  struct slice old = unit_operand(writer->unit, update, 0)->text;
  const char *scratch = operand.bits == 64 ? "%gt_y" : "%gt_k";
  if (slice_is(operation, "inc")) {
    writer_put(writer, "add.s32 #k, %.*s, 1;", SLICE_FORMAT(old));
  } else if (slice_is(operation, "dec")) {
    writer_put(writer, "add.s32 #k, %.*s, -1;", SLICE_FORMAT(old));
  } else {
    struct slice type = slice_qualifier(update->word, "u32 s32 f32 b32 u64 s64 f64 b64");
    writer_put(writer, "%.*s.%.*s %s, %.*s, %.*s;", SLICE_FORMAT(operation), SLICE_FORMAT(type), scratch,
               SLICE_FORMAT(old), SLICE_FORMAT(operand.elements[0].text));
  }
  put_value_test(writer, (struct slice){scratch, strlen(scratch)}, operand.bits, operand.bits);
}

// A store of the poison turns POISON_NOT_MET into 0, and leaves the site of an earlier load as it is. A
// value with a tag is not the program's own, though it may equal the poison, as that plus 0 does.
static void put_store_test(struct writer *writer, const struct statement *store) {
  struct payload payload = payloads_stored(writer->unit, store);
  close_site(writer);
  writer_put(writer, "mov.pred #q, 0;");
  for (size_t i = 0; i < payload.count; i++)
    if (payload.elements[i].name) put_element_test(writer, payload.elements[i], payload.bits);
  if (statement_is(store, "atom")) put_update_test(writer, store, payload);
  for (size_t i = 0; i < payload.count; i++)
    if (tag_plan_has_tag(writer, payload.elements[i].name))
      writer_put(writer, "setp.eq.and.u32 #q, #t%u, 0, #q;", tags_number(writer, payload.elements[i].name));
  writer_put_guard(writer, store, "q");
  writer_put(writer, "@#q and.b32 #poison, #poison, %u;", POISON_NOT_MET - 1);
}

// Takes the result of a load's test from #q into #seen. The loads of one line share a site, which names their
// variable if they have only one.
static void note_load(struct writer *writer, const struct access *access, bool is_sure) {
  struct poison_state *poison = &writer->poison;
  struct manifest_site description = sites_describe(writer, access);
  if (!is_sure) description.how |= HOW_UNSURE;
  writer_put_guard(writer, access->statement, "q");
  if (poison->open_site && poison->open_line == access->statement->line && poison->open_is_sure == is_sure) {
    struct manifest_site *site = &writer->manifest.sites.items[poison->open_site - 1];
    if (site->variable != description.variable) site->variable = 0;
    writer_put(writer, "or.pred #seen, #seen, #q;");
    return;
  }
  close_site(writer);
  poison->open_line = access->statement->line;
  poison->open_is_sure = is_sure;
  poison->open_site = 1 + sites_add(writer, access->statement, description);
  writer_put(writer, "mov.pred #seen, #q;");
}

// The test for each element of a load, less those that the compiler added by widening it.
struct load_tests {
  struct payload payload;
  enum poison_test tests[MOST_ELEMENTS];
  enum poison_test strongest;
};

static struct load_tests tests_of(const struct writer *writer, const struct access *access) {
  struct load_tests load = {0};
  if (!writer->poison.tests_loads || !poison_plan_can_test(writer, access)) return load;
  load.payload = payloads_loaded(writer->unit, access->statement);
  for (size_t i = 0; i < load.payload.count && i * load.payload.bits / 8 < access->needed_bytes; i++) {
    load.tests[i] = poison_plan_test(writer, access, load.payload.elements[i]);
    if (load.tests[i] > load.strongest) load.strongest = load.tests[i];
  }
  return load;
}

// Any byte may rightly be the poison's, so a narrow load is tested by the whole word round it. That is loaded
// first, since the program's load may overwrite its own address.
static void put_narrow_load_test(struct writer *writer, const struct access *access, struct load_tests load) {
  addresses_put(writer, access, access->address->number);
  writer_put(writer, "mov.pred #p, 0;");
  addresses_put_bounds_test(writer, access, access->needed_bytes, "p");
  writer_put(writer, "and.b64 #x, #x, -4; mov.b32 #i, 0;");
  writer_put(writer, "@!#p ld%s.u32 #i, [#x];", access->space == SPACE_SHARED ? ".shared" : "");
  writer_put(writer, "setp.eq.u32 #q, #i, %u;", POISON_WORD);
  if (load.strongest != POISON_FOLLOWED) {
    note_load(writer, access, load.strongest == POISON_SURE);
    return;
  }
  uint32_t site = tags_add_sites(writer, access);
  for (size_t i = 0; i < load.payload.count; i++)
    if (load.tests[i] == POISON_FOLLOWED)
      tags_put_poison_found(writer, access, load.payload.elements[i], site);
}

// Adds to #q whether a register that has just been loaded holds the poison.
static void put_loaded_test(struct writer *writer, struct element element, uint32_t bits) {
  if (bits == 64)
    writer_put(writer, "setp.eq.or.b64 #q, %.*s, 0x%X%X, #q;", SLICE_FORMAT(element.text), POISON_WORD,
               POISON_WORD);
  else
    put_element_test(writer, element, bits);
}

static void put_wide_load_test(struct writer *writer, const struct access *access, struct load_tests load) {
  if (load.strongest != POISON_FOLLOWED) {
    writer_put(writer, "mov.pred #q, 0;");
    for (size_t i = 0; i < load.payload.count; i++)
      if (load.tests[i] == load.strongest)
        put_loaded_test(writer, load.payload.elements[i], load.payload.bits);
    note_load(writer, access, load.strongest == POISON_SURE);
  }
  for (size_t i = 0; i < load.payload.count; i++) {
    if (load.tests[i] != POISON_FOLLOWED) continue;
    writer_put(writer, "mov.pred #q, 0;");
    put_loaded_test(writer, load.payload.elements[i], load.payload.bits);
    tags_put_poison_found(writer, access, load.payload.elements[i], tags_add_sites(writer, access));
  }
}

static void put_tests_before(struct writer *writer, const struct access *access) {
  struct load_tests load = tests_of(writer, access);
  if (load.strongest != POISON_IGNORED && load.payload.bits < 32) put_narrow_load_test(writer, access, load);
}

static void put_tests_after(struct writer *writer, const struct access *access) {
  struct load_tests load = tests_of(writer, access);
  if (load.strongest != POISON_IGNORED && load.payload.bits >= 32) put_wide_load_test(writer, access, load);
  if (writer->poison.tests_stores && payloads_may_store_to_shared(writer->unit, access))
    put_store_test(writer, access->statement);
}

const struct pass poison_pass = {
    .before_code = put_start,
    .before_access = put_tests_before,
    .after_access = put_tests_after,
    .end_stretch = close_site,
    .before_exit = put_report,
};

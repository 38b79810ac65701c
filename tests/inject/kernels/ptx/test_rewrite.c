// The rewriter's decisions, which are what keep it from crying wolf.
#include "../../../support/support.h"

#include "base/text.h"
#include "inject/kernels/host/filter.h"
#include "inject/kernels/ptx/analysis.h"
#include "inject/kernels/ptx/rewrite.h"
#include "inject/kernels/shadow/manifest.h"
#include "inject/kernels/shadow/protocol.h"

#include <stdlib.h>
#include <string.h>

static char *kernel_of(const char *body) {
  return text_format(".version 8.0\n.target sm_90\n.address_size 64\n.file 1 \"caf\\303\\251.cu\"\n"
                     ".global .u32 table[8];\n.global .u32 other[8];\n"
                     ".func square(.param .b32 v) { .reg .b32 r; ld.param.b32 r, [v]; mul.lo.u32 r, r, r; }\n"
                     ".func ignore(.param .b32 v) { .reg .b32 r; ld.param.b32 r, [v]; }\n"
                     ".entry k(.param .u64 first, .param .u64 second) { .reg .pred p, q; .reg .b32 a, b, c; "
                     ".reg .b64 x, y;\n%s\n}",
                     body);
}

static struct slice slice_from(const char *text) { return (struct slice){text, strlen(text)}; }

// Its pointers are no longer valid.
static struct access first_access(const char *body) {
  char *text = kernel_of(body);
  struct unit unit;
  struct error error;
  assert_true(unit_parse(&unit, slice_from(text), &error));
  struct analysis analysis = analysis_make(&unit, false);
  struct accesses accesses = {0};
  LIST_EACH (statement, unit.statements)
    if (!accesses.count) accesses = accesses_of(&analysis, statement);
  assert_true(accesses.count);
  struct access first = {0};
  if (accesses.count) first = accesses.items[0];
  analysis_free(&analysis);
  unit_free(&unit);
  free(text);
  return first;
}

// For each block barrier, its rounds, then "w" if it is watched.
static void assert_plan(const char *body, const char *expected) {
  char *text = kernel_of(body), *plan = NULL;
  struct unit unit;
  struct error error;
  assert_true(unit_parse(&unit, slice_from(text), &error));
  struct analysis analysis = analysis_make(&unit, false);
  const struct barrier *barriers = analysis.barriers;
  for (size_t at = 0; at < unit.statements.count; at++)
    if (slice_is_among(unit.statements.items[at].word, "bar.sync barrier.sync"))
      text_append(&plan, "%u%s", barriers[at].rounds, barriers[at].is_watched ? "w" : "");
  assert_string_equal(plan, expected);
  free(plan);
  analysis_free(&analysis);
  unit_free(&unit);
  free(text);
}

TEST(only_a_value_that_is_used_must_be_written) {
  assert_false(first_access("ld.global.u32 a, [x]; st.global.u32 [y], a;").how & HOW_USES);
  assert_false(first_access("ld.global.u32 a, [x]; mov.b64 y, {a, b}; st.global.u64 [x], y;").how & HOW_USES);
  assert_true(first_access("ld.global.u32 a, [x]; mov.b32 b, a; add.u32 c, b, 1;").how & HOW_USES);
  assert_true(first_access("ld.global.u64 y, [x]; st.global.u32 [y], a;").how & HOW_USES);
  assert_true(first_access("ld.u32 a, [x]; .param .b32 v; st.param.b32 [v], a; call square, (v);").how &
              HOW_USES);
  assert_false(first_access("ld.u32 a, [x]; .param .b32 v; st.param.b32 [v], a; call ignore, (v);").how &
               HOW_USES);
  assert_true(first_access("red.global.add.u32 [x], 1;").how & HOW_USES);
}

TEST(an_address_is_bounded_by_a_variable_only_if_it_can_be_in_no_other) {
  assert_int_equal(first_access("mov.u64 x, table; add.u64 x, x, 4; st.global.u32 [x], a;").method,
                   BY_VARIABLE);
  assert_int_equal(first_access("mov.u64 x, table; @p mov.u64 x, other; st.global.u32 [x], a;").method,
                   BY_SHADOW);
  assert_int_equal(first_access("st.shared.u32 [a], b;").method, BY_SIZE);
  assert_int_equal(first_access("st.global.v4.u32 [x], {a, a, b, c};").bytes, 16);
}

TEST(what_the_compiler_widened_is_not_held_against_the_program) {
  assert_int_equal(
      first_access(".pragma \"used_bytes_mask 4095\"; ld.v4.u32 {a, b, c, _}, [x];").needed_bytes, 12);
  assert_int_equal(first_access(".pragma \"nounroll\"; ld.v4.u32 {a, b, c, _}, [x];").needed_bytes, 16);
  assert_true(first_access("and.b64 y, x, -4; atom.cas.b32 a, [y], b, c;").how & HOW_PARTLY);
  assert_true(first_access("and.b64 y, x, 2; sub.s64 x, x, y; ld.u32 a, [x];").how & HOW_PARTLY);
  assert_false(first_access("atom.cas.b32 a, [y], b, c;").how & HOW_PARTLY);
}

static bool rewriting_has(const char *body, const char *part) {
  char *text = kernel_of(body);
  struct error error;
  char *rewritten = rewrite_ptx(slice_from(text), &(struct rewrite_options){.state_name = "state"}, &error);
  bool found = strstr(strstr(rewritten, ".entry k"), part);
  free(rewritten);
  free(text);
  return found;
}

static void assert_stay_together(const char *body, const char *part) {
  assert_true(rewriting_has(body, part));
}

TEST(checks_do_not_part_what_belongs_together) {
  assert_stay_together("ld.u64 y, [x]; mul.f32 a, b, b; ld.f32 c, [y]; sub.f32 a, a, c;",
                       "mul.f32 a, b, b; sub.f32");
  assert_stay_together("ld.u64 y, [x]; mul.f32 a, b, b; ld.f32 b, [y]; red.add.f32 [x], b;",
                       "mul.f32 a, b, b; ld.f32 b");
  assert_stay_together("mul.f32 a, b, b; bra end; end: ret;", "mul.f32 a, b, b; bra end");
  assert_stay_together("ld.u64 y, [x]; .pragma \"used_bytes_mask 7\"; ld.u32 a, [y];", "mask 7\"; ld.u32 a");
  assert_stay_together("ld.u64 y, [x]; .pragma \"used_bytes_mask 0\"; ld.u32 a, [y];", "mask 0\"; ld.u32 a");
}

#define TWO_POINTERS "ld.param.u64 x, [first]; ld.param.u64 y, [second]; .reg .b64 u, v, w; "
static bool blames_first(const char *body) { return rewriting_has(body, "mov.b64 %gt_y, x;"); }

TEST(a_pointer_is_blamed_only_if_nothing_could_lead_it_to_another_block) {
  assert_true(blames_first(TWO_POINTERS "cvta.to.global.u64 u, x; add.u64 v, u, y; st.global.u32 [v], a;"));
  assert_false(blames_first(TWO_POINTERS "sub.s64 u, y, x; add.u64 v, x, u; st.u32 [v], a;"));
  assert_false(blames_first(TWO_POINTERS "neg.s64 u, y; add.u64 v, x, u; st.u32 [v], a;"));
  assert_false(blames_first(TWO_POINTERS "sub.s64 u, 8, y; add.u64 v, x, u; st.u32 [v], a;"));
  assert_false(blames_first(TWO_POINTERS "selp.b64 v, x, y, p; st.u32 [v], a;"));
  assert_false(blames_first(TWO_POINTERS "xor.b64 u, x, y; xor.b64 v, u, x; st.u32 [v], a;"));
  assert_false(blames_first(TWO_POINTERS "sub.s64 u, y, x; st.shared.u64 [b], u; ld.shared.u64 w, [c]; "
                                         "add.u64 v, x, w; st.u32 [v], a;"));
  assert_true(blames_first(TWO_POINTERS "ld.shared.u64 w, [c]; add.u64 v, x, w; st.u32 [v], a;"));
}

TEST(a_pointer_of_one_or_two_roots_needs_no_shadow) {
  assert_true(rewriting_has(TWO_POINTERS "st.u32 [x], a;", "$gt_detour"));
  assert_true(rewriting_has(TWO_POINTERS "selp.b64 v, x, y, p; st.u32 [v], a;", "$gt_detour"));
  assert_false(rewriting_has("mov.u64 x, %clock64; st.u32 [x], a;", "$gt_detour"));
}

TEST(a_root_that_was_not_loaded_lets_nothing_pass) {
  const char *body =
      TWO_POINTERS "mov.b64 v, x; @p bra join; ld.u64 u, [x]; mov.b64 v, u; join: st.u32 [v], a;";
  assert_true(rewriting_has(body, "mov.b64 %gt_kept1, 0x8"));
  assert_false(rewriting_has(TWO_POINTERS "selp.b64 v, x, y, p; st.u32 [v], a;", "mov.b64 %gt_start"));
}

#define TILE ".shared .align 4 .b8 tile[64]; .loc 1 7 1\nmov.u32 a, tile; add.u32 b, a, c; "
#define TILE_READ "ld.shared.u32 c, [b]; add.u32 c, c, 1; st.global.u32 [x], c; "
TEST(shared_memory_is_poisoned_only_where_every_store_to_it_is_seen) {
  assert_true(rewriting_has(TILE TILE_READ, "$gt_fill"));
  assert_false(rewriting_has(TILE "cp.async.ca.shared.global [b], [x], 4; " TILE_READ, "$gt_fill"));
  assert_false(rewriting_has(TILE "st.shared.u32 [b], 0xA7A7A7A7; " TILE_READ, "$gt_fill"));
  assert_false(rewriting_has(TILE "st.shared.u8 [b], -89; " TILE_READ, "$gt_fill"));
  assert_true(rewriting_has(TILE "ld.shared.u32 c, [tile+4]; st.global.u32 [c], a;", "$gt_fill"));
}

static bool judges_load_before(const char *rest) {
  char *body = text_format(TILE "again: ld.shared.u32 c, [b]; %s", rest);
  bool judges = rewriting_has(body, "min.u32 %gt_poison");
  free(body);
  return judges;
}

TEST(a_load_of_shared_memory_is_judged_at_once_only_if_its_value_is_sure_to_matter) {
  assert_true(judges_load_before("add.u32 a, a, c; @p bra again; st.global.u32 [x], a;"));
  assert_true(judges_load_before("@p bra past; add.u32 c, c, 1; past: neg.s32 a, c; st.global.u32 [x], a;"));
  assert_true(judges_load_before("and.b32 c, c, 255; add.u32 c, c, 1; st.global.u32 [x], c;"));
  assert_true(judges_load_before("setp.eq.u32 p, c, 0; @p bra again;"));
  assert_false(judges_load_before("st.global.u32 [x], c;"));
  assert_false(judges_load_before("add.u32 c, c, 1; @p bra past; st.global.u32 [x], c; past: ret;"));
  assert_false(judges_load_before("add.u32 c, c, 1; @p ret; st.global.u32 [x], c;"));
  assert_false(judges_load_before("add.u32 c, c, 1; selp.b32 a, c, 0, p; st.global.u32 [x], a;"));
  assert_false(judges_load_before("and.b32 c, c, -8; or.b32 c, c, a; st.shared.u32 [b], c;"));
  assert_false(judges_load_before("add.u32 c, c, 1; st.volatile.shared.u32 [b], c;"));
  assert_false(judges_load_before("add.u32 c, c, 1; bar.warp.sync -1; st.shared.u32 [b], c;"));
}

TEST(a_mask_that_is_always_full_is_not_tested) {
  assert_false(rewriting_has("mov.u32 b, -1; shfl.sync.bfly.b32 a, a, 1, 31, b;", "lanemask"));
  assert_true(
      rewriting_has("mov.u32 b, -1; @p mov.u32 b, 3; shfl.sync.bfly.b32 a, a, 1, 31, b;", "lanemask"));
}

TEST(only_barriers_with_rivals_are_checked) {
  assert_plan("bar.sync 0; bar.sync 0;", "00");
  assert_plan("@p ret; bar.sync 0;", "0");
  assert_plan("@p bra past; bar.sync 0; past: bar.sync 0;", "11");
  assert_plan("@p bar.sync 0; @q bar.sync 0; bar.sync 0; bar.sync 0;", "2220");
  assert_plan("again: bar.sync 0; @p bra again; bar.sync 0;", "11");
  assert_plan("@p barrier.sync 0; barrier.sync 0;", "00");
  assert_plan("@p bar.sync 1, 32; bar.sync 0;", "00");
  assert_plan("@p bar.warp.sync -1; bar.sync 0;", "0w");
}

TEST(the_manifest_gives_back_each_check) {
  char *text = kernel_of(".loc 1 7 1\nst.global.u16 [table+32], a;");
  struct error error;
  char *rewritten = rewrite_ptx(slice_from(text), &(struct rewrite_options){.state_name = "state"}, &error);
  struct manifest manifest;
  assert_true(manifest_read(&manifest, rewritten));
  struct manifest_site site = manifest.sites.items[0];
  assert_string_equal(manifest_text(&manifest, site.variable), "table");
  assert_string_equal(manifest_text(&manifest, manifest.locations.items[site.location - 1].file), "café.cu");
  assert_int_equal(manifest.locations.items[site.location - 1].line, 7);
  assert_int_equal(site.bytes, 2);
  manifest_free(&manifest);
  rewritten[strlen(rewritten) - 2] = '\0';
  assert_false(manifest_read(&manifest, rewritten));
  manifest_free(&manifest);
  free(rewritten);
  free(text);
}

static bool wants_none(void *data, const char *kernel) {
  (void)data;
  assert_string_equal(kernel, "k");
  return false;
}

static unsigned limit_from_data(void *data, const char *kernel) {
  assert_string_equal(kernel, "k");
  return *(unsigned *)data;
}

// `rest` is what follows the kernel's parameters. Gives the register limit that was added to it, or 0.
static unsigned limit_added(const char *rest, unsigned known_limit, struct rewrite_options options) {
  char *text =
      text_format(".version 8.0\n.target sm_90\n.address_size 64\n.func f() {}\n.entry k() %s", rest);
  options.state_name = "state";
  options.register_limit = limit_from_data;
  options.data = &known_limit;
  struct error error;
  char *rewritten = rewrite_ptx(slice_from(text), &options, &error);
  const char *added = strstr(rewritten, "\t.maxnreg ");
  unsigned limit = added ? (unsigned)strtoul(added + strlen("\t.maxnreg "), NULL, 10) : 0;
  free(rewritten);
  free(text);
  return limit;
}

TEST(a_kernel_gets_no_more_registers_than_let_it_launch) {
  struct rewrite_options usual = {0};
  struct rewrite_options standard = {.standard_calls = true};
  struct rewrite_options unwanted = {.wants = wants_none};
  assert_int_equal(limit_added("{}", 128, usual), 128);
  assert_int_equal(limit_added("{}", 0, usual), 64);
  assert_int_equal(limit_added(".maxnreg 32 {}", 128, usual), 0);
  assert_int_equal(limit_added(".maxntid 64 {}", 128, usual), 128);
  assert_int_equal(limit_added(".reqntid 64 {}", 0, usual), 0);
  assert_int_equal(limit_added(".maxntid 64 {}", 128, standard), 128);
  assert_int_equal(limit_added(".maxnreg 255 { .reg .b32 a; mov.u32 a, %envreg1; }", 128, usual), 128);
  assert_int_equal(limit_added("{}", 128, unwanted), 128);
}

TEST(a_kernel_that_is_not_wanted_stays_as_it_is) {
  char *text = kernel_of("st.global.u32 [x], a;");
  struct rewrite_options options = {.state_name = "state", .wants = wants_none};
  struct error error;
  char *rewritten = rewrite_ptx(slice_from(text), &options, &error);
  assert_non_null(strstr(rewritten, strstr(text, ".entry k")));
  struct manifest manifest;
  assert_true(manifest_read(&manifest, rewritten));
  assert_int_equal(manifest.kernels.count, 1);
  assert_false(manifest.kernels.items[0].is_checked);
  manifest_free(&manifest);
  free(rewritten);
  free(text);
}

TEST(a_filter_takes_names_as_users_know_them) {
  const char *kernel = "_ZN4reco4hits7clusterIfEEvPT_";
  assert_true(filter_matches("cluster\n", kernel));
  assert_true(filter_matches("other\nreco::*\n", kernel));
  assert_true(filter_matches("_ZN4reco*\n", kernel));
  assert_true(filter_matches("scale\n", "_ZL5scalePf"));
  assert_false(filter_matches("hits\nclus\n", kernel));
  assert_false(filter_matches("short\n", "_Z99short"));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(only_a_value_that_is_used_must_be_written),
      cmocka_unit_test(an_address_is_bounded_by_a_variable_only_if_it_can_be_in_no_other),
      cmocka_unit_test(what_the_compiler_widened_is_not_held_against_the_program),
      cmocka_unit_test(checks_do_not_part_what_belongs_together),
      cmocka_unit_test(a_pointer_is_blamed_only_if_nothing_could_lead_it_to_another_block),
      cmocka_unit_test(a_pointer_of_one_or_two_roots_needs_no_shadow),
      cmocka_unit_test(a_root_that_was_not_loaded_lets_nothing_pass),
      cmocka_unit_test(shared_memory_is_poisoned_only_where_every_store_to_it_is_seen),
      cmocka_unit_test(a_load_of_shared_memory_is_judged_at_once_only_if_its_value_is_sure_to_matter),
      cmocka_unit_test(a_mask_that_is_always_full_is_not_tested),
      cmocka_unit_test(only_barriers_with_rivals_are_checked),
      cmocka_unit_test(the_manifest_gives_back_each_check),
      cmocka_unit_test(a_kernel_gets_no_more_registers_than_let_it_launch),
      cmocka_unit_test(a_kernel_that_is_not_wanted_stays_as_it_is),
      cmocka_unit_test(a_filter_takes_names_as_users_know_them)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}

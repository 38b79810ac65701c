#include "analyse/check/checks.h"

#include "analyse/symbols/names.h"
#include "base/invariant.h"
#include "base/text.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

// The checks, in the order in which they run. A later one may hang its facts under an earlier one's finding,
// so leaks come after the faults that can cause them.
static check *const checks[] = {check_startup,      check_kernels,  check_transfers, check_cufile,
                                check_releases,     check_failures, check_mappings,  check_updates,
                                check_stream_races, check_leaks,    check_growth,    check_coverage};

void checks_run(struct findings *findings, const struct history *history, const char *const *wrapper_globs) {
  *findings = (struct findings){.history = history};
  sites_build(&findings->sites, history, wrapper_globs);
  for (size_t i = 0; i < COUNT_OF(checks); i++) {
    LIST_EACH (process, history->processes) {
      findings->process = *process;
      checks[i](findings, *process);
    }
  }
  findings->process = NULL;
  check_gaps(findings);
  findings_conclude(findings);
}

const struct owner *check_keeper(const struct findings *findings, const struct fact *fact) {
  // No library maps or allocates through an offload runtime for itself: it does so for the user.
  if (handle_has(fact->key.type, TRAIT_OFFLOAD)) return NULL;
  return sites_of(&findings->sites, fact->key.stack)->keeper;
}

bool check_is_unfollowed(const struct findings *findings, const struct fact *fact) {
  if (fact->key.type != &handle_types[TYPE_NAMED_BLOCK]) return false;
  LIST_EACH (gap, findings->history->gaps)
    if (gap->reason == GAP_NAMED_POOL) return true;
  return false;
}

const char *check_counted_noun(const struct handle_type *type) {
  if (!handle_has(type, TRAIT_MEMORY)) return type->noun;
  return strstr(type->resource, "mapping") ? "mapping" : "block";
}

char *check_amount(const struct handle_type *type, uint64_t count, uint64_t bytes) {
  char *amount;
  if (!handle_has(type, TRAIT_MEMORY)) {
    amount = text_format("%s", text_count(count, type->noun).text);
    if (bytes) text_append(&amount, " holding %s", text_bytes(bytes).text);
    return amount;
  }
  amount = text_format("%s of %s", text_bytes(bytes).text, type->noun);
  if (count > 1) text_append(&amount, " in %s", text_count(count, check_counted_noun(type)).text);
  return amount;
}

const char *check_was(const struct handle_type *type, uint64_t count) {
  return count == 1 || handle_has(type, TRAIT_MEMORY) ? "was" : "were";
}

char *check_unversioned(char *name) {
  static const char *const suffixes[] = {"_ptsz", "_ptds", "_v2", "_v3", "_v4"};
  for (size_t i = 0; i < COUNT_OF(suffixes); i++)
    if (text_ends_with(name, suffixes[i])) name[strlen(name) - strlen(suffixes[i])] = '\0';
  return name;
}

// The calls that compilers make for directives, and the interfaces that report on them.
static const struct {
  const char *glob, *name;
} directives[] = {
    {"gputally_*", "this call"},
    {"GOACC_parallel*", "this compute construct"},
    {"GOACC_update", "this update"},
    {"GOMP_target_ext", "this target region"},
    {"__tgt_target_kernel*", "this target region"},
    {"*_update*_@(ext|mapper)", "this update"},
    {"@(GOACC_*|GOMP_*|__tgt_*|acc_prof_*|ompt_*)", "this directive"},
};

static const char *directive_name(const struct call_kind *call) {
  for (size_t i = 0; i < COUNT_OF(directives); i++)
    if (!fnmatch(directives[i].glob, call->name, FNM_EXTMATCH)) return directives[i].name;
  return NULL;
}

const char *check_release_advice(const struct fact *fact) {
  bool is_openacc = fact->key.type == &handle_types[TYPE_ACC_MAPPING];
  if (strcmp(fact->key.type->resource, "mapping") != 0) return fact->key.type->release;
  if (fact_mapping_mode(fact) & MAPPING_ASSOCIATED)
    return is_openacc ? "acc_unmap_data" : "omp_target_disassociate_ptr";
  if (is_openacc && directive_name(fact->key.call)) return "exit data";
  return fact->key.type->release;
}

static bool is_cudart_function(const struct frame *frame) {
  if (!frame->function || !text_starts_with(frame->function, "cuda")) return false;
  const struct owner *owner = owner_of_frame(frame);
  return owner && owner->conduct == CONDUCT_KEEPS_CODE;
}

// Returns the frame of the CUDA runtime's function that the user called, which is its outermost one below the
// user's code. Returns NULL if the user called the driver, or a library.
static const struct frame *cudart_entry_point(const struct site *site) {
  if (site->keeper) return NULL;
  const struct frame *entry_point = NULL;
  LIST_EACH (frame, site->frames) {
    if (site->user.count && *frame == site->user.items[0]) break;
    if (is_cudart_function(*frame)) entry_point = *frame;
  }
  return entry_point;
}

char *check_call_name(const struct finding *finding) {
  ASSERT(finding->fact);
  const struct call_kind *call = finding->fact->key.call;
  const char *directive = directive_name(call);
  if (directive) return text_copy(directive);
  const struct frame *entry_point = cudart_entry_point(finding->paths.items->site);
  return check_unversioned(entry_point ? names_bare(entry_point->function) : text_copy(call->name));
}

#include "check/checks.h"

#include "base/text.h"
#include "symbols/names.h"

#include <stdlib.h>
#include <string.h>

// Leaks come after the faults that they may be a consequence of.
static check *const checks[] = {check_transfers, check_releases, check_failures,
                                check_mappings,  check_leaks,    check_coverage};

void checks_run(struct findings *findings, const struct history *history, const char *const *wrapper_globs) {
  *findings = (struct findings){.history = history, .complete = true};
  sites_build(&findings->sites, history, wrapper_globs);
  for (size_t i = 0; i < COUNT_OF(checks); i++)
    LIST_EACH (process, history->processes) checks[i](findings, *process);
  check_gaps(findings);
  findings_conclude(findings);
}

const struct owner *check_keeper(const struct findings *findings, const struct fact *fact) {
  // No library maps or allocates through an offload runtime for itself: it does so for the user.
  return handle_has(fact->key.type, TRAIT_OFFLOAD) ? NULL : sites_of(&findings->sites, fact->key.stack)->keeper;
}

char *check_amount(const struct handle_type *type, uint64_t count, uint64_t bytes) {
  char *amount;
  if (!handle_has(type, TRAIT_MEMORY)) {
    amount = text_format("%s", text_count(count, type->noun).text);
    if (bytes) text_append(&amount, " holding %s", text_bytes(bytes).text);
    return amount;
  }
  amount = text_format("%s of %s", text_bytes(bytes).text, type->noun);
  if (count > 1) text_append(&amount, " in %s", text_count(count, strstr(type->resource, "mapping") ? "mapping" : "block").text);
  return amount;
}

const char *check_was(const struct handle_type *type, uint64_t count) {
  return count == 1 || handle_has(type, TRAIT_MEMORY) ? "was" : "were";
}

static char *without_suffixes(char *name) {
  static const char *const suffixes[] = {"_ptsz", "_ptds", "_v2", "_v3", "_v4"};
  for (size_t i = 0; i < COUNT_OF(suffixes); i++)
    if (text_ends_with(name, suffixes[i])) name[strlen(name) - strlen(suffixes[i])] = '\0';
  return name;
}

char *check_call_name(const struct finding *finding) {
  const struct site *site = finding->paths.items->site;
  char *name = text_format("%s", finding->fact->key.call->name);
  LIST_EACH (frame, site->frames) {
    const struct owner *owner = site->keeper ? NULL : owner_of_frame(*frame);
    if (site->user.count && *frame == site->user.items[0]) break;
    if (!owner || owner->conduct != CONDUCT_KEEPS_CODE || !(*frame)->function || strncmp((*frame)->function, "cuda", 4) != 0) continue;
    free(name);
    name = names_bare((*frame)->function);
  }
  return without_suffixes(name);
}

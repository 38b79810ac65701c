// out-of-bounds and use-after-free, in copies and fills.
#include "analyse/check/checks.h"
#include "base/text.h"

#include <stdlib.h>

static const char *verb_of(const struct fact *fact) {
  return fact->details.range.is_write ? "writes" : "reads";
}

static void explain_overrun(struct finding *finding) {
  const struct fact *fact = finding->fact;
  uint64_t offset = fact->details.range.offset;
  uint64_t length = fact->details.range.bytes;
  uint64_t size = fact->details.range.allocation_bytes;
  char *call = check_call_name(finding);
  finding->message = text_format("%s %s %s at offset %llu of a block of %s, which is %s past its end", call,
                                 verb_of(fact), text_bytes(length).text, (unsigned long long)offset,
                                 text_bytes(size).text, text_bytes(offset + length - size).text);
  finding->hint = text_copy("compare this call's size and offset with the allocation's; sizes are in bytes");
  free(call);
}

static void explain_use_after_free(struct finding *finding) {
  char *call = check_call_name(finding);
  finding->message =
      text_format("%s %s %s of %s that is already gone", call, verb_of(finding->fact),
                  text_bytes(finding->fact->details.range.bytes).text, finding->fact->key.type->noun);
  finding->hint = text_copy("release the block after its last use");
  free(call);
}

// A library that overruns a block does so with the user's sizes, so these are errors wherever they happen.
void check_transfers(struct findings *findings, const struct process_history *process) {
  LIST_EACH (fact, process->facts.all) {
    if ((*fact)->key.kind == FACT_OVERRUN)
      findings_add(findings, KIND_OUT_OF_BOUNDS, SEVERITY_ERROR, *fact, explain_overrun);
    if ((*fact)->key.kind == FACT_USED_AFTER_FREE)
      findings_add(findings, KIND_USE_AFTER_FREE, SEVERITY_ERROR, *fact, explain_use_after_free);
  }
}

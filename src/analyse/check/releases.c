// bad-release: something is released twice, by the wrong call, or without having been acquired.
#include "analyse/check/checks.h"
#include "base/text.h"

#include <stdlib.h>

static void explain(struct finding *finding) {
  const struct fact *fact = finding->fact;
  const struct handle_type *type = fact->key.type;
  char *call = check_call_name(finding);
  char *thing = text_format("%s%s", handle_has(type, TRAIT_MEMORY) ? "" : "this ", type->noun);
  switch (fact->key.kind) {
  case FACT_RELEASED_TWICE:
    finding->message = text_format("%s releases %s for the second time", call, thing);
    finding->hint = text_copy("release it in one place only; a copied object or pointer is the usual cause");
    break;
  case FACT_INTERIOR_POINTER:
    finding->message = text_format("%s is given a pointer %s into a block of %s", call,
                                   text_bytes(fact->details.interior.offset).text,
                                   text_bytes(fact->details.interior.allocation_bytes).text);
    finding->hint = text_copy("pass the pointer that the allocation returned");
    break;
  case FACT_WRONG_RELEASE:
    finding->message = text_format("%s is the wrong call to release %s", call, thing);
    finding->hint = text_format("use %s", type->release);
    break;
  case FACT_DEAD_CONTEXT:
    finding->message = text_format("%s releases %s after its context has ended", call, thing);
    finding->hint = text_copy("release it before the reset or shutdown; end its owner's scope first");
    break;
  case FACT_NOTHING_TO_UNMAP:
    finding->message = text_format("%s does nothing, because the data is not mapped", call);
    finding->hint = text_copy("if results were to be copied back here, none were");
    break;
  default:
    finding->message = text_format("%s is given something that was never acquired as %s%s", call,
                                   handle_has(type, TRAIT_MEMORY) ? "" : "a ", type->noun);
    finding->hint = text_copy("check that the variable was initialised, and which call it came from");
  }
  free(thing);
  free(call);
}

void check_releases(struct findings *findings, const struct process_history *process) {
  LIST_EACH (fact, process->facts.all) {
    enum fact_kind kind = (*fact)->key.kind;
    if (!fact_kind_has(kind, FACT_TRAIT_BAD_RELEASE)) continue;
    bool harmless = kind == FACT_NOTHING_TO_UNMAP || check_keeper(findings, *fact);
    findings_add(findings, KIND_BAD_RELEASE, harmless ? SEVERITY_NOTE : SEVERITY_ERROR, *fact, explain);
  }
}

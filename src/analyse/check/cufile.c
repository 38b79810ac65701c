// The faults that are cuFile's own. Its leaks, bad releases and failed calls are like any others.
#include "analyse/check/checks.h"
#include "base/text.h"

#include <stdlib.h>

static bool is_buffer(const struct fact *fact) { return fact->key.type == &handle_types[TYPE_CUFILE_BUFFER]; }

static void explain_stale(struct finding *finding) {
  const struct fact *fact = finding->fact;
  if (is_buffer(fact)) {
    finding->message = text_format("%s of memory was freed while still registered with cuFile",
                                   text_bytes(fact->bytes / fact->count).text);
    finding->hint = text_format("call %s before freeing it", fact->key.type->release);
  } else {
    finding->message = text_copy("a file was closed while still registered with cuFile");
    finding->hint = text_format("call %s before closing it", fact->key.type->release);
  }
}

static void explain_twice(struct finding *finding) {
  finding->message =
      text_format("%s failed: this %s is already registered with cuFile", finding->fact->key.call->name,
                  is_buffer(finding->fact) ? "buffer" : "file descriptor");
  finding->hint = text_format("register it once, or call %s first; registrations are not counted",
                              finding->fact->key.type->release);
}

static void explain_past_range(struct finding *finding) {
  const struct fact *fact = finding->fact;
  uint64_t offset = fact->details.range.offset;
  uint64_t length = fact->details.range.bytes;
  uint64_t size = fact->details.range.allocation_bytes;
  finding->message = text_format("%s %s %s at offset %llu of a buffer of which %s is registered with cuFile",
                                 fact->key.call->name, fact->details.range.is_write ? "fills" : "takes",
                                 text_bytes(length).text, (unsigned long long)offset, text_bytes(size).text);
  finding->hint =
      text_copy("register the whole buffer, or keep the offset and the size within what is registered");
}

void check_cufile(struct findings *findings, const struct process_history *process) {
  LIST_EACH (each, process->facts.all) {
    const struct fact *fact = *each;
    if (fact->key.kind == FACT_STALE_REGISTRATION)
      findings_add(findings, KIND_STALE_MAPPING, SEVERITY_ERROR, fact, explain_stale);
    if (fact->key.kind == FACT_REGISTERED_TWICE)
      findings_add(findings, KIND_API_ERROR, check_keeper(findings, fact) ? SEVERITY_NOTE : SEVERITY_ERROR,
                   fact, explain_twice);
    if (fact->key.kind == FACT_PAST_REGISTRATION)
      findings_add(findings, KIND_OUT_OF_BOUNDS, SEVERITY_ERROR, fact, explain_past_range);
  }
}

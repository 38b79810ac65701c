#include "analyse/check/argument_messages.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const struct kernel_fault *fault_of(const struct finding *finding) {
  return &finding->fact->in_kernel->fault;
}

static const char *argument_of(const struct finding *finding) { return finding->fact->in_kernel->variable; }

static const char *verb_of(const struct kernel_fault *fault) {
  if (fault->kind == FAULT_ARGUMENT_UNWRITTEN || !(fault->flags & FAULT_WRITES)) return "reads";
  if (fault->flags & FAULT_IS_UNSURE) return "may write";
  return fault->flags & FAULT_READS ? "updates" : "writes";
}

// "cublasSgemm reads"
static void begin(struct finding *finding) {
  char *call = finding->fact->key.call ? check_call_name(finding) : text_copy("a library");
  finding->message = text_format("%s %s", call, verb_of(fault_of(finding)));
  free(call);
}

// "cublasSgemm reads A across 400 bytes". A matrix need not touch all the bytes between its ends.
static void begin_range(struct finding *finding) {
  begin(finding);
  text_append(&finding->message, " %s across %s", argument_of(finding),
              text_bytes(fault_of(finding)->bytes).text);
}

// " at offset 8 of a block of 100 bytes", or the address if the block is not known.
static void append_place(struct finding *finding, const char *preposition) {
  const struct kernel_fault *fault = fault_of(finding);
  if (fault->block)
    text_append(&finding->message, " %s offset %" PRId64 " of a block of %s", preposition,
                (int64_t)fault->offset, text_bytes(fault->extent).text);
  else
    text_append(&finding->message, " %s address 0x%" PRIx64, preposition, fault->offset);
}

static bool is_of_nccl(const struct finding *finding) {
  const struct call_kind *call = finding->fact->key.call;
  return call && !strncmp(call->name, "nccl", strlen("nccl"));
}

// A copy or fill of the driver's own is judged in this way if it is of a tensor.
static bool is_of_driver(const struct finding *finding) {
  const struct call_kind *call = finding->fact->key.call;
  return call && call->known_runtime == RUNTIME_CUDA;
}

void explain_argument_outside(struct finding *finding) {
  const struct kernel_fault *fault = fault_of(finding);
  begin_range(finding);
  append_place(finding, "from");
  if ((int64_t)fault->offset < 0)
    text_append(&finding->message, ", which is %s before its start", text_bytes(-fault->offset).text);
  else
    text_append(&finding->message, ", which is %s past its end",
                text_bytes(fault->offset + fault->bytes - fault->extent).text);

  if (fault->flags & FAULT_IS_UNSURE)
    finding->hint = text_copy("give the workspace's real size, in bytes");
  else if (is_of_driver(finding))
    finding->hint =
        text_format("compare the size of %s with the length, which is in bytes", argument_of(finding));
  else if (is_of_nccl(finding))
    finding->hint =
        text_format("compare the size of %s with the count, which is in elements, and for one rank "
                    "where the call gathers or scatters",
                    argument_of(finding));
  else
    finding->hint = text_format("compare the size of %s with the call's dimensions, its leading dimension or "
                                "increment, and its batch; cuBLAS takes matrices column by column",
                                argument_of(finding));
}

void explain_argument_freed(struct finding *finding) {
  begin_range(finding);
  append_place(finding, "from");
  text_append(&finding->message,
              fault_of(finding)->block ? " that is already gone" : ", which is already gone");
  finding->hint = text_format("release %s after the last call or graph that uses it", argument_of(finding));
}

void explain_argument_no_block(struct finding *finding) {
  begin_range(finding);
  append_place(finding, "from");
  text_append(&finding->message, ", which is in no block");
  finding->hint = text_format("%s must point to device memory; it may be null, never set, or the host's",
                              argument_of(finding));
}

void explain_argument_unwritten(struct finding *finding) {
  begin(finding);
  text_append(&finding->message, " an element of %s that nothing has written,", argument_of(finding));
  append_place(finding, "at");
  finding->hint =
      text_copy("new device memory is not zeroed: fill it or copy into it first, giving sizes in bytes");
  if ((fault_of(finding)->flags & FAULT_WRITES) && !is_of_nccl(finding))
    text_append(&finding->hint, "; an output is read too, unless the call has a beta of zero");
}

#include "analyse/check/kernel_causes.h"

#include "base/text.h"

// The checks fill shared memory with this as a kernel starts.
static const uint32_t UNWRITTEN_SHARED_WORD = 0xA7A7A7A7;

// Only the low half of the offset is compared, as that is the same for a signed and an unsigned index. The
// access may be to one member of a larger element, and the index may have had a little added to it.
static bool has_index_from_unwritten_shared(const struct kernel_fault *fault) {
  enum { MOST_MEMBERS = 32, NEAR_BYTES = 4096 };
  bool has_offset = fault->kind == FAULT_OUTSIDE_BLOCK || fault->kind == FAULT_OUTSIDE_VARIABLE ||
                    fault->kind == FAULT_OUTSIDE_SHARED;
  if (!has_offset || !fault->bytes) return false;
  for (uint64_t members = 1; members <= MOST_MEMBERS; members++) {
    uint32_t distance =
        (uint32_t)(fault->offset - UNWRITTEN_SHARED_WORD * members * fault->bytes + NEAR_BYTES);
    if (distance <= 2 * NEAR_BYTES) return true;
  }
  return false;
}

// The pointer is exactly an allocation's start, and all that it reached lies in one other piece of memory.
static bool may_be_shifted_to_a_start(const struct kernel_fault *fault) {
  uint64_t wanted = FAULT_MAY_BE_SHIFTED | FAULT_IS_BRIEF;
  return (fault->flags & (wanted | FAULT_FITS_NO_ARRAY)) == wanted;
}

void kernel_causes_add_to_hint(struct finding *finding) {
  const struct kernel_fault *fault = &finding->fact->in_kernel->fault;
  if (finding->severity != SEVERITY_ERROR) return;
  if (has_index_from_unwritten_shared(fault))
    text_append(&finding->hint,
                "; this index most likely came from shared memory that nothing has written, which holds the "
                "bytes A7: write it first, or skip the access, even if its result is thrown away");
  else if (may_be_shifted_to_a_start(fault))
    text_append(&finding->hint,
                "; a pointer that was moved out of its array, as in `array - first`, can look "
                "the same: pass the array's own start, and subtract in the kernel");
  else if (fault->kind == FAULT_UNWRITTEN || fault->kind == FAULT_UNWRITTEN_SHARED)
    text_append(&finding->hint, "; if nobody reads what this thread makes of it, keep it from storing that");
}

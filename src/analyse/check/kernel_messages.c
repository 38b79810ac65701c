#include "analyse/check/kernel_messages.h"

#include "analyse/check/argument_messages.h"
#include "analyse/check/kernel_owners.h"
#include "analyse/symbols/names.h"
#include "base/invariant.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const struct kernel_fault *fault_of(const struct finding *finding) {
  return &finding->fact->in_kernel->fault;
}

char *check_kernel_name(const char *symbol) { return names_of_kernel(symbol); }

// Most grids have one dimension, and their coordinates are shown as one number.
static void append_coordinates(char **text, const char *noun, const uint64_t at[3]) {
  if (at[1] || at[2])
    text_append(text, "%s (%" PRIu64 ", %" PRIu64 ", %" PRIu64 ")", noun, at[0], at[1], at[2]);
  else
    text_append(text, "%s %" PRIu64, noun, at[0]);
}

// A fault in a function may have matched no launch, and then its kernel is not known.
static void append_kernel(struct finding *finding) {
  const char *symbol = finding->fact->in_kernel->kernel;
  if (!*symbol) {
    text_append(&finding->message, "a kernel");
    return;
  }
  char *name = check_kernel_name(symbol);
  text_append(&finding->message, "kernel %s", name);
  free(name);
}

static const char *verb_of(const struct kernel_fault *fault) {
  if (!(fault->flags & FAULT_WRITES)) return "reads";
  if (fault->flags & FAULT_READS) return "updates";
  return "writes";
}

// What one thread copies in bulk is checked at its two ends. NULL for any other access.
static const char *copy_of(const struct kernel_fault *fault) {
  if (fault->flags & FAULT_OF_TENSOR_COPY) return "a tensor's box";
  if (fault->flags & FAULT_OF_BULK_COPY) return "a bulk copy";
  return NULL;
}

// "kernel scale reads 4 bytes"
static void begin_access(struct finding *finding) {
  const struct kernel_fault *fault = fault_of(finding);
  append_kernel(finding);
  if (copy_of(fault))
    text_append(&finding->message, " %s one end of %s", verb_of(fault), copy_of(fault));
  else
    text_append(&finding->message, " %s %s", verb_of(fault), text_bytes(fault->bytes).text);
  if (fault->flags & FAULT_OF_MATRIX) text_append(&finding->message, " of a matrix");
}

// The advice for a matrix or a copy that leaves its memory, or else `usual`.
static const char *hint_for_bounds(const struct kernel_fault *fault, const char *usual) {
  if (fault->flags & FAULT_OF_MATRIX)
    return "the warp accesses every row of the matrix, with no guard: check the stride, which is in "
           "elements, and "
           "pad the array to whole tiles";
  if (fault->flags & FAULT_OF_BULK_COPY)
    return "compare the copy's length, in bytes, with what is left of the array";
  if (!(fault->flags & FAULT_OF_TENSOR_COPY)) return usual;
  if (fault->flags & FAULT_IN_SHARED)
    return "the whole box is copied, even where it overhangs the tensor: compare the box that the map was "
           "encoded "
           "with, and the array's size";
  return "the tensor map describes more than the block holds: check the lengths that it was encoded with, "
         "and its "
         "strides, which are in bytes";
}

static const char *hint_for_alignment(const struct kernel_fault *fault) {
  if (fault->flags & FAULT_OF_MATRIX) return "every row must be aligned: align the first, and pad the stride";
  if (fault->flags & FAULT_OF_TENSOR_COPY) return "declare the shared array with alignas(128)";
  if (fault->flags & FAULT_OF_BULK_COPY) return "both addresses and the length must be multiples of 16 bytes";
  return "a cast to a wider type needs an aligned address; copy the bytes with memcpy instead";
}

// The framework whose kernel it is, or NULL if the user can change the kernel.
static const char *framework_of(const struct finding *finding) {
  const struct in_kernel *details = finding->fact->in_kernel;
  if (!(details->fault.flags & FAULT_IN_MACHINE_CODE) || !finding->paths.count) return NULL;
  char *name = check_kernel_name(details->kernel);
  const char *owner = kernel_owner(name, finding->paths.items[0].site);
  free(name);
  return owner;
}

// Advice on a kernel's own code is of no use to someone who only called a framework.
static char *hint_for_caller(const struct finding *finding, const char *framework) {
  const char *advice = "check the shapes, strides, offsets and indices of the arrays that this line passes";
  if (finding->kind == KIND_USE_AFTER_FREE)
    advice = "keep the array that owns the memory until the last operation on it has ended";
  if (finding->kind == KIND_UNINITIALIZED_READ)
    advice = "an array that is made empty holds no values: fill it first, or make it with zeros";
  return text_format("the kernel belongs to %s, so the cause is most likely in what it was given; %s",
                     framework, advice);
}

// ", in thread 5 of block 3", and the hint.
static void end_with_thread(struct finding *finding, const char *hint) {
  const struct kernel_fault *fault = fault_of(finding);
  append_coordinates(&finding->message, ", in thread", fault->thread);
  append_coordinates(&finding->message, " of block", fault->thread_block);
  if (!fault->site && (fault->flags & FAULT_IN_MACHINE_CODE))
    text_append(&finding->message, ", at instruction 0x%" PRIx64, fault->code_offset);
  const char *framework = framework_of(finding);
  if (framework) {
    finding->hint = hint_for_caller(finding, framework);
    return;
  }
  finding->hint = text_copy(hint);
  if (!fault->site) text_append(&finding->hint, "; build with -lineinfo to see the kernel's own line");
}

// " at offset 360 of a block of 360 bytes, which is 4 bytes past its end"
static void append_distance(struct finding *finding, const char *thing) {
  const struct kernel_fault *fault = fault_of(finding);
  int64_t offset = (int64_t)fault->offset;
  text_append(&finding->message, " at offset %" PRId64 " of %s of %s", offset, thing,
              text_bytes(fault->extent).text);
  if (offset < 0) {
    text_append(&finding->message, ", which is %s before its start", text_bytes(-fault->offset).text);
  } else {
    uint64_t excess = fault->offset + fault->bytes - fault->extent;
    text_append(&finding->message, ", which is %s past its end", text_bytes(excess).text);
  }
}

static const char SHIFTED_POINTER_HINT[] =
    "this is right if the pointer was shifted there on purpose, as for a lower bound: then pass the array's "
    "own "
    "start, and subtract in the kernel. Otherwise compare the index with the first block's length";

static const char *hint_for_index(const struct kernel_fault *fault) {
  // No neighbour is looked for this far before an array, or this many elements before it.
  enum { FAR_BYTES = 64 << 20, FAR_ELEMENTS = 1 << 24 };
  if ((int64_t)fault->offset < -FAR_BYTES)
    return "an index this far below zero has most likely overflowed 32 bits: compute it in size_t, not in a "
           "32-bit int";
  if ((int64_t)fault->offset < 0)
    return "the index is negative: check what is subtracted from it, and leave out the elements that have no "
           "neighbour before them";
  uint64_t index = fault->bytes ? fault->offset / fault->bytes : 0;
  if (index <= UINT32_MAX && index > UINT32_MAX - FAR_ELEMENTS)
    return "the index is just below 2^32, so a subtraction has most likely wrapped round in a 32-bit "
           "unsigned "
           "type, such as that of threadIdx";
  return "compare the index with the block's length; a grid that is rounded up needs a guard";
}

static void explain_outside_block(struct finding *finding) {
  begin_access(finding);
  append_distance(finding, "a block");
  bool is_certain = finding->severity == SEVERITY_ERROR;
  end_with_thread(finding, is_certain ? hint_for_bounds(fault_of(finding), hint_for_index(fault_of(finding)))
                                      : SHIFTED_POINTER_HINT);
}

static void explain_other_block(struct finding *finding) {
  const struct kernel_fault *fault = fault_of(finding);
  begin_access(finding);
  append_distance(finding, "a block");
  text_append(&finding->message, " and at offset %" PRIu64 " of another block, of %s",
              fault->block + fault->offset - fault->other, text_bytes(fault->other_extent).text);
  if (finding->severity == SEVERITY_ERROR)
    end_with_thread(finding,
                    hint_for_bounds(fault, "compare the index with the first block's length; if the other "
                                           "block is meant, pass the kernel a pointer to it"));
  else
    end_with_thread(finding, SHIFTED_POINTER_HINT);
}

static void explain_freed_block(struct finding *finding) {
  begin_access(finding);
  text_append(&finding->message, " at offset %" PRIu64 " of a block of %s that is already gone",
              fault_of(finding)->offset, text_bytes(fault_of(finding)->extent).text);
  end_with_thread(finding, "release the block after the last kernel that uses it");
}

static void explain_no_block(struct finding *finding) {
  begin_access(finding);
  text_append(&finding->message, " at address 0x%" PRIx64 ", which is in no block",
              fault_of(finding)->offset);
  // Machine code does not show which block a pointer stands for, so an index that is far out looks the same.
  if (fault_of(finding)->flags & FAULT_IN_MACHINE_CODE)
    end_with_thread(finding, "the pointer may be null, never set, or the host's; or the index is far out, as "
                             "after a 32-bit overflow");
  else
    end_with_thread(finding, "the pointer may be null, never set, or the host's");
}

static void explain_outside_heap_block(struct finding *finding) {
  begin_access(finding);
  text_append(&finding->message,
              " at address 0x%" PRIx64 " of the device's heap, outside every block that malloc gave",
              fault_of(finding)->offset);
  end_with_thread(finding, "compare the index with the size that was given to malloc, which is in bytes");
}

static void explain_freed_heap_block(struct finding *finding) {
  begin_access(finding);
  text_append(&finding->message,
              " at address 0x%" PRIx64 " of the device's heap, in a block that is already gone",
              fault_of(finding)->offset);
  end_with_thread(finding,
                  "free the block after its last use; if threads share it, put a barrier before the free");
}

static void explain_bad_free(struct finding *finding) {
  append_kernel(finding);
  text_append(&finding->message,
              " frees address 0x%" PRIx64 ", which is not the start of a block in the device's heap",
              fault_of(finding)->offset);
  end_with_thread(finding,
                  "give free the very pointer that malloc gave in a kernel; what the host allocated, the "
                  "host must release");
}

static void explain_second_free(struct finding *finding) {
  append_kernel(finding);
  text_append(&finding->message, " frees address 0x%" PRIx64 " of the device's heap, which is already gone",
              fault_of(finding)->offset);
  end_with_thread(finding, "if threads share the block, let only one of them free it");
}

// "the shared variable tile"
static char *variable_of(const struct finding *finding) {
  const struct kernel_fault *fault = fault_of(finding);
  // Machine code has no bounds for any variable, but only for the stack as a whole.
  if (fault->flags & FAULT_IN_MACHINE_CODE) return text_copy("its thread's local memory");
  if (fault->flags & FAULT_IN_LOCAL) return text_copy("a local array");  // PTX has no name for it
  if (fault->flags & FAULT_IN_ARGUMENT) return text_copy("an argument"); // nor for that
  char *readable = names_readable(finding->fact->in_kernel->variable);
  const char *name = readable;
  // A variable that is declared inside a kernel is named as in "scale(float*)::tile".
  if (strstr(readable, ")::")) name = strrchr(readable, ':') + 1;
  const char *space = "device";
  if (fault->flags & FAULT_IN_SHARED) space = "shared";
  if (fault->flags & FAULT_IN_CONSTANT) space = "constant";
  char *thing = text_format("the %s variable %s", space, name);
  free(readable);
  return thing;
}

static void explain_outside_variable(struct finding *finding) {
  char *thing = variable_of(finding);
  begin_access(finding);
  append_distance(finding, thing);
  free(thing);
  if (fault_of(finding)->flags & FAULT_IN_SHARED)
    end_with_thread(finding,
                    hint_for_bounds(fault_of(finding),
                                    "compare the index with the array's length; that of an extern one is the "
                                    "launch's third parameter, in bytes"));
  else
    end_with_thread(finding, hint_for_bounds(fault_of(finding), "compare the index with the array's length"));
}

static void explain_outside_shared(struct finding *finding) {
  begin_access(finding);
  text_append(&finding->message, " outside its block's shared memory");
  end_with_thread(finding,
                  hint_for_bounds(fault_of(finding),
                                  "check the index, and the launch's third parameter, which is in bytes"));
}

static void explain_misaligned(struct finding *finding) {
  const struct kernel_fault *fault = fault_of(finding);
  begin_access(finding);
  text_append(&finding->message, " at an address that is not a multiple of %" PRIu64, fault->bytes);
  if (fault->block)
    text_append(&finding->message, ", offset %" PRIu64 " of a block of %s", fault->offset,
                text_bytes(fault->extent).text);
  end_with_thread(finding, hint_for_alignment(fault));
}

// " offset 8 of a block of 100 bytes", or the address if it lies in no known allocation.
static void append_offset(struct finding *finding) {
  const struct kernel_fault *fault = fault_of(finding);
  if (fault->block)
    text_append(&finding->message, " offset %" PRIu64 " of a block of %s", fault->offset,
                text_bytes(fault->extent).text);
  else
    text_append(&finding->message, " address 0x%" PRIx64, fault->offset);
}

static void append_doubt(struct finding *finding) {
  if (fault_of(finding)->flags & FAULT_IS_UNSURE)
    text_append(&finding->hint,
                "; this is a warning because the value could not be followed, and may be thrown away");
}

// The address of a value that was followed far may have been forgotten, and is then 0.
static void explain_unwritten(struct finding *finding) {
  const struct kernel_fault *fault = fault_of(finding);
  bool was_copied = fault->flags & FAULT_WAS_COPIED;
  begin_access(finding);
  text_append(&finding->message, " that nothing has written");
  if (fault->block || fault->offset) {
    text_append(&finding->message, ", at");
    append_offset(finding);
  }
  if (was_copied) text_append(&finding->message, ", into which a kernel copied unwritten memory");
  if (was_copied && fault->other)
    text_append(&finding->message, " from another block, of %s", text_bytes(fault->other_extent).text);
  if (was_copied)
    end_with_thread(finding,
                    "a copy of unwritten memory is unwritten too: fill all of the block that it came from");
  else
    end_with_thread(finding,
                    "new device memory is not zeroed: fill it or copy into it first, giving sizes in bytes");
  append_doubt(finding);
}

static void explain_stale(struct finding *finding) {
  const struct kernel_fault *fault = fault_of(finding);
  text_append(&finding->message,
              "the device reads %s at offset %" PRIu64
              " of %s of mapped data, which the host has changed and not sent",
              text_bytes(fault->bytes).text, fault->offset, text_bytes(fault->extent).text);
  finding->hint =
      text_copy("put `acc update device` or `omp target update to` between the host's write and this "
                "construct; a build with `gputally flags` names the variable and the line that wrote");
}

static void explain_unwritten_shared(struct finding *finding) {
  char *thing = *finding->fact->in_kernel->variable ? variable_of(finding) : text_format("shared memory");
  append_kernel(finding);
  text_append(&finding->message, " reads a part of %s that nothing has written", thing);
  end_with_thread(finding,
                  "shared memory is not zeroed: write every element that is read, with a __syncthreads "
                  "between the two");
  append_doubt(finding);
  free(thing);
}

static void explain_unwritten_copy(struct finding *finding) {
  char *call = finding->fact->key.call ? check_call_name(finding) : text_format("a call");
  finding->message = text_format("%s copies to the host memory that nothing has written, from", call);
  append_offset(finding);
  finding->hint = text_format("if the host reads those bytes, check that the kernels cover all of them; "
                              "otherwise copy less, or fill the block first");
  free(call);
}

static void explain_other_barrier(struct finding *finding) {
  append_kernel(finding);
  text_append(&finding->message,
              " has threads at this barrier while others of their block are at a different one");
  end_with_thread(
      finding,
      "every thread that has not returned must come to the same __syncthreads; move it out of the condition");
}

static void explain_deadlock(struct finding *finding) {
  append_kernel(finding);
  text_append(&finding->message,
              " has lanes wait here for others of their warp, which wait for them at a different "
              "barrier or with a different mask");
  end_with_thread(finding,
                  "this can hang the GPU; all the lanes must come to the same call, with the same mask");
}

static void explain_lane_missing(struct finding *finding) {
  append_kernel(finding);
  text_append(&finding->message,
              " has lane %" PRIu64 " take part with the mask 0x%08" PRIx64 ", which leaves it out",
              fault_of(finding)->extent, fault_of(finding)->offset);
  end_with_thread(finding, "the mask must name exactly the lanes that make this call");
}

static void explain_masks_differ(struct finding *finding) {
  append_kernel(finding);
  text_append(&finding->message,
              " uses the mask 0x%08" PRIx64 ", although its lanes 0x%08" PRIx64 " come here with another",
              fault_of(finding)->offset, fault_of(finding)->extent);
  end_with_thread(finding, "all the lanes that a mask names must give that same mask");
}

// The kernel is known only if just one unchecked launch was seen to be given the allocation.
static void explain_guard_broken(struct finding *finding) {
  if (*finding->fact->in_kernel->kernel && !fault_of(finding)->launches[1])
    append_kernel(finding);
  else
    finding->message = text_format("unchecked code");
  text_append(&finding->message, " wrote %s", text_bytes(fault_of(finding)->bytes).text);
  append_distance(finding, "a block");
  finding->hint =
      text_format("compare the sizes that it is given with the block's; only guard bytes saw this, so there "
                  "is no line in the kernel");
}

// The finding may add up several allocations from one line, and the fault is that of the first.
static void explain_unused(struct finding *finding) {
  const struct kernel_fault *fault = fault_of(finding);
  char *amount = check_amount(finding->fact->key.type, finding->count, finding->bytes);
  finding->message = text_format("%s was never used", amount);
  if (finding->count == 1 && fault->bytes < fault->extent)
    text_append(&finding->message, ", in a block of %s", text_bytes(fault->extent).text);
  finding->hint = text_format("allocate less, or only when it is needed");
  free(amount);
}

void kernel_messages_explain(struct finding *finding) {
  static void (*const explainers[FAULT_KIND_LIMIT])(struct finding *) = {
#define FAULT(id, number, code, kind, explain) [FAULT_##id] = (explain),
#define EVIDENCE(id, code)
#include "format/faults.def"
  };
  uint8_t fault_kind = finding->fact->key.variant;
  ASSERT(fault_kind < FAULT_KIND_LIMIT && explainers[fault_kind]);
  explainers[fault_kind](finding);
}

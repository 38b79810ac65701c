// Follows unwritten values through a thread's registers, by the rules of flows.h.
//
// A register that may hold such a value has a tag (protocol.h): a register of ours that is 0 for a written
// value, and otherwise names the load that found it. When a tagged value decides something or reaches a
// result, the thread keeps the tag as its verdict, and reports that load as it leaves the function.
//
// A load of global memory can find unwritten bytes only on a stretch's detour. So on the usual way its tag is
// a constant 0, and the assembler removes what is worked out from it. A long stretch leaves out the work on
// older tags too, and a thread that has ever had one takes the detour.
#pragma once

#include "inject/kernels/ptx/batches.h"
#include "inject/kernels/ptx/passes.h"

struct stretch;

extern const struct pass tags_pass;

// Whether the stretch is to be written twice for the sake of tags.
bool tags_want_detour(struct writer *writer, const struct stretch *stretch);
// After its quick checks: adds to #bad whether the thread must take the detour, and begins the usual way.
void tags_begin_usual_way(struct writer *writer, const struct stretch *stretch);
// After the thorough checks, or in their place: begins a way on which all tags are worked out.
void tags_begin_thorough_way(struct writer *writer, const struct stretch *stretch);

// Adds the two sites of a followed load, and gives the first. The second is for HOW_UNSURE.
uint32_t tags_add_sites(struct writer *writer, const struct access *load);
// After a load of shared memory: tags this element if #q says that it is the poison.
void tags_put_poison_found(struct writer *writer, const struct access *load, struct element element,
                           uint32_t site);

// The number N of a name's tag, #tN.
static inline uint32_t tags_number(const struct writer *writer, uint32_t name) {
  return name - writer->tags.names.first;
}

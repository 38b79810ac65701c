// Decides which loads of a function are reported at once if they find unwritten memory, and which values are
// followed by tags (tags.h) instead.
#pragma once

#include "inject/kernels/ptx/passes.h"

extern const struct pass tag_plan_pass;

// The access's HOW_ flags. For a load of global memory, the plan may replace HOW_USES with HOW_FOLLOWED, or
// add HOW_UNSURE to it.
uint32_t tag_plan_how(const struct writer *writer, const struct access *access);

static inline bool tag_plan_has_tag(const struct writer *writer, uint32_t name) {
  const struct tag_state *tags = &writer->tags;
  return tags->has_tag && name_range_has(tags->names, name) && tags->has_tag[name - tags->names.first];
}

// Whether a load of shared memory gives this element a tag if it finds the poison (poison.h).
bool tag_plan_follows_poison(const struct writer *writer, const struct access *access,
                             struct element element);
// Whether the access is a load or atomic update of shared memory that must look for tags left there.
bool tag_plan_looks_in_shared(const struct writer *writer, const struct access *access);
// Whether it is a store that can leave tags there.
bool tag_plan_leaves_in_shared(const struct writer *writer, const struct access *access);

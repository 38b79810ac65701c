// Merges a thread's Python frames into its native stack, and puts each distinct result in the spool once.
#pragma once

#include "inject/record/core/stack.h"

struct merged_stacks;

// The merged stack's id, or the native one's if there are no Python frames. Needs spool_enter.
uint32_t python_merge_stack(struct merged_stacks **known, const struct stack_memory *native);

// Under --kernels, stands in front of PyTorch's allocator, which tells nobody what size it was asked for. For
// any thread. Nothing here changes errno.
#pragma once

#include <stdbool.h>

// For each library that the program is about to open.
void torch_allocator_notice_library(void);

// Takes the allocator's requests from now on, if PyTorch has been loaded since the last call.
void torch_allocator_look(void);

// For when the allocator has handed out a block. It looks again, and lists it if requests cannot be taken.
void torch_allocator_notice_block(void);

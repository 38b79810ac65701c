// Tells whether the processor has touched pages of shared memory, without any signal or change of protection.
//
// The pages are taken out of the process's page table. They keep their contents, since they are shared, and
// the GPU has a table of its own. An access, also by a system call, then maps them again unnoticed, and
// /proc/self/pagemap shows that. For any thread; nothing here changes errno.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// At a fault, the kernel also maps the other pages of the same aligned piece of this size.
enum { PAGE_TOUCH_BYTES = 1 << 16 };

// Whether the range is shared anonymous memory in small pages. On any other, page_touches_clear loses data.
bool page_touches_can_be_seen(uint64_t start, uint64_t bytes);

// These take whole aligned pieces. The first is false if it fails.
bool page_touches_clear(uint64_t start, uint64_t bytes);
bool page_touches_find(uint64_t start, uint64_t bytes);

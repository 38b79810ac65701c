// Corrects the kinds of binding that exporting a symbol cannot get right. For any thread.
//
// A weak reference to a call in the table finds our export even if no runtime is loaded; it is set back to
// NULL. And jemalloc and tcmalloc define an operator delete that never calls free. Exporting one would
// capture the deletes of plugins that bring their own allocator, so references to it are redirected instead.
// So are those to close, which only programs that use cuFile should pay for, those that --pool names,
// and under --kernels those to the driver's functions that have no row.
// Under a sanitizer, the recorder's own references lead straight to the C library.
#pragma once

#include <stdbool.h>

// Corrects the objects loaded at start. Until then, relocations_review does nothing.
void relocations_start(void);
// From then on, the C library can be relied on, even under a sanitizer.
bool relocations_have_started(void);

// Corrects the objects loaded since the last review. Keeps errno.
void relocations_review(void);

// Changes a pointer that the loader has relocated, and may have made read-only since. False if it cannot.
bool relocations_replace(void **slot, void *value);

// From now on, also redirects the references for which host_memory_delete_hook has a replacement.
void relocations_redirect_deletes(void);
// Likewise for file_watch_hook.
void relocations_redirect_closes(void);

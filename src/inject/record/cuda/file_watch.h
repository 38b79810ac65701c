// Records when a file that was registered with cuFile is closed. For any thread.
//
// The recorder exports no close: references to it are redirected, and only once a file has been registered.
#pragma once

// Keeps errno.
void file_watch_add(int descriptor);

// What to call in place of the function of this name, or NULL if it needs no replacing.
void *file_watch_hook(const char *name);

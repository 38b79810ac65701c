// Tells from a file's bytes whether GPU code was built into it. It works on stripped and static files.
#pragma once

#include <stdbool.h>

// True also if the file cannot be read. It makes system calls only, so it is safe after vfork.
bool gpu_traces_in_file(const char *path);

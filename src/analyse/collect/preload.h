// The list of libraries in LD_PRELOAD.
#pragma once

// The list less any copy of the recorder, released with free(). `preload` may be NULL.
char *preload_without_recorder(const char *preload);

#include "runtimes/foreign_runtimes.h"

#include <string.h>

#define NOT_TRIED "this runtime has not been tried; only the mappings that it reports are followed"
#define NOT_UNDERSTOOD "gputally does not understand this runtime"

static const struct foreign_runtime runtimes[] = {
    {{"libacchost"},
     "NVIDIA's OpenACC directives",
     "only its C routines, and the mappings that it reports on a GPU, are followed; absent data is not "
     "found",
     false},
    {{"libnvomp"}, "NVIDIA's OpenMP target directives", NOT_TRIED, false},
    {{"libcrayacc", "libcraymp"}, "Cray's OpenACC and OpenMP directives", NOT_TRIED, false},
    {{"libamdhip64"}, "HIP calls", NOT_UNDERSTOOD, true},
    {{"libOpenCL.so"}, "OpenCL calls", NOT_UNDERSTOOD, true},
    {{"libsycl.so", "libze_loader.so"}, "SYCL and Level Zero calls", NOT_UNDERSTOOD, true},
    {{NULL}, NULL, NULL, false},
};

static bool is_named(const char *path, const char *prefix) {
  const char *slash = strrchr(path, '/');
  return prefix && !strncmp(slash ? slash + 1 : path, prefix, strlen(prefix));
}

const struct foreign_runtime *foreign_runtime_of(const char *path, const char *previous) {
  // MPI_Init has hwloc list the machine's devices, and its plugins load these runtimes for nothing else.
  if (is_named(previous, "hwloc_")) return NULL;
  for (const struct foreign_runtime *runtime = runtimes; runtime->what; runtime++)
    if (is_named(path, runtime->prefixes[0]) || is_named(path, runtime->prefixes[1])) return runtime;
  return NULL;
}

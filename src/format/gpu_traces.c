#include "format/gpu_traces.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

// Texts that stripping leaves: names of sections, names that a runtime looks up, and its messages. A static
// libgomp has its target routines in every program that uses OpenMP at all, so their names prove nothing.
static const char *const traces[] = {
    ".nv_fatbin",     // CUDA kernels
    "cuLaunchKernel", // the CUDA runtime, and others that open the driver themselves
    "cuMemAlloc",       "cuFileHandleRegister",
    ".gnu.offload_",    // GCC's tables of compute regions and declared variables
    "GOACC_enter_",     // libgomp's OpenACC data routines and directives
    "omp_offloading_",  // LLVM's table of regions
    ".llvm.offloading", // LLVM's device code
    "__pgi_uacc_",      // NVIDIA's OpenACC
};

// Pieces overlap by more than the longest trace.
enum { PIECE_BYTES = 4096, OVERLAP_BYTES = 32 };

static bool has_trace(const char *piece, size_t bytes) {
  for (size_t i = 0; i < sizeof traces / sizeof *traces; i++)
    if (memmem(piece, bytes, traces[i], strlen(traces[i]))) return true;
  return false;
}

bool gpu_traces_in_file(const char *path) {
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return true;
  char piece[PIECE_BYTES];
  bool found = false;
  for (off_t offset = 0; !found; offset += PIECE_BYTES - OVERLAP_BYTES) {
    ssize_t bytes = pread(file, piece, sizeof piece, offset);
    found = bytes < 0 || has_trace(piece, (size_t)bytes);
    if (bytes < PIECE_BYTES) break;
  }
  close(file);
  return found;
}

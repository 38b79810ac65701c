// Tells NVIDIA's own GPU code from everyone else's. Its licence forbids changing or disassembling it, so
// where there is doubt, code counts as NVIDIA's. For any thread, without the lock.
//
// Kernels' names are of little help, since many are as plain as gather_core. The file that holds an image, or
// that loads it, says more.
#pragma once

#include "base/slice.h"
#include "inject/kernels/host/recorder.h"

// It is in the names of the device runtime's own functions, and not in those of their callers.
#define DEVICE_RUNTIME_MARK "_cuda_device_runtime_cu_"

struct provenance {
  bool is_nvidias;
  // A library of NVIDIA's that is linked statically into the file that the image comes from, or NULL. The
  // image may be that library's.
  const char *linked_library;
  bool is_unknown; // that file could not be examined
};

// For the image that this call loads. `path` names its file, or is NULL if `image` is the program's pointer.
struct provenance vendors_judge(const struct checked_call *call, const void *image, const char *path);

// The library of NVIDIA's whose code the cubin's symbols show that it holds, or NULL.
const char *vendors_library_in(struct slice cubin);

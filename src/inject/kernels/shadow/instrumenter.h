// What the host needs from a way of adding checks to GPU code. The PTX rewriter is one such way.
//
// An instrumenter turns one unit of code into another that keeps the protocol of protocol.h: it has the
// unit's state constant, consults the shadow, and logs faults by site. Its manifest says what each site
// stands for. An instrumenter makes no call to the driver and keeps no state, so any thread may use it.
#pragma once

#include "base/error.h"
#include "base/memory.h"
#include "base/slice.h"
#include "inject/kernels/shadow/manifest.h"

// With this many registers for each thread, a thread block of any size can be launched.
enum { REGISTERS_FOR_ANY_THREAD_BLOCK = 64 };

struct instrument_options {
  const char *state_name; // for the unit's state constant; it differs from those of the units linked with it
  unsigned gpu;           // the architecture that will run it, as 90 for sm_90
  bool linked;            // the unit is one of several
  bool is_retry;          // the assembler failed on the first result, so prefer what is safe to what is fast
  bool is_trial;          // the result will never run, so the kernels that are not wanted can be empty
  struct slice routines;  // for machine code: the cubin of the routines that its checks call

  // Whether to check this kernel.
  bool (*wants)(void *data, const char *kernel);
  // The most registers that the kernel may use and still launch as it did, or 0 if that is not known.
  unsigned (*register_limit)(void *data, const char *kernel);
  void *data;

  // Calls `work` for each number below `count`, perhaps in several threads at once. It may be NULL.
  void (*for_each)(size_t count, void (*work)(void *data, size_t number), void *data);
};

// Code that its holder releases with free(). A zero follows it, which `length` does not count.
struct unit_code {
  char *bytes;
  size_t length;
};
typedef LIST(struct unit_code) unit_code_list;

struct instrumenter {
  const char *name; // for the log
  int code_type;    // what it takes and gives: an ABI_INPUT_ constant

  // The result holds its own manifest. Its bytes are NULL on failure.
  struct unit_code (*instrument)(struct slice code, const struct instrument_options *options,
                                 struct error *error);
  // False if the code has no whole manifest. The manifest needs manifest_free either way.
  bool (*read_manifest)(struct unit_code instrumented, struct manifest *manifest);
  // The units of its own type that are left inside a cubin. None unless they define all that the cubin does.
  unit_code_list (*recover_from_cubin)(struct slice cubin);
};

extern const struct instrumenter ptx_instrumenter;
extern const struct instrumenter machine_code_instrumenter;

struct machine_code_support {
  bool is_known;        // its machine code can be read
  bool has_run_on_card; // patched code has been run on such a GPU
};
struct machine_code_support machine_code_support_for(unsigned gpu);

// The host assembles this PTX, with these options of ptxas, to get the `routines` of its instrument_options.
// Both last for ever, and there are only a few.
struct routines_source {
  struct slice ptx;
  const char *options;
};
// The GPU must be a known one.
struct routines_source machine_code_routines_for(unsigned gpu, struct slice cubin);

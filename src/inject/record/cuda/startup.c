#include "inject/record/cuda/startup.h"

#include "inject/record/core/call.h"
#include "inject/record/core/globs.h"
#include "inject/record/core/process.h"
#include "inject/record/core/thread.h"
#include "inject/record/loader/modules.h"
#include "runtimes/cuda/cuda_symbols.h"

#include <stdlib.h>

enum { MOST_OF_A_STEP = 64 }; // a program may ask for the driver's version in a loop

bool startup_hides(const char *name, unsigned *flags) {
  const struct control *control = process_control();
  if (!control) return false;
  if (globs_match(control->hidden_symbols, name)) {
    *flags |= LOOKUP_HIDDEN;
    return true;
  }
  // cuFile's functions come with its library, not with the driver.
  return control->driver_release && cuda_symbol_provider(name) != PROVIDER_CUFILE &&
         cuda_symbol_release(name) > control->driver_release;
}

// Records the settings that decide which driver and which devices the program finds.
static void describe_surroundings(void) {
  const struct control *control = process_control();
  const char *visible_devices = getenv("CUDA_VISIBLE_DEVICES");
  struct surroundings_description surroundings = {.pretended_release = control->driver_release,
                                                  .has_visible_devices = visible_devices != NULL,
                                                  .library_path = getenv("LD_LIBRARY_PATH"),
                                                  .preload = getenv("LD_PRELOAD"),
                                                  .visible_devices = visible_devices,
                                                  .hidden_symbols = control->hidden_symbols};
  spool_add_description(DESCRIPTION(&surroundings));
}

// Adds the description to the spool. If `stack` is not NULL, it is the field that receives the caller's
// stack. Programs set CUDA_VISIBLE_DEVICES as they run, so the surroundings are described again when the
// driver starts.
static void describe(const struct description *description, uint64_t *stack, const uint64_t *slot,
                     bool starts_driver) {
  static _Atomic uint32_t described_in;
  if (self.busy || !process_control()) return;
  int saved = binding_begin_lookups();
  if (spool_enter()) {
    bool is_new_spool = atomic_exchange(&described_in, spool_generation()) != spool_generation();
    if (is_new_spool || starts_driver) describe_surroundings();
    spool_record_counted_launches();
    modules_describe_new();
    if (stack) *stack = stack_take(slot);
    spool_add_description(description);
    spool_leave();
  }
  binding_end_lookups(saved);
}

void startup_record_lookup(const uint64_t *slot, const char *name, unsigned flags) {
  if (call_in_progress(slot)) {
    enum runtime outer = self.outer.runtime;
    if (outer != RUNTIME_CUDA && !runtime_has(outer, RUNTIME_IS_OFFLOAD)) flags |= LOOKUP_IN_LIBRARY;
  }
  struct lookup_description lookup = {.flags = flags, .return_address = *slot, .symbol = name};
  // Only a look-up that fails can become a finding, so only that needs a stack.
  uint64_t *stack = flags & LOOKUP_FOUND ? NULL : &lookup.stack;
  describe(DESCRIPTION(&lookup), stack, slot, false);
}

void startup_record_step(const uint64_t *slot, enum start_step step, uint16_t status, uint64_t value,
                         const void *function) {
  static _Atomic uint32_t counts[START_CUFILE_FALLS_BACK + 1][2];
  _Atomic uint32_t *count = &counts[step][status != 0];
  if (*count >= MOST_OF_A_STEP) return;
  ++*count;
  struct start_description start = {.step = step,
                                    .status = status,
                                    .release = value,
                                    .return_address = *slot,
                                    .function = (uintptr_t)function};
  describe(DESCRIPTION(&start), &start.stack, slot, step == START_INIT);
}

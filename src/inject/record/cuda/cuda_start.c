// The calls by which a program starts the driver and finds its functions.
#include "inject/record/core/call.h"
#include "inject/record/core/handlers.h"
#include "inject/record/core/process.h"
#include "inject/record/cuda/cupti.h"
#include "inject/record/cuda/shortcuts.h"
#include "inject/record/cuda/startup.h"
#include "inject/record/cuda/unknown_calls.h"
#include "inject/record/loader/binding.h"
#include "runtimes/cuda/cuda_abi.h"

#include <dlfcn.h>

// The outcome goes to the analysis of start-up, which explains why a driver does not start.
uint64_t on_cuda_init(struct call *call) {
  uint64_t result = call_real(call);
  uint16_t status = call_status(call, result);
  if (status == CUDA_ERROR_INVALID_VALUE) // its flags, which say nothing of the driver
    call_record_failure(call, status, 0);
  else
    startup_record_step(&call->frame->return_address, START_INIT, status, 0, call->real);
  if (status) return result;
  process_note_runtime_started();
  cupti_start();
  return result;
}

// Under --driver, the program is told of the older release that is being pretended.
uint64_t on_cuda_version(struct call *call) {
  uint64_t result = call_real(call);
  uint16_t status = call_status(call, result);
  uint32_t *version = (uint32_t *)call_argument(call, 0);
  uint32_t pretended = process_control()->driver_release;
  if (!status && version && pretended && pretended < *version) *version = pretended;
  uint64_t release = status ? 0 : CALL_OPERAND(call, answer);
  startup_record_step(&call->frame->return_address, START_VERSION, status, release, call->real);
  return result;
}

// Makes a look-up end as it would for an unknown name. The first version of cuGetProcAddress fails. The
// second succeeds, and says why it has no function.
static uint64_t deny(struct call *call, void **function) {
  *function = NULL;
  if (!CALL_HAS_OPERAND(call, answer)) return CUDA_ERROR_NOT_FOUND;
  uint32_t *why = (uint32_t *)CALL_OPERAND(call, answer);
  if (why) *why = ABI_SYMBOL_NOT_FOUND;
  return 0;
}

// The name under which the driver exports this function, or NULL.
static const char *exported_name_of(void *function) {
  Dl_info symbol;
  if (!dladdr(function, &symbol) || symbol.dli_saddr != function) return NULL;
  return symbol.dli_sname;
}

// Replaces the function that cuGetProcAddress returns by one that is intercepted. One name has several
// versions and a per-thread twin, so it is the function that came back which chooses the row.
uint64_t on_cuda_lookup(struct call *call) {
  uint64_t result = call_real(call);
  const char *name = (const char *)call_argument(call, 0);
  void **function = (void **)call_destination(call);
  if (!name || !function) return result;

  unsigned flags = LOOKUP_BY_DRIVER;
  bool found = !call_status(call, result) && *function;
  const char *exported = found ? exported_name_of(*function) : NULL;
  if (found && (startup_hides(name, &flags) || (exported && startup_hides(exported, &flags)))) {
    result = deny(call, function);
    found = false;
  }
  if (found) flags |= LOOKUP_FOUND;
  if (*name) startup_record_lookup(&call->frame->return_address, name, flags);
  const char *known_as = exported ? exported : name;
  if (found && unknown_calls_want(known_as)) *function = unknown_calls_hook(known_as, *function);
  if (!found || !exported) return result;

  struct binding binding = {.api = api_named(exported), .real = *function, .flags = EVENT_LOOKED_UP};
  if (binding.api && !binding_is_ours(*function))
    *function = shortcuts_choose(binding, binding_hand_out(binding));
  return result;
}

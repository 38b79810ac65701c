// A driver that is absent, wrong, or will not start.
#include "analyse/causes/phrases.h"
#include "base/text.h"
#include "runtimes/statuses.h"

#include <stdlib.h>
#include <string.h>

#define CONTAINER_REMEDY                                                                                     \
  "start the container with access to the GPU: docker run --gpus all, or apptainer run --nv"

static void detail_choice(struct advice *advice, const struct driver *driver) {
  if (driver->reason) advice_detail(advice, "the loader chose it because %s", driver->reason);
  advice_field(advice, "driver", driver->path);
  advice_field(advice, "chosen_by", driver->reason);
}

static void remedy_right_driver(struct advice *advice, const struct driver *driver) {
  if (driver->change)
    advice_remedy(advice, text_copy(driver->change), "let the loader find the machine's own driver");
}

static void explain_stub(struct finding *finding, const struct driver *driver) {
  struct advice *advice = &finding->advice;
  finding->message = text_copy("the driver library in use is the CUDA toolkit's stub");
  if (driver->path) text_append(&finding->message, ": %s", driver->path);
  advice_detail(advice, "a stub is only for linking against; every call to it fails");
  detail_choice(advice, driver);
  remedy_right_driver(advice, driver);
  if (!driver->change)
    advice_remedy(advice, NULL,
                  "keep the stubs folder out of LD_LIBRARY_PATH and the RPATH; link with -L alone");
}

// libcuda must have the kernel module's version. If no copy that has is found, the module is the stale one.
static void explain_mismatch(struct finding *finding, const struct driver *driver) {
  struct advice *advice = &finding->advice;
  finding->message = text_copy("the driver library");
  if (driver->path) text_append(&finding->message, " %s", driver->path);
  text_append(&finding->message, " does not match the kernel's NVIDIA module");
  if (driver->module_version) text_append(&finding->message, ", which is %s", driver->module_version);
  if (driver->flags & DRIVER_COMPAT)
    advice_detail(advice,
                  "it is a forward-compatibility copy, which works only over certain older modules, and "
                  "only with data-centre GPUs");
  detail_choice(advice, driver);
  advice_field(advice, "driver_version", driver->version);
  advice_field(advice, "module_version", driver->module_version);
  remedy_right_driver(advice, driver);
  if (driver->change) return;
  advice->inference = text_copy("the driver was updated, and the machine has not been restarted since");
  advice->request =
      text_format("Please restart this machine, or reload its NVIDIA kernel module: the module (%s) "
                  "and libcuda (%s) are of different versions, so CUDA does not start.",
                  text_or(driver->module_version, "see /proc/driver/nvidia/version"),
                  text_or(driver->version, "see nvidia-smi"));
}

// Explains a missing GPU, kernel module or device file, any of which makes cuInit fail with one of several
// statuses. Returns false if all three are in order, or nothing is known of them.
static bool explain_kernel_side(struct finding *finding, const struct driver *driver) {
  struct advice *advice = &finding->advice;
  if (!driver->path || (driver->flags & DRIVER_WSL)) return false;
  if (!driver->module_version && !driver->gpu_count) {
    text_append(&finding->message, "; this machine has no NVIDIA GPU");
    advice_remedy(advice, NULL, "run it on a machine with one; on a cluster, ask the scheduler for a GPU");
  } else if (!driver->module_version) {
    text_append(&finding->message, "; the kernel's NVIDIA module is not loaded");
    advice->request =
        text_copy("Please load the nvidia kernel module (modprobe nvidia). After a kernel update it "
                  "may need rebuilding, and under Secure Boot, signing.");
  } else if (driver->device_trouble) {
    text_append(&finding->message, "; %s", driver->device_trouble);
    if (driver->flags & DRIVER_CONTAINER)
      advice_remedy(advice, NULL, CONTAINER_REMEDY);
    else
      advice_remedy(advice, NULL, "on a cluster, ask the scheduler for a GPU");
    advice->request = text_format("CUDA does not start for me, as %s. Please create the device files "
                                  "(nvidia-modprobe -u -c 0) and give me access to them.",
                                  driver->device_trouble);
  }
  return !driver->module_version || driver->device_trouble;
}

// The driver sees no GPU. If the kernel's side is in order, CUDA_VISIBLE_DEVICES is the likely cause.
static void explain_visibility(struct finding *finding, const struct driver *driver) {
  struct advice *advice = &finding->advice;
  if (explain_kernel_side(finding, driver)) return;
  if (!driver->visible) {
    advice_remedy(advice, text_copy("nvidia-smi -L"),
                  "see which GPUs you may use, and check CUDA_VISIBLE_DEVICES");
    return;
  }
  text_append(&finding->message, "; CUDA_VISIBLE_DEVICES is \"%s\"", driver->visible);
  if (driver->gpu_count)
    advice_detail(advice,
                  "that setting lists the GPUs to use, each once; this machine has %s, numbered from 0",
                  text_count(driver->gpu_count, "GPU").text);
  advice_field(advice, "visible_devices", driver->visible);
  advice_remedy(advice, text_copy("unset CUDA_VISIBLE_DEVICES"),
                "drop the setting; but if a job scheduler made it, ask the scheduler for a GPU");
}

static void explain_unknown(struct finding *finding, const struct driver *driver) {
  if (explain_kernel_side(finding, driver)) return;
  finding->advice.inference = text_copy("the usual causes are a machine that was suspended, a driver updated "
                                        "without a restart, and a GPU that has dropped off the bus");
  advice_remedy(&finding->advice, text_copy("nvidia-smi"), "see whether the GPU answers at all");
  finding->advice.request =
      text_copy("cuInit fails on this machine. Please look for Xid errors in dmesg, and "
                "reload the nvidia_uvm module or restart the machine.");
}

static void explain_refused(struct finding *finding, const struct driver *driver) {
  if (explain_kernel_side(finding, driver)) return;
  finding->advice.inference =
      text_copy("a sandbox or container that forbids one of the driver's system calls, "
                "or a process forked after CUDA had started, is the usual cause");
  advice_remedy(&finding->advice, text_copy("gputally doctor"),
                "outside any sandbox, check that the driver starts; in Python, start workers with \"spawn\"");
}

static void explain_fabric(struct finding *finding, const struct driver *driver) {
  (void)driver;
  finding->advice.request = text_copy("CUDA says that the system is not ready (error 802). Please check that "
                                      "nvidia-fabricmanager runs, and is of the same version as the driver.");
}

static void explain_mps(struct finding *finding, const struct driver *driver) {
  (void)driver;
  advice_remedy(&finding->advice, text_copy("unset CUDA_MPS_PIPE_DIRECTORY"),
                "do without the Multi-Process Service, or start its daemon");
}

static void explain_other(struct finding *finding, const struct driver *driver) {
  if (!explain_kernel_side(finding, driver))
    advice_remedy(&finding->advice, text_copy("nvidia-smi"), "see whether the GPU answers at all");
}

// How to explain each status that cuInit can fail with. The last row is for all others.
static const struct start_failure {
  unsigned status;
  enum kind kind;
  bool has_own_message; // `explain` writes it; otherwise it only adds to the usual one
  void (*explain)(struct finding *finding, const struct driver *driver);
} start_failures[] = {
    {34, KIND_SETUP, true, explain_stub},                // CUDA_ERROR_STUB_LIBRARY
    {100, KIND_SETUP, false, explain_visibility},        // CUDA_ERROR_NO_DEVICE
    {101, KIND_SETUP, false, explain_visibility},        // CUDA_ERROR_INVALID_DEVICE
    {304, KIND_SETUP, false, explain_refused},           // CUDA_ERROR_OPERATING_SYSTEM
    {802, KIND_SETUP, false, explain_fabric},            // CUDA_ERROR_SYSTEM_NOT_READY
    {803, KIND_DRIVER_MISMATCH, true, explain_mismatch}, // CUDA_ERROR_SYSTEM_DRIVER_MISMATCH
    {804, KIND_DRIVER_MISMATCH, true, explain_mismatch}, // CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE
    {805, KIND_SETUP, false, explain_mps},               // CUDA_ERROR_MPS_CONNECTION_FAILED
    {999, KIND_SETUP, false, explain_unknown},           // CUDA_ERROR_UNKNOWN
    {0, KIND_SETUP, false, explain_other},
};

struct finding *cause_failed_start(struct findings *findings, const struct circumstances *at,
                                   uint16_t status) {
  const struct start_failure *failure = start_failures;
  while (failure->status && failure->status != status) failure++;
  const struct driver unknown_driver = {0};
  const struct driver *driver = at->driver ? at->driver : &unknown_driver;
  struct finding *finding = findings_add_cause(findings, failure->kind, at->severity,
                                               text_format("start %u %s", status, text_or(driver->path, "")));
  if (finding->message) return finding;
  struct status meaning = status_of("CUDA", status);
  char *name = meaning.name ? text_copy(meaning.name) : text_format("error %u", status);
  if (!failure->has_own_message)
    finding->message = text_format("the CUDA driver did not start: %s", text_or(meaning.meaning, name));
  if (is_cufile(at->asker)) detail_cufile(&finding->advice, at);
  if (is_cufile(at->asker) && at->outcome == OUTCOME_NOT_LOGGED)
    advice_detail(&finding->advice, "cuFile only ran into this: without the driver, nothing can use the GPU");
  failure->explain(finding, driver);
  advice_detail(&finding->advice, "the driver's word for it is %s", name);
  advice_field(&finding->advice, "status", name);
  detail_outcome(&finding->advice, at);
  free(name);
  return finding;
}

struct finding *cause_no_driver(struct findings *findings, const struct circumstances *at) {
  struct finding *finding = findings_add_cause(findings, KIND_SETUP, at->severity, text_copy("no driver"));
  if (finding->message) return finding;
  struct advice *advice = &finding->advice;
  const struct driver *driver = at->driver;
  bool has_no_gpu = driver && !driver->module_version && !driver->gpu_count && !(driver->flags & DRIVER_WSL);
  if (is_cufile(at->asker)) finding->message = text_copy("cuFile could not start: ");
  text_append(&finding->message, "NVIDIA's driver library, libcuda.so.1, was not found");
  if (has_no_gpu) text_append(&finding->message, "; this machine has no NVIDIA GPU");
  if (is_cufile(at->asker)) detail_cufile(advice, at);
  advice_detail(advice, "that library comes with the driver, not with the CUDA toolkit, conda or pip");
  detail_outcome(advice, at);
  if (!driver)
    advice->inference =
        text_copy("it ran where there is no GPU, such as a cluster's login node, or in a container "
                  "that was given none");
  if (driver) remedy_right_driver(advice, driver);
  if (driver && driver->change) return finding;
  if (!driver || has_no_gpu)
    advice_remedy(advice, NULL, "run it on a machine with a GPU; on a cluster, ask the scheduler for one");
  if (!driver || (driver->flags & DRIVER_CONTAINER)) advice_remedy(advice, NULL, CONTAINER_REMEDY);
  if (is_cufile(at->asker)) remedy_without_cufile(advice, at);
  if (!has_no_gpu)
    advice->request =
        text_copy("libcuda.so.1 cannot be found on this machine. If it has a GPU, please install "
                  "NVIDIA's driver, with its libraries.");
  return finding;
}

struct finding *cause_two_drivers(struct findings *findings, const struct circumstances *at,
                                  const struct driver *other) {
  struct finding *finding = findings_add_cause(findings, KIND_DRIVER_MISMATCH, at->severity,
                                               text_format("two %s %s", at->driver->path, other->path));
  if (finding->message) return finding;
  finding->message =
      text_format("two copies of the driver library are loaded: %s and %s", at->driver->path, other->path);
  advice_detail(&finding->advice,
                "each has its own contexts, so memory and handles of one mean nothing to the other");
  const struct driver *both[] = {at->driver, other};
  for (size_t i = 0; i < COUNT_OF(both); i++)
    if (both[i]->reason)
      advice_detail(&finding->advice, "%s%s was loaded because %s", both[i]->path,
                    both[i]->flags & DRIVER_STUB ? ", a stub," : "", both[i]->reason);
  advice_field(&finding->advice, "driver", at->driver->path);
  advice_field(&finding->advice, "other_driver", other->path);
  advice_remedy(&finding->advice, NULL,
                "open the driver by the name libcuda.so.1 alone, never by a path or as libcuda.so, and ship "
                "no copy of it");
  return finding;
}

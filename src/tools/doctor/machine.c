// The driver: its kernel module, the libcuda that the loader picks, and whether the two start.
#include "analyse/causes/phrases.h"
#include "analyse/system/copies.h"
#include "base/text.h"
#include "runtimes/statuses.h"
#include "tools/doctor/doctor.h"

#include <stdlib.h>
#include <string.h>

#define MACHINE "this machine"

// Lists the copies of libcuda that the loader does not pick, since a changed search path could make it pick
// one.
static void observe_copies(struct findings *findings, const struct driver *driver) {
  struct words copies = {0};
  struct words others = {0};
  copies_find("libcuda.so.1", search_here(), NULL, &copies);
  LIST_EACH (copy, copies) {
    if (driver->path && same_file(*copy, driver->path)) continue;
    char *version = driver_file_is_stub(*copy) ? text_copy("a stub") : driver_file_version(*copy);
    words_add(&others, text_format("%s (%s)", *copy, version ? version : "version unknown"));
    free(version);
  }
  if (others.count) findings_observe(findings, MACHINE, "copies not in use", words_listed(&others, 6));
  words_free(&others);
  words_free(&copies);
}

// Lists the GPUs that CUDA can use, or else those that the kernel knows of.
static char *describe_gpus(const struct driver *driver, const struct probe *probe) {
  char *text = NULL;
  for (size_t i = 0; i < probe->gpus.count; i++) {
    if (i) text_append(&text, ", ");
    text_append(&text, "%zu: %s (sm_%u)", i, probe->gpus.items[i].name, probe->gpus.items[i].architecture);
  }
  if (text) return text;
  if (!driver->gpu_count) return text_copy("none");
  text = text_format("%s, which CUDA cannot use", text_count(driver->gpu_count, "NVIDIA GPU").text);
  if (driver->gpus) text_append(&text, ": %s", driver->gpus);
  return text;
}

static const char *describe_module(const struct driver *driver) {
  if (driver->module_version) return driver->module_version;
  if (driver->flags & DRIVER_WSL) return "Windows has it, as this is WSL";
  return "not loaded";
}

// Adds the facts about the machine that the report shows whether or not anything is wrong.
static void observe(struct findings *findings, const struct driver *driver, const struct probe *probe) {
  findings_observe(findings, MACHINE, "GPUs", describe_gpus(driver, probe));
  findings_observe(findings, MACHINE, "kernel module", text_copy(describe_module(driver)));
  findings_observe(findings, MACHINE, "driver library", text_copy(driver->path ? driver->path : "not found"));
  if (driver->path) findings_observe(findings, MACHINE, "chosen because", text_copy(driver->reason));
  if (driver->release) findings_observe(findings, MACHINE, "driver", phrase_driver(driver));
  observe_copies(findings, driver);
  if (driver->visible)
    findings_observe(findings, MACHINE, "CUDA_VISIBLE_DEVICES", text_format("\"%s\"", driver->visible));
}

static void describe_broken_driver(struct advice *advice, const struct driver *driver) {
  detail_driver(advice, driver);
  if (driver->reason) advice_detail(advice, "the loader chose it because %s", driver->reason);
  if (driver->change)
    advice_remedy(advice, text_copy(driver->change), "let the loader find the machine's own driver");
}

// Reports that the probe did not come to its end. `mishap` says how and where.
static void add_hang_or_crash(struct doctor *doctor, const struct driver *driver, const char *mishap) {
  struct finding *finding =
      findings_add_cause(doctor->findings, KIND_SETUP, SEVERITY_ERROR, text_copy("mishap"));
  finding->message = text_format("a program that only starts the CUDA driver %s", mishap);
  describe_broken_driver(&finding->advice, driver);
  if (text_starts_with(mishap, "hung"))
    advice_remedy(&finding->advice, text_format("gputally doctor --timeout %u", doctor->seconds * 4),
                  "a machine with many GPUs may only be slow to start them; wait longer");
  finding->advice.request =
      text_format("On this machine, a program that only calls cuInit %s. Please look for Xid "
                  "errors in dmesg; the GPU or the machine may need a restart.",
                  mishap);
}

// Reports that libcuda is there, but cannot be loaded or has no cuInit.
static void add_unusable_library(struct doctor *doctor, const struct driver *driver, const char *refusal) {
  struct finding *finding =
      findings_add_cause(doctor->findings, KIND_SETUP, SEVERITY_ERROR, text_copy("refusal"));
  finding->message = text_format("the driver library cannot be used: %s", refusal);
  describe_broken_driver(&finding->advice, driver);
  if (!driver->change)
    finding->advice.request =
        text_format("Please reinstall NVIDIA's driver. Its libcuda.so.1 is broken: %s.", refusal);
}

static void note_compat(struct doctor *doctor, const struct driver *driver) {
  struct finding *finding =
      findings_add_cause(doctor->findings, KIND_SETUP, SEVERITY_NOTE, text_copy("compat"));
  finding->message = text_format("a forward-compatibility driver is in use, and works: %s", driver->path);
  advice_detail(&finding->advice, "the loader chose it because %s", driver->reason);
  advice_detail(&finding->advice, "it will stop working if the machine's own driver becomes newer than it");
}

// Whether nothing shows an NVIDIA GPU here. Under WSL there is no kernel module to show one.
static bool has_no_gpu(const struct driver *driver, const struct probe *probe) {
  return !driver->module_version && !driver->gpu_count && !(driver->flags & DRIVER_WSL) && !probe->gpus.count;
}

bool doctor_judge_driver(struct doctor *doctor) {
  const struct driver *driver = doctor_driver(doctor);
  const struct probe *probe = &doctor->probe;
  struct circumstances at = {.severity = SEVERITY_ERROR, .driver = driver};
  uint16_t no_device = status_named("CUDA_ERROR_NO_DEVICE");
  bool is_absent = !driver->path && probe->refusal && strstr(probe->refusal, "No such file");
  bool finds_none = probe->answered && (probe->status == no_device || (!probe->status && !probe->gpus.count));
  // A driver that is absent or finds nothing is no fault on a machine without a GPU, such as a login node.
  if (doctor->has_judged_driver || (has_no_gpu(driver, probe) && (is_absent || finds_none)))
    return probe->gpus.count;
  doctor->has_judged_driver = true;
  if (probe->mishap)
    add_hang_or_crash(doctor, driver, probe->mishap);
  else if (is_absent)
    cause_no_driver(doctor->findings, &at);
  else if (probe->refusal)
    add_unusable_library(doctor, driver, probe->refusal);
  else if (finds_none)
    cause_failed_start(doctor->findings, &at, no_device);
  else if (probe->status)
    cause_failed_start(doctor->findings, &at, (uint16_t)probe->status);
  else if (driver->flags & DRIVER_COMPAT)
    note_compat(doctor, driver);
  return probe->gpus.count;
}

void doctor_examine_machine(struct doctor *doctor) {
  const struct driver *driver = doctor_driver(doctor);
  observe(doctor->findings, driver, &doctor->probe);
  words_add(&doctor->examined, text_copy(MACHINE));
  doctor_judge_driver(doctor);
  doctor->has_examined_machine = true;
  if (!has_no_gpu(driver, &doctor->probe)) return;
  findings_add_unchecked(
      doctor->findings, text_copy("the driver and the GPUs"),
      text_format("this machine has no NVIDIA GPU%s",
                  driver->flags & DRIVER_CONTAINER ? ", or this container was given none" : ""));
  doctor->is_undecided = true;
}

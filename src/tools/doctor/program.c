// A program or library, without running it.
#include "analyse/causes/phrases.h"
#include "analyse/system/gpu_code.h"
#include "analyse/system/releases.h"
#include "base/text.h"
#include "processor.h"
#include "runtimes/cuda/statuses.h"
#include "tools/doctor/linking.h"
#include "tools/doctor/needs.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#define CUDA_LIBRARIES                                                                                       \
  "lib@(cuda|cublas|cufft|cufile|curand|cusparse|cusolver|cudnn|cupti|cutensor|nccl|npp|nv)*"

enum { OLDEST_WORTH_NAMING = 9000 };

static void observe_libraries(struct findings *findings, const struct linkage *linkage, const char *path) {
  LIST_EACH (choice, linkage->choices.all) {
    if (!choice->path || fnmatch(CUDA_LIBRARIES, text_file_name(choice->name), FNM_EXTMATCH)) continue;
    char *real = realpath(choice->path, NULL), *setting = choice_setting(choice);
    findings_observe(findings, path, "loads", text_format("%s (%s)", real ? real : choice->path, setting));
    free(setting);
    free(real);
  }
}

static void observe_need(struct findings *findings, const struct need *need, const struct gpu_code *code,
                         const char *path) {
  unsigned ptx = gpu_code_ptx_release(code);
  char *text = need->release >= OLDEST_WORTH_NAMING
                   ? text_format("%s (CUDA %s): %s", release_driver_phrase(need->release).text,
                                 release_name(need->release).text, need->reason)
                   : text_copy("no limit can be seen; it may still look up newer functions as it runs");
  findings_observe(findings, path, "oldest driver", text);
  if (ptx > need->release)
    findings_observe(findings, path, "to compile its PTX",
                     text_format("%s (CUDA %s); only a GPU that it has no machine code for needs that",
                                 release_driver_phrase(ptx).text, release_name(ptx).text));
}

static void check_gpus(struct doctor *doctor, const struct binary *binary, const struct driver *driver,
                       bool is_root) {
  struct gpu_code code;
  gpu_code_read(binary, &code);
  size_t unfit = 0;
  unsigned release;
  LIST_EACH (gpu, doctor->probe.gpus)
    unfit += !gpu_code_runs_on(&code, gpu->architecture, &release) ||
             (driver->release && release > driver->release);
  LIST_EACH (gpu, doctor->probe.gpus) {
    bool runs = gpu_code_runs_on(&code, gpu->architecture, &release);
    if (!code.kinds.count || code.is_damaged || (runs && (!driver->release || release <= driver->release)))
      continue;
    struct library asker;
    library_describe(&asker, binary->path, binary);
    char *name = text_format("%s (sm_%u)", gpu->name, gpu->architecture);
    struct circumstances at = {.severity = is_root && unfit == doctor->probe.gpus.count ? SEVERITY_ERROR
                                                                                        : SEVERITY_WARNING,
                               .driver = driver,
                               .asker = &asker,
                               .gpu = name,
                               .architecture = gpu->architecture};
    struct finding *finding = (runs ? cause_new_ptx : cause_no_kernel_image)(doctor->findings, &at);
    if (!finding->advice.file) finding->advice.file = text_copy(binary->path);
    free(name);
    library_free(&asker);
  }
  free(code.kinds.items);
}

// A search path of its own may give it another driver than other programs get. False if it does not.
static bool find_own_driver(struct doctor *doctor, const struct binary *root, struct driver *own) {
  const struct driver *usual = doctor_driver(doctor);
  struct choices choices;
  loader_resolve(root, search_here(), "libcuda.so.1", &choices, &(struct error){0});
  const struct choice *choice = choices_find(&choices, "libcuda.so*");
  bool differs = choice && !(usual->path && same_file(choice->path, usual->path));
  if (differs) driver_describe(own, choice, search_here(), usual->visible);
  if (differs && doctor->pretended) {
    own->release = doctor->pretended;
    own->flags |= DRIVER_PRETENDED;
  }
  choices_free(&choices);
  return differs;
}

// Its own driver is not started, as that would run code that came with the program. False if it cannot work.
static bool judge_own_driver(struct doctor *doctor, const struct driver *own) {
  struct circumstances at = {.severity = SEVERITY_ERROR, .driver = own};
  bool is_older = own->version && own->module_version && strverscmp(own->version, own->module_version) < 0;
  if (!(own->flags & DRIVER_STUB) && !is_older) return true;
  cause_failed_start(
      doctor->findings, &at,
      status_named(is_older ? "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH" : "CUDA_ERROR_STUB_LIBRARY"));
  return false;
}

static void check_against_driver(struct doctor *doctor, const struct linkage *linkage) {
  const struct binary *root = linkage->files.items->binary;
  struct driver own = {0};
  bool has_own = find_own_driver(doctor, root, &own);
  const struct driver *driver = has_own ? &own : doctor_driver(doctor);
  bool works = has_own ? judge_own_driver(doctor, &own) : doctor_judge_driver(doctor);
  if (driver->path)
    findings_observe(doctor->findings, root->path, "gets the driver", text_copy(driver->path));
  if (works || doctor->pretended) {
    struct circumstances at = {
        .severity = SEVERITY_ERROR, .driver = driver, .environment = doctor_environment(doctor)};
    size_t errors = findings_count(doctor->findings, SEVERITY_ERROR);
    LIST_EACH (file, linkage->files) needs_check(doctor->findings, file->binary, &at);
    bool fits = errors == findings_count(doctor->findings, SEVERITY_ERROR);
    // A library's kernels may be for one GPU on purpose, so those give warnings. NVIDIA's keep most of theirs
    // out of sight.
    LIST_EACH (file, linkage->files)
      if (fits &&
          (!file->choice || fnmatch(CUDA_LIBRARIES, text_file_name(file->choice->name), FNM_EXTMATCH)))
        check_gpus(doctor, file->binary, driver, !file->choice);
  }
  if (!doctor->probe.gpus.count)
    findings_add_unchecked(
        doctor->findings,
        text_format("whether %s fits a GPU%s", root->path, doctor->pretended ? "" : " and its driver"),
        text_format("no GPU can be used here%s",
                    doctor->pretended ? "" : "; --driver VERSION compares it with a driver"));
  driver_free(&own);
}

static bool uses_cuda(const struct linkage *linkage, const struct need *need, const struct gpu_code *code) {
  LIST_EACH (file, linkage->files)
    if (file->binary->imports.count) return true;
  LIST_EACH (choice, linkage->choices.all)
    if (!fnmatch(CUDA_LIBRARIES, text_file_name(choice->name), FNM_EXTMATCH)) return true;
  return need->release || code->kinds.count || linkage->files.items->binary->exports.count;
}

bool doctor_examine_program(struct doctor *doctor, const char *path, struct error *error) {
  struct binary *root = binary_open(path, error);
  if (!root) return false;
  if (!root->is_native || !root->is_linked) {
    error_set(error, "%s %s", path,
              root->is_native ? "is an object file or a core dump, not a program or a shared library"
                              : "is not for Linux on " PROCESSOR_NAME);
    binary_close(root);
    return false;
  }
  struct linkage linkage;
  struct gpu_code code;
  struct need need = {0};
  linkage_open(&linkage, doctor, root);
  gpu_code_read(root, &code);
  LIST_EACH (file, linkage.files) needs_add(&need, file->binary);
  observe_libraries(doctor->findings, &linkage, path);
  linkage_check(&linkage, doctor);
  if (uses_cuda(&linkage, &need, &code)) {
    char *list = gpu_code_listed(&code);
    findings_observe(doctor->findings, path, "GPU code",
                     list ? list : text_copy("none of its own in CUDA's form"));
    if (code.is_damaged)
      findings_add_unchecked(doctor->findings, text_format("some GPU code of %s", path),
                             text_copy("it is damaged, or of an unknown form"));
    observe_need(doctor->findings, &need, &code, path);
    check_against_driver(doctor, &linkage);
  } else {
    findings_add_unchecked(
        doctor->findings, text_copy(path),
        text_copy(
            "it shows no use of CUDA; if it loads that as it runs, as Python does, run it under gputally"));
    doctor->is_undecided = true;
  }
  words_add(&doctor->examined, text_copy(path));
  free(need.reason);
  free(code.kinds.items);
  linkage_close(&linkage);
  return true;
}

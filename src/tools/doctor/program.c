// A program or library, without running it.
#include "analyse/causes/phrases.h"
#include "analyse/system/gpu_code.h"
#include "analyse/system/releases.h"
#include "base/text.h"
#include "processor.h"
#include "runtimes/statuses.h"
#include "tools/doctor/linking.h"
#include "tools/doctor/needs.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#define CUDA_LIBRARIES                                                                                       \
  "lib@(cuda|cublas|cufft|cufile|curand|cusparse|cusolver|cudnn|cupti|cutensor|nccl|npp|nv)*"

enum { OLDEST_WORTH_NAMING = 9000 }; // CUDA 9.0; every driver in use is newer

static bool is_cuda_library(const struct choice *choice) {
  return !fnmatch(CUDA_LIBRARIES, text_file_name(choice->name), FNM_EXTMATCH);
}

// Lists the CUDA libraries that the program gets, each with the setting that led the loader to it.
static void observe_libraries(struct findings *findings, const struct linkage *linkage, const char *path) {
  LIST_EACH (choice, linkage->choices.all) {
    if (!choice->path || !is_cuda_library(choice)) continue;
    char *real = realpath(choice->path, NULL);
    char *setting = choice_setting(choice);
    findings_observe(findings, path, "loads", text_format("%s (%s)", real ? real : choice->path, setting));
    free(setting);
    free(real);
  }
}

// States the oldest driver that can run the program, and the one that can compile its PTX if that is newer.
static void observe_need(struct findings *findings, const struct need *need, const struct gpu_code *code,
                         const char *path) {
  unsigned ptx = gpu_code_ptx_release(code);
  char *text;
  if (need->release >= OLDEST_WORTH_NAMING)
    text = text_format("%s (CUDA %s): %s", release_driver_phrase(need->release).text,
                       release_name(need->release).text, need->reason);
  else
    text = text_copy("no limit can be seen; it may still look up newer functions as it runs");
  findings_observe(findings, path, "oldest driver", text);
  if (ptx > need->release)
    findings_observe(findings, path, "to compile its PTX",
                     text_format("%s (CUDA %s); only a GPU that it has no machine code for needs that",
                                 release_driver_phrase(ptx).text, release_name(ptx).text));
}

enum fit { FITS, HAS_NO_CODE, HAS_TOO_NEW_PTX };

static enum fit fit_of(const struct gpu_code *code, unsigned architecture, const struct driver *driver) {
  unsigned release;
  if (!gpu_code_runs_on(code, architecture, &release)) return HAS_NO_CODE;
  if (driver->release && release > driver->release) return HAS_TOO_NEW_PTX;
  return FITS;
}

// Reports each GPU of the machine that cannot run the file's kernels. That is an error only for the root, and
// only if no GPU can.
static void check_gpus(struct doctor *doctor, const struct binary *binary, const struct driver *driver,
                       bool is_root) {
  struct gpu_code code;
  gpu_code_read(binary, &code);
  bool fits_any = false;
  LIST_EACH (gpu, doctor->probe.gpus)
    if (fit_of(&code, gpu->architecture, driver) == FITS) fits_any = true;
  enum severity severity = is_root && !fits_any ? SEVERITY_ERROR : SEVERITY_WARNING;

  bool can_be_judged = code.kinds.count && !code.is_damaged;
  LIST_EACH (gpu, doctor->probe.gpus) {
    enum fit fit = fit_of(&code, gpu->architecture, driver);
    if (!can_be_judged || fit == FITS) continue;
    struct library asker;
    library_describe(&asker, binary->path, binary);
    char *name = text_format("%s (sm_%u)", gpu->name, gpu->architecture);
    struct circumstances at = {.severity = severity,
                               .driver = driver,
                               .asker = &asker,
                               .gpu = name,
                               .architecture = gpu->architecture};
    struct finding *finding;
    if (fit == HAS_TOO_NEW_PTX)
      finding = cause_new_ptx(doctor->findings, &at);
    else
      finding = cause_no_kernel_image(doctor->findings, &at);
    if (!finding->advice.file) finding->advice.file = text_copy(binary->path);
    free(name);
    library_free(&asker);
  }
  free(code.kinds.items);
}

// A program's own search path may give it another driver than other programs get. If so, this fills in `own`
// and returns true.
static bool find_own_driver(struct doctor *doctor, const struct binary *root, struct driver *own) {
  const struct driver *usual = doctor_driver(doctor);
  struct choices choices;
  loader_resolve(root, search_here(), "libcuda.so.1", &choices, &(struct error){0});
  const struct choice *choice = choices_find(&choices, "libcuda.so*");
  bool differs = choice && !(usual->path && same_file(choice->path, usual->path));
  if (differs) {
    driver_describe(own, choice, search_here(), usual->visible);
    doctor_apply_pretended(doctor, own);
  }
  choices_free(&choices);
  return differs;
}

// Adds a finding and returns false if the program's own driver cannot work. It is judged by its file alone,
// because starting it would run code that came with the program.
static bool judge_own_driver(struct doctor *doctor, const struct driver *own) {
  struct circumstances at = {.severity = SEVERITY_ERROR, .driver = own};
  bool is_older = own->version && own->module_version && strverscmp(own->version, own->module_version) < 0;
  if (!(own->flags & DRIVER_STUB) && !is_older) return true;
  const char *status = is_older ? "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH" : "CUDA_ERROR_STUB_LIBRARY";
  cause_failed_start(doctor->findings, &at, status_named(status));
  return false;
}

// Checks what each file needs of the driver and then, unless that has failed, its kernels against the GPUs.
static void check_files(struct doctor *doctor, const struct linkage *linkage, const struct driver *driver) {
  struct circumstances at = {
      .severity = SEVERITY_ERROR, .driver = driver, .environment = doctor_environment(doctor)};
  size_t errors = findings_count(doctor->findings, SEVERITY_ERROR);
  LIST_EACH (file, linkage->files) needs_check(doctor->findings, file->binary, &at);
  if (findings_count(doctor->findings, SEVERITY_ERROR) != errors) return;
  LIST_EACH (file, linkage->files) {
    bool is_root = !file->choice;
    // NVIDIA's libraries keep most of their kernels where they cannot be listed.
    if (is_root || !is_cuda_library(file->choice)) check_gpus(doctor, file->binary, driver, is_root);
  }
}

static void note_lack_of_gpu(struct doctor *doctor, const char *path) {
  char *what = text_format("whether %s fits a GPU", path);
  char *why = text_copy("no GPU can be used here");
  if (!doctor->pretended) {
    text_append(&what, " and its driver");
    text_append(&why, "; --driver VERSION compares it with a driver");
  }
  findings_add_unchecked(doctor->findings, what, why);
}

static void check_against_driver(struct doctor *doctor, const struct linkage *linkage) {
  const struct binary *root = linkage_root(linkage);
  struct driver own = {0};
  const struct driver *driver = doctor_driver(doctor);
  bool works;
  if (find_own_driver(doctor, root, &own)) {
    driver = &own;
    works = judge_own_driver(doctor, &own);
  } else {
    works = doctor_judge_driver(doctor);
  }
  if (driver->path)
    findings_observe(doctor->findings, root->path, "gets the driver", text_copy(driver->path));
  if (works || doctor->pretended) check_files(doctor, linkage, driver);
  if (!doctor->probe.gpus.count) note_lack_of_gpu(doctor, root->path);
  driver_free(&own);
}

// Whether anything shows that the program uses CUDA. A binary lists only those of its imports and exports
// that are CUDA's.
static bool uses_cuda(const struct linkage *linkage, const struct need *need, const struct gpu_code *code) {
  LIST_EACH (file, linkage->files)
    if (file->binary->imports.count) return true;
  LIST_EACH (choice, linkage->choices.all)
    if (is_cuda_library(choice)) return true;
  return need->release || code->kinds.count || linkage_root(linkage)->exports.count;
}

bool doctor_examine_program(struct doctor *doctor, const char *path, struct error *error) {
  struct binary *root = binary_open(path, error);
  if (!root) return false;
  if (!root->is_native || !root->is_linked) {
    if (!root->is_native)
      error_set(error, "%s is not for Linux on " PROCESSOR_NAME, path);
    else
      error_set(error, "%s is an object file or a core dump, not a program or a shared library", path);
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

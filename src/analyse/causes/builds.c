// A program that was built for a newer driver, or for another GPU.
#include "analyse/causes/phrases.h"
#include "analyse/system/releases.h"
#include "base/text.h"

#include <stdlib.h>

// Returns the finding for this trouble of this asker, which is known by its path, or else by its package.
static struct finding *cause_of(struct findings *findings, enum kind kind, const struct circumstances *at,
                                const char *what) {
  const char *asker = "";
  if (at->asker) asker = text_or(at->asker->path, at->asker->package);
  return findings_add_cause(findings, kind, at->severity, text_format("%s %s", what, asker));
}

struct finding *cause_new_runtime(struct findings *findings, const struct circumstances *at,
                                  unsigned release) {
  struct finding *finding = cause_of(findings, KIND_DRIVER_MISMATCH, at, "runtime");
  if (finding->message) return finding;
  struct advice *advice = &finding->advice;
  char *asker = phrase_library(at->asker);
  char *driver = phrase_driver(at->driver);
  char *why = text_format("%s was built with CUDA %u", asker, release / 1000);
  finding->message =
      text_format("%s, which needs %s, but gets %s", why, release_driver_phrase(release).text, driver);
  advice_detail(advice,
                "CUDA's runtime reports this as \"CUDA driver version is insufficient\", and frameworks as "
                "finding no GPU");
  detail_asker(advice, at);
  detail_driver(advice, at->driver);
  detail_outcome(advice, at);
  if (has_own_driver_for(at->driver, release))
    advice_remedy(advice, text_copy(at->driver->change),
                  "use the machine's own driver, %s, which is new enough", at->driver->module_version);
  // The user installed the package that calls the runtime, and the runtime only came along with it.
  const struct library *to_replace = at->caller && at->caller->package ? at->caller : at->asker;
  remedy_older_build(advice, to_replace, at->driver->release);
  remedy_newer_driver(advice, at->driver, release, why);
  free(why);
  free(driver);
  free(asker);
  return finding;
}

static void detail_kernels(struct advice *advice, const struct circumstances *at) {
  if (at->asker && at->asker->gpu_code) advice_detail(advice, "it has code for %s", at->asker->gpu_code);
  if (at->asker) advice_field(advice, "gpu_code", at->asker->gpu_code);
  advice_field(advice, "gpu", at->gpu);
  detail_asker(advice, at);
}

static void remedy_rebuild(struct advice *advice, const struct circumstances *at) {
  char *target = at->architecture ? text_format("sm_%u", at->architecture) : text_copy("native");
  if (at->asker && at->asker->package)
    advice_remedy(advice, NULL, "install a build of %s that has code for this GPU", at->asker->package);
  else
    advice_remedy(advice, text_format("nvcc -arch=%s ...", target), "compile machine code for this GPU");
  free(target);
}

struct finding *cause_new_ptx(struct findings *findings, const struct circumstances *at) {
  struct finding *finding = cause_of(findings, KIND_DRIVER_MISMATCH, at, "ptx");
  if (finding->message) return finding;
  struct advice *advice = &finding->advice;
  unsigned release = at->asker ? at->asker->ptx_release : 0;
  bool knows_needed_release = release && at->driver && release > at->driver->release;
  char *asker = phrase_library(at->asker);
  finding->message = text_format("%s has kernels as PTX that is newer than the driver can compile", asker);
  if (knows_needed_release)
    text_append(&finding->message, ": it is from CUDA %s, and needs %s", release_name(release).text,
                release_driver_phrase(release).text);
  advice_detail(advice,
                "PTX is the portable form of a kernel, which the driver compiles when there is no machine "
                "code for %s",
                text_or(at->gpu, "the GPU"));
  detail_kernels(advice, at);
  detail_driver(advice, at->driver);
  detail_outcome(advice, at);
  remedy_rebuild(advice, at);
  if (at->driver && at->driver->release) remedy_older_build(advice, at->asker, at->driver->release);
  if (knows_needed_release)
    remedy_newer_driver(advice, at->driver, release, "The present one cannot compile my program's PTX");
  else
    advice->request = text_copy("Please install a newer NVIDIA driver. The present one cannot compile my "
                                "program's PTX (CUDA_ERROR_UNSUPPORTED_PTX_VERSION).");
  free(asker);
  return finding;
}

struct finding *cause_no_kernel_image(struct findings *findings, const struct circumstances *at) {
  struct finding *finding = cause_of(findings, KIND_SETUP, at, "image");
  if (finding->message) return finding;
  char *asker = phrase_library(at->asker);
  finding->message = text_format("%s has no kernel image for %s", asker, text_or(at->gpu, "this GPU"));
  advice_detail(&finding->advice,
                "machine code runs on one generation of GPUs, and PTX on its own and later ones");
  detail_kernels(&finding->advice, at);
  detail_outcome(&finding->advice, at);
  remedy_rebuild(&finding->advice, at);
  free(asker);
  return finding;
}

// The CUDA packages of the active conda or pip environment, against the driver and each other.
#include "analyse/causes/phrases.h"
#include "analyse/system/releases.h"
#include "base/text.h"
#include "tools/doctor/linking.h"
#include "tools/doctor/needs.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#define ENVIRONMENT "Python environment"

// The packages that bring a CUDA runtime, the ones that users ask for by name first.
static const struct {
  const char *glob;
  const char *prefix; // the release follows this, in "NAME VERSION"
} runtimes[] = {
    {"torch *+cu*", "+cu"},
    {"cupy-cuda*x *", "-cuda"},
    {"jax-cuda*-plugin *", "-cuda"},
    {"@(cudf|cuml|cugraph|cucim|kvikio|rmm)-cu[0-9][0-9] *", "-cu"},
    {"@(cuda-version|cudatoolkit|pytorch-cuda|cuda-cudart|nvidia-cuda-runtime?(-cu[0-9][0-9])) [1-9]*", " "},
};

// The CUDA release that a package is for, in the form 12040; or 0 if it does not match that row of
// `runtimes`.
static unsigned release_by_row(const struct package *package, size_t row) {
  const char *prefix = runtimes[row].prefix;
  char *text = text_format("%s %s", package->name, package->version);
  const char *at = NULL;
  if (!fnmatch(runtimes[row].glob, text, FNM_EXTMATCH)) at = strstr(text, prefix);
  unsigned release = 0;
  if (at && *at == ' ') {
    release = release_read(package->version, NULL); // the package's own version is the release
  } else if (at) {
    // "cu124" means 12.4, and "cu12" means 12.
    unsigned number = (unsigned)strtoul(at + strlen(prefix), NULL, 10);
    if (number >= 100)
      release = number / 10 * 1000 + number % 10 * 10;
    else
      release = number * 1000;
  }
  free(text);
  return release;
}

// A package that brings a CUDA runtime, and that runtime's release.
struct use {
  const struct package *package;
  unsigned release;
};

// Reports a package that is for a newer major release than the driver supports.
static void add_too_new(struct doctor *doctor, const struct use *use, enum severity severity) {
  // PyTorch and TensorFlow need not say in their names which CUDA they are for, but they bring NVIDIA's
  // wheels. They are what the user installed, so they are named instead of those.
  const struct package *user = environment_find(&doctor->environment, "@(torch|tensorflow)");
  const struct package *package = use->package;
  if (user && text_starts_with(package->name, "nvidia-")) package = user;
  struct library asker = {
      .package = package->name, .package_version = package->version, .manager = (char *)package->manager};
  struct circumstances at = {.severity = severity, .driver = &doctor->driver, .asker = &asker};
  struct finding *finding = cause_new_runtime(doctor->findings, &at, use->release / 1000 * 1000);
  if (!finding->advice.file) finding->advice.file = text_copy(doctor->environment.prefix);
}

// Within one major release a newer runtime mostly works with an older driver, so this is only a note.
static void note_newer_minor(struct doctor *doctor, const struct use *use) {
  struct finding *finding =
      findings_add_cause(doctor->findings, KIND_DRIVER_MISMATCH, SEVERITY_NOTE, text_copy("minor"));
  if (finding->message) return;
  char *driver = phrase_driver(&doctor->driver);
  finding->message = text_format("%s %s is for CUDA %s, which is a little newer than %s", use->package->name,
                                 use->package->version, release_name(use->release).text, driver);
  advice_detail(&finding->advice,
                "that works, except for kernels that come as PTX and for the newest functions");
  free(driver);
}

// Compares the environment's runtimes with the driver's release, `available`, which is 0 if that is not
// known. One that is too new is only a warning if another fits, as the program may use that one.
static void check_runtimes(struct doctor *doctor, const struct environment *environment, unsigned available) {
  LIST(struct use) uses = {0};
  struct words names = {0};
  bool one_fits = false;
  for (size_t row = 0; row < COUNT_OF(runtimes); row++)
    LIST_EACH (package, environment->packages) {
      unsigned release = release_by_row(package, row);
      if (!release) continue;
      *LIST_ADD(uses) = (struct use){package, release};
      words_add(&names, text_format("%s %s", package->name, package->version));
      one_fits |= release / 1000 <= available / 1000;
    }
  findings_observe(doctor->findings, ENVIRONMENT, "CUDA packages",
                   names.count ? words_listed(&names, 10) : text_copy("none"));
  uint64_t reported = 0; // a bit for each major release
  LIST_EACH (use, uses) {
    unsigned major = use->release / 1000;
    uint64_t bit = 1ull << (major % 64);
    if (!available || use->release <= available || (reported & bit)) continue;
    reported |= bit;
    if (major > available / 1000)
      add_too_new(doctor, use, one_fits ? SEVERITY_WARNING : SEVERITY_ERROR);
    else
      note_newer_minor(doctor, use);
  }
  if (uses.count && !available)
    findings_add_unchecked(doctor->findings,
                           text_copy("whether the environment's CUDA packages fit the driver"),
                           text_copy("no driver answers here; --driver VERSION compares them with one"));
  words_free(&names);
  free(uses.items);
}

// Few programs depend on cuFile, so one that cannot start is a warning until a run shows more.
static void check_cufile(struct doctor *doctor, const char *path) {
  struct binary *cufile = binary_open(path, &(struct error){0});
  if (cufile && doctor->driver.release)
    needs_check(doctor->findings, cufile,
                &(struct circumstances){.severity = SEVERITY_WARNING,
                                        .driver = &doctor->driver,
                                        .environment = &doctor->environment});
  binary_close(cufile);
}

// cuSPARSE needs the nvJitLink of its own release, and LD_LIBRARY_PATH often gives it an older one.
static void check_cusparse(struct doctor *doctor, const char *path) {
  struct binary *cusparse = binary_open(path, &(struct error){0});
  if (!cusparse) return;
  struct linkage linkage;
  linkage_open(&linkage, doctor, cusparse);
  linkage_check_versions(&linkage, doctor);
  linkage_close(&linkage);
}

// Calls `check` for each library of the environment whose name matches.
static void check_each(struct doctor *doctor, const char *pattern,
                       void (*check)(struct doctor *, const char *)) {
  struct words paths = {0};
  LIST_EACH (folder, doctor->environment.library_folders) words_glob(&paths, *folder, pattern);
  LIST_EACH (path, paths) check(doctor, *path);
  words_free(&paths);
}

void doctor_examine_environment(struct doctor *doctor) {
  const struct environment *environment = doctor_environment(doctor);
  const struct driver *driver = doctor_driver(doctor);
  if (!environment->prefix) return;
  findings_observe(doctor->findings, ENVIRONMENT, "folder",
                   text_format("%s, going by %s", environment->prefix, environment->source));
  if (!environment->was_read) {
    findings_add_unchecked(doctor->findings, text_copy("the Python environment"),
                           text_copy("no packages can be found there"));
    return;
  }
  check_runtimes(doctor, environment, driver->release);
  check_each(doctor, "libcufile.so.0", check_cufile);
  check_each(doctor, "libcusparse.so.[0-9][0-9]", check_cusparse);
  words_add(&doctor->examined, text_copy("the Python environment"));
}

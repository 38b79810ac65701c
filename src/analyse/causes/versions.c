// The two ways to make a library and a driver meet: an older build of the one, or a newer version of the
// other.
#include "analyse/causes/phrases.h"
#include "analyse/system/releases.h"
#include "base/text.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

// PyTorch's newest wheels for each generation of CUDA.
static const struct {
  unsigned major;
  const char *index;
} torch_builds[] = {{11, "cu118"}, {12, "cu126"}};

// Packages such as cupy-cuda12x and cudf-cu12 have the major release in their names. Returns the name for
// another one, or NULL if the package is not of that sort.
static char *name_for_major(const char *package, unsigned major) {
  int length = (int)strlen(package);
  if (!fnmatch("*-cuda[0-9][0-9]x", package, 0)) return text_format("%.*s%ux", length - 3, package, major);
  if (!fnmatch("*-cu[0-9][0-9]", package, 0)) return text_format("%.*s%u", length - 2, package, major);
  return NULL;
}

// Returns the command that installs the package's build for this release, or NULL if none is known.
static char *pip_command(const char *package, unsigned release) {
  unsigned major = release / 1000;
  for (size_t i = 0; i < COUNT_OF(torch_builds); i++)
    if (!strcmp(package, "torch") && torch_builds[i].major == major)
      return text_format(
          "pip install --force-reinstall torch --index-url https://download.pytorch.org/whl/%s",
          torch_builds[i].index);
  if (text_starts_with(package, "jax")) return text_format("pip install 'jax[cuda%u]'", major);
  char *wanted = name_for_major(package, major);
  char *command = NULL;
  if (wanted && strcmp(wanted, package) != 0) {
    char *old = text_quoted(package);
    char *new = text_quoted(wanted);
    command = text_format("pip uninstall %s && pip install %s", old, new);
    free(new);
    free(old);
  }
  free(wanted);
  return command;
}

void remedy_older_build(struct advice *advice, const struct library *library, unsigned release) {
  struct phrase name = release_name(release);
  if (library && library->manager && !strcmp(library->manager, "conda"))
    advice_remedy(advice, text_format("conda install -c conda-forge 'cuda-version<=%s'", name.text),
                  "have conda pick builds for CUDA %s", name.text);
  else if (library && library->package && text_starts_with(library->package, "nvidia-"))
    advice_remedy(advice, NULL,
                  "install builds for CUDA %s of the packages that need %s; `pip show` lists them", name.text,
                  library->package);
  else if (library && library->package)
    advice_remedy(advice, pip_command(library->package, release),
                  "install a build of %s that works with a driver for CUDA %s", library->package, name.text);
  else
    advice_remedy(advice, NULL, "use a build that was made with CUDA %s or earlier", name.text);
}

bool has_own_driver_for(const struct driver *driver, unsigned release) {
  return driver && driver->change && !(driver->flags & DRIVER_PRETENDED) &&
         release_of_driver(driver->module_version) >= release;
}

// Whether a forward-compatibility package may help. NVIDIA supports those on data-centre GPUs only.
static bool may_use_compat(const struct driver *driver) {
  return driver && driver->gpus && !(driver->flags & (DRIVER_WSL | DRIVER_COMPAT | DRIVER_PRETENDED)) &&
         fnmatch("*@(GeForce|RTX|Quadro|TITAN)*", driver->gpus, FNM_EXTMATCH);
}

void remedy_newer_driver(struct advice *advice, const struct driver *driver, unsigned release,
                         const char *why) {
  struct phrase name = release_name(release);
  if (may_use_compat(driver))
    advice_remedy(advice,
                  text_format("conda install -c conda-forge 'cuda-compat>=%s' && export "
                              "LD_LIBRARY_PATH=\"$CONDA_PREFIX/cuda-compat:$LD_LIBRARY_PATH\"",
                              name.text),
                  "with conda, try NVIDIA's forward-compatibility package, which lends a newer CUDA to some "
                  "older drivers");
  advice->request = text_format("Please install NVIDIA %s", release_driver_phrase(release).text);
  if (release_driver(release)) text_append(&advice->request, " (CUDA %s)", name.text);
  if (driver && driver->version && !(driver->flags & DRIVER_PRETENDED))
    text_append(&advice->request, " in place of %s", driver->version);
  text_append(&advice->request, ". %s.", why);
  advice_field(advice, "needs_cuda", name.text);
  if (!release_driver(release)) return;
  char *series = text_format("%u", release_driver(release));
  advice_field(advice, "needs_driver", series);
  free(series);
}

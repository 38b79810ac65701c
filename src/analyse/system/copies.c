#include "analyse/system/copies.h"

#include "analyse/system/child.h"
#include "base/text.h"
#include "processor.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LDCONFIG_SECONDS = 10, MOST_LEVELS = 7 };

static const char usual_folders[] =
    "{usr/lib/" PROCESSOR_LIBRARY_FOLDER
    ",usr/lib64,usr/lib,usr/local/nvidia/lib64,usr/lib/wsl/lib,.singularity.d/libs,"
    "{usr/local,opt}/cuda*/{lib64,compat},opt/nvidia/hpc_sdk/*/*/{cuda,math_libs}/*/lib64}";
static const char environment_folders[] =
    "{lib,lib64,targets/*/lib,nvidia/*/lib,lib/python3*/site-packages/nvidia/*/lib}";
static const char *const prefix_variables[] = {"CONDA_PREFIX", "VIRTUAL_ENV", "CUDA_HOME", "CUDA_PATH"};

// Adds the folders in which the loader's cache has a library that matches `name`.
static void add_listed_folders(struct words *folders, const char *name) {
  const char *command[] = {"/sbin/ldconfig", "-p", NULL};
  const char *no_settings[] = {NULL};
  struct child list = child_run(command, no_settings, LDCONFIG_SECONDS);
  char *rest = list.output;
  while (rest) {
    const char *line = strsep(&rest, "\n");
    const char *arrow = strstr(line, " => ");
    if (arrow && strstr(line, PROCESSOR_LDCONFIG_TAG) && !fnmatch(name, text_file_name(arrow), 0))
      words_add(folders, text_folder(arrow + strlen(" => ")));
  }
  free(list.output);
}

// Adds the folder of the file `near`, and the library folders of any environment that contains that file.
static void add_near_folders(struct words *folders, const char *near) {
  char *folder = realpath(near, NULL);
  for (int level = 0; folder && level < MOST_LEVELS && strrchr(folder, '/') > folder; level++) {
    *strrchr(folder, '/') = '\0';
    if (!level) words_add(folders, text_copy(folder));
    words_glob(folders, folder, environment_folders);
  }
  free(folder);
}

void copies_find(const char *name, struct search_paths search, const char *near, struct words *paths) {
  struct words folders = {0};
  if (near) add_near_folders(&folders, near);
  words_split(&folders, search.library_path, ":;");
  add_listed_folders(&folders, name);
  for (size_t i = 0; i < COUNT_OF(prefix_variables); i++) {
    const char *prefix = getenv(prefix_variables[i]);
    if (prefix && *prefix) words_glob(&folders, prefix, environment_folders);
  }
  words_glob(&folders, "", usual_folders);
  struct words found = {0};
  LIST_EACH (folder, folders) words_glob(&found, **folder ? *folder : ".", name);
  LIST_EACH (path, found) {
    bool is_new = !access(*path, R_OK);
    LIST_EACH (earlier, *paths)
      if (same_file(*earlier, *path)) is_new = false;
    if (is_new) words_add(paths, text_copy(*path));
  }
  words_free(&found);
  words_free(&folders);
}

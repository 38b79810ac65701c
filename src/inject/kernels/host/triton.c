#include "inject/kernels/host/triton.h"

#include "base/memory.h"
#include "base/table.h"
#include "base/text.h"
#include "inject/kernels/host/cache.h"

#include <dirent.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define CUBIN ".cubin"

struct cached {
  char *path;
  size_t bytes;
};

// A cache may hold many thousands of kernels, so each folder is listed once.
static pthread_mutex_t searching = PTHREAD_MUTEX_INITIALIZER;
static struct table listed_folders;
static LIST(struct cached) cubins;

// Asked each time, as torch.compile sets the variable while the program runs.
static char *cache_folder(void) {
  const char *chosen = getenv("TRITON_CACHE_DIR"), *home = getenv("TRITON_HOME");
  if (!home) home = getenv("HOME");
  return chosen ? text_copy(chosen) : home ? text_format("%s/.triton/cache", home) : NULL;
}

// False if it has no cubin, which may be yet to come.
static bool list_kernel(const char *folder) {
  size_t before = cubins.count;
  struct stat status;
  DIR *listing = opendir(folder);
  for (struct dirent *entry; listing && (entry = readdir(listing));)
    if (text_ends_with(entry->d_name, CUBIN) && !fstatat(dirfd(listing), entry->d_name, &status, 0))
      *LIST_ADD(cubins) =
          (struct cached){text_format("%s/%s", folder, entry->d_name), (size_t)status.st_size};
  if (listing) closedir(listing);
  return cubins.count > before;
}

static void list_new_kernels(void) {
  char *cache = cache_folder();
  DIR *listing = cache ? opendir(cache) : NULL;
  for (struct dirent *entry; listing && (entry = readdir(listing));) {
    if (entry->d_name[0] == '.') continue;
    char *folder = text_format("%s/%s", cache, entry->d_name);
    void **is_listed = table_slot(&listed_folders, folder, strlen(folder));
    if (!*is_listed && list_kernel(folder)) *is_listed = &listed_folders;
    free(folder);
  }
  if (listing) closedir(listing);
  free(cache);
}

static bool holds(const char *path, struct slice cubin) {
  size_t bytes = 0;
  char *content = read_whole_file(path, &bytes);
  bool same = content && bytes == cubin.length && !memcmp(content, cubin.text, bytes);
  free(content);
  return same;
}

static char *read_beside(const char *cubin_path, const char *ending) {
  char *path = text_format("%.*s%s", (int)(strlen(cubin_path) - strlen(CUBIN)), cubin_path, ending);
  char *content = read_whole_file(path, &(size_t){0});
  free(path);
  return content;
}

// Triton's PTX has one kernel, and a cubin has a section named after each of its own.
static bool have_same_kernel(const char *ptx, struct slice cubin) {
  const char *entry = strstr(ptx, ".entry ");
  if (!entry) return false;
  const char *name = entry + strlen(".entry ");
  char *section = text_format(".text.%.*s", (int)strcspn(name, "( \n"), name);
  bool same = memmem(cubin.text, cubin.length, section, strlen(section) + 1);
  free(section);
  return same;
}

// Any other compiler's PTX of the same name may be older or newer than the cubin.
static char *ptx_beside(const char *path, struct slice cubin, const char **lack) {
  char *settings = read_beside(path, ".json");
  bool is_tritons = settings && strstr(settings, "\"num_warps\"");
  free(settings);
  if (!is_tritons) return NULL;
  char *ptx = read_beside(path, ".ptx");
  if (ptx && have_same_kernel(ptx, cubin)) return ptx;
  free(ptx);
  *lack = "Triton's cache has no PTX for it; unset TRITON_STORE_BINARY_ONLY and empty that cache";
  return NULL;
}

char *triton_find_ptx(struct slice cubin, const char *path, const char **lack) {
  const char *why = NULL;
  char *ptx = path && text_ends_with(path, CUBIN) ? ptx_beside(path, cubin, &why) : NULL;
  if (ptx) return ptx;
  pthread_mutex_lock(&searching);
  list_new_kernels();
  LIST_EACH (each, cubins)
    if (!ptx && each->bytes == cubin.length && holds(each->path, cubin))
      ptx = ptx_beside(each->path, cubin, &why);
  pthread_mutex_unlock(&searching);
  if (!ptx) *lack = why;
  return ptx;
}

#include "inject/kernels/host/triton.h"

#include "base/memory.h"
#include "base/table.h"
#include "base/text.h"
#include "inject/kernels/host/cache.h"
#include "inject/kernels/host/recovery.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define CUBIN ".cubin"

struct cached_cubin {
  char *path;
  size_t bytes;
};

// A cache may hold many thousands of kernels, so each folder is listed once.
static pthread_mutex_t listing_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct table listed_folders;
static LIST(struct cached_cubin) cubins;

// This is worked out each time, as torch.compile sets the first variable while the program runs.
static char *cache_folder(void) {
  const char *chosen = getenv("TRITON_CACHE_DIR");
  if (chosen) return text_copy(chosen);
  const char *home = getenv("TRITON_HOME");
  if (!home) home = getenv("HOME");
  if (!home) return NULL;
  return text_format("%s/.triton/cache", home);
}

// False if the folder has no cubin, which may be yet to come.
static bool list_kernel(const char *folder) {
  DIR *listing = opendir(folder);
  if (!listing) return false;
  size_t count_before = cubins.count;
  for (struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
    struct stat status;
    if (!text_ends_with(entry->d_name, CUBIN) || fstatat(dirfd(listing), entry->d_name, &status, 0)) continue;
    struct cached_cubin cubin = {text_format("%s/%s", folder, entry->d_name), (size_t)status.st_size};
    *LIST_ADD(cubins) = cubin;
  }
  closedir(listing);
  return cubins.count > count_before;
}

static void list_new_kernels(const char *cache) {
  DIR *listing = opendir(cache);
  if (!listing) return;
  for (struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
    if (entry->d_name[0] == '.') continue;
    char *folder = text_format("%s/%s", cache, entry->d_name);
    void **is_listed = table_slot(&listed_folders, folder, strlen(folder));
    if (!*is_listed && list_kernel(folder)) *is_listed = &listed_folders; // any pointer but NULL will do
    free(folder);
  }
  closedir(listing);
}

static bool file_holds(const char *path, struct slice cubin) {
  size_t bytes = 0;
  char *content = read_whole_file(path, &bytes);
  bool is_same = content && bytes == cubin.length && !memcmp(content, cubin.text, bytes);
  free(content);
  return is_same;
}

// Reads the file that has the cubin's name with another ending.
static char *read_beside(const char *cubin_path, const char *ending) {
  int stem_length = (int)(strlen(cubin_path) - strlen(CUBIN));
  char *path = text_format("%.*s%s", stem_length, cubin_path, ending);
  size_t length;
  char *content = read_whole_file(path, &length);
  free(path);
  return content;
}

// Triton's PTX has one kernel, and a cubin has a section named after each of its own.
static bool have_same_kernel(const char *ptx, struct slice cubin) {
  const char *entry = strstr(ptx, ".entry ");
  if (!entry) return false;
  const char *name = entry + strlen(".entry ");
  char *section = text_format(".text.%.*s", (int)strcspn(name, "( \n"), name);
  bool is_same = memmem(cubin.text, cubin.length, section, strlen(section) + 1);
  free(section);
  return is_same;
}

// Only Triton's PTX is trusted. Another compiler's file of the same name may be older or newer than the
// cubin.
static char *ptx_beside(const char *path, struct slice cubin, const char **why_none) {
  char *settings = read_beside(path, ".json");
  bool is_tritons = settings && strstr(settings, "\"num_warps\"");
  free(settings);
  if (!is_tritons) return NULL;
  char *ptx = read_beside(path, ".ptx");
  if (ptx && have_same_kernel(ptx, cubin)) return ptx;
  free(ptx);
  *why_none = "Triton's cache has no PTX for it; unset TRITON_STORE_BINARY_ONLY and empty that cache";
  return NULL;
}

static char *search_cache(struct slice cubin, const char **why_none) {
  char *cache = cache_folder();
  if (cache) list_new_kernels(cache);
  free(cache);
  LIST_EACH (cached, cubins) {
    if (cached->bytes != cubin.length || !file_holds(cached->path, cubin)) continue;
    char *ptx = ptx_beside(cached->path, cubin, why_none);
    if (ptx) return ptx;
  }
  return NULL;
}

char *triton_find_ptx(struct slice cubin, const char *path, const char **why_none) {
  const char *why = NULL;
  char *ptx = NULL;
  if (path && text_ends_with(path, CUBIN)) ptx = ptx_beside(path, cubin, &why);
  if (ptx) return ptx;
  mutex_take(&listing_mutex);
  ptx = search_cache(cubin, &why);
  mutex_give(&listing_mutex);
  if (!ptx) *why_none = why;
  return ptx;
}

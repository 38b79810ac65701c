#include "analyse/system/library.h"

#include "analyse/system/gpu_code.h"
#include "analyse/system/packages.h"
#include "analyse/system/releases.h"
#include "base/text.h"
#include "runtimes/cuda/cuda_symbols.h"

#include <stdlib.h>
#include <string.h>

enum { WIDEST_GAP = 256, FIRST_KNOWN_RUNTIME = 11000 };

// A cursor over the strings in a file's constant data.
struct strings {
  const char *at, *end;
};

static struct strings strings_of(const struct binary *binary) {
  size_t bytes;
  const char *start = binary_section(binary, ".rodata", &bytes);
  if (!start) return (struct strings){0};
  return (struct strings){.at = start, .end = start + bytes};
}

// Returns NULL at the end.
static const char *next_string(struct strings *strings) {
  if (strings->at == strings->end) return NULL;
  const char *text = strings->at;
  const char *terminator = memchr(text, '\0', (size_t)(strings->end - text));
  if (!terminator) return NULL;
  strings->at = terminator + 1;
  return text;
}

// Returns the next string that names a function in cuda_symbols.def, or NULL.
static const char *next_name(struct strings *strings) {
  for (const char *text = next_string(strings); text; text = next_string(strings)) {
    if (*text != 'c' && *text != 'n') continue; // all of them begin with "cu" or "nvml"
    if (cuda_symbol_provider(text) && cuda_symbol_release(text)) return text;
  }
  return NULL;
}

void library_lookups(const struct binary *binary, const char *anchor, struct words *names) {
  struct strings strings = strings_of(binary);
  struct words group = {0};
  const char *last = NULL;
  for (const char *name = next_name(&strings); name; name = next_name(&strings)) {
    if (cuda_symbol_provider(name) != cuda_symbol_provider(anchor)) continue;
    bool starts_new_group = last && name - last > WIDEST_GAP;
    if (starts_new_group) {
      if (words_has(&group, anchor)) break;
      words_free(&group);
    }
    words_add(&group, text_copy(name));
    last = name;
  }
  if (words_has(&group, anchor))
    LIST_EACH (name, group) words_add(names, text_copy(*name));
  words_free(&group);
}

static bool is_cufile(const struct binary *binary) {
  return binary->soname && text_starts_with(binary->soname, "libcufile.so");
}

bool cufile_can_do_without(const char *name) { return !strcmp(name, "cuMemGetHandleForAddressRange"); }

void library_requirements(const struct binary *binary, struct words *names) {
  LIST_EACH (import, binary->imports)
    if (cuda_symbol_release(import->name) && cuda_symbol_provider(import->name) != PROVIDER_CUFILE)
      words_add(names, text_copy(import->name));
  if (!is_cufile(binary)) return;
  struct words lookups = {0};
  library_lookups(binary, "cuInit", &lookups);
  LIST_EACH (name, lookups)
    if (!cufile_can_do_without(*name)) words_add(names, text_copy(*name));
  words_free(&lookups);
}

// Whether `names` has at least half of the driver's functions that came with this release. The runtime does
// not state its own release, but it asks the driver for nearly every function that it knows.
static bool asks_for_most_of(const struct table *names, unsigned release) {
  size_t count = 0;
  size_t asked = 0;
  for (const struct cuda_symbol *symbol = cuda_symbols; *symbol->name; symbol++) {
    if (symbol->release != release || cuda_symbol_provider(symbol->name) != PROVIDER_DRIVER) continue;
    if (strchr(symbol->name, '_')) continue; // it asks by base names, without _v2 or _ptsz
    count++;
    if (table_get(names, symbol->name, strlen(symbol->name))) asked++;
  }
  return count && asked * 2 >= count;
}

unsigned library_runtime(const struct binary *binary) {
  static const char sign[] = "cudaErrorInsufficientDriver"; // every copy of the runtime has this string
  struct strings strings = strings_of(binary);
  if (!strings.at || !memmem(strings.at, (size_t)(strings.end - strings.at), sign, sizeof sign)) return 0;
  struct table names = {0};
  for (const char *name = next_name(&strings); name; name = next_name(&strings))
    *table_slot(&names, name, strlen(name)) = &names;
  unsigned runtime = 0;
  for (unsigned release = FIRST_KNOWN_RUNTIME; asks_for_most_of(&names, release); release += 1000)
    runtime = release;
  table_free(&names, NULL);
  return runtime;
}

// "1.15.1" from libcufile.so.1.15.1; but the number in libcufile.so.0 is no version.
static char *version_in_name(const char *path) {
  char *real = realpath(path, NULL);
  const char *suffix = strstr(text_file_name(text_or(real, path)), ".so.");
  char *version = NULL;
  if (suffix && strchr(suffix + strlen(".so."), '.')) version = text_copy(suffix + strlen(".so."));
  free(real);
  return version;
}

// Finds cuFile's version, such as "1.15.1.6", among its strings.
static char *version_in_cufile(const struct binary *binary) {
  if (!is_cufile(binary)) return NULL;
  struct strings strings = strings_of(binary);
  for (const char *text = next_string(&strings); text; text = next_string(&strings)) {
    if (!text_starts_with(text, "1.") || text[strspn(text, "0123456789.")]) continue;
    size_t dots = 0;
    for (const char *in = text; *in; in++)
      if (*in == '.') dots++;
    if (dots == 3) return text_copy(text);
  }
  return NULL;
}

void library_describe(struct library *library, const char *path, const struct binary *binary) {
  *library = (struct library){.path = text_copy(path), .version = version_in_name(path)};
  struct package package;
  if (package_of_file(path, &package)) {
    library->package = package.name;
    library->package_version = package.version;
    library->manager = text_copy(package.manager);
  }
  if (!library->version && library->package && text_starts_with(library->package, "nvidia-"))
    library->version = text_copy(library->package_version);
  if (!binary) return;
  if (!library->version) library->version = version_in_cufile(binary);
  struct gpu_code code;
  gpu_code_read(binary, &code);
  library->gpu_code = gpu_code_listed(&code);
  library->ptx_release = gpu_code_ptx_release(&code);
  library->runtime = library_runtime(binary);
  free(code.kinds.items);
}

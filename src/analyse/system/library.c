#include "analyse/system/library.h"

#include "analyse/system/gpu_code.h"
#include "analyse/system/packages.h"
#include "analyse/system/releases.h"
#include "base/text.h"
#include "runtimes/cuda/cuda_symbols.h"

#include <stdlib.h>
#include <string.h>

enum { WIDEST_GAP = 256, FIRST_KNOWN_RUNTIME = 11000 };

struct strings {
  const char *at, *end;
};

static struct strings strings_of(const struct binary *binary) {
  size_t bytes;
  const char *start = binary_section(binary, ".rodata", &bytes);
  return (struct strings){start, start ? start + bytes : NULL};
}

// The next whole string that is the name of a function in the table, or NULL.
static const char *next_name(struct strings *strings) {
  while (strings->at < strings->end) {
    const char *text = strings->at, *end = memchr(text, '\0', (size_t)(strings->end - text));
    if (!end) break;
    strings->at = end + 1;
    if ((*text == 'c' || *text == 'n') && cuda_symbol_provider(text) && cuda_symbol_release(text))
      return text;
  }
  return NULL;
}

void library_lookups(const struct binary *binary, const char *anchor, struct words *names) {
  struct strings strings = strings_of(binary);
  struct words run = {0};
  const char *last = NULL;
  for (const char *name; (name = next_name(&strings));) {
    if (cuda_symbol_provider(name) != cuda_symbol_provider(anchor)) continue;
    if (last && name - last > WIDEST_GAP && words_has(&run, anchor)) break;
    if (last && name - last > WIDEST_GAP) words_free(&run);
    words_add(&run, text_copy(name));
    last = name;
  }
  if (words_has(&run, anchor))
    LIST_EACH (name, run) words_add(names, text_copy(*name));
  words_free(&run);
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

// The runtime does not state its release, but it asks the driver for nearly every function that it knows.
static bool asks_for_most_of(const struct table *names, unsigned release) {
  size_t count = 0, asked = 0;
  for (const struct cuda_symbol *symbol = cuda_symbols; *symbol->name; symbol++) {
    if (symbol->release != release || cuda_symbol_provider(symbol->name) != PROVIDER_DRIVER ||
        strchr(symbol->name, '_'))
      continue;
    count++;
    asked += table_get(names, symbol->name, strlen(symbol->name)) != NULL;
  }
  return count && asked * 2 >= count;
}

unsigned library_runtime(const struct binary *binary) {
  static const char sign[] = "cudaErrorInsufficientDriver";
  struct strings strings = strings_of(binary);
  if (!strings.at || !memmem(strings.at, (size_t)(strings.end - strings.at), sign, sizeof sign)) return 0;
  struct table names = {0};
  for (const char *name; (name = next_name(&strings));) *table_slot(&names, name, strlen(name)) = &names;
  unsigned runtime = 0;
  for (unsigned release = FIRST_KNOWN_RUNTIME; asks_for_most_of(&names, release); release += 1000)
    runtime = release;
  table_free(&names, NULL);
  return runtime;
}

// "1.15.1" from libcufile.so.1.15.1; but the number in libcufile.so.0 is no version.
static char *version_in_name(const char *path) {
  char *real = realpath(path, NULL);
  const char *suffix = strstr(text_file_name(real ? real : path), ".so.");
  char *version = suffix && strchr(suffix + strlen(".so."), '.') ? text_copy(suffix + strlen(".so.")) : NULL;
  free(real);
  return version;
}

// cuFile keeps one, such as "1.15.1.6", among its strings.
static char *version_in_cufile(const struct binary *binary) {
  if (!is_cufile(binary)) return NULL;
  struct strings strings = strings_of(binary);
  for (const char *text = strings.at, *end; text && (end = memchr(text, '\0', (size_t)(strings.end - text)));
       text = end + 1) {
    size_t dots = 0;
    for (const char *in = text; in < end; in++) dots += *in == '.';
    if (dots == 3 && text_starts_with(text, "1.") && text + strspn(text, "0123456789.") == end)
      return text_copy(text);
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

void library_free(struct library *library) {
  char *strings[] = {library->path,    library->version,  library->package, library->package_version,
                     library->manager, library->gpu_code, library->missing};
  for (size_t i = 0; i < COUNT_OF(strings); i++) free(strings[i]);
  *library = (struct library){0};
}

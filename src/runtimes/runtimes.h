// The table of runtimes, from runtimes.def. It is constant and nothing here allocates, so the recorder may
// use it at any time.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum runtime {
  RUNTIME_NONE,
#define RUNTIME(id, ...) RUNTIME_##id,
#include "runtimes/table.def"
  RUNTIME_COUNT
};

// For a table's STATUS or ENTRY macro: the row's runtime as an enum runtime, and its id as a string.
#define THIS_RUNTIME_NUMBER RUNTIME_NUMBER_OF(THIS_RUNTIME)
#define THIS_RUNTIME_ID RUNTIME_ID_OF(THIS_RUNTIME)
#define RUNTIME_NUMBER_OF(macro) RUNTIME_JOIN(macro)
#define RUNTIME_ID_OF(macro) RUNTIME_QUOTE(macro)
#define RUNTIME_JOIN(id) RUNTIME_##id
#define RUNTIME_QUOTE(id) #id

enum runtime_trait {
  RUNTIME_IS_CUDA = 1 << 0,    // the driver or the CUDA runtime, which share their statuses
  RUNTIME_IS_OFFLOAD = 1 << 1, // it serves directives, and its calls return no status
  // What is acquired beneath its frames is its own and not the user's. Reports name it by its title.
  RUNTIME_IS_LIBRARY = 1 << 2,
  RUNTIME_IS_OTHER_NVIDIA = 1 << 3,    // the same, but reports call it "an NVIDIA library"
  RUNTIME_IS_FOREIGN = 1 << 4,         // a program that loads it is told `why_unchecked`
  RUNTIME_IS_UNSEEN = 1 << 5,          // a foreign runtime of which no call at all is followed
  RUNTIME_HAS_HOOKS = 1 << 6,          // under --kernels, its calls pass through the kernel checker
  RUNTIME_HAS_VENDOR_KERNELS = 1 << 7, // the kernel checker loads its GPU code as it is
  RUNTIME_FAILS_WITH_ERRNO = 1 << 8,   // a status below those in its table is an errno
};

// A family of functions, whose names are the prefix and then a capital letter, and the library that has them.
struct runtime_export {
  const char *prefix;
  const char *library; // "cublas" stands for libcublas
};

// Files are searched for traces in pieces, which overlap by this many bytes.
enum { RUNTIME_LONGEST_TRACE = 32 };

// A row leaves out the columns that it does not need. Each list ends with NULL, and may be NULL itself.
struct runtime_row {
  const char *id;    // what recordings call it
  const char *title; // what users call it
  unsigned traits;
  uint16_t out_of_memory; // its status for a lack of memory, unless it has STATUS rows

  const char *const *files; // how the file names of its libraries begin
  const struct runtime_export *exports;

  // These two show that a program which the recorder could not enter may use a GPU.
  const char *const *dynamic_names; // how the names begin that such a program links or imports
  const char *const *traces;        // texts that remain in it when it is static and stripped

  const char *why_unchecked;

  // For a framework that keeps device memory in a pool.
  struct {
    const char *block_type; // the type of handle by which its blocks are followed, if they are
    const char *bypass;     // the setting that makes it ask the driver for each block
  } pool;
};

extern const struct runtime_row runtime_table[RUNTIME_COUNT];

// True if it has any of the traits.
static inline bool runtime_has(enum runtime runtime, unsigned traits) {
  return runtime_table[runtime].traits & traits;
}

// All of these return RUNTIME_NONE if no row fits.
enum runtime runtime_with_id(const char *id);
enum runtime runtime_with_title(const char *title);

// The runtime, among those with any of the traits, that the library at `path` belongs to.
enum runtime runtime_of_file(const char *path, unsigned traits);

// The foreign runtime that the library at `path` belongs to. `previous` is the path of the library loaded
// just before, or "": a runtime that was loaded only for a survey of the machine does not count.
enum runtime runtime_foreign(const char *path, const char *previous);

// The runtime that has a function of this name. If `library` is not NULL, it receives that of the function.
enum runtime runtime_of_function(const char *name, const char **library);

// Whether a name in a program's dynamic string table shows that it uses a GPU runtime.
bool runtime_is_dynamic_name(const char *name);

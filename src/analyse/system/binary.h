// A program or shared library, read without loading it.
#pragma once

#include "base/error.h"
#include "base/memory.h"
#include "base/table.h"

// Its strings last until binary_close.
struct import {
  const char *name;
  const char *version, *library; // both NULL unless it asks for a version
};

struct binary {
  char *path;
  const char *bytes;
  size_t size;
  const char *soname; // or NULL
  bool is_native;     // for Linux on this processor
  bool is_linked;     // a program or library, not an object file or a core dump
  bool is_dynamic, has_interpreter, has_auditor, binds_now;
  LIST(const char *) needed;
  LIST(struct import) imports; // the CUDA symbols that it cannot do without
  struct table exports;        // the CUDA symbols that it defines
  struct Elf *elf;
};

bool binary_has_magic(const char *path);
struct binary *binary_open(const char *path, struct error *error); // NULL on failure
void binary_close(struct binary *binary);                          // takes NULL too

// Whether the loader would bind a CUDA symbol to this file. `version` may be NULL.
bool binary_exports(const struct binary *binary, const char *name, const char *version);

// NULL if there is none.
const char *binary_section(const struct binary *binary, const char *name, size_t *bytes);

// The library that a CUDA symbol belongs to, such as "cublas" for libcublas; NULL for any other symbol.
const char *binary_home_of(const char *symbol);

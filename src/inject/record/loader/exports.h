// Reads a loaded object's table of symbols, without calling the loader. For any thread.
#pragma once

#include <link.h>
#include <stdint.h>

// The first entry of the object's dynamic section; a lone DT_NULL if it has none.
const ElfW(Dyn) * exports_dynamic_section(const struct dl_phdr_info *object);

// What an entry of the dynamic section points at, in an object loaded at `base`.
const void *exports_dynamic_address(uintptr_t base, const ElfW(Dyn) * entry);

// The default version of the plain function `name` that the object itself defines, or NULL.
void *exports_function(const struct dl_phdr_info *object, const char *name);

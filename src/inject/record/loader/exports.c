#include "inject/record/loader/exports.h"

#include <stdbool.h>
#include <string.h>

enum { HIDDEN_VERSION = 0x8000 };

struct table {
  const ElfW(Sym) * symbols;
  const ElfW(Versym) * versions;
  const char *names;
  const uint32_t *gnu_hash, *old_hash;
};

const ElfW(Dyn) * exports_dynamic_section(const struct dl_phdr_info *object) {
  static const ElfW(Dyn) none = {.d_tag = DT_NULL};
  for (size_t i = 0; i < object->dlpi_phnum; i++)
    if (object->dlpi_phdr[i].p_type == PT_DYNAMIC)
      return (const void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
  return &none;
}

// The loader adds the base to these addresses wherever the section is writable.
const void *exports_dynamic_address(uintptr_t base, const ElfW(Dyn) * entry) {
  return (void *)(entry->d_un.d_ptr + (entry->d_un.d_ptr < base ? base : 0));
}

static struct table table_of(const struct dl_phdr_info *object) {
  struct table table = {0};
  for (const ElfW(Dyn) *entry = exports_dynamic_section(object); entry->d_tag != DT_NULL; entry++) {
    const void *address = exports_dynamic_address(object->dlpi_addr, entry);
    if (entry->d_tag == DT_SYMTAB) table.symbols = address;
    if (entry->d_tag == DT_VERSYM) table.versions = address;
    if (entry->d_tag == DT_STRTAB) table.names = address;
    if (entry->d_tag == DT_GNU_HASH) table.gnu_hash = address;
    if (entry->d_tag == DT_HASH) table.old_hash = address;
  }
  return table;
}

static bool defines(const struct table *table, uint32_t index, const char *name) {
  const ElfW(Sym) *symbol = &table->symbols[index];
  return symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
         !(table->versions && table->versions[index] & HIDDEN_VERSION) &&
         !strcmp(table->names + symbol->st_name, name);
}

// The symbols of one bucket lie together, and the last has the low bit of its chain word set.
static uint32_t index_by_gnu_hash(const struct table *table, const char *name) {
  uint32_t hash = 5381, bucket_count = table->gnu_hash[0], first = table->gnu_hash[1];
  for (const char *at = name; *at; at++) hash = hash * 33 + (unsigned char)*at;
  const uint32_t *buckets = table->gnu_hash + 4 + 2 * (size_t)table->gnu_hash[2],
                 *chain = buckets + bucket_count;
  for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
    if (defines(table, index, name)) return index;
    if (chain[index - first] & 1) break;
  }
  return 0;
}

static uint32_t index_by_search(const struct table *table, const char *name) {
  for (uint32_t index = 1; table->old_hash && index < table->old_hash[1]; index++)
    if (defines(table, index, name)) return index;
  return 0;
}

void *exports_function(const struct dl_phdr_info *object, const char *name) {
  struct table table = table_of(object);
  if (!table.symbols || !table.names) return NULL;
  uint32_t index = table.gnu_hash ? index_by_gnu_hash(&table, name) : index_by_search(&table, name);
  return index ? (void *)(object->dlpi_addr + table.symbols[index].st_value) : NULL;
}

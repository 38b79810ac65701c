#include "inject/record/loader/exports.h"

#include <stdbool.h>
#include <string.h>

enum { HIDDEN_VERSION = 0x8000 }; // in a symbol's version index: it is not the default version

struct symbol_table {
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

// The loader has added the base to these addresses already if the dynamic section is writable, and otherwise
// not.
const void *exports_dynamic_address(uintptr_t base, const ElfW(Dyn) * entry) {
  uintptr_t address = entry->d_un.d_ptr;
  if (address < base) address += base;
  return (void *)address;
}

static struct symbol_table table_of(const struct dl_phdr_info *object) {
  struct symbol_table table = {0};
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

// Whether symbol number `index` is the default definition of the function `name`.
static bool defines(const struct symbol_table *table, uint32_t index, const char *name) {
  const ElfW(Sym) *symbol = &table->symbols[index];
  if (symbol->st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC) return false;
  if (table->versions && (table->versions[index] & HIDDEN_VERSION)) return false;
  return !strcmp(table->names + symbol->st_name, name);
}

static uint32_t gnu_hash_of(const char *name) {
  uint32_t hash = 5381;
  for (const char *at = name; *at; at++) hash = hash * 33 + (unsigned char)*at;
  return hash;
}

// The symbol's index, or 0. DT_GNU_HASH is a header of four words, a Bloom filter, the buckets, and a chain
// word for each symbol. The symbols of one bucket lie together, and the last has the low bit of its chain
// word set.
static uint32_t index_by_gnu_hash(const struct symbol_table *table, const char *name) {
  uint32_t bucket_count = table->gnu_hash[0];
  uint32_t first_hashed_symbol = table->gnu_hash[1];
  size_t filter_words = 2 * (size_t)table->gnu_hash[2]; // its entries have 64 bits
  if (!bucket_count) return 0;
  const uint32_t *buckets = table->gnu_hash + 4 + filter_words;
  const uint32_t *chain = buckets + bucket_count;
  for (uint32_t index = buckets[gnu_hash_of(name) % bucket_count]; index; index++) {
    if (defines(table, index, name)) return index;
    if (chain[index - first_hashed_symbol] & 1) break;
  }
  return 0;
}

// The symbol's index, or 0. Objects that have only DT_HASH are rare, so this takes just the number of symbols
// from it.
static uint32_t index_by_search(const struct symbol_table *table, const char *name) {
  if (!table->old_hash) return 0;
  uint32_t symbol_count = table->old_hash[1];
  for (uint32_t index = 1; index < symbol_count; index++)
    if (defines(table, index, name)) return index;
  return 0;
}

void *exports_function(const struct dl_phdr_info *object, const char *name) {
  struct symbol_table table = table_of(object);
  if (!table.symbols || !table.names) return NULL;
  uint32_t index = table.gnu_hash ? index_by_gnu_hash(&table, name) : index_by_search(&table, name);
  if (!index) return NULL;
  return (void *)(object->dlpi_addr + table.symbols[index].st_value);
}

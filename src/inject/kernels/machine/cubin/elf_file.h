// The tables of an ELF file, read from untrusted bytes at any alignment. libelf is not used, since it would
// have to be loaded into the user's process.
#pragma once

#include "base/error.h"
#include "base/memory.h"
#include "base/slice.h"

#include <elf.h>
#include <stdint.h>

// NVIDIA's types of section.
enum {
  SECTION_ATTRIBUTES = SHT_LOPROC,
  SECTION_CALL_GRAPH = SHT_LOPROC + 1,
  SECTION_UNLINKED_GLOBAL = SHT_LOPROC + 7,
  SECTION_UNLINKED_LOCAL = SHT_LOPROC + 9,
  SECTION_UNLINKED_SHARED = SHT_LOPROC + 10,
  SECTION_UNLINKED_RESERVED_SHARED = SHT_LOPROC + 0x15,
  SECTION_COMPATIBILITY = SHT_LOPROC + 0x86,
};

struct elf_section {
  Elf64_Shdr header;
  const char *name;
  struct slice content; // empty if the section takes no room in the file
};

struct elf_symbol {
  Elf64_Sym entry;
  const char *name;
};

struct elf_file {
  struct slice image;
  Elf64_Ehdr header;
  LIST(struct elf_section) sections;
  LIST(Elf64_Phdr) segments;
  LIST(struct elf_symbol) symbols;
  uint32_t symbol_section; // 0 until the symbols are read
};

// The first reads the headers, and the second the symbols. The file needs elf_free even if they fail.
bool elf_read_sections(struct elf_file *elf, struct slice image, struct error *error);
bool elf_read_symbols(struct elf_file *elf, struct error *error);
void elf_free(struct elf_file *elf);

// Always false. It says that the machine code is damaged, and how.
bool elf_damaged(struct error *error, const char *how);

// The index of the first section of that name, or 0.
uint32_t elf_find_section(const struct elf_file *elf, const char *name);
bool elf_takes_room(const Elf64_Shdr *section);

// False unless the whole record lies inside the content.
bool elf_read_at(struct slice content, uint64_t offset, void *record, size_t bytes);
// NULL unless the string ends inside the content.
const char *elf_string_at(struct slice content, uint64_t offset);

// A section of relocations has entries with addends or without. This gives both as the first kind.
bool elf_has_relocations(const struct elf_section *section);
size_t elf_relocation_bytes(const struct elf_section *section);
bool elf_read_relocation(const struct elf_section *section, size_t index, Elf64_Rela *relocation);

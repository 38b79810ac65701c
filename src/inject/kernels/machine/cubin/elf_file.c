#include "inject/kernels/machine/cubin/elf_file.h"

#include <stdlib.h>
#include <string.h>

bool elf_damaged(struct error *error, const char *how) {
  return error_set(error, "its machine code is damaged: %s", how);
}

static bool lies_inside(struct slice whole, uint64_t offset, uint64_t bytes) {
  return offset <= whole.length && bytes <= whole.length - offset;
}

bool elf_read_at(struct slice content, uint64_t offset, void *record, size_t bytes) {
  if (!lies_inside(content, offset, bytes)) return false;
  memcpy(record, content.text + offset, bytes);
  return true;
}

const char *elf_string_at(struct slice content, uint64_t offset) {
  if (offset >= content.length) return NULL;
  const char *string = content.text + offset;
  bool ends_with_zero = !content.text[content.length - 1]; // the usual case, which needs no search
  return ends_with_zero || memchr(string, '\0', content.length - offset) ? string : NULL;
}

bool elf_takes_room(const Elf64_Shdr *section) {
  switch (section->sh_type) {
  case SHT_NULL:
  case SHT_NOBITS:
  case SECTION_UNLINKED_GLOBAL:
  case SECTION_UNLINKED_LOCAL:
  case SECTION_UNLINKED_SHARED:
  case SECTION_UNLINKED_RESERVED_SHARED: return false;
  default: return true;
  }
}

static bool read_header(struct elf_file *elf, struct error *error) {
  const Elf64_Ehdr *header = &elf->header;
  bool is_cubin = elf_read_at(elf->image, 0, &elf->header, sizeof elf->header) &&
                  memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 && header->e_ident[EI_CLASS] == ELFCLASS64 &&
                  header->e_ident[EI_DATA] == ELFDATA2LSB && header->e_machine == EM_CUDA;
  if (!is_cubin) return error_set(error, "its machine code is not a cubin");
  // With more, ELF keeps the count and the symbols' sections in other places.
  if (!header->e_shnum || header->e_shnum >= SHN_LORESERVE)
    return error_set(error, "its machine code has more sections than gputally can read");
  bool has_usual_entries = header->e_shentsize == sizeof(Elf64_Shdr) &&
                           (!header->e_phnum || header->e_phentsize == sizeof(Elf64_Phdr));
  if (!has_usual_entries || header->e_shstrndx >= header->e_shnum)
    return elf_damaged(error, "its ELF header is not consistent");
  if (!lies_inside(elf->image, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr)) ||
      !lies_inside(elf->image, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr)))
    return elf_damaged(error, "it is cut short");
  return true;
}

bool elf_read_sections(struct elf_file *elf, struct slice image, struct error *error) {
  *elf = (struct elf_file){.image = image};
  if (!read_header(elf, error)) return false;
  for (size_t i = 0; i < elf->header.e_shnum; i++) {
    struct elf_section *section = LIST_ADD(elf->sections);
    Elf64_Shdr *header = &section->header;
    elf_read_at(image, elf->header.e_shoff + i * sizeof *header, header, sizeof *header);
    uint64_t bytes = elf_takes_room(header) ? header->sh_size : 0;
    if (!lies_inside(image, header->sh_offset, bytes)) return elf_damaged(error, "a section lies outside it");
    section->content = (struct slice){image.text + header->sh_offset, bytes};
  }
  struct slice names = elf->sections.items[elf->header.e_shstrndx].content;
  LIST_EACH (section, elf->sections) {
    section->name = elf_string_at(names, section->header.sh_name);
    if (!section->name) return elf_damaged(error, "a section has no name");
  }
  for (size_t i = 0; i < elf->header.e_phnum; i++) {
    Elf64_Phdr *segment = LIST_ADD(elf->segments);
    elf_read_at(image, elf->header.e_phoff + i * sizeof *segment, segment, sizeof *segment);
    if (!lies_inside(image, segment->p_offset, segment->p_filesz))
      return elf_damaged(error, "a segment lies outside it");
  }
  return true;
}

bool elf_read_symbols(struct elf_file *elf, struct error *error) {
  for (uint32_t i = 1; i < elf->sections.count && !elf->symbol_section; i++)
    if (elf->sections.items[i].header.sh_type == SHT_SYMTAB) elf->symbol_section = i;
  const struct elf_section *table = &elf->sections.items[elf->symbol_section];
  bool is_whole = elf->symbol_section && table->content.length % sizeof(Elf64_Sym) == 0 &&
                  table->header.sh_link < elf->sections.count &&
                  elf->sections.items[table->header.sh_link].header.sh_type == SHT_STRTAB;
  if (!is_whole) return elf_damaged(error, "it has no whole table of symbols");
  struct slice names = elf->sections.items[table->header.sh_link].content;
  for (size_t at = 0; at < table->content.length; at += sizeof(Elf64_Sym)) {
    struct elf_symbol *symbol = LIST_ADD(elf->symbols);
    elf_read_at(table->content, at, &symbol->entry, sizeof symbol->entry);
    symbol->name = elf_string_at(names, symbol->entry.st_name);
    if (!symbol->name) return elf_damaged(error, "a symbol has no name");
  }
  return true;
}

void elf_free(struct elf_file *elf) {
  free(elf->sections.items);
  free(elf->segments.items);
  free(elf->symbols.items);
}

uint32_t elf_find_section(const struct elf_file *elf, const char *name) {
  for (uint32_t i = 1; i < elf->sections.count; i++)
    if (!strcmp(elf->sections.items[i].name, name)) return i;
  return 0;
}

bool elf_has_relocations(const struct elf_section *section) {
  return section->header.sh_type == SHT_REL || section->header.sh_type == SHT_RELA;
}

size_t elf_relocation_bytes(const struct elf_section *section) {
  return section->header.sh_type == SHT_RELA ? sizeof(Elf64_Rela) : sizeof(Elf64_Rel);
}

bool elf_read_relocation(const struct elf_section *section, size_t index, Elf64_Rela *relocation) {
  size_t bytes = elf_relocation_bytes(section);
  *relocation = (Elf64_Rela){0};
  return elf_read_at(section->content, index * bytes, relocation, bytes);
}

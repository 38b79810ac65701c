#include "runtimes/cuda/cubin.h"

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { SECTION_OF_ATTRIBUTES = SHT_LOPROC, SYMBOL_IS_KERNEL = 0x10 };
enum { FORMAT_WITH_CONTENT = 4, ATTRIBUTE_STACK_BYTES = 0x12, ATTRIBUTE_REGISTERS = 0x2f };

// A section of attributes is a run of these. In one format, `value` is the size of a content that follows.
struct attribute {
  uint8_t format, name;
  uint16_t value;
};

// The content of both attributes that are read here.
struct function_attribute {
  uint32_t symbol, value;
};

struct query {
  uint8_t attribute;
  cubin_visitor *visit; // it is given the attribute's value for each kernel
  void *context;
};

// Empty unless all of it lies inside the whole.
static struct slice part_of(struct slice whole, uint64_t offset, uint64_t bytes) {
  if (offset > whole.length || bytes > whole.length - offset) return (struct slice){0};
  return (struct slice){whole.text + offset, bytes};
}

static bool read_at(struct slice whole, uint64_t offset, void *record, size_t bytes) {
  struct slice part = part_of(whole, offset, bytes);
  if (!part.text) return false;
  memcpy(record, part.text, bytes);
  return true;
}

struct section {
  uint32_t type;
  uint32_t link; // another section: that of the symbols for attributes, and that of the names for symbols
  struct slice content;
};

static struct section section_at(struct slice cubin, const Elf64_Ehdr *file, uint64_t index) {
  Elf64_Shdr header;
  if (!read_at(cubin, file->e_shoff + index * sizeof header, &header, sizeof header))
    return (struct section){0};
  return (struct section){header.sh_type, header.sh_link, part_of(cubin, header.sh_offset, header.sh_size)};
}

// NULL if the symbol is not a kernel's.
static const char *kernel_name(struct slice symbols, struct slice names, uint64_t index) {
  Elf64_Sym symbol;
  if (!read_at(symbols, index * sizeof symbol, &symbol, sizeof symbol)) return NULL;
  if (!(symbol.st_other & SYMBOL_IS_KERNEL) || symbol.st_name >= names.length) return NULL;
  const char *name = names.text + symbol.st_name;
  return memchr(name, '\0', names.length - symbol.st_name) ? name : NULL;
}

static void search_section(struct slice cubin, const Elf64_Ehdr *file, struct section attributes,
                           struct query query) {
  struct section symbols = section_at(cubin, file, attributes.link);
  struct section names = section_at(cubin, file, symbols.link);
  uint64_t at = 0;
  for (struct attribute attribute; read_at(attributes.content, at, &attribute, sizeof attribute);) {
    at += sizeof attribute;
    if (attribute.format != FORMAT_WITH_CONTENT) continue;
    struct function_attribute content;
    if (attribute.name == query.attribute && read_at(attributes.content, at, &content, sizeof content)) {
      const char *name = kernel_name(symbols.content, names.content, content.symbol);
      if (name) query.visit(name, content.value, query.context);
    }
    at += attribute.value;
  }
}

static void search(struct slice cubin, struct query query) {
  Elf64_Ehdr file;
  if (!read_at(cubin, 0, &file, sizeof file) || memcmp(file.e_ident, ELFMAG, SELFMAG) != 0) return;
  for (uint64_t i = 0; i < file.e_shnum; i++) {
    struct section section = section_at(cubin, &file, i);
    if (section.type == SECTION_OF_ATTRIBUTES) search_section(cubin, &file, section, query);
  }
}

void cubin_list_kernels(struct slice cubin, cubin_visitor *visit, void *context) {
  search(cubin, (struct query){ATTRIBUTE_REGISTERS, visit, context});
}

static void note_if_unbounded(const char *kernel, unsigned stack_bytes, void *has_unbounded) {
  (void)kernel;
  if (stack_bytes == UINT32_MAX) *(bool *)has_unbounded = true;
}

bool cubin_has_unbounded_stack(struct slice cubin) {
  bool has_unbounded = false;
  search(cubin, (struct query){ATTRIBUTE_STACK_BYTES, note_if_unbounded, &has_unbounded});
  return has_unbounded;
}

bool cubin_has_lines(struct slice cubin) {
  static const char name[] = ".debug_line";
  Elf64_Ehdr file;
  if (!read_at(cubin, 0, &file, sizeof file)) return false;
  struct slice names = section_at(cubin, &file, file.e_shstrndx).content;
  return names.length && memmem(names.text, names.length, name, sizeof name);
}

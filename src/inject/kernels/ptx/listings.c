// The cubin comes from the user's program and may be damaged. So every read is bounded, and what lies outside
// the cubin reads as empty.
#include "inject/kernels/ptx/listings.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

#define LISTING_SECTION ".nv_debug_ptx_txt"
#define OPENMP_SYMBOL "__omp_"

struct cubin {
  struct slice whole;
  struct slice section_headers;
};

struct symbol_table {
  struct slice symbols;
  struct slice names;
};

static struct slice part_of(struct slice whole, uint64_t offset, uint64_t bytes) {
  if (offset > whole.length || bytes > whole.length - offset) return (struct slice){"", 0};
  return (struct slice){whole.text + offset, bytes};
}

// Copies item number `index` of a table, or else zeros.
static void read_item(struct slice table, uint64_t index, void *item, size_t bytes) {
  struct slice part = part_of(table, index * bytes, bytes);
  memset(item, 0, bytes);
  memcpy(item, part.text, part.length);
}

static struct slice string_at(struct slice strings, uint64_t offset) {
  struct slice rest = part_of(strings, offset, strings.length - offset);
  return (struct slice){rest.text, strnlen(rest.text, rest.length)};
}

static Elf64_Shdr section_header(struct cubin cubin, uint64_t index) {
  Elf64_Shdr header;
  read_item(cubin.section_headers, index, &header, sizeof header);
  return header;
}

static struct slice section_content(struct cubin cubin, uint64_t index) {
  Elf64_Shdr header = section_header(cubin, index);
  return part_of(cubin.whole, header.sh_offset, header.sh_size);
}

// A listing's lines end with zeros. What is left of its debug information would not assemble, so the sections
// go, and so does the "debug" after the target.
static char *text_of(struct slice listing) {
  char *text = memory_zeroed(listing.length + 2);
  char *end = text;
  size_t offset = 0;
  while (offset < listing.length) {
    struct slice line = string_at(listing, offset);
    offset += line.length + 1;
    if (slice_starts_with(line, ".section")) break;
    if (slice_starts_with(line, ".target")) {
      const char *comma = memchr(line.text, ',', line.length);
      if (comma) line = slice_between(line.text, comma);
    }
    end = mempcpy(end, line.text, line.length);
    *end++ = '\n';
  }
  return text;
}

static bool is_assemblers_own(struct slice name) {
  return slice_starts_with(name, "__cuda_") || slice_starts_with(name, ".nv") ||
         slice_starts_with(name, "__nv_");
}

static bool is_mentioned(const listings *texts, struct slice name) {
  LIST_EACH (text, *texts)
    if (memmem(*text, strlen(*text), name.text, name.length)) return true;
  return false;
}

// Whether the cubin is OpenMP's, and the listings have all its global symbols. An object that was built
// without -g leaves no listing.
static bool is_whole_openmp_image(const listings *texts, struct symbol_table table) {
  bool is_openmp = false;
  for (size_t i = 0; i < table.symbols.length / sizeof(Elf64_Sym); i++) {
    Elf64_Sym symbol;
    read_item(table.symbols, i, &symbol, sizeof symbol);
    struct slice name = string_at(table.names, symbol.st_name);
    bool is_global_definition = ELF64_ST_BIND(symbol.st_info) != STB_LOCAL && symbol.st_shndx != SHN_UNDEF;
    if (!is_global_definition || is_assemblers_own(name)) continue;
    if (!is_mentioned(texts, name)) return false;
    is_openmp |= slice_starts_with(name, OPENMP_SYMBOL);
  }
  return is_openmp;
}

listings listings_of_openmp_image(struct slice image) {
  Elf64_Ehdr header;
  read_item(image, 0, &header, sizeof header);
  struct cubin cubin = {image, part_of(image, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr))};
  struct slice section_names = section_content(cubin, header.e_shstrndx);

  listings texts = {0};
  struct symbol_table table = {0};
  for (size_t i = 0; i < cubin.section_headers.length / sizeof(Elf64_Shdr); i++) {
    Elf64_Shdr section = section_header(cubin, i);
    if (slice_starts_with(string_at(section_names, section.sh_name), LISTING_SECTION))
      *LIST_ADD(texts) = text_of(section_content(cubin, i));
    if (section.sh_type == SHT_SYMTAB)
      table = (struct symbol_table){section_content(cubin, i), section_content(cubin, section.sh_link)};
  }
  if (texts.count && is_whole_openmp_image(&texts, table)) return texts;
  LIST_EACH (text, texts) free(*text);
  free(texts.items);
  return (listings){0};
}

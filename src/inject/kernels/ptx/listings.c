#include "inject/kernels/ptx/listings.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

#define LISTING_SECTION ".nv_debug_ptx_txt"
#define OPENMP_SYMBOL "__omp_"

static struct slice part_of(struct slice whole, uint64_t offset, uint64_t bytes) {
  bool fits = offset <= whole.length && bytes <= whole.length - offset;
  return fits ? (struct slice){whole.text + offset, bytes} : (struct slice){"", 0};
}

// Copies item number `index` of a table, or else zeros.
static void read_item(struct slice table, uint64_t index, void *item, size_t bytes) {
  struct slice part = part_of(table, index * bytes, bytes);
  memcpy(memset(item, 0, bytes), part.text, part.length);
}

static struct slice string_at(struct slice strings, uint64_t offset) {
  struct slice rest = part_of(strings, offset, strings.length - offset);
  return (struct slice){rest.text, strnlen(rest.text, rest.length)};
}

static bool starts_with(struct slice slice, const char *start) {
  return slice.length >= strlen(start) && !memcmp(slice.text, start, strlen(start));
}

static struct slice content_of(struct slice cubin, struct slice sections, uint64_t index,
                               Elf64_Shdr *section) {
  read_item(sections, index, section, sizeof *section);
  return part_of(cubin, section->sh_offset, section->sh_size);
}

// Its lines end with zeros. What is left of the debug information would not assemble.
static char *text_of(struct slice listing) {
  char *text = memory_zeroed(listing.length + 2), *out = text;
  for (size_t at = 0; at < listing.length;) {
    struct slice line = string_at(listing, at);
    at += line.length + 1;
    if (starts_with(line, ".section")) break;
    const char *comma = starts_with(line, ".target") ? memchr(line.text, ',', line.length) : NULL;
    out = mempcpy(out, line.text, comma ? (size_t)(comma - line.text) : line.length);
    *out++ = '\n';
  }
  return text;
}

// An object built without -g leaves no listing.
static bool are_whole(const listings *texts, struct slice symbols, struct slice names) {
  bool is_openmp = false;
  for (size_t i = 0; i < symbols.length / sizeof(Elf64_Sym); i++) {
    Elf64_Sym symbol;
    read_item(symbols, i, &symbol, sizeof symbol);
    struct slice name = string_at(names, symbol.st_name);
    if (ELF64_ST_BIND(symbol.st_info) == STB_LOCAL || !symbol.st_shndx || starts_with(name, "__cuda_") ||
        starts_with(name, ".nv") || starts_with(name, "__nv_"))
      continue; // the last are the assembler's own
    bool found = false;
    LIST_EACH (text, *texts) found = found || memmem(*text, strlen(*text), name.text, name.length);
    if (!found) return false;
    is_openmp |= starts_with(name, OPENMP_SYMBOL);
  }
  return is_openmp;
}

listings listings_of_openmp_image(struct slice cubin) {
  Elf64_Ehdr header;
  Elf64_Shdr section;
  read_item(cubin, 0, &header, sizeof header);
  struct slice sections = part_of(cubin, header.e_shoff, header.e_shnum * sizeof section), symbols = {0},
               names = {0};
  struct slice titles = content_of(cubin, sections, header.e_shstrndx, &section);
  listings texts = {0};
  for (size_t i = 0; i < sections.length / sizeof section; i++) {
    struct slice content = content_of(cubin, sections, i, &section);
    if (starts_with(string_at(titles, section.sh_name), LISTING_SECTION)) *LIST_ADD(texts) = text_of(content);
    if (section.sh_type != SHT_SYMTAB) continue;
    symbols = content;
    names = content_of(cubin, sections, section.sh_link, &section);
  }
  if (texts.count && are_whole(&texts, symbols, names)) return texts;
  LIST_EACH (text, texts) free(*text);
  free(texts.items);
  return (listings){0};
}

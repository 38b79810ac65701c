#include "inject/kernels/machine/cubin/rewrite.h"

#include "base/invariant.h"
#include "inject/kernels/machine/cubin/cubin_file.h"
#include "inject/kernels/machine/cubin/layout.h"

#include <stdlib.h>
#include <string.h>

#define CONSTANTS_SECTION ".nv.constant3"
#define MANIFEST_SECTION ".gputally.manifest"

enum { CONSTANTS_BANK = 3, BANK_BYTES = 0x10000, CONSTANT_ALIGNMENT = 16 };
enum { TEXT_PADDING_BYTES = 128, STACK_ALIGNMENT = 16, MOST_REGISTERS = 255 };

// What has been changed of one function.
struct function_changes {
  bool *is_moved; // for each of its references; NULL until one moves
};

struct cubin_rewrite {
  const struct cubin *cubin;
  const struct elf_file *elf;
  LIST(struct section_draft) sections;
  struct function_changes *changes;
  uint32_t constants_section; // or 0
};

struct cubin_rewrite *cubin_rewrite_begin(const struct cubin *cubin) {
  ASSERT(!cubin->unpatchable);
  struct cubin_rewrite *rewrite = NEW(struct cubin_rewrite);
  rewrite->cubin = cubin;
  rewrite->elf = &cubin->file->elf;
  LIST_EACH (section, rewrite->elf->sections)
    *LIST_ADD(rewrite->sections) = (struct section_draft){section->header, section->content, NULL, 0};
  rewrite->changes = memory_zeroed((cubin->functions.count + 1) * sizeof *rewrite->changes);
  rewrite->constants_section = elf_find_section(rewrite->elf, CONSTANTS_SECTION);
  return rewrite;
}

void cubin_rewrite_free(struct cubin_rewrite *rewrite) {
  if (!rewrite) return;
  LIST_EACH (section, rewrite->sections) free(section->own_bytes);
  for (size_t i = 0; i < rewrite->cubin->functions.count; i++) free(rewrite->changes[i].is_moved);
  free(rewrite->sections.items);
  free(rewrite->changes);
  free(rewrite);
}

// Makes the section's content its own, and at least this long. New bytes are zeros.
static char *own_content(struct section_draft *section, size_t length) {
  size_t old_length = section->content.length;
  if (length < old_length) length = old_length;
  if (!section->own_bytes) {
    section->capacity = length + 1;
    section->own_bytes = memory_resize(NULL, section->capacity);
    if (old_length) memcpy(section->own_bytes, section->content.text, old_length);
  } else if (length > section->capacity) {
    section->capacity = 2 * length;
    section->own_bytes = memory_resize(section->own_bytes, section->capacity);
  }
  memset(section->own_bytes + old_length, 0, length - old_length);
  section->content = (struct slice){section->own_bytes, length};
  return section->own_bytes;
}

static void write_at(struct section_draft *section, size_t offset, const void *value, size_t bytes) {
  memcpy(own_content(section, offset + bytes) + offset, value, bytes);
}

// Returns the offset.
static uint32_t append(struct section_draft *section, const void *value, size_t bytes) {
  size_t offset = section->content.length;
  write_at(section, offset, value, bytes);
  return (uint32_t)offset;
}

static uint32_t append_string(struct section_draft *section, const char *string) {
  return append(section, string, strlen(string) + 1);
}

// The value is little-endian, as on every processor that gputally runs on.
static void raise_field(struct cubin_rewrite *rewrite, struct field field, size_t bytes, uint32_t least) {
  if (!field.section) return;
  struct section_draft *section = &rewrite->sections.items[field.section];
  uint32_t value = 0;
  elf_read_at(section->content, field.offset, &value, bytes);
  if (value < least) write_at(section, field.offset, &least, bytes);
}

static size_t rounded_up(size_t number, size_t multiple) {
  return (number + multiple - 1) / multiple * multiple;
}

void cubin_replace_text(struct cubin_rewrite *rewrite, const struct cubin_function *function,
                        struct slice text) {
  const struct function_fields *fields = cubin_fields_of(rewrite->cubin, function);
  struct section_draft *section = &rewrite->sections.items[fields->text_section];
  ASSERT_OR_RETURN(text.length && text.length % CUBIN_INSTRUCTION_BYTES == 0);
  ASSERT_OR_RETURN(text.length >= function->text.length);
  size_t length = rounded_up(text.length, TEXT_PADDING_BYTES);
  section->content.length = 0; // nothing of the old text is kept
  char *bytes = own_content(section, length);
  memcpy(bytes, text.text, text.length);
  for (size_t at = text.length; at < length; at += CUBIN_INSTRUCTION_BYTES)
    memcpy(bytes + at, bytes + at - CUBIN_INSTRUCTION_BYTES, CUBIN_INSTRUCTION_BYTES);

  Elf64_Xword symbol_bytes = length;
  write_at(&rewrite->sections.items[rewrite->elf->symbol_section],
           fields->symbol * sizeof(Elf64_Sym) + offsetof(Elf64_Sym, st_size), &symbol_bytes,
           sizeof symbol_bytes);
}

static size_t first_reference_from(const struct function_fields *fields, uint32_t instruction) {
  size_t low = 0;
  size_t high = fields->references.count;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (fields->references.items[middle].instruction < instruction)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

static void move_relocation(struct cubin_rewrite *rewrite, struct field field, uint32_t to, bool is_copy) {
  const struct elf_section *original = &rewrite->elf->sections.items[field.section];
  struct section_draft *section = &rewrite->sections.items[field.section];
  size_t bytes = elf_relocation_bytes(original);
  Elf64_Rela entry;
  elf_read_relocation(original, field.offset / bytes, &entry);
  entry.r_offset = to + entry.r_offset % CUBIN_INSTRUCTION_BYTES;
  write_at(section, is_copy ? section->content.length : field.offset, &entry, bytes);
}

void cubin_move_instruction(struct cubin_rewrite *rewrite, const struct cubin_function *function,
                            uint32_t from, uint32_t to) {
  const struct function_fields *fields = cubin_fields_of(rewrite->cubin, function);
  struct function_changes *changes = &rewrite->changes[cubin_index_of(rewrite->cubin, function)];
  ASSERT_OR_RETURN(to % CUBIN_INSTRUCTION_BYTES == 0);
  for (size_t i = first_reference_from(fields, from); i < fields->references.count; i++) {
    const struct reference *reference = &fields->references.items[i];
    if (reference->instruction != from) break;
    if (!changes->is_moved) changes->is_moved = memory_zeroed(fields->references.count * sizeof(bool));
    if (reference->is_relocation)
      move_relocation(rewrite, reference->field, to, changes->is_moved[i]);
    else if (!changes->is_moved[i])
      write_at(&rewrite->sections.items[reference->field.section], reference->field.offset, &to, sizeof to);
    changes->is_moved[i] = true;
  }
}

static void raise_own_registers(struct cubin_rewrite *rewrite, const struct cubin_function *function,
                                uint32_t registers) {
  const struct function_fields *fields = cubin_fields_of(rewrite->cubin, function);
  raise_field(rewrite, fields->registers, sizeof(uint32_t), registers);
  if (function->register_limit) raise_field(rewrite, fields->register_limit, sizeof(uint16_t), registers);
  Elf64_Word *info = &rewrite->sections.items[fields->text_section].header.sh_info;
  uint32_t in_header = *info >> TEXT_INFO_REGISTERS_SHIFT;
  if (in_header && in_header < registers)
    *info = (*info & TEXT_INFO_SYMBOL_MASK) | registers << TEXT_INFO_REGISTERS_SHIFT;
}

void cubin_raise_registers(struct cubin_rewrite *rewrite, const struct cubin_function *function,
                           uint32_t registers) {
  ASSERT_OR_RETURN(registers <= MOST_REGISTERS);
  raise_own_registers(rewrite, function, registers);
  LIST_EACH (kernel, function->kernels)
    raise_own_registers(rewrite, &rewrite->cubin->functions.items[*kernel], registers);
}

static uint32_t saturated_sum(uint32_t a, uint32_t b) { return a > UINT32_MAX - b ? UINT32_MAX : a + b; }

// A kernel with an unbounded stack stays so: the context's limit gives it its stack.
void cubin_reserve_stack(struct cubin_rewrite *rewrite, const struct cubin_function *function,
                         uint32_t bytes) {
  const struct cubin *cubin = rewrite->cubin;
  bytes = (uint32_t)rounded_up(bytes, STACK_ALIGNMENT);
  LIST_EACH (index, function->kernels) {
    const struct cubin_function *kernel = &cubin->functions.items[*index];
    const struct function_fields *fields = cubin_fields_of(cubin, kernel);
    raise_field(rewrite, fields->stack_bytes, sizeof(uint32_t), saturated_sum(kernel->stack_bytes, bytes));
    // Whatever adds up the frames along the call graph then comes to the same total.
    raise_field(rewrite, fields->frame_bytes, sizeof(uint32_t), saturated_sum(kernel->frame_bytes, bytes));
  }
}

static bool has_symbol(const struct cubin_rewrite *rewrite, const char *name) {
  const struct section_draft *table = &rewrite->sections.items[rewrite->elf->symbol_section];
  struct slice names = rewrite->sections.items[table->header.sh_link].content;
  Elf64_Sym symbol;
  for (size_t at = 0; elf_read_at(table->content, at, &symbol, sizeof symbol); at += sizeof symbol) {
    const char *other = elf_string_at(names, symbol.st_name);
    if (other && !strcmp(other, name)) return true;
  }
  return false;
}

// A symbol goes at the end, so that no other one's number changes.
static void add_symbol(struct cubin_rewrite *rewrite, const char *name, Elf64_Sym symbol) {
  struct section_draft *table = &rewrite->sections.items[rewrite->elf->symbol_section];
  symbol.st_name = append_string(&rewrite->sections.items[table->header.sh_link], name);
  // ptxas gives the number of all symbols here, and the linker that of the local ones, which come first.
  if (table->header.sh_info == table->content.length / sizeof symbol) table->header.sh_info++;
  append(table, &symbol, sizeof symbol);
}

// Compilers put the constants of a whole cubin after its other constants, but before its text.
static uint64_t place_for_constants(const struct elf_file *elf) {
  uint64_t first_text = UINT64_MAX;
  LIST_EACH (section, elf->sections)
    if (section->header.sh_flags & SHF_EXECINSTR && section->header.sh_offset < first_text)
      first_text = section->header.sh_offset;
  uint64_t place = sizeof(Elf64_Ehdr);
  LIST_EACH (section, elf->sections) {
    uint64_t end = section->header.sh_offset + section->content.length;
    if (section->content.length && end <= first_text && end > place) place = end;
  }
  return place;
}

static void add_constants_section(struct cubin_rewrite *rewrite) {
  Elf64_Shdr header = {
      .sh_name = append_string(&rewrite->sections.items[rewrite->elf->header.e_shstrndx], CONSTANTS_SECTION),
      .sh_type = SHT_PROGBITS,
      .sh_flags = SHF_ALLOC,
      .sh_offset = place_for_constants(rewrite->elf),
  };
  rewrite->constants_section = (uint32_t)rewrite->sections.count;
  LIST_ADD(rewrite->sections)->header = header;
  add_symbol(rewrite, CONSTANTS_SECTION,
             (Elf64_Sym){.st_info = ELF64_ST_INFO(STB_LOCAL, STT_SECTION),
                         .st_shndx = (Elf64_Section)rewrite->constants_section});
}

bool cubin_add_constant(struct cubin_rewrite *rewrite, const char *name, struct slice content,
                        struct cubin_constant *constant, struct error *error) {
  if (has_symbol(rewrite, name)) return error_set(error, "its machine code already has a symbol %s", name);
  size_t offset = 0;
  if (rewrite->constants_section) {
    const struct section_draft *section = &rewrite->sections.items[rewrite->constants_section];
    if (section->header.sh_type != SHT_PROGBITS) return elf_damaged(error, "its constants have no content");
    offset = rounded_up(section->content.length, CONSTANT_ALIGNMENT);
  }
  if (offset + content.length > BANK_BYTES)
    return error_set(error, "its __constant__ variables leave no room for the %zu bytes that the checks need",
                     content.length);

  if (!rewrite->constants_section) add_constants_section(rewrite);
  struct section_draft *section = &rewrite->sections.items[rewrite->constants_section];
  if (section->header.sh_addralign < CONSTANT_ALIGNMENT) section->header.sh_addralign = CONSTANT_ALIGNMENT;
  write_at(section, offset, content.text, content.length);
  add_symbol(rewrite, name,
             (Elf64_Sym){.st_info = ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT),
                         .st_shndx = (Elf64_Section)rewrite->constants_section,
                         .st_value = offset,
                         .st_size = content.length});
  *constant = (struct cubin_constant){CONSTANTS_BANK, (uint32_t)offset};
  return true;
}

static uint64_t end_of_sections(const struct elf_file *elf) {
  uint64_t end = sizeof(Elf64_Ehdr);
  LIST_EACH (section, elf->sections)
    if (section->header.sh_offset + section->content.length > end)
      end = section->header.sh_offset + section->content.length;
  return end;
}

// The manifest's section is added to a copy of the list, which leaves the rewrite as it is.
struct unit_code cubin_rewrite_finish(const struct cubin_rewrite *rewrite, const char *manifest) {
  size_t count = rewrite->sections.count;
  if (!manifest) return layout_write(rewrite->elf, rewrite->sections.items, count);

  struct section_draft *sections = memory_zeroed((count + 1) * sizeof *sections);
  memcpy(sections, rewrite->sections.items, count * sizeof *sections);
  struct section_draft *names = &sections[rewrite->elf->header.e_shstrndx];
  names->own_bytes = NULL;
  sections[count] = (struct section_draft){
      .header = {.sh_name = append_string(names, MANIFEST_SECTION),
                 .sh_type = SHT_PROGBITS,
                 .sh_offset = end_of_sections(rewrite->elf),
                 .sh_addralign = 1},
      .content = {manifest, strlen(manifest) + 1},
  };
  struct unit_code image = layout_write(rewrite->elf, sections, count + 1);
  free(names->own_bytes);
  free(sections);
  return image;
}

const char *cubin_stored_manifest(struct slice image) {
  struct elf_file elf;
  struct error error;
  const char *manifest = NULL;
  if (elf_read_sections(&elf, image, &error)) {
    const struct elf_section *last = &elf.sections.items[elf.sections.count - 1];
    if (!strcmp(last->name, MANIFEST_SECTION)) manifest = elf_string_at(last->content, 0);
  }
  elf_free(&elf);
  return manifest;
}

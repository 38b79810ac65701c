// Opens a cubin, and lists its functions from its sections and symbols.
#include "inject/kernels/machine/cubin/cubin_file.h"

#include "base/order.h"
#include "base/text.h"
#include "inject/kernels/machine/cubin/layout.h"

#include <stdlib.h>
#include <string.h>

// CUDA 13 changed the ELF header's flags.
enum { ABI_OF_CUDA_12 = 7, ABI_OF_CUDA_13 = 8 };
enum { ARCHITECTURE_MASK = 0xff, ARCHITECTURE_SHIFT_OF_CUDA_13 = 8 };
enum { SPECIFIC_FLAG_OF_CUDA_12 = 0x800, SPECIFIC_FLAG_OF_CUDA_13 = 0x8 };

enum { SYMBOL_IS_KERNEL = 0x10 };
enum { MOST_NEW_SECTIONS = 2 }; // that a rewrite adds: the constants and the manifest
enum { TEXT_FLAGS_BARRIERS_SHIFT = 20, TEXT_FLAGS_BARRIERS_MASK = 0x7f }; // where no attribute has them
enum { FIRST_ARCHITECTURE = 70, FIRST_ARCHITECTURE_WITH_CAPSULES = 100 }; // earlier instructions are shorter
enum { MOST_IMAGE_BYTES = 1 << 30 };                                      // so that offsets fit 32 bits

struct cubin_function *cubin_function_of_section(const struct cubin *cubin, uint64_t section) {
  return section < cubin->file->elf.sections.count ? cubin->file->function_of_section[section] : NULL;
}

struct cubin_function *cubin_function_around_symbol(const struct cubin *cubin, uint64_t symbol) {
  const struct elf_file *elf = &cubin->file->elf;
  if (symbol >= elf->symbols.count) return NULL;
  return cubin_function_of_section(cubin, elf->symbols.items[symbol].entry.st_shndx);
}

struct cubin_function *cubin_function_of_symbol(const struct cubin *cubin, uint64_t symbol) {
  struct cubin_function *function = cubin_function_around_symbol(cubin, symbol);
  return function && cubin_fields_of(cubin, function)->symbol == symbol ? function : NULL;
}

static bool read_architecture(struct cubin *cubin, struct error *error) {
  const Elf64_Ehdr *header = &cubin->file->elf.header;
  unsigned version = header->e_ident[EI_ABIVERSION];
  if (version == ABI_OF_CUDA_12) {
    cubin->architecture = header->e_flags & ARCHITECTURE_MASK;
    cubin->is_architecture_specific = header->e_flags & SPECIFIC_FLAG_OF_CUDA_12;
  } else if (version == ABI_OF_CUDA_13) {
    cubin->architecture = header->e_flags >> ARCHITECTURE_SHIFT_OF_CUDA_13 & ARCHITECTURE_MASK;
    cubin->is_architecture_specific = header->e_flags & SPECIFIC_FLAG_OF_CUDA_13;
  } else {
    return error_set(error, "its machine code is in a form that gputally does not know (ELF ABI %u)",
                     version);
  }
  if (cubin->architecture < FIRST_ARCHITECTURE)
    return error_set(error, "its machine code is for sm_%u, which gputally cannot read", cubin->architecture);
  cubin->is_relocatable = header->e_type == ET_REL;
  return true;
}

static bool is_text(const struct elf_section *section) {
  return section->header.sh_type == SHT_PROGBITS && section->header.sh_flags & SHF_EXECINSTR;
}

static bool add_function(struct cubin *cubin, uint32_t index, struct error *error) {
  const struct elf_file *elf = &cubin->file->elf;
  const struct elf_section *section = &elf->sections.items[index];
  uint32_t number = section->header.sh_info & TEXT_INFO_SYMBOL_MASK;
  if (!index || number >= elf->symbols.count) return elf_damaged(error, "a function has no symbol");
  const struct elf_symbol *symbol = &elf->symbols.items[number];
  if (symbol->entry.st_shndx != index || symbol->entry.st_value)
    return elf_damaged(error, "a function's symbol is not at its start");
  if (section->content.length % CUBIN_INSTRUCTION_BYTES)
    return elf_damaged(error, "a function ends inside an instruction");
  cubin->file->fields[cubin->functions.count] =
      (struct function_fields){.text_section = index, .symbol = number};
  *LIST_ADD(cubin->functions) = (struct cubin_function){
      .name = symbol->name,
      .is_kernel = symbol->entry.st_other & SYMBOL_IS_KERNEL,
      .text = section->content,
      .registers = section->header.sh_info >> TEXT_INFO_REGISTERS_SHIFT,
      .barriers = section->header.sh_flags >> TEXT_FLAGS_BARRIERS_SHIFT & TEXT_FLAGS_BARRIERS_MASK,
  };
  return true;
}

static bool list_functions(struct cubin *cubin, struct error *error) {
  struct cubin_file *file = cubin->file;
  size_t sections = file->elf.sections.count;
  file->fields = memory_zeroed(sections * sizeof *file->fields);
  file->function_of_section = memory_zeroed(sections * sizeof(struct cubin_function *));
  for (uint32_t i = 0; i < sections; i++)
    if (is_text(&file->elf.sections.items[i]) && !add_function(cubin, i, error)) return false;
  LIST_EACH (function, cubin->functions)
    file->function_of_section[cubin_fields_of(cubin, function)->text_section] = function;
  return true;
}

// The kernel whose shared memory the section is, or NULL.
static struct cubin_function *owner_of_shared_memory(const struct cubin *cubin, uint64_t index) {
  const struct elf_file *elf = &cubin->file->elf;
  if (index >= elf->sections.count) return NULL;
  const struct elf_section *section = &elf->sections.items[index];
  if (!text_starts_with(section->name, ".nv.shared.")) return NULL;
  return cubin_function_of_section(cubin, section->header.sh_info);
}

// An inner function's symbol is $KERNEL$NAME.
static const char *source_name(const char *symbol) {
  const char *separator = symbol[0] == '$' ? strchr(symbol + 1, '$') : NULL;
  return separator ? separator + 1 : symbol;
}

static bool read_symbol(struct cubin *cubin, uint32_t number, struct error *error) {
  const struct elf_symbol *symbol = &cubin->file->elf.symbols.items[number];
  uint64_t offset = symbol->entry.st_value;
  uint64_t bytes = symbol->entry.st_size;
  unsigned type = ELF64_ST_TYPE(symbol->entry.st_info);

  struct cubin_function *outer = cubin_function_around_symbol(cubin, number);
  if (outer && type == STT_FUNC && !cubin_function_of_symbol(cubin, number)) {
    if (offset % CUBIN_INSTRUCTION_BYTES || offset > outer->text.length ||
        bytes > outer->text.length - offset)
      return elf_damaged(error, "a function lies outside its section");
    *LIST_ADD(outer->inner_functions) =
        (struct cubin_inner_function){source_name(symbol->name), (uint32_t)offset, (uint32_t)bytes};
  }

  struct cubin_function *kernel = owner_of_shared_memory(cubin, symbol->entry.st_shndx);
  if (kernel && type == STT_OBJECT && offset <= kernel->shared_bytes &&
      bytes <= kernel->shared_bytes - offset)
    *LIST_ADD(kernel->shared_variables) =
        (struct cubin_variable){symbol->name, (uint32_t)offset, (uint32_t)bytes};
  return true;
}

static bool read_shared_memory_and_symbols(struct cubin *cubin, struct error *error) {
  const struct elf_file *elf = &cubin->file->elf;
  for (uint32_t i = 0; i < elf->sections.count; i++) {
    struct cubin_function *kernel = owner_of_shared_memory(cubin, i);
    if (kernel) kernel->shared_bytes = (uint32_t)elf->sections.items[i].header.sh_size;
  }
  for (uint32_t i = 0; i < elf->symbols.count; i++)
    if (!read_symbol(cubin, i, error)) return false;
  return true;
}

// All of these records start with an offset.
static int by_offset(const void *a, const void *b) {
  return order_ascending(*(const uint32_t *)a, *(const uint32_t *)b);
}

static void sort_by_offset(const struct cubin *cubin, struct cubin_function *function) {
  LIST_SORT(function->marks, by_offset);
  LIST_SORT(function->jumps, by_offset);
  LIST_SORT(function->relocations, by_offset);
  LIST_SORT(cubin_fields_of(cubin, function)->references, by_offset);
}

// From sm_100 on, a cubin has a second form of its code, from which the driver may make the first again.
static bool has_capsules(const struct cubin *cubin) {
  LIST_EACH (section, cubin->file->elf.sections)
    if (text_starts_with(section->name, ".nv.capmerc")) return true;
  return cubin->architecture >= FIRST_ARCHITECTURE_WITH_CAPSULES;
}

static bool read_cubin(struct cubin *cubin, struct slice image, struct error *error) {
  struct elf_file *elf = &cubin->file->elf;
  if (image.length > MOST_IMAGE_BYTES) return error_set(error, "its machine code is larger than 1 GB");
  if (!elf_read_sections(elf, image, error) || !read_architecture(cubin, error)) return false;
  if (has_capsules(cubin))
    cubin->unpatchable = "gputally cannot patch the machine code of this GPU";
  else if (elf->header.e_type != ET_EXEC)
    cubin->unpatchable = "its machine code has yet to be linked";
  else if (elf->sections.count + MOST_NEW_SECTIONS >= SHN_LORESERVE)
    cubin->unpatchable = "its machine code has too many sections";
  else if (!layout_is_sound(elf))
    return elf_damaged(error, "its sections overlap or are not aligned");

  bool is_read = elf_read_symbols(elf, error) && list_functions(cubin, error) &&
                 read_shared_memory_and_symbols(cubin, error) && cubin_read_attributes(cubin, error) &&
                 cubin_read_relocations(cubin, error);
  if (!is_read) return false;
  LIST_EACH (function, cubin->functions) sort_by_offset(cubin, function);
  cubin_follow_calls(cubin);
  return true;
}

struct cubin *cubin_open(struct slice image, struct error *error) {
  struct cubin *cubin = NEW(struct cubin);
  cubin->file = NEW(struct cubin_file);
  if (read_cubin(cubin, image, error)) return cubin;
  cubin_close(cubin);
  return NULL;
}

static void free_function(struct cubin_function *function, struct function_fields *fields) {
  free(function->parameters.items);
  free(function->shared_variables.items);
  free(function->marks.items);
  free(function->jumps.items);
  free(function->relocations.items);
  free(function->inner_functions.items);
  free(function->callees.items);
  free(function->kernels.items);
  free(function->external_callees.items);
  free(fields->references.items);
  free(fields->reason);
}

void cubin_close(struct cubin *cubin) {
  if (!cubin) return;
  LIST_EACH (function, cubin->functions) free_function(function, cubin_fields_of(cubin, function));
  free(cubin->functions.items);
  free(cubin->file->fields);
  free(cubin->file->function_of_section);
  elf_free(&cubin->file->elf);
  free(cubin->file);
  free(cubin);
}

const struct cubin_function *cubin_find_function(const struct cubin *cubin, const char *name) {
  LIST_EACH (function, cubin->functions)
    if (!strcmp(function->name, name)) return function;
  return NULL;
}

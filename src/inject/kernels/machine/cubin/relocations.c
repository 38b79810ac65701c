// Reads the relocations: those in each function's text, and those in data that take a function's address.
#include "inject/kernels/machine/cubin/cubin_file.h"

// The types for the target of a call, before sm_90 and from it on.
enum { R_CUDA_ABS47_34 = 0x3a, R_CUDA_ABS55_16_34 = 0x4b };

bool cubin_relocation_is_call(const struct cubin_relocation *relocation) {
  return relocation->type == R_CUDA_ABS47_34 || relocation->type == R_CUDA_ABS55_16_34;
}

static bool read_relocation(struct cubin *cubin, struct field field, Elf64_Rela entry) {
  const struct elf_file *elf = &cubin->file->elf;
  uint32_t changed_section = elf->sections.items[field.section].header.sh_info;
  uint64_t number = ELF64_R_SYM(entry.r_info);
  if (number >= elf->symbols.count) return false;
  const struct elf_symbol *symbol = &elf->symbols.items[number];
  struct cubin_relocation relocation = {
      .offset = (uint32_t)(entry.r_offset - entry.r_offset % CUBIN_INSTRUCTION_BYTES),
      .type = ELF64_R_TYPE(entry.r_info),
      .symbol = symbol->name,
      .addend = entry.r_addend,
  };

  struct cubin_function *target = cubin_function_around_symbol(cubin, number);
  if (target) {
    uint64_t offset = symbol->entry.st_value + (uint64_t)entry.r_addend;
    if (offset > target->text.length) return false;
    relocation.function = target;
    relocation.function_offset = (uint32_t)offset;
    if (!offset && !target->is_kernel && !cubin_relocation_is_call(&relocation))
      target->is_address_taken = true;
  }

  struct cubin_function *function = cubin_function_of_section(cubin, changed_section);
  if (!function) return true;
  if (entry.r_offset >= function->text.length) return false;
  *LIST_ADD(function->relocations) = relocation;
  struct function_fields *fields = cubin_fields_of(cubin, function);
  *LIST_ADD(fields->references) = (struct reference){relocation.offset, field, .is_relocation = true};
  return true;
}

static bool read_section(struct cubin *cubin, uint32_t index) {
  const struct elf_file *elf = &cubin->file->elf;
  const struct elf_section *section = &elf->sections.items[index];
  size_t entry_bytes = elf_relocation_bytes(section);
  if (section->header.sh_info >= elf->sections.count || section->content.length % entry_bytes) return false;
  bool is_loaded = elf->sections.items[section->header.sh_info].header.sh_flags & (SHF_ALLOC | SHF_EXECINSTR);
  if (!is_loaded) return true; // debug information
  Elf64_Rela entry;
  for (size_t i = 0; elf_read_relocation(section, i, &entry); i++)
    if (!read_relocation(cubin, (struct field){index, (uint32_t)(i * entry_bytes)}, entry)) return false;
  return true;
}

bool cubin_read_relocations(struct cubin *cubin, struct error *error) {
  const struct elf_file *elf = &cubin->file->elf;
  for (uint32_t i = 1; i < elf->sections.count; i++)
    if (elf_has_relocations(&elf->sections.items[i]) && !read_section(cubin, i))
      return elf_damaged(error, "a relocation refers to something that it lacks");
  return true;
}

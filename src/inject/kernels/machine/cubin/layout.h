// Lays out an ELF file again after its sections have grown. They keep their order and their alignment, and
// each segment keeps its sections.
#pragma once

#include "inject/kernels/machine/cubin/elf_file.h"
#include "inject/kernels/shadow/instrumenter.h"

// A section of the new file. The first ones are the original's, by index, and any further ones are new.
struct section_draft {
  Elf64_Shdr header;    // sh_offset is the original's; a new section goes before what was at its offset
  struct slice content; // no shorter than the original's
  char *own_bytes;      // the content, once it differs from the original's
  size_t capacity;
};

// Whether the sections lie apart from each other, and have alignments that a compiler could have given
// them. Only such a file can be laid out again.
bool layout_is_sound(const struct elf_file *elf);

struct unit_code layout_write(const struct elf_file *original, const struct section_draft *sections,
                              size_t count);

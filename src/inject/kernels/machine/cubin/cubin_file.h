// What the files of this folder know of a cubin besides `struct cubin`: where in the ELF file each fact is.
#pragma once

#include "inject/kernels/machine/cubin/cubin.h"
#include "inject/kernels/machine/cubin/elf_file.h"

// The place of a value in the file. Its section is 0 if the file lacks the value.
struct field {
  uint32_t section, offset;
};

// A value that is the offset of an instruction: part of an attribute, or the start of a relocation.
struct reference {
  uint32_t instruction;
  struct field field;
  bool is_relocation;
};

struct function_fields {
  uint32_t text_section, symbol;
  struct field registers, frame_bytes, stack_bytes; // of 32 bits
  struct field register_limit;                      // of 16 bits
  LIST(struct reference) references;                // by instruction
  char *reason;                                     // what `unpatchable` points to, if it had to be made
};

struct cubin_file {
  struct elf_file elf;
  struct function_fields *fields;              // one for each function
  struct cubin_function **function_of_section; // NULL for a section that is not text
};

// A section of text has its function's symbol in the low bits of sh_info. Before sm_90, the high bits are the
// number of registers.
enum { TEXT_INFO_REGISTERS_SHIFT = 24, TEXT_INFO_SYMBOL_MASK = 0xffffff };

static inline size_t cubin_index_of(const struct cubin *cubin, const struct cubin_function *function) {
  return (size_t)(function - cubin->functions.items);
}

static inline struct function_fields *cubin_fields_of(const struct cubin *cubin,
                                                      const struct cubin_function *function) {
  return &cubin->file->fields[cubin_index_of(cubin, function)];
}

// These take any number, and give NULL if there is no such function. For the second, the symbol may lie
// anywhere in the function's text. For the third, it must be the function's own.
struct cubin_function *cubin_function_of_section(const struct cubin *cubin, uint64_t section);
struct cubin_function *cubin_function_around_symbol(const struct cubin *cubin, uint64_t symbol);
struct cubin_function *cubin_function_of_symbol(const struct cubin *cubin, uint64_t symbol);

// The steps of cubin_open, in their order, after the functions are listed.
bool cubin_read_attributes(struct cubin *cubin, struct error *error);
bool cubin_read_relocations(struct cubin *cubin, struct error *error);
void cubin_follow_calls(struct cubin *cubin);

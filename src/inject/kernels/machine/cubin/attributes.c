// Reads the sections .nv.info and .nv.info.FUNCTION, in which the compiler tells the driver about the code.
// The attributes' names are those that `cuobjdump -elf` prints, without EIATTR_.
#include "inject/kernels/machine/cubin/cubin_file.h"

#include "base/text.h"

enum attribute_name {
  MAX_THREADS = 0x05,
  PARAM_CBANK = 0x0a,
  EXTERNS = 0x0f,
  REQNTID = 0x10,
  FRAME_SIZE = 0x11,
  MIN_STACK_SIZE = 0x12,
  KPARAM_INFO = 0x17,
  MAXREG_COUNT = 0x1b,
  EXIT_INSTR_OFFSETS = 0x1c,
  S2RCTAID_INSTR_OFFSETS = 0x1d,
  CRS_STACK_SIZE = 0x1e,
  MAX_STACK_SIZE = 0x23,
  LD_CACHEMOD_INSTR_OFFSETS = 0x25,
  LOAD_CACHE_REQUEST = 0x26,
  ATOM_SYS_INSTR_OFFSETS = 0x27,
  COOP_GROUP_INSTR_OFFSETS = 0x28,
  COOP_GROUP_MASK_REGIDS = 0x29,
  ATOMF16_EMUL_INSTR_OFFSETS = 0x2d,
  ATOM16_EMUL_INSTR_REG_MAP = 0x2e,
  REGCOUNT = 0x2f,
  INT_WARP_WIDE_INSTR_OFFSETS = 0x31,
  SHARED_SCRATCH = 0x32,
  STATISTICS = 0x33,
  INDIRECT_BRANCH_TARGETS = 0x34,
  SW_WAR = 0x36,
  CUDA_API_VERSION = 0x37,
  MBARRIER_INSTR_OFFSETS = 0x39,
  SAM_REGION_STACK_SIZE = 0x3b,
  PER_REG_TARGET_PERF_STATS = 0x3c,
  CTA_PER_CLUSTER = 0x3d,
  EXPLICIT_CLUSTER = 0x3e,
  MAX_CLUSTER_RANK = 0x3f,
  RESERVED_SMEM_0_SIZE = 0x42,
  UNUSED_LOAD_BYTE_OFFSET = 0x44,
  KPARAM_INFO_V2 = 0x45,
  SYSCALL_OFFSETS = 0x46,
  SW_WAR_MEMBAR_SYS_INSTR_OFFSETS = 0x47,
  NUM_BARRIERS = 0x4c,
  PERF_STATISTICS = 0x4e,
  ANNOTATIONS = 0x55,
  STACK_CANARY_TRAP_OFFSETS = 0x57,
  LOCAL_CTA_ASYNC_STORE_OFFSETS = 0x59,
  BLOCKS_ARE_CLUSTERS = 0x5b,
  SYSCALLS_FALLBACK = 0x5d,
  LANGUAGE = 0x66,
};
enum { COMPATIBILITY_ACCELERATOR_TARGET = 9 }; // in .nv.compat, whose records have the same form

enum attribute_format { FORMAT_FLAG = 1, FORMAT_BYTE, FORMAT_HALF_WORD, FORMAT_WITH_CONTENT };

// A section is a run of these. With a content, `value` is the size of that, and it follows.
struct attribute_header {
  uint8_t format, name;
  uint16_t value;
};

struct attribute {
  struct attribute_header header;
  struct slice content; // words of 32 bits
  struct field field;   // of the content
};

// The attributes that are lists of instructions. Each entry starts with an instruction's offset.
static const struct instruction_list {
  enum attribute_name name;
  uint32_t entry_words;
  enum cubin_mark_kind kind;
} instruction_lists[] = {
    {EXIT_INSTR_OFFSETS, 1, MARK_EXIT},
    {COOP_GROUP_INSTR_OFFSETS, 1, MARK_WARP_COLLECTIVE},
    {INT_WARP_WIDE_INSTR_OFFSETS, 1, MARK_WARP_COLLECTIVE},
    {MBARRIER_INSTR_OFFSETS, 4, MARK_MBARRIER},
    {SYSCALL_OFFSETS, 1, MARK_SYSTEM_CALL},
    {UNUSED_LOAD_BYTE_OFFSET, 2, MARK_UNUSED_LOAD_BYTES},
    {ATOM16_EMUL_INSTR_REG_MAP, 2, MARK_NARROW_ATOMIC},
    {ATOMF16_EMUL_INSTR_OFFSETS, 1, MARK_NARROW_ATOMIC},
    {S2RCTAID_INSTR_OFFSETS, 1, MARK_OTHER},
    {LD_CACHEMOD_INSTR_OFFSETS, 1, MARK_OTHER},
    {ATOM_SYS_INSTR_OFFSETS, 1, MARK_OTHER},
    {SW_WAR_MEMBAR_SYS_INSTR_OFFSETS, 1, MARK_OTHER},
    {STACK_CANARY_TRAP_OFFSETS, 1, MARK_OTHER},
    {LOCAL_CTA_ASYNC_STORE_OFFSETS, 1, MARK_OTHER},
};

// The attributes whose content is not needed, and is known to name no instruction.
static const enum attribute_name ignored[] = {
    CRS_STACK_SIZE,
    MAX_STACK_SIZE,
    LOAD_CACHE_REQUEST,
    COOP_GROUP_MASK_REGIDS,
    SHARED_SCRATCH,
    STATISTICS,
    PER_REG_TARGET_PERF_STATS,
    SW_WAR,
    CUDA_API_VERSION,
    SAM_REGION_STACK_SIZE,
    RESERVED_SMEM_0_SIZE,
    PERF_STATISTICS,
    SYSCALLS_FALLBACK,
    LANGUAGE,
};

static uint32_t word_count(const struct attribute *attribute) {
  return (uint32_t)(attribute->content.length / sizeof(uint32_t));
}

// 0 past the content's end.
static uint32_t word_at(const struct attribute *attribute, uint32_t index) {
  uint32_t word = 0;
  elf_read_at(attribute->content, index * sizeof word, &word, sizeof word);
  return word;
}

static struct field field_of_word(const struct attribute *attribute, uint32_t index) {
  return (struct field){attribute->field.section,
                        attribute->field.offset + index * (uint32_t)sizeof(uint32_t)};
}

// An attribute that is not understood may hold offsets of instructions, which patching would make wrong.
static bool is_harmless(const struct attribute *attribute) {
  for (size_t i = 0; i < COUNT_OF(ignored); i++)
    if (ignored[i] == attribute->header.name) return true;
  return !attribute->content.length;
}

static bool is_instruction(const struct cubin_function *function, uint32_t offset) {
  return offset % CUBIN_INSTRUCTION_BYTES == 0 && offset < function->text.length;
}

// Each function from here to read_function_attribute returns whether it has understood the attribute.

// The mark's offset is the attribute's word at `index`.
static bool add_mark(const struct cubin *cubin, struct cubin_function *function,
                     const struct attribute *attribute, uint32_t index, struct cubin_mark mark) {
  mark.offset = word_at(attribute, index);
  if (!is_instruction(function, mark.offset)) return false;
  *LIST_ADD(function->marks) = mark;
  struct function_fields *fields = cubin_fields_of(cubin, function);
  *LIST_ADD(fields->references) =
      (struct reference){.instruction = mark.offset, .field = field_of_word(attribute, index)};
  return true;
}

static bool read_instruction_list(const struct cubin *cubin, struct cubin_function *function,
                                  const struct attribute *attribute, const struct instruction_list *list) {
  if (word_count(attribute) % list->entry_words) return false;
  for (uint32_t i = 0; i < word_count(attribute); i += list->entry_words) {
    struct cubin_mark mark = {.kind = list->kind};
    if (list->entry_words > 1) mark.detail = word_at(attribute, i + 1);
    if (!add_mark(cubin, function, attribute, i, mark)) return false;
  }
  return true;
}

// Each entry is the branch's offset, a word of flags, the number of targets, and the targets.
static bool read_indirect_branches(const struct cubin *cubin, struct cubin_function *function,
                                   const struct attribute *attribute) {
  enum { COUNT_WORD = 2, WORDS_BEFORE_TARGETS = 3 };
  for (uint32_t i = 0; i < word_count(attribute);) {
    uint32_t branch = word_at(attribute, i);
    uint64_t end = (uint64_t)i + WORDS_BEFORE_TARGETS + word_at(attribute, i + COUNT_WORD);
    if (end > word_count(attribute)) return false;
    if (!add_mark(cubin, function, attribute, i, (struct cubin_mark){.kind = MARK_INDIRECT_BRANCH}))
      return false;
    for (i += WORDS_BEFORE_TARGETS; i < end; i++) {
      if (!is_instruction(function, word_at(attribute, i))) return false;
      *LIST_ADD(function->jumps) = (struct cubin_jump){branch, word_at(attribute, i)};
    }
  }
  return true;
}

// Each entry is a kind and an offset. Only profilers read them, so an unknown kind just ends the list.
static bool read_annotations(const struct cubin *cubin, struct cubin_function *function,
                             const struct attribute *attribute) {
  enum { KIND_SPILL = 1 };
  for (uint32_t i = 0; i + 1 < word_count(attribute) && word_at(attribute, i) == KIND_SPILL; i += 2)
    if (!add_mark(cubin, function, attribute, i + 1, (struct cubin_mark){.kind = MARK_SPILL})) return false;
  return true;
}

static bool read_parameter(struct cubin_function *function, const struct attribute *attribute) {
  enum { SIZE_SHIFT = 18, MOST_PARAMETERS = 32768 };
  struct {
    uint32_t index;
    uint16_t ordinal, offset;
    uint32_t size_and_flags;
  } entry;
  if (!elf_read_at(attribute->content, 0, &entry, sizeof entry) || entry.ordinal >= MOST_PARAMETERS)
    return false;
  uint32_t bytes = entry.size_and_flags >> SIZE_SHIFT;
  if (attribute->header.name == KPARAM_INFO_V2) bytes = (uint16_t)entry.size_and_flags;
  while (function->parameters.count <= entry.ordinal) (void)LIST_ADD(function->parameters);
  function->parameters.items[entry.ordinal] = (struct cubin_parameter){entry.offset, bytes};
  return true;
}

static bool read_externals(const struct cubin *cubin, struct cubin_function *function,
                           const struct attribute *attribute) {
  const struct elf_file *elf = &cubin->file->elf;
  for (uint32_t i = 0; i < word_count(attribute); i++) {
    uint32_t symbol = word_at(attribute, i);
    if (symbol >= elf->symbols.count) return false;
    *LIST_ADD(function->external_callees) = elf->symbols.items[symbol].name;
  }
  return true;
}

static uint32_t thread_count(const struct attribute *dimensions) {
  return word_at(dimensions, 0) * word_at(dimensions, 1) * word_at(dimensions, 2);
}

static bool read_function_attribute(const struct cubin *cubin, struct cubin_function *function,
                                    const struct attribute *attribute) {
  switch (attribute->header.name) {
  case MAX_THREADS: function->max_threads = thread_count(attribute); return true;
  case REQNTID: function->required_threads = thread_count(attribute); return true;
  case PARAM_CBANK: function->parameters_offset = (uint16_t)word_at(attribute, 1); return true;
  case NUM_BARRIERS: function->barriers = (uint8_t)attribute->header.value; return true;
  case CTA_PER_CLUSTER:
  case EXPLICIT_CLUSTER:
  case MAX_CLUSTER_RANK:
  case BLOCKS_ARE_CLUSTERS: function->uses_clusters = true; return true;
  case MAXREG_COUNT:
    if (attribute->header.format != FORMAT_HALF_WORD) return false;
    function->register_limit = attribute->header.value;
    cubin_fields_of(cubin, function)->register_limit =
        (struct field){attribute->field.section, attribute->field.offset - (uint32_t)sizeof(uint16_t)};
    return true;
  case KPARAM_INFO:
  case KPARAM_INFO_V2: return read_parameter(function, attribute);
  case EXTERNS: return read_externals(cubin, function, attribute);
  case INDIRECT_BRANCH_TARGETS: return read_indirect_branches(cubin, function, attribute);
  case ANNOTATIONS: return read_annotations(cubin, function, attribute);
  default: break;
  }
  for (size_t i = 0; i < COUNT_OF(instruction_lists); i++)
    if (instruction_lists[i].name == attribute->header.name)
      return read_instruction_list(cubin, function, attribute, &instruction_lists[i]);
  return is_harmless(attribute);
}

// In the section of the whole cubin, an attribute is a function's symbol and a value.
static bool read_common_attribute(const struct cubin *cubin, const struct attribute *attribute) {
  enum attribute_name name = attribute->header.name;
  if (name != REGCOUNT && name != FRAME_SIZE && name != MIN_STACK_SIZE) return is_harmless(attribute);
  if (word_count(attribute) != 2) return false;
  struct cubin_function *function = cubin_function_of_symbol(cubin, word_at(attribute, 0));
  if (!function) return true; // an inner function, or one that the linker dropped
  struct function_fields *fields = cubin_fields_of(cubin, function);
  uint32_t value = word_at(attribute, 1);
  struct field field = field_of_word(attribute, 1);
  if (name == REGCOUNT) {
    function->registers = value;
    fields->registers = field;
  } else if (name == FRAME_SIZE) {
    function->frame_bytes = value;
    fields->frame_bytes = field;
  } else {
    function->stack_bytes = value;
    fields->stack_bytes = field;
  }
  return true;
}

static void read_attribute(struct cubin *cubin, const Elf64_Shdr *section,
                           const struct attribute *attribute) {
  if (section->sh_type == SECTION_COMPATIBILITY) {
    if (attribute->header.name == COMPATIBILITY_ACCELERATOR_TARGET && (uint8_t)attribute->header.value)
      cubin->is_architecture_specific = true;
    return;
  }
  struct cubin_function *function = cubin_function_of_section(cubin, section->sh_info);
  if (!function) {
    if (!read_common_attribute(cubin, attribute) && !cubin->unpatchable)
      cubin->unpatchable = "its machine code has an attribute that gputally does not understand";
  } else if (!read_function_attribute(cubin, function, attribute) && !function->unpatchable) {
    struct function_fields *fields = cubin_fields_of(cubin, function);
    fields->reason =
        text_format("its machine code has an attribute (0x%02x) that gputally does not understand",
                    attribute->header.name);
    function->unpatchable = fields->reason;
  }
}

static bool read_section(struct cubin *cubin, uint32_t index) {
  const struct elf_section *section = &cubin->file->elf.sections.items[index];
  for (uint32_t at = 0; at < section->content.length;) {
    struct attribute attribute = {0};
    if (!elf_read_at(section->content, at, &attribute.header, sizeof attribute.header)) return false;
    if (attribute.header.format < FORMAT_FLAG || attribute.header.format > FORMAT_WITH_CONTENT) return false;
    at += sizeof attribute.header;
    attribute.field = (struct field){index, at};
    if (attribute.header.format == FORMAT_WITH_CONTENT) {
      if (attribute.header.value > section->content.length - at) return false;
      attribute.content = (struct slice){section->content.text + at, attribute.header.value};
      at += attribute.header.value;
    }
    read_attribute(cubin, &section->header, &attribute);
  }
  return true;
}

bool cubin_read_attributes(struct cubin *cubin, struct error *error) {
  enum { MOST_REGISTERS = 255 };
  const struct elf_file *elf = &cubin->file->elf;
  for (uint32_t i = 1; i < elf->sections.count; i++) {
    uint32_t type = elf->sections.items[i].header.sh_type;
    if ((type == SECTION_ATTRIBUTES || type == SECTION_COMPATIBILITY) && !read_section(cubin, i))
      return elf_damaged(error, "an attribute is cut short or has no known format");
  }
  LIST_EACH (function, cubin->functions) {
    if (function->registers > MOST_REGISTERS) return elf_damaged(error, "a function has too many registers");
    const struct function_fields *fields = cubin_fields_of(cubin, function);
    bool lacks_stack = function->is_kernel && !fields->stack_bytes.section;
    if (!function->unpatchable && (!fields->registers.section || lacks_stack))
      function->unpatchable = "its machine code does not say how many registers and how much stack it needs";
  }
  return true;
}

#include "inject/kernels/machine/cubin/line_table.h"

#include "base/order.h"
#include "base/table.h"
#include "inject/kernels/machine/cubin/cubin_file.h"

#include <stdlib.h>
#include <string.h>

// The opcodes that matter here, as DWARF numbers them.
enum { EXTENDED, COPY, ADVANCE_PC, ADVANCE_LINE, SET_FILE, CONST_ADD_PC = 8, FIXED_ADVANCE_PC };
enum { END_SEQUENCE = 1, SET_ADDRESS, NVIDIA_INLINED_CALL = 0x90, NVIDIA_SET_FUNCTION_NAME };
enum { FIRST_VERSION = 2, LAST_VERSION = 4, LAST_OPCODE = 255 };

// Reading past the end gives zeros, and sets `has_failed`.
struct cursor {
  struct slice content;
  size_t at;
  bool has_failed;
};

static bool has_more(const struct cursor *cursor) {
  return !cursor->has_failed && cursor->at < cursor->content.length;
}

static uint64_t take_number(struct cursor *cursor, size_t bytes) {
  uint64_t number = 0;
  if (elf_read_at(cursor->content, cursor->at, &number, bytes))
    cursor->at += bytes;
  else
    cursor->has_failed = true;
  return number;
}

// LEB128 has seven bits in each byte, and the eighth says that more follow.
static uint64_t take_leb128(struct cursor *cursor, bool is_signed) {
  enum { MORE = 0x80, SIGN = 0x40, VALUE = 0x7f, BITS = 7 };
  uint64_t number = 0;
  for (unsigned shift = 0; shift < 64; shift += BITS) {
    uint64_t byte = take_number(cursor, 1);
    number |= (byte & VALUE) << shift;
    if (byte & MORE) continue;
    if (is_signed && byte & SIGN && shift + BITS < 64) number |= UINT64_MAX << (shift + BITS);
    return number;
  }
  cursor->has_failed = true;
  return 0;
}

static uint64_t take_unsigned(struct cursor *cursor) { return take_leb128(cursor, false); }

static const char *take_string(struct cursor *cursor) {
  const char *string = elf_string_at(cursor->content, cursor->at);
  if (!string) {
    cursor->has_failed = true;
    return "";
  }
  cursor->at += strlen(string) + 1;
  return string;
}

// A cursor over the next bytes, which the first one then skips. Both count from the section's start.
static struct cursor take_part(struct cursor *cursor, uint64_t bytes) {
  if (bytes > cursor->content.length - cursor->at) cursor->has_failed = true;
  if (cursor->has_failed) return *cursor;
  struct cursor part = {.content = {cursor->content.text, cursor->at + bytes}, .at = cursor->at};
  cursor->at += bytes;
  return part;
}

// What the program's addresses need: each one is a relocation to a function.
struct address {
  const struct cubin_function *function;
  uint64_t offset;
  bool adds_content; // the relocation has no addend of its own
};

struct reader {
  const struct cubin *cubin;
  struct line_table *table;
  struct slice names;     // .debug_str
  struct table addresses; // by their offset in .debug_line
};

// The header of one line program.
struct program {
  uint64_t instruction_bytes;
  int line_base;
  unsigned line_range, opcode_base;
  uint8_t operand_counts[LAST_OPCODE + 1];
  size_t files_before, file_count;
  uint64_t names_offset; // of its unit's part of .debug_str
  bool has_names;
};

// The registers of DWARF's state machine. A sequence is a run of rows for one function.
struct sequence {
  const struct cubin_function *function; // NULL if the linker dropped it
  uint64_t offset, file, line;
  uint64_t context; // the caller's row, counted from 1 within the sequence
  uint64_t name;
  size_t rows_before;
};

static void read_addresses(struct reader *reader, uint32_t line_section) {
  const struct elf_file *elf = &reader->cubin->file->elf;
  LIST_EACH (section, elf->sections) {
    if (!elf_has_relocations(section) || section->header.sh_info != line_section) continue;
    Elf64_Rela entry;
    for (size_t i = 0; elf_read_relocation(section, i, &entry); i++) {
      uint64_t symbol = ELF64_R_SYM(entry.r_info);
      const struct cubin_function *function = cubin_function_around_symbol(reader->cubin, symbol);
      if (!function) continue;
      void **slot = table_slot(&reader->addresses, &entry.r_offset, sizeof entry.r_offset);
      if (!*slot) *slot = NEW(struct address);
      uint64_t offset = elf->symbols.items[symbol].entry.st_value + (uint64_t)entry.r_addend;
      *(struct address *)*slot = (struct address){function, offset, section->header.sh_type == SHT_REL};
    }
  }
}

static void read_files(struct line_table *table, struct cursor *header) {
  LIST(const char *) folders = {0};
  for (const char *folder = take_string(header); *folder; folder = take_string(header))
    *LIST_ADD(folders) = folder;
  for (const char *name = take_string(header); *name; name = take_string(header)) {
    struct line_file *file = LIST_ADD(table->files);
    file->name = name;
    uint64_t folder = take_unsigned(header);
    if (folder && folder <= folders.count && name[0] != '/') file->folder = folders.items[folder - 1];
    take_unsigned(header); // its time
    take_unsigned(header); // its size
  }
  free(folders.items);
}

static bool read_header(struct line_table *table, struct cursor *cursor, struct program *program) {
  uint64_t version = take_number(cursor, sizeof(uint16_t));
  if (version < FIRST_VERSION || version > LAST_VERSION) return false;
  struct cursor header = take_part(cursor, take_number(cursor, sizeof(uint32_t)));
  program->instruction_bytes = take_number(&header, 1);
  if (version == LAST_VERSION) take_number(&header, 1); // the operations in an instruction
  take_number(&header, 1);                              // whether rows start as statements
  program->line_base = (int)(int8_t)take_number(&header, 1);
  program->line_range = (unsigned)take_number(&header, 1);
  program->opcode_base = (unsigned)take_number(&header, 1);
  for (unsigned i = 1; i < program->opcode_base; i++)
    program->operand_counts[i] = (uint8_t)take_number(&header, 1);
  program->files_before = table->files.count;
  read_files(table, &header);
  program->file_count = table->files.count - program->files_before;
  if (has_more(&header)) program->names_offset = take_number(&header, sizeof(uint32_t)); // NVIDIA's addition
  return !header.has_failed && program->line_range && program->opcode_base;
}

static void add_row(struct reader *reader, const struct program *program, const struct sequence *sequence) {
  struct line_table *table = reader->table;
  struct line_row row = {.offset = (uint32_t)sequence->offset, .line = (uint32_t)sequence->line};
  if (sequence->file && sequence->file <= program->file_count)
    row.file = (uint32_t)(program->files_before + sequence->file);
  if (sequence->context && sequence->context <= table->rows.count - sequence->rows_before) {
    row.caller = (uint32_t)(sequence->rows_before + sequence->context);
    if (program->has_names)
      row.inlined_function = elf_string_at(reader->names, program->names_offset + sequence->name);
  }
  *LIST_ADD(table->rows) = row;
  if (!sequence->function || sequence->offset > sequence->function->text.length) return;
  uint32_t function = (uint32_t)cubin_index_of(reader->cubin, sequence->function);
  *LIST_ADD(table->index) = (struct line_entry){function, row.offset, (uint32_t)table->rows.count};
}

static struct sequence new_sequence(const struct line_table *table) {
  return (struct sequence){.file = 1, .line = 1, .rows_before = table->rows.count};
}

static void set_address(const struct reader *reader, struct cursor *operands, struct sequence *sequence) {
  uint64_t place = operands->at;
  uint64_t content = take_number(operands, sizeof(uint64_t));
  const struct address *address = table_get(&reader->addresses, &place, sizeof place);
  sequence->function = address ? address->function : NULL;
  if (address) sequence->offset = address->offset + (address->adds_content ? content : 0);
}

static void run_extended(struct reader *reader, const struct program *program, struct cursor *cursor,
                         struct sequence *sequence) {
  struct cursor operands = take_part(cursor, take_unsigned(cursor));
  switch (take_number(&operands, 1)) {
  case END_SEQUENCE:
    sequence->file = 0;
    add_row(reader, program, sequence);
    *sequence = new_sequence(reader->table);
    break;
  case SET_ADDRESS: set_address(reader, &operands, sequence); break;
  case NVIDIA_INLINED_CALL:
    sequence->context = take_unsigned(&operands);
    sequence->name = take_unsigned(&operands);
    break;
  case NVIDIA_SET_FUNCTION_NAME: sequence->name = take_unsigned(&operands); break;
  default: break;
  }
}

static uint64_t special_advance(const struct program *program, unsigned opcode) {
  return (opcode - program->opcode_base) / program->line_range * program->instruction_bytes;
}

static void run_opcode(struct reader *reader, const struct program *program, struct cursor *cursor,
                       struct sequence *sequence) {
  unsigned opcode = (unsigned)take_number(cursor, 1);
  if (opcode >= program->opcode_base) { // a special opcode advances both the offset and the line
    sequence->offset += special_advance(program, opcode);
    sequence->line +=
        (uint64_t)(program->line_base + (int)((opcode - program->opcode_base) % program->line_range));
    add_row(reader, program, sequence);
    return;
  }
  switch (opcode) {
  case EXTENDED: run_extended(reader, program, cursor, sequence); break;
  case COPY: add_row(reader, program, sequence); break;
  case ADVANCE_PC: sequence->offset += take_unsigned(cursor) * program->instruction_bytes; break;
  case ADVANCE_LINE: sequence->line += take_leb128(cursor, true); break;
  case SET_FILE: sequence->file = take_unsigned(cursor); break;
  case CONST_ADD_PC: sequence->offset += special_advance(program, LAST_OPCODE); break;
  case FIXED_ADVANCE_PC: sequence->offset += take_number(cursor, sizeof(uint16_t)); break;
  default:
    for (unsigned i = 0; i < program->operand_counts[opcode]; i++) take_unsigned(cursor);
  }
}

static void read_program(struct reader *reader, struct cursor cursor) {
  struct line_table *table = reader->table;
  struct program program = {0};
  bool is_first = cursor.at == sizeof(uint32_t);
  if (!read_header(table, &cursor, &program)) return;
  // nvlink joins the units' names but leaves each one's offset at 0, which is right only for the first.
  program.has_names = is_first || program.names_offset;
  size_t entries_before = table->index.count;
  struct sequence sequence = new_sequence(table);
  while (has_more(&cursor)) run_opcode(reader, &program, &cursor, &sequence);
  if (cursor.has_failed) table->index.count = entries_before;
}

static int by_place(const void *left, const void *right) {
  const struct line_entry *a = left;
  const struct line_entry *b = right;
  if (a->function != b->function) return order_ascending(a->function, b->function);
  if (a->offset != b->offset) return order_ascending(a->offset, b->offset);
  return order_ascending(a->row, b->row);
}

void line_table_read(struct line_table *table, const struct cubin *cubin) {
  const struct elf_file *elf = &cubin->file->elf;
  uint32_t line_section = elf_find_section(elf, ".debug_line");
  if (!line_section) return;
  struct reader reader = {.cubin = cubin, .table = table};
  reader.names = elf->sections.items[elf_find_section(elf, ".debug_str")].content;
  read_addresses(&reader, line_section);
  // A linked cubin has one program for each of its units.
  struct cursor cursor = {.content = elf->sections.items[line_section].content};
  while (has_more(&cursor)) read_program(&reader, take_part(&cursor, take_number(&cursor, sizeof(uint32_t))));
  table_free(&reader.addresses, free);
  LIST_SORT(table->index, by_place);
}

void line_table_free(struct line_table *table) {
  free(table->files.items);
  free(table->rows.items);
  free(table->index.items);
}

// Of several rows at one offset, the last is the instruction's own, and the others are its callers.
uint32_t line_table_find(const struct line_table *table, uint32_t function, uint32_t offset) {
  struct line_entry wanted = {function, offset, UINT32_MAX};
  size_t low = 0;
  size_t high = table->index.count;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (by_place(&table->index.items[middle], &wanted) < 0)
      low = middle + 1;
    else
      high = middle;
  }
  if (!low || table->index.items[low - 1].function != function) return 0;
  uint32_t row = table->index.items[low - 1].row;
  return table->rows.items[row - 1].file ? row : 0;
}

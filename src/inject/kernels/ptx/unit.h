// One text of PTX, parsed. It points into the text, which must outlive it.
//
// Things refer to each other by index. Names and lines count from 1, so that 0 means none.
#pragma once

#include "base/error.h"
#include "base/memory.h"
#include "inject/kernels/ptx/lines.h"

enum space {
  SPACE_GENERIC, // also that of name 0, and of a declaration that gives no space
  SPACE_GLOBAL,
  SPACE_SHARED,
  SPACE_LOCAL,
  SPACE_CONSTANT,
  SPACE_ARGUMENT, // a kernel's parameters
  SPACE_PRIVATE,  // the parameters of functions and calls, whose accesses are not checked
  SPACE_REGISTER,
  SPACE_CODE,
};

// One declaration of a register, a variable or a function.
struct name {
  struct slice text;
  enum space space;
  uint32_t bits;      // of a register
  uint64_t bytes;     // of a variable whose size this text settles; otherwise 0
  uint32_t alignment; // of a variable, in bytes
  bool is_dynamic;    // shared memory whose size comes with the launch
  bool is_inner;      // declared in braces within a function, so out of sight in the rest of it
  uint32_t function;  // of a function defined here: its index plus 1
  uint32_t hidden;    // the name that it hides while it is in scope
};

static inline bool name_is_variable(const struct name *name) {
  return name->space != SPACE_REGISTER && name->space != SPACE_CODE;
}

struct ptx_operand {
  struct slice text;
  uint32_t first_reference; // the declared names in it
  uint32_t reference_count;
  bool is_address; // in square brackets
  bool is_simple;  // a name, a number or their sum
  int64_t number;
};

static inline bool operand_is_number(const struct ptx_operand *operand) {
  return operand->is_simple && !operand->reference_count;
}

enum statement_kind {
  STATEMENT_DIRECTIVE,
  STATEMENT_LINE, // .loc
  STATEMENT_LABEL,
  STATEMENT_INSTRUCTION,
  STATEMENT_BRACE,
};

struct statement {
  enum statement_kind kind;
  struct slice text;       // with the space and comments before it, so that the texts add up to the whole
  struct slice word;       // the opcode, label or directive
  struct slice guard_text; // "%p1" or "!%p1"
  uint32_t guard;          // the name of the predicate that it depends on
  uint32_t line;           // an index into the unit's lines
  uint32_t first_operand;
  uint32_t operand_count;
};

struct function {
  struct slice name;
  bool is_kernel;
  bool has_launch_bounds;
  bool limits_registers;
  bool is_visible; // to other units
  size_t header;   // its statements: the header, an opening brace, and so on up to `end`
  size_t end;
  uint32_t first_parameter; // a name
  uint32_t parameter_count;
};

struct unit {
  unsigned version;      // 62 for PTX 6.2
  unsigned architecture; // 90 for sm_90
  unsigned gpu;          // likewise, of the GPU that will run it, which may be later; 0 if that is not known
  size_t preamble;       // how many statements there are up to and including .address_size
  LIST(struct statement) statements;
  LIST(struct ptx_operand) operands;
  LIST(uint32_t) references;
  LIST(struct name) names;
  LIST(struct function) functions;
  struct lines lines;
};

// The unit needs unit_free whether or not this succeeds.
bool unit_parse(struct unit *unit, struct slice text, struct error *error);
void unit_free(struct unit *unit);

// Name 0 is empty.
static inline const struct name *unit_name(const struct unit *unit, uint32_t name) {
  return &unit->names.items[name];
}

static inline const struct statement *unit_statement(const struct unit *unit, size_t index) {
  return unit->statements.items + index;
}

static inline size_t unit_index_of(const struct unit *unit, const struct statement *statement) {
  return (size_t)(statement - unit->statements.items);
}

// Goes through a function's statements, from its header to its closing brace.
#define STATEMENT_EACH(each, unit, function)                                                                 \
  for (const struct statement *each = unit_statement(unit, (function)->header);                              \
       each < unit_statement(unit, (function)->end); each++)

// An operand that the instruction lacks is empty.
const struct ptx_operand *unit_operand(const struct unit *unit, const struct statement *statement,
                                       size_t index);

// The first name in an operand, or 0.
static inline uint32_t unit_name_in(const struct unit *unit, const struct ptx_operand *operand) {
  return operand->reference_count ? unit->references.items[operand->first_reference] : 0;
}

// Some names, in the order in which an instruction mentions them.
struct references {
  const uint32_t *items;
  size_t count;
};

struct references unit_names_in(const struct unit *unit, const struct ptx_operand *operand);
// The index of an instruction's first operand that is not its result: 1 if it has a result, otherwise 0.
size_t unit_first_source(const struct unit *unit, const struct statement *statement);
// The names that an instruction sets.
struct references unit_results(const struct unit *unit, const struct statement *statement);
// The names that an instruction reads, less its guard.
struct references unit_sources(const struct unit *unit, const struct statement *statement);

// A member of a vector in braces, or else a whole operand.
struct element {
  struct slice text;
  uint32_t name; // 0 for a number, or for "_"
};

// Past the last element, it is empty.
struct element unit_element(const struct unit *unit, const struct ptx_operand *operand, size_t index);

// Whether the statement is an instruction with one of these opcodes, qualifiers aside.
static inline bool statement_is(const struct statement *statement, const char *opcodes) {
  return statement->kind == STATEMENT_INSTRUCTION && slice_is_among(slice_stem(statement->word), opcodes);
}

// With `.pragma "used_bytes_mask N"`, nvcc says that it has widened the next load,
// as from three floats to four.
bool statement_is_byte_mask(const struct statement *statement);
// How many of a load's first bytes the program asked for; 0 if it was not widened.
uint32_t statement_bytes_before_widening(const struct statement *load);

// Parses the declarations of variables, registers and functions.
#include "inject/kernels/ptx/parser.h"

#include <ctype.h>

// The directives before a declared name.
struct specifiers {
  enum space space;
  uint32_t bits; // of one element
  uint32_t vector_length;
  int64_t alignment;
  bool is_external;
  bool is_common;
  bool is_visible;
  bool is_kernel;
};

// Goes up to the next of these characters that is outside brackets.
static void skip_to(struct tokens *tokens, const char *punctuation) {
  int depth = 0;
  while (!tokens_ended(tokens) && (depth > 0 || !tokens_at_any(tokens, punctuation))) {
    depth += parser_nesting(tokens);
    tokens_next(tokens);
  }
}

static void skip_past(struct tokens *tokens, const char *punctuation) {
  skip_to(tokens, punctuation);
  tokens_next(tokens);
}

static enum space space_named_by(struct slice word) {
  if (slice_has(word, "reg")) return SPACE_REGISTER;
  if (slice_has(word, "const")) return SPACE_CONSTANT;
  if (slice_has(word, "param")) return SPACE_PRIVATE;
  if (slice_has(word, "local")) return SPACE_LOCAL;
  if (slice_has(word, "global")) return SPACE_GLOBAL;
  if (slice_has(word, "shared")) return SPACE_SHARED;
  if (slice_has(word, "entry func")) return SPACE_CODE;
  return SPACE_GENERIC;
}

static struct specifiers read_specifiers(struct tokens *tokens) {
  struct specifiers specifiers = {.vector_length = 1};
  while (parser_at_directive(tokens)) {
    struct slice word = tokens_next(tokens);
    // The first space counts, since a pointer parameter goes on to name the one that it points to.
    if (specifiers.space == SPACE_GENERIC) specifiers.space = space_named_by(word);
    uint32_t bits = slice_type_bits(word);
    if (bits)
      specifiers.bits = bits;
    else if (slice_vector_length(word) > 1)
      specifiers.vector_length = slice_vector_length(word);
    specifiers.is_external |= slice_has(word, "extern");
    specifiers.is_common |= slice_has(word, "common");
    specifiers.is_visible |= slice_has(word, "visible weak");
    specifiers.is_kernel |= slice_has(word, "entry");
    if (slice_has(word, "align")) tokens_take_number(tokens, &specifiers.alignment);
    if (slice_has(word, "attribute") && tokens_take(tokens, '(')) skip_past(tokens, ")");
  }
  return specifiers;
}

// Multiplies `bytes` by each dimension of an array, or sets it to 0 if one is not a plain number. Returns
// whether any is empty.
static bool read_dimensions(struct tokens *tokens, uint64_t *bytes) {
  bool is_unsized = false;
  while (tokens_take(tokens, '[')) {
    is_unsized |= tokens_at(tokens, ']');
    int64_t length;
    bool is_known = tokens_take_number(tokens, &length) && tokens_at(tokens, ']');
    if (!is_known || __builtin_mul_overflow(*bytes, length, bytes)) *bytes = 0;
    skip_past(tokens, "]");
  }
  return is_unsized;
}

// Passes over an initialiser. A function that it names can be called through a pointer, so that is a mention.
static void read_initialiser(struct parser *parser) {
  struct tokens *tokens = &parser->tokens;
  int depth = 0;
  while (!tokens_ended(tokens) && (depth > 0 || !tokens_at_any(tokens, ",;)"))) {
    depth += parser_nesting(tokens);
    bool may_be_name = tokens->kind == TOKEN_WORD && !isdigit((unsigned char)tokens->current.text[0]);
    uint32_t name = may_be_name ? scopes_find(&parser->scopes, tokens->current) : 0;
    if (unit_name(parser->unit, name)->space == SPACE_CODE) *LIST_ADD(parser->unit->references) = name;
    tokens_next(tokens);
  }
}

// Reads one name with its dimensions and its initialiser.
static bool read_declarator(struct parser *parser, struct specifiers specifiers) {
  struct tokens *tokens = &parser->tokens;
  if (tokens->kind != TOKEN_WORD) return parser_refuse(parser, "a name");
  struct name name = {.text = tokens_next(tokens),
                      .space = specifiers.space,
                      .bits = specifiers.bits * specifiers.vector_length,
                      .is_inner = parser->scopes.depth > DEPTH_OF_BODY};
  name.bytes = name.bits / 8;
  name.alignment = specifiers.alignment ? (uint32_t)specifiers.alignment : name.bits / 8;
  bool is_family = tokens_at(tokens, '<');
  bool is_unsized = read_dimensions(tokens, &name.bytes);
  name.is_dynamic = name.space == SPACE_SHARED && specifiers.is_external && is_unsized;
  // The linker may choose a larger definition,
  // and a check may be written where an inner name is out of sight.
  if (specifiers.is_external || specifiers.is_common || name.is_inner) name.bytes = 0;
  scopes_declare(&parser->scopes, name, is_family);
  read_initialiser(parser);
  return true;
}

// The list may be absent.
static bool read_parameters(struct parser *parser) {
  struct tokens *tokens = &parser->tokens;
  if (!tokens_take(tokens, '(') || tokens_take(tokens, ')')) return true;
  do {
    if (!read_declarator(parser, read_specifiers(tokens))) return false;
  } while (tokens_take(tokens, ','));
  return parser_expect(parser, ')', "')'");
}

// Reads the directives between a function's parameters and its body.
static void read_tuning(struct tokens *tokens, struct function *function) {
  while (!tokens_ended(tokens) && !tokens_at_any(tokens, "{;")) {
    struct slice word = tokens_next(tokens);
    function->has_launch_bounds |= slice_is_among(word, ".maxntid .reqntid");
    function->limits_registers |= slice_is(word, ".maxnreg");
    if (slice_is(word, ".pragma")) skip_past(tokens, ";");
  }
}

// The form is: [(results)] name [(parameters)] [directives], and then a body or a semicolon.
static bool read_function_header(struct parser *parser, struct specifiers specifiers) {
  struct tokens *tokens = &parser->tokens;
  struct unit *unit = parser->unit;
  // The name is declared first, since it belongs to the outer scope and the results to the function's own.
  struct tokens at_name = *tokens;
  if (tokens_take(&at_name, '(')) skip_past(&at_name, ")");
  if (parser->in_function || at_name.kind != TOKEN_WORD) return parser_refuse(parser, "a function's name");
  struct function function = {.name = at_name.current,
                              .is_kernel = specifiers.is_kernel,
                              .is_visible = specifiers.is_visible,
                              .header = unit->statements.count};
  uint32_t name =
      scopes_declare(&parser->scopes, (struct name){.text = function.name, .space = SPACE_CODE}, false);

  scopes_open(&parser->scopes);
  if (!read_parameters(parser)) return false;
  tokens_next(tokens);
  function.first_parameter = (uint32_t)unit->names.count;
  if (!read_parameters(parser)) return false;
  function.parameter_count = (uint32_t)unit->names.count - function.first_parameter;
  for (uint32_t i = 0; function.is_kernel && i < function.parameter_count; i++)
    unit->names.items[function.first_parameter + i].space = SPACE_ARGUMENT;
  read_tuning(tokens, &function);
  if (!tokens_at(tokens, '{')) {
    scopes_close(&parser->scopes);
    return parser_expect(parser, ';', "';' or '{'");
  }

  *LIST_ADD(unit->functions) = function;
  unit->names.items[name].function = (uint32_t)unit->functions.count;
  parser->in_function = true;
  parser->line = 0;
  return true;
}

bool parser_read_declaration(struct parser *parser) {
  struct tokens *tokens = &parser->tokens;
  struct specifiers specifiers = read_specifiers(tokens);
  if (specifiers.space == SPACE_CODE) return read_function_header(parser, specifiers);
  if (specifiers.space != SPACE_GENERIC) {
    do {
      if (!read_declarator(parser, specifiers)) return false;
    } while (tokens_take(tokens, ','));
  }
  skip_to(tokens, ";");
  return parser_expect(parser, ';', "';'");
}

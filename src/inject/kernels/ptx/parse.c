// The parser. It knows PTX's grammar but not its instructions, so that new ones pass through.
#include "inject/kernels/ptx/scopes.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_TEXT_BYTES = 1 << 30 };

struct parser {
  struct unit *unit;
  struct tokens tokens;
  struct scopes scopes;
  struct error *error;
  bool in_function; // from its header, which opens a scope for its parameters
  uint32_t line;
};

static bool refuse(struct parser *parser, const char *expected) {
  const struct tokens *tokens = &parser->tokens;
  if (tokens->kind == TOKEN_BAD) expected = "a token";
  return error_set(parser->error, "line %zu of the PTX: expected %s", tokens_line(tokens), expected);
}

static bool at_directive(const struct tokens *tokens) {
  return tokens->kind == TOKEN_WORD && tokens->current.text[0] == '.';
}

static int nesting_of(const struct tokens *tokens) {
  if (tokens->kind != TOKEN_MARK) return 0;
  return strchr("([{", tokens->current.text[0]) ? 1 : strchr(")]}", tokens->current.text[0]) ? -1 : 0;
}

// Goes up to the next of these marks that is outside brackets.
static void skip_to(struct tokens *tokens, const char *marks) {
  for (int depth = 0; !tokens_ended(tokens); tokens_next(tokens)) {
    if (depth <= 0 && tokens->kind == TOKEN_MARK && strchr(marks, tokens->current.text[0])) return;
    depth += nesting_of(tokens);
  }
}

// The directives before a declared name.
struct specifiers {
  enum space space;
  uint32_t bits, elements;
  int64_t alignment;
  bool is_external, is_common, is_kernel;
};

static struct specifiers read_specifiers(struct tokens *tokens) {
  struct specifiers read = {.elements = 1};
  while (at_directive(tokens)) {
    struct slice word = tokens_next(tokens), vector = slice_qualifier(word, "v2 v4 v8");
    if (!read.space) // a pointer parameter goes on to name the space that it points to
      read.space = slice_has(word, "reg")           ? SPACE_REGISTER
                   : slice_has(word, "const param") ? SPACE_PRIVATE
                   : slice_has(word, "local")       ? SPACE_LOCAL
                   : slice_has(word, "global")      ? SPACE_GLOBAL
                   : slice_has(word, "shared")      ? SPACE_SHARED
                   : slice_has(word, "entry func")  ? SPACE_CODE
                                                    : SPACE_GENERIC;
    if (slice_type_bits(word))
      read.bits = slice_type_bits(word);
    else if (vector.length)
      read.elements = (uint32_t)(vector.text[1] - '0');
    read.is_external |= slice_has(word, "extern");
    read.is_common |= slice_has(word, "common");
    read.is_kernel |= slice_has(word, "entry");
    if (slice_has(word, "align")) tokens_take_number(tokens, &read.alignment);
    if (slice_has(word, "attribute") && tokens_take(tokens, '(')) {
      skip_to(tokens, ")");
      tokens_next(tokens);
    }
  }
  return read;
}

static bool read_declarator(struct parser *parser, struct specifiers specifiers) {
  struct tokens *tokens = &parser->tokens;
  if (tokens->kind != TOKEN_WORD) return refuse(parser, "a name");
  struct name name = {tokens_next(tokens), specifiers.space, .bits = specifiers.bits * specifiers.elements};
  bool is_family = tokens_at(tokens, '<'), is_unsized = false;
  name.bytes = name.bits / 8;
  name.alignment = specifiers.alignment ? (uint32_t)specifiers.alignment : name.bits / 8;
  for (int64_t length = 0; tokens_take(tokens, '['); tokens_next(tokens)) {
    is_unsized |= tokens_at(tokens, ']');
    bool known = tokens_take_number(tokens, &length) && tokens_at(tokens, ']');
    if (!known || __builtin_mul_overflow(name.bytes, length, &name.bytes)) name.bytes = 0;
    skip_to(tokens, "]");
  }
  name.is_dynamic = name.space == SPACE_SHARED && specifiers.is_external && is_unsized;
  name.is_inner = parser->scopes.depth > 2;
  if (specifiers.is_external || specifiers.is_common || name.is_inner) name.bytes = 0;
  scopes_declare(&parser->scopes, name, is_family);
  skip_to(tokens, ",;)");
  return true;
}

static bool read_parameters(struct parser *parser) {
  struct tokens *tokens = &parser->tokens;
  if (!tokens_take(tokens, '(') || tokens_take(tokens, ')')) return true;
  do {
    if (!read_declarator(parser, read_specifiers(tokens))) return false;
  } while (tokens_take(tokens, ','));
  return tokens_take(tokens, ')') || refuse(parser, "')'");
}

static bool read_function_header(struct parser *parser, bool is_kernel) {
  struct tokens *tokens = &parser->tokens, ahead = *tokens;
  struct unit *unit = parser->unit;
  if (tokens_take(&ahead, '(')) { // its results come before its name, but belong to its scope
    skip_to(&ahead, ")");
    tokens_next(&ahead);
  }
  if (parser->in_function || ahead.kind != TOKEN_WORD) return refuse(parser, "a function's name");
  uint32_t name = scopes_declare(&parser->scopes, (struct name){ahead.current, .space = SPACE_CODE}, false);
  struct function function = {ahead.current, is_kernel, .header = unit->statements.count};
  scopes_open(&parser->scopes);
  if (!read_parameters(parser)) return false;
  tokens_next(tokens);
  function.first_parameter = (uint32_t)unit->names.count;
  if (!read_parameters(parser)) return false;
  function.parameter_count = (uint32_t)unit->names.count - function.first_parameter;
  while (!tokens_ended(tokens) && !tokens_at(tokens, '{') && !tokens_at(tokens, ';')) {
    function.has_launch_bounds |= slice_is_among(tokens->current, ".maxntid .reqntid");
    function.limits_registers |= slice_is(tokens->current, ".maxnreg");
    if (!slice_is(tokens_next(tokens), ".pragma")) continue;
    skip_to(tokens, ";");
    tokens_next(tokens);
  }
  parser->in_function = tokens_at(tokens, '{');
  if (!parser->in_function) {
    scopes_close(&parser->scopes);
    return tokens_take(tokens, ';') || refuse(parser, "';' or '{'");
  }
  *LIST_ADD(unit->functions) = function;
  unit->names.items[name].function = (uint32_t)unit->functions.count;
  parser->line = 0;
  return true;
}

static bool read_declaration(struct parser *parser) {
  struct tokens *tokens = &parser->tokens;
  struct specifiers specifiers = read_specifiers(tokens);
  if (specifiers.space == SPACE_CODE) return read_function_header(parser, specifiers.is_kernel);
  if (specifiers.space) {
    do {
      if (!read_declarator(parser, specifiers)) return false;
    } while (tokens_take(tokens, ','));
  }
  skip_to(tokens, ";");
  return tokens_take(tokens, ';') || refuse(parser, "';'");
}

static unsigned digits_in(struct slice word) {
  unsigned number = 0;
  for (size_t i = 0; i < word.length && number < 1000; i++)
    if (word.text[i] >= '0' && word.text[i] <= '9') number = number * 10 + (unsigned)(word.text[i] - '0');
  return number;
}

static bool read_directive(struct parser *parser, struct statement *statement) {
  struct tokens *tokens = &parser->tokens;
  struct unit *unit = parser->unit;
  struct slice word = statement->word;
  if (!slice_is_among(word, ".loc .file .section .version .target .address_size"))
    return read_declaration(parser);
  tokens_next(tokens);
  if (slice_is(word, ".loc")) {
    statement->kind = STATEMENT_LINE;
    if (!parser->in_function) return refuse(parser, "a function round this .loc");
    parser->line = lines_read_position(&unit->lines, tokens, (uint32_t)unit->functions.count - 1);
  } else if (slice_is(word, ".file")) {
    lines_read_file(&unit->lines, tokens);
  } else if (slice_is(word, ".section")) {
    return lines_read_section(&unit->lines, tokens) || refuse(parser, "a section in braces");
  } else if (slice_is(word, ".version")) {
    unit->version = digits_in(tokens_next(tokens));
  } else if (slice_is(word, ".target")) {
    unit->architecture = digits_in(tokens_next(tokens));
    while (tokens_take(tokens, ',')) tokens_next(tokens);
  } else {
    if (!slice_is(tokens_next(tokens), "64") || unit->functions.count)
      return refuse(parser, "64-bit addresses");
    unit->preamble = unit->statements.count + 1;
  }
  return true;
}

// Whether the text is a name, a number, or a name plus or minus a number.
static bool read_sum(struct slice text, bool has_name, int64_t *number) {
  struct tokens tokens = tokens_begin(text);
  if (has_name) {
    struct slice name = tokens_next(&tokens);
    if (tokens_ended(&tokens)) return slice_stem(name).length == name.length;
    if (!tokens_take(&tokens, '+') && !tokens_at(&tokens, '-')) return false;
  }
  bool negative = tokens_take(&tokens, '-');
  if (!tokens_take_number(&tokens, number)) return false;
  if (negative) *number = (int64_t)(0 - (uint64_t)*number);
  return tokens_ended(&tokens);
}

static bool read_operand(struct parser *parser) {
  struct tokens *tokens = &parser->tokens;
  struct unit *unit = parser->unit;
  struct ptx_operand operand = {.text = {tokens->current.text, 0},
                                .first_reference = (uint32_t)unit->references.count,
                                .is_address = tokens_at(tokens, '[')};
  for (int depth = 0; depth > 0 || (!tokens_at(tokens, ',') && !tokens_at(tokens, ';'));) {
    depth += nesting_of(tokens);
    if (tokens_ended(tokens) || depth < 0) return refuse(parser, "the end of an instruction");
    uint32_t name = tokens->kind == TOKEN_WORD ? scopes_find(&parser->scopes, tokens->current) : 0;
    if (name) *LIST_ADD(unit->references) = name;
    tokens_next(tokens);
    operand.text.length = (size_t)(tokens->consumed - operand.text.text);
  }
  operand.reference_count = (uint32_t)unit->references.count - operand.first_reference;
  struct slice inside = operand.text;
  if (operand.is_address) inside = (struct slice){inside.text + 1, inside.length - 2};
  operand.is_simple = read_sum(inside, operand.reference_count, &operand.number);
  *LIST_ADD(unit->operands) = operand;
  return true;
}

static bool read_instruction(struct parser *parser, struct statement *statement) {
  struct tokens *tokens = &parser->tokens;
  if (!parser->in_function) return refuse(parser, "a directive");
  if (tokens_take(tokens, '@')) {
    const char *start = tokens->current.text;
    tokens_take(tokens, '!');
    statement->guard = scopes_find(&parser->scopes, tokens_next(tokens));
    if (!statement->guard) return refuse(parser, "a predicate");
    statement->guard_text = (struct slice){start, (size_t)(tokens->consumed - start)};
  }
  if (tokens->kind != TOKEN_WORD) return refuse(parser, "an instruction");
  statement->word = tokens_next(tokens);
  statement->kind = !statement->guard && tokens_take(tokens, ':') ? STATEMENT_LABEL : STATEMENT_INSTRUCTION;
  if (statement->kind == STATEMENT_LABEL) return true;
  if (at_directive(tokens)) return refuse(parser, "an opcode in one piece");
  statement->first_operand = (uint32_t)parser->unit->operands.count;
  while (!tokens_take(tokens, ';')) {
    if (!read_operand(parser)) return false;
    statement->operand_count++;
    tokens_take(tokens, ',');
  }
  return true;
}

static bool read_brace(struct parser *parser, struct statement *statement) {
  struct unit *unit = parser->unit;
  statement->kind = STATEMENT_BRACE;
  if (!parser->in_function) return refuse(parser, "a directive");
  if (tokens_next(&parser->tokens).text[0] == '{') {
    scopes_open(&parser->scopes);
    return true;
  }
  scopes_close(&parser->scopes);
  if (parser->scopes.depth > 1) return true;
  scopes_close(&parser->scopes);
  parser->in_function = false;
  unit->functions.items[unit->functions.count - 1].end = unit->statements.count + 1;
  return true;
}

static bool read_statements(struct parser *parser) {
  struct tokens *tokens = &parser->tokens;
  if (!slice_is(tokens->current, ".version")) return refuse(parser, ".version");
  for (bool ended = false; !ended;) {
    struct statement statement = {
        .text.text = tokens->consumed, .word = tokens->current, .line = parser->line};
    ended = tokens->kind == TOKEN_END; // a last, empty statement holds the closing comments
    if (!ended &&
        !(at_directive(tokens)                               ? read_directive(parser, &statement)
          : tokens_at(tokens, '{') || tokens_at(tokens, '}') ? read_brace(parser, &statement)
                                                             : read_instruction(parser, &statement)))
      return false;
    statement.text.length = (size_t)((ended ? tokens->end : tokens->consumed) - statement.text.text);
    *LIST_ADD(parser->unit->statements) = statement;
  }
  if (parser->in_function) return refuse(parser, "'}'");
  return parser->unit->preamble || refuse(parser, ".address_size 64");
}

bool unit_parse(struct unit *unit, struct slice text, struct error *error) {
  *unit = (struct unit){0};
  if (text.length > MOST_TEXT_BYTES) return error_set(error, "the PTX is larger than 1 GiB");
  (void)LIST_ADD(unit->names);
  struct parser parser = {unit, tokens_begin(text), {.unit = unit}, .error = error};
  bool parsed = read_statements(&parser);
  scopes_free(&parser.scopes);
  return parsed;
}

// Parses a unit into statements. It knows PTX's grammar but not its instructions,
// so that new ones pass through.
#include "inject/kernels/ptx/parser.h"

enum { MOST_TEXT_BYTES = 1 << 30 };

// The number that a word's digits make: 62 for "6.2", and 90 for "sm_90a".
static unsigned digits_in(struct slice word) {
  unsigned number = 0;
  for (size_t i = 0; i < word.length && number < 1000; i++)
    if (word.text[i] >= '0' && word.text[i] <= '9') number = number * 10 + (unsigned)(word.text[i] - '0');
  return number;
}

// The directives that are read here end without a semicolon.
static bool read_directive(struct parser *parser, struct statement *statement) {
  struct tokens *tokens = &parser->tokens;
  struct unit *unit = parser->unit;
  struct slice word = statement->word;
  if (!slice_is_among(word, ".loc .file .section .version .target .address_size"))
    return parser_read_declaration(parser);
  tokens_next(tokens);
  if (slice_is(word, ".loc")) {
    statement->kind = STATEMENT_LINE;
    if (!parser->in_function) return parser_refuse(parser, "a function round this .loc");
    parser->line = lines_read_position(&unit->lines, tokens, (uint32_t)unit->functions.count - 1);
  } else if (slice_is(word, ".file")) {
    lines_read_file(&unit->lines, tokens);
  } else if (slice_is(word, ".section")) {
    if (!lines_read_section(&unit->lines, tokens)) return parser_refuse(parser, "a section in braces");
  } else if (slice_is(word, ".version")) {
    unit->version = digits_in(tokens_next(tokens));
  } else if (slice_is(word, ".target")) {
    unit->architecture = digits_in(tokens_next(tokens));
    while (tokens_take(tokens, ',')) tokens_next(tokens);
  } else { // it is .address_size, which ends the preamble
    bool is_64_bit = slice_is(tokens_next(tokens), "64");
    if (!is_64_bit || unit->functions.count) return parser_refuse(parser, "64-bit addresses");
    unit->preamble = unit->statements.count + 1;
  }
  return true;
}

// Whether the text is a name, a number, or a name plus or minus a number. An element of a vector, such as
// "v.x", does not count as a name.
static bool read_sum(struct slice text, bool has_name, int64_t *number) {
  struct tokens tokens = tokens_begin(text);
  if (has_name) {
    struct slice name = tokens_next(&tokens);
    if (tokens_ended(&tokens)) return slice_stem(name).length == name.length;
    if (!tokens_take(&tokens, '+') && !tokens_at(&tokens, '-')) return false;
  }
  return tokens_take_signed_number(&tokens, number) && tokens_ended(&tokens);
}

// Reads up to the next comma or semicolon that is outside brackets, and notes the declared names on the way.
static bool read_operand(struct parser *parser) {
  struct tokens *tokens = &parser->tokens;
  struct unit *unit = parser->unit;
  struct ptx_operand operand = {.text = {tokens->current.text, 0},
                                .first_reference = (uint32_t)unit->references.count,
                                .is_address = tokens_at(tokens, '[')};
  int depth = 0;
  while (depth > 0 || !tokens_at_any(tokens, ",;")) {
    depth += parser_nesting(tokens);
    if (tokens_ended(tokens) || depth < 0) return parser_refuse(parser, "the end of an instruction");
    uint32_t name = tokens->kind == TOKEN_WORD ? scopes_find(&parser->scopes, tokens->current) : 0;
    if (name) *LIST_ADD(unit->references) = name;
    tokens_next(tokens);
    operand.text = slice_between(operand.text.text, tokens->consumed);
  }
  operand.reference_count = (uint32_t)unit->references.count - operand.first_reference;
  struct slice sum = operand.is_address ? slice_inside(operand.text) : operand.text;
  operand.is_simple = read_sum(sum, operand.reference_count > 0, &operand.number);
  *LIST_ADD(unit->operands) = operand;
  return true;
}

// Reads what follows an "@".
static bool read_guard(struct parser *parser, struct statement *statement) {
  struct tokens *tokens = &parser->tokens;
  const char *start = tokens->current.text;
  tokens_take(tokens, '!');
  statement->guard = scopes_find(&parser->scopes, tokens_next(tokens));
  if (!statement->guard) return parser_refuse(parser, "a predicate");
  statement->guard_text = slice_between(start, tokens->consumed);
  return true;
}

static bool read_instruction_or_label(struct parser *parser, struct statement *statement) {
  struct tokens *tokens = &parser->tokens;
  if (tokens_take(tokens, '@') && !read_guard(parser, statement)) return false;
  if (tokens->kind != TOKEN_WORD) return parser_refuse(parser, "an instruction");
  statement->word = tokens_next(tokens);
  if (!statement->guard && tokens_take(tokens, ':')) {
    statement->kind = STATEMENT_LABEL;
    return true;
  }
  statement->kind = STATEMENT_INSTRUCTION;
  if (parser_at_directive(tokens)) return parser_refuse(parser, "an opcode in one piece");
  statement->first_operand = (uint32_t)parser->unit->operands.count;
  while (!tokens_take(tokens, ';')) {
    if (!read_operand(parser)) return false;
    statement->operand_count++;
    tokens_take(tokens, ',');
  }
  return true;
}

static void close_scope(struct parser *parser) {
  scopes_close(&parser->scopes);
  if (parser->scopes.depth > DEPTH_OF_PARAMETERS) return;
  // That was the function's body, so its parameters go out of scope too.
  struct unit *unit = parser->unit;
  scopes_close(&parser->scopes);
  parser->in_function = false;
  unit->functions.items[unit->functions.count - 1].end = unit->statements.count + 1;
}

static bool read_statement(struct parser *parser, struct statement *statement) {
  struct tokens *tokens = &parser->tokens;
  if (parser_at_directive(tokens)) return read_directive(parser, statement);
  if (!parser->in_function) return parser_refuse(parser, "a directive");
  if (tokens_take(tokens, '{'))
    scopes_open(&parser->scopes);
  else if (tokens_take(tokens, '}'))
    close_scope(parser);
  else
    return read_instruction_or_label(parser, statement);
  statement->kind = STATEMENT_BRACE;
  return true;
}

static bool read_statements(struct parser *parser) {
  struct tokens *tokens = &parser->tokens;
  struct unit *unit = parser->unit;
  if (!slice_is(tokens->current, ".version")) return parser_refuse(parser, ".version");
  while (tokens->kind != TOKEN_END) {
    const char *start = tokens->consumed;
    struct statement statement = {.kind = STATEMENT_DIRECTIVE, .word = tokens->current, .line = parser->line};
    if (!read_statement(parser, &statement)) return false;
    statement.text = slice_between(start, tokens->consumed);
    *LIST_ADD(unit->statements) = statement;
  }
  // A last, empty statement holds the closing comments.
  *LIST_ADD(unit->statements) = (struct statement){.kind = STATEMENT_DIRECTIVE,
                                                   .text = slice_between(tokens->consumed, tokens->end),
                                                   .word = tokens->current};
  if (parser->in_function) return parser_refuse(parser, "'}'");
  if (!unit->preamble) return parser_refuse(parser, ".address_size 64");
  return true;
}

bool unit_parse(struct unit *unit, struct slice text, struct error *error) {
  *unit = (struct unit){0};
  if (text.length > MOST_TEXT_BYTES) return error_set(error, "the PTX is larger than 1 GiB");
  (void)LIST_ADD(unit->names); // name 0, which stands for none
  struct parser parser = {
      .unit = unit, .tokens = tokens_begin(text), .scopes = {.unit = unit}, .error = error};
  bool is_parsed = read_statements(&parser);
  scopes_free(&parser.scopes);
  return is_parsed;
}

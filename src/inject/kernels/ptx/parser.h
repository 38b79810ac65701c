// The state of the parser, which parse.c and declarations.c share. unit_parse is its entry.
//
// Each function that returns a bool returns false once it has set the error.
#pragma once

#include "inject/kernels/ptx/scopes.h"

// The depths of the scopes in a function. Inner braces are deeper.
enum { DEPTH_OF_PARAMETERS = 1, DEPTH_OF_BODY = 2 };

struct parser {
  struct unit *unit;
  struct tokens tokens;
  struct scopes scopes;
  struct error *error;
  bool in_function; // from its header, which opens a scope for its parameters
  uint32_t line;    // that of the function's latest .loc
};

// Sets the error, with the line that the parser has come to.
static inline bool parser_refuse(struct parser *parser, const char *expected) {
  if (parser->tokens.kind == TOKEN_BAD) expected = "a token";
  return error_set(parser->error, "line %zu of the PTX: expected %s", tokens_line(&parser->tokens), expected);
}

// Takes this punctuation, or else refuses.
static inline bool parser_expect(struct parser *parser, char punctuation, const char *expected) {
  return tokens_take(&parser->tokens, punctuation) || parser_refuse(parser, expected);
}

static inline bool parser_at_directive(const struct tokens *tokens) {
  return tokens->kind == TOKEN_WORD && tokens->current.text[0] == '.';
}

// How the current token changes the depth of brackets.
static inline int parser_nesting(const struct tokens *tokens) {
  if (tokens_at_any(tokens, "([{")) return 1;
  if (tokens_at_any(tokens, ")]}")) return -1;
  return 0;
}

// Reads a declaration of variables or registers, or a function's header. Any other directive that ends with a
// semicolon is passed over.
bool parser_read_declaration(struct parser *parser);

// The passes that add code to a function. A function is written once, from top to bottom, and at each of the
// points below every pass gets its turn, in the order of the list in passes.c.
//
// To add a kind of check, give it a file with a `struct pass`, and a row in that list.
#pragma once

#include "inject/kernels/ptx/writer.h"

typedef void function_hook(struct writer *writer);
typedef void statement_hook(struct writer *writer, const struct statement *statement);
typedef void access_hook(struct writer *writer, const struct access *access);

// Any hook may be NULL. A stretch (stretches.h) may be written twice, so the hooks for statements and
// accesses may be called twice for one.
struct pass {
  function_hook *begin_function;    // after the opening brace: it plans, and declares registers
  statement_hook *before_code;      // after the program's declarations, with the statement that follows them
  statement_hook *before_statement; // which may have been moved up within its stretch
  statement_hook *after_statement;
  access_hook *before_access; // round an instruction that accesses memory, with the first of its accesses
  access_hook *after_access;
  function_hook *end_stretch;
  statement_hook *before_exit; // before `ret`, `exit` and the closing brace
  function_hook *end_function;
};

void passes_begin_function(struct writer *writer);
void passes_before_code(struct writer *writer, const struct statement *first);
void passes_before_statement(struct writer *writer, const struct statement *statement);
void passes_after_statement(struct writer *writer, const struct statement *statement);
void passes_before_access(struct writer *writer, const struct access *access);
void passes_after_access(struct writer *writer, const struct access *access);
void passes_end_stretch(struct writer *writer);
void passes_before_exit(struct writer *writer, const struct statement *statement);
void passes_end_function(struct writer *writer);

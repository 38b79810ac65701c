// Which declaration a word stands for, while a unit is being parsed.
//
// A family is the registers of a declaration such as %r<9>. It has one name, whose text is "%r", and each
// member gets a name of its own when it is first mentioned.
#pragma once

#include "base/table.h"
#include "inject/kernels/ptx/unit.h"

// A declaration that is in scope, and the entry of a table that holds it.
struct declaration {
  void **slot; // NULL for the marker with which a scope begins
  uint32_t name;
};

// It starts zeroed, but for `unit`. The tables' values are names.
struct scopes {
  struct unit *unit;
  struct table singles;  // by text
  struct table families; // by text
  struct table members;  // by family and index
  LIST(struct declaration) declarations;
  size_t depth;
};

void scopes_open(struct scopes *scopes);
void scopes_close(struct scopes *scopes);

// Adds the name to the unit, and gives its number.
uint32_t scopes_declare(struct scopes *scopes, struct name name, bool is_family);
// 0 for what was never declared: labels, numbers and special registers.
uint32_t scopes_find(struct scopes *scopes, struct slice word);

void scopes_free(struct scopes *scopes);

// Which declaration a word stands for, while a unit is being parsed. It starts zeroed, but for `unit`.
#pragma once

#include "base/table.h"
#include "inject/kernels/ptx/unit.h"

struct scopes {
  struct unit *unit;
  struct table by_text, families, members;
  LIST(struct declared {
    void **slot; // NULL where a scope begins
    uint32_t name;
  })
  declared;
  size_t depth;
};

void scopes_open(struct scopes *scopes);
void scopes_close(struct scopes *scopes);

// A family is the registers of a declaration such as %r<9>, whose text is "%r".
uint32_t scopes_declare(struct scopes *scopes, struct name name, bool is_family);
// 0 for what was never declared: labels, numbers and special registers.
uint32_t scopes_find(struct scopes *scopes, struct slice word);

void scopes_free(struct scopes *scopes);

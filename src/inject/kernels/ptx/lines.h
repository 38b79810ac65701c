// The source lines that a unit's .loc, .file and .debug_str give. It starts zeroed.
#pragma once

#include "base/memory.h"
#include "base/table.h"
#include "inject/kernels/ptx/tokens.h"

struct line {
  int64_t file, number;
  uint32_t function;   // the index of the PTX function that it is in
  uint32_t inlined_at; // an earlier line, or 0
  struct slice label;  // where the inlined function's name is, and how far after that
  int64_t label_offset;
};

struct lines {
  LIST(struct line) all; // counting from 1
  struct table by_position, files, labels;
  LIST(char) strings;
};

// Each reads what follows its directive. This one gives the line's number in `all`.
uint32_t lines_read_position(struct lines *lines, struct tokens *tokens, uint32_t function);
void lines_read_file(struct lines *lines, struct tokens *tokens);
bool lines_read_section(struct lines *lines, struct tokens *tokens);

// Empty where unknown. The path is as PTX has it, with its escapes.
struct slice lines_path(const struct lines *lines, const struct line *line);
struct slice lines_inlined_function(const struct lines *lines, const struct line *line);

void lines_free(struct lines *lines);

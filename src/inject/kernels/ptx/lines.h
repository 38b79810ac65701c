// The source lines that a unit's .loc, .file and .debug_str give.
#pragma once

#include "base/memory.h"
#include "base/table.h"
#include "inject/kernels/ptx/tokens.h"

// One .loc directive.
struct line {
  int64_t file;
  int64_t number;
  uint32_t function;   // the index of the PTX function that it is in
  uint32_t inlined_at; // an earlier line, or 0
  struct slice label;  // where the inlined function's name is in .debug_str, and how far after that
  int64_t label_offset;
};

// It starts zeroed.
struct lines {
  LIST(struct line) all;    // counting from 1
  struct table by_position; // the latest line at each position
  struct table files;       // the path for each file's number
  struct table labels;      // 1 plus the offset of each label in `strings`
  LIST(char) strings;       // the bytes of .debug_str
};

// Each of these reads what follows its directive. That for .loc gives the line's index in `all`.
uint32_t lines_read_position(struct lines *lines, struct tokens *tokens, uint32_t function);
void lines_read_file(struct lines *lines, struct tokens *tokens);
// False if the section is not in braces.
bool lines_read_section(struct lines *lines, struct tokens *tokens);

// These are empty where unknown. The path is as PTX has it, with its escapes.
struct slice lines_path(const struct lines *lines, const struct line *line);
struct slice lines_inlined_function(const struct lines *lines, const struct line *line);

void lines_free(struct lines *lines);

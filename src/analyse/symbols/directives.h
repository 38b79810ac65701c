// Reads OpenACC and OpenMP directives in the user's source, in C, C++ and both forms of Fortran.
#pragma once

#include "analyse/symbols/sources.h"
#include "format/event.h"

struct line_range {
  uint64_t first, last;
};

// The lines of the directive that `line` is a part of. It is that line alone where there is no directive.
struct line_range directive_lines(struct sources *sources, const char *path, uint64_t line);

// The variable at a position in the directive at `line`, without its array section. It is NULL unless the
// text shows for certain which one GCC passed there. Released with free().
char *directive_variable(struct sources *sources, const char *path, uint64_t line,
                         struct clause_position position);

// How many lines after a directive are searched for its construct's first use of a variable.
enum { LONGEST_CONSTRUCT = 200 };

// Numbers the items of one of GCC's directives, so that the analysis can name them from its text.
#pragma once

#include "inject/record/offload/gomp_clauses.h"

// How GCC has arranged the items.
enum item_order {
  ORDER_UNKNOWN,
  ORDER_OF_TEXT,
  ORDER_MEMBERS_APART, // the arrays that are members of structures have left their places
};

struct numbering {
  enum item_order order;
  size_t structure_count;
  uint16_t counts[CLAUSE_GROUP_LIMIT], numbers[CLAUSE_GROUP_LIMIT]; // by a position's `group`
};

struct numbering gomp_positions_begin(const struct clauses *clauses);

// The position of item `i`, which is zero if that is not known. Items must be asked for in their order.
struct clause_position gomp_positions_next(struct numbering *numbering, const struct clauses *clauses,
                                           size_t i);

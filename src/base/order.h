// The results that qsort's comparison functions return, for two unsigned numbers.
#pragma once

#include <stdint.h>

static inline int order_ascending(uint64_t a, uint64_t b) { return (a > b) - (a < b); }
static inline int order_descending(uint64_t a, uint64_t b) { return order_ascending(b, a); }

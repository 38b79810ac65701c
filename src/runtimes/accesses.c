// The shapes of the accesses that library_work.h describes.
#include "runtimes/describers.h"

static uint64_t clamp(__int128_t value, uint64_t most) {
  if (value < 0) return 0;
  return value > most ? most : (uint64_t)value;
}

uint64_t access_product(uint64_t a, uint64_t b) {
  __uint128_t product = (__uint128_t)a * b;
  return product > MOST_ACCESS_BYTES ? MOST_ACCESS_BYTES : (uint64_t)product;
}

struct access_span access_column(const struct access *access, uint64_t column) {
  if (!access->slope) return (struct access_span){0, access->column_bytes};
  __int128_t shift = (__int128_t)column * access->slope;
  return (struct access_span){clamp(access->top + shift, access->column_bytes),
                              clamp(access->bottom + shift, access->column_bytes)};
}

static bool is_empty(struct access_span span) { return span.first >= span.end; }

// Only the first column can be empty at the start, where a unit diagonal is left out. At the end of a wide
// band many can be, so the last one with any bytes is found by bisection.
struct access_span access_matrix_span(const struct access *access) {
  uint64_t first = is_empty(access_column(access, 0)) ? 1 : 0;
  if (first >= access->columns || is_empty(access_column(access, first))) return (struct access_span){0};
  uint64_t last = access->slope ? first : access->columns - 1;
  for (uint64_t beyond = access->columns; beyond - last > 1;) {
    uint64_t middle = last + (beyond - last) / 2;
    if (is_empty(access_column(access, middle)))
      beyond = middle;
    else
      last = middle;
  }
  return (struct access_span){first * access->pitch + access_column(access, first).first,
                              access_product(last, access->pitch) + access_column(access, last).end};
}

struct access access_of_matrix(const char *argument, uint64_t start, uint32_t element_bytes, uint64_t rows,
                               uint64_t columns, uint64_t leading) {
  return (struct access){.argument = argument,
                         .element_bytes = element_bytes,
                         .start = start,
                         .column_bytes = access_product(rows, element_bytes),
                         .columns = columns,
                         .pitch = access_product(leading, element_bytes),
                         .batches = 1};
}

struct access access_of_buffer(const char *argument, uint64_t start, uint32_t element_bytes, uint64_t count) {
  return access_of_matrix(argument, start, element_bytes, count, 1, count);
}

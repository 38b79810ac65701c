#include "inject/kernels/ptx/products.h"

static bool share_a_name(struct references a, struct references b) {
  for (size_t i = 0; i < a.count; i++)
    for (size_t j = 0; j < b.count; j++)
      if (a.items[i] == b.items[j]) return true;
  return false;
}

static bool must_follow(const struct unit *unit, const struct statement *statement,
                        const struct statement *product) {
  if (statement->kind == STATEMENT_LINE || unit_is_byte_mask(statement)) return false;
  if (statement->kind != STATEMENT_INSTRUCTION || statement_is(statement, "bra brx call ret exit trap"))
    return true;
  struct references result = unit_results(unit, product), results = unit_results(unit, statement);
  return share_a_name(result, unit_sources(unit, statement)) || share_a_name(result, results) ||
         share_a_name(unit_sources(unit, product), results);
}

void products_write_before(struct writer *writer, const struct statement *statement) {
  size_t kept = 0;
  for (size_t i = 0; i < writer->products.count; i++)
    if (must_follow(writer->unit, statement, writer->products.items[i]))
      writer_copy(writer, writer->products.items[i]);
    else
      writer->products.items[kept++] = writer->products.items[i];
  writer->products.count = kept;
}

bool products_put_off(struct writer *writer, const struct statement *statement, const struct statement *end) {
  bool may_fuse = statement_is(statement, "mul") &&
                  slice_has(statement->word, "f16 bf16 f32 f64 f16x2 bf16x2") &&
                  !slice_has(statement->word, "rn rz rm rp");
  if (!may_fuse || statement->guard || writer->products.count == MOST_WAITING_PRODUCTS) return false;
  for (const struct statement *later = statement + 1; later < end; later++)
    if (must_follow(writer->unit, later, statement)) return false;
  writer->products.items[writer->products.count++] = statement;
  return true;
}

#include "inject/kernels/ptx/products.h"

static bool share_a_name(struct references a, struct references b) {
  for (size_t i = 0; i < a.count; i++)
    for (size_t j = 0; j < b.count; j++)
      if (a.items[i] == b.items[j]) return true;
  return false;
}

// Whether a product must be written before this statement: it ends the basic block, or uses the product's
// result, or overwrites its result or its factors.
static bool must_precede(const struct unit *unit, const struct statement *product,
                         const struct statement *statement) {
  if (statement->kind == STATEMENT_LINE || statement_is_byte_mask(statement)) return false;
  if (statement->kind != STATEMENT_INSTRUCTION || statement_is(statement, "bra brx call ret exit trap"))
    return true;
  struct references result = unit_results(unit, product);
  struct references overwritten = unit_results(unit, statement);
  return share_a_name(result, unit_sources(unit, statement)) || share_a_name(result, overwritten) ||
         share_a_name(unit_sources(unit, product), overwritten);
}

static void write_needed_products(struct writer *writer, const struct statement *statement) {
  struct waiting_products *waiting = &writer->products;
  size_t still_waiting = 0;
  for (size_t i = 0; i < waiting->count; i++) {
    const struct statement *product = waiting->items[i];
    if (must_precede(writer->unit, product, statement))
      writer_copy(writer, product);
    else
      waiting->items[still_waiting++] = product;
  }
  waiting->count = still_waiting;
}

const struct pass products_pass = {.before_statement = write_needed_products};

// A multiplication that names its rounding is never fused.
static bool may_be_fused(const struct statement *statement) {
  return statement_is(statement, "mul") && slice_has(statement->word, "f16 bf16 f32 f64 f16x2 bf16x2") &&
         !slice_has(statement->word, "rn rz rm rp");
}

bool products_put_off(struct writer *writer, const struct statement *statement, const struct statement *end) {
  struct waiting_products *waiting = &writer->products;
  if (!may_be_fused(statement) || statement->guard || waiting->count == MOST_WAITING_PRODUCTS) return false;
  for (const struct statement *later = statement + 1; later < end; later++)
    if (must_precede(writer->unit, statement, later)) return false;
  waiting->items[waiting->count++] = statement;
  return true;
}

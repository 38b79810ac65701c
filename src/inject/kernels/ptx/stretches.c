#include "inject/kernels/ptx/stretches.h"

#include "inject/kernels/ptx/access_checks.h"
#include "inject/kernels/ptx/deferred.h"
#include "inject/kernels/ptx/products.h"
#include "inject/kernels/ptx/quick_checks.h"
#include "inject/kernels/ptx/tags.h"

// How the instructions that access memory are written.
enum form {
  FORM_AS_THEY_STAND,
  FORM_CONTAINED, // after the thorough checks, with the addresses and conditions that those have left
};

static struct batch batch_of(const struct check_list *list) {
  return (struct batch){list->items, list->count};
}

static void write_movers(struct writer *writer, const struct stretch *stretch) {
  for (size_t at = 0; at < stretch->length; at++) {
    if (stretch->movements[at] != MOVEMENT_MOVES) continue;
    passes_before_statement(writer, stretch->first + at);
    writer_copy(writer, stretch->first + at);
    passes_after_statement(writer, stretch->first + at);
  }
}

// A byte mask must stay directly before its load, so it waits until the passes have written what precedes
// that.
static bool waits_for_load(const struct writer *writer, const struct stretch *stretch,
                           const struct statement *mask) {
  bool is_followed = mask >= stretch->first && mask + 1 < stretch->first + stretch->length;
  return is_followed && statement_is_byte_mask(mask) && accesses_of(writer->analysis, mask + 1).count;
}

// Writes an instruction that accesses memory. `access` is its first, or only, access.
static void write_accessing(struct writer *writer, const struct stretch *stretch, const struct access *access,
                            enum form form) {
  const struct statement *statement = access->statement;
  passes_before_access(writer, access);
  if (waits_for_load(writer, stretch, statement - 1)) writer_copy(writer, statement - 1);
  if (deferred_takes(writer, access)) {
    struct batch deferred = batch_of(&stretch->deferred);
    deferred_write_instruction(writer, deferred, batches_part_for(deferred, statement).checks);
  } else if (form == FORM_CONTAINED) {
    access_checks_write_contained(writer, batches_part_for(batch_of(&stretch->checks), statement));
  } else {
    writer_copy(writer, statement);
  }
  passes_after_access(writer, access);
}

// Writes the statements that have not moved.
static void write_rest(struct writer *writer, const struct stretch *stretch, enum form form) {
  if (form == FORM_CONTAINED) tags_begin_thorough_way(writer, stretch);
  for (size_t at = 0; at < stretch->length; at++) {
    if (stretch->movements[at] == MOVEMENT_MOVES) continue;
    const struct statement *statement = stretch->first + at;
    if (waits_for_load(writer, stretch, statement)) continue;
    struct accesses accesses = accesses_of(writer->analysis, statement);
    passes_before_statement(writer, statement);
    if (accesses.count)
      write_accessing(writer, stretch, &accesses.items[0], form);
    else if (!products_put_off(writer, statement, stretch->first + stretch->length))
      writer_copy(writer, statement);
    passes_after_statement(writer, statement);
  }
  passes_end_stretch(writer);
}

static bool needs_tests(struct batch batch) {
  for (size_t i = 0; i < batch.count; i++)
    if (!batch.checks[i].access->is_proven) return true;
  return false;
}

// Writes the quick checks, and the detour that is taken if they fail. Where accesses have slots, or tags
// (tags.h) need it, the rest of the stretch is written twice, so that on the usual way it runs as it stands:
//
//            quick checks; if they fail, go to detour      detour:  thorough checks
//            the rest, as it stands                                 the rest, contained
//   joined:                                                         go to joined
//
// Otherwise the two ways join at once, and the rest follows that.
static void write_with_detour(struct writer *writer, const struct stretch *stretch) {
  struct batch batch = batch_of(&stretch->checks);
  bool is_written_twice = stretch->slot_count > 0 || tags_want_detour(writer, stretch);
  struct waiting_products products_at_start = writer->products;
  uint32_t label = writer_new_label(writer);
  quick_checks_write(writer, batch);
  tags_begin_usual_way(writer, stretch);
  writer_put(writer, "@#bad bra $gt_detour%u;", label);
  writer_put_frequency(writer, stretch->first, FREQUENCY_USUAL);
  if (is_written_twice) write_rest(writer, stretch, FORM_AS_THEY_STAND);

  FILE *usual_out = writer->out;
  if (writer->cold_out)
    writer->out = writer->cold_out;
  else
    writer_put(writer, "bra $gt_joined%u;", label);
  writer->products = products_at_start;
  writer_put(writer, "$gt_detour%u:", label);
  if (needs_tests(batch)) access_checks_write_detour(writer, batch);
  if (is_written_twice) write_rest(writer, stretch, FORM_CONTAINED);
  writer_put(writer, "bra $gt_joined%u;", label);
  writer->out = usual_out;

  writer_put(writer, "$gt_joined%u:", label);
  writer_put_frequency(writer, stretch->first, FREQUENCY_USUAL);
  if (!is_written_twice) write_rest(writer, stretch, FORM_AS_THEY_STAND);
}

size_t stretches_write(struct writer *writer, const struct statement *first) {
  struct stretch stretch;
  stretches_plan(writer, first, &stretch);
  struct batch batch = batch_of(&stretch.checks);
  write_movers(writer, &stretch);
  if (!needs_tests(batch) && !tags_want_detour(writer, &stretch)) {
    write_rest(writer, &stretch, FORM_AS_THEY_STAND);
  } else if (quick_checks_apply(batch)) {
    write_with_detour(writer, &stretch);
  } else {
    access_checks_write(writer, batch);
    write_rest(writer, &stretch, FORM_CONTAINED);
  }
  return stretch.length;
}

#include "inject/kernels/ptx/stretches.h"

#include "inject/kernels/ptx/access_checks.h"
#include "inject/kernels/ptx/deferred.h"
#include "inject/kernels/ptx/lookups.h"
#include "inject/kernels/ptx/poison.h"
#include "inject/kernels/ptx/products.h"
#include "inject/kernels/ptx/quick_checks.h"

enum { MOST_STATEMENTS = 512 };

// A name's mark is a pass's number times MARK_STEP, plus these.
enum { SET = 1, READ = 2, MARK_STEP = 4 };

enum movement { STAYS, MAY_MOVE, MOVES };

struct stretch {
  struct writer *writer;
  const struct statement *first;
  size_t length, check_count, deferred_count;
  unsigned held;
  uint8_t movements[MOST_STATEMENTS];
  struct check checks[MOST_CHECKS], deferred[MOST_CHECKS];
};

static void forget_marks(struct writer *writer) { writer->last_mark += MARK_STEP; }

static unsigned marks_of(const struct writer *writer, uint32_t name) {
  return name && writer->marks[name] >= writer->last_mark ? writer->marks[name] % MARK_STEP : 0;
}

static void mark(struct writer *writer, uint32_t name, unsigned how) {
  writer->marks[name] = writer->last_mark + (marks_of(writer, name) | how);
}

static unsigned marks_among(const struct writer *writer, struct references names) {
  unsigned marks = 0;
  for (size_t i = 0; i < names.count; i++) marks |= marks_of(writer, names.items[i]);
  return marks;
}

static void mark_statement(struct writer *writer, const struct statement *statement) {
  struct references results = unit_results(writer->unit, statement),
                    sources = unit_sources(writer->unit, statement);
  for (size_t i = 0; i < results.count; i++) mark(writer, results.items[i], SET);
  for (size_t i = 0; i < sources.count; i++) mark(writer, sources.items[i], READ);
  mark(writer, statement->guard, READ);
}

// Whether the statement and those that are marked must keep their order.
static bool is_bound_to_marked(const struct writer *writer, const struct statement *statement) {
  unsigned read =
      marks_among(writer, unit_sources(writer->unit, statement)) | marks_of(writer, statement->guard);
  return (read & SET) || marks_among(writer, unit_results(writer->unit, statement));
}

static bool only_computes(const struct statement *statement) {
  if (statement_is(statement, "ld")) return slice_has(statement->word, "param");
  return statement_is(statement,
                      "mov add sub mul mad shl shr cvt cvta and or xor not neg selp setp min max abs "
                      "bfi bfe prmt shf div rem mul24 mad24 lop3") &&
         !slice_has(statement->word, "cc f16 bf16 f32 f64 f16x2 bf16x2");
}

// Whether a check of a later access may be made before it. Anything that could order memory is left out.
static bool can_be_overtaken(const struct statement *statement) {
  if (statement->kind == STATEMENT_LINE || unit_is_byte_mask(statement) || only_computes(statement))
    return true;
  if (statement_is(statement, "ld ldu st"))
    return !slice_has(statement->word, "param volatile acquire release relaxed");
  return statement_is(statement,
                      "mov add sub mul mad fma div neg abs min max cvt selp setp rcp sqrt rsqrt sin cos "
                      "ex2 lg2 tanh copysign popc clz brev addc subc madc");
}

// What an access's check reads: its address, its guard, and its length.
static void names_of_access(const struct unit *unit, const struct access *access, uint32_t names[4]) {
  names[0] = access->base;
  names[1] = access->statement->guard;
  names[2] = access->shortened ? unit_name_in(unit, access->shortened) : 0;
  names[3] = access->length ? unit_name_in(unit, access->length) : 0;
}

static bool take_accesses(struct stretch *stretch, const struct accesses *accesses) {
  if (deferred_takes(stretch->writer, accesses->items)) {
    if (stretch->deferred_count == MOST_CHECKS) return false;
    stretch->deferred[stretch->deferred_count++] = (struct check){.access = accesses->items[0]};
    return true;
  }
  if (stretch->check_count + accesses->count > MOST_CHECKS) return false;
  unsigned held = stretch->held;
  for (size_t i = 0; i < accesses->count; i++) {
    uint32_t names[4];
    names_of_access(stretch->writer->unit, &accesses->items[i], names);
    if (marks_among(stretch->writer, (struct references){names, COUNT_OF(names)}) & SET) return false;
    stretch->checks[stretch->check_count + i] =
        (struct check){accesses->items[i], held, writer_roots_of(stretch->writer, &accesses->items[i])};
    held += access_holds_registers(&accesses->items[i]);
  }
  if (held > MOST_HELD) return false;
  stretch->held = held;
  stretch->check_count += accesses->count;
  return true;
}

// Here the marks are those of the statements that stay.
static void find_extent(struct stretch *stretch) {
  struct writer *writer = stretch->writer;
  forget_marks(writer);
  for (bool goes_on = true; goes_on && stretch->length < MOST_STATEMENTS; stretch->length++) {
    const struct statement *statement = stretch->first + stretch->length;
    struct accesses accesses = accesses_of(writer->unit, &writer->values, statement);
    goes_on = can_be_overtaken(statement);
    if (accesses.count ? !take_accesses(stretch, &accesses) : !goes_on) return;
    if (only_computes(statement) && !accesses.count && !unit_is_byte_mask(statement - 1) &&
        !is_bound_to_marked(writer, statement))
      stretch->movements[stretch->length] = MAY_MOVE;
    else
      mark_statement(writer, statement);
  }
}

// And here those of the later checks, and of the statements that move for their sake.
static void choose_movers(struct stretch *stretch) {
  struct writer *writer = stretch->writer;
  forget_marks(writer);
  size_t checks_left = stretch->check_count;
  for (size_t at = stretch->length; at--;) {
    const struct statement *statement = stretch->first + at;
    for (; checks_left && stretch->checks[checks_left - 1].access.statement == statement; checks_left--) {
      uint32_t names[4];
      names_of_access(writer->unit, &stretch->checks[checks_left - 1].access, names);
      for (size_t i = 0; i < COUNT_OF(names); i++) mark(writer, names[i], READ);
    }
    if (stretch->movements[at] != MAY_MOVE || !is_bound_to_marked(writer, statement)) continue;
    stretch->movements[at] = MOVES;
    mark_statement(writer, statement);
  }
}

static struct batch batch_of(const struct stretch *stretch) {
  return (struct batch){stretch->checks, stretch->check_count};
}

static void write_movers(const struct stretch *stretch) {
  for (size_t at = 0; at < stretch->length; at++) {
    if (stretch->movements[at] != MOVES) continue;
    products_write_before(stretch->writer, stretch->first + at);
    writer_copy(stretch->writer, stretch->first + at);
    lookups_write_after(stretch->writer, stretch->first + at);
  }
}

// Those of a batch that belong to the statement.
static struct batch part_of(struct batch batch, const struct statement *statement) {
  while (batch.count && batch.checks->access.statement < statement) batch.checks++, batch.count--;
  while (batch.count && batch.checks[batch.count - 1].access.statement > statement) batch.count--;
  return batch;
}

static void write_statement(const struct stretch *stretch, const struct statement *statement,
                            bool with_remedies) {
  struct writer *writer = stretch->writer;
  struct batch batch = {stretch->deferred, stretch->deferred_count};
  bool is_deferred = part_of(batch, statement).count;
  if (!is_deferred) batch = batch_of(stretch);
  struct batch own = part_of(batch, statement);
  products_write_before(writer, statement);
  if (own.count) poison_write_before(writer, &own.checks->access);
  if (is_deferred)
    deferred_write_instruction(writer, batch, own.checks);
  else if (own.count && with_remedies)
    access_checks_write_instruction(writer, own);
  else if (!products_put_off(writer, statement, stretch->first + stretch->length))
    writer_copy(writer, statement);
  if (own.count) poison_write_after(writer, &own.checks->access);
  lookups_write_after(writer, statement);
}

static void write_the_rest(const struct stretch *stretch, bool with_remedies) {
  for (size_t at = 0; at < stretch->length; at++)
    if (stretch->movements[at] != MOVES) write_statement(stretch, stretch->first + at, with_remedies);
  poison_end_stretch(stretch->writer);
}

// Where accesses have remedies, the stretch is written twice, so that the usual way through has none.
static void write_with_detour(const struct stretch *stretch) {
  struct writer *writer = stretch->writer;
  struct waiting_products products = writer->products;
  uint32_t label = writer->labels++;
  FILE *out = writer->out;
  quick_checks_write(writer, batch_of(stretch));
  writer_put(writer, "@#bad bra $gt_detour%u;", label);
  writer_put_frequency(writer, stretch->first, USUALLY);
  if (stretch->held) write_the_rest(stretch, false);
  if (writer->aside)
    writer->out = writer->aside;
  else
    writer_put(writer, "bra $gt_joined%u;", label);
  writer->products = products;
  writer_put(writer, "$gt_detour%u:", label);
  access_checks_write(writer, batch_of(stretch), true);
  if (stretch->held) write_the_rest(stretch, true);
  writer_put(writer, "bra $gt_joined%u;", label);
  writer->out = out;
  writer_put(writer, "$gt_joined%u:", label);
  writer_put_frequency(writer, stretch->first, USUALLY);
  if (!stretch->held) write_the_rest(stretch, false);
}

static bool is_proven(const struct stretch *stretch) {
  for (size_t i = 0; i < stretch->check_count; i++)
    if (!stretch->checks[i].access.is_proven) return false;
  return true;
}

size_t stretches_write(struct writer *writer, const struct statement *first) {
  struct stretch stretch = {.writer = writer, .first = first};
  find_extent(&stretch);
  if (stretch.length > 1 && unit_is_byte_mask(first + stretch.length - 1)) stretch.length--; // with its load
  choose_movers(&stretch);
  write_movers(&stretch);
  if (is_proven(&stretch)) {
    write_the_rest(&stretch, false);
  } else if (quick_checks_apply(batch_of(&stretch))) {
    write_with_detour(&stretch);
  } else {
    access_checks_write(writer, batch_of(&stretch), false);
    write_the_rest(&stretch, true);
  }
  return stretch.length;
}

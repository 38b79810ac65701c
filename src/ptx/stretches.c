#include "ptx/stretches.h"

#include "ptx/access_checks.h"
#include "ptx/products.h"

enum { MOST_STATEMENTS = 512, MOST_CHECKS = 96 };

// A name's mark is a pass's number times MARK_STEP, plus these.
enum { SET = 1, READ = 2, MARK_STEP = 4 };

enum movement { STAYS, MAY_MOVE, MOVES };

struct stretch {
  struct writer *writer;
  const struct statement *first;
  size_t length, check_count;
  unsigned held;
  uint8_t movements[MOST_STATEMENTS];
  struct check checks[MOST_CHECKS];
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
  if (stretch->check_count + accesses->count > MOST_CHECKS) return false;
  unsigned held = stretch->held;
  for (size_t i = 0; i < accesses->count; i++) {
    uint32_t names[4];
    names_of_access(stretch->writer->unit, &accesses->items[i], names);
    if (marks_among(stretch->writer, (struct references){names, COUNT_OF(names)}) & SET) return false;
    stretch->checks[stretch->check_count + i] = (struct check){accesses->items[i], held};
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

size_t stretches_write(struct writer *writer, const struct statement *first) {
  struct stretch stretch = {.writer = writer, .first = first};
  find_extent(&stretch);
  if (stretch.length > 1 && unit_is_byte_mask(first + stretch.length - 1)) stretch.length--; // with its load
  choose_movers(&stretch);
  for (size_t at = 0; at < stretch.length; at++) {
    if (stretch.movements[at] != MOVES) continue;
    products_write_before(writer, first + at);
    writer_copy(writer, first + at);
  }
  if (stretch.check_count) access_checks_write(writer, stretch.checks, stretch.check_count);
  for (size_t at = 0, next = 0; at < stretch.length; at++) {
    size_t count = 0;
    while (next + count < stretch.check_count && stretch.checks[next + count].access.statement == first + at)
      count++;
    if (stretch.movements[at] == MOVES) continue;
    products_write_before(writer, first + at);
    if (count)
      access_checks_write_instruction(writer, &stretch.checks[next], count);
    else if (!products_put_off(writer, first + at, first + stretch.length))
      writer_copy(writer, first + at);
    next += count;
  }
  return stretch.length;
}

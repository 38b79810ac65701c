// Finds how far a stretch reaches, and which of its instructions must move up for the checks.
#include "inject/kernels/ptx/stretches.h"

#include "inject/kernels/ptx/deferred.h"

// A name's entry in `struct name_marks` is the generation in which it was marked, plus these bits. Starting a
// new generation therefore forgets all marks at once.
enum { MARK_SET = 1, MARK_READ = 2, GENERATION_STEP = 4 };

static void forget_marks(struct name_marks *marks) { marks->generation += GENERATION_STEP; }

static unsigned marks_of(const struct name_marks *marks, uint32_t name) {
  if (!name || marks->by_name[name] < marks->generation) return 0;
  return marks->by_name[name] - marks->generation;
}

static unsigned marks_among(const struct name_marks *marks, struct references names) {
  unsigned found = 0;
  for (size_t i = 0; i < names.count; i++) found |= marks_of(marks, names.items[i]);
  return found;
}

static void mark(struct name_marks *marks, struct references names, unsigned bits) {
  for (size_t i = 0; i < names.count; i++)
    marks->by_name[names.items[i]] = marks->generation + (marks_of(marks, names.items[i]) | bits);
}

static void mark_statement(struct writer *writer, const struct statement *statement) {
  mark(&writer->marks, unit_results(writer->unit, statement), MARK_SET);
  mark(&writer->marks, unit_sources(writer->unit, statement), MARK_READ);
  mark(&writer->marks, (struct references){&statement->guard, 1}, MARK_READ);
}

// Whether the statement and those that are marked must keep their order: it reads what they set, or sets what
// they read or set.
static bool depends_on_marked(const struct writer *writer, const struct statement *statement) {
  const struct name_marks *marks = &writer->marks;
  unsigned of_sources =
      marks_among(marks, unit_sources(writer->unit, statement)) | marks_of(marks, statement->guard);
  unsigned of_results = marks_among(marks, unit_results(writer->unit, statement));
  return (of_sources & MARK_SET) || of_results;
}

// Whether it is integer arithmetic or the load of a parameter, which have no effect but their result.
static bool only_computes(const struct statement *statement) {
  if (statement_is(statement, "ld")) return slice_has(statement->word, "param");
  return statement_is(statement,
                      "mov add sub mul mad shl shr cvt cvta and or xor not neg selp setp min max abs "
                      "bfi bfe prmt shf div rem mul24 mad24 lop3") &&
         !slice_has(statement->word, "cc f16 bf16 f32 f64 f16x2 bf16x2");
}

// Whether a check of a later access may be made before it. Anything that could order memory is left out.
static bool can_be_overtaken(const struct statement *statement) {
  if (statement->kind == STATEMENT_LINE || statement_is_byte_mask(statement) || only_computes(statement))
    return true;
  if (statement_is(statement, "ld ldu st"))
    return !slice_has(statement->word, "param volatile acquire release relaxed");
  return statement_is(statement,
                      "mov add sub mul mad fma div neg abs min max cvt selp setp rcp sqrt rsqrt sin cos "
                      "ex2 lg2 tanh copysign popc clz brev addc subc madc");
}

// The registers that an access's check reads. Those that it lacks are 0.
enum { CHECK_INPUTS = 3 };
struct check_inputs {
  uint32_t names[CHECK_INPUTS];
};

static struct check_inputs inputs_of(const struct unit *unit, const struct access *access) {
  struct check_inputs inputs = {{access->base, access->statement->guard}};
  if (access->source_size) inputs.names[2] = unit_name_in(unit, access->source_size);
  return inputs;
}

// Adds all the accesses of a statement to the stretch. False, with none added, if there is no room, or if one
// needs the result of a statement that stays.
static bool take_accesses(struct writer *writer, struct stretch *stretch, struct accesses accesses) {
  if (deferred_takes(writer, &accesses.items[0])) {
    if (stretch->deferred.count == MOST_CHECKS) return false;
    stretch->deferred.items[stretch->deferred.count++] = (struct check){.access = &accesses.items[0]};
    return true;
  }
  if (stretch->checks.count + accesses.count > MOST_CHECKS) return false;
  unsigned slot_count = stretch->slot_count;
  for (size_t i = 0; i < accesses.count; i++) {
    const struct access *access = &accesses.items[i];
    struct check_inputs inputs = inputs_of(writer->unit, access);
    if (marks_among(&writer->marks, (struct references){inputs.names, CHECK_INPUTS}) & MARK_SET) return false;
    stretch->checks.items[stretch->checks.count + i] = (struct check){.access = access, .slot = slot_count};
    if (batches_needs_slot(access)) slot_count++;
  }
  if (slot_count > MOST_SLOTS) return false;
  stretch->slot_count = slot_count;
  stretch->checks.count += accesses.count;
  return true;
}

// Here the marks are those of the statements that stay. An access that cannot be overtaken, such as an atomic
// update, is the last of its stretch.
static void find_extent(struct writer *writer, struct stretch *stretch) {
  forget_marks(&writer->marks);
  while (stretch->length < MOST_STRETCH_STATEMENTS) {
    const struct statement *statement = stretch->first + stretch->length;
    struct accesses accesses = accesses_of(writer->analysis, statement);
    bool is_last = !can_be_overtaken(statement);
    if (!accesses.count && is_last) return;
    if (accesses.count && accesses.items[0].shape != SHAPE_PLAIN) return;
    if (accesses.count && !take_accesses(writer, stretch, accesses)) return;

    bool can_move = only_computes(statement) && !accesses.count && !statement_is_byte_mask(statement - 1) &&
                    !depends_on_marked(writer, statement);
    if (!can_move) mark_statement(writer, statement);
    stretch->movements[stretch->length++] = can_move ? MOVEMENT_POSSIBLE : MOVEMENT_STAYS;
    if (is_last) return;
  }
}

// This goes backwards. Here the marks are those of the later checks, and of the statements that move for
// their sake.
static void choose_movers(struct writer *writer, struct stretch *stretch) {
  forget_marks(&writer->marks);
  size_t checks_left = stretch->checks.count;
  for (size_t statements_left = stretch->length; statements_left > 0; statements_left--) {
    size_t at = statements_left - 1;
    const struct statement *statement = stretch->first + at;
    while (checks_left && stretch->checks.items[checks_left - 1].access->statement == statement) {
      checks_left--;
      struct check_inputs inputs = inputs_of(writer->unit, stretch->checks.items[checks_left].access);
      mark(&writer->marks, (struct references){inputs.names, CHECK_INPUTS}, MARK_READ);
    }
    if (stretch->movements[at] != MOVEMENT_POSSIBLE || !depends_on_marked(writer, statement)) continue;
    stretch->movements[at] = MOVEMENT_MOVES;
    mark_statement(writer, statement);
  }
}

void stretches_plan(struct writer *writer, const struct statement *first, struct stretch *stretch) {
  *stretch = (struct stretch){.first = first};
  find_extent(writer, stretch);
  // A byte mask must stay directly before its load, and so goes with that into the next stretch.
  if (stretch->length > 1 && statement_is_byte_mask(first + stretch->length - 1)) stretch->length--;
  choose_movers(writer, stretch);
}

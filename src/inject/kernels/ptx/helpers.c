#include "inject/kernels/ptx/helpers.h"

#include "base/invariant.h"
#include "base/table.h"
#include "inject/kernels/ptx/embedded.h"
#include "inject/kernels/shadow/protocol.h"

#include <string.h>

#define TEXT(word) #word
#define TEXT_OF(macro) TEXT(macro)

static struct table registers_and_labels(const struct unit *helpers) {
  struct table names = {0};
  LIST_EACH (name, helpers->names)
    if (name->space == SPACE_REGISTER) *table_slot(&names, name->text.text, name->text.length) = name;
  LIST_EACH (statement, helpers->statements)
    if (statement->kind == STATEMENT_LABEL)
      *table_slot(&names, statement->word.text, statement->word.length) = statement;
  return names;
}

// Writes all that follows the helpers' own preamble. The state gets this unit's name for it. Registers and
// labels get a prefix, because the assembler crashes if one is named like a kernel.
static void put_helpers(struct writer *writer, const struct unit *helpers) {
  struct table private_names = registers_and_labels(helpers);
  const char *copied = unit_statement(helpers, helpers->preamble)->text.text;
  struct tokens tokens = tokens_begin((struct slice){copied, strlen(copied)});
  while (!tokens_ended(&tokens)) {
    struct slice word = tokens_next(&tokens);
    struct slice before = slice_between(copied, word.text);
    if (slice_is(word, TEXT_OF(STATE_NAME)))
      fprintf(writer->out, "%.*s%s", SLICE_FORMAT(before), writer->state_name);
    else if (table_get(&private_names, word.text, word.length))
      fprintf(writer->out, "%.*s$gt_%.*s", SLICE_FORMAT(before), SLICE_FORMAT(word));
    else
      continue;
    copied = slice_end(word);
  }
  fputs(copied, writer->out);
  table_free(&private_names, NULL);
}

// A function whose address is taken must follow the standard way of calling.
static void put_addresses_of_helpers(struct writer *writer) {
  static const char *const called_by_checks[] = {
      "check",     "check_within",         "report_poison",  "report",       "announce_wait", "end_wait",
      "check_row", "check_ends",           "mark_rows",      "find_tensor",  "check_box",     "note_caller",
      "tag_load",  "report_tag",           "mark_copy",      "find_tag",     "leave_tag",     "avoid",
      "end_tags",  "check_partly_written", "heap_allocated", "heap_freeing",
  };
  writer_put(writer, ".visible .global .u64 %s_calls[%zu] = {", writer->state_name,
             COUNT_OF(called_by_checks));
  for (size_t i = 0; i < COUNT_OF(called_by_checks); i++)
    writer_append(writer, "%s__gputally_%s", i ? ", " : "", called_by_checks[i]);
  writer_append(writer, "};");
}

// The first statement of a unit is always its .version.
static void write_own_preamble(struct writer *writer, unsigned least_version) {
  const struct unit *unit = writer->unit;
  if (unit->version < least_version)
    fprintf(writer->out, ".version %u.%u", least_version / 10, least_version % 10);
  else
    writer_copy(writer, unit_statement(unit, 0));
  for (size_t at = 1; at < unit->preamble; at++) writer_copy(writer, unit_statement(unit, at));
}

void helpers_write_preamble(struct writer *writer, bool standard_calls) {
  struct unit helpers;
  struct error error;
  bool is_parsed = unit_parse(&helpers, (struct slice){embedded_helpers, strlen(embedded_helpers)}, &error);
  write_own_preamble(writer, helpers.version);
  if (ASSERTED(is_parsed) && writer->unit->functions.count) {
    put_helpers(writer, &helpers);
    if (standard_calls) put_addresses_of_helpers(writer);
  }
  unit_free(&helpers);
}

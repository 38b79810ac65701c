#include "inject/kernels/ptx/helpers.h"

#include "base/table.h"
#include "base/text.h"
#include "inject/kernels/ptx/embedded.h"
#include "inject/kernels/ptx/unit.h"
#include "inject/kernels/shadow/protocol.h"

#include <stdlib.h>
#include <string.h>

#define TEXT(word) #word
#define TEXT_OF(macro) TEXT(macro)
#define PREAMBLE ".version 6.2\n.target sm_35\n.address_size 64\n"

static struct table private_names(const struct unit *unit) {
  struct table names = {0};
  LIST_EACH (name, unit->names)
    if (name->space == SPACE_REGISTER) *table_slot(&names, name->text.text, name->text.length) = name;
  LIST_EACH (statement, unit->statements)
    if (statement->kind == STATEMENT_LABEL)
      *table_slot(&names, statement->word.text, statement->word.length) = statement;
  return names;
}

// Registers and labels get a prefix, because the assembler crashes if one is named like a kernel.
char *helpers_text(const char *state_name) {
  char *source = text_format(PREAMBLE "%s", embedded_helpers), *text = NULL;
  struct unit unit;
  struct error error;
  unit_parse(&unit, (struct slice){source, strlen(source)}, &error);
  struct table names = private_names(&unit);
  const char *copied = source + strlen(PREAMBLE);
  for (struct tokens tokens = tokens_begin((struct slice){copied, strlen(copied)}); !tokens_ended(&tokens);) {
    struct slice word = tokens_next(&tokens);
    bool is_state = slice_is(word, TEXT_OF(STATE_NAME));
    if (!is_state && !table_get(&names, word.text, word.length)) continue;
    text_append(&text, "%.*s%s", (int)(word.text - copied), copied, is_state ? state_name : "$gt_");
    copied = word.text + (is_state ? word.length : 0);
  }
  text_append(&text, "%s", copied);
  table_free(&names, NULL);
  unit_free(&unit);
  free(source);
  return text;
}

#include "analyse/findings/advice.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

void advice_detail(struct advice *advice, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  words_add(&advice->details, text_format_list(format, arguments));
  va_end(arguments);
}

void advice_remedy(struct advice *advice, char *command, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  *LIST_ADD(advice->remedies) = (struct remedy){text_format_list(format, arguments), command};
  va_end(arguments);
}

void advice_field(struct advice *advice, const char *name, const char *text) {
  LIST_EACH (field, advice->fields)
    if (!strcmp(field->name, name)) return;
  if (text) *LIST_ADD(advice->fields) = (struct field){name, text_copy(text)};
}

char *advice_hint(const struct advice *advice) {
  char *hint = NULL;
  const char *separator = "";
  LIST_EACH (remedy, advice->remedies) {
    text_append(&hint, "%s%s", separator, remedy->text);
    if (remedy->command) text_append(&hint, " (%s)", remedy->command);
    separator = "; or ";
  }
  if (advice->request) text_append(&hint, "%sask the administrator: %s", separator, advice->request);
  return hint;
}

void advice_free(struct advice *advice) {
  LIST_EACH (remedy, advice->remedies) {
    free(remedy->text);
    free(remedy->command);
  }
  LIST_EACH (field, advice->fields) free(field->text);
  words_free(&advice->details);
  words_free(&advice->also_missing);
  free(advice->file);
  free(advice->inference);
  free(advice->remedies.items);
  free(advice->request);
  free(advice->fields.items);
  free(advice->sighting.sample);
  free(advice->sighting.first);
  free(advice->sighting.last);
}

#include "analyse/model/command_line.h"

#include "base/memory.h"
#include "base/secrets.h"
#include "base/text.h"
#include "format/record.h"

#include <stdlib.h>
#include <string.h>

char *command_line_program(const char *recorded) {

  char *copy = text_copy(recorded);
  LIST(char *) words = {0};
  for (char *rest = copy; rest && *rest;) *LIST_ADD(words) = strsep(&rest, COMMAND_WORD_END);
  *LIST_ADD(words) = NULL;
  char *program = secrets_program_name(words.items);
  free(words.items);
  free(copy);
  return program;
}

char *command_line_shown(const char *recorded) {
  char *shown = text_copy(recorded);
  for (char *next = shown; *next; next++)
    if (*next == COMMAND_WORD_END[0]) *next = next[1] ? ' ' : '\0';
  return shown;
}

#include "tools/validate/run/script_words.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

#define BETWEEN_COMMANDS "\n;&|()`"
#define BETWEEN_WORDS " \t<>" BETWEEN_COMMANDS

// Returns the next word without its quotes and backslashes, and moves `*rest` past it.
static char *take_word(const char **rest) {
  const char *in = *rest;
  char *word = memory_zeroed(strlen(in) + 1);
  char *out = word;
  char quote = 0;
  for (; *in && (quote || !strchr(BETWEEN_WORDS, *in)); in++) {
    if (*in == quote) {
      quote = 0;
    } else if (!quote && (*in == '"' || *in == '\'')) {
      quote = *in;
    } else {
      if (*in == '\\' && in[1] && quote != '\'') in++;
      *out++ = *in;
    }
  }
  *rest = in;
  return memory_resize(word, (size_t)(out - word) + 1);
}

void script_words_add(command_list *commands, const char *script) {
  bool begins_command = true;
  bool in_document = false;
  for (const char *in = script; *in;) {
    in_document |= text_starts_with(in, "<<");
    if (text_starts_with(in, "\\\n")) {
      in += 2;
    } else if (*in == '#' && !in_document) {
      in += strcspn(in, "\n");
    } else if (strchr(BETWEEN_WORDS, *in)) {
      begins_command |= !in_document && strchr(BETWEEN_COMMANDS, *in);
      in++;
    } else {
      if (begins_command) *LIST_ADD(*commands) = (arguments){0};
      begins_command = false;
      arguments *command = &commands->items[commands->count - 1];
      *LIST_ADD(*command) = take_word(&in);
    }
  }
}

void command_list_free(command_list *commands) {
  LIST_EACH (command, *commands) arguments_free(command);
  free(commands->items);
  *commands = (command_list){0};
}

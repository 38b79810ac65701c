// The environment variables that a runner gives its commands.
#include "base/text.h"
#include "tools/validate/run/runner.h"

#include <stdlib.h>
#include <string.h>

// The value that a command would get for this variable, or NULL. The latest setting prevails.
static const char *look_up(const struct runner *runner, const char *name) {
  size_t length = strlen(name);
  for (size_t i = runner->settings.count; i-- > 0;) {
    const char *setting = runner->settings.items[i];
    if (text_starts_with(setting, name) && setting[length] == '=') return setting + length + 1;
  }
  return getenv(name);
}

// If "$NAME" or "${NAME}" stands at `*in`, moves past it and returns the name, to be released with free().
static char *take_variable_name(const char **in) {
  if (**in != '$') return NULL;
  const char *name = *in + 1;
  bool is_braced = *name == '{';
  if (is_braced) name++;
  size_t letters = strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_");
  if (!letters || (is_braced && name[letters] != '}')) return NULL;
  *in = name + letters + is_braced;
  return text_format("%.*s", (int)letters, name);
}

// Adds a value to `*setting`, with its variables and placeholders replaced. A variable that is not set takes
// a
// ':' beside it away too, because an empty entry in a search path means the current folder.
static void add_expanded(char **setting, const struct runner *runner, const char *in,
                         const struct values *values) {
  while (*in) {
    char *name = take_variable_name(&in);
    if (!name) {
      size_t length = 1 + strcspn(in + 1, "$");
      char *piece = text_format("%.*s", (int)length, in);
      char *filled = command_fill(piece, values);
      text_append(setting, "%s", filled);
      free(filled);
      free(piece);
      in += length;
      continue;
    }
    const char *value = look_up(runner, name);
    if (value)
      text_append(setting, "%s", value);
    else if (text_ends_with(*setting, ":"))
      (*setting)[strlen(*setting) - 1] = '\0';
    else if (*in == ':')
      in++;
    free(name);
  }
}

void runner_add_variable(struct runner *runner, const struct assignment *variable,
                         const struct values *values) {
  char *setting = text_format("%s=", variable->name);
  add_expanded(&setting, runner, variable->value, values);
  *LIST_ADD(runner->settings) = setting;
}

void runner_add_variables(struct runner *runner, const variables *list, const struct values *values) {
  LIST_EACH (variable, *list) runner_add_variable(runner, variable, values);
}

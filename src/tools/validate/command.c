#include "tools/validate/command.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

static const struct {
  const char *name, *variable;
} placeholders[] = {[PLACE_BUILD] = {"build", "GPUTALLY_BUILD"},
                    [PLACE_DATASET] = {"dataset", "GPUTALLY_DATASET"},
                    [PLACE_OUT] = {"out", "GPUTALLY_OUT"},
                    [PLACE_HERE] = {"here", "GPUTALLY_HERE"}};

// The length of the "{name}" at `in`, or 0. The shell's ${name} is none.
static size_t braced_length(const char *text, const char *in) {
  if (*in != '{' || (in > text && in[-1] == '$')) return 0;
  size_t letters = strspn(in + 1, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_");
  return letters && in[letters + 1] == '}' ? letters + 2 : 0;
}

// The length of the "{{name}}" at `in`, which stands for a literal "{name}"; or 0.
static size_t escaped_length(const char *text, const char *in) {
  size_t inner = *in == '{' ? braced_length(text, in + 1) : 0;
  return inner && in[inner + 1] == '}' ? inner + 2 : 0;
}

static enum placeholder placeholder_at(const char *in, size_t length) {
  enum placeholder place = 0;
  while (place < PLACE_COUNT && !(strlen(placeholders[place].name) + 2 == length &&
                                  text_starts_with(in + 1, placeholders[place].name)))
    place++;
  return place;
}

const char *command_read_text(struct reader *reader, const struct node *node, unsigned allowed) {
  const char *text = setting_text(reader, node);
  for (const char *in = text; in && *in; in += escaped_length(text, in) ? escaped_length(text, in) : 1) {
    int length = (int)braced_length(text, in);
    enum placeholder place = placeholder_at(in, (size_t)length);
    if (length && place == PLACE_COUNT)
      setting_fail(reader, node,
                   "%.*s is none of {build}, {dataset}, {out} and {here}; to keep its braces, write {%.*s}",
                   length, in, length, in);
    else if (length && !(allowed >> place & 1))
      setting_fail(reader, node, "%.*s has no value %s", length, in,
                   allowed >> PLACE_OUT & 1 ? "as there are no data sets; add them under 'datasets'"
                                            : "in a build, which has {build} and {here}");
  }
  return text;
}

void command_read(struct reader *reader, const struct node *node, unsigned allowed,
                  struct invocation *command) {
  if (!node) return;
  if (node->kind != NODE_LIST) {
    command->script = command_read_text(reader, node, allowed);
    if (command->script && !*command->script) setting_fail(reader, node, "the command is empty");
    return;
  }
  LIST_EACH (item, node->items) *LIST_ADD(command->words) = command_read_text(reader, item, allowed);
  const char *program = command->words.count ? *command->words.items : NULL;
  if (!program || !*program) setting_fail(reader, node, "the command is empty");
  if (program && strchr(program, ' ') &&
      (strstr(program, " -") || !memchr(program, '/', strcspn(program, " "))))
    setting_fail(reader, node,
                 "a list is one program and its arguments, a word each; for a shell command, leave out the "
                 "brackets, and for several, use 'steps'");
}

void command_read_prefix(struct reader *reader, const struct node *node, unsigned allowed,
                         struct invocation *command) {
  command_read(reader, node, allowed, command);
  if (!command->script) return;
  if (strpbrk(command->script, "'\"\\$|&;<>"))
    setting_fail(reader, node, "no shell reads %s; write it as a list, with a word in each item", node->key);
  char *line = text_copy(command->script);
  for (char *rest = line, *word; (word = strsep(&rest, " \t\n"));)
    if (*word) *LIST_ADD(command->words) = table_text(reader->texts, word);
  free(line);
  command->script = NULL;
}

bool command_text_uses(const char *text, enum placeholder place) {
  for (const char *in = text; *in; in++)
    if (placeholder_at(in, braced_length(text, in)) == place) return true;
  return strstr(text, placeholders[place].variable);
}

bool command_uses(const struct invocation *command, enum placeholder place) {
  bool uses = command->script && command_text_uses(command->script, place);
  LIST_EACH (word, command->words) uses |= command_text_uses(*word, place);
  return uses;
}

// Where in a shell script a character stands: the quote that is open at each level of $( ).
struct quoting {
  char open[64];
  size_t depth;
  bool is_escaped;
};

static void follow(struct quoting *quoting, const char *text, const char *in) {
  char *open = &quoting->open[quoting->depth], before = (char)(in > text ? in[-1] : ' ');
  if (quoting->is_escaped)
    quoting->is_escaped = false;
  else if (*open == '\'' || *open == '#')
    *open = (char)(*in == (*open == '#' ? '\n' : '\'') ? 0 : *open);
  else if (*in == '\\')
    quoting->is_escaped = true;
  else if (*in == '"')
    *open = *open ? 0 : '"';
  else if (*in == '(' && (!*open || before == '$') && quoting->depth + 1 < sizeof quoting->open)
    quoting->open[++quoting->depth] = 0;
  else if (*in == ')' && !*open && quoting->depth)
    quoting->depth--;
  else if (!*open && (*in == '\'' || (*in == '#' && strchr(" \t\n;", before))))
    *open = *in;
}

// With `values`, they are put in as they are. Without, the shell is told to take them from its variables,
// so that nothing in them is ever read as syntax.
static char *substitute(const char *text, const struct values *values) {
  char *out = text_copy("");
  struct quoting quoting = {0};
  for (const char *in = text; *in;) {
    size_t length = braced_length(text, in), escaped = escaped_length(text, in);
    enum placeholder place = placeholder_at(in, length);
    char open = quoting.open[quoting.depth];
    if (escaped) {
      text_append(&out, "%.*s", (int)escaped - 2, in + 1);
    } else if (place == PLACE_COUNT) {
      follow(&quoting, text, in);
      text_append(&out, "%c", *in);
      length = 1;
    } else if (values) {
      text_append(&out, "%s", values->of[place] ? values->of[place] : "");
    } else {
      text_append(&out,
                  open == '"'    ? "${%s}"
                  : open == '\'' ? "'\"${%s}\"'"
                                 : "\"${%s}\"",
                  placeholders[place].variable);
    }
    in += escaped ? escaped : length;
  }
  return out;
}

char *command_fill(const char *text, const struct values *values) { return substitute(text, values); }

void command_add_to(arguments *argv, const struct invocation *command, const struct values *values) {
  if (command->script) {
    arguments_add(argv, (const char *[]){"/bin/sh", "-ec", NULL});
    *LIST_ADD(*argv) = substitute(command->script, NULL);
  }
  LIST_EACH (word, command->words) *LIST_ADD(*argv) = substitute(*word, values);
}

void command_add_variables(arguments *settings, const struct values *values) {
  for (enum placeholder place = 0; place < PLACE_COUNT; place++)
    if (values->of[place])
      *LIST_ADD(*settings) = text_format("%s=%s", placeholders[place].variable, values->of[place]);
}

bool command_is_placeholder_variable(const char *setting) {
  for (enum placeholder place = 0; place < PLACE_COUNT; place++) {
    const char *name = placeholders[place].variable;
    if (text_starts_with(setting, name) && setting[strlen(name)] == '=') return true;
  }
  return false;
}

char *command_shown(const struct invocation *command, const struct values *values) {
  char *text = substitute(command->script ? command->script : "", values);
  LIST_EACH (word, command->words) {
    char *filled = substitute(*word, values), *quoted = text_quoted(filled);
    text_append(&text, "%s%s", *text ? " " : "", quoted);
    free(quoted);
    free(filled);
  }
  return text;
}

void arguments_add(arguments *list, const char *const *words) {
  for (; *words; words++) *LIST_ADD(*list) = text_copy(*words);
}

void arguments_free(arguments *list) {
  LIST_EACH (word, *list) free(*word);
  free(list->items);
  *list = (arguments){0};
}

#include "tools/validate/plan/command.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

static const struct {
  const char *name, *variable;
} placeholders[] = {[PLACEHOLDER_BUILD] = {"build", "GPUTALLY_BUILD"},
                    [PLACEHOLDER_DATASET] = {"dataset", "GPUTALLY_DATASET"},
                    [PLACEHOLDER_OUT] = {"out", "GPUTALLY_OUT"},
                    [PLACEHOLDER_HERE] = {"here", "GPUTALLY_HERE"}};

// The length of the "{name}" at `in`, or 0. The shell's ${name} is not a placeholder.
static size_t braced_length(const char *text, const char *in) {
  if (*in != '{' || (in > text && in[-1] == '$')) return 0;
  size_t letters = strspn(in + 1, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_");
  if (!letters || in[letters + 1] != '}') return 0;
  return letters + 2;
}

// The length of the "{{name}}" at `in`, which stands for a literal "{name}"; or 0.
static size_t escaped_length(const char *text, const char *in) {
  if (*in != '{') return 0;
  size_t inner = braced_length(text, in + 1);
  if (!inner || in[inner + 1] != '}') return 0;
  return inner + 2;
}

// The placeholder whose name is in the braces at `in`, which take `length` bytes; or PLACE_COUNT.
static enum placeholder placeholder_at(const char *in, size_t length) {
  for (enum placeholder placeholder = 0; placeholder < PLACEHOLDER_COUNT; placeholder++) {
    const char *name = placeholders[placeholder].name;
    if (strlen(name) + 2 == length && text_starts_with(in + 1, name)) return placeholder;
  }
  return PLACEHOLDER_COUNT;
}

// Checks that the "{name}" at `in` is a placeholder, and has a value where it is used.
static void check_placeholder(struct reader *reader, const struct node *node, const char *in, int length,
                              unsigned allowed) {
  enum placeholder placeholder = placeholder_at(in, (size_t)length);
  if (placeholder == PLACEHOLDER_COUNT) {
    setting_fail(reader, node,
                 "%.*s is none of {build}, {dataset}, {out} and {here}; to keep its braces, write {%.*s}",
                 length, in, length, in);
    return;
  }
  if (allowed & (1u << placeholder)) return;
  bool is_in_workflow = allowed & (1u << PLACEHOLDER_OUT);
  if (is_in_workflow)
    setting_fail(reader, node, "%.*s has no value as there are no data sets; add them under 'datasets'",
                 length, in);
  else
    setting_fail(reader, node, "%.*s has no value in a build, which has {build} and {here}", length, in);
}

const char *command_read_text(struct reader *reader, const struct node *node, unsigned allowed) {
  const char *text = setting_text(reader, node);
  if (!text) return NULL;
  for (const char *in = text; *in; in++) {
    size_t escaped = escaped_length(text, in);
    size_t length = braced_length(text, in);
    if (escaped)
      in += escaped - 1;
    else if (length)
      check_placeholder(reader, node, in, (int)length, allowed);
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
  const char *program = NULL;
  if (command->words.count) program = command->words.items[0];
  if (!program || !*program) {
    setting_fail(reader, node, "the command is empty");
    return;
  }
  // A path may have spaces. A space before an option, or before any slash, shows a whole command line.
  if (strchr(program, ' ') && (strstr(program, " -") || !memchr(program, '/', strcspn(program, " "))))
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
  for (char *rest = line; rest;) {
    const char *word = strsep(&rest, " \t\n");
    if (*word) *LIST_ADD(command->words) = table_text(reader->texts, word);
  }
  free(line);
  command->script = NULL;
}

bool command_text_uses(const char *text, enum placeholder placeholder) {
  for (const char *in = text; *in; in++)
    if (placeholder_at(in, braced_length(text, in)) == placeholder) return true;
  return strstr(text, placeholders[placeholder].variable);
}

bool command_uses(const struct invocation *command, enum placeholder placeholder) {
  bool uses = command->script && command_text_uses(command->script, placeholder);
  LIST_EACH (word, command->words) uses |= command_text_uses(*word, placeholder);
  return uses;
}

// Where in a shell script a character stands: the quote that is open at each level of $( ).
struct quoting {
  char open[64]; // a quote, '#' in a comment, or 0
  size_t depth;
  bool is_escaped;
};

// Moves the quoting past the character at `in`.
static void follow_quoting(struct quoting *quoting, const char *text, const char *in) {
  char *open = &quoting->open[quoting->depth];
  char before = ' ';
  if (in > text) before = in[-1];
  if (quoting->is_escaped) {
    quoting->is_escaped = false;
  } else if (*open == '\'') {
    if (*in == '\'') *open = 0;
  } else if (*open == '#') {
    if (*in == '\n') *open = 0;
  } else if (*in == '\\') {
    quoting->is_escaped = true;
  } else if (*in == '"') {
    *open = *open ? 0 : '"';
  } else if (*in == '(' && (!*open || before == '$') && quoting->depth + 1 < sizeof quoting->open) {
    quoting->depth++;
    quoting->open[quoting->depth] = 0;
  } else if (*in == ')' && !*open && quoting->depth) {
    quoting->depth--;
  } else if (!*open && (*in == '\'' || (*in == '#' && strchr(" \t\n;", before)))) {
    *open = *in;
  }
}

// Adds a reference to a variable, which the shell expands to one word whichever quote is open.
static void append_variable(char **script, const char *variable, const struct quoting *quoting) {
  switch (quoting->open[quoting->depth]) {
  case '"': text_append(script, "${%s}", variable); break;
  case '\'': text_append(script, "'\"${%s}\"'", variable); break;
  default: text_append(script, "\"${%s}\"", variable); break;
  }
}

// Replaces the placeholders in a text. With `values`, they are put in as they are. Without, the text is a
// script, and the shell takes them from its variables, so that nothing in them is ever read as syntax.
static char *substitute(const char *text, const struct values *values) {
  char *out = text_copy("");
  struct quoting quoting = {0};
  for (const char *in = text; *in;) {
    size_t length = braced_length(text, in);
    size_t escaped = escaped_length(text, in);
    enum placeholder placeholder = placeholder_at(in, length);
    if (escaped) {
      text_append(&out, "%.*s", (int)escaped - 2, in + 1);
      in += escaped;
    } else if (placeholder == PLACEHOLDER_COUNT) {
      follow_quoting(&quoting, text, in);
      text_append(&out, "%c", *in);
      in++;
    } else {
      if (!values)
        append_variable(&out, placeholders[placeholder].variable, &quoting);
      else if (values->of[placeholder])
        text_append(&out, "%s", values->of[placeholder]);
      in += length;
    }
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
  for (enum placeholder placeholder = 0; placeholder < PLACEHOLDER_COUNT; placeholder++)
    if (values->of[placeholder])
      *LIST_ADD(*settings) =
          text_format("%s=%s", placeholders[placeholder].variable, values->of[placeholder]);
}

bool command_is_placeholder_variable(const char *setting) {
  for (enum placeholder placeholder = 0; placeholder < PLACEHOLDER_COUNT; placeholder++) {
    const char *name = placeholders[placeholder].variable;
    if (text_starts_with(setting, name) && setting[strlen(name)] == '=') return true;
  }
  return false;
}

char *command_shown(const struct invocation *command, const struct values *values) {
  char *text = substitute(command->script ? command->script : "", values);
  LIST_EACH (word, command->words) {
    char *filled = substitute(*word, values);
    char *quoted = text_quoted(filled);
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

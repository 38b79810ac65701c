#include "analyse/findings/explanations.h"

#include "base/invariant.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

extern const char kinds_page[];

// Turns each "[text](target)" into "text", as the targets are pages that the reader may not have.
static void remove_links(char *text) {
  char *out = text;
  bool is_in_target = false;
  for (const char *in = text; *in; in++) {
    if (text_starts_with(in, "](")) is_in_target = true;
    if (!is_in_target && *in != '[') *out++ = *in;
    if (*in == ')') is_in_target = false;
  }
  *out = '\0';
}

// Returns the page's text from `*rest` up to `end`, and moves `*rest` past that end.
static char *take_until(const char **rest, const char *end) {
  const char *found = strstr(*rest, end);
  ASSERT(found);
  char *text = text_format("%.*s", (int)(found - *rest), *rest);
  *rest = found + strlen(end);
  return text;
}

static char *take_paragraph(const char **rest) {
  char *paragraph = take_until(rest, "\n\n");
  for (char *end = strchr(paragraph, '\n'); end; end = strchr(end, '\n')) *end = ' ';
  remove_links(paragraph);
  return paragraph;
}

// A block that the fix does not change is no diff on the page. Its lines get a diff's leading space here.
static char *take_block(const char **rest) {
  free(take_until(rest, "```"));
  char *language = take_until(rest, "\n");
  const char *margin = strcmp(language, "diff") ? " " : "";
  char *code = take_until(rest, "\n```");
  char *block = NULL;
  for (char *lines = code; lines;) text_append(&block, "%s%s\n", margin, strsep(&lines, "\n"));
  free(code);
  free(language);
  return block;
}

struct explanation explanation_of(enum kind kind) {
  const char *rest = kinds_page;
  char *heading = text_format("\n## %s\n\n", kind_name(kind));
  free(take_until(&rest, heading));
  free(heading);
  struct explanation explanation;
  explanation.meaning = take_paragraph(&rest);
  explanation.advice = take_paragraph(&rest);
  explanation.program = take_block(&rest);
  explanation.commands = take_block(&rest);
  return explanation;
}

void explanation_free(struct explanation *explanation) {
  free(explanation->meaning);
  free(explanation->advice);
  free(explanation->program);
  free(explanation->commands);
}

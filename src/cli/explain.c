// gputally explain
#include "analyse/findings/explanations.h"
#include "analyse/report/printer.h"
#include "base/spelling.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/files.h"

#include <stdlib.h>
#include <string.h>

enum { LINE_WIDTH = 80 };

static void put_kinds(struct printer *printer) {
  for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
    put(printer, BOLD, "%-19s", kind_name(kind));
    put_line(printer, NULL, "", text_copy(kind_summary(kind)));
  }
  end_line(printer);
  put_line(printer, NULL, "", text_copy("gputally explain KIND says more, with an example and its fix."));
}

// Breaks the text into lines at its spaces, and leaves an empty line after it.
static void put_paragraph(struct printer *printer, const char *text) {
  size_t column = 0;
  for (const char *word = text; *word; word += strspn(word, " ")) {
    size_t length = strcspn(word, " ");
    if (column && column + 1 + length > LINE_WIDTH) {
      end_line(printer);
      column = 0;
    }
    const char *space = column ? " " : "";
    put(printer, NULL, "%s%.*s", space, (int)length, word);
    column += strlen(space) + length;
    word += length;
  }
  end_line(printer);
  end_line(printer);
}

static const char *colour_of_line(char mark) {
  if (mark == '-') return RED;
  return mark == '+' ? GREEN : NULL;
}

static void put_block(struct printer *printer, const char *heading, const char *diff) {
  put(printer, BOLD, "%s", heading);
  end_line(printer);
  for (const char *line = diff; *line; line = strchr(line, '\n') + 1) {
    put(printer, colour_of_line(line[0]), "  %c %.*s", line[0], (int)strcspn(line + 1, "\n"), line + 1);
    end_line(printer);
  }
}

static void put_explanation(struct printer *printer, enum kind kind) {
  struct explanation explanation = explanation_of(kind);
  put(printer, BOLD, "%s: %s", kind_name(kind), kind_summary(kind));
  end_line(printer);
  end_line(printer);
  put_paragraph(printer, explanation.meaning);
  put_paragraph(printer, explanation.advice);
  put_block(printer, "An example, where - marks the fault and + its fix:", explanation.program);
  end_line(printer);
  put_block(printer, "To build and check it:", explanation.commands);
  explanation_free(&explanation);
}

static int refuse_kind(const char *name) {
  struct words kinds = {0};
  for (enum kind kind = 0; kind < KIND_COUNT; kind++) words_add(&kinds, text_copy(kind_name(kind)));
  const char *nearest = spelling_nearest(name, &kinds);
  // Someone who remembers one word of a name, such as "bounds", is answered too.
  LIST_EACH (kind, kinds)
    if (!nearest && *name && strcasestr(*kind, name)) nearest = *kind;
  struct error error;
  if (nearest)
    error_set(&error, "no kind of finding is called '%s'; did you mean %s?", name, nearest);
  else
    error_set(&error, "no kind of finding is called '%s'; gputally explain lists them", name);
  words_free(&kinds);
  return complain(&error);
}

// A report shows a kind in brackets, which people copy along with it.
static bool find_kind(const char *written, enum kind *kind) {
  written += strspn(written, "[");
  char *name = text_format("%.*s", (int)strcspn(written, "]"), written);
  bool is_known = kind_named(name, kind);
  free(name);
  return is_known;
}

int command_explain(struct request *request) {
  const char *name = request->options->operands[0];
  struct printer printer = {.out = stdout, .colour = files_want_colour(stdout)};
  enum kind kind;
  if (!name)
    put_kinds(&printer);
  else if (find_kind(name, &kind))
    put_explanation(&printer, kind);
  else
    return refuse_kind(name);
  struct error error;
  return files_flush(stdout, &error) ? 0 : complain(&error);
}

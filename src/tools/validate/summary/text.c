// The summary for a terminal, and for a pull request's comment.
#include "base/text.h"
#include "analyse/report/markdown_text.h"
#include "base/json/fields.h"
#include "tools/validate/judge/judgement.h"
#include "tools/validate/lines.h"
#include "tools/validate/summary/links.h"
#include "tools/validate/summary/marks.h"
#include "tools/validate/summary/summary.h"

#include <stdlib.h>

// A comment on GitHub holds 65,536 characters.
enum {
  TABLE_BYTES = 18000,
  STATEMENT_BYTES = 44000,
  SECTION_BYTES = 1500,
  LONGEST_DETAIL = 2500,
  MOST_ON_TERMINAL = 20
};

static const struct {
  const char *heading, *sign, *colour;
  bool is_minor; // it is folded in a comment, and left out on a terminal
} sections[EFFECT_COUNT] = {
    [EFFECT_BROKEN] = {"Broken", SIGN_BAD, RED, false},
    [EFFECT_FIXED] = {"Fixed", SIGN_GOOD, GREEN, false},
    [EFFECT_CHANGED] = {"Changed", SIGN_DOUBTFUL, YELLOW, false},
    [EFFECT_UNCHECKED] = {"Not checked", SIGN_DOUBTFUL, YELLOW, false},
    [EFFECT_PARTIAL] = {"Left out, without effect on the verdict", SIGN_DOUBTFUL, YELLOW, false},
    [EFFECT_STANDING] = {"Wrong on both sides", SIGN_DOUBTFUL, DIM, true},
    [EFFECT_AGREED] = {"As before", SIGN_GOOD, DIM, true}};

// The section whose sign and colour the verdict is shown in.
static enum effect effect_of_verdict(const json_t *summary) {
  if (field_is(summary, "verdict", "failed")) return EFFECT_BROKEN;
  if (field_is(summary, "verdict", "passed")) return EFFECT_FIXED;
  return EFFECT_UNCHECKED;
}

static void put_detail(struct printer *printer, const char *indent, const json_t *statement) {
  char *detail = text_shortened(field_text(statement, "detail"), LONGEST_DETAIL);
  lines_trim_end(detail);
  if (*detail) {
    for (char *rest = detail; rest;) put_line(printer, NULL, indent, text_copy(strsep(&rest, "\n")));
  }
  free(detail);
}

static void put_terminal_section(const json_t *summary, enum effect effect, struct printer *printer) {
  size_t count = 0;
  FIELD_EACH (statement, summary, "statements") {
    if (!field_is(statement, "effect", effect_name(effect))) continue;
    count++;
    if (count > MOST_ON_TERMINAL) continue;
    char *where = summary_where(statement);
    put(printer, sections[effect].colour, "%s", field_text(statement, "title"));
    put_line(printer, NULL, "", *where ? text_format(" (%s)", where) : text_copy(""));
    put_detail(printer, "  ", statement);
    end_line(printer);
    free(where);
  }
  if (count > MOST_ON_TERMINAL)
    put_line(printer, DIM, "and ", text_format("%zu more", count - MOST_ON_TERMINAL));
}

void summary_write_text(const json_t *summary, struct printer *printer) {
  for (size_t i = 0; i < EFFECT_COUNT; i++)
    if (!sections[effects_in_order[i]].is_minor) put_terminal_section(summary, effects_in_order[i], printer);
  put(printer, sections[effect_of_verdict(summary)].colour, "gputally: %s.", field_text(summary, "verdict"));
  put_line(printer, NULL, " ", text_copy(field_text(summary, "headline")));
}

// NULL if the links are relative.
static const char *base_url_of(const json_t *summary) {
  return json_string_value(json_object_get(summary, "base_url"));
}

static char *statement_markdown(const json_t *summary, const json_t *statement, enum effect effect) {
  struct string_printer text, detail;
  FILE *out = printer_to_string(&text, NULL)->out;
  char *where = summary_where(statement);
  fprintf(out, "\n%s **%s**", sections[effect].sign, field_text(statement, "title"));
  if (*where) {
    fputs(" in ", out);
    markdown_put_code(out, where, false);
  }
  links_put_list(out, base_url_of(summary), links_of_statement(summary, statement));
  fputc('\n', out);
  free(where);
  if (*field_text(statement, "detail")) {
    put_detail(printer_to_string(&detail, NULL), "", statement);
    markdown_put_block(out, printer_text(&detail));
  }
  return printer_text(&text);
}

// Writes the statements of one effect, as far as they fit in `*room` without touching its last `reserved`
// bytes.
static void put_section(const json_t *summary, enum effect effect, size_t *room, size_t reserved, FILE *out) {
  size_t count = 0;
  FIELD_EACH (statement, summary, "statements")
    if (field_is(statement, "effect", effect_name(effect))) count++;
  if (!count) return;
  if (sections[effect].is_minor)
    fprintf(out, "\n<details><summary>%s (%zu)</summary>\n", sections[effect].heading, count);
  else
    fprintf(out, "\n### %s (%zu)\n", sections[effect].heading, count);

  size_t left_out = count;
  FIELD_EACH (statement, summary, "statements") {
    if (!field_is(statement, "effect", effect_name(effect))) continue;
    char *text = statement_markdown(summary, statement, effect);
    bool fits = strlen(text) + reserved <= *room;
    if (fits) {
      fputs(text, out);
      *room -= strlen(text);
      left_out--;
    }
    free(text);
    if (!fits) break;
  }
  if (left_out) fprintf(out, "\nAnd %zu more, which `index.html` lists.\n", left_out);
  if (sections[effect].is_minor) fputs("\n</details>\n", out);
}

// Which marks of the table have their links. Fewer do if the table would be too long.
enum linking { LINKING_ALL, LINKING_TROUBLE, LINKING_NONE };

static bool is_linked(const json_t *mark, enum linking linking) {
  if (linking == LINKING_TROUBLE) return !field_is(mark, "sign", SIGN_GOOD);
  return linking == LINKING_ALL;
}

// The sign of the last build that the row has.
static const char *last_sign(const json_t *row) {
  const char *sign = "";
  FIELD_EACH (mark, row, "marks")
    if (json_is_object(mark)) sign = field_text(mark, "sign");
  return sign;
}

// A row begins with its last sign, because a phone shows only the table's first columns.
static char *row_markdown(const json_t *summary, const json_t *row, enum linking linking) {
  struct string_printer text;
  FILE *out = printer_to_string(&text, NULL)->out;
  fprintf(out, "| %s ", last_sign(row));
  markdown_put_code(out, field_text(row, "place"), true);
  fputs(" | ", out);
  markdown_put_code(out, field_text(row, "check"), true);
  FIELD_EACH (mark, row, "marks") {
    fprintf(out, " | %s %s", field_text(mark, "sign"), field_text(mark, "text"));
    if (is_linked(mark, linking)) links_put_list(out, base_url_of(summary), json_object_get(mark, "links"));
  }
  fputs(" |\n", out);
  return printer_text(&text);
}

static bool is_all_good(const json_t *row) {
  FIELD_EACH (mark, row, "marks")
    if (json_is_object(mark) && !field_is(mark, "sign", SIGN_GOOD)) return false;
  return true;
}

static char *heading_markdown(const json_t *summary) {
  struct string_printer text;
  FILE *out = printer_to_string(&text, NULL)->out;
  fputs("| Workflow | Check |", out);
  FIELD_EACH (build, summary, "builds") {
    fputc(' ', out);
    markdown_put_code(out, field_text(build, "name"), true);
    fputs(" |", out);
  }
  fputs("\n| --- | --- |", out);
  FIELD_EACH (build, summary, "builds") fputs(" --- |", out);
  fputc('\n', out);
  return printer_text(&text);
}

static size_t rows_bytes(const json_t *summary, enum linking linking) {
  size_t bytes = 0;
  FIELD_EACH (row, summary, "rows") {
    char *text = row_markdown(summary, row, linking);
    bytes += strlen(text);
    free(text);
  }
  return bytes;
}

// Writes the table of marks. If it is too long, links are left out first, and then the rows in which all is
// well.
static void put_table(const json_t *summary, FILE *out) {
  char *heading = heading_markdown(summary);
  size_t used = strlen(heading);
  enum linking linking = LINKING_ALL;
  while (linking != LINKING_NONE && used + rows_bytes(summary, linking) > TABLE_BYTES) linking++;
  size_t whole = used + rows_bytes(summary, linking);
  size_t good_left_out = 0;
  size_t others_left_out = 0;
  fprintf(out, "\n### All checks\n\n%s", used < TABLE_BYTES ? heading : "");
  free(heading);
  FIELD_EACH (row, summary, "rows") {
    char *text = row_markdown(summary, row, linking);
    if (whole > TABLE_BYTES && is_all_good(row)) {
      good_left_out++;
    } else {
      used += strlen(text);
      if (used > TABLE_BYTES)
        others_left_out++;
      else
        fputs(text, out);
    }
    free(text);
  }
  if (good_left_out + others_left_out)
    fprintf(out, "\n`index.html` has %s, of which %zu passed in every build.\n",
            text_count(good_left_out + others_left_out, "more row").text, good_left_out);
}

// Writes a build's name, and the first few of its commits.
static void put_build(const json_t *build, FILE *out) {
  const json_t *revisions = json_object_get(build, "revisions");
  markdown_put_code(out, field_text(build, "name"), false);
  for (size_t i = 0; i < json_array_size(revisions) && i < 8; i++)
    fprintf(out, "%s%.10s", i ? " + " : " (", field_text(json_array_get(revisions, i), "commit"));
  if (json_array_size(revisions)) fputc(')', out);
}

void summary_write_markdown(const json_t *summary, FILE *out) {
  const json_t *builds = json_object_get(summary, "builds");
  size_t count = json_array_size(builds);
  size_t room = STATEMENT_BYTES;
  fprintf(out, "## %s GPU validation: %s\n\n", sections[effect_of_verdict(summary)].sign,
          field_text(summary, "verdict"));
  put_build(json_array_get(builds, count - 1), out);
  if (count > 1) {
    fputs(" against ", out);
    put_build(json_array_get(builds, count - 2), out);
  }
  fprintf(out, ". %s\n\n", field_text(summary, "headline"));
  links_put_one(out, base_url_of(summary), "All results and plots", "index.html");
  fputc('\n', out);
  for (size_t i = 0; i < EFFECT_COUNT; i++) {
    enum effect effect = effects_in_order[i];
    if (effect == EFFECT_STANDING) put_table(summary, out);
    size_t later_sections = EFFECT_COUNT - 1 - i;
    put_section(summary, effect, &room, later_sections * 2 * SECTION_BYTES, out);
  }
}

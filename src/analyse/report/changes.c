#include "analyse/report/changes.h"

#include "analyse/report/json_fields.h"
#include "analyse/report/markdown_text.h"
#include "base/invariant.h"
#include "base/json/fields.h"
#include "base/json/values.h"
#include "base/text.h"

#include <stdlib.h>

enum { MOST_UNCHANGED = 20 };

// The rows are in the order in which the counts are given.
static const struct change_style {
  enum change change;
  bool is_always_counted; // its count is given even if it is 0
  const char *word, *colour;
} styles[] = {
    {CHANGE_NEW, true, "new", RED},
    {CHANGE_WORSE, false, "worse", RED},
    {CHANGE_FIXED, true, "fixed", GREEN},
    {CHANGE_UNSEEN, false, "unseen", YELLOW},
    {CHANGE_SUPPRESSED, false, "suppressed", YELLOW},
    {CHANGE_UNCHANGED, true, "unchanged", DIM},
};

static const struct change_style *style_of(enum change change) {
  size_t row = 0;
  while (row + 1 < COUNT_OF(styles) && styles[row].change != change) row++;
  ASSERT(styles[row].change == change);
  return &styles[row];
}

const char *changes_word(enum change change) { return style_of(change)->word; }

char *changes_counts(const struct comparison *comparison) {
  char *text = NULL;
  const char *separator = "";
  for (size_t i = 0; i < COUNT_OF(styles); i++) {
    size_t count = comparison_count(comparison, styles[i].change);
    if (!count && !styles[i].is_always_counted) continue;
    text_append(&text, "%s%zu %s", separator, count, styles[i].word);
    separator = ", ";
  }
  text_append(&text, ".");
  return text;
}

static uint64_t peak_of(const json_t *report) {
  return field_count(json_object_get(report, "peak"), "bytes");
}

static uint64_t nanoseconds_of(const json_t *report) {
  double seconds = json_number_value(json_object_get(report, "seconds"));
  if (seconds <= 0 || seconds >= 1e9) return 0; // an edited report may say anything
  return (uint64_t)(seconds * 1e9);
}

// Appends a sentence on how a cost changed, if both reports have it.
static void add_cost(char **text, const char *name, uint64_t old, uint64_t new,
                     struct phrase (*phrase)(uint64_t)) {
  if (!old || !new) return;
  if (*text) text_append(text, " ");
  text_append(text, "%s: %s", name, phrase(new).text);
  if (old == new)
    text_append(text, ", as before.");
  else
    text_append(text, ", was %s (%+.1f%%).", phrase(old).text,
                100 * ((double)new - (double)old) / (double)old);
}

char *changes_costs(const struct comparison *comparison) {
  char *text = NULL;
  add_cost(&text, "Peak memory", peak_of(comparison->earlier), peak_of(comparison->later), text_bytes);
  add_cost(&text, "Time", nanoseconds_of(comparison->earlier), nanoseconds_of(comparison->later),
           text_duration);
  return text;
}

char *changes_location(const json_t *location) {
  const char *file = field_text(location, "file");
  const char *module = field_text(location, "module");
  const char *function = field_text(location, "function");
  char *text;
  if (*file)
    text = text_format("%s:%llu", file, (unsigned long long)field_count(location, "line"));
  else if (*module)
    text =
        text_format("%s+0x%llx", text_file_name(module), (unsigned long long)field_count(location, "offset"));
  else
    return NULL;
  if (*function) text_append(&text, " in %s", function);
  return text;
}

void changes_put_difference(struct printer *printer, const struct difference *difference) {
  const json_t *finding = difference->finding;
  const json_t *location = json_object_get(finding, "location");
  const struct change_style *style = style_of(difference->change);
  bool is_bad = change_is_bad(difference->change);
  put(printer, style->colour, "%s %s: ", style->word, field_text(finding, "severity"));
  put(printer, is_bad ? BOLD : NULL, "%s", field_text(finding, "message"));
  put_line(printer, NULL, " ", text_format("[%s]", field_text(finding, "kind")));
  char *where = changes_location(location);
  if (where) put_line(printer, BLUE, "  --> ", where);
  if (is_bad && *field_text(finding, "source")) {
    put(printer, BLUE, "%5llu | ", (unsigned long long)field_count(location, "line"));
    put_line(printer, NULL, "", text_copy(field_text(finding, "source")));
  }
  if (difference->why) put_line(printer, NULL, "  ", text_copy(difference->why));
  if (is_bad && *field_text(finding, "hint"))
    put_line(printer, GREEN, "  help: ", text_copy(field_text(finding, "hint")));
  end_line(printer);
}

// Returns a field of both reports. If `inner` is not NULL, it is that field of the field.
static json_t *old_and_new(const struct comparison *comparison, const char *name, const char *inner) {
  json_t *old = json_object_get(comparison->earlier, name);
  json_t *new = json_object_get(comparison->later, name);
  if (inner) {
    old = json_object_get(old, inner);
    new = json_object_get(new, inner);
  }
  return json_pack("{sO? sO?}", "old", old, "new", new);
}

// The JSON format has no change called "worse": such a finding is "unchanged", and a field says how it is
// worse.
json_t *changes_entry(const struct difference *difference) {
  json_t *entry = json_object();
  if (difference->change == CHANGE_WORSE) {
    set_field(entry, "change", string(changes_word(CHANGE_UNCHANGED)));
    set_field(entry, "worse", string(difference->why));
    set_field(entry, "why", json_null());
  } else {
    set_field(entry, "change", string(changes_word(difference->change)));
    set_field(entry, "worse", json_null());
    set_field(entry, "why", string(difference->why));
  }
  set_field(entry, "finding", json_incref(difference->finding));
  return entry;
}

json_t *changes_json(const struct comparison *comparison) {
  json_t *list = json_array();
  json_t *unknown = json_array();
  LIST_EACH (difference, comparison->all) {
    json_t *entry = changes_entry(difference);
    if (difference->change == CHANGE_UNSEEN) json_array_append(unknown, entry);
    json_array_append_new(list, entry);
  }
  json_t *compared = json_object();
  set_field(compared, "verdict", old_and_new(comparison, "verdict", NULL));
  set_field(compared, "peak_bytes", old_and_new(comparison, "peak", "bytes"));
  set_field(compared, "seconds", old_and_new(comparison, "seconds", NULL));
  return json_pack("{so so so}", "changes", list, "unknown", unknown, "compared", compared);
}

char *changes_summary(const struct comparison *comparison) {
  char *text = changes_counts(comparison);
  char *costs = changes_costs(comparison);
  if (costs) text_append(&text, " %s", costs);
  free(costs);
  return text;
}

void changes_text(const struct comparison *comparison, struct printer *printer) {
  size_t unchanged = 0;
  LIST_EACH (difference, comparison->all) {
    bool is_unchanged = difference->change == CHANGE_UNCHANGED;
    if (is_unchanged) unchanged++;
    if (!is_unchanged || unchanged <= MOST_UNCHANGED) changes_put_difference(printer, difference);
  }
  if (unchanged > MOST_UNCHANGED)
    put_line(printer, DIM, "and ",
             text_format("%zu more unchanged; --json lists them", unchanged - MOST_UNCHANGED));
  char *doubt = comparison_doubt(comparison);
  const char *colour = doubt ? YELLOW : GREEN;
  if (comparison_count(comparison, CHANGE_NEW) || comparison_count(comparison, CHANGE_WORSE)) colour = RED;
  if (doubt) put_line(printer, YELLOW, "unchecked: ", doubt);
  put_line(printer, colour, "gputally: ", changes_summary(comparison));
}

void changes_markdown(const struct comparison *comparison, FILE *out) {
  char *counts = changes_counts(comparison);
  char *costs = changes_costs(comparison);
  counts[strlen(counts) - 1] = '\0'; // a heading has no full stop
  char *doubt = comparison_doubt(comparison);
  fprintf(out, "### gputally: %s%s\n", counts, doubt ? ", but not checked in full" : "");
  if (doubt) markdown_put_block(out, text_escaped(doubt, true));
  free(doubt);
  if (costs) fprintf(out, "\n%s\n", costs);
  free(costs);
  free(counts);
  struct markdown_blocks blocks = {.out = out, .room = MARKDOWN_ROOM};
  LIST_EACH (difference, comparison->all) {
    if (difference->change == CHANGE_UNCHANGED) continue;
    struct string_printer text;
    changes_put_difference(printer_to_string(&text, NULL), difference);
    markdown_add_block(&blocks, printer_text(&text));
  }
  markdown_end_blocks(&blocks, "more change", "`--json`");
  fputs("\n" MARKDOWN_END "\n\n", out);
}

#include "analyse/report/changes.h"

#include "analyse/report/markdown_text.h"
#include "base/json/fields.h"
#include "base/json/values.h"
#include "base/text.h"

#include <stdlib.h>

enum { MOST_UNCHANGED = 20 };

static const struct {
  const char *word, *colour;
} changes[] = {[CHANGE_NEW] = {"new", RED},
               [CHANGE_WORSE] = {"worse", RED},
               [CHANGE_FIXED] = {"fixed", GREEN},
               [CHANGE_UNSEEN] = {"unseen", YELLOW},
               [CHANGE_SUPPRESSED] = {"suppressed", YELLOW},
               [CHANGE_UNCHANGED] = {"unchanged", DIM}};

const char *changes_word(enum change change) { return changes[change].word; }

char *changes_counts(const struct comparison *comparison) {
  char *text = NULL;
  for (enum change change = CHANGE_NEW; change <= CHANGE_UNCHANGED; change++) {
    size_t count = comparison_count(comparison, change);
    if (count || change == CHANGE_NEW || change == CHANGE_FIXED || change == CHANGE_UNCHANGED)
      text_append(&text, "%s%zu %s", text ? ", " : "", count, changes[change].word);
  }
  text_append(&text, ".");
  return text;
}

static uint64_t peak_of(const json_t *report) {
  return field_count(json_object_get(report, "peak"), "bytes");
}

static uint64_t time_of(const json_t *report) {
  double seconds = json_number_value(json_object_get(report, "seconds"));
  return seconds > 0 && seconds < 1e9 ? (uint64_t)(seconds * 1e9) : 0;
}

static void add_cost(char **text, const char *name, uint64_t old, uint64_t new,
                     struct phrase (*phrase)(uint64_t)) {
  if (!old || !new) return;
  text_append(text, "%s%s: %s", *text ? " " : "", name, phrase(new).text);
  if (old == new)
    text_append(text, ", as before.");
  else
    text_append(text, ", was %s (%+.1f%%).", phrase(old).text,
                100 * ((double)new - (double)old) / (double)old);
}

char *changes_costs(const struct comparison *comparison) {
  char *text = NULL;
  add_cost(&text, "Peak memory", peak_of(comparison->earlier), peak_of(comparison->later), text_bytes);
  add_cost(&text, "Time", time_of(comparison->earlier), time_of(comparison->later), text_duration);
  return text;
}

char *changes_place(const json_t *location) {
  const char *file = field_text(location, "file"), *module = field_text(location, "module");
  char *place = *file     ? text_format("%s:%llu", file, (unsigned long long)field_count(location, "line"))
                : *module ? text_format("%s+0x%llx", text_file_name(module),
                                        (unsigned long long)field_count(location, "offset"))
                          : NULL;
  if (place && *field_text(location, "function"))
    text_append(&place, " in %s", field_text(location, "function"));
  return place;
}

void changes_put_difference(struct printer *printer, const struct difference *difference) {
  const json_t *finding = difference->finding, *location = json_object_get(finding, "location");
  bool is_bad = difference->change <= CHANGE_WORSE;
  put(printer, changes[difference->change].colour, "%s %s: ", changes[difference->change].word,
      field_text(finding, "severity"));
  put(printer, is_bad ? BOLD : NULL, "%s", field_text(finding, "message"));
  put_line(printer, NULL, " ", text_format("[%s]", field_text(finding, "kind")));
  char *place = changes_place(location);
  if (place) put_line(printer, BLUE, "  --> ", place);
  if (is_bad && *field_text(finding, "source")) {
    put(printer, BLUE, "%5llu | ", (unsigned long long)field_count(location, "line"));
    put_line(printer, NULL, "", text_copy(field_text(finding, "source")));
  }
  if (difference->why) put_line(printer, NULL, "  ", text_copy(difference->why));
  if (is_bad && *field_text(finding, "hint"))
    put_line(printer, GREEN, "  help: ", text_copy(field_text(finding, "hint")));
  end_line(printer);
}

static json_t *pair(const struct comparison *comparison, const char *name, const char *inner) {
  json_t *old = json_object_get(comparison->earlier, name), *new = json_object_get(comparison->later, name);
  return json_pack("{sO? sO?}", "old", inner ? json_object_get(old, inner) : old, "new",
                   inner ? json_object_get(new, inner) : new);
}

json_t *changes_entry(const struct difference *difference) {
  bool is_worse = difference->change == CHANGE_WORSE;
  return json_pack("{ss so so sO}", "change", changes_word(is_worse ? CHANGE_UNCHANGED : difference->change),
                   "worse", string(is_worse ? difference->why : NULL), "why",
                   string(is_worse ? NULL : difference->why), "finding", difference->finding);
}

json_t *changes_json(const struct comparison *comparison) {
  json_t *list = json_array(), *unknown = json_array();
  LIST_EACH (difference, comparison->all) {
    json_t *entry = changes_entry(difference);
    if (difference->change == CHANGE_UNSEEN) json_array_append(unknown, entry);
    json_array_append_new(list, entry);
  }
  return json_pack("{so so s{so so so}}", "changes", list, "unknown", unknown, "compared", "verdict",
                   pair(comparison, "verdict", NULL), "peak_bytes", pair(comparison, "peak", "bytes"),
                   "seconds", pair(comparison, "seconds", NULL));
}

static char *summary(const struct comparison *comparison) {
  char *text = changes_counts(comparison), *costs = changes_costs(comparison);
  if (costs) text_append(&text, " %s", costs);
  free(costs);
  return text;
}

void changes_text(const struct comparison *comparison, struct printer *printer) {
  size_t unchanged = 0;
  LIST_EACH (difference, comparison->all)
    if (difference->change != CHANGE_UNCHANGED || unchanged++ < MOST_UNCHANGED)
      changes_put_difference(printer, difference);
  if (unchanged > MOST_UNCHANGED)
    put_line(printer, DIM, "and ",
             text_format("%zu more unchanged; --json lists them", unchanged - MOST_UNCHANGED));
  char *doubt = comparison_doubt(comparison);
  const char *colour = doubt ? YELLOW : GREEN;
  if (comparison_count(comparison, CHANGE_NEW) || comparison_count(comparison, CHANGE_WORSE)) colour = RED;
  if (doubt) put_line(printer, YELLOW, "unchecked: ", doubt);
  put_line(printer, colour, "gputally: ", summary(comparison));
}

void changes_markdown(const struct comparison *comparison, FILE *out) {
  char *counts = changes_counts(comparison), *costs = changes_costs(comparison);
  counts[strlen(counts) - 1] = '\0';
  char *doubt = comparison_doubt(comparison);
  fprintf(out, "### gputally: %s%s\n", counts, doubt ? ", but not checked in full" : "");
  if (doubt) markdown_put_block(out, text_escaped(doubt, true));
  free(doubt);
  if (costs) fprintf(out, "\n%s\n", costs);
  free(costs);
  free(counts);
  struct markdown_blocks blocks = {out, .room = MARKDOWN_ROOM};
  LIST_EACH (difference, comparison->all) {
    if (difference->change == CHANGE_UNCHANGED) continue;
    struct string_printer text;
    changes_put_difference(printer_to_string(&text, NULL), difference);
    markdown_add_block(&blocks, printer_text(&text));
  }
  markdown_end_blocks(&blocks, "more change", "`--json`");
}

#include "analyse/report/html_data.h"

#include "analyse/report/changes.h"
#include "analyse/report/wording.h"
#include "base/json/values.h"
#include "base/text.h"

#include <stdlib.h>

enum { MOST_PATHS = 20, MOST_RELATED = 30 };

// Adds the lines round it to its file's.
static json_t *excerpt(struct html_data *data, const struct frame *frame) {
  if (!frame || !wording_source(data->report, frame, frame->line)) return json_null();
  size_t index = table_number(&data->source_numbers, &frame->file, sizeof frame->file);
  if (index == json_array_size(data->sources)) json_array_append_new(data->sources, json_object());
  uint64_t line = frame->line > EXCERPT_MARGIN ? frame->line - EXCERPT_MARGIN : 1;
  for (; line <= (uint64_t)frame->line + EXCERPT_MARGIN; line++) {
    const char *text = wording_source(data->report, frame, line);
    char key[24];
    snprintf(key, sizeof key, "%llu", (unsigned long long)line);
    if (text) json_object_set_new(json_array_get(data->sources, index), key, string(text));
  }
  return json_pack("[oo]", number(index), number(frame->line));
}

static json_t *overlap(const struct finding *finding) {
  const struct fact *fact = finding->fact;
  if (!fact || (finding->kind != KIND_STALE_MAPPING && finding->kind != KIND_PARTIAL_MAPPING))
    return json_null();
  const struct overlap *known = &fact->overlap;
  if (!known->bytes && finding->kind == KIND_PARTIAL_MAPPING) return json_null();
  return json_pack("{so so sI}", "earlier",
                   number(known->bytes ? known->earlier_bytes : fact->bytes / fact->count), "later",
                   number(known->bytes), "offset", (json_int_t)known->offset);
}

static json_t *remedies(const struct advice *advice) {
  json_t *list = json_array();
  LIST_EACH (remedy, advice->remedies)
    json_array_append_new(list, json_pack("[oo]", string(remedy->text), string(remedy->command)));
  if (advice->request)
    json_array_append_new(
        list, json_pack("[so]", "send this to the machine's administrator", string(advice->request)));
  return list;
}

static json_t *details(const struct finding *finding) {
  const struct advice *advice = &finding->advice;
  json_t *list = strings(&advice->details);
  const char *more[] = {finding->where, finding->worsening, advice->sighting.sample};
  for (size_t i = 0; i < COUNT_OF(more); i++)
    if (more[i]) json_array_append_new(list, string(more[i]));
  if (advice->inference)
    json_array_append_new(list, taken_string(text_format("inferred: %s", advice->inference)));
  return list;
}

static json_t *finding_object(struct html_data *data, const struct finding *finding) {
  json_t *paths = json_array(), *related = json_array();
  for (const struct call_path *path = finding->paths.items;
       json_array_size(paths) < finding->paths.count && json_array_size(paths) < MOST_PATHS; path++)
    json_array_append_new(paths, json_pack("[oo]", html_stack(data, path->site), number(path->count)));
  for (const struct related *place = finding->related.items;
       json_array_size(related) < finding->related.count && json_array_size(related) < MOST_RELATED; place++)
    json_array_append_new(related, json_pack("[ooo]", taken_string(wording_related(data->report, place)),
                                             html_stack(data, place->site), excerpt(data, place->location)));
  char *place =
      finding->location ? wording_place(data->report, finding->location) : text_copy(finding->advice.file);
  return json_pack("{ss ss ss* so so so so so so so so so so so}", "kind", kind_name(finding->kind),
                   "severity", severity_name(finding->severity), "change",
                   finding->change ? changes_word(finding->change) : NULL, "message",
                   string(finding->message), "place", taken_string(place), "count", number(finding->count),
                   "excerpt", excerpt(data, finding->location), "paths", paths, "related", related, "more",
                   number(finding->paths.count + finding->related.count - json_array_size(paths) -
                          json_array_size(related)),
                   "details", details(finding), "hint", string(finding->explain ? finding->hint : NULL),
                   "remedies", remedies(&finding->advice), "overlap", overlap(finding));
}

json_t *html_findings(struct html_data *data) {
  json_t *list = json_array();
  LIST_EACH (finding, data->report->findings->all)
    json_array_append_new(list, finding_object(data, *finding));
  return list;
}

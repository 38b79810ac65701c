#include "analyse/report/html_data.h"

#include "analyse/findings/identity.h"
#include "analyse/report/changes.h"
#include "analyse/report/groups.h"
#include "analyse/report/json_fields.h"
#include "analyse/report/wording.h"
#include "base/json/values.h"
#include "base/text.h"

#include <stdlib.h>

enum { MOST_PATHS = 20, MOST_RELATED = 30 };

// Returns the two ranges of host memory that the page draws for a finding about mappings, or null.
static json_t *overlap(const struct finding *finding) {
  const struct fact *fact = finding->fact;
  if (!fact || (finding->kind != KIND_STALE_MAPPING && finding->kind != KIND_PARTIAL_MAPPING))
    return json_null();
  const struct overlap *known = &fact->overlap;
  if (!known->bytes && finding->kind == KIND_PARTIAL_MAPPING) return json_null();
  uint64_t earlier_bytes = known->bytes ? known->earlier_bytes : fact->bytes / fact->count;
  json_t *object = json_object();
  set_field(object, "earlier", number(earlier_bytes));
  set_field(object, "later", number(known->bytes));
  set_field(object, "offset", json_integer((json_int_t)known->offset));
  return object;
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

// Returns the lines that the page shows under a finding's message.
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

static json_t *related_list(struct html_data *data, const struct finding *finding) {
  json_t *list = json_array();
  for (size_t i = 0; i < finding->related.count && i < MOST_RELATED; i++) {
    const struct related *related = &finding->related.items[i];
    json_t *sentence = taken_string(wording_related(data->report, related));
    json_array_append_new(list, json_pack("[ooo]", sentence, html_stack(data, related->site),
                                          html_excerpt(data, related->location)));
  }
  return list;
}

static json_t *path_list(struct html_data *data, const struct finding *finding) {
  json_t *list = json_array();
  for (size_t i = 0; i < finding->paths.count && i < MOST_PATHS; i++) {
    const struct call_path *path = &finding->paths.items[i];
    json_array_append_new(list, json_pack("[oo]", html_stack(data, path->site), number(path->count)));
  }
  return list;
}

static json_t *finding_object(struct html_data *data, const struct finding *finding) {
  json_t *paths = path_list(data, finding);
  json_t *related = related_list(data, finding);
  size_t left_out =
      finding->paths.count - json_array_size(paths) + finding->related.count - json_array_size(related);
  char *location =
      finding->location ? wording_location(data->report, finding->location) : text_copy(finding->advice.file);

  json_t *object = json_object();
  set_field(object, "kind", string(kind_name(finding->kind)));
  set_field(object, "severity", string(severity_name(finding->severity)));
  if (finding->change != CHANGE_NOT_COMPARED)
    set_field(object, "change", string(changes_word(finding->change)));
  set_field(object, "message", string(finding->message));
  set_field(object, "place", taken_string(location));
  set_field(object, "count", number(finding->count));
  set_field(object, "excerpt", html_excerpt(data, finding->location));
  set_field(object, "paths", paths);
  set_field(object, "related", related);
  set_field(object, "more", number(left_out));
  set_field(object, "details", details(finding));
  set_field(object, "hint",
            string(finding->explain ? finding->hint : NULL)); // any other only repeats the remedies
  set_field(object, "remedies", remedies(&finding->advice));
  set_field(object, "overlap", overlap(finding));
  return object;
}

json_t *html_findings(struct html_data *data) {
  json_t *list = json_array();
  struct groups groups = groups_make(data->report);
  const struct findings *findings = data->report->findings;
  struct fingerprint *fingerprints = identity_fingerprints(findings);
  for (size_t i = 0; i < findings->all.count; i++) {
    const struct finding *finding = findings->all.items[i];
    json_t *object = finding_object(data, finding);
    set_field(object, "fingerprint", string(fingerprints[i].text));
    set_field(object, "group", groups_json(&groups, data->report, finding));
    json_array_append_new(list, object);
  }
  free(fingerprints);
  groups_free(&groups);
  return list;
}

#include "analyse/compare/saved_report.h"

#include "analyse/findings/verdict.h"
#include "base/json/fields.h"
#include "base/secrets.h"
#include "base/text_file.h"

#include <fnmatch.h>
#include <stdlib.h>

enum { REPORT_LIMIT = 1000 * 1000 * 1000, SCHEMA = 1 };

// Whether the JSON has the few fields that a comparison cannot do without.
static bool is_usable(const json_t *report, const char *path, struct error *error) {
  if (field_count(report, "schema") > SCHEMA)
    return error_set(error, "%s has schema %llu, and this gputally reads schema %d; use a newer gputally",
                     path, (unsigned long long)field_count(report, "schema"), SCHEMA);
  if (!json_is_array(json_object_get(report, "findings")) || !*field_text(report, "verdict"))
    return error_set(error, "%s is JSON, but not a report that --json wrote", path);
  FIELD_EACH (finding, report, "findings")
    if (!*field_text(finding, "kind") || !*field_text(finding, "severity"))
      return error_set(error, "%s: finding %zu has no kind or no severity", path, finding_index + 1);
  return true;
}

// Release 0.1.0 did not look for GPU code in what it could not follow. The system's own tools have none.
static bool lists_unfollowed_program(const json_t *report) {
  static const char reasons[] =
      "it @(is linked statically, so the recorder|is setuid|was started without LD_PRELOAD|could not "
      "reach|ran under a gputally|was loaded with RTLD_DEEPBIND)*";
  FIELD_EACH (entry, report, "unchecked")
    if (!fnmatch(reasons, field_text(entry, "why"), FNM_EXTMATCH) &&
        fnmatch("?(/usr)/?(s)bin/*", field_text(entry, "what"), FNM_EXTMATCH))
      return true;
  return false;
}

// Release 0.1.0 wrote no list of shortfalls, but other fields show the main ones.
static void add_shortfalls(json_t *report) {
  const json_t *checked_launches = json_object_get(json_object_get(report, "checked"), "checked_launches");
  bool is_cut_short = json_is_false(json_object_get(report, "complete"));
  const bool applies[SHORTFALL_COUNT] = {
      [SHORTFALL_CUT_SHORT] = is_cut_short,
      [SHORTFALL_NO_ACTIVITY] = !is_cut_short && field_is(report, "verdict", "unchecked"),
      [SHORTFALL_NOT_FOLLOWED] = lists_unfollowed_program(report),
      [SHORTFALL_RANKS] = field_count(report, "missing_ranks") > 0,
      [SHORTFALL_KERNELS] = json_is_integer(checked_launches) && !json_integer_value(checked_launches)};
  json_t *names = json_array();
  for (enum shortfall shortfall = 0; shortfall < SHORTFALL_COUNT; shortfall++)
    if (applies[shortfall]) json_array_append_new(names, json_string(shortfall_name(shortfall)));
  json_object_set_new(report, "shortfalls", names);
}

json_t *saved_report_read(const char *path, struct error *error) {
  char *text = text_file_read(path, REPORT_LIMIT, error);
  if (!text) return NULL;
  secrets_strip_urls(text); // its findings are copied into other reports as they are
  json_error_t fault;
  json_t *report = json_loads(text, 0, &fault);
  if (!*text)
    error_set(error, "%s is empty", path);
  else if (!report && json_error_code(&fault) == json_error_stack_overflow)
    error_set(error, "%s:%d: it is nested over %d levels deep", path, fault.line, JSON_PARSER_MAX_DEPTH);
  else if (!report)
    error_set(error, "%s:%d: neither a recording nor a JSON report: %s", path, fault.line, fault.text);
  free(text);
  if (!report || !is_usable(report, path, error)) {
    json_decref(report);
    return NULL;
  }
  if (!json_object_get(report, "shortfalls")) add_shortfalls(report);
  return report;
}

// SARIF 2.1.0, for code scanning in GitHub and in editors.
#include "analyse/findings/identity.h"
#include "analyse/report/changes.h"
#include "analyse/report/outcome.h"
#include "analyse/report/reports.h"
#include "analyse/report/wording.h"
#include "base/json/values.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_FRAMES = 32 };

// In a message, brackets would make a link.
static json_t *message(const char *text) {
  char *plain = text_copy("");
  for (const char *in = text; *in;) {
    size_t length = strcspn(in, "[]");
    text_append(&plain, "%.*s%s%.1s", (int)length, in, in[length] ? "\\" : "", in + length);
    in += length + (in[length] != '\0');
  }
  return json_pack("{so}", "text", taken_string(plain));
}

static char *encoded(const char *prefix, const char *path) {
  char *uri = memory_zeroed(strlen(prefix) + 3 * strlen(path) + 1), *out = stpcpy(uri, prefix);
  for (const unsigned char *in = (const unsigned char *)path; *in; in++)
    out += snprintf(out, sizeof "%FF", isalnum(*in) || strchr("/-._~", *in) ? "%c" : "%%%02X", *in);
  return uri;
}

static json_t *physical(const struct report *report, const char *file, uint64_t line) {
  char *real = realpath(file, NULL);
  const char *path = wording_path(report, real ? real : file);
  json_t *artifact = json_pack("{so}", "uri", taken_string(encoded(*path == '/' ? "file://" : "", path)));
  if (*path != '/') json_object_set_new(artifact, "uriBaseId", json_string("SRCROOT"));
  free(real);
  return json_pack("{so so*}", "artifactLocation", artifact, "region",
                   line ? json_pack("{so}", "startLine", number(line)) : NULL);
}

// NULL if nothing is known of the place.
static json_t *location(const struct report *report, const struct frame *frame) {
  if (!frame || (!frame->file && !*frame->address->module->path)) return NULL;
  return json_pack("{so so*}", "physicalLocation",
                   physical(report, frame->file ? frame->file : frame->address->module->path,
                            frame->file ? frame->line : 0),
                   "logicalLocations",
                   frame->function ? json_pack("[{so}]", "fullyQualifiedName", string(frame->function))
                                   : NULL);
}

static json_t *related_locations(const struct report *report, const struct finding *finding) {
  json_t *list = json_array();
  LIST_EACH (related, finding->related) {
    json_t *place = location(report, related->location);
    if (!place) continue;
    char *sentence = wording_related(report, related);
    json_object_set_new(place, "id", number(json_array_size(list)));
    json_object_set_new(place, "message", message(sentence));
    json_array_append_new(list, place);
    free(sentence);
  }
  return list;
}

static json_t *stacks(const struct report *report, const struct finding *finding) {
  json_t *frames = json_array();
  const struct site *site = finding->paths.count ? finding->paths.items->site : NULL;
  for (size_t i = 0; site && i < site->user.count && i < MOST_FRAMES; i++)
    json_array_append_new(frames, json_pack("{so*}", "location", location(report, site->user.items[i])));
  return json_pack("[{so}]", "frames", frames);
}

// GitHub refuses the whole file if one result has no location. What concerns the machine, and no file, is
// put at the repository's root.
static json_t *main_location(const struct report *report, const struct finding *finding) {
  json_t *place = location(report, finding->location);
  if (place) return place;
  if (finding->advice.file)
    return json_pack("{so}", "physicalLocation",
                     physical(report, finding->advice.file, finding->advice.sighting.line));
  return json_pack("{s{s{ss ss}}}", "physicalLocation", "artifactLocation", "uri", ".", "uriBaseId",
                   "SRCROOT");
}

static json_t *result(const struct report *report, const struct finding *finding,
                      const struct fingerprint *fingerprint) {
  json_t *place = main_location(report, finding);
  char *text = text_copy(finding->message);
  if (finding->hint) text_append(&text, "\nhelp: %s", finding->hint);
  json_t *object = json_pack("{ss ss so s[o] so so s{ss} so s{so so}}", "ruleId", kind_name(finding->kind),
                             "level", severity_name(finding->severity), "message", message(text), "locations",
                             place, "relatedLocations", related_locations(report, finding), "stacks",
                             stacks(report, finding), "partialFingerprints", "gputally/v1", fingerprint->text,
                             "occurrenceCount", number(finding->count), "properties", "resource",
                             string(finding->resource), "bytes", number(finding->bytes));
  if (finding->change)
    json_object_set_new(
        object, "baselineState",
        json_string(finding->change == CHANGE_WORSE ? "updated" : changes_word(finding->change)));
  free(text);
  return object;
}

static json_t *invocation(const struct report *report) {
  const struct findings *findings = report->findings;
  json_t *notes = json_array();
  LIST_EACH (entry, findings->unchecked) {
    char *text = text_format("unchecked: %s: %s", entry->what, entry->why);
    json_array_append_new(notes, json_pack("{ss so}", "level", entry->shortfall ? "error" : "warning",
                                           "message", message(text)));
    free(text);
  }
  char *summary = wording_checked(report);
  bool checked = !findings->shortfalls && !history_failed_program(findings->history);
  json_array_append_new(
      notes, json_pack("{ss so}", "level", checked ? "note" : "error", "message", message(summary)));
  free(summary);
  return json_pack("{sb so}", "executionSuccessful", checked, "toolExecutionNotifications", notes);
}

void report_sarif(const struct report *given, FILE *out) {
  struct report report = *given;
  report.folder = given->repository;
  const struct findings *findings = report.findings;
  struct fingerprint *fingerprints = identity_fingerprints(findings);
  json_t *results = json_array(), *rules = json_array();
  for (size_t i = 0; i < findings->all.count; i++)
    if (wording_is_listed(&report, findings->all.items[i]))
      json_array_append_new(results, result(&report, findings->all.items[i], &fingerprints[i]));
  for (enum kind kind = 0; kind < KIND_COUNT; kind++)
    json_array_append_new(rules, json_pack("{ss s{ss}}", "id", kind_name(kind), "shortDescription", "text",
                                           kind_summary(kind)));
  char *root = text_format("%s/", report.folder && strcmp(report.folder, "/") != 0 ? report.folder : "");
  write_document(json_pack("{ss s[{s{s{ss ss so}} s{s{so}} s[o] so}]}", "version", "2.1.0", "runs", "tool",
                           "driver", "name", "gputally", "version", report.version, "rules", rules,
                           "originalUriBaseIds", "SRCROOT", "uri", taken_string(encoded("file://", root)),
                           "invocations", invocation(&report), "results", results),
                 out);
  free(root);
  free(fingerprints);
}

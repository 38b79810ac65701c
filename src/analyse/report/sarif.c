// SARIF 2.1.0, for code scanning in GitHub and in editors.
#include "analyse/findings/explanations.h"
#include "analyse/findings/identity.h"
#include "analyse/report/changes.h"
#include "analyse/report/json_fields.h"
#include "analyse/report/outcome.h"
#include "analyse/report/reports.h"
#include "analyse/report/wording.h"
#include "base/json/values.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_FRAMES = 32 };

// Returns a message object. Brackets are escaped, because they would make a link.
static json_t *message(const char *text) {
  char *plain = memory_zeroed(2 * strlen(text) + 1);
  char *out = plain;
  for (const char *in = text; *in; in++) {
    if (*in == '[' || *in == ']') *out++ = '\\';
    *out++ = *in;
  }
  return json_pack("{so}", "text", taken_string(plain));
}

// Returns a file URI for an absolute path, and a relative reference for any other.
static json_t *uri_of(const char *path) {
  const char *scheme = *path == '/' ? "file://" : "";
  char *uri = memory_zeroed(strlen(scheme) + strlen("%FF") * strlen(path) + 1);
  char *out = stpcpy(uri, scheme);
  for (const unsigned char *in = (const unsigned char *)path; *in; in++) {
    if (isalnum(*in) || strchr("/-._~", *in))
      *out++ = (char)*in;
    else
      out += snprintf(out, sizeof "%FF", "%%%02X", *in);
  }
  return taken_string(uri);
}

// Returns a location object for a file. `line` is 0 if there is none.
static json_t *file_location(const struct report *report, const char *file, uint64_t line) {
  char *real = realpath(file, NULL);
  const char *path = wording_path(report, text_or(real, file));
  json_t *artifact = json_pack("{so}", "uri", uri_of(path));
  if (*path != '/') set_field(artifact, "uriBaseId", json_string("SRCROOT"));
  free(real);
  json_t *physical = json_pack("{so}", "artifactLocation", artifact);
  if (line) set_field(physical, "region", json_pack("{so}", "startLine", number(line)));
  return json_pack("{so}", "physicalLocation", physical);
}

// Returns a location object for a frame, or NULL if neither its source file nor its module is known.
static json_t *location(const struct report *report, const struct frame *frame) {
  if (!frame) return NULL;
  json_t *object;
  if (frame->file)
    object = file_location(report, frame->file, frame->line);
  else if (*frame->address->module->path)
    object = file_location(report, frame->address->module->path, 0);
  else
    return NULL;
  if (frame->function)
    set_field(object, "logicalLocations", json_pack("[{so}]", "fullyQualifiedName", string(frame->function)));
  return object;
}

static json_t *related_locations(const struct report *report, const struct finding *finding) {
  json_t *list = json_array();
  LIST_EACH (related, finding->related) {
    json_t *object = location(report, related->location);
    if (!object) continue;
    char *sentence = wording_related(report, related);
    json_object_set_new(object, "id", number(json_array_size(list)));
    json_object_set_new(object, "message", message(sentence));
    json_array_append_new(list, object);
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
  json_t *object = location(report, finding->location);
  if (object) return object;
  if (finding->advice.file) return file_location(report, finding->advice.file, finding->advice.sighting.line);
  return json_pack("{s{s{ss ss}}}", "physicalLocation", "artifactLocation", "uri", ".", "uriBaseId",
                   "SRCROOT");
}

static json_t *result(const struct report *report, const struct finding *finding,
                      const struct fingerprint *fingerprint) {
  char *text = text_copy(finding->message);
  if (finding->hint) text_append(&text, "\nhelp: %s", finding->hint);
  json_t *object = json_object();
  set_field(object, "ruleId", string(kind_name(finding->kind)));
  set_field(object, "level", string(severity_name(finding->severity)));
  set_field(object, "message", message(text));
  set_field(object, "locations", json_pack("[o]", main_location(report, finding)));
  set_field(object, "relatedLocations", related_locations(report, finding));
  set_field(object, "stacks", stacks(report, finding));
  set_field(object, "partialFingerprints", json_pack("{ss}", "gputally/v1", fingerprint->text));
  set_field(object, "occurrenceCount", number(finding->count));
  set_field(object, "properties",
            json_pack("{so so}", "resource", string(finding->resource), "bytes", number(finding->bytes)));
  if (finding->change == CHANGE_WORSE)
    set_field(object, "baselineState", string("updated"));
  else if (finding->change != CHANGE_NOT_COMPARED)
    set_field(object, "baselineState", string(changes_word(finding->change)));
  free(text);
  return object;
}

// Says whether the run was checked in full, and what was left out.
static json_t *invocation(const struct report *report) {
  const struct findings *findings = report->findings;
  json_t *notes = json_array();
  LIST_EACH (entry, findings->unchecked) {
    char *text = text_format("unchecked: %s: %s", entry->what, entry->why);
    const char *level = entry->shortfall == SHORTFALL_NONE ? "warning" : "error";
    json_array_append_new(notes, json_pack("{ss so}", "level", level, "message", message(text)));
    free(text);
  }
  char *summary = wording_checked(report);
  bool checked = !findings->shortfalls && !history_failed_program(findings->history);
  json_array_append_new(
      notes, json_pack("{ss so}", "level", checked ? "note" : "error", "message", message(summary)));
  free(summary);
  return json_pack("{sb so}", "executionSuccessful", checked, "toolExecutionNotifications", notes);
}

// A rule's help is what `gputally explain` says.
static json_t *rule(enum kind kind) {
  struct explanation explained = explanation_of(kind);
  char *text = text_format("%s\n\n%s", explained.meaning, explained.advice);
  char *markdown =
      text_format("%s\n\n```diff\n%s```\n\n```diff\n%s```\n", text, explained.program, explained.commands);
  json_t *object = json_pack("{ss s{ss} s{ss} s{ss ss}}", "id", kind_name(kind), "shortDescription", "text",
                             kind_summary(kind), "fullDescription", "text", explained.meaning, "help", "text",
                             text, "markdown", markdown);
  free(markdown);
  free(text);
  explanation_free(&explained);
  return object;
}

// Each kind of finding is one of the tool's rules.
static json_t *tool(const struct report *report) {
  json_t *rules = json_array();
  for (enum kind kind = 0; kind < KIND_COUNT; kind++) json_array_append_new(rules, rule(kind));
  json_t *driver = json_pack("{ss ss so}", "name", "gputally", "version", report->version, "rules", rules);
  return json_pack("{so}", "driver", driver);
}

// Defines SRCROOT, which relative paths count from. Its URI must end with a slash.
static json_t *base_uris(const struct report *report) {
  bool has_folder = report->folder && strcmp(report->folder, "/") != 0;
  char *root = text_format("%s/", has_folder ? report->folder : "");
  json_t *bases = json_pack("{s{so}}", "SRCROOT", "uri", uri_of(root));
  free(root);
  return bases;
}

static json_t *results(const struct report *report) {
  const struct findings *findings = report->findings;
  struct fingerprint *fingerprints = identity_fingerprints(findings);
  json_t *list = json_array();
  for (size_t i = 0; i < findings->all.count; i++)
    if (wording_is_listed(report, findings->all.items[i]))
      json_array_append_new(list, result(report, findings->all.items[i], &fingerprints[i]));
  free(fingerprints);
  return list;
}

void report_sarif(const struct report *given, FILE *out) {
  struct report report = *given;
  report.folder = given->repository;
  json_t *run = json_object();
  set_field(run, "tool", tool(&report));
  set_field(run, "originalUriBaseIds", base_uris(&report));
  set_field(run, "invocations", json_pack("[o]", invocation(&report)));
  set_field(run, "results", results(&report));
  write_document(json_pack("{ss s[o]}", "version", "2.1.0", "runs", run), out);
}

// The report for programs. docs/findings.md gives the fields.
#include "analyse/report/changes.h"
#include "analyse/report/location_json.h"
#include "analyse/report/memory.h"
#include "analyse/report/outcome.h"
#include "analyse/report/profile.h"
#include "analyse/report/wording.h"
#include "analyse/symbols/names.h"
#include "base/json/values.h"
#include "base/text.h"

#include <stdlib.h>

enum { SCHEMA = 1 };

static json_t *stack(const struct report *report, const struct site *site) {
  json_t *frames = json_array();
  size_t next_user = 0;
  LIST_EACH (frame, site->frames) {
    bool is_user = next_user < site->user.count && site->user.items[next_user] == *frame;
    next_user += is_user;
    json_t *entry = location_json(report, *frame);
    json_object_set_new(entry, "user", json_boolean(is_user));
    json_array_append_new(frames, entry);
  }
  return frames;
}

static json_t *triple(const uint64_t at[3]) {
  return json_pack("[ooo]", number(at[0]), number(at[1]), number(at[2]));
}

// Of the first occurrence.
static json_t *kernel_object(const struct in_kernel *details) {
  if (!details || !*details->kernel) return json_null();
  const struct kernel_fault *fault = &details->fault;
  bool has_thread = fault->kind != FAULT_GUARD_BROKEN, has_offset = fault->block || *details->variable;
  return json_pack("{so so so so so}", "name", taken_string(names_readable(details->kernel)), "thread",
                   has_thread ? triple(fault->thread) : json_null(), "block",
                   has_thread ? triple(fault->thread_block) : json_null(), "offset",
                   has_offset ? json_integer((json_int_t)fault->offset) : json_null(), "size",
                   has_offset ? number(fault->extent) : json_null());
}

static void add_advice(const struct report *report, json_t *object, const struct finding *finding) {
  const struct advice *advice = &finding->advice;
  const struct sighting *seen = &advice->sighting;
  json_t *remedies = json_array();
  LIST_EACH (remedy, advice->remedies)
    json_array_append_new(
        remedies, json_pack("{so so}", "text", string(remedy->text), "command", string(remedy->command)));
  json_object_set_new(object, "details", strings(&advice->details));
  json_object_set_new(object, "inferred", string(advice->inference));
  json_object_set_new(object, "remedies", remedies);
  json_object_set_new(object, "administrator", string(advice->request));
  if (finding->kind == KIND_MISSING_SYMBOL) {
    json_object_set_new(object, "needs_cuda", json_null());
    json_object_set_new(object, "also_missing", strings(&advice->also_missing));
  }
  LIST_EACH (field, advice->fields) json_object_set_new(object, field->name, string(field->text));
  if (!finding->location && advice->file)
    json_object_set_new(object, "location",
                        json_pack("{so so}", "file", string(wording_path(report, advice->file)), "line",
                                  seen->line ? number(seen->line) : json_null()));
  if (seen->sample)
    json_object_set_new(object, "log",
                        json_pack("{so so so so so}", "sample", string(seen->sample), "lines",
                                  number(seen->lines), "processes", number(seen->processes), "first",
                                  string(seen->first), "last", string(seen->last)));
}

static json_t *ranks(const struct finding *finding) {
  json_t *list = json_array();
  LIST_EACH (share, finding->ranks)
    json_array_append_new(list, json_pack("{so so so sb}", "rank", number(share->rank), "count",
                                          number(share->count), "bytes", number(share->bytes), "stands_out",
                                          share->stands_out));
  return list;
}

static json_t *finding_object(const struct report *report, const struct finding *finding) {
  json_t *paths = json_array(), *related = json_array(), *variables = json_array();
  LIST_EACH (name, finding->variables) json_array_append_new(variables, string(*name));
  LIST_EACH (path, finding->paths)
    json_array_append_new(paths, json_pack("{so so so}", "count", number(path->count), "bytes",
                                           number(path->bytes), "stack", stack(report, path->site)));
  LIST_EACH (place, finding->related)
    json_array_append_new(related, json_pack("{ss so so so so so}", "role", wording_role(place->role),
                                             "message", taken_string(wording_related(report, place)), "count",
                                             number(place->count), "bytes", number(place->bytes), "location",
                                             location_json(report, place->location), "stack",
                                             stack(report, place->site)));
  json_t *object = json_pack(
      "{ss ss so so so so so so so so so so so}", "kind", kind_name(finding->kind), "severity",
      severity_name(finding->severity), "resource", string(finding->resource), "count",
      number(finding->count), "bytes", number(finding->bytes), "message", string(finding->message), "hint",
      string(finding->hint ? finding->hint : ""), "location", location_json(report, finding->location),
      "stack", finding->fact ? stack(report, finding->paths.items->site) : json_array(), "paths", paths,
      "related", related, "variables", variables, "kernel",
      kernel_object(finding->fact ? finding->fact->in_kernel : NULL));
  const struct rate *rate = &finding->rate;
  json_object_set_new(object, "growth",
                      !finding_grows(finding)
                          ? json_null()
                          : json_pack("{sf sf ss}", "count", rate->count, "bytes", rate->bytes, "per",
                                      rate->clock == CLOCK_STEPS ? "step" : "launch"));
  const struct frame *at = finding->location;
  json_object_set_new(object, "source", string(wording_source(report, at, at ? at->line : 0)));
  json_object_set_new(object, "ranks", ranks(finding));
  if (!finding->explain) add_advice(report, object, finding);
  return object;
}

static json_t *checked(const struct history *history) {
  const struct tally *tally = &history->tally;
  json_t *calls = json_object();
  LIST_EACH (each, history->calls) {
    char *name = text_escaped((*each)->name, false);
    uint64_t count = (*each)->calls + (uint64_t)json_integer_value(json_object_get(calls, name));
    if (count) json_object_set_new(calls, name, number(count));
    free(name);
  }
  json_t *counts = json_object();
  for (const struct tally_field *field = tally_fields; field->name; field++)
    json_object_set_new(counts, field->name, number(*tally_count(tally, field)));
  if (!history->checks_kernels) json_object_set_new(counts, "checked_launches", json_null());
  json_object_set_new(counts, "calls", calls);
  return counts;
}

static json_t *seconds(uint64_t nanoseconds) {
  return nanoseconds ? json_real((double)nanoseconds / 1e9) : json_null();
}

static json_t *process_object(const struct report *report, const struct process_history *process) {
  static const char *const endings[ENDING_LIMIT] = {"unknown", "exit",          "exec",       "exit-in-call",
                                                    "signal",  "still-running", "events-lost"};
  return json_pack("{so so ss si so so so so so so}", "pid", number(process->pid), "command",
                   taken_string(wording_command(report, process)), "ending", endings[process->ending], "code",
                   process->code, "events", number(process->events), "memory", memory_pools_json(process),
                   "rank", process->rank.count ? number(process->rank.number) : json_null(), "host",
                   string(*process->host ? process->host : NULL), "seconds", seconds(process->elapsed),
                   "peak_bytes", number(memory_total(&process->peak)));
}

static json_t *processes(const struct report *report) {
  json_t *list = json_array();
  LIST_EACH (process, report->findings->history->processes)
    json_array_append_new(list, process_object(report, *process));
  return list;
}

static json_t *lookups(const struct report *report) {
  json_t *list = json_array(), *by_path = json_object();
  LIST_EACH (lookup, report->findings->history->lookups) {
    char *path = text_escaped(lookup->asker ? wording_path(report, lookup->asker->path) : "", false);
    json_t *entry = json_object_get(by_path, path);
    if (!entry) {
      entry = json_pack("{ss s[] s[]}", "module", path, "found", "missing");
      json_array_append(list, entry);
      json_object_set_new(by_path, path, entry);
    }
    json_array_append_new(json_object_get(entry, lookup->found ? "found" : "missing"),
                          string(lookup->symbol));
    free(path);
  }
  json_decref(by_path);
  return list;
}

static json_t *observed(const struct findings *findings) {
  json_t *list = json_array();
  LIST_EACH (observation, findings->observed)
    json_array_append_new(list, json_pack("{so ss so}", "subject", string(observation->subject), "name",
                                          observation->name, "text", string(observation->text)));
  return list;
}

static bool sees_runtime_errors(const struct history *history) {
  LIST_EACH (process, history->processes)
    if ((*process)->sees_runtime_errors) return true;
  return false;
}

// The options that showed the program another machine than it ran on.
static json_t *simulated(const struct history *history) {
  bool older_driver = false, hidden_symbols = false;
  LIST_EACH (process, history->processes) {
    const struct startup *startup = &(*process)->startup;
    older_driver |= startup->pretended != 0;
    hidden_symbols |= startup->hidden && *startup->hidden;
  }
  json_t *options = json_array();
  if (history->pretends_device) json_array_append_new(options, json_string("--pretend-device"));
  if (older_driver) json_array_append_new(options, json_string("--driver"));
  if (hidden_symbols) json_array_append_new(options, json_string("--hide-symbol"));
  return options;
}

static json_t *unchecked_object(const struct unchecked *entry) {
  json_t *hides = json_array();
  for (enum kind kind = 0; kind < KIND_COUNT; kind++)
    if (entry->hides >> kind & 1) json_array_append_new(hides, json_string(kind_name(kind)));
  return json_pack("{so so ss? so}", "what", string(entry->what), "why", string(entry->why), "shortfall",
                   shortfall_name(entry->shortfall), "hides", hides);
}

static json_t *shortfall_names(unsigned shortfalls) {
  json_t *names = json_array();
  for (enum shortfall shortfall = 0; shortfall < SHORTFALL_COUNT; shortfall++)
    if (shortfalls & shortfall_bit(shortfall))
      json_array_append_new(names, json_string(shortfall_name(shortfall)));
  return names;
}

json_t *report_json_document(const struct report *report) {
  const struct findings *findings = report->findings;
  json_t *list = json_array(), *hidden = json_array(), *unchecked = json_array(), *suppressed = json_array();
  LIST_EACH (finding, findings->all) json_array_append_new(list, finding_object(report, *finding));
  LIST_EACH (finding, findings->suppressed) json_array_append_new(hidden, finding_object(report, *finding));
  LIST_EACH (entry, findings->unchecked) json_array_append_new(unchecked, unchecked_object(entry));
  LIST_EACH (rule, report->suppressions->rules)
    json_array_append_new(suppressed, json_pack("{so so so so so}", "file", string(rule->path), "line",
                                                number(rule->line), "rule", string(rule->text), "findings",
                                                number(rule->findings), "count", number(rule->occurrences)));
  json_t *root = json_pack("{si ss sb sb so so so so so so so so}", "schema", SCHEMA, "verdict",
                           verdict_name(verdict_of(outcome_evidence(report))), "passed",
                           outcome_is_pass(report), "complete", findings_are_complete(findings), "shortfalls",
                           shortfall_names(findings->shortfalls), "program_failure",
                           taken_string(outcome_program_failure(report)), "findings", list, "unchecked",
                           unchecked, "suppressed", suppressed, "suppressed_findings", hidden, "checked",
                           checked(findings->history), "processes", processes(report));
  if (!root) memory_exhausted();
  json_object_set_new(root, "lookups", lookups(report));
  if (findings->summary) json_object_set_new(root, "observed", observed(findings));
  json_object_set_new(root, "peak", memory_peak_json(report));
  json_object_set_new(root, "seconds", seconds(history_elapsed(findings->history)));
  json_object_set_new(root, "missing_ranks", number(findings->missing_ranks));
  json_object_set_new(root, "api_errors",
                      json_string(sees_runtime_errors(findings->history) ? "all" : "driver"));
  json_object_set_new(root, "simulated", simulated(findings->history));
  json_object_set_new(root, "outliers", strings(&findings->outliers));
  json_object_set_new(root, "profile", profile_is_wanted(report) ? profile_json(report) : json_null());
  if (report->comparison) json_object_update_new(root, changes_json(report->comparison));
  return root;
}

void report_json(const struct report *report, FILE *out) {
  write_document(report_json_document(report), out);
}

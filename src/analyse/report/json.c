// The report for programs. docs/findings.md gives the fields.
#include "analyse/report/changes.h"
#include "analyse/report/groups.h"
#include "analyse/report/json_fields.h"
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

// Returns every frame, innermost first. The user's frames are in the same order, so one pass marks them.
static json_t *stack(const struct report *report, const struct site *site) {
  json_t *frames = json_array();
  size_t next_user = 0;
  LIST_EACH (frame, site->frames) {
    bool is_user = next_user < site->user.count && site->user.items[next_user] == *frame;
    if (is_user) next_user++;
    json_t *entry = location_json(report, *frame);
    set_field(entry, "user", json_boolean(is_user));
    json_array_append_new(frames, entry);
  }
  return frames;
}

static json_t *triple(const uint64_t at[3]) {
  return json_pack("[ooo]", number(at[0]), number(at[1]), number(at[2]));
}

// Says where in its kernel the finding's first occurrence was. It is null for a finding outside kernels.
static json_t *kernel_object(const struct in_kernel *details) {
  if (!details || !*details->kernel) return json_null();
  const struct kernel_fault *fault = &details->fault;
  bool has_thread = fault->kind != FAULT_GUARD_BROKEN;
  bool has_offset = fault->block || *details->variable;
  json_t *object = json_object();
  set_field(object, "name", taken_string(names_readable(details->kernel)));
  set_field(object, "thread", has_thread ? triple(fault->thread) : json_null());
  set_field(object, "block", has_thread ? triple(fault->thread_block) : json_null());
  set_field(object, "offset", has_offset ? json_integer((json_int_t)fault->offset) : json_null());
  set_field(object, "size", number_or_null(has_offset, fault->extent));
  set_field(object, "code_offset", number_or_null(fault->flags & FAULT_IN_MACHINE_CODE, fault->code_offset));
  return object;
}

static json_t *log_object(const struct sighting *seen) {
  json_t *object = json_object();
  set_field(object, "sample", string(seen->sample));
  set_field(object, "lines", number(seen->lines));
  set_field(object, "processes", number(seen->processes));
  set_field(object, "first", string(seen->first));
  set_field(object, "last", string(seen->last));
  return object;
}

// Adds the fields that only findings about start-up have.
static void add_advice(const struct report *report, json_t *object, const struct finding *finding) {
  const struct advice *advice = &finding->advice;
  const struct sighting *seen = &advice->sighting;
  json_t *remedies = json_array();
  LIST_EACH (remedy, advice->remedies)
    json_array_append_new(
        remedies, json_pack("{so so}", "text", string(remedy->text), "command", string(remedy->command)));
  set_field(object, "details", strings(&advice->details));
  set_field(object, "inferred", string(advice->inference));
  set_field(object, "remedies", remedies);
  set_field(object, "administrator", string(advice->request));
  if (finding->kind == KIND_MISSING_SYMBOL) {
    set_field(object, "needs_cuda", json_null());
    set_field(object, "also_missing", strings(&advice->also_missing));
  }
  LIST_EACH (field, advice->fields) set_field(object, field->name, string(field->text));
  if (!finding->location && advice->file) {
    json_t *location = json_object();
    set_field(location, "file", string(wording_path(report, advice->file)));
    set_field(location, "line", number_or_null(seen->line != 0, seen->line));
    set_field(object, "location", location);
  }
  if (seen->sample) set_field(object, "log", log_object(seen));
}

static json_t *ranks(const struct finding *finding) {
  json_t *list = json_array();
  LIST_EACH (share, finding->ranks) {
    json_t *object = json_object();
    set_field(object, "rank", number(share->rank));
    set_field(object, "count", number(share->count));
    set_field(object, "bytes", number(share->bytes));
    set_field(object, "stands_out", json_boolean(share->stands_out));
    json_array_append_new(list, object);
  }
  return list;
}

static json_t *path_list(const struct report *report, const struct finding *finding) {
  json_t *list = json_array();
  LIST_EACH (path, finding->paths) {
    json_t *object = json_object();
    set_field(object, "count", number(path->count));
    set_field(object, "bytes", number(path->bytes));
    set_field(object, "stack", stack(report, path->site));
    json_array_append_new(list, object);
  }
  return list;
}

static json_t *related_list(const struct report *report, const struct finding *finding) {
  json_t *list = json_array();
  LIST_EACH (related, finding->related) {
    json_t *object = json_object();
    set_field(object, "role", string(wording_role(related->role)));
    set_field(object, "message", taken_string(wording_related(report, related)));
    set_field(object, "count", number(related->count));
    set_field(object, "bytes", number(related->bytes));
    set_field(object, "location", location_json(report, related->location));
    set_field(object, "stack", stack(report, related->site));
    json_array_append_new(list, object);
  }
  return list;
}

static json_t *growth_object(const struct finding *finding) {
  if (!finding_grows(finding)) return json_null();
  json_t *object = json_object();
  set_field(object, "count", real(finding->rate.count));
  set_field(object, "bytes", real(finding->rate.bytes));
  set_field(object, "per", string(finding->rate.clock == CLOCK_STEPS ? "step" : "launch"));
  return object;
}

static json_t *finding_object(const struct report *report, const struct groups *groups,
                              const struct finding *finding) {
  const struct fact *fact = finding->fact;
  const struct frame *location = finding->location;
  json_t *variables = json_array();
  LIST_EACH (name, finding->variables) json_array_append_new(variables, string(*name));

  json_t *object = json_object();
  set_field(object, "kind", string(kind_name(finding->kind)));
  set_field(object, "severity", string(severity_name(finding->severity)));
  set_field(object, "resource", string(finding->resource));
  set_field(object, "count", number(finding->count));
  set_field(object, "bytes", number(finding->bytes));
  set_field(object, "message", string(finding->message));
  set_field(object, "hint", string(text_or(finding->hint, "")));
  set_field(object, "location", location_json(report, location));
  set_field(object, "stack", fact ? stack(report, finding->paths.items->site) : json_array());
  set_field(object, "paths", path_list(report, finding));
  set_field(object, "related", related_list(report, finding));
  set_field(object, "variables", variables);
  set_field(object, "kernel", fact ? kernel_object(fact->in_kernel) : json_null());
  set_field(object, "growth", growth_object(finding));
  set_field(object, "source",
            location ? string(wording_source(report, location, location->line)) : json_null());
  set_field(object, "ranks", ranks(finding));
  set_field(object, "group", groups_json(groups, report, finding));
  if (!finding->explain) add_advice(report, object, finding);
  return object;
}

// Returns the counts of what was checked. A call that several libraries provide is counted once, by its name.
static json_t *checked(const struct history *history) {
  const struct tally *tally = &history->tally;
  json_t *calls = json_object();
  LIST_EACH (each, history->calls) {
    char *name = text_escaped((*each)->name, false);
    uint64_t count = (*each)->calls + (uint64_t)json_integer_value(json_object_get(calls, name));
    if (count) set_field(calls, name, number(count));
    free(name);
  }
  json_t *counts = json_object();
  for (const struct tally_field *field = tally_fields; field->name; field++)
    set_field(counts, field->name, number(*tally_count(tally, field)));
  if (!history->checks_kernels) {
    set_field(counts, "checked_launches", json_null());
    set_field(counts, "machine_code_launches", json_null());
    set_field(counts, "traced_launches", json_null());
  }
  set_field(counts, "calls", calls);
  return counts;
}

static json_t *seconds(uint64_t nanoseconds) {
  if (!nanoseconds) return json_null(); // not measured
  return json_real((double)nanoseconds / 1e9);
}

static json_t *process_object(const struct report *report, const struct process_history *process) {
  static const char *const endings[ENDING_LIMIT] = {
      [ENDING_UNKNOWN] = "unknown",
      [ENDING_EXIT] = "exit",
      [ENDING_EXEC] = "exec",
      [ENDING_EXIT_IN_CALL] = "exit-in-call",
      [ENDING_SIGNAL] = "signal",
      [ENDING_STILL_RUNNING] = "still-running",
      [ENDING_EVENTS_LOST] = "events-lost",
  };
  json_t *object = json_object();
  set_field(object, "pid", number(process->pid));
  set_field(object, "command", taken_string(wording_command(report, process)));
  set_field(object, "ending", string(endings[process->ending]));
  set_field(object, "code", json_integer(process->code));
  set_field(object, "events", number(process->events));
  set_field(object, "memory", memory_pools_json(process));
  set_field(object, "rank", number_or_null(process->rank.count != 0, process->rank.number));
  set_field(object, "host", *process->host ? string(process->host) : json_null());
  set_field(object, "seconds", seconds(process->elapsed));
  set_field(object, "peak_bytes", number(memory_total(&process->peak)));
  return object;
}

static json_t *processes(const struct report *report) {
  json_t *list = json_array();
  LIST_EACH (process, report->findings->history->processes)
    json_array_append_new(list, process_object(report, *process));
  return list;
}

// Returns, for each module that looked functions up by name, those that it found and those that it missed.
static json_t *lookups(const struct report *report) {
  json_t *list = json_array();
  json_t *by_path = json_object();
  LIST_EACH (lookup, report->findings->history->lookups) {
    char *path = text_escaped(lookup->asker ? wording_path(report, lookup->asker->path) : "", false);
    json_t *entry = json_object_get(by_path, path);
    if (!entry) {
      entry = json_pack("{ss s[] s[]}", "module", path, "found", "missing");
      json_array_append(list, entry);
      set_field(by_path, path, entry);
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
  bool older_driver = false;
  bool hidden_symbols = false;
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
    if (entry->hides & kind_bit(kind)) json_array_append_new(hides, json_string(kind_name(kind)));
  json_t *object = json_object();
  set_field(object, "what", string(entry->what));
  set_field(object, "why", string(entry->why));
  set_field(object, "shortfall", string(shortfall_name(entry->shortfall)));
  set_field(object, "hides", hides);
  return object;
}

static json_t *shortfall_names(unsigned shortfalls) {
  json_t *names = json_array();
  for (enum shortfall shortfall = 0; shortfall < SHORTFALL_COUNT; shortfall++)
    if (shortfalls & shortfall_bit(shortfall))
      json_array_append_new(names, json_string(shortfall_name(shortfall)));
  return names;
}

static json_t *rule_object(const struct suppression *rule) {
  json_t *object = json_object();
  set_field(object, "file", string(rule->path));
  set_field(object, "line", number(rule->line));
  set_field(object, "rule", string(rule->text));
  set_field(object, "findings", number(rule->findings));
  set_field(object, "count", number(rule->occurrences));
  return object;
}

json_t *report_json_document(const struct report *report) {
  const struct findings *findings = report->findings;
  struct groups groups = groups_make(report);
  json_t *shown = json_array();
  LIST_EACH (finding, findings->all) json_array_append_new(shown, finding_object(report, &groups, *finding));
  json_t *hidden = json_array();
  LIST_EACH (finding, findings->suppressed)
    json_array_append_new(hidden, finding_object(report, &groups, *finding));
  groups_free(&groups);
  json_t *unchecked = json_array();
  LIST_EACH (entry, findings->unchecked) json_array_append_new(unchecked, unchecked_object(entry));
  json_t *rules = json_array();
  LIST_EACH (rule, report->suppressions->rules) json_array_append_new(rules, rule_object(rule));

  json_t *root = json_object();
  set_field(root, "schema", number(SCHEMA));
  set_field(root, "verdict", string(verdict_name(verdict_of(outcome_evidence(report)))));
  set_field(root, "passed", json_boolean(outcome_is_pass(report)));
  set_field(root, "complete", json_boolean(findings_are_complete(findings)));
  set_field(root, "shortfalls", shortfall_names(findings->shortfalls));
  set_field(root, "program_failure", taken_string(outcome_program_failure(report)));
  set_field(root, "findings", shown);
  set_field(root, "unchecked", unchecked);
  set_field(root, "suppressed", rules);
  set_field(root, "suppressed_findings", hidden);
  set_field(root, "checked", checked(findings->history));
  set_field(root, "processes", processes(report));
  set_field(root, "lookups", lookups(report));
  if (findings->summary) set_field(root, "observed", observed(findings));
  set_field(root, "peak", memory_peak_json(report));
  set_field(root, "seconds", seconds(history_elapsed(findings->history)));
  set_field(root, "missing_ranks", number(findings->missing_ranks));
  set_field(root, "api_errors", json_string(sees_runtime_errors(findings->history) ? "all" : "driver"));
  set_field(root, "simulated", simulated(findings->history));
  set_field(root, "config", string(report->config ? wording_path(report, report->config) : NULL));
  set_field(root, "outliers", strings(&findings->outliers));
  set_field(root, "profile", profile_is_wanted(report) ? profile_json(report) : json_null());
  if (report->comparison) json_object_update_new(root, changes_json(report->comparison));
  return root;
}

void report_json(const struct report *report, FILE *out) {
  write_document(report_json_document(report), out);
}

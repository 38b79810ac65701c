#include "analyse/report/wording.h"

#include "analyse/model/command_line.h"
#include "analyse/report/outcome.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

static const struct {
  const char *name, *sentence;
} roles[ROLE_COUNT] = {
#define ROLE(id, name, sentence) {name, sentence},
#include "analyse/model/roles.def"
#undef ROLE
};

const char *wording_role(enum role role) { return roles[role].name; }

const char *wording_path(const struct report *report, const char *path) {
  size_t length = report->folder ? strlen(report->folder) : 0;
  return length && !strncmp(path, report->folder, length) && path[length] == '/' ? path + length + 1 : path;
}

char *wording_place(const struct report *report, const struct frame *frame) {
  if (!frame) return text_format("an unknown place");
  const struct address *address = frame->address;
  char *place = frame->file ? text_format("%s:%u", wording_path(report, frame->file), frame->line)
                            : text_format("%s+0x%llx", text_file_name(address->module->path),
                                          (unsigned long long)address->offset);
  if (frame->function) text_append(&place, " in %s", frame->function);
  return place;
}

char *wording_holder(const struct report *report, const struct site *site) {
  return !site->user.count && site->keeper ? text_format("%s itself", site->keeper->name)
                                           : wording_place(report, site_location(site));
}

const char *wording_source(const struct report *report, const struct frame *frame, uint64_t line) {
  return frame && frame->file ? sources_line(report->findings->history->sources, frame->file, line) : NULL;
}

char *wording_process(const struct process_history *process) {
  return process->rank.count ? text_format("rank %u", process->rank.number)
                             : text_format("process %llu", (unsigned long long)process->pid);
}

char *wording_command(const struct report *report, const struct process_history *process) {
  return report->show_arguments ? command_line_shown(process->command)
                                : command_line_program(process->command);
}

char *wording_related(const struct report *report, const struct related *related) {
  char *sentence = NULL, *place = wording_place(report, related->location);
  const struct stack_use *use = history_find_use(report->findings->history, related->site->stack);
  bool closes_cufile = related->role == ROLE_CONTEXT_ENDED && use && use->call->is_cufile;
  for (const char *in = closes_cufile ? "cuFile was closed at $P" : roles[related->role].sentence; *in;) {
    size_t plain = strcspn(in, "$");
    text_append(&sentence, "%.*s", (int)plain, in);
    in += plain;
    if (!*in) break;
    if (in[1] == 'P') text_append(&sentence, "%s", place);
    if (in[1] == 'F')
      text_append(&sentence, "%s",
                  related->location && related->location->function ? related->location->function : place);
    if (in[1] == 'B') text_append(&sentence, "%s", text_bytes(related->bytes).text);
    if (in[1] == 'E') text_append(&sentence, "%s", text_bytes(related->bytes / related->count).text);
    if (in[1] == 'N' && related->count > 1)
      text_append(&sentence, " (%s)", text_count(related->count, "time").text);
    in += 2;
  }
  free(place);
  return sentence;
}

char *wording_sighting(const struct sighting *seen) {
  char *sentence = text_copy(text_count(seen->lines, "line").text);
  if (seen->processes) text_append(&sentence, " of %s", text_count(seen->processes, "process").text);
  if (seen->first && !strcmp(seen->first, seen->last))
    text_append(&sentence, ", at %s", seen->first);
  else if (seen->first)
    text_append(&sentence, ", from %s to %s", seen->first, seen->last);
  return sentence;
}

static char *what_was_checked(const struct findings *findings) {
  if (findings->summary) return text_copy(findings->summary);
  const struct tally *tally = &findings->history->tally;
  const struct {
    uint64_t count;
    const char *noun;
  } parts[] = {{tally->allocations, "allocation"},
               {tally->pool_blocks, "pool block"},
               {tally->mappings, "mapping"},
               {tally->streams + tally->events + tally->other_handles, "handle"},
               {tally->transfers, "transfer"},
               {tally->launches, "kernel launch"},
               {tally->steps, "step"},
               {tally->scopes, "scope"}};
  size_t left = 0, processes = 0;
  for (size_t i = 0; i < COUNT_OF(parts); i++) left += parts[i].count > 0;
  LIST_EACH (process, findings->history->processes) processes += (*process)->events > 0;
  if (!findings->saw_activity)
    return text_format("Nothing was checked: no GPU or offload activity was seen.");
  char *sentence = text_format("Checked%s", left ? "" : " the calls");
  for (size_t i = 0; i < COUNT_OF(parts); i++) {
    if (!parts[i].count) continue;
    left--;
    text_append(&sentence, " %s%s", text_count(parts[i].count, parts[i].noun).text,
                left > 1 ? ","
                : left   ? " and"
                         : "");
  }
  text_append(&sentence, " in %s.", text_count(processes, "process").text);
  if (findings->history->checks_kernels && tally->launches) {
    uint64_t inside = tally->checked_launches < tally->launches ? tally->checked_launches : tally->launches;
    text_append(&sentence, " Looked inside %s (%llu%%).", text_count(inside, "kernel launch").text,
                (unsigned long long)((__uint128_t)inside * 100 / tally->launches));
  }
  return sentence;
}

char *wording_checked(const struct report *report) {
  char *text = what_was_checked(report->findings);
  char *shortfalls = outcome_shortfalls(report);
  char *failure = outcome_program_failure(report);
  if (shortfalls) text_append(&text, " %s", shortfalls);
  if (failure) text_append(&text, " The program failed: %s.", failure);
  free(shortfalls);
  free(failure);
  return text;
}

char *wording_summary(const struct report *report) {
  const struct findings *findings = report->findings;
  char *checked = wording_checked(report);
  char *summary =
      text_format("%s, %s. %s", text_count(findings_count(findings, SEVERITY_ERROR), "error").text,
                  text_count(findings_count(findings, SEVERITY_WARNING), "warning").text, checked);
  free(checked);
  return summary;
}

char *wording_title(const struct report *report, const struct finding *finding) {
  if (!finding->location) return text_copy(finding->message);
  char *place = wording_place(report, finding->location);
  char *title = text_format("%s%s%s at %s", kind_name(finding->kind), finding->resource ? " of " : "",
                            finding->resource ? finding->resource : "", place);
  free(place);
  return title;
}

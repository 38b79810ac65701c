#include "analyse/report/wording.h"

#include "analyse/model/command_line.h"
#include "analyse/report/outcome.h"
#include "base/invariant.h"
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
  if (!report->folder || !*report->folder || !text_starts_with(path, report->folder)) return path;
  const char *rest = path + strlen(report->folder);
  return *rest == '/' ? rest + 1 : path;
}

char *wording_location(const struct report *report, const struct frame *frame) {
  if (!frame) return text_copy("an unknown place");
  const struct address *address = frame->address;
  char *text;
  if (frame->file)
    text = text_format("%s:%u", wording_path(report, frame->file), frame->line);
  else
    text =
        text_format("%s+0x%llx", text_file_name(address->module->path), (unsigned long long)address->offset);
  if (frame->function) text_append(&text, " in %s", frame->function);
  return text;
}

char *wording_holder(const struct report *report, const struct site *site) {
  if (!site->user.count && site->keeper) return text_format("%s itself", site->keeper->name);
  return wording_location(report, site_location(site));
}

const char *wording_source(const struct report *report, const struct frame *frame, uint64_t line) {
  if (!frame || !frame->file) return NULL;
  return sources_line(report->findings->history->sources, frame->file, line);
}

char *wording_process(const struct process_history *process) {
  if (process->rank.count) return text_format("rank %u", process->rank.number);
  return text_format("process %llu", (unsigned long long)process->pid);
}

char *wording_command(const struct report *report, const struct process_history *process) {
  if (report->show_arguments) return command_line_shown(process->command);
  return command_line_program(process->command);
}

// Returns the text for one of the placeholders that roles.def describes.
static char *placeholder_text(const struct report *report, const struct related *related, char letter) {
  const struct frame *location = related->location;
  switch (letter) {
  case 'F':
    if (location && location->function) return text_copy(location->function);
    return wording_location(report, location);
  case 'B': return text_copy(text_bytes(related->bytes).text);
  case 'E': return text_copy(text_bytes(related->bytes / related->count).text);
  case 'N':
    if (related->count <= 1) return text_copy("");
    return text_format(" (%s)", text_count(related->count, "time").text);
  default: ASSERT(letter == 'P'); return wording_location(report, location);
  }
}

char *wording_related(const struct report *report, const struct related *related) {
  const struct stack_use *use = history_find_use(report->findings->history, related->site->stack);
  bool closes_cufile =
      related->role == ROLE_CONTEXT_ENDED && use && use->call->known_runtime == RUNTIME_CUFILE;
  const char *rest = closes_cufile ? "cuFile was closed at $P" : roles[related->role].sentence;
  char *sentence = NULL;
  for (const char *mark = strchr(rest, '$'); mark; mark = strchr(rest, '$')) {
    char *text = placeholder_text(report, related, mark[1]);
    text_append(&sentence, "%.*s%s", (int)(mark - rest), rest, text);
    free(text);
    rest = mark + strlen("$P");
  }
  text_append(&sentence, "%s", rest);
  return sentence;
}

char *wording_suppression(const struct suppression *rule) {
  return text_format("%s by %s:%zu (%s)", text_count(rule->findings, "finding").text, rule->path, rule->line,
                     rule->text);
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

static uint64_t launches_looked_inside(const struct tally *tally) {
  return tally->checked_launches < tally->launches ? tally->checked_launches : tally->launches;
}

// Returns "3 allocations, 2 handles and 1 kernel launch" or the like.
static char *listed_counts(const struct tally *tally) {
  const struct {
    uint64_t count;
    const char *noun;
  } parts[] = {{tally->allocations, "allocation"},
               {tally->pool_blocks, "pool block"},
               {tally->mappings_made, "mapping"},
               {tally->mappings_made ? 0 : tally->mappings, "data clause"},
               {tally->streams + tally->events + tally->other_handles, "handle"},
               {tally->transfers, "transfer"},
               {launches_looked_inside(tally), "kernel launch"},
               {tally->steps, "step"},
               {tally->scopes, "scope"}};
  struct words counts = {0};
  for (size_t i = 0; i < COUNT_OF(parts); i++)
    if (parts[i].count) words_add(&counts, text_copy(text_count(parts[i].count, parts[i].noun).text));
  char *list = counts.count ? words_listed(&counts, COUNT_OF(parts)) : text_copy("the calls");
  words_free(&counts);
  return list;
}

// Rounded down, so that 100% means all.
static struct phrase percentage(uint64_t part, uint64_t whole) {
  unsigned percent = (unsigned)((__uint128_t)part * 100 / whole);
  struct phrase phrase = {"under 1%"};
  if (percent || !part) snprintf(phrase.text, sizeof phrase.text, "%u%%", percent);
  return phrase;
}

// " Looked inside 8 kernel launches (80%): 10% as PTX, 70% as machine code." All are shares of all launches.
static void append_shares(char **sentence, const struct tally *tally) {
  uint64_t inside = launches_looked_inside(tally);
  uint64_t patched = tally->machine_code_launches < inside ? tally->machine_code_launches : inside;
  text_append(sentence, " Looked inside %s (%s)", text_count(inside, "kernel launch").text,
              percentage(inside, tally->launches).text);
  if (patched && patched < inside)
    text_append(sentence, ": %s as PTX, %s as machine code",
                percentage(inside - patched, tally->launches).text,
                percentage(patched, tally->launches).text);
  else if (inside)
    text_append(sentence, " as %s", patched ? "machine code" : "PTX");
  text_append(sentence, ".");
  if (tally->traced_launches)
    text_append(sentence, " Traced %s for races between streams.",
                text_count(tally->traced_launches, "launch").text);
}

static char *what_was_checked(const struct findings *findings) {
  if (findings->summary) return text_copy(findings->summary);
  if (!findings->saw_activity)
    return text_copy(
        "Nothing was checked: no GPU or offload activity was seen. Directives are ignored unless "
        "the program is built with -fopenacc, or with -fopenmp and, for Clang, -fopenmp-targets.");
  const struct tally *tally = &findings->history->tally;
  size_t processes = 0;
  LIST_EACH (process, findings->history->processes)
    if ((*process)->events) processes++;
  char *counts = listed_counts(tally);
  char *sentence = text_format("Checked %s in %s.", counts, text_count(processes, "process").text);
  free(counts);
  if (findings->history->checks_kernels && tally->launches) {
    append_shares(&sentence, tally);
  } else if (tally->launches) {
    text_append(&sentence, " Saw %s.", text_count(tally->launches, "kernel launch").text);
  }
  if (tally->watched_processes)
    text_append(&sentence, " Looked for missing updates in %s.",
                text_count(tally->watched_processes, "process").text);
  else if (tally->mappings)
    text_append(&sentence, " Did not look for missing updates: see `gputally flags`.");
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

char *wording_counts(const struct report *report) {
  size_t errors = outcome_count_new(report, SEVERITY_ERROR);
  size_t warnings = outcome_count_new(report, SEVERITY_WARNING);
  size_t all =
      findings_count(report->findings, SEVERITY_ERROR) + findings_count(report->findings, SEVERITY_WARNING);
  char *counts =
      text_format("%s, %s", text_count(errors, "error").text, text_count(warnings, "warning").text);
  if (all > errors + warnings)
    text_append(&counts, ", besides %s already in the baseline",
                text_count(all - errors - warnings, "finding").text);
  return counts;
}

char *wording_summary(const struct report *report) {
  char *summary = wording_counts(report);
  char *checked = wording_checked(report);
  text_append(&summary, ". %s", checked);
  free(checked);
  return summary;
}

char *wording_title(const struct report *report, const struct finding *finding) {
  if (!finding->location) return text_copy(finding->message);
  char *title = text_copy(kind_name(finding->kind));
  if (finding->resource) text_append(&title, " of %s", finding->resource);
  char *location = wording_location(report, finding->location);
  text_append(&title, " at %s", location);
  free(location);
  return title;
}

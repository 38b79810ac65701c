// Turns a log's groups into findings.
#include "analyse/causes/phrases.h"
#include "analyse/system/releases.h"
#include "base/text.h"
#include "runtimes/cuda/cuda_symbols.h"
#include "runtimes/statuses.h"
#include "tools/doctor/doctor.h"
#include "tools/doctor/log_groups.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct finding *explainer(struct findings *findings, const struct circumstances *at,
                                  const char *word);

static struct finding *explain_missing_symbol(struct findings *findings, const struct circumstances *at,
                                              const char *word) {
  return cause_missing_symbol(findings, at, word, false);
}

static struct finding *explain_failed_init(struct findings *findings, const struct circumstances *at,
                                           const char *word) {
  return cause_failed_start(findings, at, status_named(word));
}

static struct finding *explain_no_driver(struct findings *findings, const struct circumstances *at,
                                         const char *word) {
  (void)word;
  return cause_no_driver(findings, at);
}

// How each cause is explained: by a function of analyse/causes, or else by the texts of its row.
static const struct explanation {
  explainer *explain;
  enum kind kind;
  const char *message, *meaning, *inference, *remedy, *command, *request;
} explanations[] = {
#define EXPLAINED(id, family, explainer) {.explain = (explainer)},
#define CAUSE(id, family, kind, severity, ...) {NULL, KIND_##kind, __VA_ARGS__},
#include "tools/doctor/log_causes.def"
#undef EXPLAINED
#undef CAUSE
};

// A copy of a row's text, which may be NULL, with the group's words in place of its '$'.
static char *filled_in(const char *text, const struct log_group *group) {
  if (!text) return NULL;
  const char *dollar = strchr(text, '$');
  if (!dollar) return text_copy(text);
  char *words = group->words.count ? words_listed(&group->words, 3) : text_copy("(cut off)");
  char *whole = text_format("%.*s%s%s", (int)(dollar - text), text, words, dollar + 1);
  free(words);
  return whole;
}

// Makes a finding from the cause's row in log_causes.def.
static struct finding *explain_by_row(struct findings *findings, const struct circumstances *at,
                                      const struct log_group *group) {
  const struct explanation *row = &explanations[group->cause];
  char *message = filled_in(row->message, group);
  struct finding *finding =
      findings_add_cause(findings, row->kind, at->severity, text_format("log %s", message));
  struct advice *advice = &finding->advice;
  if (finding->message) {
    free(message);
    return finding;
  }
  finding->message = message;
  enum log_family family = log_family_of(group->cause);
  bool stopped_cufile = row->kind != KIND_API_ERROR && at->severity == SEVERITY_ERROR &&
                        (family == FAMILY_START || family == FAMILY_FILE);
  if (stopped_cufile) detail_cufile(advice, at);
  if (row->meaning) advice_detail(advice, "%s", row->meaning);
  if (family == FAMILY_ABORT) {
    LIST_EACH (name, group->words) advice_detail(advice, "it names the variable %s", *name);
  }
  if (stopped_cufile) detail_outcome(advice, at);
  advice->inference = text_copy(row->inference);
  advice_remedy(advice, text_copy(row->command), "%s", row->remedy);
  if (stopped_cufile) remedy_without_cufile(advice, at);
  advice->request = filled_in(row->request, group);
  return finding;
}

// Makes a finding of a message that no rule knows. An unknown error keeps the log from passing.
static struct finding *explain_unknown(struct doctor *doctor, const struct log_group *group) {
  bool is_serious = group->cause != LOG_UNKNOWN || group->level == LEVEL_ERROR;
  struct finding *finding =
      findings_add_cause(doctor->findings, KIND_SETUP, is_serious ? SEVERITY_WARNING : SEVERITY_NOTE,
                         text_format("unknown %s", group->key));
  doctor->is_undecided |= is_serious;
  if (finding->message) return finding;
  finding->message = text_format("a message that gputally does not know: %s", group->sample);
  advice_field(&finding->advice, "unknown", group->sample);
  return finding;
}

// Keeps the earlier of two times, or with `wants_last` the later. Their texts sort as the times do.
static void keep_extreme_time(char **kept, uint64_t time, bool wants_last) {
  char *text = log_time_text(time);
  if (!text) return;
  bool is_later = *kept && strcmp(text, *kept) > 0;
  if (*kept && is_later != wants_last) {
    free(text);
    return;
  }
  free(*kept);
  *kept = text;
}

// Adds to a finding where, when and how often the log shows it.
static void add_sighting(struct finding *finding, const struct log_group *group, const char *name) {
  struct sighting *seen = &finding->advice.sighting;
  if (!seen->sample && !finding->advice.file) {
    finding->advice.file = text_copy(name);
    seen->line = group->first_line;
    seen->sample = text_copy(group->sample);
  }
  finding->count += group->events;
  seen->lines += group->lines;
  seen->processes += group->processes;
  keep_extreme_time(&seen->first, group->first_time, false);
  keep_extreme_time(&seen->last, group->last_time, true);
}

static bool is_known_word(enum log_cause cause, const char *word) {
  if (cause == LOG_MISSING_SYMBOL) return cuda_symbol_release(word) != 0;
  return status_named(word) != 0;
}

// The group's word. If a log was cut off inside it, another group has the whole word, and that is returned so
// that both give one finding.
static const char *whole_word(const struct log_summary *summary, const struct log_group *group) {
  bool may_be_cut = group->lines == 1 || !is_known_word(group->cause, group->key);
  for (const struct log_group *other = summary->groups; other < summary->groups + summary->count; other++)
    if (may_be_cut && other != group && other->cause == group->cause &&
        text_starts_with(other->key, group->key))
      return other->key;
  return group->key;
}

// Whether this machine's driver shows that the cause is gone. The log in the current folder may be older than
// the driver, and usually is once its remedy has been applied.
static bool is_past(const struct doctor *doctor, const struct log_group *group, const char *word) {
  if (!doctor->has_examined_machine || !doctor->probe.gpus.count) return false;
  if (group->cause != LOG_MISSING_SYMBOL)
    return group->cause == LOG_FAILED_INIT || group->cause == LOG_NO_DRIVER;
  unsigned release = cuda_symbol_release(word);
  return release && release <= doctor->driver.release;
}

// Makes a note of a cause that is_past has found to be gone.
static struct finding *explain_past(struct doctor *doctor, const struct log_group *group) {
  bool is_symbol = group->cause == LOG_MISSING_SYMBOL;
  struct finding *finding =
      findings_add_cause(doctor->findings, is_symbol ? KIND_MISSING_SYMBOL : KIND_SETUP, SEVERITY_NOTE,
                         text_format("past %d %s", group->cause, group->key));
  if (finding->message) return finding;
  const char *symbol = NULL;
  struct phrase release = {""};
  if (is_symbol) {
    symbol = group->key;
    release = release_name(cuda_symbol_release(symbol));
    finding->message = text_format("cuFile once lacked %s, but the driver here has it", symbol);
  } else {
    finding->message = text_copy("cuFile once found no working driver, but the one here starts");
  }
  advice_field(&finding->advice, "symbol", symbol);
  advice_field(&finding->advice, "needs_cuda", symbol ? release.text : NULL);
  advice_remedy(
      &finding->advice, text_copy("gputally doctor LOG"),
      "if the log was written on another machine, such as a cluster's node, have it explained by itself");
  return finding;
}

// Returns the finding that a group belongs to, which may be new.
static struct finding *explain_group(struct doctor *doctor, const struct log_group *group, const char *word) {
  if (group->cause == LOG_UNKNOWN || (group->cause == LOG_FAILED_INIT && !status_named(word)))
    return explain_unknown(doctor, group);
  if (is_past(doctor, group, word)) return explain_past(doctor, group);
  struct library cufile = {.path = "libcufile"};
  struct circumstances at = {.severity = log_severity_of(group->cause),
                             .outcome = OUTCOME_NOT_LOGGED,
                             .asker = &cufile,
                             .environment = doctor_environment(doctor)};
  explainer *explain = explanations[group->cause].explain;
  if (explain) return explain(doctor->findings, &at, word);
  return explain_by_row(doctor->findings, &at, group);
}

static void add_findings(struct doctor *doctor, const struct log_summary *summary, const char *name) {
  for (const struct log_group *group = summary->groups; group < summary->groups + summary->count; group++) {
    struct finding *finding = explain_group(doctor, group, whole_word(summary, group));
    add_sighting(finding, group, name);
  }
  if (summary->ungrouped) {
    findings_add_unchecked(doctor->findings,
                           text_format("%s of %s", text_count(summary->ungrouped, "line").text, name),
                           text_copy("there are too many different messages to list"));
    doctor->is_undecided = true;
  }
  char *extent = text_format("%s in %s", text_count(summary->entries, "message").text,
                             text_count(summary->lines, "line").text);
  if (summary->chatter)
    text_append(&extent, "; %s at the levels INFO, DEBUG and TRACE left aside",
                text_count(summary->chatter, "message").text);
  findings_observe(doctor->findings, name, "log", extent);
}

bool doctor_examine_log(struct doctor *doctor, const char *path, struct error *error) {
  bool is_input = !strcmp(path, "-");
  const char *name = "standard input";
  int file = STDIN_FILENO;
  if (!is_input) {
    name = path;
    file = open(path, O_RDONLY | O_CLOEXEC);
  }
  if (file < 0) return error_set(error, "cannot read %s: %s", path, strerror(errno));
  struct log_summary *summary = NEW(struct log_summary);
  bool good = log_summarise(file, name, summary, error);
  if (!is_input) close(file);
  if (good && !summary->lines)
    good = error_set(error,
                     "%s is empty, so there is nothing to judge; cuFile leaves an empty log when it has "
                     "nothing to complain of",
                     name);
  else if (good && !summary->entries)
    good = error_set(error,
                     "%s is not a program, a library, a cufile.log or an offload runtime's abort message; a "
                     "script is examined by running it, as in: gputally python SCRIPT",
                     name);
  if (good) add_findings(doctor, summary, name);
  if (good) words_add(&doctor->examined, text_copy(name));
  log_summary_free(summary);
  free(summary);
  return good;
}

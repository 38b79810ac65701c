// Turns a log's groups into findings.
#include "analyse/causes/phrases.h"
#include "analyse/system/releases.h"
#include "base/text.h"
#include "runtimes/cuda/cuda_symbols.h"
#include "runtimes/cuda/statuses.h"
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

static char *filled_in(const char *text, const struct log_group *group) {
  const char *mark = text ? strchr(text, '$') : NULL;
  if (!mark) return text_copy(text);
  char *words = group->words.count ? words_listed(&group->words, 3) : text_copy("(cut off)");
  char *whole = text_format("%.*s%s%s", (int)(mark - text), text, words, mark + 1);
  free(words);
  return whole;
}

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
  bool is_abort = log_family_of(group->cause) == FAMILY_ABORT;
  bool stopped_cufile =
      row->kind != KIND_API_ERROR && at->severity == SEVERITY_ERROR &&
      (log_family_of(group->cause) == FAMILY_START || log_family_of(group->cause) == FAMILY_FILE);
  if (stopped_cufile) tell_of_cufile(advice, at);
  if (row->meaning) advice_detail(advice, "%s", row->meaning);
  LIST_EACH (name, group->words)
    if (is_abort) advice_detail(advice, "it names the variable %s", *name);
  if (stopped_cufile) tell_outcome(advice, at);
  advice->inference = text_copy(row->inference);
  advice_remedy(advice, text_copy(row->command), "%s", row->remedy);
  if (stopped_cufile) remedy_without_cufile(advice, at);
  advice->request = filled_in(row->request, group);
  return finding;
}

static struct finding *explain_unknown(struct doctor *doctor, const struct log_group *group) {
  bool is_grave = group->cause != LOG_UNKNOWN || group->level == LEVEL_ERROR;
  struct finding *finding =
      findings_add_cause(doctor->findings, KIND_SETUP, is_grave ? SEVERITY_WARNING : SEVERITY_NOTE,
                         text_format("unknown %s", group->key));
  doctor->is_undecided |= is_grave;
  if (finding->message) return finding;
  finding->message = text_format("a message that gputally does not know: %s", group->sample);
  advice_field(&finding->advice, "unknown", group->sample);
  return finding;
}

static void keep_time(char **kept, uint64_t time, bool is_last) {
  char *text = log_time_text(time);
  if (text && (!*kept || (strcmp(text, *kept) > 0) == is_last)) {
    free(*kept);
    *kept = text;
  } else {
    free(text);
  }
}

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
  keep_time(&seen->first, group->first_time, false);
  keep_time(&seen->last, group->last_time, true);
}

static bool is_known_word(enum log_cause cause, const char *word) {
  return cause == LOG_MISSING_SYMBOL ? cuda_symbol_release(word) : status_named(word);
}

// A log that is cut off may end inside a word, which is then the start of another group's.
static const char *whole_word(const struct log_summary *summary, const struct log_group *group) {
  bool may_be_cut = group->lines == 1 || !is_known_word(group->cause, group->key);
  for (const struct log_group *other = summary->groups; other < summary->groups + summary->count; other++)
    if (may_be_cut && other != group && other->cause == group->cause &&
        text_starts_with(other->key, group->key))
      return other->key;
  return group->key;
}

// The log in the current folder may be older than the driver, and usually is once its remedy has been
// applied.
static bool is_past(const struct doctor *doctor, const struct log_group *group, const char *word) {
  if (!doctor->has_examined_machine || !doctor->probe.gpus.count) return false;
  unsigned release = cuda_symbol_release(word);
  return group->cause == LOG_MISSING_SYMBOL
             ? release && release <= doctor->driver.release
             : group->cause == LOG_FAILED_INIT || group->cause == LOG_NO_DRIVER;
}

static struct finding *explain_past(struct doctor *doctor, const struct log_group *group) {
  bool is_symbol = group->cause == LOG_MISSING_SYMBOL;
  struct finding *finding =
      findings_add_cause(doctor->findings, is_symbol ? KIND_MISSING_SYMBOL : KIND_SETUP, SEVERITY_NOTE,
                         text_format("past %d %s", group->cause, group->key));
  if (finding->message) return finding;
  finding->message = is_symbol ? text_format("cuFile once lacked %s, but the driver here has it", group->key)
                               : text_copy("cuFile once found no working driver, but the one here starts");
  advice_field(&finding->advice, "symbol", is_symbol ? group->key : NULL);
  advice_field(&finding->advice, "needs_cuda",
               is_symbol ? release_name(cuda_symbol_release(group->key)).text : NULL);
  advice_remedy(
      &finding->advice, text_copy("gputally doctor LOG"),
      "if the log was written on another machine, such as a cluster's node, have it explained by itself");
  return finding;
}

static void add_findings(struct doctor *doctor, const struct log_summary *summary, const char *name) {
  for (const struct log_group *group = summary->groups; group < summary->groups + summary->count; group++) {
    const char *word = whole_word(summary, group);
    if (group->cause == LOG_UNKNOWN || (group->cause == LOG_FAILED_INIT && !status_named(word))) {
      add_sighting(explain_unknown(doctor, group), group, name);
      continue;
    }
    struct circumstances at = {.severity = log_severity_of(group->cause),
                               .outcome = OUTCOME_NOT_LOGGED,
                               .asker = &(struct library){.path = "libcufile"},
                               .environment = doctor_environment(doctor)};
    if (is_past(doctor, group, word)) {
      add_sighting(explain_past(doctor, group), group, name);
      continue;
    }
    explainer *explain = explanations[group->cause].explain;
    add_sighting(explain ? explain(doctor->findings, &at, word)
                         : explain_by_row(doctor->findings, &at, group),
                 group, name);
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
  const char *name = is_input ? "standard input" : path;
  int file = is_input ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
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

// growth: what a site holds keeps rising as work goes on.
#include "analyse/check/checks.h"
#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// Returns "2.5" for a small number, but "3" for one that is nearly whole, and "12" for a large one.
static char *rounded(double number) {
  bool needs_decimal = number < 9.95 && fabs(number - round(number)) >= 0.05;
  return text_format("%.*f", needs_decimal ? 1 : 0, number);
}

// Appends a number and its noun, in the plural unless `is_one`.
static void append_counted(char **text, const char *number, bool is_one, const char *noun) {
  struct phrase counted = text_count(is_one ? 1 : 2, noun); // only its noun is wanted
  text_append(text, "%s%s", number, strchr(counted.text, ' '));
}

char *check_rate(const struct finding *finding) {
  const struct rate *rate = &finding->rate;
  const char *unit = rate->clock == CLOCK_STEPS ? "step" : "launch";
  if (rate->count <= 0) return text_format("+%s a %s", text_bytes((uint64_t)ceil(rate->bytes)).text, unit);

  // A slow rate reads "+1 block (4 kB) every 20 steps", and any other "+3 blocks (12 kB) a step".
  bool is_slow = rate->count < 0.95;
  double count = rate->count;
  double bytes = rate->bytes;
  if (is_slow) {
    count = 1;
    bytes /= rate->count;
  }
  char *text = text_copy("+");
  char *number = rounded(count);
  append_counted(&text, number, !strcmp(number, "1"), check_counted_noun(finding->fact->key.type));
  free(number);
  if (bytes > 0) text_append(&text, " (%s)", text_bytes((uint64_t)round(bytes)).text);
  if (!is_slow) {
    text_append(&text, " a %s", unit);
    return text;
  }
  char *period = rounded(1 / rate->count);
  text_append(&text, " every ");
  append_counted(&text, period, false, unit);
  free(period);
  return text;
}

static char *hint_for(const struct finding *finding) {
  const struct site *site = finding->paths.items->site;
  if (site->keeper && site->in_python)
    return text_copy("something keeps what this line makes, such as a list of results; keep a number "
                     "or a host copy instead");
  if (site->keeper && !handle_has(finding->fact->key.type, TRAIT_POOLED | TRAIT_OFFLOAD))
    return text_format(
        "%s acquires it during this call; look for an object or a cache that is added to each time",
        site->keeper->name);
  const char *unit = finding->rate.clock == CLOCK_STEPS ? "step" : "round";
  const char *mark = site->in_python ? "gputally.keep" : "gputally_keep";
  return text_format("release it in each %s, or reuse it; if it is meant to grow, mark it with %s", unit,
                     mark);
}

static void explain(struct finding *finding) {
  char *rate = check_rate(finding);
  char *amount = check_amount(finding->fact->key.type, finding->count, finding->bytes);
  finding->message = text_format("what this line holds keeps growing: %s, to %s", rate, amount);
  finding->hint = hint_for(finding);
  free(amount);
  free(rate);
}

// Code is loaded as it is first used, so a program that keeps reaching new kernels has more and more of it.
static bool is_expected(const struct findings *findings, const struct fact *fact) {
  const struct site *site = sites_of(&findings->sites, fact->key.stack);
  return handle_has(fact->key.type, TRAIT_LIFELONG) || check_is_unfollowed(findings, fact) ||
         (!strcmp(fact->key.type->resource, "module") && (site->keeper || site->through_cudart));
}

static struct finding *leak_at(const struct findings *findings, const struct fact *fact) {
  struct finding *leak = findings_find(findings, KIND_LEAK, SEVERITY_ERROR, fact->key.type, fact->key.stack);
  if (leak) return leak;
  return findings_find(findings, KIND_LEAK, SEVERITY_WARNING, fact->key.type, fact->key.stack);
}

// Within a process, the rates of a line's stacks add up. Of several processes, such as MPI ranks, the finding
// shows the one that grows fastest.
static void add_rate(struct finding *finding, const struct process_history *process,
                     const struct fact *fact) {
  if (finding->rate_process != process) finding->rate_so_far = (struct rate){0};
  finding->rate_process = process;
  struct rate *sum = &finding->rate_so_far;
  sum->count += (double)fact->details.growth.count / (double)fact->details.growth.work;
  sum->bytes += (double)fact->details.growth.bytes / (double)fact->details.growth.work;
  sum->clock = fact->details.growth.clock == CLOCK_STEPS ? CLOCK_STEPS : CLOCK_LAUNCHES;
  if (sum->bytes > finding->rate.bytes || sum->count > finding->rate.count) finding->rate = *sum;
}

bool check_grows(const struct findings *findings, const struct process_history *process,
                 const struct fact *fact) {
  struct fact_key key = {.stack = fact->key.stack,
                         .call = fact->key.call,
                         .type = fact->key.type,
                         .kind = FACT_GROWTH,
                         .flags = fact->key.flags};
  return table_get(&process->facts.by_key, &key, sizeof key) && !is_expected(findings, fact);
}

void check_growth(struct findings *findings, const struct process_history *process) {
  LIST_EACH (fact, process->facts.all) {
    if ((*fact)->key.kind != FACT_GROWTH || !(*fact)->details.growth.work || is_expected(findings, *fact))
      continue;
    // Growth that ends as a leak is one fault, so the leak gets the rate.
    struct finding *finding = leak_at(findings, *fact);
    if (!finding) finding = findings_add(findings, KIND_GROWTH, SEVERITY_WARNING, *fact, explain);
    add_rate(finding, process, *fact);
  }
}

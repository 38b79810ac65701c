// growth: what a site holds keeps rising as work goes on.
#include "analyse/check/checks.h"
#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static char *rounded(double number) {
  return text_format(number < 9.95 && fabs(number - round(number)) >= 0.05 ? "%.1f" : "%.0f", number);
}

char *check_rate(const struct finding *finding) {
  const struct rate *rate = &finding->rate;
  const struct handle_type *type = finding->fact->key.type;
  const char *unit = rate->clock == CLOCK_STEPS ? "step" : "launch";
  const char *noun = !handle_has(type, TRAIT_MEMORY)     ? type->noun
                     : strstr(type->resource, "mapping") ? "mapping"
                                                         : "block";
  if (rate->count <= 0) return text_format("+%s a %s", text_bytes((uint64_t)ceil(rate->bytes)).text, unit);
  bool is_slow = rate->count < 0.95;
  char *count = rounded(is_slow ? 1 : rate->count), *period = rounded(1 / rate->count);
  char *text = text_format("+%s%s", count, text_count(strcmp(count, "1") ? 2 : 1, noun).text + 1);
  if (rate->bytes > 0)
    text_append(&text, " (%s)", text_bytes((uint64_t)round(rate->bytes / (is_slow ? rate->count : 1))).text);
  is_slow ? text_append(&text, " every %s%s", period, text_count(2, unit).text + 1)
          : text_append(&text, " a %s", unit);
  free(period);
  free(count);
  return text;
}

static void explain(struct finding *finding) {
  const struct handle_type *type = finding->fact->key.type;
  const struct site *site = finding->paths.items->site;
  char *rate = check_rate(finding), *amount = check_amount(type, finding->count, finding->bytes);
  finding->message = text_format("what this line holds keeps growing: %s, to %s", rate, amount);
  bool is_object = site->in_python && site->keeper;
  finding->hint =
      is_object ? text_copy("something keeps what this line makes, such as a list of results; keep a number "
                            "or a host copy instead")
      : site->keeper && !handle_has(type, TRAIT_POOLED | TRAIT_OFFLOAD)
          ? text_format(
                "%s acquires it during this call; look for an object or a cache that is added to each time",
                site->keeper->name)
          : text_format("release it in each %s, or reuse it; if it is meant to grow, mark it with %s",
                        finding->rate.clock == CLOCK_STEPS ? "step" : "round",
                        site->in_python ? "gputally.keep" : "gputally_keep");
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
  return leak ? leak : findings_find(findings, KIND_LEAK, SEVERITY_WARNING, fact->key.type, fact->key.stack);
}

// A line's stacks add up. Of several processes, such as MPI ranks, the fastest speaks for all.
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
  struct fact_key key = {fact->key.stack, fact->key.call, fact->key.type, FACT_GROWTH,
                         .flags = fact->key.flags};
  return table_get(&process->facts.by_key, &key, sizeof key) && !is_expected(findings, fact);
}

void check_growth(struct findings *findings, const struct process_history *process) {
  LIST_EACH (fact, process->facts.all) {
    if ((*fact)->key.kind != FACT_GROWTH || !(*fact)->details.growth.work || is_expected(findings, *fact))
      continue;
    struct finding *leak = leak_at(findings, *fact);
    add_rate(leak ? leak : findings_add(findings, KIND_GROWTH, SEVERITY_WARNING, *fact, explain), process,
             *fact);
  }
}

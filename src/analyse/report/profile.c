#include "analyse/report/profile.h"

#include "analyse/check/checks.h"
#include "analyse/report/wording.h"
#include "analyse/symbols/names.h"
#include "base/order.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

bool profile_is_wanted(const struct report *report) {
  LIST_EACH (process, report->findings->history->processes)
    if ((*process)->is_profiled) return true;
  return report->shows_profile;
}

static char *name_of(const struct report *report, const struct cost_key *key) {
  if (key->kind == COST_KERNEL) return names_readable(key->name);
  if (key->kind != COST_CONSTRUCT) return check_unversioned(text_copy(key->name));
  return wording_location(report, site_location(sites_of(&report->findings->sites, key->stack)));
}

static int longest_first(const void *left, const void *right) {
  const struct profile_row *a = left;
  const struct profile_row *b = right;
  if (a->cost.total != b->cost.total) return order_descending(a->cost.total, b->cost.total);
  return strcmp(a->name, b->name);
}

// The time of a call that only queues its work says nothing of how fast the bytes move.
static bool only_queues(const char *name) {
  return strcasestr(name, "async") || strstr(name, "Memset") || strstr(name, "Submit");
}

// Fills one of the tables with the costs of one kind. Costs that are shown under one name share a row.
static void fill_table(const struct report *report, struct profile *profile, enum profile_table table,
                       enum cost_kind kind) {
  struct table numbers = {0};
  double total = 0;
  LIST_EACH (cost, report->findings->history->costs.all) {
    if ((*cost)->key.kind != kind) continue;
    char *name = name_of(report, &(*cost)->key);
    size_t index = table_number(&numbers, name, strlen(name));
    if (index == profile->tables[table].count) LIST_ADD(profile->tables[table])->name = text_copy(name);
    cost_add(&profile->tables[table].items[index].cost, *cost);
    total += (double)(*cost)->total;
    free(name);
  }
  table_free(&numbers, NULL);
  LIST_EACH (row, profile->tables[table]) {
    if (!row->cost.total) continue;
    row->share = (double)row->cost.total / total;
    if (!only_queues(row->name)) row->bandwidth = (double)row->cost.bytes * 1e9 / (double)row->cost.total;
  }
  LIST_SORT(profile->tables[table], longest_first);
}

static const struct {
  const char *description, *hint;
} wastes[WASTE_KIND_COUNT] = {
    [WASTE_ALLOCATION] =
        {"memory is acquired and released in a loop",
         "acquire it once outside the loop, or take it from a pool, as cudaMallocAsync does"},
    [WASTE_MAPPING] = {"the same host memory is mapped again and again",
                       "map it once, in a data region round the loop, and update only what changes"},
    [WASTE_COPY] = {"the same data is copied to the device again and again",
                    "copy it once, and keep it on the device"},
};

static int most_bytes_first(const void *left, const void *right) {
  const struct profile_waste *a = left;
  const struct profile_waste *b = right;
  if (a->bytes != b->bytes) return order_descending(a->bytes, b->bytes);
  return order_ascending((uintptr_t)a->site, (uintptr_t)b->site);
}

static void explain_waste(struct profile_waste *waste) {
  bool is_allocation = waste->kind == WASTE_ALLOCATION;
  struct phrase count = text_count(waste->count, is_allocation ? "time" : "repeat");
  waste->message = text_format("%s: %s, %s in all", wastes[waste->kind].description, count.text,
                               text_bytes(waste->bytes).text);
  waste->hint = wastes[waste->kind].hint;
  if (is_allocation && waste->site->keeper)
    waste->hint = "a library does so during this call; reuse its handle, plan or workspace";
}

// Adds up the needless repeats of each kind by the user's line.
static void find_waste(const struct findings *findings, struct profile *profile) {
  struct table numbers = {0};
  LIST_EACH (each, findings->history->costs.waste) {
    const struct waste *waste = *each;
    const struct site *site = sites_of(&findings->sites, waste->key.stack);
    if (!site->user.count) continue; // the user can do nothing about it
    struct line_key line = site_line_key(site);
    uint64_t key[] = {(uintptr_t)line.where, line.line, waste->key.kind};
    size_t index = table_number(&numbers, key, sizeof key);
    if (index >= profile->waste.count)
      *LIST_ADD(profile->waste) =
          (struct profile_waste){.kind = (enum waste_kind)waste->key.kind, .site = site};
    profile->waste.items[index].count += waste->count;
    profile->waste.items[index].bytes += waste->bytes;
  }
  table_free(&numbers, NULL);
  LIST_EACH (waste, profile->waste) explain_waste(waste);
  LIST_SORT(profile->waste, most_bytes_first);
}

// Says what the times leave out, so that they are not taken for more than they are.
static void add_notes(const struct history *history, struct profile *profile) {
  bool was_profiled = false;
  bool has_cupti = true;
  uint64_t kernels = 0;
  uint64_t launches = 0;
  LIST_EACH (process, history->processes) was_profiled |= (*process)->is_profiled;
  LIST_EACH (gap, history->gaps) has_cupti &= gap->reason != GAP_NO_DEVICE_TIMES;
  LIST_EACH (cost, history->costs.all) {
    if ((*cost)->key.kind == COST_KERNEL) kernels += (*cost)->count;
    if ((*cost)->key.kind == COST_CALL && text_starts_with((*cost)->key.name, "cuLaunch") &&
        !strstr((*cost)->key.name, "HostFunc"))
      launches += (*cost)->count;
  }
  const char *note = NULL;
  if (!was_profiled)
    note = "nothing was timed: that takes a run with --profile";
  else if (!profile->has_device_times && has_cupti)
    note = "these are times on the host, as no work was timed on a device";
  else if (!profile->has_device_times)
    note = "these are times on the host, as CUPTI could not be used: a launch counts only until it is queued";
  words_add(&profile->notes, text_copy(note));
  if (profile->has_device_times && !has_cupti)
    words_add(&profile->notes, text_copy("the times on the device cover only a part of the run"));
  if (has_cupti && kernels < launches)
    words_add(&profile->notes,
              text_format("only %s of %s have times: the others were captured into a graph, or came just "
                          "before the process stopped",
                          text_count(kernels, "kernel").text, text_count(launches, "launch").text));
  if (was_profiled && history->checks_kernels)
    words_add(&profile->notes, text_copy("--kernels slows kernels down, and adds some of its own"));
}

struct profile profile_make(const struct report *report) {
  struct profile profile = {0};
  fill_table(report, &profile, TABLE_KERNELS, COST_KERNEL);
  fill_table(report, &profile, TABLE_COPIES, COST_COPY);
  fill_table(report, &profile, TABLE_CALLS, COST_CALL);
  profile.has_device_times = profile.tables[TABLE_KERNELS].count || profile.tables[TABLE_COPIES].count;
  if (!profile.has_device_times) fill_table(report, &profile, TABLE_KERNELS, COST_CONSTRUCT);
  find_waste(report->findings, &profile);
  add_notes(report->findings->history, &profile);
  return profile;
}

void profile_free(struct profile *profile) {
  for (enum profile_table table = 0; table < TABLE_COUNT; table++) {
    LIST_EACH (row, profile->tables[table]) free(row->name);
    free(profile->tables[table].items);
  }
  LIST_EACH (waste, profile->waste) free(waste->message);
  free(profile->waste.items);
  words_free(&profile->notes);
}

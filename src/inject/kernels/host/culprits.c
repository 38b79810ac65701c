#include "inject/kernels/host/culprits.h"

#include "base/clock.h"
#include "base/text.h"

#include <stdlib.h>

// The suspects are tried in this many groups at once. A group that fails is divided again.
enum { MOST_GROUPS = 8 };

struct search {
  struct recipe *recipe;
  const struct part *part;
  size_t index;
  double deadline;
};

// Assembles the unit once for each group, with only that group's kernels in it. Each trial needs
// assembly_free.
static void try_groups(const struct search *search, const struct kernel_names *groups, size_t count,
                       struct assembly *trials) {
  struct unit_code texts[MOST_GROUPS];
  for (size_t i = 0; i < count; i++) {
    struct error error; // none is expected, since the same part has been instrumented before
    texts[i] = drafts_instrument(search->recipe, search->part, search->index, &groups[i], &error);
    trials[i] = drafts_assembly(search->recipe, texts[i]);
  }
  assembler_run(trials, count);
  for (size_t i = 0; i < count; i++) free(texts[i].bytes);
}

static void leave_out(struct recipe *recipe, const char *kernel, const struct assembly *trial) {
  recorder->log("kernel checker: with checks in kernel %s alone, %s", kernel, trial->failure);
  *LIST_ADD(recipe->left_out) = (struct left_out_kernel){text_copy(kernel), text_copy(trial->failure)};
  if (!assembly_would_repeat(trial)) recipe->had_bad_luck = true;
}

// The sound kernels of the group lose their checks too.
static void leave_out_group(struct recipe *recipe, struct kernel_names group, const struct assembly *trial) {
  for (size_t i = 0; i < group.count; i++) {
    char *why = text_format("%s on a group of %zu kernels, and there was no time to try each", trial->failure,
                            group.count);
    *LIST_ADD(recipe->left_out) = (struct left_out_kernel){text_copy(group.items[i]), why};
  }
  if (!assembly_would_repeat(trial)) recipe->had_bad_luck = true;
}

static void search_among(const struct search *search, struct kernel_names suspects);

static void follow_up(const struct search *search, struct kernel_names group, const struct assembly *trial) {
  if (group.count == 1)
    leave_out(search->recipe, group.items[0], trial);
  else if (clock_seconds() > search->deadline)
    leave_out_group(search->recipe, group, trial);
  else
    search_among(search, group);
}

static void search_among(const struct search *search, struct kernel_names suspects) {
  recorder->log("kernel checker: looking for the kernels that the assembler fails on, among %zu",
                suspects.count);
  size_t count = suspects.count < MOST_GROUPS ? suspects.count : MOST_GROUPS;
  struct kernel_names groups[MOST_GROUPS] = {0};
  for (size_t i = 0; i < count; i++) {
    size_t first = suspects.count * i / count;
    size_t end = suspects.count * (i + 1) / count;
    groups[i] = (struct kernel_names){suspects.items + first, end - first};
  }
  struct assembly trials[MOST_GROUPS];
  try_groups(search, groups, count, trials);
  for (size_t i = 0; i < count; i++) {
    if (trials[i].failure) follow_up(search, groups[i], &trials[i]);
    assembly_free(&trials[i]);
  }
}

static bool fails_without_kernels(const struct search *search) {
  struct assembly trial;
  try_groups(search, &(struct kernel_names){0}, 1, &trial);
  bool fails = trial.failure != NULL;
  assembly_free(&trial);
  return fails;
}

void culprits_find(struct recipe *recipe, const struct part *part, size_t index,
                   const struct manifest *manifest, double deadline) {
  struct search search = {recipe, part, index, deadline};
  LIST(const char *) suspects = {0};
  LIST_EACH (kernel, manifest->kernels)
    if (kernel->name && kernel->is_checked) *LIST_ADD(suspects) = manifest_text(manifest, kernel->name);
  // An image's only kernel has been tried alone already, and nothing would be left to check without it.
  bool is_worth_it = suspects.count > 1 || (suspects.count && recipe->request->sources->linked);
  recorder->control()->culprit_searches++; // the command tells the user why the program stands still
  if (is_worth_it && !fails_without_kernels(&search))
    search_among(&search, (struct kernel_names){suspects.items, suspects.count});
  recorder->control()->culprit_searches--;
  free(suspects.items);
}

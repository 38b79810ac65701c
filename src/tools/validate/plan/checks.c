// Reads what a workflow is to be checked for: its checks, histograms and throughput.
#include "base/text.h"
#include "tools/validate/plan/sections.h"

#include <string.h>

enum { DEFAULT_REPEATS = 5 };
static const double ROUNDING = 1e-9; // the default tolerance of bins, which allows for sums in another order
static const double DEFAULT_SIGNIFICANCE = 0.01;
static const double DEFAULT_MARGIN = 0.05; // of throughput

// The summary lines of compute-sanitizer's tools, and of Valgrind's.
static const char usual_count[] =
    "ERROR SUMMARY: ([0-9,]+) error|RACECHECK SUMMARY: [0-9]+ hazards? displayed \\(([0-9]+) error";

static const char *const check_names[] = {
    [CHECK_LEAKS] = "leaks",     [CHECK_KERNELS] = "kernels",       [CHECK_PROFILE] = "profile",
    [CHECK_COMMAND] = "command", [CHECK_HISTOGRAMS] = "histograms", [CHECK_THROUGHPUT] = "throughput",
};

const struct check *workflow_find_check(const struct workflow *workflow, enum check_kind kind) {
  LIST_EACH (check, workflow->checks)
    if (check->kind == kind) return check;
  return NULL;
}

// A check's name is also that of its folder, so it must be unique within the workflow.
static void add_check(struct reader *reader, const struct node *node, struct workflow *workflow,
                      struct check check) {
  if (!check.name) check.name = check_names[check.kind];
  LIST_EACH (earlier, workflow->checks)
    if (!strcmp(earlier->name, check.name))
      setting_fail(reader, node,
                   "the check '%s' comes twice; remove one, or give a command a 'name' of its own",
                   check.name);
  *LIST_ADD(workflow->checks) = check;
}

static bool read_only_warns(struct reader *reader, const struct node *map) {
  static const char *const choices[] = {[false] = "fail", [true] = "warn"};
  return SETTING_CHOICE(reader, node_get(map, "on_change"), choices);
}

// Reads a check that runs another tool, such as compute-sanitizer, and counts its errors.
static struct check read_checker(struct reader *reader, const struct node *node, unsigned allowed) {
  const struct node *map = setting_map(reader, node, "command name pattern tolerance on_change");
  struct check check = {
      .kind = CHECK_COMMAND, .name = setting_text(reader, node_get(map, "name")), .pattern = usual_count};
  if (!node_get(map, "command"))
    setting_fail(reader, node, "write another checker as {command: [compute-sanitizer, --tool, racecheck]}");
  command_read_prefix(reader, node_get(map, "command"), allowed, &check.checker);
  if (node_get(map, "pattern")) check.pattern = setting_pattern(reader, node_get(map, "pattern"));
  check.tolerance = setting_share(reader, node_get(map, "tolerance"), 0);
  check.only_warns = read_only_warns(reader, map);
  return check;
}

// Reads how histograms are to be compared. What the map leaves out is taken from `usual`.
static struct criteria read_criteria(struct reader *reader, const struct node *map, struct criteria usual) {
  const struct node *tolerance = node_get(map, "tolerance");
  const struct node *parts = setting_if_map(reader, tolerance, "relative absolute");
  const struct node *level = node_get(map, "significance");
  struct criteria criteria = {.test = usual.test};
  criteria.significance = setting_share(reader, level, usual.significance);
  if (level && (criteria.significance <= 0 || criteria.significance >= 0.5))
    setting_fail(reader, level, "significance is the chance of a false alarm, such as 1%%");
  if (node_get(map, "test")) criteria.test = SETTING_CHOICE(reader, node_get(map, "test"), test_names);
  criteria.relative = setting_share(reader, setting_main(tolerance, parts, "relative"), usual.relative);
  criteria.absolute = setting_number(reader, node_get(parts, "absolute"), usual.absolute);
  return criteria;
}

// Reads 'compare_with'. Whether those workflows exist is checked once all have been read.
static void read_peers(struct reader *reader, const struct node *node, struct workflow *workflow) {
  struct nodes list = setting_list(reader, node);
  LIST_EACH (item, list) {
    const struct node *map = setting_if_map(reader, item, "workflow tolerance test significance");
    if (map && !node_get(map, "workflow"))
      setting_fail(reader, item, "name the other workflow, as in {workflow: cpu, tolerance: 1%%}");
    const char *name = setting_text(reader, setting_main(item, map, "workflow"));
    *LIST_ADD(workflow->histograms.peers) =
        (struct peer){name, read_criteria(reader, map, workflow->histograms.criteria)};
  }
}

// Reads 'histograms': a list of files, or a map that has 'files' and says how to compare them.
static void read_histograms(struct reader *reader, const struct node *node, struct workflow *workflow) {
  const struct node *map =
      setting_if_map(reader, node, "files tolerance test significance ignore decimal on_change");
  struct nodes files = setting_list(reader, setting_main(node, map, "files"));
  if (!files.count)
    setting_fail(reader, node,
                 "histograms needs files or folders in {out}, as in histograms: {files: [hits.csv]}");
  LIST_EACH (item, files) {
    const char *name = setting_text(reader, item);
    if (!name) return;
    if (text_starts_with(name, "{out}/")) name += strlen("{out}/");
    if (!*name || *name == '/' || text_starts_with(name, "../") || text_starts_with(name, "{build}") ||
        text_starts_with(name, "{here}"))
      setting_fail(reader, item,
                   "each run has its own folder for histograms: write them to \"{out}/hits.csv\", and name "
                   "them here as hits.csv");
    words_add(&workflow->histograms.files, text_copy(name));
  }
  struct criteria *criteria = &workflow->histograms.criteria;
  *criteria = read_criteria(reader, map,
                            (struct criteria){.relative = ROUNDING, .significance = DEFAULT_SIGNIFICANCE});
  setting_words(reader, node_get(map, "ignore"), &criteria->ignored);
  if (node_get(map, "decimal")) {
    static const char *const marks[] = {".", ","};
    unsigned chosen = SETTING_CHOICE(reader, node_get(map, "decimal"), marks);
    workflow->histograms.decimal_mark = *marks[chosen];
  }
  add_check(reader, node, workflow,
            (struct check){.kind = CHECK_HISTOGRAMS, .only_warns = read_only_warns(reader, map)});
}

static void read_throughput(struct reader *reader, const struct node *node, struct workflow *workflow) {
  const struct node *map = setting_map(reader, node, "events repeats warmup pattern tolerance on_change");
  workflow->throughput.events = setting_number(reader, node_get(map, "events"), 0);
  workflow->throughput.repeats = setting_count(reader, node_get(map, "repeats"), 2, DEFAULT_REPEATS);
  workflow->throughput.warm_ups = setting_count(reader, node_get(map, "warmup"), 0, 1);
  struct check check = {.kind = CHECK_THROUGHPUT,
                        .pattern = setting_pattern(reader, node_get(map, "pattern"))};
  check.tolerance = setting_share(reader, node_get(map, "tolerance"), DEFAULT_MARGIN);
  check.only_warns = read_only_warns(reader, map);
  add_check(reader, node, workflow, check);
}

// Reads a check that is given by its name alone, as an item of 'checks'.
static struct check read_named_check(struct reader *reader, const struct node *item) {
  struct node named = *item;
  named.key = "check"; // for the error message
  enum check_kind kind = SETTING_CHOICE(reader, &named, check_names);
  if (kind == CHECK_COMMAND)
    setting_fail(reader, item, "write another checker as {command: [compute-sanitizer, --tool, racecheck]}");
  if (kind == CHECK_HISTOGRAMS || kind == CHECK_THROUGHPUT)
    setting_fail(reader, item, "'%s' is a setting of its own, beside 'checks'", item->text);
  return (struct check){.kind = kind};
}

void plan_read_checks(struct reader *reader, const struct node *map, unsigned allowed,
                      struct workflow *workflow) {
  struct nodes checks = setting_list(reader, node_get(map, "checks"));
  LIST_EACH (item, checks) {
    if (item->kind == NODE_MAP)
      add_check(reader, item, workflow, read_checker(reader, item, allowed));
    else
      add_check(reader, item, workflow, read_named_check(reader, item));
  }
  // An empty key would otherwise count as absent, and its check would be left out without a word.
  LIST_EACH (item, map->items)
    if (item->kind == NODE_EMPTY && strstr(" checks histograms throughput compare_with ", item->key))
      setting_fail(reader, item, "%s is empty; indent its settings under it, or leave the line out",
                   item->key);
  if (node_get(map, "histograms")) read_histograms(reader, node_get(map, "histograms"), workflow);
  read_peers(reader, node_get(map, "compare_with"), workflow);
  if (node_get(map, "throughput")) read_throughput(reader, node_get(map, "throughput"), workflow);
  if (!workflow->checks.count) add_check(reader, map, workflow, (struct check){.kind = CHECK_LEAKS});
}

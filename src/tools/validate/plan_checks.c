// Reads what a workflow is to be checked for: its checks, histograms and throughput.
#include "base/text.h"
#include "tools/validate/plan_parts.h"

#include <string.h>

enum { DEFAULT_REPEATS = 5 };
static const double ROUNDING = 1e-9, DEFAULT_SIGNIFICANCE = 0.01, DEFAULT_MARGIN = 0.05;

// The summary lines of compute-sanitizer's tools, and of Valgrind's.
static const char usual_count[] =
    "ERROR SUMMARY: ([0-9,]+) error|RACECHECK SUMMARY: [0-9]+ hazards? displayed \\(([0-9]+) error";

const char *check_kind_name(enum check_kind kind) {
  static const char *const names[] = {"leaks", "kernels", "profile", "command", "histograms", "throughput"};
  return names[kind];
}

const struct check *workflow_find_check(const struct workflow *workflow, enum check_kind kind) {
  LIST_EACH (check, workflow->checks)
    if (check->kind == kind) return check;
  return NULL;
}

static void add_check(struct reader *reader, const struct node *node, struct workflow *workflow,
                      struct check check) {
  if (!check.name) check.name = check_kind_name(check.kind);
  LIST_EACH (earlier, workflow->checks)
    if (!strcmp(earlier->name, check.name))
      setting_fail(reader, node,
                   "the check '%s' comes twice; remove one, or give a command a 'name' of its own",
                   check.name);
  *LIST_ADD(workflow->checks) = check;
}

static bool read_only_warns(struct reader *reader, const struct node *map) {
  return setting_choice(reader, node_get(map, "on_change"), "fail warn");
}

static struct check read_checker(struct reader *reader, const struct node *node, unsigned allowed) {
  const struct node *map = setting_map(reader, node, "command name pattern tolerance on_change");
  struct check check = {CHECK_COMMAND, setting_text(reader, node_get(map, "name")), .pattern = usual_count};
  if (!node_get(map, "command"))
    setting_fail(reader, node, "write another checker as {command: [compute-sanitizer, --tool, racecheck]}");
  command_read_prefix(reader, node_get(map, "command"), allowed, &check.checker);
  if (node_get(map, "pattern")) check.pattern = setting_pattern(reader, node_get(map, "pattern"));
  check.tolerance = setting_share(reader, node_get(map, "tolerance"), 0);
  check.only_warns = read_only_warns(reader, map);
  return check;
}

static struct criteria read_criteria(struct reader *reader, const struct node *map, struct criteria usual) {
  const struct node *tolerance = node_get(map, "tolerance"), *test = node_get(map, "test");
  const struct node *parts =
      tolerance && tolerance->kind == NODE_MAP ? setting_map(reader, tolerance, "relative absolute") : NULL;
  const struct node *level = node_get(map, "significance");
  double significance = setting_share(reader, level, usual.significance);
  if (level && (significance <= 0 || significance >= 0.5))
    setting_fail(reader, level, "significance is the chance of a false alarm, such as 1%%");
  return (struct criteria){
      .test = test ? setting_choice(reader, test, "bins chi2 ks") : usual.test,
      .relative = setting_share(reader, parts ? node_get(parts, "relative") : tolerance, usual.relative),
      .absolute = setting_number(reader, node_get(parts, "absolute"), usual.absolute),
      .significance = significance};
}

static void read_peers(struct reader *reader, const struct node *node, struct workflow *workflow) {
  struct nodes list = setting_list(reader, node);
  LIST_EACH (item, list) {
    const struct node *map =
        item->kind == NODE_MAP ? setting_map(reader, item, "workflow tolerance test significance") : NULL;
    if (map && !node_get(map, "workflow"))
      setting_fail(reader, item, "name the other workflow, as in {workflow: cpu, tolerance: 1%%}");
    const char *name = setting_text(reader, map ? node_get(map, "workflow") : item);
    *LIST_ADD(workflow->histograms.peers) =
        (struct peer){name, read_criteria(reader, map, workflow->histograms.criteria)};
  }
}

static void read_histograms(struct reader *reader, const struct node *node, struct workflow *workflow) {
  const struct node *map =
      node->kind == NODE_MAP
          ? setting_map(reader, node, "files tolerance test significance ignore decimal on_change")
          : NULL;
  struct nodes files = setting_list(reader, map ? node_get(map, "files") : node);
  if (!files.count)
    setting_fail(reader, node,
                 "histograms needs files or folders in {out}, as in histograms: {files: [hits.csv]}");
  LIST_EACH (item, files) {
    const char *name = setting_text(reader, item);
    if (!name) return;
    name += text_starts_with(name, "{out}/") ? strlen("{out}/") : 0;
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
  if (node_get(map, "decimal"))
    workflow->histograms.mark = ".,"[setting_choice(reader, node_get(map, "decimal"), ". ,")];
  add_check(reader, node, workflow,
            (struct check){CHECK_HISTOGRAMS, .only_warns = read_only_warns(reader, map)});
}

static void read_throughput(struct reader *reader, const struct node *node, struct workflow *workflow) {
  const struct node *map = setting_map(reader, node, "events repeats warmup pattern tolerance on_change");
  workflow->throughput.events = setting_number(reader, node_get(map, "events"), 0);
  workflow->throughput.repeats = setting_count(reader, node_get(map, "repeats"), 2, DEFAULT_REPEATS);
  workflow->throughput.warm_ups = setting_count(reader, node_get(map, "warmup"), 0, 1);
  struct check check = {CHECK_THROUGHPUT, .pattern = setting_pattern(reader, node_get(map, "pattern"))};
  check.tolerance = setting_share(reader, node_get(map, "tolerance"), DEFAULT_MARGIN);
  check.only_warns = read_only_warns(reader, map);
  add_check(reader, node, workflow, check);
}

void plan_read_checks(struct reader *reader, const struct node *map, unsigned allowed,
                      struct workflow *workflow) {
  struct nodes checks = setting_list(reader, node_get(map, "checks"));
  LIST_EACH (item, checks) {
    if (item->kind == NODE_MAP) {
      add_check(reader, item, workflow, read_checker(reader, item, allowed));
      continue;
    }
    struct node named = *item;
    named.key = "check";
    enum check_kind kind =
        setting_choice(reader, &named, "leaks kernels profile command histograms throughput");
    if (kind == CHECK_COMMAND)
      setting_fail(reader, item,
                   "write another checker as {command: [compute-sanitizer, --tool, racecheck]}");
    if (kind > CHECK_COMMAND)
      setting_fail(reader, item, "'%s' is a setting of its own, beside 'checks'", item->text);
    add_check(reader, item, workflow, (struct check){.kind = kind});
  }
  LIST_EACH (item, map->items)
    if (item->kind == NODE_EMPTY && strstr(" checks histograms throughput compare_with ", item->key))
      setting_fail(reader, item, "%s is empty; indent its settings under it, or leave the line out",
                   item->key);
  if (node_get(map, "histograms")) read_histograms(reader, node_get(map, "histograms"), workflow);
  read_peers(reader, node_get(map, "compare_with"), workflow);
  if (node_get(map, "throughput")) read_throughput(reader, node_get(map, "throughput"), workflow);
  if (!workflow->checks.count) add_check(reader, map, workflow, (struct check){.kind = CHECK_LEAKS});
}

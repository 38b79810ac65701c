// Reads the workflows of a validation file.
#include "analyse/findings/suppressions.h"
#include "base/text.h"
#include "tools/validate/plan/sections.h"

#include <stdlib.h>
#include <string.h>

static const struct workflow *find_workflow(const struct plan *plan, const char *name) {
  LIST_EACH (workflow, plan->workflows)
    if (!strcmp(workflow->name, name)) return workflow;
  return NULL;
}

bool workflow_includes(const struct workflow *workflow, const struct build *build,
                       const struct dataset *dataset) {
  return (!workflow->builds.count || words_has(&workflow->builds, build->name)) &&
         (!workflow->datasets.count || words_has(&workflow->datasets, dataset->name));
}

char *workflow_folder(const struct workflow *workflow, const struct values *values) {
  char *named = command_fill(workflow->folder, values);
  char *folder = text_path_in(values->of[PLACEHOLDER_HERE], named);
  free(named);
  return folder;
}

// Reads a name or a list of names, each of which must be a key of `section`. `what` says in an error what
// they are names of.
static void read_names(struct reader *reader, const struct node *node, const char *what,
                       const struct node *section, struct words *names) {
  struct words known = {0};
  for (size_t i = 0; section && i < section->items.count; i++)
    words_add(&known, text_copy(section->items.items[i].key));
  char *spaced = words_joined(&known, " ");
  struct nodes list = setting_list(reader, node);
  if (node && !list.count)
    setting_fail(reader, node, "%s is empty; name at least one, or leave the line out", node->key);
  LIST_EACH (item, list) {
    const char *name = setting_text(reader, item);
    if (name && !words_has(&known, name)) setting_unknown(reader, item, what, name, spaced);
    words_add(names, text_copy(name));
  }
  free(spaced);
  words_free(&known);
}

// Reads the paths of suppression files. Each is parsed now, so that a mistake in one is found before anything
// runs.
static void read_suppressions(struct reader *reader, const struct node *node, struct words *paths) {
  struct nodes list = setting_list(reader, node);
  LIST_EACH (item, list) {
    const char *path = setting_path(reader, item);
    struct suppressions rules = {0};
    struct error cause;
    if (path && !suppressions_read(&rules, path, &cause)) setting_fail(reader, item, "%s", cause.message);
    suppressions_free(&rules);
    words_add(paths, text_copy(path));
  }
}

// The options of `gputally run` that a workflow may give. The validation itself chooses checks and reports.
static const char *const run_options[] = {"--pretend-device", "--repair", "--api-errors",  "--kernel-filter",
                                          "--kernel-exclude", "--step",   "--scope",       "--pool",
                                          "--max-size",       "--driver", "--hide-symbol", "--wrapper",
                                          "--instrument"};

static bool takes_a_value(const char *option) {
  return strcmp(option, "--pretend-device") != 0 && strcmp(option, "--repair") != 0;
}

// Reads 'options', whose values may follow an '=' or be the next item. --wrapper is kept apart, because it is
// given when the report is made.
static void read_options(struct reader *reader, const struct node *node, struct workflow *workflow) {
  struct nodes list = setting_list(reader, node);
  for (size_t i = 0; !reader->failed && i < list.count; i++) {
    const struct node *item = &list.items[i];
    const char *word = setting_text(reader, item);
    if (!word) return;
    char *name = text_format("%.*s", (int)strcspn(word, "="), word);
    struct node named = {.kind = NODE_TEXT, .line = item->line, .key = "option", .text = name};
    const char *option = run_options[SETTING_CHOICE(reader, &named, run_options)];
    free(name);

    const char *value = strchr(word, '=');
    if (value) {
      value++;
    } else if (takes_a_value(option) && i + 1 < list.count) {
      i++;
      value = setting_text(reader, &list.items[i]);
    }
    if (takes_a_value(option) && !value) setting_fail(reader, item, "%s needs a value", option);

    if (!strcmp(option, "--wrapper"))
      words_add(&workflow->wrappers, text_copy(value));
    else if (value)
      *LIST_ADD(workflow->options) = text_format("%s=%s", option, value);
    else
      *LIST_ADD(workflow->options) = text_copy(option);
  }
}

// Reads 'gpu', which is a number, or true for one.
static unsigned read_gpus(struct reader *reader, const struct node *node) {
  if (node && node->text && strchr("0123456789", *node->text)) return setting_count(reader, node, 0, 0);
  return setting_flag(reader, node, false);
}

// A workflow's setting, or else the one that the top of the file gives for all workflows.
static const struct node *own_or_common(const struct node *map, const struct plan *plan, const char *key) {
  const struct node *own = node_get(map, key);
  if (own) return own;
  return node_get(&plan->root, key);
}

static void read_workflow(struct reader *reader, const struct node *node, const struct plan *plan,
                          struct workflow *workflow) {
  *workflow = (struct workflow){.name = node->key, .node = node};
  const struct node *map = setting_map(reader, node,
                                       "run steps checks histograms throughput compare_with timeout env "
                                       "folder suppressions options gpu optional builds datasets launcher");
  if (!map) return;
  unsigned allowed = ~0u;
  if (!plan->datasets.items->name) allowed &= ~(1u << PLACEHOLDER_DATASET);
  if (!node_get(map, "run") == !node_get(map, "steps"))
    setting_fail(reader, node,
                 "the workflow '%s' needs either 'run' or 'steps', as in run: [\"{build}/app\"]", node->key);
  plan_read_steps(reader, node_get(map, "run"), false, allowed, &workflow->steps);
  plan_read_steps(reader, node_get(map, "steps"), true, allowed, &workflow->steps);
  bool checks_a_step = false;
  LIST_EACH (step, workflow->steps) checks_a_step |= step->is_checked;
  if (!checks_a_step) setting_fail(reader, node, "the workflow '%s' has no step to check", node->key);
  plan_read_checks(reader, map, allowed, workflow);
  read_names(reader, node_get(map, "builds"), "build", node_get(&plan->root, "builds"), &workflow->builds);
  read_names(reader, node_get(map, "datasets"), "data set", node_get(&plan->root, "datasets"),
             &workflow->datasets);

  plan_read_variables(reader, node_get(&plan->root, "env"), allowed, &workflow->environment);
  plan_read_variables(reader, node_get(map, "env"), allowed, &workflow->environment);
  workflow->folder = "{here}";
  if (node_get(map, "folder")) workflow->folder = command_read_text(reader, node_get(map, "folder"), allowed);
  // An empty list turns the common launcher off for this workflow.
  const struct node *launcher = own_or_common(map, plan, "launcher");
  if (launcher && (launcher->kind != NODE_LIST || launcher->items.count))
    command_read_prefix(reader, launcher, allowed, &workflow->launcher);
  read_options(reader, node_get(map, "options"), workflow);
  read_suppressions(reader, node_get(map, "suppressions"), &workflow->suppressions);
  workflow->timeout = setting_seconds(reader, own_or_common(map, plan, "timeout"), DEFAULT_TIMEOUT_SECONDS);
  workflow->gpus = read_gpus(reader, node_get(map, "gpu"));
  workflow->is_optional = setting_flag(reader, node_get(map, "optional"), false);
}

// Checks that each workflow named in 'compare_with' exists, and can be compared with this one.
static void check_peers(struct reader *reader, const struct plan *plan, const struct workflow *workflow) {
  const struct node *node = node_get(workflow->node, "compare_with");
  LIST_EACH (named, workflow->histograms.peers) {
    struct words names = {0};
    struct node name = {.kind = NODE_TEXT, .line = node->line, .key = node->key, .text = (char *)named->name};
    read_names(reader, &name, "workflow", node_get(&plan->root, "workflows"), &names);
    words_free(&names);
    const struct workflow *peer = find_workflow(plan, named->name);
    if (!peer || peer == workflow) {
      setting_fail(reader, node, "compare_with names another workflow, such as one that runs on the CPU");
      return;
    }
    const struct build *last = &plan->builds.items[plan->builds.count - 1];
    bool is_shared = false;
    LIST_EACH (dataset, plan->datasets)
      is_shared |= workflow_includes(workflow, last, dataset) && workflow_includes(peer, last, dataset);
    if (!is_shared)
      setting_fail(reader, node,
                   "'%s' and '%s' are compared in the last build, and have no data set in common there",
                   workflow->name, peer->name);
    if (!workflow->histograms.files.count || !peer->histograms.files.count)
      setting_fail(reader, node, "both '%s' and '%s' need 'histograms' to be compared", workflow->name,
                   peer->name);
  }
}

void plan_read_workflows(struct reader *reader, const struct node *node, struct plan *plan) {
  LIST_EACH (item, node->items) read_workflow(reader, item, plan, LIST_ADD(plan->workflows));
  LIST_EACH (workflow, plan->workflows)
    if (!reader->failed) check_peers(reader, plan, workflow);
}

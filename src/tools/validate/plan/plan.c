#include "base/text.h"
#include "tools/validate/plan/sections.h"
#include "tools/validate/run/git.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

// The placeholders that have a value in a build's commands.
enum { IN_A_BUILD = 1 << PLACEHOLDER_BUILD | 1 << PLACEHOLDER_HERE };

// Reads one item of a list of steps: a command, or a map with 'run' and 'checked'.
static void read_listed_step(struct reader *reader, const struct node *item, unsigned allowed,
                             struct step *step) {
  step->is_checked = true;
  if (item->kind != NODE_MAP) {
    command_read(reader, item, allowed, &step->command);
    return;
  }
  const struct node *map = setting_map(reader, item, "run checked");
  if (!map) return;
  if (!node_get(map, "run")) setting_fail(reader, map, "this step needs 'run', its command");
  step->is_checked = setting_flag(reader, node_get(map, "checked"), true);
  command_read(reader, node_get(map, "run"), allowed, &step->command);
}

void plan_read_steps(struct reader *reader, const struct node *node, bool is_list, unsigned allowed,
                     steps *list) {
  if (!node) return;
  // A list of lists can only be several commands.
  bool has_lists = node->kind == NODE_LIST && node->items.count && node->items.items->kind == NODE_LIST;
  if (is_list || has_lists) {
    struct nodes items = setting_list(reader, node);
    LIST_EACH (item, items) read_listed_step(reader, item, allowed, LIST_ADD(*list));
    return;
  }
  struct step *step = LIST_ADD(*list);
  step->is_checked = true;
  command_read(reader, node, allowed, &step->command);
}

void plan_read_variables(struct reader *reader, const struct node *node, unsigned allowed, variables *list) {
  if (!setting_map(reader, node, NULL)) return;
  LIST_EACH (item, node->items) {
    if (!*item->key || strchr(item->key, '=')) setting_fail(reader, item, "write a variable as NAME: value");
    struct assignment variable = {.name = item->key, .value = ""};
    if (item->kind != NODE_EMPTY) variable.value = command_read_text(reader, item, allowed);
    *LIST_ADD(*list) = variable;
  }
}

// Resolves a revision to its commit now, so that a branch that moves meanwhile does not change the
// validation.
static void add_revision(struct reader *reader, const struct node *node, struct build *build) {
  const char *name = setting_text(reader, node);
  if (!name) return;
  char *commit = git_resolve(build->repository, name);
  if (!commit) {
    char *branches = git_branches(build->repository);
    setting_fail(reader, node,
                 "the repository has no revision '%s'; fetch it, or take one of its branches: %s", name,
                 branches);
    free(branches);
    return;
  }
  *LIST_ADD(build->revisions) = (struct revision){name, table_text(reader->texts, commit)};
  free(commit);
}

// Reads a build's 'git', 'merge' and 'repository'.
static void read_revisions(struct reader *reader, const struct node *map, struct build *build) {
  const struct node *git = node_get(map, "git");
  const struct node *merge = node_get(map, "merge");
  const struct node *named = node_get(map, "repository");
  if (!git && (merge || named))
    setting_fail(reader, merge ? merge : named, "this needs 'git' beside it, the revision to begin from");
  if (git && build->path)
    setting_fail(reader, git,
                 "a build has 'path' or 'git', not both; 'repository' says where the revision is");
  const char *folder = reader->folder;
  if (named) folder = setting_path(reader, named);
  if (!git || reader->failed) return;
  struct error cause;
  char *repository = git_find(folder, &cause);
  if (!repository) {
    setting_fail(reader, git, "git finds no repository at %s (%s); name one with 'repository'", folder,
                 cause.message);
    return;
  }
  build->repository = table_text(reader->texts, repository);
  free(repository);
  add_revision(reader, git, build);
  struct nodes merged = setting_list(reader, merge);
  LIST_EACH (item, merged) add_revision(reader, item, build);
}

// Reads a build: the path of a folder, or a map that says where it is or how to make it.
static void read_build(struct reader *reader, const struct node *node, struct build *build) {
  const struct node *map = NULL;
  if (node->kind != NODE_TEXT)
    map = setting_map(reader, node, "path git merge repository build steps env timeout");
  *build = (struct build){.name = node->key, .node = node};
  build->path = setting_path(reader, setting_main(node, map, "path"));
  struct stat status;
  if (build->path && (stat(build->path, &status) || !S_ISDIR(status.st_mode)))
    setting_fail(reader, node, "%s is not a folder; name the one that holds the program", build->path);
  read_revisions(reader, map, build);
  if (node_get(map, "build") && node_get(map, "steps"))
    setting_fail(reader, node, "a build has 'build' or 'steps', not both");
  plan_read_steps(reader, node_get(map, "build"), false, IN_A_BUILD, &build->steps);
  plan_read_steps(reader, node_get(map, "steps"), true, IN_A_BUILD, &build->steps);
  plan_read_variables(reader, node_get(map, "env"), IN_A_BUILD, &build->environment);
  build->timeout = setting_seconds(reader, node_get(map, "timeout"), DEFAULT_TIMEOUT_SECONDS);
  if (!build->path && !build->repository && !build->steps.count)
    setting_fail(reader, node, "the build '%s' needs 'path', 'git' or 'build'", build->name);
}

// Reads a data set: a path, or a map that has a path or a plain value. A URL is taken as a plain value.
static void read_dataset(struct reader *reader, const struct node *node, struct dataset *dataset) {
  const struct node *map = setting_if_map(reader, node, "path value events");
  const struct node *path = setting_main(node, map, "path");
  const struct node *value = node_get(map, "value");
  if (!path == !value)
    setting_fail(reader, node, "the data set '%s' needs either 'path' or 'value'", node->key);
  if (path && path->text && strstr(path->text, "://")) value = path;
  *dataset = (struct dataset){.name = node->key, .node = node};
  if (value)
    dataset->value = setting_text(reader, value);
  else
    dataset->value = setting_path(reader, path);
  dataset->events = setting_number(reader, node_get(map, "events"), 0);
}

// Returns a top-level map, or NULL. One that has an `example` is required.
static const struct node *read_section(struct reader *reader, const struct node *root, const char *name,
                                       const char *example) {
  const struct node *map = setting_map(reader, node_get(root, name), NULL);
  if (example && (!map || !map->items.count))
    return setting_fail(
        reader, map ? map : root,
        "the file needs '%s', as in %s: {%s}; gputally validate --init writes one to start from", name, name,
        example);
  return map;
}

bool plan_read(const char *path, struct plan *plan, struct error *error) {
  *plan = (struct plan){0};
  plan->path = table_text(&plan->texts, path);
  if (!yaml_file_read(path, &plan->root, error)) return false;
  char *given = text_folder(path);
  char *folder = realpath(given, NULL);
  plan->folder = table_text(&plan->texts, folder ? folder : given);
  free(folder);
  free(given);
  struct reader reader = {.path = path, .folder = plan->folder, .texts = &plan->texts, .error = error};
  const struct node *root = &plan->root;
  if (root->kind != NODE_EMPTY)
    setting_map(&reader, root, "builds datasets workflows env launcher timeout jobs");
  const struct node *builds = read_section(&reader, root, "builds", "old: {path: build}");
  const struct node *datasets = read_section(&reader, root, "datasets", NULL);
  for (size_t i = 0; builds && i < builds->items.count; i++)
    read_build(&reader, &builds->items.items[i], LIST_ADD(plan->builds));
  for (size_t i = 0; datasets && i < datasets->items.count; i++)
    read_dataset(&reader, &datasets->items.items[i], LIST_ADD(plan->datasets));
  // A nameless data set spares all later code the case of having none.
  if (!plan->datasets.count) LIST_ADD(plan->datasets)->name = NULL;
  plan->jobs = setting_count(&reader, node_get(root, "jobs"), 1, 0);
  const struct node *workflows = read_section(&reader, root, "workflows", "main: {run: [\"{build}/app\"]}");
  if (workflows) plan_read_workflows(&reader, workflows, plan);
  return !reader.failed;
}

// Whether `path`, which may be NULL, is `folder` or lies under it once links are followed.
static bool is_within(const char *path, const char *folder) {
  if (!path) return false;
  char *resolved = realpath(path, NULL);
  if (!resolved) return false;
  size_t length = strlen(folder);
  bool lies_within = text_starts_with(resolved, folder) && (resolved[length] == '/' || !resolved[length]);
  free(resolved);
  return lies_within;
}

bool plan_has_input_in(const struct plan *plan, const char *path) {
  char *real = realpath(path, NULL);
  if (!real) return false;
  bool has = is_within(plan->path, real) || is_within(plan->folder, real);
  LIST_EACH (build, plan->builds) has |= is_within(build->path, real) || is_within(build->repository, real);
  LIST_EACH (dataset, plan->datasets) has |= is_within(dataset->value, real);
  LIST_EACH (workflow, plan->workflows)
    LIST_EACH (file, workflow->suppressions) has |= is_within(*file, real);
  free(real);
  return has;
}

static void free_steps(steps *list) {
  LIST_EACH (step, *list) free(step->command.words.items);
  free(list->items);
}

static void free_workflow(struct workflow *workflow) {
  free_steps(&workflow->steps);
  LIST_EACH (check, workflow->checks) free(check->checker.words.items);
  free(workflow->checks.items);
  free(workflow->histograms.peers.items);
  free(workflow->environment.items);
  free(workflow->launcher.words.items);
  arguments_free(&workflow->options);
  struct words *lists[] = {&workflow->builds,           &workflow->datasets,
                           &workflow->suppressions,     &workflow->wrappers,
                           &workflow->histograms.files, &workflow->histograms.criteria.ignored};
  for (size_t i = 0; i < COUNT_OF(lists); i++) words_free(lists[i]);
}

void plan_free(struct plan *plan) {
  LIST_EACH (build, plan->builds) {
    free_steps(&build->steps);
    free(build->revisions.items);
    free(build->environment.items);
  }
  LIST_EACH (workflow, plan->workflows) free_workflow(workflow);
  free(plan->builds.items);
  free(plan->datasets.items);
  free(plan->workflows.items);
  table_free(&plan->texts, NULL);
  node_free(&plan->root);
}

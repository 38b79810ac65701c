// `git worktree` would write into the user's repository. So a tree is a repository of its own, which borrows
// the user's objects.
#include "tools/validate/run/git.h"

#include "analyse/system/child.h"
#include "base/invariant.h"
#include "base/text.h"
#include "base/text_file.h"
#include "tools/validate/lines.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { QUERY_SECONDS = 120, SHA256_DIGITS = 64, LARGEST_LIST = 64 << 20 };

const char *const git_variables[] = {
    "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX",
    NULL};

// Runs git in a folder, and returns what it printed without the last line break. Warnings may come before the
// answer, so callers take the last line.
static char *capture_git(const char *folder, const char *const *question, bool *succeeded) {
  arguments argv = {0};
  arguments_add(&argv, (const char *[]){"/usr/bin/env", "git", "-C", folder, NULL});
  arguments_add(&argv, question);
  *LIST_ADD(argv) = NULL;
  struct child child = child_run((const char *const *)argv.items, git_variables, QUERY_SECONDS);
  arguments_free(&argv);
  *succeeded = !child.status && !child.timed_out;
  lines_trim_end(child.output);
  return child.output;
}

char *git_find(const char *folder, struct error *error) {
  bool found;
  char *answer = capture_git(folder, (const char *[]){"rev-parse", "--absolute-git-dir", NULL}, &found);
  char *repository = NULL;
  if (found)
    repository = text_copy(lines_last(answer));
  else
    error_set(error, "%.*s", (int)strcspn(answer, "\n"), answer);
  free(answer);
  return repository;
}

// Runs git on the user's repository, and returns what it printed; or NULL if it failed.
static char *query_repository(const char *repository, const char *const *question) {
  bool succeeded;
  arguments whole = {0};
  arguments_add(&whole, (const char *[]){"--git-dir", repository, NULL});
  arguments_add(&whole, question);
  *LIST_ADD(whole) = NULL;
  char *answer = capture_git(repository, (const char *const *)whole.items, &succeeded);
  arguments_free(&whole);
  if (succeeded) return answer;
  free(answer);
  return NULL;
}

char *git_resolve(const char *repository, const char *revision) {
  if (*revision == '-') return NULL; // git would take it for an option
  static const char *const prefixes[] = {"", "origin/"};
  char *commit = NULL;
  for (size_t i = 0; !commit && i < COUNT_OF(prefixes); i++) {
    char *name = text_format("%s%s^{commit}", prefixes[i], revision);
    char *answer =
        query_repository(repository, (const char *[]){"rev-parse", "--verify", "--quiet", name, NULL});
    if (answer) commit = text_copy(lines_last(answer));
    free(answer);
    free(name);
  }
  return commit;
}

// Turns lines into a list of the form "a, b and c". Takes over `lines`, which may be NULL.
static char *listed(char *lines) {
  struct words names = {0};
  words_split(&names, lines, "\n");
  char *list = words_listed(&names, 8);
  words_free(&names);
  free(lines);
  return list;
}

char *git_branches(const char *repository) {
  return listed(query_repository(
      repository, (const char *[]){"for-each-ref", "--count=200", "--sort=-committerdate",
                                   "--format=%(refname:short)", "refs/heads", "refs/remotes", NULL}));
}

// Runs git in the tree, with its output in the log. The settings keep the user's hooks, signing and
// background tasks out of it.
static bool run_git(const struct runner *runner, const char *const *words) {
  arguments argv = {0};
  arguments_add(&argv,
                (const char *[]){"git", "-c", "user.name=gputally", "-c", "user.email=gputally@localhost",
                                 "-c", "commit.gpgSign=false", "-c", "core.hooksPath=/dev/null", "-c",
                                 "core.fsmonitor=false", "-c", "gc.auto=0", NULL});
  arguments_add(&argv, words);
  struct command_end ending = runner_run(runner, &argv);
  arguments_free(&argv);
  return ending.kind == ENDED_WELL;
}

// Where the repository keeps that file, which in a linked worktree is elsewhere.
static char *path_of(const char *repository, const char *name) {
  char *answer = query_repository(repository, (const char *[]){"rev-parse", "--git-path", name, NULL});
  const char *path = answer ? lines_last(answer) : name;
  char *whole = text_path_in(repository, path);
  free(answer);
  return whole;
}

// Writes a file of the tree's own repository.
static bool write_into(const char *tree, const char *name, const char *text, const char *ending) {
  char *path = text_format("%s/.git/%s", tree, name);
  FILE *file = fopen(path, "we");
  free(path);
  if (!file) return false;
  bool written = fprintf(file, "%s%s", text, ending) >= 0;
  bool closed = !fclose(file);
  return written && closed;
}

// Lets the tree's repository read the objects of the user's. For a shallow clone it must also know where the
// history ends.
static bool borrow_objects(const char *tree, const char *repository) {
  char *objects = path_of(repository, "objects");
  char *shallow = path_of(repository, "shallow");
  char *boundary = text_file_read(shallow, LARGEST_LIST, &(struct error){0});
  bool good = write_into(tree, "objects/info/alternates", objects, "\n") &&
              (!boundary || write_into(tree, "shallow", boundary, ""));
  free(boundary);
  free(shallow);
  free(objects);
  return good;
}

bool git_make_tree(const struct runner *runner, const struct build *build, bool *conflicts,
                   struct error *error) {
  ASSERT(build->revisions.count > 0);
  const struct revision *first = build->revisions.items;
  const char *format = strlen(first->commit) == SHA256_DIGITS ? "--object-format=sha256" : NULL;
  if (!run_git(runner, (const char *[]){"init", "--quiet", format, NULL}) ||
      !borrow_objects(runner->folder, build->repository) ||
      !run_git(runner, (const char *[]){"checkout", "--quiet", "--detach", first->commit, NULL}))
    return error_set(error, "%s could not be checked out", first->name);
  // Builds ask `git describe` for their version. One that does not can do without the tags.
  run_git(runner, (const char *[]){"fetch", "--quiet", build->repository, "refs/tags/*:refs/tags/*", NULL});
  for (const struct revision *next = first + 1; next < first + build->revisions.count; next++) {
    if (run_git(runner, (const char *[]){"merge", "--quiet", "--no-edit", "--ff", next->commit, NULL}))
      continue;
    const char *unmerged[] = {"-c", "core.quotePath=false", "diff", "--name-only", "--diff-filter=U", NULL};
    bool is_listed;
    char *files = listed(capture_git(runner->folder, unmerged, &is_listed));
    *conflicts = is_listed && *files;
    if (*conflicts)
      error_set(error, "merging %s into %s conflicts in %s", next->name, first->name, files);
    else
      error_set(error, "%s could not be merged into %s; a shallow clone may lack their common history",
                next->name, first->name);
    free(files);
    return false;
  }
  return true;
}

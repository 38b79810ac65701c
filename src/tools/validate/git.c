// `git worktree` would write into the user's repository. So a tree is a repository of its own, which borrows
// the user's objects.
#include "tools/validate/git.h"

#include "analyse/system/child.h"
#include "base/text.h"
#include "base/text_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { QUERY_SECONDS = 120, SHA256_DIGITS = 64, LARGEST_LIST = 64 << 20 };

const char *const git_variables[] = {
    "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX",
    NULL};

// What git printed, without its last line break.
static char *ask(const char *folder, const char *const *question, bool *succeeded) {
  arguments argv = {0};
  arguments_add(&argv, (const char *[]){"/usr/bin/env", "git", "-C", folder, NULL});
  arguments_add(&argv, question);
  *LIST_ADD(argv) = NULL;
  struct child child = child_run((const char *const *)argv.items, git_variables, QUERY_SECONDS);
  arguments_free(&argv);
  *succeeded = !child.status && !child.timed_out;
  if (text_ends_with(child.output, "\n")) child.output[strlen(child.output) - 1] = '\0';
  return child.output;
}

// Warnings may come before an answer.
static const char *last_line(const char *text) {
  return strrchr(text, '\n') ? strrchr(text, '\n') + 1 : text;
}

char *git_find(const char *folder, struct error *error) {
  bool found;
  char *answer = ask(folder, (const char *[]){"rev-parse", "--absolute-git-dir", NULL}, &found);
  char *repository = found ? text_copy(last_line(answer)) : NULL;
  if (!found) error_set(error, "%.*s", (int)strcspn(answer, "\n"), answer);
  free(answer);
  return repository;
}

static char *query(const char *repository, const char *const *question) {
  bool succeeded;
  arguments whole = {0};
  arguments_add(&whole, (const char *[]){"--git-dir", repository, NULL});
  arguments_add(&whole, question);
  *LIST_ADD(whole) = NULL;
  char *answer = ask(repository, (const char *const *)whole.items, &succeeded);
  arguments_free(&whole);
  if (succeeded) return answer;
  free(answer);
  return NULL;
}

char *git_resolve(const char *repository, const char *revision) {
  char *commit = NULL;
  for (int remote = 0; !commit && remote < 2 && *revision != '-'; remote++) {
    char *name = text_format("%s%s^{commit}", remote ? "origin/" : "", revision);
    char *answer = query(repository, (const char *[]){"rev-parse", "--verify", "--quiet", name, NULL});
    if (answer) commit = text_copy(last_line(answer));
    free(answer);
    free(name);
  }
  return commit;
}

// Takes over `lines`, which may be NULL.
static char *listed(char *lines) {
  struct words names = {0};
  words_split(&names, lines, "\n");
  char *list = words_listed(&names, 8);
  words_free(&names);
  free(lines);
  return list;
}

char *git_branches(const char *repository) {
  return listed(
      query(repository, (const char *[]){"for-each-ref", "--count=200", "--sort=-committerdate",
                                         "--format=%(refname:short)", "refs/heads", "refs/remotes", NULL}));
}

static bool run(const struct runner *runner, const char *const *words) {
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
  char *answer = query(repository, (const char *[]){"rev-parse", "--git-path", name, NULL});
  const char *path = answer ? last_line(answer) : name;
  char *whole = text_path_in(repository, path);
  free(answer);
  return whole;
}

static bool write_into(const char *tree, const char *name, const char *text, const char *ending) {
  char *path = text_format("%s/.git/%s", tree, name);
  FILE *file = fopen(path, "we");
  free(path);
  bool written = file && fprintf(file, "%s%s", text, ending) >= 0;
  return file && !fclose(file) && written;
}

static bool borrow_objects(const char *tree, const char *repository) {
  char *objects = path_of(repository, "objects"), *shallow = path_of(repository, "shallow");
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
  const struct revision *first = build->revisions.items;
  const char *format = strlen(first->commit) == SHA256_DIGITS ? "--object-format=sha256" : NULL;
  if (!run(runner, (const char *[]){"init", "--quiet", format, NULL}) ||
      !borrow_objects(runner->folder, build->repository) ||
      !run(runner, (const char *[]){"checkout", "--quiet", "--detach", first->commit, NULL}))
    return error_set(error, "%s could not be checked out", first->name);
  // Builds ask `git describe` for their version. One that does not can do without the tags.
  run(runner, (const char *[]){"fetch", "--quiet", build->repository, "refs/tags/*:refs/tags/*", NULL});
  for (const struct revision *next = first + 1; next < first + build->revisions.count; next++) {
    if (run(runner, (const char *[]){"merge", "--quiet", "--no-edit", "--ff", next->commit, NULL})) continue;
    char *files = listed(
        ask(runner->folder,
            (const char *[]){"-c", "core.quotePath=false", "diff", "--name-only", "--diff-filter=U", NULL},
            conflicts));
    *conflicts &= *files != '\0';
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

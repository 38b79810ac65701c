// Makes a tree from a user's git repository, which is only ever read. Strings are released with free().
#pragma once

#include "tools/validate/plan/plan.h"
#include "tools/validate/run/runner.h"

char *git_find(const char *folder, struct error *error); // the repository's own folder, or NULL

// The commit of a revision, or of origin's branch of that name; or NULL.
char *git_resolve(const char *repository, const char *revision);
char *git_branches(const char *repository);

// Checks the build's revisions out in the runner's folder, which is empty, and merges them. If that fails it
// says why, and whether for a conflict.
bool git_make_tree(const struct runner *runner, const struct build *build, bool *conflicts,
                   struct error *error);

// The variables that would lead git to the user's repository, as they do in a hook. The list ends with NULL.
extern const char *const git_variables[];

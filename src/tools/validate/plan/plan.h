// What a validation file asks for. docs/validation.md gives the format.
#pragma once

#include "tools/validate/histograms/comparison.h"
#include "tools/validate/plan/command.h"

// One command of a build or a workflow.
struct step {
  struct invocation command;
  bool is_checked; // as opposed to only preparing or converting
};
typedef LIST(struct step) steps;

// An environment variable that the file sets.
struct assignment {
  const char *name, *value; // the value has placeholders
};
typedef LIST(struct assignment) variables;

struct revision {
  const char *name, *commit;
};

// One version of the program: a folder that exists, or the way to make one.
struct build {
  const char *name;
  const struct node *node;
  const char *path;                // or NULL, and then it gets a folder of its own
  const char *repository;          // git's own folder; NULL unless it is made from revisions
  LIST(struct revision) revisions; // the first is checked out, and the others merged into it
  steps steps;
  variables environment;
  double timeout;
};

struct dataset {
  const char *name, *value;
  const struct node *node;
  double events; // 0 unless it was given
};

enum check_kind {
  CHECK_LEAKS,
  CHECK_KERNELS,
  CHECK_PROFILE,
  CHECK_COMMAND,
  CHECK_HISTOGRAMS,
  CHECK_THROUGHPUT
};

// One way in which a workflow is run and judged.
struct check {
  enum check_kind kind;
  const char *name;
  struct invocation checker; // goes before each step
  const char *pattern;       // finds the checker's count of errors, or the program's own rate; may be NULL
  double tolerance;          // of that count, or of throughput
  bool only_warns;           // a change for the worse does not fail the validation
};

// Another workflow, whose histograms should agree.
struct peer {
  const char *name;
  struct criteria criteria; // without `ignored`
};

// The commands that exercise a build, and what they are checked for.
struct workflow {
  const char *name;
  const struct node *node;
  steps steps;
  LIST(struct check) checks;
  struct words builds, datasets; // empty for all
  variables environment;
  const char *folder;
  struct invocation launcher;
  arguments options; // for gputally run
  struct words suppressions, wrappers;
  double timeout;
  unsigned gpus; // how many it needs
  bool is_optional;
  struct {
    struct words files;
    LIST(struct peer) peers;
    struct criteria criteria;
    char decimal_mark; // '.' or ',', or 0 to find it out
  } histograms;
  struct {
    double events;
    unsigned repeats, warm_ups;
  } throughput;
};

// A whole validation file. It owns all the strings in it, until plan_free.
struct plan {
  struct node root;
  struct table texts;
  const char *path, *folder; // of its file
  LIST(struct build) builds;
  LIST(struct dataset) datasets; // without any, one whose name is NULL
  LIST(struct workflow) workflows;
  unsigned jobs; // 0 unless it was given
};

// Reads the file, and finds every mistake that can be found without running anything. The caller frees the
// plan in any case.
bool plan_read(const char *path, struct plan *plan, struct error *error);
void plan_free(struct plan *plan);

// Whether that file or folder is, or holds, something that the validation reads. Links are followed.
bool plan_has_input_in(const struct plan *plan, const char *path);

const struct check *workflow_find_check(const struct workflow *workflow, enum check_kind kind); // or NULL
bool workflow_includes(const struct workflow *workflow, const struct build *build,
                       const struct dataset *dataset);

// Where its steps run, to be released with free().
char *workflow_folder(const struct workflow *workflow, const struct values *values);

extern const char plan_starter[]; // the file that --init writes

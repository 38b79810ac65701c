// What became of a cell or a build: a JSON object, which goes into summary.json with its fields as they are.
#pragma once

#include "base/text.h"

#include <jansson.h>

// The first three mean that it ran; result_ran says so.
enum status {
  STATUS_PASSED,
  STATUS_PARTLY_CHECKED,
  STATUS_FAILED,
  STATUS_CRASHED,
  STATUS_TIMED_OUT,
  STATUS_DID_NOT_RUN,
  STATUS_COUNT
};

// Why it did not run.
#define CAUSE_BUILD "build failed"
#define CAUSE_CONFLICT "merge conflict"
#define CAUSE_NO_GPU "no GPU"
#define CAUSE_FEW_GPUS "too few GPUs"
#define CAUSE_NOT_STARTED "could not start"
#define CAUSE_NOTHING "checked nothing"
#define CAUSE_NO_OUTPUT "no readable output"

json_t *result_new(void); // one that passed

// `cause` is one of the above, or NULL. It takes over `why`, which may hold the user's text, or be NULL.
void result_set(json_t *result, enum status status, const char *cause, char *why);

enum status result_status(const json_t *result);
bool result_ran(const json_t *result);
const char *result_failure(const json_t *result); // of one that did not run: "crashed", "no GPU"

// The share of its kernel launches that were checked; 1 for other checks.
double result_share(const json_t *result);
struct phrase share_text(double share); // "100%" only for all

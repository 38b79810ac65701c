// Answers a process that waits at the end of a scope, as the pytest plugin and the notebook's magic do.
#pragma once

#include "analyse/model/scopes.h"
#include "cli/commands.h"

struct answerer {
  const struct options *options;
  const struct suppressions *suppressions;
  const char *folder; // the run's
};

// For history->answer; `context` is a struct answerer.
void answer_question(struct history *history, const struct question *question, void *context);

// Finds the leaks that are singletons: made once, and still in one of the program's variables at exit.
#pragma once

#include "analyse/findings/findings.h"

// Those of one process. It starts zeroed, and is given every leak before it is asked about any.
struct singletons {
  struct table by_path; // counts the leaks that were found in a variable, by the source lines of their calls
  struct table lost_at; // the locations of all other leaks
};

void singletons_add_leak(struct singletons *singletons, const struct findings *findings,
                         const struct fact *leak);

// The variable that holds the leaked resource. NULL unless all that its location leaked are singletons, since
// a line that lost one resource has a fault, whatever became of its last.
const struct address *singletons_variable(const struct singletons *singletons,
                                          const struct findings *findings, const struct fact *leak);

void singletons_free(struct singletons *singletons);

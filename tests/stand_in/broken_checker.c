// A kernel checker that only passes calls on. Its assertion fails if BREAK_CHECKER is set.
#include "base/invariant.h"
#include "inject/interface.h"

#include <stdlib.h>

static const struct recorder *recorder;

void invariant_report(const char *failure) { recorder->stop_checking(failure); }

static uint32_t run(struct checked_call *call) {
  recorder->log("the stand-in passes a call on");
  ASSERT_OR_RETURN(!getenv("BREAK_CHECKER"), recorder->forward(call));
  return recorder->forward(call);
}

const struct checker *gputally_checker(const struct recorder *services) {
  static const struct checker checker = {.run = run};
  recorder = services;
  return &checker;
}

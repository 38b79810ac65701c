// Assertions. They are in every build, allocate nothing, and may be used from any thread.
//
// Assert only what gputally's own code guarantees, never what a file or the user's program supplies.
//
// What a failed assertion does depends on where it runs:
//
//   with GPUTALLY_ABORT_ON_BUG set   it prints itself and aborts; the tests set this
//   in the gputally command          it is reported as an internal error, with status 125
//   in the user's process            checking stops, the report says so, and THE MACRO RETURNS
//
// So code under inject/ uses ASSERT only where it is safe to carry on. Where the next line would crash or
// harm the program, it leaves with ASSERT_OR_RETURN, or takes another path with `if (!ASSERTED(...))`.
#pragma once

#include <stdbool.h>

#define ABORT_ON_BUG_VARIABLE "GPUTALLY_ABORT_ON_BUG"

// True if the condition holds.
#define ASSERTED(condition) INVARIANT_CHECK(condition, #condition)

#define ASSERT(condition) ((void)INVARIANT_CHECK(condition, #condition))

// The second argument is the function's result. A function without one leaves it out.
#define ASSERT_OR_RETURN(condition, ...)                                                                     \
  do {                                                                                                       \
    if (!INVARIANT_CHECK(condition, #condition)) return __VA_ARGS__;                                         \
  } while (0)

#define INVARIANT_CHECK(condition, text)                                                                     \
  (__builtin_expect(!!(condition), 1) || (invariant_failed(__FILE__, __LINE__, text), false))

// What the macros call. It keeps errno.
__attribute__((cold)) void invariant_failed(const char *file, int line, const char *condition);

// The command, the recorder and the kernel checker each define this, to deal with a failure in their own way.
// `failure` reads like "base/table.c:12: count > 0". Any other program, such as a unit test, aborts.
void invariant_report(const char *failure);

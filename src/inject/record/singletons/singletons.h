// Finds the handles that are still in a global or thread-local variable when the process exits.
//
// A singleton is made once, so only the first handle from each call stack is remembered and searched for. The
// recorder does not know what has been released, nor whose a variable is: the analysis decides both.
#pragma once

#include "inject/record/core/call.h"

// For an event that gives the program a handle. Needs spool_enter.
void singletons_note(const struct call *call, const struct event *event);

// Records where the remembered handles are. Safe in a signal handler, and does nothing in a vfork child. It
// misses the libraries that were loaded after the last new handle, unless it `may_ask_loader`.
void singletons_search(bool may_ask_loader);

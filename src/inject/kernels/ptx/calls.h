// What is known of a unit's calls.
#pragma once

#include "inject/kernels/ptx/unit.h"

struct analysis;

// Finds each function that is mentioned only once, by a call, and that no other unit can call. It notes that
// call.
void calls_find_only_calls(struct analysis *analysis);

// The function that a statement calls by name; NULL for an indirect call, and for any other statement.
const struct name *calls_callee(const struct unit *unit, const struct statement *statement);
// The same, but NULL also where the unit does not define the function.
const struct function *calls_definition(const struct unit *unit, const struct statement *statement);
// Whether the statement calls, by name, a function that the unit does not define.
bool calls_is_external(const struct unit *unit, const struct statement *statement);
// Whether the statement calls a function whose name contains this text.
bool calls_name_contains(const struct unit *unit, const struct statement *statement, const char *text);
// Whether the statement is a call of anything but the driver's own functions, such as printf. Those neither
// wait at barriers nor write the program's memory.
bool calls_may_run_user_code(const struct unit *unit, const struct statement *statement);

// Whether any of the unit's functions may reach itself. One that calls through a pointer may.
bool calls_have_recursion(const struct unit *unit);

// What the check of leaks needs to know from the check of mappings.
#pragma once

#include "analyse/findings/findings.h"

// Whether this is a mapping that was still in place at the end, of memory that was valid until then. That
// includes main's variables, although the model saw main return.
bool mappings_fact_is_leak(const struct fact *fact);

// Returns the finding that already covers this mapping, or NULL: the stale mapping of its parent structure or
// its own line, or its use after acc_shutdown. It sets the role that the mapping has there.
struct finding *mappings_covering_finding(const struct findings *findings, const struct fact *fact,
                                          enum role *role);

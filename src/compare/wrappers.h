// A function counts as a wrapper only while it is seen to serve several callers. So when it gains or loses
// one, findings move between it and its callers, and split or join, although nothing was fixed or broken.
#pragma once

#include <jansson.h>
#include <stdbool.h>

// The finding as it would be at its innermost user frame. The caller releases it.
json_t *wrappers_unwrapped(json_t *finding);

// One finding, likewise, of the call paths that `finding` shares with earlier ones that lie on the other side
// of a wrapper; or NULL. It looks at those that are not `is_paired`, and sets `is_matched` for those that it
// uses.
json_t *wrappers_find_earlier(const json_t *earlier, const bool *is_paired, bool *is_matched,
                              json_t *finding);

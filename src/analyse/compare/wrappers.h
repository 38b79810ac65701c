// A function counts as a wrapper only while it is seen to serve several callers. So when it gains or loses
// one, findings move between it and its callers, and split or join, although nothing was fixed or broken.
#pragma once

#include "base/table.h"

#include <jansson.h>
#include <stdbool.h>

// The finding as it would be at its innermost user frame. The caller releases it.
json_t *wrappers_unwrapped(json_t *finding);

// The call paths of the earlier report's findings that have no pair in the later one.
struct unpaired {
  const json_t *findings;
  struct table by_path;
};
struct unpaired wrappers_index(const json_t *earlier, const bool *is_paired);
void wrappers_index_free(struct unpaired *unpaired);

// One finding, likewise unwrapped, of the call paths that `finding` shares with unpaired ones that lie on the
// other side of a wrapper; or NULL. It sets `is_matched` for those that it uses.
json_t *wrappers_find_earlier(const struct unpaired *unpaired, bool *is_matched, json_t *finding);

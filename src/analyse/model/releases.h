// Works out what was wrong with a release that failed, or that names nothing live.
#pragma once

#include "analyse/model/resources.h"

// `resource` is what the handle names, and `grave` what it named before. Either may be NULL.
void releases_diagnose(struct process *process, const struct step *step, struct resource *resource,
                       const struct grave *grave);

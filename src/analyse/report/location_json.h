// A frame of a stack, as the JSON reports write it.
#pragma once

#include "analyse/report/reports.h"

#include <jansson.h>

json_t *location_json(const struct report *report, const struct frame *frame); // empty for NULL

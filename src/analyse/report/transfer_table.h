// The profile's table of what data clauses and mapping routines copied, by line and variable.
#pragma once

#include "analyse/report/printer.h"
#include "analyse/report/reports.h"

#include <jansson.h>

// It prints nothing if nothing was copied.
void transfer_table_put(struct printer *printer);
json_t *transfer_table_json(const struct report *report);

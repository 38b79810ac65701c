// Finds the rows of a table that add up other rows. They are no bins, and no histograms.
#pragma once

#include "tools/validate/histograms/tables/columns.h"

// Takes such rows out of the sheet, and adds them to `histograms` as text.
void totals_take(struct sheet *sheet, const struct columns *columns, struct histograms *histograms);

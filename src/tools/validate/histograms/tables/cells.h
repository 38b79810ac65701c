// Cuts delimited text into rows and cells.
#pragma once

#include "tools/validate/histograms/tables/sheet.h"

// Fills the sheet's cells and rows, without empty rows. Lines that begin with '#' go to `comments`, with
// their '#'. It changes `text`. A space as `delimiter` stands for any run of blanks.
bool cells_cut(char *text, struct sheet *sheet, row_list *comments, char *delimiter, struct error *error);

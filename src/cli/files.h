// The command's own standard streams and descriptors, and the folder that it runs in.
#pragma once

#include "base/error.h"

#include <stdio.h>

// Whether it is a terminal that understands escape sequences.
bool files_is_capable_terminal(int descriptor);
bool files_want_colour(FILE *out);

// Puts /dev/null in the place of each standard stream that is closed, so that no file of ours takes its
// number and receives a report. The program still finds them closed, and writing to standard output still
// fails.
void files_fill_closed_streams(void);

// Closes all descriptors but standard error and those in `kept`, which ends with -1. The reader of a pipe
// sees its end only when everyone has closed it, and we must not be the one left.
void files_close_all_but(const int *kept);

// Flushes a standard stream, and says if anything that was written to it is lost.
bool files_flush(FILE *stream, struct error *error);

// The nearest folder from this one up that has a .git; else this one. Released with free().
char *files_find_repository(const char *folder);

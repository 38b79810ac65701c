// Guards the files that a command is told to write. An output replaces only an empty file or an earlier
// report of its own kind, and never an input.
#pragma once

#include "base/whole_file.h"
#include "cli/options.h"

struct outputs {
  const struct options *options;
  mode_t modes[FILE_COUNT]; // of the earlier reports that were removed, for the new ones; or 0
};

// Refuses what may not or cannot be written, so that nobody finds out after an hour's run.
bool outputs_check(const struct outputs *outputs, struct error *error);

// Removes the earlier reports that the command is to replace. However it ends, none is then taken for its
// own.
void outputs_clear(struct outputs *outputs);

// Creates the file of --log, if there is to be one, and has LOG write to it. Unlike the other outputs it
// grows a line at a time, so that it also tells of a run that crashes or hangs.
bool outputs_start_log(const struct outputs *outputs, struct error *error);

// Any other output is written between these two, and appears whole or not at all.
// Whether the file that is there now is a report with errors.
bool outputs_shows_errors(const struct outputs *outputs, enum output_file which);

struct whole_file outputs_begin(const struct outputs *outputs, enum output_file which);

// Looks at what is in the way once more, since the program may have put a file of its own there.
bool outputs_commit(const struct outputs *outputs, enum output_file which, struct whole_file *file,
                    struct error *error);

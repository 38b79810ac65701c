// Finds out whether the recorder can be loaded into a program, and notes the programs and libraries that it
// cannot follow. The analyst then looks for GPU code in them (analyse/collect/gaps.h).
//
// These make system calls only, so they are safe after vfork and in signal handlers. They may change errno.
#pragma once

#include "format/spool.h"

#include <limits.h>

// Finds the file that exec would run. With `search`, a name with no slash is looked for in PATH.
bool unfollowed_find_program(const char *name, bool search, char path[PATH_MAX]);

// What in the file, or in a script's interpreter, keeps the recorder out; or GAP_NONE.
enum gap_reason unfollowed_obstacle(const char *path);

// Notes a program that runs without the recorder. If it is one that starts others, as sudo does, the programs
// that its arguments name are noted in its place. `arguments` may be NULL. `path` is overwritten.
void unfollowed_note_program(struct control *control, enum gap_reason reason, char path[PATH_MAX],
                             char *const arguments[]);

// Notes the program that a run begins with, if the recorder cannot be loaded into it.
void unfollowed_note_command(struct control *control, char *const arguments[]);

// Notes a library whose calls bypass the recorder. `name` is what the file `opener` gave to dlopen.
void unfollowed_note_library(struct control *control, const char *name, const char *opener);

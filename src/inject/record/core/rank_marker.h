// Tells the command that this process's rank ran to its end under the recorder, even if it never used a GPU.
// format/rank.h describes the markers.
#pragma once

// As the process exits. It makes system calls only, so it is safe in a signal handler and after vfork.
void rank_marker_note_exit(void);

// Joins this process to the run that started it, and sees it end. For any thread.
#pragma once

#include "format/spool.h"

// NULL if no gputally command is listening.
struct control *process_control(void);

// Where the run keeps its spools. Valid once process_control has returned non-NULL.
const char *process_run_folder(void);

// Fills a zeroed buffer with the command line, each word ended by COMMAND_WORD_END.
void process_read_command(char *command, size_t size);

// The destructors of objects that are older than CUDA's runtime run after it has unloaded, so their releases
// are refused, and a smart pointer then forgets its handle. This has singletons looked for before those run.
void process_note_runtime_started(void);

// Ends this process's recording for good after an internal error, and says so in the report. The program goes
// on. Failed assertions come here.
void process_stop_checking(const char *failure);
bool process_has_stopped_checking(void);

// Reports something that cannot be checked. Keeps errno, and is safe after vfork.
void process_note_gap(enum gap_reason reason, const char *what, int code);

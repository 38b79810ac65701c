// A process's command line, as a recording holds it. Results are released with free().
#pragma once

// The program's name, and an interpreter's script, without the arguments.
char *command_line_program(const char *recorded);

// All its words, with spaces between them.
char *command_line_shown(const char *recorded);

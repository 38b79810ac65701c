// The recorder's own way past its hooks on exec.
#pragma once

// An execve whose program is no part of the run. It is safe after vfork.
int exec_unrecorded(const char *path, char *const arguments[], char *const environment[]);

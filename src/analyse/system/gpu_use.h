// Whether a program or library has GPU code, or loads a library that has: CUDA, cuFile, OpenACC or OpenMP
// offloading. Where that cannot be told, the answer is yes. No code of the files is run.
#pragma once

#include <stdbool.h>

// `library_path` is the value of LD_LIBRARY_PATH.
bool gpu_use_by_program(const char *path, const char *library_path);

// `name` is a path if `opener` is empty. Otherwise it is searched for as dlopen would in that file.
bool gpu_use_by_library(const char *name, const char *opener, const char *library_path);

// Whether the file is an interpreter, for which the answer above is yes only because a script may load GPU
// code.
bool gpu_use_is_interpreter(const char *path);

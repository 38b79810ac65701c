// Gets follow_cupy.py run in a program that imports CuPy, whose pool can be followed only from Python.
#pragma once

// For each library that the program is about to open.
void cupy_notice_library(const char *path);

// The script has done its work.
void cupy_notice_followed(void);

// Function names as their authors wrote them. Returned pointers are released with free(). Each function
// returns NULL for NULL.
#pragma once

// From a linker's name: demangled, and without the endings that compilers add to clones and outlined parts.
char *names_readable(const char *symbol);

// From a readable name: qualified, but without return type, template arguments or parameters.
char *names_bare(const char *function);

// A kernel's qualified name, without template arguments, from its symbol.
char *names_of_kernel(const char *symbol);

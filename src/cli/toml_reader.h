// Reads one table of a TOML document. This is the only way in to toml11, which is a C++ library.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

enum toml_type { TOML_BOOLEAN, TOML_INTEGER, TOML_STRING, TOML_ARRAY, TOML_TABLE, TOML_OTHER };

struct toml_value {
  enum toml_type type; // TOML_OTHER stands for dates, fractions, and strings that hold a NUL
  unsigned line;
  char *key;  // NULL for an array's item
  char *text; // of a boolean, an integer or a string, as a command line would give it; otherwise NULL
  // An array's items, or a table's in the order of their lines. They are filled in for two levels only.
  struct toml_value *items;
  size_t count;
};

struct toml_reading {
  char *failure; // why the text is not TOML, or NULL
  unsigned failure_line;
  struct toml_value *value; // NULL if the document has nothing at the path
};

// `path` is the keys that lead to the wanted table, and ends with NULL.
struct toml_reading toml_read(const char *text, const char *const *path);
void toml_reading_free(struct toml_reading *reading);

#ifdef __cplusplus
}
#endif

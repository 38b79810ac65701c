#include "tools/validate/histograms/pairing.h"

#include "base/table.h"
#include "base/text.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

// The name of the file that has all of the set's histograms, or NULL if there are several.
static const char *only_file(const struct histograms *set) {
  const char *file = NULL;
  LIST_EACH (histogram, set->all) {
    if (histogram->content == CONTENT_TEXT) continue;
    if (file && strcmp(file, histogram->file) != 0) return NULL;
    file = histogram->file;
  }
  return file;
}

bool pairing_ignores(const struct histogram *histogram, const char *title, const struct criteria *criteria) {
  LIST_EACH (glob, criteria->ignored)
    if (!fnmatch(*glob, histogram->name, 0) || !fnmatch(*glob, histogram->file, 0) ||
        !fnmatch(*glob, title, 0))
      return true;
  return false;
}

// The text by which histograms are paired. It leaves out the name of `nameless_file`, and the case of a
// column's heading.
static char *key_of(const struct histogram *histogram, const char *name, const char *nameless_file) {
  bool is_by_name = nameless_file && !strcmp(nameless_file, histogram->file);
  char *key = text_format("%s\n%s", is_by_name ? "" : histogram->file, name);
  if (histogram->heading && text_ends_with(name, histogram->heading))
    for (char *letter = key + strlen(key) - strlen(histogram->heading); *letter; letter++)
      *letter = (char)tolower((unsigned char)*letter);
  return key;
}

// Picks a histogram's key by what the other side has. A table's only column has no name of its own, but goes
// by its heading where the other side has more columns.
static char *choose_key(const struct histogram *histogram, const char *nameless_file,
                        const struct table *others) {
  char *key = key_of(histogram, histogram->full_name ? histogram->full_name : histogram->name, nameless_file);
  if (table_get(others, key, strlen(key))) return key;
  free(key);
  return key_of(histogram, histogram->name, nameless_file);
}

// Puts a histogram into the first match for its key that lacks one of its side. There can be several, as two
// columns may have one heading. `numbers` gives each key the index of its match.
static void add_to_match(struct set_comparison *comparison, struct table *numbers, const char *key,
                         const char *title, int side, const struct histogram *histogram) {
  char *unique = text_copy(key);
  while (true) {
    size_t index = table_number(numbers, unique, strlen(unique));
    if (index >= comparison->matches.count) LIST_ADD(comparison->matches)->title = text_copy(title);
    struct match *match = &comparison->matches.items[index];
    const struct histogram **slot = side ? &match->second : &match->first;
    if (!*slot) {
      *slot = histogram;
      break;
    }
    text_append(&unique, "'");
  }
  free(unique);
}

void pairing_make_matches(struct set_comparison *comparison, const struct histograms *const sets[2],
                          const struct criteria *criteria) {
  const char *nameless[] = {only_file(sets[0]), only_file(sets[1])};
  if (!nameless[0] || !nameless[1]) {
    nameless[0] = NULL;
    nameless[1] = NULL;
  }
  struct table keys[2] = {0};
  for (int side = 0; side < 2; side++) {
    LIST_EACH (histogram, sets[side]->all) {
      char *key = key_of(histogram, histogram->name, nameless[side]);
      *table_slot(&keys[side], key, strlen(key)) = histogram;
      free(key);
    }
  }

  // The second side goes first, so that a match has its title.
  struct table numbers = {0};
  for (int side = 1; side >= 0; side--) {
    LIST_EACH (histogram, sets[side]->all) {
      char *title = histogram_title(histogram);
      char *key = choose_key(histogram, nameless[side], &keys[!side]);
      if (!pairing_ignores(histogram, title, criteria))
        add_to_match(comparison, &numbers, key, title, side, histogram);
      free(key);
      free(title);
    }
  }
  table_free(&numbers, NULL);
  table_free(&keys[0], NULL);
  table_free(&keys[1], NULL);
}

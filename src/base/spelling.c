#include "base/spelling.h"

#include "base/text.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

enum { LONGEST_NAME = 64, SHORT_NAME = 4 };

static bool are_alike(char one, char other) {
  return tolower((unsigned char)one) == tolower((unsigned char)other);
}

// How many letters must be added, removed, replaced or swapped with a neighbour to turn `a` into `b`.
static size_t count_edits(const char *a, const char *b) {
  size_t a_length = strlen(a);
  size_t b_length = strlen(b);
  if (a_length > LONGEST_NAME || b_length > LONGEST_NAME) return SIZE_MAX;
  size_t edits[LONGEST_NAME + 1]
              [LONGEST_NAME + 1]; // between the first i letters of `a` and the first j of `b`
  for (size_t i = 0; i <= a_length; i++) edits[i][0] = i;
  for (size_t j = 0; j <= b_length; j++) edits[0][j] = j;
  for (size_t i = 1; i <= a_length; i++) {
    for (size_t j = 1; j <= b_length; j++) {
      size_t replacing = edits[i - 1][j - 1] + !are_alike(a[i - 1], b[j - 1]);
      size_t skipping = 1 + MIN(edits[i - 1][j], edits[i][j - 1]);
      edits[i][j] = MIN(replacing, skipping);
      bool is_swap = i > 1 && j > 1 && are_alike(a[i - 1], b[j - 2]) && are_alike(a[i - 2], b[j - 1]);
      if (is_swap) edits[i][j] = MIN(edits[i][j], edits[i - 2][j - 2] + 1);
    }
  }
  return edits[a_length][b_length];
}

const char *spelling_nearest(const char *name, const struct words *known) {
  const char *nearest = NULL;
  size_t least_edits = SIZE_MAX;
  size_t most_edits = strlen(name) <= SHORT_NAME ? 1 : 2;
  LIST_EACH (each, *known) {
    size_t edits = count_edits(name, *each);
    bool is_prefix = text_starts_with(name, *each) || (strlen(name) > 2 && text_starts_with(*each, name));
    // A prefix always qualifies, but the name that needs the fewest edits wins.
    if (!is_prefix && edits > most_edits) continue;
    if (nearest && edits >= least_edits) continue;
    least_edits = edits;
    nearest = *each;
  }
  return nearest;
}

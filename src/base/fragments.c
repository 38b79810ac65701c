#include "base/fragments.h"

#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

// A part of the sorted list.
struct range {
  const struct fragment *start, *end;
};

void fragments_add(struct fragments *fragments, const char *text, size_t length, size_t number) {
  char *lower = text_format("%.*s", (int)length, text);
  for (char *letter = lower; *letter; letter++) *letter = (char)tolower((unsigned char)*letter);
  *LIST_ADD(fragments->all) = (struct fragment){lower, number};
}

static int by_text_then_number(const void *left, const void *right) {
  const struct fragment *a = left;
  const struct fragment *b = right;
  int order = strcmp(a->text, b->text);
  if (order) return order;
  return (a->number > b->number) - (a->number < b->number);
}

void fragments_sort(struct fragments *fragments) { LIST_SORT(fragments->all, by_text_then_number); }

// The first fragment whose byte at `depth` is `least` or more. All in the range are equal before that byte.
static const struct fragment *first_from(struct range range, size_t depth, int least) {
  while (range.start < range.end) {
    const struct fragment *middle = range.start + (range.end - range.start) / 2;
    if ((unsigned char)middle->text[depth] < least)
      range.start = middle + 1;
    else
      range.end = middle;
  }
  return range.start;
}

// The fragments in the range that have this byte at `depth`.
static struct range narrowed(struct range range, size_t depth, int byte) {
  return (struct range){first_from(range, depth, byte), first_from(range, depth, byte + 1)};
}

// The sorted list serves as a trie: each byte of the text narrows the range of fragments that begin so.
void fragments_search(const struct fragments *fragments, const char *text,
                      void (*visit)(const struct fragment *run, size_t count, void *context), void *context) {
  if (!fragments->all.count) return;
  struct range all = {fragments->all.items, fragments->all.items + fragments->all.count};
  struct range empty = narrowed(all, 0, '\0');
  if (empty.start < empty.end) visit(empty.start, (size_t)(empty.end - empty.start), context);
  for (const char *start = text; *start; start++) {
    struct range range = all;
    for (size_t depth = 0; start[depth] && range.start < range.end; depth++) {
      range = narrowed(range, depth, tolower((unsigned char)start[depth]));
      // The fragments that end here sort before the longer ones, and they have matched whole.
      const struct fragment *longer = first_from(range, depth + 1, 1);
      if (longer > range.start) visit(range.start, (size_t)(longer - range.start), context);
    }
  }
}

void fragments_free(struct fragments *fragments) {
  LIST_EACH (fragment, fragments->all) free(fragment->text);
  free(fragments->all.items);
  *fragments = (struct fragments){0};
}

#include "base/words.h"

#include "base/text.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

bool words_has(const struct words *words, const char *word) {
  LIST_EACH (earlier, *words)
    if (!strcmp(*earlier, word)) return true;
  return false;
}

void words_add(struct words *words, char *word) {
  if (word && !words_has(words, word))
    *LIST_ADD(*words) = word;
  else
    free(word);
}

void words_split(struct words *words, const char *text, const char *separators) {
  if (!text || !*text) return;
  for (const char *in = text;;) {
    size_t length = strcspn(in, separators);
    words_add(words, text_format("%.*s", (int)length, in));
    if (!in[length]) return;
    in += length + 1;
  }
}

void words_glob(struct words *words, const char *folder, const char *pattern) {
  char *whole = NULL;
  for (const char *in = folder; *in; in++) {
    if (strchr("*?[{\\", *in)) text_append(&whole, "\\");
    text_append(&whole, "%c", *in);
  }
  text_append(&whole, "/%s", pattern);
  glob_t found;
  if (!glob(whole, GLOB_BRACE, NULL, &found))
    for (size_t i = 0; i < found.gl_pathc; i++) words_add(words, text_copy(found.gl_pathv[i]));
  globfree(&found);
  free(whole);
}

char *words_joined(const struct words *words, const char *separator) {
  char *text = text_copy("");
  LIST_EACH (word, *words) text_append(&text, "%s%s", word == words->items ? "" : separator, *word);
  return text;
}

char *words_listed(const struct words *words, size_t most) {
  char *text = text_copy("");
  size_t shown = words->count > most + 1 ? most : words->count; // "and 1 more" would save nothing
  for (size_t i = 0; i < shown; i++) {
    bool is_last = i + 1 == words->count;
    if (i > 0) text_append(&text, "%s", is_last ? " and " : ", ");
    text_append(&text, "%s", words->items[i]);
  }
  if (shown < words->count) text_append(&text, " and %zu more", words->count - shown);
  return text;
}

void words_free(struct words *words) {
  LIST_EACH (word, *words) free(*word);
  free(words->items);
  *words = (struct words){0};
}

#include "report/memory.h"

#include "base/text.h"

char *memory_sentence(const struct memory_use *use, unsigned pools) {
  char *sentence = text_format("%s: ", text_bytes(memory_total(use)).text);
  for (unsigned pool = 0; pool < POOL_COUNT; pool++)
    if (pools >> pool & 1)
      text_append(&sentence, "%s in use in %s, %s cached by it, ", text_bytes(use->in_use[pool]).text,
                  pool_name(pool), text_bytes(memory_cached(use, pool)).text);
  text_append(&sentence, "%s outside pools", text_bytes(use->outside).text);
  return sentence;
}

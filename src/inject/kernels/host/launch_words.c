#include "inject/kernels/host/launch_words.h"

#include "inject/kernels/host/kernels.h"

#include <string.h>

// Sizes and indices lie below the first, and most floating-point numbers above the second.
#define LEAST_ADDRESS ((uint64_t)1 << 32)
#define ADDRESS_LIMIT ((uint64_t)1 << 57)

// A packed structure may hold a pointer at any multiple of 4.
static void visit_bytes(const char *bytes, size_t count, bool may_be_whole, word_visitor *visit, void *data) {
  for (size_t at = 0; at + sizeof(uint64_t) <= count; at += sizeof(uint32_t)) {
    uint64_t word;
    memcpy(&word, bytes + at, sizeof word);
    if (word >= LEAST_ADDRESS && word < ADDRESS_LIMIT)
      visit(word, may_be_whole && at % sizeof word == 0, data);
  }
}

static bool visit_buffer(void *const *extras, word_visitor *visit, void *data) {
  const char *buffer = NULL;
  const size_t *bytes = NULL;
  for (; WORD(extras[0]) != ABI_LAUNCH_EXTRA_END; extras += 2) {
    if (WORD(extras[0]) == ABI_LAUNCH_EXTRA_BUFFER) buffer = extras[1];
    if (WORD(extras[0]) == ABI_LAUNCH_EXTRA_BUFFER_SIZE) bytes = extras[1];
  }
  if (!buffer || !bytes) return false;
  visit_bytes(buffer, *bytes, true, visit, data);
  return true;
}

bool launch_words_visit(struct launch_arguments arguments, word_visitor *visit, void *data) {
  if (!arguments.each) return arguments.extras && visit_buffer(arguments.extras, visit, data);
  size_t count;
  const size_t *sizes = kernels_parameter_sizes(arguments.function, &count);
  for (size_t i = 0; i < count; i++)
    if (arguments.each[i])
      visit_bytes(arguments.each[i], sizes[i], sizes[i] == sizeof(uint64_t), visit, data);
  return count > 0;
}

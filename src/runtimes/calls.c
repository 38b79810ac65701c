#include "runtimes/calls.h"

#include "format/event.h"

const struct api api_table[API_COUNT] = {
#define ENTRY(symbol, declared_as, word_count, handle_type, handler, hook, call_traits, ...)                 \
  {.name = #symbol,                                                                                          \
   .row = API_##symbol,                                                                                      \
   .traits = (call_traits),                                                                                  \
   .runtime = THIS_RUNTIME_NUMBER,                                                                           \
   .type = TYPE_##handle_type,                                                                               \
   .words = (word_count),                                                                                    \
   .operands = {__VA_ARGS__},                                                                                \
   .runtime_name = THIS_RUNTIME_ID,                                                                          \
   .type_name = TYPE_##handle_type == TYPE_NO_HANDLE ? "" : #handle_type},
#include "runtimes/table.def"
};

static bool is_same_name(const char *a, const char *b) {
  while (*a && *a == *b) {
    a++;
    b++;
  }
  return *a == *b;
}

const struct api *api_named(const char *name) {
  for (const struct api *api = api_table; api < api_table + API_COUNT; api++)
    if (is_same_name(name, api->name)) return api;
  return NULL;
}

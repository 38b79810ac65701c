#include "inject/record/core/api.h"

#include "format/event.h"
#include "inject/record/core/handlers.h"

// A row that names an unknown type fails to compile.
enum {
  TYPE_NO_HANDLE,
#define HANDLE(type, ...) TYPE_##type,
#include "format/handles.def"
#undef HANDLE
};

#define TEXT(word) #word
#define TEXT_OF(macro) TEXT(macro)
#define JOIN(a, b) a##b
#define JOINED(a, macro) JOIN(a, macro)

const struct api api_table[API_COUNT] = {
#define ENTRY(name, declared_as, words, type, handler, ...)                                                  \
  {handler,          JOINED(RUNTIME_, RUNTIME), words, {__VA_ARGS__}, #name,                                 \
   TEXT_OF(RUNTIME), TYPE_##type ? #type : ""},
#include "runtimes/table.def"
#undef ENTRY
};

const struct api *api_named(const char *name) {
  for (const struct api *api = api_table; api < api_table + API_COUNT; api++) {
    size_t i = 0;
    while (name[i] && name[i] == api->name[i]) i++;
    if (name[i] == api->name[i]) return api;
  }
  return NULL;
}

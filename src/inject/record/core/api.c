#include "inject/record/core/api.h"

#include "inject/record/core/handlers.h"

call_handler *const api_handlers[API_COUNT] = {
#define ENTRY(name, declared_as, words, type, handler, ...) handler,
#include "runtimes/table.def"
};

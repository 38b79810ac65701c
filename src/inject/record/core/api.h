// The recorder's column of the table of calls.
#pragma once

#include "runtimes/calls.h"

// A handler makes the real call, records it, and returns its result.
struct call;
typedef uint64_t call_handler(struct call *call);

extern call_handler *const api_handlers[API_COUNT];

static inline call_handler *api_handler(const struct api *api) { return api_handlers[api->row]; }

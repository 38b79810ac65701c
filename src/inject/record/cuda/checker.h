// Loads the kernel checker (inject/kernels) under --kernels, and passes the driver's calls through it.
#pragma once

#include "inject/interface.h"

#include <stdbool.h>
#include <stdint.h>

struct call;

// Sets the call's hook, if the checker could be loaded. Keeps errno.
void checker_attach(struct call *call);
// Tells a checker that has been loaded of a pool's block (inject/interface.h). Keeps errno.
void checker_note_pool(struct call *call, bool acquires, uint64_t start, uint64_t bytes);

// These do the same for a request to a pool. Without a checker, the first gives its bytes.
uint64_t checker_begin_request(struct pool_request request);
void checker_end_request(void);

// Tells the checker, if it is loaded, of memory that is written without the driver. See struct checker.
void checker_note_device_write(uint64_t start, uint64_t bytes);

// These tell the checker, if it is loaded, of OpenACC's and OpenMP's directives. They keep errno.
void checker_note_mapping(enum mapping_news news, uint64_t host, uint64_t bytes);
void checker_compare_mappings(device_address_finder *find, const void *data);

// Tells the checker, if it is loaded, of a call of a driver's function that has no row.
void checker_note_unknown_call(const char *name);

bool checker_is_loaded(void);
// These go round a library's work, once the checker is loaded. They keep errno.
void checker_begin_library_work(struct call *call, const struct library_work *work);
void checker_end_library_work(enum library_outcome outcome);

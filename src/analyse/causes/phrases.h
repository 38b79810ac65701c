// The sentences and remedies that several causes share. Strings that are not const are released with free().
#pragma once

#include "analyse/causes/causes.h"

char *phrase_library(const struct library *library); // "libcufile.so.0 (1.15.1.6)"; it may be NULL
char *phrase_driver(const struct driver *driver);    // "driver 470.57.02 (CUDA 11.4)"
bool is_cufile(const struct library *library);

// Each adds details, and fields for the JSON report.
void detail_driver(struct advice *advice, const struct driver *driver);
void detail_asker(struct advice *advice, const struct circumstances *at);
void detail_outcome(struct advice *advice, const struct circumstances *at);
void detail_cufile(struct advice *advice, const struct circumstances *at); // what it is, and who uses it

// Whether the machine's own driver is new enough, and only shadowed. `driver` may be NULL.
bool has_own_driver_for(const struct driver *driver, unsigned release);

void remedy_without_cufile(struct advice *advice, const struct circumstances *at);
// A build of the library, which may be NULL, for an older release.
void remedy_older_build(struct advice *advice, const struct library *library, unsigned release);
// A forward-compatibility package, and the request for a newer driver. `why` ends that request.
void remedy_newer_driver(struct advice *advice, const struct driver *driver, unsigned release,
                         const char *why);

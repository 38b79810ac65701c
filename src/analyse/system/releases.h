// CUDA's releases, and what came with each. A release is a number such as 11070, for CUDA 11.7.
#pragma once

#include "base/text.h"

struct phrase release_name(unsigned release); // "11.7"

// Reads the "11.7" that `text` begins with, and gives 0 if there is none. `end` may be NULL.
unsigned release_read(const char *text, const char **end);

bool release_exists(unsigned release); // or may, being newer than all that are known
unsigned release_before(unsigned release);

// The first series of drivers that has all of the release, such as 515; or 0 if that is not known.
unsigned release_driver(unsigned release);
// "driver 515 or later", or words to that effect where the series is not known.
struct phrase release_driver_phrase(unsigned release);

// The newest release that a driver such as "535.104.05" has all of; or 0.
unsigned release_of_driver(const char *version);

// The release whose driver first understood this version of PTX, given as 84 for 8.4; or 0.
unsigned release_of_ptx(unsigned version);

// The version of the newest libcufile that came with this release or an earlier one; or NULL.
const char *release_cufile(unsigned release);

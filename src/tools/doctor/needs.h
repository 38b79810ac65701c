// What a file needs of the driver, and whether a driver gives it.
#pragma once

#include "tools/doctor/doctor.h"

// The oldest release whose driver will do, and what sets that limit.
struct need {
  unsigned release;
  char *reason;
};

// Raises `need` to what this file asks for.
void needs_add(struct need *need, const struct binary *binary);

// Adds findings for what the driver lacks. `at` gives the driver, the severity and the environment.
void needs_check(struct findings *findings, const struct binary *binary, const struct circumstances *at);

// What every unit test includes.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define TEST(name) static void name(__attribute__((unused)) void **state)

// A number below `limit`, from a sequence that depends only on the seed.
uint64_t random_below(uint64_t *seed, uint64_t limit);

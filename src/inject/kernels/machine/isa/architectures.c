#include "inject/kernels/machine/isa/architectures.h"

#include <stddef.h>

static const struct architecture ARCHITECTURES[] = {
    {.sm = 80, .name = "sm_80", .arguments_offset = 0x160, .has_slow_doubles = true},
    {.sm = 86, .name = "sm_86", .arguments_offset = 0x160, .has_slow_doubles = true},
    {.sm = 87, .name = "sm_87", .arguments_offset = 0x160, .has_slow_doubles = true},
    {.sm = 89, .name = "sm_89", .arguments_offset = 0x160, .has_slow_doubles = true},
    {.sm = 90,
     .name = "sm_90",
     .arguments_offset = 0x210,
     .has_run_on_card = true,
     .has_hopper_encodings = true},
};

const struct architecture *architecture_find(unsigned sm) {
  for (size_t i = 0; i < sizeof ARCHITECTURES / sizeof *ARCHITECTURES; i++)
    if (ARCHITECTURES[i].sm == sm) return &ARCHITECTURES[i];
  return NULL;
}

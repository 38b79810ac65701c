#include "runtimes/handles.h"

#include <string.h>

// The short names by which rows give their traits.
enum {
  MEMORY = TRAIT_MEMORY,
  ON_DEVICE = TRAIT_ON_DEVICE,
  BOUNDED = TRAIT_BOUNDED,
  IN_CONTEXT = TRAIT_IN_CONTEXT,
  PER_CONTEXT = TRAIT_PER_CONTEXT,
  COUNTED = TRAIT_COUNTED,
  BY_RANGE = TRAIT_BY_RANGE,
  PLANS = TRAIT_PLANS,
  IS_CONTEXT = TRAIT_IS_CONTEXT,
  LIFELONG = TRAIT_LIFELONG,
  OFFLOAD = TRAIT_OFFLOAD,
  CUFILE = TRAIT_CUFILE,
  POOLED = TRAIT_POOLED,
  SHARED = TRAIT_SHARED,
};

const struct handle_type handle_types[TYPE_COUNT] = {
#define HANDLE(type, family, resource, noun, release, traits)                                                \
  {#type, #family, resource, noun, release, traits},
#include "runtimes/table.def"
};

const struct handle_type *handle_type_named(const char *name) {
  for (size_t i = 0; i < TYPE_COUNT; i++)
    if (!strcmp(handle_types[i].name, name)) return &handle_types[i];
  return NULL;
}

// A family goes by the number of its first type.
size_t handle_family(const struct handle_type *type) {
  size_t first = 0;
  while (strcmp(handle_types[first].family_name, type->family_name) != 0) first++;
  return first;
}

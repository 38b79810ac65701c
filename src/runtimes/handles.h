// The types of thing that a program can acquire, from the HANDLE rows in each runtime's folder.
//
// Recordings store a type's name, so that can never change. Types of one family share a set of handle values,
// and any of the family's release calls frees them.
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum trait {
  TRAIT_MEMORY = 1,       // its name is a mass noun, measured in bytes
  TRAIT_ON_DEVICE = 2,    // its bytes count against the device's memory
  TRAIT_BOUNDED = 4,      // its handle is an address, and a copy must stay inside it
  TRAIT_IN_CONTEXT = 8,   // it goes with its context
  TRAIT_PER_CONTEXT = 16, // each context numbers its own from 1
  TRAIT_COUNTED = 32,     // acquiring it again adds a reference
  TRAIT_BY_RANGE = 64,    // one call may release several neighbours
  TRAIT_PLANS = 128,      // it may hold allocations that happen at each launch
  TRAIT_IS_CONTEXT = 256, // releasing it ends a context
  TRAIT_LIFELONG = 512,   // keeping it to the end is normal
  TRAIT_OFFLOAD = 1024,   // it belongs to a directive-based runtime, which does not validate releases
  TRAIT_CUFILE = 2048,    // it may have the same handle as the block or stream that it registers
  TRAIT_POOLED = 4096,    // a block inside other memory
  TRAIT_SHARED = 8192,    // several acquisitions may be given the same handle, and each needs its release
};

enum handle_type_id {
#define HANDLE(type, ...) TYPE_##type,
#include "runtimes/table.def"
  TYPE_COUNT,
  TYPE_NO_HANDLE = TYPE_COUNT, // for a call that deals with none
};

struct handle_type {
  const char *name;
  const char *family_name;
  const char *resource; // its name in JSON reports
  const char *noun;     // what users call it
  const char *release;  // how to release it
  unsigned traits;      // rows give them without TRAIT_
};

extern const struct handle_type handle_types[TYPE_COUNT];

// NULL if there is none of that name.
const struct handle_type *handle_type_named(const char *name);

// A number below TYPE_COUNT that the types of one family share.
size_t handle_family(const struct handle_type *type);

static inline bool handle_has(const struct handle_type *type, unsigned traits) {
  return type && (type->traits & traits);
}

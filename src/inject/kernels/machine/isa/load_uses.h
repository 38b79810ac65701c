// Whether it matters that a load finds unwritten memory, by the rules of docs/unwritten-memory.md. Nothing is
// followed while the kernel runs, so every doubt lets the value go: that can hide a fault, but not invent
// one.
#pragma once

#include "inject/kernels/machine/isa/code.h"

#define NO_LOAD UINT32_MAX

struct load_use {
  // For a load: bit N is set if the value in its Nth register is sure to be branched on, used as the address
  // of a store or in an atomic update, or computed with and stored in global memory.
  uint8_t mattering_registers;
  // For a store to global memory: the index of the load from global memory whose value it stores, whole and
  // unchanged, on every way to it; or NO_LOAD.
  uint32_t copied_load;
};

// One item for each instruction, which the caller frees.
struct load_use *load_uses_find(const struct code *code, bool is_kernel);

// The functions of the CUDA driver, NVML and cuFile, by their exported names. The recorder uses this too.
#pragma once

// A release is a number as cuDriverGetVersion gives it: 11070 is CUDA 11.7.
struct cuda_symbol {
  char name[56]; // not a pointer, which every recorded process would have to relocate
  unsigned release;
};

extern const struct cuda_symbol cuda_symbols[]; // ends with an empty name

// The release that brought the function, or 0 if the table lacks it.
unsigned cuda_symbol_release(const char *name);

enum provider { PROVIDER_NONE, PROVIDER_DRIVER, PROVIDER_NVML, PROVIDER_CUFILE };

// By the form of the name alone, so it knows functions that are newer than the table.
enum provider cuda_symbol_provider(const char *name);

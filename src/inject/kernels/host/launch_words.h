// The bytes that a launch passes to its kernel. Nothing says which of them are pointers, so all are tried.
// Everything here needs the lock.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The driver takes either a pointer to each argument, or a list of extras that names one buffer with all.
struct launch_arguments {
  uint64_t function; // that has been prepared (kernels.h)
  void *const *each;
  void *const *extras;
};

// `may_be_whole` says that the word may be an argument by itself, and not a part of a structure.
typedef void word_visitor(uint64_t word, bool may_be_whole, void *data);

// Shows `visit` each 64-bit word that could be an address. False if the arguments are not known.
bool launch_words_visit(struct launch_arguments arguments, word_visitor *visit, void *data);

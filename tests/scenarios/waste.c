// Waste, its thrifty twins, and a known peak. test_profile.py runs each case.
#include "case.h"

#include <openacc.h>

enum { BYTES = 100000, ROUNDS = 200 };
static char host[BYTES];
static void *blocks[ROUNDS];

CASE(allocates_each_round) {
  for (int i = 0; i < ROUNDS; i++) acc_free(acc_malloc(BYTES)); // waste: allocation-in-loop
}
CASE(allocates_many_at_once) {
  for (int i = 0; i < ROUNDS; i++) blocks[i] = acc_malloc(BYTES);
  for (int i = 0; i < ROUNDS; i++) acc_free(blocks[i]);
}
CASE(maps_each_round) {
  for (int i = 0; i < ROUNDS; i++) {
    acc_copyin(host, BYTES); // waste: repeated-mapping
    acc_delete(host, BYTES);
  }
}
CASE(maps_once) {
  acc_copyin(host, BYTES);
  for (int i = 0; i < ROUNDS; i++) {
    acc_copyin(host, BYTES);
    acc_delete(host, BYTES);
  }
  acc_delete(host, BYTES);
}
CASE(copies_the_same) {
  void *block = acc_malloc(BYTES);
  for (int i = 0; i < ROUNDS; i++) acc_memcpy_to_device(block, host, BYTES); // waste: repeated-copy
  acc_free(block);
}
CASE(copies_what_changes) {
  void *block = acc_malloc(BYTES);
  for (int i = 0; i < ROUNDS; i++) host[BYTES - 1]++, acc_memcpy_to_device(block, host, BYTES);
  acc_free(block);
}
CASE(copies_what_changes_late) {
  void *block = acc_malloc(BYTES);
  for (int i = 0; i < ROUNDS; i++) host[7] = (char)(i / 50), acc_memcpy_to_device(block, host, BYTES);
  acc_free(block);
}
CASE(peak) {
  void *steady = acc_malloc(3000); // holds 3000
  acc_free(acc_malloc(6000));
  for (int i = 0; i < 7; i++) blocks[i] = acc_malloc(1000); // holds 7000
  for (int i = 0; i < 7; i++) acc_free(blocks[i]);
  for (int i = 0; i < 5000; i++) acc_free(acc_malloc(10));
  blocks[0] = acc_malloc(500); // is left
  blocks[0] = NULL;
  acc_free(steady);
}

// Programs whose reports a porter must be able to read.
#include "../scenarios/case.h"
#include <openacc.h>

static double *a, *b, *c;

NOINLINE static void release(void *memory) { free(memory); }
NOINLINE static void drop_a(void) { release(a); } // drops a
NOINLINE static void drop_b(void) { release(b); } // drops b

CASE(free_helper) {
  acc_copyin(a = malloc(800), 800);
  acc_copyin(b = malloc(1600), 1600);
  drop_a();
  drop_b();
}

NOINLINE static void set_up(void) {
  a = calloc(100, 8), b = calloc(200, 8), c = calloc(300, 8);
#pragma acc enter data copyin(a [0:100])
#pragma acc enter data copyin(b [0:200])
#pragma acc enter data copyin(c [0:300])
}

NOINLINE static void tear_down(void) {
  free(a);
  free(b);
  free(c);
}

CASE(no_unmapping) {
  set_up();
  tear_down();
}

CASE(mapped_to_the_end) { set_up(); }

CASE(second_is_absent) {
  a = calloc(100, 8), b = calloc(100, 8), c = calloc(100, 8);
#pragma acc data copyin(a [0:100]) create(c [0:100])
// clang-format off
#pragma acc parallel loop present(b[0:100], \
                                  a[0:100]) present(c[0:100])
  // clang-format on
  for (int i = 0; i < 100; i++) c[i] = a[i] + b[i];
}

CASE(queued_updates) {
  acc_copyin(a = calloc(100, 8), 800);
#pragma acc update self(a [0:100])
#pragma acc update self(a [0:100]) async(1)
  acc_update_self_async(a, 800, 1);
  acc_wait(1);
  acc_delete(a, 800);
}

// Races between OpenACC's async queues. With no GPU, each construct is done when its call returns.
// build: gcc -g -O1 -fopenacc -foffload=disable
#include "case.h"
#include <openacc.h>

enum { N = 4096, HALF = N / 2 };
static double a[N];

static NOINLINE void compute(int queue, int first, int end, double value) { // NOLINT(misc-unused-parameters): a directive uses it
#pragma acc parallel loop present(a) async(queue)
  for (int i = first; i < end; i++) a[i] = value;
}

static void begin(void) {
#pragma acc enter data copyin(a)
}

static void end(void) {
#pragma acc wait
#pragma acc exit data delete(a)
}

CASE(fetched_without_a_wait) {
  begin();
  compute(1, 0, N, 0.1);
#pragma acc update self(a) // expect(fetched_without_a_wait): stream-race hint~wait(1)
  end();
}

CASE(fetched_in_another_queue) {
  begin();
  compute(70000, 0, N, 0.1);
#pragma acc wait(3)
  acc_update_self_async(a, sizeof a, 2); // expect(fetched_in_another_queue): stream-race hint~wait(70000)
  end();
}

CASE(copied_out_without_a_wait) {
  begin();
  compute(1, 0, N, 0.1);
#pragma acc exit data copyout(a) // expect(copied_out_without_a_wait): stream-race
#pragma acc wait
}

CASE(overwritten_while_fetched) {
  begin();
#pragma acc update self(a[0:HALF + 1]) async
#pragma acc update device(a[HALF:HALF]) async(2) // expect(overwritten_while_fetched): stream-race bytes=8
  end();
}

CASE(each_way_to_wait) {
  begin();
  for (int way = 0; way < 11; way++) {
    compute(1, 0, N, way + 0.1);
    if (way == 0) { // NOLINT(bugprone-branch-clone): the directives differ
#pragma acc wait
    } else if (way == 1) {
#pragma acc wait(7, 8, 9, 10, 11, 12, 1)
    } else if (way == 2) {
#pragma acc wait(1) async(2)
    } else if (way == 3) {
#pragma acc update self(a[0:1]) wait(1) async(2)
    } else if (way == 4) {
#pragma acc serial wait async(2)
      {}
    }
    if (way == 5) acc_wait(1);
    if (way == 6) acc_wait_async(1, 2);
    if (way == 7) acc_wait_all();
    if (way == 8) acc_wait_all_async(2);
    while (way == 9 && !acc_async_test(1)) continue;
    while (way == 10 && !acc_async_test_all()) continue;
#pragma acc update self(a) async(2)
#pragma acc wait
  }
  end();
}

// The construct names all of the array, but each queue works on its own half. Both upload the middle.
CASE(pipelined_halves) {
  begin();
#pragma acc update device(a[HALF - 1:2]) async(0)
#pragma acc update device(a[HALF - 1:2]) async(1)
#pragma acc wait
  for (int half = 0; half < 2; half++) {
    compute(half, half * HALF, (half + 1) * HALF, 0.1);
#pragma acc update self(a[half * HALF:HALF]) async(half)
  }
  end();
}

CASE(only_the_last_reference_copies) {
  begin();
  compute(1, 0, N, 0.1);
#pragma acc data copy(a)
  {}
#pragma acc update self(a) async(1)
  end();
}

// Handles that come late, are shared, or are small integers, over stand_in/libraries.c. The comments are as
// in scenarios/.
#include "../scenarios/case.h"

#include <dlfcn.h>

typedef void *comm;
int ncclGroupStart(void), ncclGroupEnd(void), ncclCommDestroy(comm), ncclCommAbort(comm);
int ncclCommInitRankScalable(comm *, int, int, int, void *, const int *), ncclCommGetAsyncError(comm, int *);
int ncclCommSplit(comm, int, int, comm *, void *), ncclCommShrink(comm, int *, int, comm *, void *, int);
int ncclCommGrow(comm, int, void *, int, comm *, void *);
int cublasLtCreate(void **), cublasLtDestroy(void *), cufftCreate(int *);
void stand_in_finish(void);

enum { IN_PROGRESS = 7, NO_COLOUR = -1, FAILING_COLOUR = 13 };

// clang-format off
static comm world(int is_blocking) {
  comm made;
  ncclCommInitRankScalable(&made, 1, 0, 1, NULL, &is_blocking);
  return made;
}

static void wait_for(comm parent) {
  for (int state = IN_PROGRESS; state == IN_PROGRESS;) ncclCommGetAsyncError(parent, &state);
}

CASE(grouped_split_leaked) {
  comm parent = world(1), first, second, third;
  ncclGroupStart();
  ncclCommSplit(parent, 0, 0, &first, NULL);
  ncclGroupStart();
  ncclCommSplit(parent, 1, 0, &second, NULL); // expect(grouped_split_leaked): leak count=1
  ncclGroupEnd();
  ncclCommSplit(parent, 2, 0, &third, NULL);
  ncclGroupEnd();
  comm copies[] = {third, first};
  first = third = NULL;
  ncclCommDestroy(copies[0]), ncclCommDestroy(copies[1]), ncclCommDestroy(parent);
}

CASE(address_given_out_again) {
  comm parent = world(1), child;
  ncclCommSplit(parent, 0, 0, &child, NULL);
  ncclCommDestroy(child);
  for (int i = 0; i < 1000; i++) {
    ncclGroupStart();
    ncclCommSplit(parent, 0, 0, &child, NULL);
    ncclGroupEnd();
    ncclCommDestroy(child);
  }
  ncclCommDestroy(parent);
}

CASE(late_child_destroyed_twice) {
  comm parent = world(1), child;
  ncclGroupStart();
  ncclCommSplit(parent, 0, 0, &child, NULL); // relate(late_child_destroyed_twice): acquired
  ncclGroupEnd();
  ncclCommDestroy(child);
  ncclCommDestroy(child); // expect(late_child_destroyed_twice): bad-release
  ncclCommDestroy(parent);
}

CASE(non_blocking_leaked) {
  comm parent = world(0), split, shrunk, released;
  ncclCommSplit(parent, 0, 0, &split, NULL);         // expect(non_blocking_leaked): leak count=1
  wait_for(parent);
  ncclCommShrink(parent, NULL, 0, &shrunk, NULL, 0); // expect(non_blocking_leaked): leak count=1
  wait_for(parent);
  ncclCommShrink(parent, NULL, 0, &released, NULL, 0);
  wait_for(parent);
  ncclCommDestroy(released), ncclCommDestroy(parent);
}

// The program watches the variable itself, and then puts it to another use.
static void split_unwatched(int polls_later) {
  comm parent = world(0), variable;
  ncclCommSplit(parent, 0, 0, &variable, NULL);
  stand_in_finish();
  comm child = variable;
  variable = &variable;
  if (polls_later) wait_for(parent);
  ncclCommDestroy(child), ncclCommDestroy(parent);
}
CASE(handle_never_read) { split_unwatched(0); }
CASE(handle_read_too_late) { split_unwatched(1); }

CASE(no_child_comes) {
  comm parent = world(1), eager = world(0), none, failed, aborted;
  ncclGroupStart();
  ncclCommSplit(parent, NO_COLOUR, 0, &none, NULL);
  ncclGroupEnd();
  ncclGroupStart();
  ncclCommSplit(parent, FAILING_COLOUR, 0, &failed, NULL);
  ncclGroupEnd();
  ncclCommSplit(eager, FAILING_COLOUR, 0, &failed, NULL);
  wait_for(eager);
  ncclCommSplit(eager, 0, 0, &aborted, NULL);
  ncclCommAbort(eager), ncclCommDestroy(parent);
}

CASE(grown) {
  comm parent = world(1), leaked, released;
  ncclCommGrow(parent, 2, NULL, -1, &leaked, NULL); // expect(grown): leak count=1
  ncclCommGrow(parent, 2, NULL, -1, &released, NULL);
  ncclCommDestroy(released), ncclCommDestroy(parent);
}

CASE(late_singleton) {
  static comm child;
  comm parent = world(1);
  ncclGroupStart();
  ncclCommSplit(parent, 0, 0, &child, NULL); // expect(late_singleton): leak severity=warning variables~child
  ncclGroupEnd();
  ncclCommDestroy(parent);
}

CASE(shared_handle_leaked) {
  void *handle;
  for (int i = 0; i < 40; i++) cublasLtCreate(&handle); // expect(shared_handle_leaked): leak count=40
  cublasLtCreate(&handle);
  cublasLtDestroy(handle);
}

CASE(shared_handle_released) {
  void *handles[40];
  for (int i = 0; i < 40; i++) cublasLtCreate(&handles[i]);
  for (int i = 0; i < 40; i++) cublasLtDestroy(handles[i]);
}

CASE(shared_handle_destroyed_too_often) {
  void *handle;
  cublasLtCreate(&handle), cublasLtCreate(&handle);
  cublasLtDestroy(handle), cublasLtDestroy(handle);
  cublasLtDestroy(handle); // expect(shared_handle_destroyed_too_often): bad-release
}

CASE(shared_handle_lost_and_kept) {
  static void *kept;
  void *lost;
  cublasLtCreate(&kept); // expect(shared_handle_lost_and_kept): leak severity=warning
  cublasLtCreate(&lost); // expect(shared_handle_lost_and_kept): leak
}

CASE(shared_with_a_framework) {
  void *mine, *theirs;
  cublasLtCreate(&mine);
  int (*create)(void **) = dlsym(dlopen(getenv("FRAMEWORK"), RTLD_LAZY), "create_light_handle");
  create(&theirs);
  cublasLtDestroy(mine);
}

long equal_by_chance = 2;
CASE(small_integers) {
  static int kept;
  int lost;
  cufftCreate(&kept); // expect(small_integers): leak severity=warning variables~kept
  cufftCreate(&lost); // expect(small_integers): leak
}

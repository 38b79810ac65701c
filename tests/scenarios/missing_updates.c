// build: gcc -g -O1 -fopenacc -foffload=disable -pthread {flags}
// build: gcc -g -O1 -fopenmp -foffload=disable -pthread {flags}
// build: clang-19 -g -O1 -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu -Wl,-rpath,/usr/lib/llvm-19/lib -pthread {flags}
// options: --pretend-device
// The faulty cases work where host and device share their memory, and go wrong on a GPU.
#include "case.h"
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#define PRAGMA(...) _Pragma(#__VA_ARGS__)
#ifdef _OPENACC
#include <openacc.h>
#define COPY_IN(...) PRAGMA(acc enter data copyin(__VA_ARGS__))
#define CREATE(...) PRAGMA(acc enter data create(__VA_ARGS__))
#define COPY_OUT(...) PRAGMA(acc exit data copyout(__VA_ARGS__))
#define DELETE(...) PRAGMA(acc exit data delete(__VA_ARGS__))
#define TO_DEVICE(...) PRAGMA(acc update device(__VA_ARGS__))
#define TO_HOST(...) PRAGMA(acc update self(__VA_ARGS__))
#define LOOP(...) PRAGMA(acc parallel loop copy(__VA_ARGS__))
#else
#define COPY_IN(...) PRAGMA(omp target enter data map(to : __VA_ARGS__))
#define CREATE(...) PRAGMA(omp target enter data map(alloc : __VA_ARGS__))
#define COPY_OUT(...) PRAGMA(omp target exit data map(from : __VA_ARGS__))
#define DELETE(...) PRAGMA(omp target exit data map(delete : __VA_ARGS__))
#define TO_DEVICE(...) PRAGMA(omp target update to(__VA_ARGS__))
#define TO_HOST(...) PRAGMA(omp target update from(__VA_ARGS__))
#define LOOP(...) PRAGMA(omp target teams distribute parallel for map(tofrom : __VA_ARGS__))
#endif

enum { SMALL = 100, LARGE = 100000 };

NOINLINE static double *counted(int n) {
  double *v = malloc(n * sizeof *v);
  for (int i = 0; i < n; i++) v[i] = i + 1;
  return v;
}

NOINLINE static void twice(double *out, const double *in, int n) {
  LOOP(out[0:n], in[0:n])
  for (int i = 0; i < n; i++) out[i] = 2 * in[i]; // expect(input_changed): missing-update message~50001, message~-1 expect(small_input_changed): missing-update
}

NOINLINE static void show(const double *v, int i) {
  printf("%g\n", v[i]); // expect(result_left_behind): missing-update expect(small_result_left_behind): missing-update expect(result_deleted): missing-update message~10002
}

static void step(int n, int updates_device, int updates_host) {
  double *in = counted(n), *out = counted(n);
  COPY_IN(in[0:n], out[0:n])
  in[n / 2] = -1; // relate(input_changed): written
  if (updates_device) { TO_DEVICE(in[n / 2:1]) }
  twice(out, in, n);
  if (updates_host) { TO_HOST(out[n / 3:1]) }
  show(out, n / 3);
  DELETE(in[0:n], out[0:n])
  free(in), free(out);
}
CASE(only_what_is_needed_is_updated) { step(LARGE, 1, 1), step(SMALL, 1, 1); }
CASE(input_changed) { step(LARGE, 0, 1); }
CASE(small_input_changed) { step(SMALL, 0, 1); }
CASE(result_left_behind) { step(LARGE, 1, 0); }
CASE(small_result_left_behind) { step(SMALL, 1, 0); }

CASE(result_deleted) {
  double *in = counted(LARGE), *out = counted(LARGE);
  COPY_IN(in[0:LARGE], out[0:LARGE])
  twice(out, in, LARGE);
  DELETE(in[0:LARGE], out[0:LARGE])
  show(out, 5000);
  free(in), free(out);
}

CASE(created_but_never_filled) {
  double *v = counted(LARGE);
  CREATE(v[0:LARGE])
  LOOP(v[0:LARGE])
  for (int i = 0; i < LARGE; i++) v[i] += 1; // expect(created_but_never_filled): uninitialized-read
  COPY_OUT(v[0:LARGE])
  free(v);
}

CASE(section_too_short) { // may-die(section_too_short)
  double *v = counted(LARGE);
  LOOP(v[0:LARGE - 1])
  for (int i = 0; i < LARGE; i++) v[i] += 1; // expect(section_too_short): out-of-bounds
  free(v);
}

struct field { double *values; int n; };
CASE(member_never_mapped) { // may-die(member_never_mapped)
  struct field *f = malloc(sizeof *f);
  *f = (struct field){counted(LARGE), LARGE};
  LOOP(f[0:1])
  for (int i = 0; i < LARGE; i++) f->values[i] += 1; // expect(member_never_mapped): absent-mapping
  free(f->values), free(f);
}

CASE(scratch_stays_on_the_device) {
  double *in = counted(LARGE), *scratch = counted(LARGE), *out = counted(LARGE);
  COPY_IN(in[0:LARGE]) CREATE(scratch[0:LARGE], out[0:LARGE])
  twice(scratch, in, LARGE), twice(out, scratch, LARGE);
  DELETE(in[0:LARGE], scratch[0:LARGE]) COPY_OUT(out[0:LARGE])
  show(out, 5000), show(in, 5000);
  free(in), free(scratch), free(out);
}

CASE(each_side_writes_before_it_reads) {
  double *in = counted(LARGE), *work = counted(LARGE);
  COPY_IN(in[0:LARGE], work[0:LARGE])
  for (int round = 0; round < 3; round++) {
    memset(work, 0, LARGE * sizeof *work);
    show(work, 5000);
    twice(work, in, LARGE);
  }
  DELETE(in[0:LARGE], work[0:LARGE])
  free(in), free(work);
}

CASE(both_sides_compute_the_same) {
  double *in = counted(LARGE), *out = counted(LARGE), *again = counted(LARGE);
  COPY_IN(in[0:LARGE], out[0:LARGE])
  twice(out, in, LARGE);
  for (int i = 0; i < LARGE; i++) out[i] = 2 * in[i];
  twice(again, out, LARGE);
  show(again, 5000);
  DELETE(in[0:LARGE], out[0:LARGE])
  free(in), free(out), free(again);
}

CASE(host_and_device_work_on_halves) {
  double *v = counted(LARGE);
  COPY_IN(v[0:LARGE])
  for (int round = 0; round < 3; round++) {
    LOOP(v[0:LARGE])
    for (int i = 0; i < LARGE / 2; i++) v[i] += 1;
    for (int i = LARGE / 2; i < LARGE; i++) v[i] += 1;
  }
  TO_HOST(v[0:LARGE / 2])
  DELETE(v[0:LARGE])
  show(v, LARGE / 2 - 1), show(v, LARGE / 2);
  free(v);
}

CASE(system_calls_reach_mapped_memory) {
  double *in = counted(LARGE), *out = counted(LARGE);
  int ends[2];
  COPY_IN(in[0:LARGE], out[0:LARGE])
  twice(out, in, LARGE);
  if (pipe(ends) || write(ends[1], in + 5000, 4096) != 4096 || read(ends[0], out + 5000, 4096) != 4096) exit(1);
  show(out, 5001);
  DELETE(in[0:LARGE], out[0:LARGE])
  free(in), free(out);
}

CASE(one_cause_is_one_finding) {
  double *in = counted(SMALL), *out = counted(SMALL);
  COPY_IN(in[0:SMALL], out[0:SMALL])
  twice(out, in, SMALL);
  printf("%g\n", out[1]); // expect(one_cause_is_one_finding): missing-update
  printf("%g\n", out[2]); // relate(one_cause_is_one_finding): also-accessed
  DELETE(in[0:SMALL], out[0:SMALL])
  free(in), free(out);
}

CASE(result_written_to_a_file) {
  double *in = counted(SMALL), *out = counted(SMALL);
  COPY_IN(in[0:SMALL], out[0:SMALL])
  twice(out, in, SMALL);
  fwrite(out, sizeof *out, SMALL, tmpfile()); // expect(result_written_to_a_file): missing-update
  DELETE(in[0:SMALL], out[0:SMALL])
  free(in), free(out);
}

// sscanf stands for any library that was built without the flags, such as MPI.
CASE(a_library_writes_unseen) {
  double *in = counted(SMALL), *out = counted(SMALL);
  COPY_IN(in[0:SMALL], out[0:SMALL])
  twice(out, in, SMALL);
  if (sscanf("0.5", "%lf", &out[7]) != 1) exit(1);
  show(out, 7);
  DELETE(in[0:SMALL], out[0:SMALL])
  free(in), free(out);
}

CASE(sides_share_a_word) {
  char *text = calloc(16, 1);
  COPY_IN(text[0:16])
  text[6] = 'h';
  LOOP(text[0:16])
  for (int i = 0; i < 6; i++) text[i] += 'd';
  TO_HOST(text[0:6])
  DELETE(text[0:16])
  if (text[5] != 'd' || text[6] != 'h') exit(1);
  free(text);
}

CASE(memory_is_used_again) {
  for (int round = 0; round < 3; round++) {
    double *in = counted(SMALL), *scratch = calloc(SMALL, sizeof *scratch);
    show(scratch, 5);
    COPY_IN(in[0:SMALL]) CREATE(scratch[0:SMALL])
    twice(scratch, in, SMALL);
    DELETE(in[0:SMALL], scratch[0:SMALL])
    free(in), free(scratch);
  }
}

CASE(filled_through_its_device_address) {
  double *in = counted(SMALL), *out = counted(SMALL), *source = counted(SMALL);
#ifdef _OPENACC
  acc_memcpy_to_device(acc_create(in, SMALL * sizeof *in), source, SMALL * sizeof *in);
#else
  COPY_IN(in[0:SMALL])
#endif
  twice(out, in, SMALL);
  DELETE(in[0:SMALL])
  free(in), free(out), free(source);
}

CASE(unused_end_is_protected) {
  size_t page = sysconf(_SC_PAGESIZE);
  char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(pages + page, page, PROT_NONE);
  CREATE(pages[0:2 * page]) // unchecked(unused_end_is_protected): could not be read
  LOOP(pages[0:SMALL])
  for (int i = 0; i < SMALL; i++) pages[i] = 1;
  DELETE(pages[0:2 * page])
}

static void *run_correct_steps(void *unused) {
  for (int round = 0; round < 20; round++) step(SMALL, 1, 1);
  return unused;
}
CASE(host_threads_each_use_the_device) {
  pthread_t threads[3];
  for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, run_correct_steps, NULL);
  for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
}

CASE(result_overwritten_by_an_update) {
  double *in = counted(SMALL), *out = counted(SMALL);
  COPY_IN(in[0:SMALL], out[0:SMALL])
  twice(out, in, SMALL);
  TO_DEVICE(out[0:SMALL]) // relate(result_overwritten_by_an_update): overwritten
  printf("%g\n", out[2]); // expect(result_overwritten_by_an_update): missing-update message~3, message~had hint~place
  DELETE(in[0:SMALL], out[0:SMALL])
  free(in), free(out);
}

// `has_run` says whether a construct has used the data by then.
static void overwrite_input(int has_run) {
  double *in = counted(SMALL), *out = counted(SMALL);
  COPY_IN(in[0:SMALL])
  if (has_run) twice(out, in, SMALL);
  in[7] = -1;
  TO_HOST(in[0:SMALL]) // relate(input_overwritten_by_an_update): overwritten
  LOOP(out[0:SMALL], in[0:SMALL])
  for (int i = 0; i < SMALL; i++) out[i] = in[i]; // expect(input_overwritten_by_an_update): missing-update message~8, message~-1 expect(first_input_overwritten): missing-update message~8, message~-1
  DELETE(in[0:SMALL])
  free(in), free(out);
}
CASE(input_overwritten_by_an_update) { overwrite_input(1); }
CASE(first_input_overwritten) { overwrite_input(0); }

static void set_boundary(int sent_count) { // NOLINT(misc-unused-parameters): a directive uses it
  double *in = counted(SMALL), *out = counted(SMALL);
  COPY_IN(in[0:SMALL], out[0:SMALL])
  twice(out, in, SMALL);
  out[0] = -1;
  TO_DEVICE(out[0:sent_count]) // relate(whole_array_sent_for_its_boundary): overwritten
  LOOP(out[0:SMALL], in[0:SMALL])
  for (int i = 0; i < SMALL; i++) in[i] = out[i]; // expect(whole_array_sent_for_its_boundary): missing-update
  DELETE(in[0:SMALL], out[0:SMALL])
  free(in), free(out);
}
CASE(whole_array_sent_for_its_boundary) { set_boundary(SMALL); }
CASE(only_the_boundary_is_sent) { set_boundary(1); }

CASE(boundary_overwritten_by_a_copyout) {
  double *in = counted(SMALL), *out = counted(SMALL);
  COPY_IN(out[0:SMALL])
  twice(out, in, SMALL);
  out[0] = -1;
  COPY_OUT(out[0:SMALL])  // relate(boundary_overwritten_by_a_copyout): overwritten
  printf("%g\n", out[0]); // expect(boundary_overwritten_by_a_copyout): missing-update message~2, message~-1
  free(in), free(out);
}

CASE(result_discarded_and_mapped_again) {
  double *in = counted(SMALL), *out = counted(SMALL);
  COPY_IN(out[0:SMALL])
  twice(out, in, SMALL);
  DELETE(out[0:SMALL]) // relate(result_discarded_and_mapped_again): discarded
  LOOP(out[0:SMALL], in[0:SMALL])
  for (int i = 0; i < SMALL; i++) in[i] = out[i]; // expect(result_discarded_and_mapped_again): missing-update hint~back
  free(in), free(out);
}

CASE(input_is_restored_by_an_update) {
  double *v = counted(SMALL);
  COPY_IN(v[0:SMALL])
  for (int run = 0; run < 3; run++) {
    twice(v, v, SMALL);
    TO_DEVICE(v[0:SMALL])
  }
  DELETE(v[0:SMALL])
  free(v);
}

NOINLINE static void work_in_place(double *v) {
  COPY_IN(v[0:SMALL])
  twice(v, v, SMALL);
  DELETE(v[0:SMALL])
}

CASE(input_is_mapped_afresh_for_each_run) {
  double *v = counted(SMALL);
  work_in_place(v);
  for (int run = 0; run < 3; run++) work_in_place(v);
  free(v);
}

CASE(buffer_is_cleared_before_it_is_fetched) {
  double *in = counted(SMALL), *out = counted(SMALL);
  COPY_IN(out[0:SMALL])
  twice(out, in, SMALL);
  for (int i = 0; i < SMALL; i++) out[i] = -1;
  TO_HOST(out[0:SMALL])
  show(out, 5);
  twice(in, out, SMALL);
  DELETE(out[0:SMALL])
  free(in), free(out);
}

static void compute_interior(int fetched_from) { // NOLINT(misc-unused-parameters): a directive uses it
  double *in = counted(SMALL), *out = counted(SMALL);
  CREATE(out[0:SMALL])
  LOOP(out[0:SMALL], in[0:SMALL])
  for (int i = 1; i < SMALL; i++) out[i] = in[i - 1];
  TO_HOST(out[fetched_from:SMALL - fetched_from])
  DELETE(out[0:SMALL])
  fwrite(out, sizeof *out, SMALL, tmpfile());
  printf("%g\n", out[0]); // expect(unset_boundary_is_fetched): uninitialized-read message~back
  free(in), free(out);
}
CASE(unset_boundary_is_fetched) { compute_interior(0); }
CASE(only_the_interior_is_fetched) { compute_interior(1); }

// GCC inlines the memcpy, and the second round leaves the shared memory as it was.
CASE(same_result_is_copied_twice) {
  double *in = counted(SMALL), *out = calloc(SMALL, sizeof *out);
  for (int round = 0; round < 2; round++) {
    CREATE(out[0:SMALL])
    LOOP(out[0:SMALL], in[0:SMALL])
    for (int i = 0; i < SMALL; i += 5) memcpy(out + i, in + i, 5 * sizeof *out);
    COPY_OUT(out[0:SMALL])
    show(out, 7);
  }
  free(in), free(out);
}

CASE(pointer_is_attached_by_hand) {
  double *values = counted(SMALL);
  struct field *f = malloc(sizeof *f);
  *f = (struct field){values, SMALL};
  COPY_IN(f[0:1], values[0:SMALL])
  LOOP(f[0:1], values[0:SMALL])
  for (int i = 0; i < 1; i++) f->values = values;
  show(f->values, 5);
  DELETE(f[0:1], values[0:SMALL])
  free(f->values), free(f);
}

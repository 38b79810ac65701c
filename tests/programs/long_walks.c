// Loops that are long enough for the watcher to skip cells. Each case first runs correctly, so that the
// memory is known to be up to date, and then leaves out an update if there is a second argument.
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COUNT = 100000, ODD_ONE = 61803, STRIDE = 7919 };
static double *values;
static double total;
static bool is_faulty;

// Reads every element on the device, in steps that wrap round.
static void add_on_device(long step, long count) {
  double *in = values;
  double sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum) num_teams(1) num_threads(2) map(tofrom : sum)
  for (long i = 0; i < count; i++) sum += in[i * step % count]; // the device reads
  total += sum;
}

static void *add_on_host(void *unused) {
  for (int i = 0; i < COUNT; i++) total += values[i]; // the host reads
  return unused;
}

static void fill_on_device(double base) {
  double *out = values;
#pragma omp target teams distribute parallel for num_teams(1) num_threads(2)
  for (int i = 0; i < COUNT; i += 2) {
    out[i] = base + i;     // the device writes even ones
    out[i + 1] = base - i; // the device writes odd ones
  }
}

static void fetch_all_but(int left_out) {
  (void)left_out; // for a linter that skips directives
  if (!is_faulty) {
#pragma omp target update from(values [0:COUNT])
    return;
  }
#pragma omp target update from(values [0:left_out])
#pragma omp target update from(values [left_out + 1:COUNT - left_out - 1])
}

static void host_changes_one(long step) {
  add_on_device(step, COUNT);
  values[ODD_ONE] = 0.5; // the host writes one
  if (!is_faulty) {
#pragma omp target update to(values [ODD_ONE:1])
  }
  add_on_device(step, COUNT);
}

static void host_changes_all(void) {
  add_on_device(1, COUNT);
  for (int pass = 1; pass <= 2; pass++)
    for (int i = 0; i < COUNT; i++) values[i] = i + pass * 0.25; // the host writes all
#pragma omp target update to(values [0:is_faulty ? ODD_ONE : COUNT])
  add_on_device(1, COUNT);
}

static void device_changes_all(int left_out) {
  add_on_host(NULL);
  fill_on_device(0.25);
  fill_on_device(0.5);
  fetch_all_but(left_out);
  add_on_host(NULL);
}

static pthread_barrier_t turn;

static void *read_before_and_after(void *unused) {
  add_on_host(unused);
  pthread_barrier_wait(&turn);
  pthread_barrier_wait(&turn);
  return add_on_host(unused);
}

static void another_thread_reads(void) {
  pthread_t thread;
  pthread_barrier_init(&turn, NULL, 2);
  if (pthread_create(&thread, NULL, read_before_and_after, NULL)) abort();
  pthread_barrier_wait(&turn);
  fill_on_device(0.5);
  fetch_all_but(ODD_ONE);
  pthread_barrier_wait(&turn);
  pthread_join(thread, NULL);
}

int main(int argc, char **argv) {
  is_faulty = argc > 2;
  values = calloc(COUNT + 1, sizeof *values);
  if (!values) return 1;
  for (int i = 0; i < COUNT; i++) values[i] = i;
#pragma omp target enter data map(to : values [0:COUNT])
  if (!strcmp(argv[1], "forwards")) host_changes_one(1);
  if (!strcmp(argv[1], "backwards")) host_changes_one(COUNT - 1);
  if (!strcmp(argv[1], "scattered")) host_changes_one(STRIDE);
  if (!strcmp(argv[1], "host_changes_all")) host_changes_all();
  if (!strcmp(argv[1], "odd_one_left")) device_changes_all(ODD_ONE);
  if (!strcmp(argv[1], "even_one_left")) device_changes_all(ODD_ONE + 1);
  if (!strcmp(argv[1], "another_thread")) another_thread_reads();
  if (!strcmp(argv[1], "past_the_end")) add_on_device(1, COUNT + is_faulty);
#pragma omp target exit data map(delete : values [0:COUNT])
  free(values);
  printf("%.2f\n", total);
  return 0;
}

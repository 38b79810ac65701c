// Calls libgomp as GCC 13 to 16 compile their directives. The first argument names a case, and a second one
// plants a fault in it.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

void GOMP_target_enter_exit_data(int device, size_t count, void **addresses, size_t *sizes, uint16_t *kinds,
                                 unsigned flags, void **depend);
void GOMP_target_update_ext(int device, size_t count, void **addresses, size_t *sizes, uint16_t *kinds,
                            unsigned flags, void **depend);
void GOMP_target_ext(int device, void (*region)(void *), size_t count, void **addresses, size_t *sizes,
                     uint16_t *kinds, unsigned flags, void **depend, void **arguments);
void GOACC_parallel_keyed(int flags, void (*region)(void *), size_t count, void **addresses, size_t *sizes,
                          uint16_t *kinds, ...);
void GOMP_offload_register_ver(unsigned version, const void *table, int type, const void *data);
int omp_target_is_present(const void *address, int device);

enum { TO = 1, TOFROM = 3, PRESENT = 6, VALUE = 0x0d, RELEASE = 0x17, ATTACH = 0x50, DETACH = 0x51 };
enum { NO_DEVICE_CLAUSE = -1, HOST = -2, DEFAULT_DEVICE = -5, EXIT_DATA = 2, SELF = 2 };
enum { ROWS = 4, ROW_BYTES = 64, TWO_ROWS_BYTES = 128 };

static void region(void *data) { (void)data; }

static void data(int device, void *address, size_t size, uint16_t kind) {
  GOMP_target_enter_exit_data(device, 1, &address, &size, &kind, kind == RELEASE ? EXIT_DATA : 0, NULL);
}

static void target(void *address, size_t size, uint16_t kind) {
  GOMP_target_ext(NO_DEVICE_CLAUSE, region, 1, &address, &size, &kind, 0, NULL, (void *[]){NULL});
}

// acc parallel present(a[0:64]) self(!faulty)
static void self_clause(int faulty) {
  void *a = malloc(ROW_BYTES);
  GOACC_parallel_keyed(~(faulty ? 0 : SELF), region, 1, &a, (size_t[]){ROW_BYTES}, (uint16_t[]){PRESENT}, 0);
  free(a);
}

// omp target enter data device(omp_default_device), or in error device(omp_initial_device)
static void default_device(int faulty) {
  void *a = malloc(ROW_BYTES);
  data(faulty ? HOST : DEFAULT_DEVICE, a, ROW_BYTES, TO);
  target(a, ROW_BYTES, PRESENT);
  data(DEFAULT_DEVICE, a, ROW_BYTES, RELEASE);
  free(a);
}

static void default_device_in_routine(int faulty) {
  void *a = malloc(ROW_BYTES);
  if (!faulty) data(NO_DEVICE_CLAUSE, a, ROW_BYTES, TO);
  if (omp_target_is_present(a, DEFAULT_DEVICE))
    data(NO_DEVICE_CLAUSE, a, ROW_BYTES, RELEASE);
  else
    target(a, ROW_BYTES, PRESENT);
  free(a);
}

// map(iterator(i = 0:4), to: x[i][0:64]); in error, the exit leaves out the last row
static void iterator(int faulty) {
  char *x[ROWS];
  uintptr_t rows[1 + 2 * ROWS] = {ROWS}, pointers[1 + 2 * ROWS] = {ROWS};
  for (int i = 0; i < ROWS; i++) {
    x[i] = malloc(ROW_BYTES);
    rows[1 + 2 * i] = (uintptr_t)x[i];
    rows[2 + 2 * i] = ROW_BYTES;
    pointers[1 + 2 * i] = (uintptr_t)&x[i];
  }
  size_t iterated[] = {SIZE_MAX, SIZE_MAX};
  GOMP_target_enter_exit_data(NO_DEVICE_CLAUSE, 3, (void *[]){x, rows, pointers},
                              (size_t[]){sizeof x, SIZE_MAX, SIZE_MAX}, (uint16_t[]){TO, TO, ATTACH}, 0,
                              NULL);
  GOMP_target_update_ext(NO_DEVICE_CLAUSE, 1, (void *[]){rows}, iterated, (uint16_t[]){TO}, 0, NULL);
  target(x[ROWS - 1], ROW_BYTES, PRESENT);
  target(rows, SIZE_MAX, TOFROM);
  target((void *)1, SIZE_MAX, VALUE); // no table, whatever its size
  target(x, SIZE_MAX, ATTACH);        // nor is this, which GCC 16 passes for a base pointer
  if (faulty) rows[0] = ROWS - 1;
  GOMP_target_enter_exit_data(NO_DEVICE_CLAUSE, 2, (void *[]){pointers, rows}, iterated,
                              (uint16_t[]){DETACH, RELEASE}, EXIT_DATA, NULL);
  data(NO_DEVICE_CLAUSE, x, sizeof x, RELEASE);
  for (int i = 0; i < ROWS; i++) free(x[i]);
}

// It extends a mapping and never removes it, which is right only if nothing is mapped.
static void use_with_requirements(unsigned version, uintptr_t requirements) {
  GOMP_offload_register_ver(version << 16, NULL, 0, &requirements);
  void *a = malloc(TWO_ROWS_BYTES);
  data(NO_DEVICE_CLAUSE, a, ROW_BYTES, TO);
  target(a, TWO_ROWS_BYTES, TOFROM);
  free(a);
}

enum { UNIFIED_ADDRESS = 0x10, UNIFIED_SHARED_MEMORY = 0x20, SELF_MAPS = 0x400 };
static void shared_memory(int faulty) {
  use_with_requirements(2, faulty ? UNIFIED_ADDRESS : UNIFIED_SHARED_MEMORY);
}
// Before version 2 that word is a pointer, and its bits mean nothing.
static void self_maps(int faulty) { use_with_requirements(faulty ? 1 : 3, SELF_MAPS); }

int main(int argc, char **argv) {
#define CASE(name)                                                                                           \
  if (!strcmp(argv[1], #name)) return name(argc > 2), 0
  CASE(self_clause);
  CASE(default_device);
  CASE(default_device_in_routine);
  CASE(iterator);
  CASE(shared_memory);
  CASE(self_maps);
  return 99;
}

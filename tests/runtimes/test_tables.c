// What the rows of src/runtimes must keep to, and the look-ups in them.
#include "inject/interface.h"
#include "runtimes/calls.h"
#include "runtimes/statuses.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static void every_row_is_well_formed(void **state) {
  (void)state;
  for (const struct api *api = api_table; api < api_table + API_COUNT; api++) {
    struct operand operands[sizeof api->operands / sizeof(struct operand)];
    memcpy(operands, &api->operands, sizeof operands);
    for (size_t i = 0; i < sizeof operands / sizeof *operands; i++)
      if (operand_is_argument(operands[i]) && operands[i].value >= api->words)
        fail_msg("%s names an argument that it does not have", api->name);
    if (api_has(api, CALL_ACQUIRES) && api->type == TYPE_NO_HANDLE)
      fail_msg("%s acquires no type of handle", api->name);
    if (runtime_has(api->runtime, RUNTIME_HAS_HOOKS) && api->words > CHECKED_MOST_WORDS)
      fail_msg("%s has too many arguments for the kernel checker", api->name);
  }
}

static void only_runtimes_that_reach_the_checker_have_hooks(void **state) {
  (void)state;
  static const char *const hooks[API_COUNT] = {
#define ENTRY(name, declared_as, words, type, handler, hook, ...) #hook,
#include "runtimes/table.def"
  };
  for (size_t row = 0; row < API_COUNT; row++)
    if (strcmp(hooks[row], "NO_HOOK") != 0 && !runtime_has(api_table[row].runtime, RUNTIME_HAS_HOOKS))
      fail_msg("the hook of %s would never run", api_table[row].name);
}

static void every_runtime_is_well_formed(void **state) {
  (void)state;
  for (enum runtime runtime = 0; runtime < RUNTIME_COUNT; runtime++) {
    const struct runtime_row *row = &runtime_table[runtime];
    assert_int_equal(runtime_with_title(row->title), runtime);
    assert_int_equal(runtime_has(runtime, RUNTIME_IS_FOREIGN), row->why_unchecked != NULL);
    if (row->pool.block_type) assert_true(handle_has(handle_type_named(row->pool.block_type), TRAIT_POOLED));
    for (const char *const *trace = row->traces; trace && *trace; trace++)
      assert_in_range(strlen(*trace), 1, RUNTIME_LONGEST_TRACE);
  }
}

static void a_function_belongs_to_the_longest_prefix(void **state) {
  (void)state;
  const char *library = NULL;
  assert_int_equal(runtime_of_function("cuFileRead", &library), RUNTIME_CUFILE);
  assert_int_equal(runtime_of_function("cuInit", &library), RUNTIME_CUDA);
  assert_int_equal(runtime_of_function("cublasLtCreate", &library), RUNTIME_CUBLAS);
  assert_string_equal(library, "cublasLt");
  assert_int_equal(runtime_of_function("curl_easy_init", NULL), RUNTIME_NONE);
}

static void a_library_is_known_by_its_file_name(void **state) {
  (void)state;
  assert_int_equal(runtime_of_file("/opt/libcufft.so.11", RUNTIME_IS_LIBRARY), RUNTIME_CUFFT);
  assert_int_equal(runtime_of_file("/opt/libcufft/libmine.so", RUNTIME_IS_LIBRARY), RUNTIME_NONE);
  assert_int_equal(runtime_foreign("/usr/lib/libOpenCL.so.1", "/usr/lib/libc.so.6"), RUNTIME_OPENCL);
  assert_int_equal(runtime_foreign("/usr/lib/libOpenCL.so.1", "/usr/lib/hwloc_opencl.so"), RUNTIME_NONE);
}

static void each_runtime_numbers_its_own_errors(void **state) {
  (void)state;
  assert_string_equal(status_of("CUDART", 2).name, "CUDA_ERROR_OUT_OF_MEMORY");
  assert_int_equal(status_of("CUBLAS", 3).class, STATUS_OUT_OF_MEMORY);
  assert_int_equal(status_of("CUBLAS", 2).class, STATUS_ERROR);
  assert_string_equal(status_of("CUFILE", EBADF).meaning, strerror(EBADF));
  assert_null(status_of("CUFILE", 5999).meaning);
  assert_null(status_of("A_LATER_RUNTIME", 2).meaning);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_row_is_well_formed),
      cmocka_unit_test(only_runtimes_that_reach_the_checker_have_hooks),
      cmocka_unit_test(every_runtime_is_well_formed),
      cmocka_unit_test(a_function_belongs_to_the_longest_prefix),
      cmocka_unit_test(a_library_is_known_by_its_file_name),
      cmocka_unit_test(each_runtime_numbers_its_own_errors),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

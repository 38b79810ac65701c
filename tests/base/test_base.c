#include "../support/support.h"

#include "analyse/symbols/names.h"
#include "base/rangemap.h"
#include "base/text.h"

#include <stdlib.h>

static void assert_taken(char *text, const char *expected) {
  assert_string_equal(text, expected);
  free(text);
}

TEST(rangemap_agrees_with_an_array) {
  enum { KEYS = 3000 };
  static char values[KEYS];
  void *naive[KEYS] = {0};
  struct rangemap map = {0};
  uint64_t seed = 1;
  for (int step = 0; step < 200000; step++) {
    uint64_t key = random_below(&seed, KEYS), probe = random_below(&seed, KEYS), below = probe, above = probe;
    bool adding = step / 40000 % 2 == 0 && random_below(&seed, 4); // it fills and empties by turns
    assert_ptr_equal(adding ? rangemap_put(&map, key, &values[key]) : rangemap_remove(&map, key), naive[key]);
    naive[key] = adding ? &values[key] : NULL;
    while (below && !naive[below]) below--;
    while (above < KEYS - 1 && !naive[above]) above++;
    assert_ptr_equal(rangemap_get(&map, probe), naive[probe]);
    assert_ptr_equal(rangemap_at_or_below(&map, probe).value, naive[below]);
    assert_ptr_equal(rangemap_at_or_above(&map, probe).value, naive[above]);
  }
  rangemap_free(&map, NULL);
}

TEST(amounts_read_naturally) {
  assert_string_equal(text_bytes(1).text, "1 byte");
  assert_string_equal(text_bytes(9999).text, "9,999 bytes");
  assert_string_equal(text_bytes(800000).text, "800 kB");
  assert_string_equal(text_bytes(999999).text, "1.0 MB");
  assert_string_equal(text_bytes(UINT64_MAX).text, "18.4 EB");
  assert_string_equal(text_count(1200, "code library").text, "1,200 code libraries");
  assert_string_equal(text_count(2, "CUDA array").text, "2 CUDA arrays");
  assert_string_equal(text_count(0, "kernel launch").text, "0 kernel launches");
}

TEST(text_stays_text) {
  assert_taken(text_escaped("Zoë\t\033[2J", false), "Zoë\t\033[2J");
  assert_taken(text_escaped("Zoë\t\033[2J\n\xc2\x9b", true), "Zoë\t\\x1b[2J\\x0a\\xc2\\x9b");
  assert_taken(text_escaped("\xff\xc0\x80\xed\xa0\x80\xe2\x82", false),
               "\\xff\\xc0\\x80\\xed\\xa0\\x80\\xe2\\x82");
}

TEST(names_are_as_written) {
  assert_taken(names_readable("_ZN11HitProducerC2Ev.constprop.0"), "HitProducer::HitProducer()");
  assert_taken(names_readable("step._omp_fn.1"), "step");
  assert_taken(names_readable("__solver_MOD_set_up"), "solver::set_up");
  assert_taken(names_bare("float* gpu::allocate<float, std::less<int> >(unsigned long)"), "gpu::allocate");
  assert_taken(names_bare("(anonymous namespace)::Pool<int>::get(int) const"), "Pool::get");
  char *symbol = text_format("_ZN7cutlass13device_kernelI2000a%01999dEEvT_", 0);
  assert_taken(names_of_kernel(symbol), "cutlass::device_kernel");
  free(symbol);
  assert_taken(names_bare("Task::operator()(int) const"), "Task::operator()");
  assert_taken(names_bare("Pool::operator new(unsigned long)"), "Pool::operator new");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(rangemap_agrees_with_an_array), cmocka_unit_test(amounts_read_naturally),
      cmocka_unit_test(text_stays_text), cmocka_unit_test(names_are_as_written)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}

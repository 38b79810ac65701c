// Which of the user's functions a finding looks through, and C++'s ways of freeing memory.
// build: g++ -g -O0 -fopenacc -foffload=disable
// build: g++ -g -O2 -fopenacc -foffload=disable -fno-optimize-sibling-calls -Wl,-z,now -l:libjemalloc.so.2
#include "case.h"
#include <openacc.h>

#include <memory>
#include <vector>

NOINLINE static void *device_alloc(size_t bytes) {
  void *block = acc_malloc(bytes); // expect(wrapper_with_one_caller): leak
  if (!block) abort();
  return block;
}
template <class T> static T *device_array(size_t count) { return (T *)device_alloc(count * sizeof(T)); }
NOINLINE static int alloc_into(void **block, size_t bytes) { return !(*block = acc_malloc(bytes)); }
NOINLINE static void device_free(void *block) { acc_free(block); }

CASE(wrapper_with_one_caller) { device_alloc(64); }

CASE(wrapper_named_by_the_user) { // options(wrapper_named_by_the_user): --wrapper device_*
  device_alloc(64);               // expect(wrapper_named_by_the_user): leak
}

CASE(same_size_through_one_wrapper) {
  void *block;
  alloc_into(&block, 64); // expect(same_size_through_one_wrapper): leak count=1
  alloc_into(&block, 64); // expect(same_size_through_one_wrapper): leak count=1
}

CASE(two_layers_of_wrappers) {
  device_free(device_alloc(8));
  device_array<float>(10);  // expect(two_layers_of_wrappers): leak bytes=40
  device_array<double>(10); // expect(two_layers_of_wrappers): leak bytes=80
}

CASE(released_twice_through_wrapper) { // may-die(released_twice_through_wrapper)
  void *block = acc_malloc(64);
  device_free(block); // relate(released_twice_through_wrapper): freed
  device_free(block); // expect(released_twice_through_wrapper): bad-release
}

NOINLINE static void step(size_t cells) {
  void *scratch = acc_malloc(cells); // expect(worker_with_two_callers): leak count=2 bytes=300
  acc_memcpy_to_device(scratch, &cells, sizeof cells);
}
CASE(worker_with_two_callers) {
  step(100);
  step(200);
}

NOINLINE static void scale(double *values, int count) {
  acc_copyin(values, count * sizeof *values); // expect(mapper_with_two_callers): stale-mapping count=2
  for (int i = 0; i < count; i++) values[i] *= 2;
  acc_update_device(values, count * sizeof *values);
}
CASE(mapper_with_two_callers) {
  std::vector<double> a(10), b(20);
  scale(a.data(), 10);
  scale(b.data(), 20);
}

struct Buffer {
  void *data;
  explicit Buffer(size_t bytes) : data(acc_malloc(bytes)) {}
  ~Buffer() { acc_free(data); }
};
CASE(owner_never_destroyed) {
  Buffer scoped(100);
  new Buffer(200); // expect(owner_never_destroyed): leak bytes=200
}

struct Careless {
  void *data;
  explicit Careless(size_t bytes) : data(acc_malloc(bytes)) {} // expect(class_never_releases): leak count=2
};
CASE(class_never_releases) {
  Careless a(100);
  Careless b(200);
}

NOINLINE static void delete_each_way(bool unmap) {
  struct alignas(128) Wide { char bytes[128]; };
  auto single = std::make_unique<long>();
  auto array = std::make_unique<long[]>(10);
  auto wide = std::make_unique<Wide>();
  std::vector<long> growing(10);
  acc_copyin(single.get(), 8);    // expect(deleted_while_mapped): stale-mapping
  acc_copyin(array.get(), 80);    // expect(deleted_while_mapped): stale-mapping
  acc_copyin(wide.get(), 128);    // expect(deleted_while_mapped): stale-mapping
  acc_copyin(growing.data(), 80); // expect(deleted_while_mapped): stale-mapping
  if (unmap) acc_delete(single.get(), 8), acc_delete(array.get(), 80), acc_delete(wide.get(), 128), acc_delete(growing.data(), 80);
  growing.resize(1000); // relate(deleted_while_mapped): freed
}
CASE(deleted_while_mapped) { delete_each_way(false); }
CASE(deleted_after_unmapping) { delete_each_way(true); }

static struct Global {
  void *data;
  ~Global() { acc_free(data); }
} global;
CASE(released_by_static_destructor) { global.data = acc_malloc(64); }

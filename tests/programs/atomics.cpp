// Uses each kind of access that a compiler instruments, and prints the results.
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <memory>
#include <thread>

namespace {
template <typename Value> void use_atomics() {
  Value value = 0;
  __atomic_store_n(&value, 12, __ATOMIC_RELEASE);
  const Value results[] = {
      __atomic_fetch_add(&value, 5, __ATOMIC_RELAXED),  __atomic_fetch_sub(&value, 2, __ATOMIC_SEQ_CST),
      __atomic_fetch_and(&value, 6, __ATOMIC_SEQ_CST),  __atomic_fetch_or(&value, 8, __ATOMIC_SEQ_CST),
      __atomic_fetch_xor(&value, 3, __ATOMIC_SEQ_CST),  __atomic_fetch_nand(&value, 7, __ATOMIC_SEQ_CST),
      __atomic_exchange_n(&value, 40, __ATOMIC_SEQ_CST)};
  for (Value result : results) printf("%d ", static_cast<int>(result));
  Value expected = 1;
  for (int attempt = 0; attempt < 2; attempt++)
    printf("%d ",
           __atomic_compare_exchange_n(&value, &expected, 50, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST));
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  printf("%d %d\n", static_cast<int>(expected), static_cast<int>(__atomic_load_n(&value, __ATOMIC_ACQUIRE)));
}

struct Shape {
  virtual ~Shape() = default;
  virtual int corners() const { return 0; }
};
struct Square : Shape {
  int corners() const override { return 4; }
};

struct __attribute__((packed)) Packed {
  char tag;
  volatile int64_t number;
  char text[100];
};
Packed first, second;
int total;

void add_up() {
  for (int i = 0; i < 100000; i++) __atomic_fetch_add(&total, 1, __ATOMIC_RELAXED);
}
} // namespace

int main() {
  use_atomics<int8_t>();
  use_atomics<int16_t>();
  use_atomics<int32_t>();
  use_atomics<int64_t>();
  use_atomics<__int128>();
  std::thread other(add_up);
  add_up();
  other.join();
  const std::shared_ptr<Shape> shape = std::make_shared<Square>();
  first.number = 77;
  memset(first.text, 'x', 3);
  second = first;
  printf("%d %d %d %s\n", total, shape->corners(), static_cast<int>(second.number), second.text);
}

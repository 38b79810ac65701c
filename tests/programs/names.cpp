// A leak in an inlined member function of a template, reached through the standard library.
#include <openacc.h>

#include <functional>

namespace detector {
template <class T> struct Buffer {
  void *data;
  __attribute__((always_inline)) Buffer() {
    data = acc_malloc(sizeof(T)); // the leak
  }
};

__attribute__((noinline)) void *set_up(int /*cells*/) {
  Buffer<double> buffer; // the inlined call
  asm volatile("");
  return buffer.data;
}
} // namespace detector

int main() {
  try {
    std::function<void()>([] { throw !detector::set_up(1); })();
  } catch (bool) {
    return 0;
  }
  return 1;
}

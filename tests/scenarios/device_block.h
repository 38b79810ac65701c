// For the scenarios of --kernels.
#include "case.h"

#include <vector>

#define MUST(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: not so: %s\n", __LINE__, #condition), exit(1)))
#define OK(call) MUST((call) == 0)

enum Content { ZEROS, UNWRITTEN };

template <class T> struct Block {
  T *p;
  size_t n;
  explicit Block(size_t length, Content content = ZEROS) : n(length) {
    OK(cudaMalloc(&p, n * sizeof(T)));
    if (content == ZEROS) OK(cudaMemset(p, 0, n * sizeof(T)));
  }
  ~Block() { cudaFree(p); }
  std::vector<T> read() const {
    std::vector<T> host(n);
    OK(cudaMemcpy(host.data(), p, n * sizeof(T), cudaMemcpyDeviceToHost));
    return host;
  }
};

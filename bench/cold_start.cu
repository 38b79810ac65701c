// A small, correct group-by and join on Thrust and CUB. It has many large kernels and little work, so the
// time of the whole process with empty caches is mostly that of adding the checks.
#include "ok.h"

#include <cub/cub.cuh>
#include <thrust/binary_search.h>
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/set_operations.h>
#include <thrust/sort.h>
#include <thrust/tabulate.h>
#include <thrust/unique.h>

using Numbers = thrust::device_vector<int>;
constexpr int COUNT = 4000003, KEY_LIMIT = 100000;

struct Hash {
  unsigned limit;
  __device__ int operator()(unsigned i) const {
    i *= 2654435761u;
    return (i ^ i >> 15) % limit;
  }
};

struct Row {
  int key;
  double value;
};

struct MakeRow {
  __device__ Row operator()(int i) const { return {Hash{1000}(i), 1.0 * i}; }
};

struct ByKey {
  __device__ bool operator()(Row a, Row b) const { return a.key < b.key; }
};

struct IsOdd {
  __device__ bool operator()(int x) const { return x & 1; }
};

static void count_into_bins(const int *keys, int *bins) {
  size_t bytes = 0;
  void *scratch = nullptr;
  OK(cub::DeviceHistogram::HistogramEven(scratch, bytes, keys, bins, 101, 0, KEY_LIMIT, COUNT));
  OK(cudaMalloc(&scratch, bytes));
  OK(cub::DeviceHistogram::HistogramEven(scratch, bytes, keys, bins, 101, 0, KEY_LIMIT, COUNT));
  OK(cudaFree(scratch));
}

static void query() {
  Numbers keys(COUNT), values(COUNT), group_keys(COUNT), sums(COUNT), odd_keys(COUNT), positions(COUNT);
  thrust::tabulate(keys.begin(), keys.end(), Hash{KEY_LIMIT});
  thrust::tabulate(values.begin(), values.end(), Hash{100});
  thrust::sort_by_key(keys.begin(), keys.end(), values.begin());
  auto groups_end =
      thrust::reduce_by_key(keys.begin(), keys.end(), values.begin(), group_keys.begin(), sums.begin()).first;
  auto odd_end = thrust::copy_if(keys.begin(), keys.end(), odd_keys.begin(), IsOdd());
  odd_end = thrust::unique(odd_keys.begin(), odd_end);
  auto both_end =
      thrust::set_intersection(group_keys.begin(), groups_end, odd_keys.begin(), odd_end, positions.begin());
  thrust::lower_bound(group_keys.begin(), groups_end, keys.begin(), keys.end(), positions.begin());
  thrust::inclusive_scan(values.begin(), values.end(), values.begin());

  thrust::device_vector<Row> rows(COUNT / 4);
  thrust::tabulate(rows.begin(), rows.end(), MakeRow());
  thrust::stable_sort(rows.begin(), rows.end(), ByKey());
  count_into_bins(keys.data().get(), odd_keys.data().get());

  printf("%td %td %td %d %g %d %lld\n", groups_end - group_keys.begin(), odd_end - odd_keys.begin(),
         both_end - positions.begin(), (int)values.back(), ((Row)rows[777]).value, (int)odd_keys[5],
         thrust::reduce(positions.begin(), positions.end(), 0ll));
}

int main() {
  for (int round = 0; round < 5; round++) query();
}

// Kernels from the toolkit's header libraries, for the rewriter to be tried on. It is never run.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cub/cub.cuh>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

namespace cg = cooperative_groups;

#if defined(WITH_THRUST)
int with_thrust(int *values, int count) {
  thrust::sort(thrust::device, values, values + count);
  thrust::inclusive_scan(thrust::device, values, values + count, values);
  return thrust::reduce(thrust::device, values, values + count);
}
#elif defined(WITH_CUB)
void with_cub(void *work, size_t bytes, const float *in, float *out, int *bins, int count) {
  cub::DeviceSelect::Unique(work, bytes, in, out, bins, count);
  cub::DeviceHistogram::HistogramEven(work, bytes, in, bins, 17, 0.0f, 1.0f, count);
}

__global__ void sort_block(int *values) {
  int own[2] = {values[threadIdx.x], values[threadIdx.x + 128]};
  cub::BlockRadixSort<int, 128, 2>().Sort(own);
  cub::StoreDirectBlocked(threadIdx.x, values, own);
}
#else
__global__ void with_groups(int *values) {
  __shared__ int staged[128];
  auto block = cg::this_thread_block();
  cg::memcpy_async(block, staged, values, sizeof staged);
  cg::wait(block);
  int sum = cg::reduce(cg::tiled_partition<16>(block), staged[threadIdx.x], cg::plus<int>());
  if (sum % 2) sum = cg::inclusive_scan(cg::coalesced_threads(), sum);
  cg::this_grid().sync();
  values[threadIdx.x] = sum;
}
#endif

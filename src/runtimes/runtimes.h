// The runtimes whose calls gputally intercepts.
#pragma once

enum runtime {
  RUNTIME_CUDA = 1,
  RUNTIME_CUBLAS,
  RUNTIME_CUFFT,
  RUNTIME_CUDNN,
  RUNTIME_CUSPARSE,
  RUNTIME_CUSOLVER,
  RUNTIME_CURAND,
  RUNTIME_NCCL,
  RUNTIME_NVRTC,
  RUNTIME_NVJITLINK,
  RUNTIME_CUFILE,
  RUNTIME_POOL,    // and marks
  RUNTIME_OPENACC, // from here on they are offload runtimes, whose calls return no status
  RUNTIME_OPENMP,
  RUNTIME_OFFLOAD_CALLBACK,
  RUNTIME_OFFLOAD_REGION, // no row has it: it marks a call that may run the program's own code
};

// Each kind of thing that the driver hands out: leaked, and given back.
// build: nvcc -g -O1 -arch=native -lcuda
#include "case.h"
#include <cuda.h>
#include <sys/wait.h>
#include <unistd.h>

#define DONE cudaDeviceSynchronize()
#define OK(call) if (int code = (call)) fprintf(stderr, "line %d: %d\n", __LINE__, code), exit(9)

__global__ void touch(int *p) { *p = 1; }
__device__ int table[256];

static const char ptx[] = ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry nothing() { ret; }\n";
static const size_t granule = 2 << 20;

static CUmemAllocationProp on_device() {
  CUmemAllocationProp prop = {};
  prop.type = CU_MEM_ALLOCATION_TYPE_PINNED, prop.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  return prop;
}

static cudaMemPoolProps pool_on_device() {
  cudaMemPoolProps props = {};
  props.allocType = cudaMemAllocationTypePinned, props.location.type = cudaMemLocationTypeDevice;
  return props;
}

NOINLINE static void images(bool release) {
  cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaArray_t array; cudaMipmappedArray_t levels; cudaTextureObject_t texture; cudaSurfaceObject_t surface;
  OK(cudaMallocArray(&array, &format, 64, 32, cudaArraySurfaceLoadStore));       // expect(images_leaked): leak resource=array bytes=8192
  OK(cudaMallocMipmappedArray(&levels, &format, make_cudaExtent(16, 16, 0), 2)); // expect(images_leaked): leak resource=array bytes=1280
  cudaResourceDesc resource = {}; cudaTextureDesc sampling = {};
  resource.resType = cudaResourceTypeArray, resource.res.array.array = array;
  OK(cudaCreateTextureObject(&texture, &resource, &sampling, NULL)); // expect(images_leaked): leak resource=texture
  OK(cudaCreateSurfaceObject(&surface, &resource));                  // expect(images_leaked): leak resource=surface
  if (!release) return;
  OK(cudaDestroySurfaceObject(surface)); OK(cudaDestroyTextureObject(texture));
  OK(cudaFreeMipmappedArray(levels)); OK(cudaFreeArray(array));
}
CASE(images_leaked) { images(false); }
CASE(images_released) { images(true); }

NOINLINE static void pools(bool release) {
  cudaMemPoolProps props = pool_on_device();
  cudaMemPool_t pool; void *a, *b; cudaPitchedPtr volume;
  OK(cudaMemPoolCreate(&pool, &props));                  // expect(pool_leaked): leak resource=memory-pool
  OK(cudaMallocFromPoolAsync(&a, 5000, pool, 0));        // expect(pool_leaked): leak resource=device-memory bytes=5000
  OK(cudaMalloc3D(&volume, make_cudaExtent(512, 2, 3))); // expect(pool_leaked): leak bytes=3072
  OK(cudaMalloc(&b, 64)); OK(cudaFreeAsync(b, 0));
  if (release) { OK(cudaFree(a)); OK(cudaFree(volume.ptr)); OK(cudaMemPoolDestroy(pool)); }
  DONE;
}
CASE(pool_leaked) { pools(false); }
CASE(pool_released) { pools(true); }

NOINLINE static void virtual_memory(bool release) {
  CUmemAllocationProp prop = on_device();
  CUdeviceptr at;
  cudaFree(0);
  OK(cuMemAddressReserve(&at, 2 * granule, 0, 0, 0)); // expect(virtual_memory_leaked): leak resource=address-range bytes=4194304
  for (volatile int i = 0; i < 2; i++) {
    CUmemGenericAllocationHandle handle;
    OK(cuMemCreate(&handle, granule, &prop, 0));
    OK(cuMemMap(at + i * granule, granule, 0, handle, 0)); // expect(virtual_memory_leaked): leak resource=virtual-mapping count=2
    OK(cuMemRelease(handle));
  }
  CUmemAccessDesc access = {prop.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  OK(cuMemSetAccess(at, 2 * granule, &access, 1));
  OK(cuMemsetD8(at, 0, 2 * granule));
  CUmemGenericAllocationHandle again;
  OK(cuMemRetainAllocationHandle(&again, (void *)at)); OK(cuMemRelease(again));
  DONE;
  if (release) { OK(cuMemUnmap(at, 2 * granule)); OK(cuMemAddressFree(at, 2 * granule)); }
}
CASE(virtual_memory_leaked) { virtual_memory(false); }
CASE(virtual_memory_released) { virtual_memory(true); }

NOINLINE static void driver_objects(bool release) {
  CUcontext context; CUmodule module; CUlibrary library; CUlinkState linker;
  OK(cuInit(0));
  OK(cuCtxCreate(&context, NULL, 0, 0));                                // expect(driver_objects_leaked): leak resource=context
  OK(cuModuleLoadData(&module, ptx));                                   // expect(driver_objects_leaked): leak resource=module
  OK(cuLibraryLoadData(&library, ptx, NULL, NULL, 0, NULL, NULL, 0));   // expect(driver_objects_leaked): leak resource=module
  OK(cuLinkCreate(0, NULL, NULL, &linker));                             // expect(driver_objects_leaked): leak resource=linker
  if (!release) return;
  OK(cuLinkDestroy(linker)); OK(cuLibraryUnload(library)); OK(cuModuleUnload(module)); OK(cuCtxDestroy(context));
}
CASE(driver_objects_leaked) { driver_objects(false); }
CASE(driver_objects_released) { driver_objects(true); }

CASE(one_of_two_contexts_destroyed) {
  CUcontext first, second; CUdeviceptr a, b;
  OK(cuInit(0));
  OK(cuCtxCreate(&first, NULL, 0, 0)); OK(cuMemAlloc(&a, 100));
  OK(cuCtxCreate(&second, NULL, 0, 0));
  OK(cuMemAlloc(&b, 200)); // expect(one_of_two_contexts_destroyed): leak bytes=200
  OK(cuCtxDestroy(second)); // relate(one_of_two_contexts_destroyed): context-ended
  OK(cuMemFree(a)); OK(cuCtxDestroy(first));
}

CASE(reset_with_nothing_held) {
  for (int i = 0; i < 2; i++) {
    int *p;
    OK(cudaMalloc(&p, 4)); touch<<<1, 1>>>(p); OK(cudaFree(p)); OK(cudaDeviceReset());
  }
}

NOINLINE static void captured(int launches, bool frees_inside, bool frees_outside) {
  cudaStream_t stream; cudaGraph_t graph; cudaGraphExec_t executable; int *p;
  OK(cudaStreamCreate(&stream));
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  OK(cudaMallocAsync(&p, 4096, stream)); // expect(graph_allocation_leaked): leak bytes=4096 count=1
  touch<<<1, 1, 0, stream>>>(p);
  if (frees_inside) OK(cudaFreeAsync(p, stream));
  OK(cudaStreamEndCapture(stream, &graph));
  OK(cudaGraphInstantiate(&executable, graph, 0)); OK(cudaGraphDestroy(graph));
  for (int i = 0; i < launches; i++) {
    OK(cudaGraphLaunch(executable, stream));
    if (frees_outside) OK(cudaFreeAsync(p, stream));
  }
  OK(cudaStreamSynchronize(stream)); OK(cudaGraphExecDestroy(executable)); OK(cudaStreamDestroy(stream));
}
CASE(graph_allocation_leaked) { captured(1, false, false); }
CASE(graph_frees_its_allocation) { captured(3, true, false); }
CASE(graph_allocation_freed_after_each_launch) { captured(3, false, true); }
CASE(graph_never_launched) { captured(0, false, false); }

NOINLINE static void built_by_hand(bool release) {
  cudaGraph_t graph; cudaGraphExec_t executable; cudaGraphNode_t first, second, freeing;
  cudaMemAllocNodeParams old_form = {};
  old_form.poolProps = pool_on_device(), old_form.bytesize = 1000;
  cudaGraphNodeParams new_form = {cudaGraphNodeTypeMemAlloc};
  new_form.alloc.poolProps = pool_on_device(), new_form.alloc.bytesize = 2000;
  OK(cudaGraphCreate(&graph, 0));
  OK(cudaGraphAddMemAllocNode(&first, graph, NULL, 0, &old_form)); // expect(graph_nodes_leaked): leak bytes=1000
  OK(cudaGraphAddNode(&second, graph, NULL, NULL, 0, &new_form));  // expect(graph_nodes_leaked): leak bytes=2000
  if (release) OK(cudaGraphAddMemFreeNode(&freeing, graph, &first, 1, old_form.dptr));
  OK(cudaGraphInstantiate(&executable, graph, 0)); // expect(graph_nodes_leaked): leak resource=graph
  OK(cudaGraphLaunch(executable, 0));
  DONE;
  if (release) { OK(cudaFree(new_form.alloc.dptr)); OK(cudaGraphExecDestroy(executable)); }
  OK(cudaGraphDestroy(graph));
}
CASE(graph_nodes_leaked) { built_by_hand(false); }
CASE(graph_nodes_released) { built_by_hand(true); }

CASE(graphs_that_others_own) {
  cudaStream_t stream; cudaGraph_t graph, body, child; cudaGraphNode_t node; int *p;
  cudaGraphNodeParams condition = {cudaGraphNodeTypeConditional}, adoption = {cudaGraphNodeTypeGraph};
  OK(cudaStreamCreate(&stream)); OK(cudaMalloc(&p, 4)); OK(cudaGraphCreate(&graph, 0)); OK(cudaGraphCreate(&child, 0));
  OK(cudaGraphConditionalHandleCreate(&condition.conditional.handle, graph));
  condition.conditional.type = cudaGraphCondTypeIf, condition.conditional.size = 1;
  OK(cudaGraphAddNode(&node, graph, NULL, NULL, 0, &condition));
  OK(cudaStreamBeginCaptureToGraph(stream, condition.conditional.phGraph_out[0], NULL, NULL, 0, cudaStreamCaptureModeGlobal));
  touch<<<1, 1, 0, stream>>>(p);
  OK(cudaStreamEndCapture(stream, &body));
  adoption.graph.graph = child, adoption.graph.ownership = cudaGraphChildGraphOwnershipMove;
  OK(cudaGraphAddNode(&node, graph, NULL, NULL, 0, &adoption));
  cudaUserObject_t object;
  OK(cudaUserObjectCreate(&object, malloc(1), free, 2, cudaUserObjectNoDestructorSync));
  OK(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove)); OK(cudaUserObjectRelease(object, 1));
  OK(cudaGraphDestroy(graph)); OK(cudaFree(p)); OK(cudaStreamDestroy(stream));
}

NOINLINE static void share(bool release) {
  int channel[2], status;
  struct { cudaIpcMemHandle_t memory; cudaIpcEventHandle_t event; } handles;
  void *p; cudaEvent_t event;
  OK(pipe(channel));
  if (!fork()) {
    OK(read(channel[0], &handles, sizeof handles) != sizeof handles);
    OK(cudaIpcOpenMemHandle(&p, handles.memory, cudaIpcMemLazyEnablePeerAccess)); // expect(shared_memory_leaked): leak resource=ipc-memory bytes=4194304
    OK(cudaIpcOpenEventHandle(&event, handles.event));                            // expect(shared_memory_leaked): leak resource=event
    OK(cudaMemset(p, 0, 2 * granule)); DONE;
    if (release) { OK(cudaIpcCloseMemHandle(p)); OK(cudaEventDestroy(event)); }
    exit(0);
  }
  OK(cudaMalloc(&p, 2 * granule)); OK(cudaEventCreate(&event, cudaEventInterprocess | cudaEventDisableTiming));
  OK(cudaIpcGetMemHandle(&handles.memory, p)); OK(cudaIpcGetEventHandle(&handles.event, event));
  OK(write(channel[1], &handles, sizeof handles) != sizeof handles);
  wait(&status);
  OK(status); OK(cudaEventDestroy(event)); OK(cudaFree(p));
}
CASE(shared_memory_leaked) { share(false); }
CASE(shared_memory_released) { share(true); }

CASE(ordinary_program) {
  int *managed, *pinned, host[256] = {}, *registered = (int *)aligned_alloc(4096, 8192), devices;
  cudaDeviceProp properties; cudaPointerAttributes attributes; cudaFuncAttributes kernel; size_t free_bytes, all_bytes;
  OK(cudaGetDeviceCount(&devices)); OK(cudaGetDeviceProperties(&properties, 0)); OK(cudaMemGetInfo(&free_bytes, &all_bytes));
  OK(cudaMallocManaged(&managed, 1024)); OK(cudaHostAlloc(&pinned, 1024, cudaHostAllocMapped)); OK(cudaHostRegister(registered, 8192, 0));
  OK(cudaPointerGetAttributes(&attributes, host)); OK(cudaFuncGetAttributes(&kernel, touch));
  OK(cudaMemcpyToSymbol(table, host, sizeof host)); OK(cudaMemcpyFromSymbol(pinned, table, sizeof host));
  OK(cudaMemcpy(managed, registered, 1024, cudaMemcpyDefault)); OK(cudaMemcpy(host, pinned, 1024, cudaMemcpyHostToHost));
  touch<<<1, 1>>>(managed); DONE;
  void *nothing;
  OK(cudaMalloc(&nothing, 0)); OK(cudaFree(nothing)); OK(cudaMallocHost(&nothing, 0)); OK(cudaFreeHost(nothing));
  OK(cudaHostUnregister(registered)); OK(cudaFreeHost(pinned)); OK(cudaFree(managed));
}

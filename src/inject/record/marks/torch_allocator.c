// The allocator is a C++ object, and all tensors come from its virtual function `allocate`. That has no
// exported name, so its entry in the table of virtual functions is replaced. The table is laid out by the
// Itanium C++ ABI, in the order of the declarations in c10/core/Allocator.h.
#include "inject/record/marks/torch_allocator.h"

#include "base/log.h"
#include "inject/record/loader/binding.h"
#include "inject/record/loader/objects.h"
#include "inject/record/loader/relocations.h"
#include "inject/record/marks/tensor_requests.h"

#include <string.h>

#define LIBRARY "libc10_cuda.so"
#define ALLOCATOR "_ZN3c104cuda20CUDACachingAllocator9allocatorE"
#define ALLOCATORS_CLASS "N3c104cuda20CUDACachingAllocator6Native22NativeCachingAllocatorE"
#define GET_CURRENT_STREAM "_ZN3c104cuda20getCurrentCUDAStreamEa"
#define HANDLE_OF_STREAM "_ZNK3c104cuda10CUDAStream6streamEv"
#define IS_SIMPLE_DATA_PTR "_ZNK3c109Allocator18is_simple_data_ptrERKNS_7DataPtrE"

// Two destructors come first. The function after `allocate` has a name, which shows that the order is as we
// think. It has been there since PyTorch 2.3.
enum { SLOT_OF_TYPE = -1, SLOT_OF_ALLOCATE = 2, SLOT_OF_IS_SIMPLE_DATA_PTR = 3 };
enum { CURRENT_DEVICE = -1 };

struct type_info {
  const void *virtual_functions;
  const char *name;
};

// c10::DataPtr, which is returned in memory, and c10::cuda::CUDAStream, which is returned in registers.
struct data_pointer {
  uint64_t words[4];
};
struct torch_stream {
  uint64_t device, id;
};

typedef struct data_pointer allocate_function(void *allocator, size_t bytes);

static allocate_function *real_allocate;
static struct torch_stream (*get_current_stream)(int8_t device);
static uint64_t (*handle_of_stream)(const struct torch_stream *stream);

enum state { NOT_FOUND, BEING_EXAMINED, TAKES_REQUESTS, LEFT_ALONE };
static _Atomic enum state state;
static _Atomic bool has_looked; // since the last library was opened

// PyTorch's exceptions pass through here, so nothing is left to do after its calls.
static struct data_pointer allocate_with_gap(void *allocator, size_t bytes) {
  if (bytes) {
    struct torch_stream stream = get_current_stream(CURRENT_DEVICE);
    bytes = tensor_requests_begin(
        (struct pool_request){.pool = POOL_OF_PYTORCH, .bytes = bytes, .stream = handle_of_stream(&stream)});
  }
  return real_allocate(allocator, bytes);
}

// The other allocators, such as the cudaMallocAsync backend, pass each size on to the driver as it is.
static bool is_caching_allocator(void *const *virtual_functions) {
  const struct type_info *type = virtual_functions[SLOT_OF_TYPE];
  return type && !strcmp(type->name, ALLOCATORS_CLASS);
}

static enum state examine(void *library) {
  void ***const *allocator = binding_symbol(library, ALLOCATOR);
  if (!allocator) return LEFT_ALONE;
  if (!*allocator) return NOT_FOUND; // the library's constructors have yet to run
  void **virtual_functions = **allocator;
  get_current_stream = binding_symbol(library, GET_CURRENT_STREAM);
  handle_of_stream = binding_symbol(library, HANDLE_OF_STREAM);
  void *is_simple_data_ptr = binding_symbol(library, IS_SIMPLE_DATA_PTR);
  if (!get_current_stream || !handle_of_stream || !is_simple_data_ptr) return LEFT_ALONE;
  if (!is_caching_allocator(virtual_functions)) return LEFT_ALONE;
  if (virtual_functions[SLOT_OF_IS_SIMPLE_DATA_PTR] != is_simple_data_ptr) return LEFT_ALONE;

  real_allocate = virtual_functions[SLOT_OF_ALLOCATE];
  if (!relocations_replace(&virtual_functions[SLOT_OF_ALLOCATE], allocate_with_gap)) return LEFT_ALONE;
  LOG("takes the requests to PyTorch's allocator");
  return TAKES_REQUESTS;
}

void torch_allocator_notice_library(void) { has_looked = false; }

void torch_allocator_look(void) {
  if (has_looked) return;
  has_looked = true;
  if (state != NOT_FOUND || !objects_function(NULL, GET_CURRENT_STREAM)) return;
  enum state expected = NOT_FOUND;
  if (!atomic_compare_exchange_strong(&state, &expected, BEING_EXAMINED)) return;
  int saved = binding_begin_lookups();
  void *library = binding_pin_object(LIBRARY); // for good, since we call its functions
  state = library ? examine(library) : LEFT_ALONE;
  binding_end_lookups(saved);
  if (state == NOT_FOUND) has_looked = false;
}

void torch_allocator_notice_block(void) {
  if (state == NOT_FOUND) {
    has_looked = false;
    torch_allocator_look();
    enum state expected = NOT_FOUND;
    atomic_compare_exchange_strong(&state, &expected, LEFT_ALONE);
  }
  if (state == LEFT_ALONE) tensor_requests_report_unseen(POOL_OF_PYTORCH);
}

// How the recorder and the kernel checker, a library that it loads under --kernels, talk to each other.
//
// The checker stands in for the driver: the recorder's handlers see the program's own arguments and results.
#pragma once

#include "format/spool.h"
#include "runtimes/calls.h"
#include "runtimes/library_work.h"

#define CHECKER_FILE_NAME "libgputally-kernels.so"

enum { CHECKED_MOST_WORDS = 16 };
struct checked_call {
  uint64_t arguments[CHECKED_MOST_WORDS]; // a copy, which the checker may change
  const struct api *api;                  // its row in the table of calls
  struct call *call;                      // the recorder's
};

struct recorder {
  uint32_t (*forward)(const struct checked_call *call); // makes the real call with its present arguments
  uint32_t (*stack_of)(const struct checked_call *call);
  // Gives the call's return addresses, from the innermost, and how many there are.
  size_t (*callers_of)(const struct checked_call *call, uint64_t addresses[STACK_MAX_DEPTH]);
  void (*record_call_site)(const struct checked_call *call, struct event *event);
  // Records the call's launch, which has succeeded, with its stack and stream. Returns the number of its
  // operation, for DESCRIBE_ACCESS. The name may be NULL.
  uint64_t (*number_launch)(const struct checked_call *call, const char *kernel_name);
  // The number in the records of the stream that has this handle in the call, or 0.
  uint32_t (*stream_number)(const struct checked_call *call, uint64_t handle);
  bool (*has_several_streams)(void); // of the program's own, whether or not they have been used
  // The call's kernel may poll a flag, which is noted before the launch; or set one, which is noted after it.
  // For any other call with a stream, the latter makes that stream's work so far count as awaited.
  void (*note_flag_use)(const struct checked_call *call, bool waits);
  void (*describe)(const struct description *description);             // from any thread
  void *(*sibling)(const struct checked_call *call, const char *name); // another function of its library
  struct control *(*control)(void);
  // Adds a line to the log of --log, if there is one. It must hold no arguments or environment values.
  __attribute__((format(printf, 1, 2))) void (*log)(const char *format, ...);
  // Ends this process's recording after an internal error, so that the run is no pass. The checker is still
  // given every call, since the program goes on using the memory and modules that the checker has replaced.
  void (*stop_checking)(const char *failure);
  // An execve whose program is no part of the run. It is safe after vfork.
  int (*exec_unrecorded)(const char *path, char *const arguments[], char *const environment[]);
};

// What an OpenACC or OpenMP directive is about to do with a range of host memory.
enum mapping_news {
  MAPPED_NEWLY,
  MAPPED_AND_COPIED,       // in either direction, before the directive returns
  MAPPED_AND_COPIED_LATER, // at a time that is not known
  MAPPED_COPIES_ARE_DONE,  // the directive has returned; this has no range
};
// The device address of a range of host memory, or 0 unless all of it is mapped in one piece.
typedef uint64_t device_address_finder(const void *data, uint64_t host, uint64_t bytes);

// What has become of the work of a library's call, and of the earlier calls in its NCCL group.
enum library_outcome { LIBRARY_WORK_IS_QUEUED, LIBRARY_WORK_IS_GROUPED, LIBRARY_WORK_IS_DROPPED };

// The pools whose blocks are tensors (kernels/host/tensors.h).
enum tensor_pool { NO_TENSOR_POOL, POOL_OF_PYTORCH, POOL_OF_CUPY };

struct pool_request {
  enum tensor_pool pool;
  uint64_t bytes;
  uint64_t stream;      // in whose order the pool hands out the tensor
  bool has_failed_once; // the pool had no room for it with a gap
};

struct checker {
  uint32_t (*run)(struct checked_call *call);
  // A pool gives out a block, or takes back the one that starts there, or with `bytes` all in that range.
  void (*note_pool)(const struct checked_call *call, bool acquires, uint64_t start, uint64_t bytes);
  // The thread is about to ask a pool for a tensor. It gives what to ask for instead.
  // The request ends with the pool's next block, or with `end_request` if there is none.
  uint64_t (*begin_request)(struct pool_request request);
  void (*end_request)(void);
  // A device such as a disk writes these bytes by itself. With no `bytes` it may write all of their
  // allocation.
  void (*note_device_write)(uint64_t start, uint64_t bytes);
  void (*note_mapping)(enum mapping_news news, uint64_t host, uint64_t bytes);
  // Before a compute construct. `find` is called with `data`, and may call the offload runtime.
  void (*compare_mappings)(device_address_finder *find, const void *data);
  // The program is about to call a function of the driver's that has no row.
  void (*note_unknown_call)(const char *name);
  // These go round a call of cuBLAS, cuBLASLt or NCCL. `work` is NULL if it is not known, and `caller` is the
  // call's return address.
  void (*begin_library_work)(const struct checked_call *call, const struct library_work *work,
                             uint64_t caller);
  void (*end_library_work)(enum library_outcome outcome);
};

const struct checker *gputally_checker(const struct recorder *recorder);

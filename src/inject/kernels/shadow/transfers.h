// Writes and reads device memory for the checker without running a kernel.
//
// A program's kernel may fill the GPU and wait for the host. No other kernel can then start, and the driver's
// own fills are kernels too. Only copies to and from the host are sure to go on, so these are used whenever a
// kernel of the program's may be running.
//
// Even a copy can be held up, as streams share the GPU's few queues with those that wait for the host. So a
// wait then has a time limit, and what was asked for is done at some later time, in order.
//
// Everything here needs the lock and a current context. A function waits only if its comment says so.
#pragma once

#include "base/memory.h"
#include "inject/kernels/shadow/driver.h"
#include "inject/kernels/shadow/range.h"

#include <stddef.h>

// The byte that guards are made of, and those of a shadow whose four bytes of memory are all alike.
enum fill_value {
  FILL_UNUSABLE = 0x00,
  FILL_UNWRITTEN = 0x0F,
  FILL_GUARD = 0xA7,
  FILL_FREED = 0xF0, // not usable, but written
  FILL_WRITTEN = 0xFF,
};

enum { TRANSFER_BATCH_BYTES = 16 << 10, TRANSFER_BATCH_COUNT = 4, TRANSFER_READ_BYTES = 64 << 10 };

// Small fills that touch each other, within one aligned piece of device memory. They are sent as one copy.
struct transfer_batch {
  struct range range;
  uint8_t bytes[TRANSFER_BATCH_BYTES]; // indexed by the address's low bits
};

// A write that no kernel may overtake, and that the checker's stream has not made yet.
struct late_write {
  uint64_t address;
  size_t bytes;
  uint8_t data[256];
};

struct transfers {
  uint64_t stream; // the checker's own, which waits for no other
  // No kernel of the program's is under way, and none starts before transfers_wait. So ours can run, and
  // nothing needs to be waited for until then.
  bool may_launch;
  bool is_behind;  // some work has been asked for since the last wait
  bool is_held_up; // a wait has run out of time, and the stream has not come to its end since
  bool was_late;   // the same, but it stays set until its user clears it

  LIST(struct late_write) late_writes;

  struct pinned_area *pinned;
  struct range last_read; // what the pinned area still holds of device memory
  struct transfer_batch batches[TRANSFER_BATCH_COUNT];
  size_t oldest_batch;
};

// It starts zeroed. transfers_free is needed even if this fails, once the context has ended.
uint32_t transfers_set_up(struct transfers *transfers);
void transfers_free(struct transfers *transfers);

// Sets may_launch.
void transfers_allow_launches(struct transfers *transfers, bool are_allowed);

// Maps zeroed host memory that the device can reach. It stays readable whatever becomes of the context, until
// munmap. `*memory` is set whenever there is something to unmap.
uint32_t transfers_map_pinned(void **memory, size_t bytes);

// These work in the checker's stream, in the order in which they are called. A range of more than 256 bytes
// takes only a fill_value. If the driver refuses one, checking stops.
void transfers_fill(struct transfers *transfers, struct range range, uint8_t value);
uint32_t transfers_write(struct transfers *transfers, uint64_t address, const void *data, size_t bytes);
// Gives that stream, for other work that is to follow all that has been asked for.
uint64_t transfers_stream(struct transfers *transfers);

// Writes a few bytes that every later kernel must find, and waits. While the checker's stream is held up, the
// second function makes the write again in the stream of each launch.
uint32_t transfers_write_before_kernels(struct transfers *transfers, uint64_t address, const void *data,
                                        size_t bytes);
void transfers_repeat_late_writes(struct transfers *transfers, uint64_t stream);

// A fill in the order of one of the program's streams. It takes a copy for each 512 KiB.
uint32_t transfers_fill_in(const struct transfers *transfers, uint64_t stream, struct range range,
                           uint8_t value);

// This waits. It gives up to TRANSFER_READ_BYTES of device memory, until the next call, or NULL on failure.
const uint8_t *transfers_read(struct transfers *transfers, struct range range);
// The same for a range that lies in one aligned piece of that size, all of which can be read. Ranges near it
// then cost no copy. Bytes that have been filled with FILL_UNUSABLE since may keep their earlier values.
const uint8_t *transfers_read_ahead(struct transfers *transfers, struct range range);

// Waits until all that has been asked for is done. It gives CUDA_ERROR_NOT_READY if the stream is held up.
uint32_t transfers_wait(struct transfers *transfers);
// Whether the stream is still held up. Little should be asked of it then, or the driver makes the host wait.
bool transfers_are_held_up(struct transfers *transfers);

// Asks cuStreamQuery or cuEventQuery until it says that the work is done, or the time is up. It needs no
// lock.
uint32_t transfers_poll(enum driver_function query, uint64_t handle, uint64_t limit_us);

#include "inject/kernels/shadow/updates.h"

#include "inject/kernels/shadow/driver.h"

// A thread block is one warp, so it fits wherever the kernel that follows it would.
enum { THREADS_IN_BLOCK = 32 };

_Static_assert(offsetof(struct update, kind) == UPDATE_KIND &&
                   offsetof(struct update, first_thread_block) == UPDATE_FIRST_THREAD_BLOCK &&
                   sizeof(struct update) == UPDATE_BYTES && ALL_UPDATES_BYTES == MOST_UPDATES * UPDATE_BYTES,
               "it is laid out as the kernel reads it");

static uint32_t thread_blocks_for(const struct update *update) {
  if (update->kind == UPDATE_WINDOW) return 1;
  uint64_t first = round_down(update->start, UPDATE_PIECE_BYTES);
  return (uint32_t)((round_up(update->end, UPDATE_PIECE_BYTES) - first) / UPDATE_PIECE_BYTES);
}

void updates_launch(const struct shadow *shadow, uint64_t stream, const struct update *updates, size_t count,
                    uint32_t time_slot) {
  for (size_t done = 0; done < count; done += MOST_UPDATES) {
    struct update some[MOST_UPDATES] = {0};
    uint32_t some_count = (uint32_t)least_of(count - done, MOST_UPDATES);
    uint32_t grid_width = 0;
    for (size_t i = 0; i < some_count; i++) {
      some[i] = updates[done + i];
      some[i].first_thread_block = grid_width;
      grid_width += thread_blocks_for(&some[i]);
    }
    void *arguments[] = {some, &some_count, &time_slot};
    DRIVER_WAITING(cuLaunchKernel, shadow->update_kernel, grid_width, 1, 1, THREADS_IN_BLOCK, 1, 1, 0, stream,
                   WORD(arguments), 0);
  }
}

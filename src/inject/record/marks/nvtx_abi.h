// The layouts of NVTX 3 that the recorder reads. tests/scenarios/nvtx.c uses them through NVTX's own headers.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { NVTX_EXPORTS_CALLBACKS = 1, NVTX_MODULE_CORE = 1, NVTX_MODULE_DOMAINS = 5, NVTX_EXTENSION_MEMORY = 1 };
enum { NVTX_TEXT = 1, NVTX_TEXT_WIDE = 2, NVTX_TEXT_REGISTERED = 3, NVTX_VIRTUAL_ADDRESS = 1 };
enum { NVTX_UNTRACKED = -2 }; // what a push or a pop returns without a tool

struct nvtx_callbacks {
  size_t size;
  int (*get_table)(int module, void ****table, unsigned *last);
};

struct nvtx_attributes {
  uint32_t before_payload[6];
  uint64_t payload;
  uint32_t message_type;
  const void *message;
};

struct nvtx_extension {
  uint16_t version, size, module, compatibility;
  size_t segment_count;
  const struct {
    size_t id, slot_count;
    void **slots;
  } * segments;
};

struct nvtx_range {
  uint64_t bytes, start;
};

struct nvtx_heap {
  uint32_t header, reserved, usage, type;
  size_t range_size;
  const struct nvtx_range *range;
};

struct nvtx_registration {
  uint32_t header, type;
  void *heap;
  size_t count, stride;
  const char *ranges;
  uint64_t *handles;
};

struct nvtx_batch {
  uint32_t header, type;
  size_t count, stride;
  const char *elements;
};

#include "analyse/collect/kept_symbols.h"

static void keep_frames(const struct address *address, void *archive) {
  for (size_t i = 0; i < address->frames.count; i++) {
    const struct frame *frame = &address->frames.items[i];
    uint64_t numbers[] = {address->offset, i, frame->line, frame->shape, address->depth};
    struct description symbol = {DESCRIBE_SYMBOL,
                                 address->is_variable ? 5 : 4,
                                 4,
                                 numbers,
                                 {address->module->path, address->module->build_id,
                                  frame->function ? frame->function : "", frame->file ? frame->file : ""}};
    archive_describe(archive, &symbol);
  }
}

void kept_symbols_add(const struct address *address, void *archive) {
  if (address->module->is_script) return; // those come with their lines
  keep_frames(address, archive);
  LIST_EACH (call, address->tail_calls) {
    struct description jump = {DESCRIBE_TAIL_CALL,
                               2,
                               3,
                               (uint64_t[]){address->offset, call->address->offset},
                               {address->module->path, address->module->build_id, call->callee}};
    archive_describe(archive, &jump);
    keep_frames(call->address, archive);
  }
}

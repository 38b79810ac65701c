#include "analyse/collect/kept_symbols.h"

static void keep_frames(const struct address *address, struct archive_writer *archive) {
  for (size_t i = 0; i < address->frames.count; i++) {
    const struct frame *frame = &address->frames.items[i];
    struct symbol_description symbol = {.offset = address->offset,
                                        .index = i,
                                        .line = frame->line,
                                        .shape = frame->shape,
                                        .depth = address->depth,
                                        .is_variable = address->is_variable,
                                        .module_path = address->module->path,
                                        .build_id = address->module->build_id,
                                        .name = frame->function,
                                        .file = frame->file};
    archive_describe(archive, DESCRIPTION(&symbol));
  }
}

void kept_symbols_add(const struct address *address, void *archive) {
  if (address->module->is_script) return; // a script's frames are recorded with their lines
  keep_frames(address, archive);
  LIST_EACH (call, address->tail_calls) {
    struct tail_call_description jump = {.call_offset = address->offset,
                                         .jump_offset = call->address->offset,
                                         .module_path = address->module->path,
                                         .build_id = address->module->build_id,
                                         .target = call->callee};
    archive_describe(archive, DESCRIPTION(&jump));
    keep_frames(call->address, archive);
  }
}

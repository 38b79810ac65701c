#include "inject/record/python/frames.h"

#include "inject/record/core/process.h"
#include "inject/record/loader/binding.h"
#include "inject/record/python/layout.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct python_layout layouts[] = {
#define LAYOUT(...) {__VA_ARGS__},
#include "inject/record/python/layouts.def"
#undef LAYOUT
};

static struct {
  _Atomic(const struct python_layout *) layout; // stored last
  const char *(*thread_state)(void);
  int (*line_at)(const void *code, int instruction), (*is_finalizing)(void);
  const void *code_type, *string_type;
  char unknown_version[64];
  _Atomic bool is_unknown;
} python;

static void *global(const char *name) { return binding_symbol(RTLD_DEFAULT, name); }

static const struct python_layout *layout_of(const char *version) {
  long minor = strncmp(version, "3.", 2) ? 0 : strtol(version + 2, NULL, 10);
  // These two builds have larger objects.
  if (strstr(version, "free-threading") || (minor < 13 && global("_Py_ForgetReference"))) return NULL;
  for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++)
    if (layouts[i].minor == minor) return &layouts[i];
  return NULL;
}

static void learn_interpreter(const char *version) {
  const struct python_layout *layout = layout_of(version);
  python.thread_state = global("PyGILState_GetThisThreadState");
  python.line_at = global("PyCode_Addr2Line");
  python.is_finalizing = global(layout && layout->minor >= 13 ? "Py_IsFinalizing" : "_Py_IsFinalizing");
  python.code_type = global("PyCode_Type");
  python.string_type = global("PyUnicode_Type");
  if (layout && python.thread_state && python.line_at && python.is_finalizing && python.code_type &&
      python.string_type) {
    python.layout = layout;
    return;
  }
  snprintf(python.unknown_version, sizeof python.unknown_version, "the lines of scripts in Python %.*s%s",
           (int)strcspn(version, " "), version, strstr(version, "free-threading") ? " (free-threaded)" : "");
  python.is_unknown = true;
}

void python_look_for_interpreter(void) {
  static _Atomic bool found;
  if (found) return;
  int saved = binding_begin_lookups();
  const char *(*get_version)(void) = global("Py_GetVersion");
  if (get_version && !atomic_exchange(&found, true)) {
    Dl_info library;
    if (dladdr(get_version, &library)) binding_pin_object(library.dli_fname); // we keep pointers into it
    learn_interpreter(get_version());
  }
  binding_end_lookups(saved);
}

void *python_function(const char *name) { return python.layout ? global(name) : NULL; }

static const char *pointer_at(const char *base, int offset) { return *(const char *const *)(base + offset); }

static uint64_t mixed(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9E3779B97F4A7C15u;
  return hash ^ hash >> 29;
}

static uint64_t word_at(const char *base, ptrdiff_t offset) {
  uint64_t word;
  memcpy(&word, base + offset, sizeof word);
  return word;
}

// A notebook compiles each cell, and frees it, so the next one's code and names are often at the same
// addresses. The end of the file's name, and the start of the table of lines, tell them apart.
static uint64_t identity_of(const struct python_layout *layout, const char *code, int32_t instruction) {
  const char *file = pointer_at(code, layout->code_file), *lines = pointer_at(code, layout->code_line_table);
  ptrdiff_t length =
      file[PYTHON_STRING_STATE] & PYTHON_STRING_COMPACT ? (ptrdiff_t)word_at(file, PYTHON_STRING_LENGTH) : 0;
  uint64_t table_bytes = word_at(lines, PYTHON_STRING_LENGTH);
  uint64_t table = table_bytes >= sizeof table
                       ? word_at(lines, PYTHON_BYTES_CONTENT)
                       : word_at(lines, PYTHON_BYTES_CONTENT + (ptrdiff_t)table_bytes - 8);
  uint64_t hash =
      mixed((uintptr_t)code, word_at(code, layout->code_first_line) << 32 | (uint32_t)instruction);
  hash = mixed(hash, word_at(file, layout->ascii_bytes + length - 8) + (uint64_t)length);
  return mixed(mixed(hash, table + table_bytes), (uintptr_t)pointer_at(code, layout->code_name));
}

static int32_t instruction_of(const struct python_layout *layout, const char *frame, const char *code) {
  if (layout->code_bytecode < 0) return *(const int32_t *)(frame + layout->frame_instruction) * 2;
  return (int32_t)(pointer_at(frame, layout->frame_instruction) - (code + layout->code_bytecode));
}

size_t python_read_frames(struct python_frame *frames, size_t most) {
  const struct python_layout *layout = atomic_load_explicit(&python.layout, memory_order_acquire);
  if (!layout && python.is_unknown && atomic_exchange(&python.is_unknown, false))
    process_note_gap(GAP_PYTHON_VERSION, python.unknown_version, 0);
  // A finalising interpreter frees the frames of threads that still run.
  const char *state = layout && !python.is_finalizing() ? python.thread_state() : NULL;
  if (!state) return 0;
  const char *cframe = layout->state_cframe < 0 ? NULL : pointer_at(state, layout->state_cframe);
  const char *frame = layout->state_frame >= 0 ? pointer_at(state, layout->state_frame)
                      : cframe                 ? pointer_at(cframe, layout->cframe_frame)
                                               : NULL;
  size_t count = 0, anchored = 0;
  for (size_t steps = 0; frame && count < most && steps < 4 * most;
       frame = pointer_at(frame, layout->frame_previous), steps++) {
    uint8_t owner = layout->frame_owner < 0 ? true : (uint8_t)frame[layout->frame_owner];
    bool has_markers = layout->cframe_previous < 0,
         is_marker = has_markers && owner >= PYTHON_OWNED_BY_INTERPRETER;
    const char *code =
        (const char *)((uintptr_t)pointer_at(frame, layout->frame_code) & ~(uintptr_t)PYTHON_REFERENCE_TAGS);
    if (!is_marker && code && pointer_at(code, PYTHON_OBJECT_TYPE) == python.code_type) {
      int32_t instruction = instruction_of(layout, frame, code);
      frames[count++] =
          (struct python_frame){code, instruction, identity_of(layout, code, instruction), UINTPTR_MAX};
    }
    if (has_markers ? !is_marker : !owner || !cframe) continue;
    while (anchored < count) frames[anchored++].anchor = (uintptr_t)(has_markers ? frame : cframe);
    if (!has_markers) cframe = pointer_at(cframe, layout->cframe_previous);
  }
  return count;
}

// Python keeps the stray bytes of a file's name as lone surrogates.
static char *put_character(char *out, uint32_t character) {
  if (character < 0x80 || (character >= 0xDC80 && character <= 0xDCFF)) {
    *out++ = (char)character;
    return out;
  }
  int more = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
  *out++ = (char)(0xFF80 >> more | character >> 6 * more);
  while (more--) *out++ = (char)(0x80 | (character >> 6 * more & 0x3F));
  return out;
}

static void copy_string(const struct python_layout *layout, const char *string, char *out) {
  bool is_plain = pointer_at(string, PYTHON_OBJECT_TYPE) == python.string_type &&
                  (string[PYTHON_STRING_STATE] & PYTHON_STRING_COMPACT);
  size_t length = is_plain ? *(const size_t *)(string + PYTHON_STRING_LENGTH) : 0,
         width = string[PYTHON_STRING_STATE] >> 2 & 7;
  const char *in = string + (string[PYTHON_STRING_STATE] & PYTHON_STRING_ASCII ? layout->ascii_bytes
                                                                               : layout->compact_bytes);
  for (const char *end = out + PYTHON_NAME_BYTES - 5; length-- && out < end && width <= 4; in += width) {
    uint32_t character = 0;
    memcpy(&character, in, width);
    out = put_character(out, character);
  }
  *out = '\0';
}

uint32_t python_describe(const struct python_frame *frame, char *file, char *function) {
  const struct python_layout *layout = python.layout;
  copy_string(layout, pointer_at(frame->code, layout->code_file), file);
  copy_string(layout, pointer_at(frame->code, layout->code_name), function);
  if (!strcmp(file, "__init__")) return 0; // what a specialised call of a class returns through
  int line = python.line_at(frame->code, frame->instruction);
  return (uint32_t)(line > 0 ? line : *(const int32_t *)(frame->code + layout->code_first_line));
}

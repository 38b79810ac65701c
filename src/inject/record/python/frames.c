#include "inject/record/python/frames.h"

#include "base/log.h"
#include "inject/record/core/hash.h"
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

// The interpreter that is in this process.
static struct {
  _Atomic(const struct python_layout *) layout; // stored last
  const char *(*thread_state)(void);
  int (*line_at)(const void *code, int instruction);
  int (*is_finalizing)(void);
  const void *code_type, *string_type;
  char unknown_version[64]; // the subject of the gap, if there is no layout for it
  _Atomic bool is_unknown;  // that gap has yet to be noted
} python;

static void *global_symbol(const char *name) { return binding_symbol(RTLD_DEFAULT, name); }

static const struct python_layout *layout_of(const char *version) {
  long minor = strncmp(version, "3.", 2) ? 0 : strtol(version + 2, NULL, 10);
  // Free-threaded builds have larger objects, and before 3.13 so have those that trace references.
  if (strstr(version, "free-threading") || (minor < 13 && global_symbol("_Py_ForgetReference"))) return NULL;
  for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++)
    if (layouts[i].minor == minor) return &layouts[i];
  return NULL;
}

static void learn_interpreter(const char *version) {
  const struct python_layout *layout = layout_of(version);
  python.thread_state = global_symbol("PyGILState_GetThisThreadState");
  python.line_at = global_symbol("PyCode_Addr2Line");
  bool is_public = layout && layout->minor >= 13;
  python.is_finalizing = global_symbol(is_public ? "Py_IsFinalizing" : "_Py_IsFinalizing");
  python.code_type = global_symbol("PyCode_Type");
  python.string_type = global_symbol("PyUnicode_Type");
  if (layout && python.thread_state && python.line_at && python.is_finalizing && python.code_type &&
      python.string_type) {
    python.layout = layout;
    LOG("reads the frames of Python 3.%d", layout->minor);
    return;
  }
  snprintf(python.unknown_version, sizeof python.unknown_version, "the lines of scripts in Python %.*s%s",
           (int)strcspn(version, " "), version, strstr(version, "free-threading") ? " (free-threaded)" : "");
  python.is_unknown = true;
  LOG("leaves out %s: the layout of its frames is not known", python.unknown_version);
}

void python_look_for_interpreter(void) {
  static _Atomic bool found;
  if (found) return;
  int saved = binding_begin_lookups();
  const char *(*get_version)(void) = global_symbol("Py_GetVersion");
  if (get_version && !atomic_exchange(&found, true)) {
    Dl_info library;
    if (dladdr(get_version, &library)) binding_pin_object(library.dli_fname); // we keep pointers into it
    learn_interpreter(get_version());
  }
  binding_end_lookups(saved);
}

void *python_function(const char *name) { return python.layout ? global_symbol(name) : NULL; }

static const char *pointer_at(const char *base, int offset) { return *(const char *const *)(base + offset); }

static uint64_t mixed(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * HASH_MULTIPLIER;
  return hash ^ hash >> 29;
}

static uint64_t word_at(const char *base, ptrdiff_t offset) {
  uint64_t word;
  memcpy(&word, base + offset, sizeof word);
  return word;
}

// The last eight bytes of a string's characters, plus its length. With a short string, the word takes in some
// of the object's header, which does no harm.
static uint64_t sample_of_string(const struct python_layout *layout, const char *string) {
  ptrdiff_t length = 0;
  if (string[PYTHON_STRING_STATE] & PYTHON_STRING_COMPACT)
    length = (ptrdiff_t)word_at(string, PYTHON_STRING_LENGTH);
  return word_at(string, layout->ascii_bytes + length - 8) + (uint64_t)length;
}

// The first eight bytes of a bytes object, plus its length. With a short one, the word ends where its content
// does.
static uint64_t sample_of_bytes(const char *bytes) {
  uint64_t length = word_at(bytes, PYTHON_STRING_LENGTH);
  ptrdiff_t offset = PYTHON_BYTES_CONTENT;
  if (length < 8) offset -= (ptrdiff_t)(8 - length);
  return word_at(bytes, offset) + length;
}

// A hash of a position in a code object. Its address is not enough: a notebook compiles each cell and frees
// it, so the next cell's code and names are often at the same addresses. The end of the file's name and the
// start of the table of lines tell them apart.
static uint64_t identity_of(const struct python_layout *layout, const char *code, int32_t instruction) {
  uint64_t position = word_at(code, layout->code_first_line) << 32 | (uint32_t)instruction;
  uint64_t hash = mixed((uintptr_t)code, position);
  hash = mixed(hash, sample_of_string(layout, pointer_at(code, layout->code_file)));
  hash = mixed(hash, sample_of_bytes(pointer_at(code, layout->code_line_table)));
  return mixed(hash, (uintptr_t)pointer_at(code, layout->code_name));
}

// The offset in bytes of the frame's instruction. 3.10 keeps the index of a two-byte instruction, and later
// versions keep a pointer.
static int32_t instruction_of(const struct python_layout *layout, const char *frame, const char *code) {
  if (layout->code_bytecode < 0) return *(const int32_t *)(frame + layout->frame_instruction) * 2;
  return (int32_t)(pointer_at(frame, layout->frame_instruction) - (code + layout->code_bytecode));
}

// A walk over a thread's Python frames, from the innermost.
//
// Each native call of the interpreter's loop runs one or more Python frames, and keeps something on the C
// stack by which they can be put among the native frames. That is their anchor. Up to 3.11 it is a C frame
// (_PyCFrame), of which there is a list. From 3.12 on it is a marker, which is in the list of Python frames
// itself.
struct frame_walk {
  const struct python_layout *layout;
  const char *cframe; // the next C frame, or NULL
  struct python_frame *frames;
  size_t count;
  size_t anchored; // how many of the frames have their anchor
};

static void add_frame(struct frame_walk *walk, const char *frame) {
  const struct python_layout *layout = walk->layout;
  uintptr_t tagged_code = (uintptr_t)pointer_at(frame, layout->frame_code);
  const char *code = (const char *)(tagged_code & ~(uintptr_t)PYTHON_REFERENCE_TAGS);
  if (!code || pointer_at(code, PYTHON_OBJECT_TYPE) != python.code_type) return;
  int32_t instruction = instruction_of(layout, frame, code);
  walk->frames[walk->count++] = (struct python_frame){.code = code,
                                                      .instruction = instruction,
                                                      .identity = identity_of(layout, code, instruction),
                                                      .anchor = UINTPTR_MAX};
}

// Gives this anchor to the frames that have none yet.
static void anchor_frames(struct frame_walk *walk, const char *anchor) {
  for (; walk->anchored < walk->count; walk->anchored++)
    walk->frames[walk->anchored].anchor = (uintptr_t)anchor;
}

static void step_with_markers(struct frame_walk *walk, const char *frame) {
  if ((uint8_t)frame[walk->layout->frame_owner] >= PYTHON_OWNED_BY_INTERPRETER)
    anchor_frames(walk, frame);
  else
    add_frame(walk, frame);
}

static void step_with_cframes(struct frame_walk *walk, const char *frame) {
  const struct python_layout *layout = walk->layout;
  add_frame(walk, frame);
  // 3.11 flags the frame with which a native call began. In 3.10 each frame has a native call of its own.
  bool begins_native_call = layout->frame_owner < 0 || frame[layout->frame_owner];
  if (!begins_native_call || !walk->cframe) return;
  anchor_frames(walk, walk->cframe);
  walk->cframe = pointer_at(walk->cframe, layout->cframe_previous);
}

static const char *innermost_frame(const struct python_layout *layout, const char *state,
                                   const char *cframe) {
  if (layout->state_frame >= 0) return pointer_at(state, layout->state_frame);
  return cframe ? pointer_at(cframe, layout->cframe_frame) : NULL;
}

size_t python_read_frames(struct python_frame *frames, size_t most) {
  const struct python_layout *layout = atomic_load_explicit(&python.layout, memory_order_acquire);
  if (!layout) {
    if (python.is_unknown && atomic_exchange(&python.is_unknown, false))
      process_note_gap(GAP_PYTHON_VERSION, python.unknown_version, 0);
    return 0;
  }
  if (python.is_finalizing()) return 0; // it then frees the frames of threads that still run
  const char *state = python.thread_state();
  if (!state) return 0;

  struct frame_walk walk = {.layout = layout, .frames = frames};
  if (layout->state_cframe >= 0) walk.cframe = pointer_at(state, layout->state_cframe);
  bool has_markers = layout->cframe_previous < 0;
  const char *frame = innermost_frame(layout, state, walk.cframe);
  // Not every step adds a frame, so the steps have a limit of their own.
  for (size_t steps = 0; frame && walk.count < most && steps < 4 * most; steps++) {
    if (has_markers)
      step_with_markers(&walk, frame);
    else
      step_with_cframes(&walk, frame);
    frame = pointer_at(frame, layout->frame_previous);
  }
  return walk.count;
}

// Writes a character as UTF-8. Python keeps the stray bytes of a file's name as lone surrogates, and those
// become the bytes again.
static char *put_character(char *out, uint32_t character) {
  bool is_stray_byte = character >= 0xDC80 && character <= 0xDCFF;
  if (character < 0x80 || is_stray_byte) {
    *out++ = (char)character;
    return out;
  }
  static const uint8_t first_bytes[] = {0, 0xC0, 0xE0, 0xF0}; // by the number of bytes that follow
  int following = 1;
  if (character >= 0x800) following = 2;
  if (character >= 0x10000) following = 3;
  *out++ = (char)(first_bytes[following] | (character >> (6 * following)));
  for (int i = following - 1; i >= 0; i--) *out++ = (char)(0x80 | ((character >> (6 * i)) & 0x3F));
  return out;
}

// Copies a Python string to `out`, which has PYTHON_NAME_BYTES. Anything but a plain str gives an empty text.
static void copy_string(const struct python_layout *layout, const char *string, char *out) {
  *out = '\0';
  char state = string[PYTHON_STRING_STATE];
  size_t width = (state >> 2) & 7; // of a character, in bytes
  bool is_plain =
      pointer_at(string, PYTHON_OBJECT_TYPE) == python.string_type && (state & PYTHON_STRING_COMPACT);
  if (!is_plain || width > sizeof(uint32_t)) return;
  size_t length = word_at(string, PYTHON_STRING_LENGTH);
  const char *characters =
      string + (state & PYTHON_STRING_ASCII ? layout->ascii_bytes : layout->compact_bytes);
  const char *end =
      out + PYTHON_NAME_BYTES - 5; // which leaves room for the longest character and the terminator
  for (size_t i = 0; i < length && out < end; i++) {
    uint32_t character = 0;
    memcpy(&character, characters + i * width, width);
    out = put_character(out, character);
  }
  *out = '\0';
}

uint32_t python_describe(const struct python_frame *frame, char *file, char *function) {
  const struct python_layout *layout = python.layout;
  copy_string(layout, pointer_at(frame->code, layout->code_file), file);
  copy_string(layout, pointer_at(frame->code, layout->code_name), function);
  // A specialised call of a class returns through a frame of the interpreter's own, which has this for its
  // file.
  if (!strcmp(file, "__init__")) return 0;
  int line = python.line_at(frame->code, frame->instruction);
  if (line <= 0) line = *(const int32_t *)(frame->code + layout->code_first_line);
  return (uint32_t)line;
}

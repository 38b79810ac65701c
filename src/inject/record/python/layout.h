// A row of layouts.def, and what is the same in every version.
#pragma once

#include <stdint.h>

struct python_layout {
  int16_t minor; // the 12 of 3.12; all the rest are offsets, or -1 where that version has no such field
  int16_t state_frame, state_cframe;
  int16_t cframe_frame, cframe_previous; // the latter only where it is what ties frames to the C stack
  int16_t frame_previous, frame_code, frame_instruction;
  int16_t frame_owner; // in 3.11, the flag is_entry
  int16_t code_bytecode, code_file, code_name, code_first_line, code_line_table;
  int16_t ascii_bytes, compact_bytes; // where a string's characters begin, for each of its two forms
};

enum {
  PYTHON_OBJECT_TYPE = 8,
  PYTHON_STRING_LENGTH = 16,
  PYTHON_STRING_STATE = 32,
  PYTHON_STRING_COMPACT = 0x20, // bits of the state, below which is the size of a character
  PYTHON_STRING_ASCII = 0x40,
  PYTHON_BYTES_CONTENT = 32,
  PYTHON_OWNED_BY_INTERPRETER = 3, // from this owner up, a frame is a marker on the C stack
  PYTHON_REFERENCE_TAGS = 3,
};

// Compares a row of layouts.def with the headers of one CPython. test_python.py compiles it with each.
#define Py_BUILD_CORE
#include <Python.h>
#include <frameobject.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#include "inject/record/python/layout.h"

#include <stddef.h>
#include <string.h>

#define AT offsetof
#define FRAME(field) AT(_PyInterpreterFrame, field)
#define CODE(name)                                                                                           \
  AT(PyCodeObject, co_filename), AT(PyCodeObject, name), AT(PyCodeObject, co_firstlineno),                   \
      AT(PyCodeObject, co_linetable), sizeof(PyASCIIObject), sizeof(PyCompactUnicodeObject)
#define BYTECODE AT(PyCodeObject, co_code_adaptive)

static const struct python_layout rows[] = {
#define LAYOUT(...) {__VA_ARGS__},
#include "inject/record/python/layouts.def"
};

static const struct python_layout right = {PY_MINOR_VERSION,
#if PY_MINOR_VERSION == 10
                                           AT(PyThreadState, frame),
                                           AT(PyThreadState, cframe),
                                           -1,
                                           AT(CFrame, previous),
                                           AT(PyFrameObject, f_back),
                                           AT(PyFrameObject, f_code),
                                           AT(PyFrameObject, f_lasti),
                                           -1,
                                           -1,
                                           CODE(co_name)
#elif PY_MINOR_VERSION == 11
                                           -1,
                                           AT(PyThreadState, cframe),
                                           AT(_PyCFrame, current_frame),
                                           AT(_PyCFrame, previous),
                                           FRAME(previous),
                                           FRAME(f_code),
                                           FRAME(prev_instr),
                                           FRAME(is_entry),
                                           BYTECODE,
                                           CODE(co_qualname)
#elif PY_MINOR_VERSION == 12
                                           -1,
                                           AT(PyThreadState, cframe),
                                           AT(_PyCFrame, current_frame),
                                           -1,
                                           FRAME(previous),
                                           FRAME(f_code),
                                           FRAME(prev_instr),
                                           FRAME(owner),
                                           BYTECODE,
                                           CODE(co_qualname)
#else
                                           AT(PyThreadState, current_frame),
                                           -1,
                                           -1,
                                           -1,
                                           FRAME(previous),
                                           FRAME(f_executable),
                                           FRAME(instr_ptr),
                                           FRAME(owner),
                                           BYTECODE,
                                           CODE(co_qualname)
#endif
};

_Static_assert(AT(PyASCIIObject, length) == PYTHON_STRING_LENGTH &&
                   AT(PyBytesObject, ob_sval) == PYTHON_BYTES_CONTENT &&
                   AT(PyASCIIObject, state) == PYTHON_STRING_STATE,
               "strings");

int main(void) { return memcmp(&rows[PY_MINOR_VERSION - rows->minor], &right, sizeof right) != 0; }

#include "inject/record/python/cupy.h"

#include "inject/record/core/process.h"
#include "inject/record/loader/binding.h"
#include "inject/record/python/frames.h"

#include <string.h>

enum { PY_FILE_INPUT = 257 };

extern const char follow_cupy_source[];
static _Atomic bool is_followed, is_waiting, has_hooks;

void cupy_notice_followed(void) { is_followed = true; }

// Python's main thread calls this between two instructions. Whatever goes wrong must not reach the program.
static int run_script(void *unused) {
  (void)unused;
  int saved = binding_begin_lookups();
  void *(*new_dictionary)(void) = python_function("PyDict_New");
  void *(*compile)(const char *, const char *, int) = python_function("Py_CompileString");
  void *(*evaluate)(void *, void *, void *) = python_function("PyEval_EvalCode");
  void (*release)(void *) = python_function("Py_DecRef"),
                       (*clear_error)(void) = python_function("PyErr_Clear");
  binding_end_lookups(saved);
  if (!is_followed && new_dictionary && compile && evaluate && release && clear_error) {
    void *globals = new_dictionary(),
         *code = globals ? compile(follow_cupy_source, "<gputally>", PY_FILE_INPUT) : NULL;
    if (code) release(evaluate(code, globals, globals));
    clear_error();
    release(code);
    release(globals);
  }
  is_waiting = false;
  return 0;
}

// The script needs CuPy's module of hooks to be ready, so it is tried again after each library that follows
// that.
void cupy_notice_library(const char *path) {
  if (path[0] != '/' || is_followed || !process_control()) return;
  if (strstr(path, "/cupy/cuda/memory_hook.")) has_hooks = true;
  if (!has_hooks || !strstr(path, "/cupy") || atomic_exchange(&is_waiting, true)) return;
  int saved = binding_begin_lookups();
  int (*call_later)(int (*)(void *), void *) = python_function("Py_AddPendingCall");
  binding_end_lookups(saved);
  if (!call_later || call_later(run_script, NULL)) is_waiting = false;
}

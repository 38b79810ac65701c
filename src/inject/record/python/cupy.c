#include "inject/record/python/cupy.h"

#include "base/log.h"
#include "inject/record/core/process.h"
#include "inject/record/loader/binding.h"
#include "inject/record/python/frames.h"

#include <string.h>

enum { PY_FILE_INPUT = 257 };

extern const char follow_cupy_source[];
static _Atomic bool is_followed; // the script has done its work
static _Atomic bool is_waiting;  // Python has been asked to run the script, and has not done so yet
static _Atomic bool has_hooks;   // CuPy's module of memory hooks has been opened

void cupy_notice_followed(void) {
  is_followed = true;
  LOG("follows CuPy's pool, through a memory hook");
}

// Python's main thread calls this between two instructions. Whatever goes wrong must not reach the program.
static int run_script(void *unused) {
  (void)unused;
  int saved = binding_begin_lookups();
  void *(*new_dictionary)(void) = python_function("PyDict_New");
  void *(*compile)(const char *, const char *, int) = python_function("Py_CompileString");
  void *(*evaluate)(void *, void *, void *) = python_function("PyEval_EvalCode");
  void (*release)(void *) = python_function("Py_DecRef");
  void (*clear_error)(void) = python_function("PyErr_Clear");
  binding_end_lookups(saved);
  if (!is_followed && new_dictionary && compile && evaluate && release && clear_error) {
    void *globals = new_dictionary();
    void *code = globals ? compile(follow_cupy_source, "<gputally>", PY_FILE_INPUT) : NULL;
    if (code) release(evaluate(code, globals, globals));
    clear_error();
    release(code);
    release(globals);
  }
  is_waiting = false;
  return 0;
}

// The script can work only once CuPy's module of hooks has finished its import. So it is tried after each of
// CuPy's libraries from that module on, until it succeeds.
void cupy_notice_library(const char *path) {
  if (path[0] != '/' || is_followed || !process_control()) return;
  if (strstr(path, "/cupy/cuda/memory_hook.")) has_hooks = true;
  if (!has_hooks || !strstr(path, "/cupy") || atomic_exchange(&is_waiting, true)) return;
  int saved = binding_begin_lookups();
  int (*call_later)(int (*)(void *), void *) = python_function("Py_AddPendingCall");
  binding_end_lookups(saved);
  if (!call_later || call_later(run_script, NULL)) is_waiting = false;
}

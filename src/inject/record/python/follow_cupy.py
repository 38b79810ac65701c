"""Has CuPy's pool report its blocks. The recorder runs this in the program while CuPy is being imported."""

import sys
from typing import Any

CONFSTR_NAME, CUPY_FOLLOWED, CUPY_ALLOC, CUPY_FREE = 0x47505554, 64, 65, 66


def follow(memory_hook: Any) -> None:
    import ctypes
    import threading

    # These calls are too short to be worth giving up the GIL for.
    send = ctypes.PYFUNCTYPE(ctypes.c_long, ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t)()
    if not ctypes.CDLL(None).confstr(CONFSTR_NAME, ctypes.byref(send), ctypes.c_size_t(ctypes.sizeof(send))):
        return

    class Hook(memory_hook.MemoryHook):  # type: ignore[misc]
        name = "gputally"

        def malloc_postprocess(self, mem_ptr: int, size: int, **_: int) -> None:
            send(CUPY_ALLOC, mem_ptr, size)

        def free_preprocess(self, mem_ptr: int, **_: int) -> None:
            send(CUPY_FREE, mem_ptr, 0)

    # CuPy keeps its hooks for each thread.
    run_thread = threading.Thread._bootstrap_inner  # type: ignore[attr-defined]

    def run_thread_with_hook(thread: threading.Thread) -> None:
        Hook().__enter__()
        run_thread(thread)

    Hook().__enter__()
    threading.Thread._bootstrap_inner = run_thread_with_hook  # type: ignore[attr-defined]
    send(CUPY_FOLLOWED, None, 0)


if hasattr(sys.modules.get("cupy.cuda.memory_hook"), "MemoryHook"):
    follow(sys.modules["cupy.cuda.memory_hook"])

"""Has CuPy's pool report its blocks. The recorder runs this in the program while CuPy is being imported."""

import contextlib
import sys
from typing import Any

CONFSTR_NAME, CUPY_FOLLOWED, CUPY_ALLOC, CUPY_FREE = 0x47505554, 64, 65, 66
CHECKS_KERNELS, CUPY_BEGIN_REQUEST, CUPY_REPEAT_REQUEST, CUPY_END_REQUEST = 67, 68, 69, 70
MOST_BYTES = 1 << 48


def take_requests(cuda: Any, send: Any, hook_thread: Any) -> None:
    """Has the pools that are made from now on leave a gap after each array. CuPy's default pool is one of them."""

    class MemoryPool(cuda.MemoryPool):  # type: ignore[misc]
        __slots__ = ()
        __doc__, __module__, __qualname__ = cuda.MemoryPool.__doc__, cuda.MemoryPool.__module__, "MemoryPool"

        def malloc(self, size: int) -> Any:
            if not 0 < size < MOST_BYTES:
                return super().malloc(size)
            hook_thread()
            stream = cuda.get_current_stream().ptr
            try:
                if not self.get_limit():  # gaps would count against it, and cannot be taken back
                    with contextlib.suppress(MemoryError):
                        return super().malloc(send(CUPY_BEGIN_REQUEST, stream, int(size)))
                return super().malloc(send(CUPY_REPEAT_REQUEST, stream, int(size)))  # with no gap
            finally:
                send(CUPY_END_REQUEST, None, 0)

    cuda.MemoryPool = MemoryPool


def follow(cuda: Any, memory_hook: Any) -> None:
    import ctypes
    import threading

    # These calls are too short to be worth giving up the GIL for.
    send = ctypes.PYFUNCTYPE(ctypes.c_long, ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t)()
    if not ctypes.CDLL(None).confstr(CONFSTR_NAME, ctypes.byref(send), ctypes.c_size_t(ctypes.sizeof(send))):
        return
    checks_kernels = send(CHECKS_KERNELS, None, 0) == 1
    if checks_kernels and getattr(cuda.__spec__, "_initializing", False):
        return  # its pool's class is not there yet, so the recorder will run this again

    class Hook(memory_hook.MemoryHook):  # type: ignore[misc]
        name = "gputally"

        def malloc_postprocess(self, mem_ptr: int, size: int, **_: int) -> None:
            send(CUPY_ALLOC, mem_ptr, size)

        def free_preprocess(self, mem_ptr: int, **_: int) -> None:
            send(CUPY_FREE, mem_ptr, 0)

    # CuPy keeps its hooks for each thread.
    this_thread = threading.local()
    run_thread = threading.Thread._bootstrap_inner  # type: ignore[attr-defined]

    def hook_thread() -> None:
        if not hasattr(this_thread, "hook"):
            this_thread.hook = Hook()
            this_thread.hook.__enter__()

    def run_thread_with_hook(thread: threading.Thread) -> None:
        hook_thread()
        run_thread(thread)

    hook_thread()
    threading.Thread._bootstrap_inner = run_thread_with_hook  # type: ignore[attr-defined]
    send(CUPY_FOLLOWED, None, 0)
    if checks_kernels:
        take_requests(cuda, send, hook_thread)


if hasattr(sys.modules.get("cupy.cuda.memory_hook"), "MemoryHook"):
    follow(sys.modules["cupy.cuda"], sys.modules["cupy.cuda.memory_hook"])

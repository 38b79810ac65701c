"""Tells gputally about a program's steps, scopes and pools. Without gputally, the calls do nothing.

None of this is needed to check a script: `gputally python train.py` does that.
"""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from gputally import hook
from gputally.hook import NotCheckedError, Request, Result

__all__ = ["NotCheckedError", "Result", "keep", "keeping", "pool_alloc", "pool_free", "running", "scope", "step"]


def running() -> bool:
    """Whether the program runs under gputally."""
    return hook.HOOK is not None


def step() -> None:
    """Call it once in each round of the main loop. Growth is then measured, and reported, by the step."""
    hook.send(Request.STEP)


@dataclass(eq=False)
class _Scope:
    thread: int
    overlaps: bool = False


_open: list[_Scope] = []
_enclosing: ContextVar[tuple[_Scope, ...]] = ContextVar("gputally_scopes", default=())


@contextmanager
def scope(name: str) -> Iterator[None]:
    """What the block acquires, and still holds at its end, is a leak. A block that raises is not judged."""
    this, enclosing = _Scope(threading.get_ident()), _enclosing.get()
    # gputally tells threads apart, but not the asyncio tasks of one.
    for other in list(_open):
        if other.thread == this.thread and other not in enclosing:
            this.overlaps = other.overlaps = True
    _open.append(this)
    _enclosing.set((*enclosing, this))
    hook.begin(name)
    ending = Request.END_IGNORING  # a traceback keeps the block's variables alive
    try:
        yield
        if running():
            gc.collect()
        ending = Request.END
    finally:
        _open.remove(this)
        _enclosing.set(enclosing)
        hook.send(Request.END_OVERLAPPING if this.overlaps else ending)


@contextmanager
def keeping() -> Iterator[None]:
    """What the block acquires, and still holds at its end, is kept on purpose: neither a leak nor growth."""
    hook.send(Request.BEGIN)
    try:
        yield
    finally:
        hook.send(Request.END_KEEPING)


def keep(resource: Any) -> None:
    """The same for one thing: a tensor, a device array, or an address."""
    if isinstance(resource, int):
        address = resource
    elif hasattr(resource, "data_ptr"):
        address = resource.data_ptr()
    elif hasattr(resource, "__cuda_array_interface__"):
        address = resource.__cuda_array_interface__["data"][0]
    else:
        raise TypeError(f"gputally.keep takes a tensor, a device array or an address, not {type(resource).__name__}")
    hook.send(Request.KEEP, address)


def pool_alloc(address: int, size: int) -> None:
    """For a pool: this block is now the caller's."""
    hook.send(Request.POOL_ALLOC, address, size)


def pool_free(address: int) -> None:
    """For a pool: this block is about to be free for another use."""
    hook.send(Request.POOL_FREE, address)


def load_ipython_extension(shell: Any) -> None:
    """Adds the %%gputally magic."""
    from gputally.notebook import add_magic

    add_magic(shell)

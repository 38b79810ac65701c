"""Talks to the recorder in this process, and finds the command. src/inject/record/marks/hook.c is the other end."""

import ctypes
import enum
import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass

CONFSTR_NAME = 0x47505554
ANSWER_BYTES = 1 << 20


class Request(enum.IntEnum):
    STEP = 1
    BEGIN = 2
    END = 3
    END_KEEPING = 4
    KEEP = 5
    POOL_ALLOC = 6
    POOL_FREE = 7
    END_IGNORING = 32
    END_AND_ASK = 33
    END_AND_SHOW = 34
    END_KEEPING_AND_ASK = 35
    END_OVERLAPPING = 36


class NotCheckedError(RuntimeError):
    """gputally is not there, or could not say what a scope left behind."""


@dataclass(frozen=True)
class Result:
    """What gputally found in a scope."""

    failures: int  # how many findings count by --fail-on
    peak_bytes: int  # the most device memory that it needed at once, beyond what was in use at its start
    left_bytes: int
    text: str  # the findings, as the report gives them
    peak_location: str  # the line whose allocation reached the peak; empty if that is not known


def find_hook() -> Callable[[int, object, int], int] | None:
    if sys.platform != "linux":
        return None
    hook = ctypes.CFUNCTYPE(ctypes.c_long, ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t)()
    found = ctypes.CDLL(None).confstr(CONFSTR_NAME, ctypes.byref(hook), ctypes.c_size_t(ctypes.sizeof(hook)))
    return hook if found else None


HOOK = find_hook()


def send(request: Request, address: int | bytes | None = None, size: int = 0) -> None:
    if HOOK:
        HOOK(request, address, size)


def begin(name: str) -> None:
    send(Request.BEGIN, name.encode(errors="backslashreplace").replace(b"\0", b" "))


def ask(request: Request) -> Result:
    """End this thread's innermost scope, and wait for the findings."""
    buffer = ctypes.create_string_buffer(ANSWER_BYTES)
    length = HOOK(request, buffer, ANSWER_BYTES) if HOOK else -1
    if length <= 0:
        raise NotCheckedError("gputally gave no answer; its report at the end of the run says why")
    heading, _, text = buffer.raw[:length].decode(errors="replace").partition("\n")
    failures, peak, left, *location = heading.split(maxsplit=3)
    return Result(int(failures), int(peak), int(left), text.rstrip(), "".join(location))


def command_of_wheel() -> str | None:
    """The command that pip installed with this package. Its environment need not be on PATH."""
    from importlib import metadata  # slow to import, and seldom needed

    try:
        files = metadata.files("gputally") or []
    except metadata.PackageNotFoundError:
        return None
    return next((shutil.which(str(file.locate())) for file in files if file.match("bin/gputally")), None)


def find_command() -> str:
    command = shutil.which(os.environ.get("GPUTALLY") or command_of_wheel() or "gputally")
    if not command:
        raise NotCheckedError("cannot find the gputally command; put it on PATH, or set GPUTALLY to its path")
    return os.path.abspath(command)

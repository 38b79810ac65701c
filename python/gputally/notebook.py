"""The %%gputally cell magic.

Its line is replaced before IPython looks for magics, so the cell runs as any other, with its own line numbers, its
result and top-level await.
"""

import gc
import linecache
import re
from typing import Any

from gputally import hook, running
from gputally.hook import NotCheckedError, Request
from gputally.sizes import format_size

is_in_cell = False


def begin_cell() -> None:
    global is_in_cell
    is_in_cell = True
    hook.begin("this cell")


def transform(lines: list[str]) -> list[str]:
    if not running() or not lines or lines[0].strip() != "%%gputally":
        return lines
    return ["__import__('gputally.notebook').notebook.begin_cell();\n", *lines[1:]]


def with_cells_named(text: str, shell: Any) -> str:
    """A cell's file exists only in the kernel's memory."""

    def name_cell(match: re.Match[str]) -> str:
        name = getattr(shell.compile, "format_code_name", lambda _: None)(match[2])
        source = linecache.getline(match[2], int(match[3])).rstrip() if "-->" in match[1] else ""
        place = f"{match[1]}{name[1] if name else match[2]}:{match[3]}{match[4]}"
        return f"{place}\n{match[3]:>5} | {source}" if name and source else place

    return re.sub(r"^(.*?)(/\S*ipykernel_\d+/\d+\.py):(\d+)(.*)", name_cell, text, flags=re.M)


def add_magic(shell: Any) -> None:
    def gputally(line: str, cell: str) -> None:
        """Runs the cell, and shows the GPU resources that it left behind and any errors that it made."""
        from IPython.core.error import UsageError

        raise UsageError(
            "%%gputally takes no arguments, and must be the cell's first line"
            if running()
            else "this kernel does not run under gputally; `python -m gputally.kernel` installs one that does"
        )

    def end_cell(_: object) -> None:
        global is_in_cell
        if not is_in_cell:
            return
        is_in_cell = False
        gc.collect()
        try:
            result = hook.ask(Request.END_AND_SHOW)
        except NotCheckedError as error:
            print(error)
            return
        if result.text:
            print(with_cells_named(result.text, shell), end="\n\n")
        peak, left = format_size(result.peak_bytes), format_size(result.left_bytes)
        print(f"gputally: this cell needed {peak} of device memory at its peak, and left {left} behind")

    shell.input_transformers_cleanup.append(transform)
    shell.events.register("post_run_cell", end_cell)
    shell.register_magic_function(gputally, "cell")

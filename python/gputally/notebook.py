"""The %%gputally cell magic."""

import gc
from typing import Any

from gputally import hook, running
from gputally.hook import NotCheckedError, Request
from gputally.sizes import format_size


def add_magic(shell: Any) -> None:
    def gputally(line: str, cell: str) -> None:
        """Runs the cell, and shows the GPU resources that it left behind and any errors that it made."""
        from IPython.core.error import UsageError

        if line.strip():
            raise UsageError("%%gputally takes no arguments")
        if not running():
            raise UsageError(
                "this kernel does not run under gputally; run `python -m gputally.kernel`, "
                "and choose the kernel that it installs"
            )
        hook.begin("this cell")
        try:
            outcome = shell.run_cell(cell)
        finally:
            gc.collect()
            show_result()
        if not outcome.success:
            raise UsageError("the cell failed, as shown above")

    shell.register_magic_function(gputally, "cell")


def show_result() -> None:
    try:
        result = hook.ask(Request.END_AND_SHOW)
    except NotCheckedError as error:
        print(error)
        return
    if result.text:
        print(result.text, end="\n\n")
    peak, left = format_size(result.peak_bytes), format_size(result.left_bytes)
    print(f"gputally: this cell needed {peak} of device memory at its peak, and left {left} behind")

"""The memory and time that the analysis takes to follow the order of streams."""

import subprocess
from pathlib import Path

from measuring import figures_in, show

MOST_MEGABYTES = 200
LOADS = {"100 million operations": ("operations", 100_000_000), "100,000 streams": ("streams", 100_000)}


def streams(tool: str) -> None:
    """The load is built with the tests. It ends with one race, which must be the only one found."""
    program = Path(tool).parent.parent / "tests/order_load"
    for what, (kind, count) in LOADS.items():
        figures = figures_in(subprocess.check_output([program, kind, str(count)], text=True))
        seconds, megabytes, races = figures["seconds"], figures["megabytes"], figures["races"]
        show(
            what,
            f"{seconds:.1f} s ({seconds / count * 1e9:.0f} ns each), {megabytes:.0f} MB, races: {races:.0f}",
            f"{MOST_MEGABYTES} MB and 1 race",
            megabytes < MOST_MEGABYTES and races == 1,
        )

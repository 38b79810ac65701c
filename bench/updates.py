"""What it costs to look for missing updates."""

from measuring import build, cost_of, output_of, show

FORTRAN = ["gfortran", "-g", "-O2", "-fopenacc", "-foffload=disable"]


def updates(tool: str) -> None:
    plain = build(FORTRAN, "stencil.f90")
    watched = build([*FORTRAN, *output_of([tool, "flags", "gfortran"]).split()], "stencil.f90")
    for side, steps in ((1500, 30), (4750, 5)):
        arguments = [str(side), str(steps)]
        mapped = 2 * 8 * (side + 2) ** 2 / 1e6
        native = min(cost_of([plain, *arguments]) for _ in range(3))
        # With --fail-on, a run that did not look for missing updates fails.
        checked = min(cost_of([tool, "--fail-on", "error,missing-update", watched, *arguments]) for _ in range(3))
        slowdown = checked[0] / native[0]
        figures = f"native {native[0]:.2f} s, gputally {checked[0]:.2f} s: {slowdown:.1f} times"
        show(f"stencil of {mapped:.0f} MB, time", figures, "at most 6", slowdown <= 6)
        added = (checked[1] - native[1]) / mapped
        show(f"stencil of {mapped:.0f} MB, memory", f"{added:.2f} times that on top", "at most 2.5", added <= 2.5)

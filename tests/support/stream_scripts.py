"""Turns generated programs into scripts that call the CUDA driver, with each step on its own line.

tests/scripts/run_stream_programs.py defines the names that the scripts use.
"""

from stream_generator import BUFFER_BYTES, SCRATCH, Box, Step, Stream

DEFAULT_HANDLES = {"legacy": "0", "per-thread": "2"}


def address(box: Box) -> str:
    return f"buffers[{box.buffer}] + {box.start}"


class ScriptWriter:
    def __init__(self) -> None:
        self.names: dict[Stream | None, str] = {None: ""}

    def call(self, step: Step) -> tuple[str, list[object]]:
        """Some waits are made by asking, which the stand-in always answers with yes."""
        stream, event, asks = self.names[step.stream], 0x10 + step.event, step.line % 2
        if step.what == "copy":
            to = step.writes[0]
            return "cuMemcpyDtoDAsync_v2", [address(to), address(step.reads[0]), to.row_bytes, stream]
        if step.what == "fill":
            return "cuMemsetD8Async", [address(step.writes[0]), step.pattern, step.writes[0].row_bytes, stream]
        if step.what == "pitched":
            to, pattern = step.writes[0], 3 + step.line % 253
            return "cuMemsetD2D8Async", [address(to), to.row_pitch, pattern, to.row_bytes, to.rows, stream]
        calls: dict[str, tuple[str, list[object]]] = {
            "unseen-kernel": ("cuLaunchKernel", [1, 1, 1, 1, 1, 1, 1, 0, stream, 0, 0]),
            "destroy": ("cuStreamDestroy_v2", [stream]),
            "free": ("cuMemFreeAsync", [f"buffers[{SCRATCH}]", stream]),
            "record": ("cuEventRecord", [event, stream]),
            "wait": ("cuStreamWaitEvent", [stream, event, 0]),
            "await-stream": ("cuStreamQuery" if asks else "cuStreamSynchronize", [stream]),
            "await-event": ("cuEventQuery" if asks else "cuEventSynchronize", [event]),
            "await-device": ("cuCtxSynchronize", []),
            "host-function": ("cuLaunchHostFunc", [stream, "nothing", 0]),
            "host-function-runs": ("run_host_function", []),
            "capture": ("cuStreamBeginCapture_v2", [stream, 0]),
            "launch": ("cuGraphLaunch", [f"graph_{step.target and step.target.line}", stream]),
        }
        return calls[step.what]

    def statement(self, step: Step) -> str:
        if step.what == "create" and step.stream:
            kind = step.stream.kind
            name = self.names[step.stream] = DEFAULT_HANDLES.get(kind, f"stream_{step.line}")
            return "" if kind in DEFAULT_HANDLES else f"{name} = make(cu.cuStreamCreate, {int(kind != 'blocking')})"
        if step.what == "allocate":
            action = f"cu.cuMemAllocAsync(*wide(handle(), {BUFFER_BYTES}, {self.names[step.stream]}))"
        else:
            function, arguments = self.call(step)
            action = f"cu.{function}(*wide({', '.join(map(str, arguments))}))"
        # Handing a call to another thread is slow, so only some calls go there.
        changes_thread = (step.stream and step.stream.kind == "per-thread") or step.line % 8 == 0
        return f"on({step.thread}, lambda: {action})" if changes_thread else action

    def statements(self, steps: list[Step]) -> list[str]:
        lines = []
        for step in steps:
            lines += [self.statement(step), *self.statements(step.body)]
            if step.body:
                lines[-1] += f"; graph_{step.line} = end_capture({self.names[step.stream]})"
        return lines


def script_of(program: list[Step]) -> tuple[int, str]:
    """The number of its first line, and its text."""
    return program[0].line, "\n".join(ScriptWriter().statements(program))

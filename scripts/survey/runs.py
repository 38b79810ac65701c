"""Makes one run of a program under a time limit, and keeps it for later surveys."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from urllib.parse import quote

from .programs import Program, digest_of
from .tools import Tool


@dataclass
class Run:
    key: str  # stands for the program, its arguments and the tool
    status: int | None  # 128 + the signal if one ended it; None if it ran out of time
    seconds: float
    stdout: str
    stderr: str
    files: dict[str, str]  # a digest of each file that it wrote in its working folder
    report: str  # as the tool wrote it
    is_reused: bool = False


def modification_times(folder: Path) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def wait_and_end_group(process: "subprocess.Popen[bytes]", limit: float) -> int | None:
    try:
        status = process.wait(limit)
        return status if status >= 0 else 128 - status
    except subprocess.TimeoutExpired:
        return None
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def text_of(file: Path) -> str:
    return file.read_bytes().decode(errors="backslashreplace") if file.exists() else ""


def make_run(program: Program, tool: Tool, key: str, limit: float) -> Run:
    """Files that the run creates are removed after it, so that the next run starts from the same folder."""
    before = modification_times(program.folder)
    with tempfile.TemporaryDirectory() as scratch:
        stdout, stderr, report = (Path(scratch, name) for name in ("stdout", "stderr", "report"))
        with stdout.open("wb") as out, stderr.open("wb") as err:
            command = [*tool.prefix(report), *program.command]
            start = time.perf_counter()
            process = subprocess.Popen(
                command, cwd=program.folder, stdin=subprocess.DEVNULL, stdout=out, stderr=err, start_new_session=True
            )
            status = wait_and_end_group(process, limit)
            seconds = time.perf_counter() - start
        run = Run(key, status, seconds, text_of(stdout), text_of(stderr), {}, text_of(report))
    for path, modified in modification_times(program.folder).items():
        if before.get(path) != modified:
            run.files[str(path.relative_to(program.folder))] = digest_of([], [path])
        if path not in before:
            path.unlink()
    return run


@dataclass
class Runner:
    folder: Path  # for the results
    limit: float  # seconds for each run
    deadline: float  # by time.monotonic(); no run starts after it
    reuses: bool

    def run(self, program: Program, tool: Tool, number: int) -> Run | None:
        """An earlier run if there is one, or else a new one. None if it is too late for that."""
        key = digest_of([program.digest(), tool.digest], [])
        file = self.folder / quote(program.name, safe="") / f"{quote(tool.label, safe='')}.{number}.json"
        if self.reuses and file.exists():
            earlier = Run(**json.loads(file.read_text()))
            needs_more_time = earlier.status is None and earlier.seconds < self.limit
            if earlier.key == key and not needs_more_time:
                earlier.is_reused = True
                return earlier
        if time.monotonic() >= self.deadline:
            return None
        run = make_run(program, tool, key, self.limit)
        file.parent.mkdir(parents=True, exist_ok=True)
        partial = file.with_suffix(".partial")  # a survey that is killed must leave no half-written result
        partial.write_text(json.dumps(asdict(run), indent=1))
        partial.replace(file)
        return run

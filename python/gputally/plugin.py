"""The pytest plugin: `pytest --gputally` fails each test that leaks, or that gputally finds another error in."""

import gc
import os
import shlex
import sys
from collections.abc import Generator
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from gputally import hook, running
from gputally.hook import NotCheckedError, Request
from gputally.sizes import format_size, parse_size

RESTARTED = "GPUTALLY_RESTARTED_PYTEST"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gputally")
    group.addoption("--gputally", action="store_true", help="run under gputally, and fail each test that leaks")
    group.addoption(
        "--gputally-options", default="", metavar="OPTIONS", help="for it, as in --gputally-options=--kernels"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> None:
    """The recorder must be in the process from its start, so this starts pytest again."""
    was_restarted = os.environ.pop(RESTARTED, None)
    if not config.getoption("gputally") or hasattr(config, "workerinput"):
        return
    if running():
        if config.getoption("gputally_options") and not was_restarted:
            raise pytest.UsageError(
                "--gputally-options would be ignored, as pytest runs under gputally already; give them to gputally"
            )
        return
    if any(config.getoption(name, None) for name in ("collectonly", "help", "version", "markers", "showfixtures")):
        return
    if list(config.invocation_params.args) != sys.argv[1:]:
        raise pytest.UsageError("--gputally: a script that calls pytest.main must be run as: gputally python SCRIPT")
    if was_restarted:
        raise pytest.UsageError("--gputally: the recorder cannot be loaded into this Python")
    try:
        command = [hook.find_command(), "run", *shlex.split(config.getoption("gputally_options")), "--"]
    except (NotCheckedError, ValueError) as error:
        raise pytest.UsageError(f"--gputally: {error}") from error
    capture = config.pluginmanager.getplugin("capturemanager")
    if capture:
        capture.stop_global_capturing()
    sys.stdout.flush()
    sys.stderr.flush()
    os.execve(command[0], [*command, sys.executable, *sys.orig_argv[1:]], os.environ | {RESTARTED: "1"})


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        'gputally(limit="100 MB", keep=False): under --gputally, the most device memory that the test may need, '
        "and whether it keeps what it leaves behind on purpose",
    )
    if config.getoption("gputally") and running():
        config.pluginmanager.register(Checker(), "gputally-checker")


def settings_of(item: pytest.Item) -> tuple[int | None, bool]:
    settings: dict[str, Any] = {}
    for marker in reversed(list(item.iter_markers("gputally"))):
        if marker.args or not set(marker.kwargs) <= {"limit", "keep"}:
            raise ValueError('it takes limit="100 MB" and keep=True, by those names')
        settings |= marker.kwargs
    limit = settings.get("limit")
    return None if limit is None else parse_size(limit), bool(settings.get("keep"))


def place_of_peak(item: pytest.Item, result: hook.Result) -> str:
    """Where no Python line made the allocation, as in a native thread, this is the test's own first line."""
    if result.peak_location:
        return f"{result.peak_location}, where the peak was reached"
    file, line_index, name = item.location
    return f"{file}:{(line_index or 0) + 1} in {name}"


def complaint_about(item: pytest.Item) -> str:
    """Ends the test's scope."""
    try:
        limit, keeps = settings_of(item)
    except ValueError as error:
        hook.send(Request.END_IGNORING)
        return f"the gputally marker is wrong: {error}"
    if isinstance(item, pytest.Function) and item.cls:  # pytest keeps the instance, and all that it has on self
        item._instance = item._obj = None
    gc.collect()
    try:
        result = hook.ask(Request.END_KEEPING_AND_ASK if keeps else Request.END_AND_ASK)
    except NotCheckedError as error:
        return str(error)
    complaints = [result.text] if result.failures else []
    if limit is not None and result.peak_bytes > limit:
        complaints.append(
            f"it needed {format_size(result.peak_bytes)} of device memory; its limit is {format_size(limit)}\n"
            f"  --> {place_of_peak(item, result)}"
        )
    return "\n\n".join(complaints)


class Checker:
    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, object, None]:
        """A fixture that outlives the test is not the doing of the test that happens to come first."""
        is_shared = fixturedef.scope != "function"
        if is_shared:
            hook.send(Request.BEGIN)
        yield
        if is_shared:
            hook.send(Request.END_IGNORING)

    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        """A fixture may release in its teardown, so the test's result is held back until after that."""
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        hook.begin(item.nodeid)
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
        call = next((report for report in reports if report.when == "call"), None)
        if call and all(report.passed for report in reports) and not hasattr(call, "wasxfail"):
            complaint = complaint_about(item)
            if complaint:
                call.outcome, call.longrepr = "failed", complaint
        else:  # a traceback keeps the test's variables alive
            hook.send(Request.END_KEEPING)
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

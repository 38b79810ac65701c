"""A pytest plugin that leaves out the tests which say nothing under emulation, and marks those that are slow there.

Each pattern is searched for in a test's id.
"""

import re

import pytest
from stages import keep_only

LEFT_OUT = {
    "needs LLVM's offloading for aarch64": (
        r"clang|llvm|omp_mappers|omp_(target|mistakes).c-1-|missing_updates.c-3-|only_ompt"
    ),
    "the cross-compiler has no offloading, so it lists no declared globals": (
        r"declared_global|declared_allocatable|runs_only_on_a_device|global_is_named"
    ),
    "it watches a program that is not emulated": (
        r"under_python_and_jemalloc|a_script_that_finds_no_gpu|signal_state|slow_to_load.spawn"
    ),
    "the emulated Python lacks pip and pytest": r"test_python.py::.*(package|plugin|suite|listing|overlap|notebook)",
    "there is one emulated Python": r"three_versions|an_unknown_version",
    "the emulated Python lacks its headers": r"that_of_its_headers",
    "needs NVIDIA's libraries for aarch64": (
        r"real_cufile|real_runtime|library_that_fails|pass_for_the_older|caller_of_cufile|needs_only_the_recording"
    ),
    "to /proc, every emulated program is qemu": r"has_not_begun_its_work",
    "qemu lacks process_vm_readv": (
        r"created_but_never_filled|module_variable_not_sent|unset_boundary|constant_is_created"
        r"|suspected_updates|warning_with_no_rebuild|no_update_is_needed|acc_queues|omp_tasks"
    ),
    "qemu does not emulate the page table": r"touches_of_pinned_pages",
    "needs MPI for aarch64": r"test_order.mpi_",
    "it tests the browser": r"chromium",
}
SLOW = (
    r"outlives_the_analysis|kill_at_random|keeps_its_own_diagnosis|-fsanitize=address|growth.c-|acc_host_memory.c-2-"
    r"|test_long_runs.py|test_recordings.py|test_start_up.py|bad_options"
)


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: left out of CI under emulation")


@pytest.hookimpl(tryfirst=True)  # before -m looks at the marks
def pytest_collection_modifyitems(config, items):
    keep_only(config, items, lambda test: not any(re.search(pattern, test) for pattern in LEFT_OUT.values()))
    for item in items:
        if re.search(SLOW, item.nodeid):
            item.add_marker(pytest.mark.slow)

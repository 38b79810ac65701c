"""Shares the tests out between the builds that .ci/run makes. TEST_STAGE names the stage; without it, all tests run.

A test runs on the sanitized build, unless a pattern here is found in its id. So each runs on at least one build.
"""

import re

# The sanitizers add little to these: their time goes into other programs, or into many runs of the same code.
PLAIN_ONLY = (
    r"test_(api_table|children|ci_recipes|completion|examples|statistics|python|transparency)\.py"
    r"|test_doctor_logs.py::test_(each_known_message|wrapped_at_any_width)"
)
# The recorder depends on its own frames and on how it was compiled, so these also run on the build that users get.
BOTH = (
    r"test_(command|cufile|interception|interruptions|kernel_loading|marks|processes|profile|released|scenarios"
    r"|start_up|symbols)\.py"
)


def belongs_to(stage, test_id):
    if stage == "plain":
        return bool(re.search(f"{PLAIN_ONLY}|{BOTH}", test_id))
    if stage == "sanitized":
        return not re.search(PLAIN_ONLY, test_id)
    raise ValueError(f"TEST_STAGE must be plain or sanitized, not {stage!r}")


def keep_only(config, items, is_wanted):
    """Deselects the others, which is not to skip them: another stage runs them."""
    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item.nodeid)])
    items[:] = [item for item in items if is_wanted(item.nodeid)]

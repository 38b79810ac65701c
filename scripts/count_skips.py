"""Counts the tests that ran, and those skipped for each reason. usage: count_skips.py JUNIT_FILE...

It fails if a test was skipped for any reason but the lack of a GPU. A test that is in several files counts once.
"""

import sys
from collections import defaultdict
from xml.etree import ElementTree

ALLOWED_REASON = "needs a GPU"


def main(files: list[str]) -> int:
    ran: set[str] = set()
    skipped: defaultdict[str, set[str]] = defaultdict(set)
    for file in files:
        for case in ElementTree.parse(file).iter("testcase"):
            name = f"{case.get('classname')}::{case.get('name')}"
            skip = case.find("skipped")
            if skip is None:
                ran.add(name)
            else:
                skipped[skip.get("message", "no reason was given")].add(name)

    print(f"{len(ran):5} ran")
    for reason, names in sorted(skipped.items()):
        verdict = "" if reason == ALLOWED_REASON else f" (NOT ALLOWED; the first is {min(names)})"
        print(f"{len(names):5} skipped: {reason}{verdict}")
    return 0 if ran and skipped.keys() <= {ALLOWED_REASON} else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

"""Print `N passed, N failed` for the test cases of a `bazel test` run, and fail if any did.

Usage: count_tests.py BUILD_EVENT_FILE BAZEL_STATUS
"""

import json
import re
import sys
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

CASES_SUMMARY = re.compile(r"^(?:\[doctest\] test cases: +\d+ \||guest cases:) +(\d+) passed \| +(\d+) failed", re.M)
UNITTEST_SUMMARY = re.compile(r"^Ran (\d+) tests? in .*\n\nOK(?: \(skipped=(\d+)\))?$", re.MULTILINE)


def count_cases(result: dict[str, Any]) -> tuple[int, int]:
    """A program that prints no summary, or that dies before it, counts as one case."""
    logs = [output["uri"] for output in result.get("testActionOutput", []) if output["name"] == "test.log"]
    log = "".join(Path(unquote(urlparse(uri).path)).read_text(errors="replace") for uri in logs)
    succeeded = result.get("status") == "PASSED"
    if summaries := CASES_SUMMARY.findall(log):
        passed, failed = map(int, summaries[-1])
        return passed, max(failed, int(not succeeded))
    if succeeded and (summary := UNITTEST_SUMMARY.search(log)):
        return int(summary[1]) - int(summary[2] or 0), 0
    return int(succeeded), int(not succeeded)


def main() -> int:
    events = [json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()]
    counts = [count_cases(event["testResult"]) for event in events if "testResult" in event]
    unbuilt = sum("targetCompleted" in event["id"] and "completed" in event and not event["completed"].get("success")
                  for event in events)
    passed = sum(passed for passed, _ in counts)
    failed = max(sum(failed for _, failed in counts) + unbuilt, int(sys.argv[2] != "0"))
    print(f"{passed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
